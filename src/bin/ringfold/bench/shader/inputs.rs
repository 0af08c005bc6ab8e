//! The flags that say what a shader runs on, and the combinations that they give.

use clap::Args;
use ringfold::{Error, Result};
use serde_json::{Map, Value, json};

use super::number::Number;
use crate::bench::sweep::parse_size;

const MAX_COMBINATIONS: usize = 4096;

#[derive(Args)]
pub struct Inputs {
    /// Threads to run, such as 1M. A list (64K,1M) or a range that doubles (1K..1M) runs each in turn.
    #[arg(long, value_name = "N", value_parser = parse_sizes, required_unless_present = "grid")]
    threads: Vec<Sizes>,
    /// The workgroups to dispatch, in place of just enough for --threads.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_grid)]
    pub grid: Option<[u64; 3]>,
    /// Set an override, or a number in a buffer such as params.len, to each value in turn. "threads" is a value too.
    #[arg(long, value_name = "NAME=A,B", value_parser = |text: &str| named(text, parse_values))]
    set: Vec<(String, Vec<Setting>)>,
    /// Give a runtime-sized array this many elements, in place of one for each thread. It takes lists and ranges too.
    #[arg(long, value_name = "BINDING=N", value_parser = |text: &str| named(text, parse_sizes))]
    len: Vec<(String, Sizes)>,
    /// What a buffer holds: random (the default), index, LOW..HIGH, numbers to repeat, or @FILE.
    #[arg(long, value_name = "BINDING=WHAT", value_parser = named_text)]
    pub fill: Vec<(String, String)>,
    /// The seed of the random contents.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone)]
struct Sizes(Vec<usize>);

#[derive(Clone, Copy)]
pub enum Setting {
    Number(Number),
    Threads,
}

/// One value of each flag that sweeps.
#[derive(Clone, Default)]
pub struct Combination {
    pub threads: Option<usize>,
    pub settings: Vec<(String, Setting)>,
    pub sizes: Vec<(String, usize)>,
}

fn named<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a name, = and a value")?;
    Ok((name.trim().into(), parse(value.trim())?))
}

pub fn named_text(text: &str) -> Result<(String, String), String> {
    named(text, |value| Ok(value.into()))
}

/// Whether a list might be one number with its thousands marked.
fn is_grouped(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let Some((first, rest)) = text.trim().split_once(',') else { return false };
    first.len() <= 3 && is_digits(first) && rest.split(',').all(|part| part.len() == 3 && is_digits(part))
}

fn parse_sizes(text: &str) -> Result<Sizes, String> {
    if is_grouped(text) {
        return Err(
            "this may be one number or several; write one with no commas, or end a list with a comma".into(),
        );
    }
    let mut sizes = Vec::new();
    for part in text.trim().trim_end_matches(',').split(',') {
        let (first, last) = part.split_once("..").unwrap_or((part, part));
        let (first, last) = (parse_size(first)?, parse_size(last)?);
        if first == 0 || first > last {
            return Err("a size must be at least 1, and a range must rise".into());
        }
        sizes.extend(
            std::iter::successors(Some(first), |size| Some(2 * size)).take_while(|&size| size <= last),
        );
    }
    Ok(Sizes(sizes))
}

fn parse_values(text: &str) -> Result<Vec<Setting>, String> {
    if is_grouped(text) && text.contains(",0") {
        return Err("this looks like one number; write it with no commas".into());
    }
    if text.contains("..") {
        return Ok(parse_sizes(text)?
            .0
            .into_iter()
            .map(|size| Setting::Number(Number::Integer(size as i128)))
            .collect());
    }
    let value = |text: &str| match Number::parse(text) {
        _ if text.trim().eq_ignore_ascii_case("threads") => Ok(Setting::Threads),
        Ok(number) => Ok(Setting::Number(number)),
        Err(problem) => {
            parse_size(text).map(|size| Setting::Number(Number::Integer(size as i128))).map_err(|_| problem)
        }
    };
    text.trim_end_matches(',').split(',').map(value).collect()
}

fn parse_grid(text: &str) -> Result<[u64; 3], String> {
    let (mut grid, sides) =
        ([1; 3], text.split([',', 'x', 'X']).map(parse_size).collect::<Result<Vec<_>, _>>()?);
    if sides.len() > 3 || sides.contains(&0) {
        return Err("expected up to three numbers above 0, such as 64,64".into());
    }
    grid.iter_mut().zip(sides).for_each(|(side, given)| *side = given as u64);
    Ok(grid)
}

/// Each combination so far, with each of `values`.
fn sweep<T: Copy>(
    all: &[Combination],
    values: &[T],
    add: impl Fn(&mut Combination, T),
) -> Result<Vec<Combination>> {
    if all.len() * values.len() > MAX_COMBINATIONS {
        bail!("the flags give over {MAX_COMBINATIONS} combinations, which is the limit");
    }
    let with = |combination: &Combination, value| {
        let mut combination = combination.clone();
        add(&mut combination, value);
        combination
    };
    Ok(all.iter().flat_map(|combination| values.iter().map(|&value| with(combination, value))).collect())
}

impl Inputs {
    pub fn combinations(&self) -> Result<Vec<Combination>> {
        let mut all = vec![Combination::default()];
        for (name, values) in &self.set {
            all = sweep(&all, values, |combination, value| combination.settings.push((name.clone(), value)))?;
        }
        for (name, Sizes(sizes)) in &self.len {
            all = sweep(&all, sizes, |combination, size| combination.sizes.push((name.clone(), size)))?;
        }
        let threads: Vec<_> =
            self.threads.iter().flat_map(|sizes| &sizes.0).map(|&threads| Some(threads)).collect();
        sweep(&all, if threads.is_empty() { &[None] } else { &threads }, |combination, threads| {
            combination.threads = threads
        })
    }
}

/// The settings of a run under the shader's own names, for its label and for the baseline.
#[derive(Default)]
pub struct Label(pub Map<String, Value>);

impl Label {
    pub fn add(&mut self, name: &str, setting: Setting) -> Result<()> {
        let value = match setting {
            Setting::Threads => json!("threads"),
            Setting::Number(Number::Integer(value)) if i64::try_from(value).is_ok() => json!(value as i64),
            Setting::Number(number) if number.to_f64().is_finite() => json!(number.to_f64()),
            Setting::Number(number) => json!(number.to_string()),
        };
        self.add_value(name, value)
    }

    pub fn add_value(&mut self, name: &str, value: Value) -> Result<()> {
        match self.0.insert(name.into(), value) {
            Some(_) => Err(Error::other(format!("{name} is given twice; give it once"))),
            None => Ok(()),
        }
    }

    pub fn text(&self) -> String {
        let pairs = self.0.iter().map(|(name, value)| {
            format!("{name}={}", value.as_str().map_or(value.to_string(), String::from))
        });
        pairs.collect::<Vec<_>>().join(" ")
    }
}
