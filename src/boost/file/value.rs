//! A document to be written. In UBJSON, XGBoost needs each array to have the type that it would give it.

use serde::{Serialize, Serializer};

use crate::ElementType;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Value<'a> {
    Object(#[serde(serialize_with = "as_map")] Vec<(&'a str, Value<'a>)>),
    List(Vec<Value<'a>>),
    Text(String),
    Whole(i64),
    Floats(#[serde(serialize_with = "as_floats")] Vec<f32>),
    Wholes(Wholes),
}

#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Wholes {
    pub values: Vec<i64>,
    #[serde(skip)]
    pub kind: ElementType,
}

impl Value<'_> {
    pub(super) fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string())
    }

    pub(super) fn wholes(kind: ElementType, values: impl IntoIterator<Item = i64>) -> Self {
        Self::Wholes(Wholes { values: values.into_iter().collect(), kind })
    }
}

fn as_map<S: Serializer>(entries: &[(&str, Value<'_>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
}

#[derive(Serialize)]
#[serde(untagged)]
enum Number {
    Single(f32),
    Double(f64),
}

fn as_floats<S: Serializer>(values: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().map(|&value| match value.abs() {
        // XGBoost reads this as infinity, and any other parser reads it too.
        f32::INFINITY => Number::Double(1e39f64.copysign(value.into())),
        // The one value whose shortest form gives another, if it is read by way of `f64`.
        7.038531e-26 => Number::Double(value.into()),
        _ => Number::Single(value),
    }))
}
