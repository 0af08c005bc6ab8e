//! What a binding holds before a run.

use std::{collections::BTreeSet, convert::Infallible, ops::Range, path::Path as FilePath};

use naga::{Scalar, ScalarKind};
use ringfold::{Error, Result, oracle::mix};

use super::{
    binding::{Binding, Kind},
    data_file::{self, Data},
    inputs::Shape,
    layout::{Path, Visitor},
    number::Number,
    steering::Input,
};

/// Most of each have one sign, so that a sum does not cancel.
pub const WIDE_FLOATS: Range<f64> = -4.0..12.0;
pub const LOW_FLOATS: Range<f64> = -12.0..4.0;

/// What `--fill` says.
#[derive(Clone)]
pub enum Fill {
    /// By default, floats are in 0..1 and integers in 0..256.
    Random(Option<Range<f64>>),
    /// As the default, but arrays get `WIDE_FLOATS` and any integers, unless they are among these inputs.
    Wide(BTreeSet<Input>),
    /// Likewise, with `LOW_FLOATS`, and integers that are 0 or 1.
    Low(BTreeSet<Input>),
    Index,
    /// These, again and again.
    Repeat(Vec<Number>),
    File(Data),
}

impl Fill {
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(path) = text.strip_prefix('@') {
            return data_file::read(path.as_ref()).map(Self::File);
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

    /// For a file: how many elements of a runtime-sized array it has.
    pub fn elements(&self, binding: &Binding) -> Option<usize> {
        let ((start, stride), layout) = (binding.layout.runtime_array()?, &binding.layout);
        match self {
            _ if binding.kind != Kind::Storage => None,
            Self::File(Data::Numbers(numbers, _)) => {
                Some(numbers.len().saturating_sub(layout.count(0)) / (layout.count(1) - layout.count(0)))
            }
            Self::File(Data::Bytes(bytes)) => Some(bytes.len().saturating_sub(start) / stride),
            _ => None,
        }
    }
}

/// A binding with a size.
#[derive(Clone)]
pub struct Extent {
    pub binding: Binding,
    /// Of its runtime-sized array, or of its texture.
    pub shape: Shape,
}

impl Extent {
    /// Its size without the padding that makes it whole words.
    pub fn exact_bytes(&self) -> usize {
        let array = self.binding.layout.runtime_array();
        array.map_or(self.binding.least_bytes, |(start, stride)| {
            start.saturating_add(stride.saturating_mul(self.shape.len()))
        })
    }

    pub fn bytes(&self) -> usize {
        self.exact_bytes().max(self.binding.least_bytes).saturating_add(3) / 4 * 4
    }

    pub fn visit<E>(&self, visitor: &mut Visitor<'_, E>) -> Result<(), E> {
        self.binding.layout.visit(Path::Binding(&self.binding.name), 0, self.shape.len(), visitor)
    }

    /// Shows `visitor` each number's path, its type, and its value in each of `contents`.
    pub fn read<const N: usize>(
        &self,
        contents: [&[u8]; N],
        mut visitor: impl FnMut(Path<'_>, Scalar, [Number; N]),
    ) {
        let Ok(()) = self.visit::<Infallible>(&mut |path, offset, scalar| {
            visitor(path, scalar, contents.map(|bytes| Number::read(scalar, &bytes[offset..])));
            Ok(())
        });
    }

    /// Random contents depend on the seed and the binding's slot.
    pub fn contents(&self, fill: &Fill, seed: u64) -> Result<Vec<u8>> {
        let (Binding { name, slot, layout, .. }, mut bytes) = (&self.binding, vec![0; self.bytes()]);
        let count = layout.count(self.shape.len());
        match fill {
            Fill::File(Data::Bytes(given)) if ![self.exact_bytes(), bytes.len()].contains(&given.len()) => {
                bail!(
                    "the file for {name} has {} bytes, and that buffer has {}",
                    given.len(),
                    self.exact_bytes()
                )
            }
            Fill::File(Data::Bytes(given)) => {
                bytes[..given.len()].copy_from_slice(given);
                return Ok(bytes);
            }
            Fill::File(Data::Numbers(given, _)) if given.len() != count => {
                bail!("the file for {name} has {} numbers, and that buffer has {count}", given.len())
            }
            Fill::File(Data::Numbers(_, Some([height, width])))
                if matches!(self.binding.kind, Kind::Texture(..))
                    && self.shape.0[..2] != [*width, *height] =>
            {
                bail!(
                    "the file for {name} has {height} rows of {width}, and that texture is {}, with its width first",
                    self.shape
                )
            }
            Fill::Repeat(given) if given.len() > count => {
                bail!("--fill gives {name} {} numbers, and that buffer has {count}", given.len())
            }
            _ => {}
        }
        let (stream, mut index) = (mix(seed ^ mix(u64::from(slot.0) << 32 | u64::from(slot.1))), 0);
        self.visit(&mut |path, offset, scalar| {
            let (bits, is_float) = (mix(stream.wrapping_add(index as u64)), scalar.kind == ScalarKind::Float);
            let number = match fill {
                Fill::Repeat(numbers) | Fill::File(Data::Numbers(numbers, _)) => numbers[index % numbers.len()],
                Fill::Random(Some(Range { start, end })) if !is_float && end - start <= 1.0 => {
                    bail!("{path} is an integer, and {start}..{end} has only one, since a range leaves out its end")
                }
                Fill::Random(range) => random(bits, range.clone(), scalar),
                Fill::Low(_) if !is_float && path.is_in_array() => Number::Integer((bits & 1).into()),
                Fill::Wide(steering) | Fill::Low(steering) if steering.contains(&(*slot, is_float)) || !path.is_in_array() => {
                    random(bits, None, scalar)
                }
                Fill::Low(_) => random(bits, Some(LOW_FLOATS), scalar),
                Fill::Wide(_) if is_float => random(bits, Some(WIDE_FLOATS), scalar),
                Fill::Wide(_) => Number::read(scalar, &bits.to_le_bytes()),
                Fill::Index | Fill::File(Data::Bytes(_)) => Number::Integer(index as i128),
            };
            index += 1;
            number
                .write(scalar, &mut bytes[offset..])
                .map_err(|problem| Error::other(format!("{path}: {problem}")))
        })?;
        Ok(bytes)
    }

    pub fn save(&self, path: &FilePath, bytes: &[u8]) -> Result<()> {
        let (layout, [width, height, _]) = (&self.binding.layout, self.shape.0);
        let shape = match (self.binding.kind, layout.count(0), layout.count(1)) {
            (Kind::Texture(..), _, channels) => vec![height, width, channels],
            (_, 0, members @ 2..) => vec![self.shape.len(), members],
            _ => vec![layout.count(self.shape.len())],
        };
        let numbers = || {
            let mut numbers = Vec::new();
            self.read([bytes], |_, scalar, [number]| numbers.push((scalar, number)));
            numbers
        };
        data_file::write(
            path,
            &bytes[..self.exact_bytes()],
            &Vec::from_iter(shape.into_iter().map(|side| side as u64)),
            numbers,
        )
    }
}

fn random(bits: u64, range: Option<Range<f64>>, scalar: Scalar) -> Number {
    let is_float = scalar.kind == ScalarKind::Float;
    let Range { start, end } = range.unwrap_or(match (scalar.kind, scalar.width) {
        (ScalarKind::Float, _) => 0.0..1.0,
        (ScalarKind::Sint, 1) => 0.0..128.0,
        _ => 0.0..256.0,
    });
    // No more bits than the type keeps, so that rounding does not reach 1.
    let kept = match (is_float, scalar.width) {
        (true, 2) => 11,
        (true, 4) => 24,
        _ => 53,
    };
    let value = start + (end - start) * ((bits >> (64 - kept)) as f64 / (1u64 << kept) as f64);
    if is_float { Number::Float(value) } else { Number::Integer(value.floor() as i128) }
}
