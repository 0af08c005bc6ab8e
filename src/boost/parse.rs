//! Parameters' values, as people write them for XGBoost.

use super::{Metric, Objective};
use crate::{Error, Result, grow::GrowPolicy};

pub(super) trait Parse: Sized {
    /// `name` is the parameter's.
    fn parse(name: &str, text: &str) -> Result<Self>;
}

fn expected(name: &str, text: &str, what: &str) -> Error {
    Error::invalid(format!("{name} is {text:?}, and must be {what}"))
}

/// Tuners often give a whole number as `6.0`.
fn whole(text: &str) -> &str {
    text.trim().strip_suffix(".0").unwrap_or(text.trim())
}

impl Parse for u32 {
    fn parse(name: &str, text: &str) -> Result<Self> {
        whole(text).parse().map_err(|_| expected(name, text, "a whole number from 0 to 4,294,967,295"))
    }
}

impl Parse for u64 {
    fn parse(name: &str, text: &str) -> Result<Self> {
        let signed = whole(text).parse().map(i64::cast_unsigned);
        signed.or(whole(text).parse()).map_err(|_| expected(name, text, "a whole number of 64 bits"))
    }
}

impl Parse for i8 {
    fn parse(name: &str, text: &str) -> Result<Self> {
        whole(text).parse().map_err(|_| expected(&format!("an item of {name}"), text, "1, -1 or 0"))
    }
}

impl Parse for f32 {
    fn parse(name: &str, text: &str) -> Result<Self> {
        text.trim().parse().map_err(|_| expected(name, text, "a number"))
    }
}

impl Parse for Objective {
    fn parse(_: &str, text: &str) -> Result<Self> {
        text.parse()
    }
}

impl Parse for Metric {
    fn parse(_: &str, text: &str) -> Result<Self> {
        text.parse()
    }
}

impl Parse for GrowPolicy {
    fn parse(name: &str, text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "depthwise" => Ok(Self::DepthWise),
            "lossguide" => Ok(Self::BestFirst),
            _ => Err(expected(name, text, "depthwise or lossguide")),
        }
    }
}

impl<T: Parse> Parse for Option<T> {
    fn parse(name: &str, text: &str) -> Result<Self> {
        T::parse(name, text).map(Some)
    }
}

/// Items between commas, in any brackets or none.
pub(super) fn list<T: Parse>(name: &str, text: &str) -> Result<Vec<T>> {
    let inner = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    let item = |item: &str| T::parse(name, item.trim().trim_matches(['"', '\'']));
    inner.split_terminator(',').map(item).collect()
}

macro_rules! lists {
    ($($item:ty),*) => {$(
        impl Parse for Vec<$item> {
            fn parse(name: &str, text: &str) -> Result<Self> {
                list(name, text)
            }
        }
    )*};
}

lists!(i8, f32, Metric);

impl Parse for Vec<Vec<usize>> {
    fn parse(name: &str, text: &str) -> Result<Self> {
        let json = text.replace(' ', "").replace('(', "[").replace(')', "]").replace(",]", "]");
        serde_json::from_str(if json.is_empty() { "[]" } else { &json })
            .map_err(|_| expected(name, text, "lists of features, such as [[0, 1], [2, 3, 4]]"))
    }
}
