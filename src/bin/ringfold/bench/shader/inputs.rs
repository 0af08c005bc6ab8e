//! The flags that say what a shader runs on, and the combinations that they give.

use std::fmt;

use clap::Args;
use ringfold::{Error, Result};
use serde_json::{Map, Value, json};

use super::number::Number;
use crate::bench::sweep::parse_size;

const MAX_COMBINATIONS: usize = 4096;

#[derive(Args)]
pub struct Inputs {
    /// The entry point. Several run in turn on the same buffers, each on all the threads or on the workgroups after an @, as in
    /// reduce,scan@1,add@threads/256.
    #[arg(long, value_name = "NAME[@GRID]", value_parser = parse_pass, value_delimiter = ',')]
    pub entry: Vec<Pass>,
    /// Threads to run, such as 1M or 512x512. A list (64K,1M) or a range that doubles (1K..1M) runs each in turn.
    #[arg(long, value_name = "N", value_parser = parse_sizes, required_unless_present = "grid")]
    threads: Vec<Sizes>,
    /// The workgroups to dispatch, in place of just enough for --threads.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_grid)]
    pub grid: Option<Shape>,
    /// Set an override, a const, or a number in a buffer such as params.len, to each value in turn. "threads" is a value too, and so is "threads.x".
    #[arg(long, value_name = "NAME=A,B", value_parser = |text: &str| named(text, parse_values))]
    set: Vec<(String, Vec<Setting>)>,
    /// Give a runtime-sized array or a texture this size, in place of an element for each thread. It takes lists and ranges too.
    #[arg(long, value_name = "BINDING=N", value_parser = |text: &str| named(text, parse_sizes))]
    len: Vec<(String, Sizes)>,
    /// What a buffer holds: random (the default), index, LOW..HIGH, numbers to repeat, or @FILE.
    #[arg(long, value_name = "BINDING=WHAT", value_parser = named_text)]
    pub fill: Vec<(String, String)>,
    /// The seed of the random contents.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

/// Three sides, each at least 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape(pub [usize; 3]);

impl Shape {
    pub fn line(len: usize) -> Self {
        Self([len.max(1), 1, 1])
    }

    pub fn len(self) -> usize {
        self.0.into_iter().fold(1, usize::saturating_mul)
    }

    pub fn is_line(self) -> bool {
        self.0[1..] == [1, 1]
    }

    pub fn zip(self, other: Self, side: fn(usize, usize) -> usize) -> Self {
        Self([0, 1, 2].map(|axis| side(self.0[axis], other.0[axis])))
    }

    /// A number if it is a line, and otherwise text.
    pub fn json(self) -> Value {
        if self.is_line() { json!(self.len()) } else { json!(self.to_string()) }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.0.iter().rposition(|&side| side > 1).unwrap_or(0) + 1;
        f.write_str(&Vec::from_iter(self.0[..axes].iter().map(usize::to_string)).join("x"))
    }
}

#[derive(Clone)]
struct Sizes(Vec<Shape>);

/// One dispatch.
#[derive(Clone)]
pub struct Pass {
    pub entry: String,
    pub grid: Option<PassGrid>,
}

#[derive(Clone, Copy)]
pub enum PassGrid {
    Fixed(Shape),
    /// A workgroup for every this many threads.
    Share(usize),
}

#[derive(Clone, Copy)]
pub enum Setting {
    Number(Number),
    /// All of them, or those along an axis.
    Threads(Option<usize>),
}

const THREADS: [&str; 4] = ["threads", "threads.x", "threads.y", "threads.z"];

/// One value of each flag that sweeps, and the grid.
#[derive(Clone, Default)]
pub struct Combination {
    pub threads: Option<Shape>,
    pub grid: Option<Shape>,
    pub settings: Vec<(String, Setting)>,
    pub sizes: Vec<(String, Shape)>,
}

pub fn parse_pass(text: &str) -> Result<Pass, String> {
    let (entry, grid) = text.split_once('@').map_or((text, None), |(entry, grid)| (entry, Some(grid)));
    let parse = |grid: &str| match grid.to_lowercase().replace(' ', "").strip_prefix("threads/") {
        Some(share) => parse_shape(share).map(|share| PassGrid::Share(share.len())),
        None => parse_shape(grid).map(PassGrid::Fixed),
    };
    Ok(Pass { entry: entry.trim().into(), grid: grid.map(parse).transpose()? })
}

pub fn parse_setting(text: &str) -> Result<(String, Setting), String> {
    named(text, |text| match parse_values(text)?[..] {
        [only] => Ok(only),
        _ => Err("expected one value".into()),
    })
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
        let (first, last) = (parse_shape(first)?, parse_shape(last)?);
        let fits = |shape: &Shape| shape.zip(last, usize::max) == last;
        if !fits(&first) {
            return Err("a range must rise".into());
        }
        // The sides that rise double together.
        let factors = first.zip(last, |first, last| 1 + usize::from(first < last));
        let next = |shape: &Shape| (first != last).then(|| shape.zip(factors, usize::saturating_mul));
        sizes.extend(std::iter::successors(Some(first), next).take_while(fits));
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
            .map(|size| Setting::Number(Number::Integer(size.len() as i128)))
            .collect());
    }
    let value = |text: &str| match (
        Number::parse(text),
        THREADS.iter().position(|name| text.trim().eq_ignore_ascii_case(name)),
    ) {
        (_, Some(place)) => Ok(Setting::Threads(place.checked_sub(1))),
        (Ok(number), _) => Ok(Setting::Number(number)),
        (Err(problem), _) => {
            parse_size(text).map(|size| Setting::Number(Number::Integer(size as i128))).map_err(|_| problem)
        }
    };
    text.trim_end_matches(',').split(',').map(value).collect()
}

pub fn parse_shape(text: &str) -> Result<Shape, String> {
    let sides = text.split(['x', 'X', '×']).map(parse_size).collect::<Result<Vec<_>, _>>()?;
    if sides.len() > 3 || sides.contains(&0) {
        return Err("expected up to three numbers above 0, such as 512x512".into());
    }
    Ok(Shape([0, 1, 2].map(|axis| sides.get(axis).copied().unwrap_or(1))))
}

pub fn parse_grid(text: &str) -> Result<Shape, String> {
    parse_shape(&text.replace(',', "x"))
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
        let mut all = vec![Combination { grid: self.grid, ..Combination::default() }];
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
#[derive(Clone, Default)]
pub struct Label(pub Map<String, Value>);

impl Label {
    pub fn add(&mut self, name: &str, setting: Setting) -> Result<()> {
        let value = match setting {
            Setting::Threads(axis) => json!(THREADS[axis.map_or(0, |axis| axis + 1)]),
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

    /// Whether `--set NAME` has given one of them.
    pub fn has(&self, name: &str) -> bool {
        name.parse::<u16>().is_ok()
            || self.0.keys().any(|own| own.to_lowercase().ends_with(&name.to_lowercase()))
    }

    pub fn text(&self) -> String {
        let pairs = self.0.iter().map(|(name, value)| {
            format!("{name}={}", value.as_str().map_or(value.to_string(), String::from))
        });
        pairs.collect::<Vec<_>>().join(" ")
    }
}
