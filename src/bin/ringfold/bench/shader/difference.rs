//! Comparing a binding's contents with what they should be.

use std::collections::HashMap;

use super::{contents::Extent, number::Number};

#[derive(Clone, Copy)]
pub struct Tolerance {
    pub epsilon: f64,
    /// A float may differ by `epsilon` times its own magnitude, or times its field's usual one, up to this.
    pub greatest_scale: f64,
}

#[derive(Default)]
pub struct Difference {
    pub wrong: usize,
    pub first: Option<String>,
}

impl Difference {
    /// Any NaN equals any other.
    pub fn between(extent: &Extent, actual: &[u8], expected: &[u8], tolerance: Tolerance) -> Self {
        let Tolerance { epsilon, greatest_scale } = tolerance;
        let scales = if epsilon > 0.0 { usual_magnitudes(extent, expected) } else { HashMap::new() };
        let is_normalised = extent.binding.is_normalised();
        let mut this = Self::default();
        extent.read([actual, expected], |path, scalar, numbers| {
            let [value, wanted] = numbers.map(Number::to_f64);
            let scale = match numbers[1] {
                Number::Float(_) => {
                    wanted.abs().max(scales.get(&path.field()).map_or(0.0, |usual| usual.min(greatest_scale)))
                }
                Number::Integer(_) if is_normalised => 256f64.powi(scalar.width.into()),
                Number::Integer(_) => f64::NAN,
            };
            let is_near = wanted.is_finite() && (value - wanted).abs() <= epsilon * scale;
            if numbers[0] != numbers[1] && !is_near && !(value.is_nan() && wanted.is_nan()) {
                this.wrong += 1;
                this.first
                    .get_or_insert_with(|| format!("{path} is {}, and should be {}", numbers[0], numbers[1]));
            }
        });
        this
    }

    pub fn add(&mut self, other: Self) {
        self.wrong += other.wrong;
        self.first = self.first.take().or(other.first);
    }
}

/// For each field, the median of the magnitudes that are finite and not 0.
fn usual_magnitudes(extent: &Extent, contents: &[u8]) -> HashMap<usize, f64> {
    let mut fields = HashMap::<_, Vec<_>>::new();
    extent.read([contents], |path, _, [number]| {
        fields
            .entry(path.field())
            .or_default()
            .extend(Some(number.to_f64().abs()).filter(|own| own.is_normal()));
    });
    let median = |(field, mut own): (usize, Vec<f64>)| {
        let middle = own.len().checked_sub(1)? / 2;
        Some((field, *own.select_nth_unstable_by(middle, f64::total_cmp).1))
    };
    fields.into_iter().filter_map(median).collect()
}

/// How many of the numbers that a run has changed are of each kind.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub all: usize,
    pub finite: usize,
    pub zeros: usize,
}

impl Changes {
    pub fn count(&mut self, extent: &Extent, before: &[u8], after: &[u8]) {
        extent.read([before, after], |_, _, [before, after]| {
            if before != after && !(before.to_f64().is_nan() && after.to_f64().is_nan()) {
                self.all += 1;
                self.finite += usize::from(after.to_f64().is_finite());
                self.zeros += usize::from(after.to_f64() == 0.0);
            }
        });
    }
}
