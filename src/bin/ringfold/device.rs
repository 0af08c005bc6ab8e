//! The flags that choose how the device is opened.

use std::fmt;

use clap::{Args, ValueEnum};
use ringfold::{AdapterClass, Gpu, Result, internals};

/// Each one opens a device and compiles its kernels.
const MAX_COMBINATIONS: usize = 4096;

#[derive(Clone, Copy, ValueEnum)]
enum Class {
    Software,
    Hardware,
}

#[derive(Args)]
pub struct Device {
    /// The kernel shapes to use, in place of those that suit the adapter.
    #[arg(long, value_enum, ignore_case = true)]
    class: Option<Class>,
    /// Run once with each value of a setting that `ringfold info --tuning` lists. Repeat it for every
    /// combination of several settings.
    #[arg(long, value_name = "NAME=A,B", value_parser = parse_sweep)]
    tune: Vec<(String, Vec<u32>)>,
}

/// One way to open the device. It prints as the settings that it changes.
#[derive(Clone)]
pub struct Tuned {
    class: Option<Class>,
    settings: Vec<(String, u32)>,
}

fn parse_sweep(text: &str) -> Result<(String, Vec<u32>), String> {
    let text = text.to_lowercase();
    let (name, values) = text.split_once('=').ok_or("expected a name and values, such as team_rows=8,16")?;
    let value = |value: &str| match value.trim() {
        "false" | "off" => Ok(0),
        "true" | "on" => Ok(1),
        number => number.parse().map_err(|_| format!("{number:?} is not a whole number, \"on\" or \"off\"")),
    };
    Ok((name.trim().replace('-', "_"), values.split(',').map(value).collect::<Result<_, _>>()?))
}

impl Device {
    pub fn combinations(&self) -> Result<Vec<Tuned>> {
        let count = self.tune.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()));
        if count > MAX_COMBINATIONS {
            bail!("--tune gives {count} combinations, over the limit of {MAX_COMBINATIONS}");
        }
        let mut all = vec![Vec::new()];
        for (index, (name, values)) in self.tune.iter().enumerate() {
            if self.tune[..index].iter().any(|(earlier, _)| earlier == name) {
                bail!("--tune names {name} twice; list its values once, with commas");
            }
            let extend = |settings: Vec<_>| {
                values.iter().map(move |&value| [&settings[..], &[(name.clone(), value)]].concat())
            };
            all = all.into_iter().flat_map(extend).collect();
        }
        Ok(all.into_iter().map(|settings| Tuned { class: self.class, settings }).collect())
    }

    pub fn for_each(&self, mut run: impl FnMut(&Gpu, &Tuned) -> Result<()>) -> Result<()> {
        self.combinations()?.iter().try_for_each(|tuned| run(&tuned.open(0)?, tuned))
    }
}

impl Tuned {
    pub fn open(&self, local_rank: usize) -> Result<Gpu> {
        let builder = Gpu::builder().local_rank(local_rank);
        let builder = match self.class {
            Some(Class::Software) => builder.class(AdapterClass::Software),
            Some(Class::Hardware) => builder.class(AdapterClass::Hardware),
            None => builder,
        };
        self.settings
            .iter()
            .fold(builder, |builder, (name, value)| internals::tune(builder, name, *value))
            .open()
    }

    pub fn json(&self) -> serde_json::Value {
        self.settings.iter().cloned().collect()
    }
}

/// Nothing if no setting is changed, and otherwise words to follow a heading.
impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.iter().try_for_each(|(name, value)| write!(f, ", {name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::parse_sweep;

    #[test]
    fn sweeps_as_people_type_them() {
        for text in ["wide_loads=0,1", " Wide-Loads = off, ON ", "WIDE_LOADS=false,true"] {
            assert_eq!(parse_sweep(text), Ok(("wide_loads".into(), vec![0, 1])), "{text}");
        }
        for text in ["", "team_size", "team_size=", "team_size=8,", "team_size=-8", "team_size=8 16"] {
            assert!(parse_sweep(text).is_err(), "{text}");
        }
    }
}
