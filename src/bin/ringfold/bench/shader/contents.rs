//! What a buffer holds before a run, and what it should hold afterwards.

use std::{ops::Range, path::Path as FilePath};

use naga::{Scalar, ScalarKind};
use ringfold::{Error, Result, oracle::mix};

use super::{
    layout::{Path, Visitor},
    number::Number,
    reflection::Binding,
};
use crate::bench::files;

const MAX_FILE_BYTES: u64 = 4 << 30;

/// What `--fill` says.
#[derive(Clone)]
pub enum Fill {
    /// By default, floats are in 0..1 and integers in 0..256.
    Random(Option<Range<f64>>),
    Index,
    /// These, again and again.
    Repeat(Vec<Number>),
    /// All the numbers, from a text file.
    Numbers(Vec<Number>),
    /// The buffer itself, from any other file.
    Bytes(Vec<u8>),
}

fn is_text(path: &FilePath) -> bool {
    path.extension().is_some_and(|ending| {
        ["txt", "csv", "tsv", "json"].iter().any(|text| ending.eq_ignore_ascii_case(text))
    })
}

impl Fill {
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(path) = text.strip_prefix('@') {
            return Self::read(path.as_ref());
        }
        let range = |(low, high)| match (Number::parse(low)?.to_f64(), Number::parse(high)?.to_f64()) {
            (low, high) if low < high && (high - low).is_finite() => Ok(Self::Random(Some(low..high))),
            _ => Err("the range is empty or has no end".into()),
        };
        match (&*text.to_lowercase(), text.split_once("..")) {
            ("random", _) => Ok(Self::Random(None)),
            ("index", _) => Ok(Self::Index),
            ("zero" | "zeros", _) => Ok(Self::Repeat(vec![Number::Integer(0)])),
            (_, Some(ends)) => range(ends),
            _ => text.split(',').map(Number::parse).collect::<Result<_, _>>().map(Self::Repeat),
        }
        .map_err(|problem| {
            Error::other(format!(
                "--fill takes random, index, LOW..HIGH, numbers or @FILE, and in {text:?}, {problem}"
            ))
        })
    }

    pub fn read(path: &FilePath) -> Result<Self> {
        if !is_text(path) {
            let bytes = files::read(path, MAX_FILE_BYTES)?;
            if bytes.starts_with(b"\x93NUMPY") {
                bail!("{} has NumPy's header; write bare bytes with `tofile`", path.display());
            }
            return Ok(Self::Bytes(bytes));
        }
        let mut numbers = Vec::new();
        for (number, line) in (1..).zip(files::read_text(path, MAX_FILE_BYTES)?.lines()) {
            let at_line = |problem: String| Error::other(format!("{}:{number}: {problem}", path.display()));
            if line.contains(';') && line.contains(',') {
                return Err(at_line("with semicolons, a comma may be a decimal point; write points".into()));
            }
            // A row may end in empty cells.
            let cells = line.trim_end_matches([',', ';', ' ', '\t']);
            if !cells.is_empty() && cells.split([',', ';']).any(|cell| cell.trim().is_empty()) {
                return Err(at_line("a cell is empty".into()));
            }
            for word in line
                .split(|letter: char| letter.is_whitespace() || ",;[]\"".contains(letter))
                .filter(|word| !word.is_empty())
            {
                numbers.push(Number::parse(word).map_err(at_line)?);
            }
        }
        Ok(Self::Numbers(numbers))
    }

    /// For a file: how many elements of a runtime-sized array it has.
    pub fn elements(&self, binding: &Binding) -> Option<usize> {
        let ((start, stride), layout) = (binding.layout.runtime_array()?, &binding.layout);
        match self {
            Self::Numbers(numbers) => {
                Some(numbers.len().saturating_sub(layout.count(0)) / (layout.count(1) - layout.count(0)))
            }
            Self::Bytes(bytes) => Some(bytes.len().saturating_sub(start) / stride),
            _ => None,
        }
    }
}

/// A binding with a size.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub binding: &'a Binding,
    /// In its runtime-sized array.
    pub elements: usize,
}

impl Extent<'_> {
    /// Its size without the padding that makes it whole words.
    fn exact_bytes(&self) -> usize {
        let array = self.binding.layout.runtime_array();
        array.map_or(self.binding.least_bytes, |(start, stride)| {
            start.saturating_add(stride.saturating_mul(self.elements))
        })
    }

    pub fn bytes(&self) -> usize {
        self.exact_bytes().max(self.binding.least_bytes).saturating_add(3) / 4 * 4
    }

    pub fn visit<E>(&self, visitor: &mut Visitor<'_, E>) -> Result<(), E> {
        self.binding.layout.visit(Path::Binding(&self.binding.name), 0, self.elements, visitor)
    }

    /// Random contents depend on the seed and the binding's slot, so two shaders get the same.
    pub fn contents(&self, fill: &Fill, seed: u64) -> Result<Vec<u8>> {
        let (Binding { name, slot, layout, .. }, mut bytes) = (self.binding, vec![0; self.bytes()]);
        let wrong_length = |found: usize, wanted: usize, unit: &str| {
            Err(Error::other(format!("the file for {name} has {found} {unit}, and that buffer has {wanted}")))
        };
        match fill {
            Fill::Bytes(given) if ![self.exact_bytes(), bytes.len()].contains(&given.len()) => {
                wrong_length(given.len(), self.exact_bytes(), "bytes")
            }
            Fill::Bytes(given) => {
                bytes[..given.len()].copy_from_slice(given);
                Ok(bytes)
            }
            Fill::Numbers(given) if given.len() != layout.count(self.elements) => {
                wrong_length(given.len(), layout.count(self.elements), "numbers")
            }
            Fill::Repeat(given) if given.len() > layout.count(self.elements) => Err(Error::other(format!(
                "--fill gives {name} {} numbers, and that buffer has {}",
                given.len(),
                layout.count(self.elements)
            ))),
            _ => {
                let (stream, mut index) = (mix(seed ^ mix(u64::from(slot.0) << 32 | u64::from(slot.1))), 0);
                self.visit(&mut |path, offset, scalar| {
                    let number = match fill {
                        Fill::Repeat(numbers) | Fill::Numbers(numbers) => numbers[index % numbers.len()],
                        Fill::Random(range) => {
                            random(mix(stream.wrapping_add(index as u64)), range.clone(), scalar)
                        }
                        _ => Number::Integer(index as i128),
                    };
                    index += 1;
                    number
                        .write(scalar, &mut bytes[offset..])
                        .map_err(|problem| Error::other(format!("{path}: {problem}")))
                })?;
                Ok(bytes)
            }
        }
    }

    /// How many numbers differ, and a description of the first.
    pub fn compare(&self, actual: &[u8], expected: &[u8], epsilon: f64) -> (usize, Option<String>) {
        let (mut wrong, mut first) = (0, None);
        let Ok(()) = self.visit::<std::convert::Infallible>(&mut |path, offset, scalar| {
            let [value, wanted] = [actual, expected].map(|bytes| Number::read(scalar, &bytes[offset..]));
            if !value.matches(wanted, epsilon) {
                wrong += 1;
                first.get_or_insert_with(|| format!("{path} is {value}, and should be {wanted}"));
            }
            Ok(())
        });
        (wrong, first)
    }

    /// Writes a file that `--fill` and `--expect` read back.
    pub fn save(&self, path: &FilePath, bytes: &[u8]) -> Result<()> {
        if !is_text(path) {
            return files::write(path, &bytes[..self.exact_bytes()]);
        }
        let (mut numbers, is_json) =
            (Vec::new(), path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
        let Ok(()) = self.visit::<std::convert::Infallible>(&mut |_, offset, scalar| {
            let number = Number::read(scalar, &bytes[offset..]);
            numbers.push(if is_json && !number.to_f64().is_finite() {
                format!("\"{number}\"")
            } else {
                number.to_string()
            });
            Ok(())
        });
        files::write(
            path,
            if is_json { format!("[{}]\n", numbers.join(", ")) } else { numbers.join("\n") + "\n" },
        )
    }
}

fn random(bits: u64, range: Option<Range<f64>>, scalar: Scalar) -> Number {
    let is_float = scalar.kind == ScalarKind::Float;
    let Range { start, end } = range.unwrap_or(0.0..if is_float { 1.0 } else { 256.0 });
    // No more bits than the type keeps, so that rounding does not reach 1.
    let kept = match (is_float, scalar.width) {
        (true, 2) => 11,
        (true, 4) => 24,
        _ => 53,
    };
    let value = start + (end - start) * ((bits >> (64 - kept)) as f64 / (1u64 << kept) as f64);
    if is_float { Number::Float(value) } else { Number::Integer(value.floor() as i128) }
}
