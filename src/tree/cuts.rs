//! What each bin stands for.

use std::sync::Arc;

use super::bins::check_cut_ptrs;
use crate::{Error, Result, error::check_len};

/// Past this, `f32` cannot tell all whole numbers apart.
const CATEGORY_END: f32 = 16_777_216.0;

/// A workgroup sorts a feature's categories, and its threads must stay within `MAX_TURNS`.
pub(crate) const MAX_CATEGORIES: usize = 1 << 16;

pub(crate) fn is_category(value: f32) -> bool {
    (0.0..CATEGORY_END).contains(&value) && value.fract() == 0.0
}

/// A number that orders as the float does, with one zero. No driver can flush it, as it may a subnormal.
pub(crate) fn bound_key(bound: f32) -> u32 {
    let bits = (bound + 0.0).to_bits();
    if bound < 0.0 { !bits } else { bits | 1 << 31 }
}

/// As in `shaders/shared/floats.wgsl`. Every value is then below a bound of infinity.
pub(crate) fn value_key(value: f32) -> u32 {
    bound_key(value.min(f32::MAX))
}

pub(crate) fn from_key(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key << 1 >> 1 } else { !key })
}

/// The bins of every feature: one *cut* for each bin. Clones share them.
///
/// A numeric feature's cuts are upper bounds, in ascending order. A value's bin is the first whose bound
/// is greater, or failing that the last. Infinity counts as `f32::MAX`, and -0 as 0.
///
/// A categorical feature's cuts are its categories, in ascending order. A category is a whole number from
/// 0 to 16,777,215. One that is not among the cuts counts as missing, as NaN does.
///
/// [`Cuts::quantiles`] finds cuts for a job's rows.
///
/// ```
/// // A numeric feature with three bins, and a categorical one with two.
/// let cuts = ringfold::tree::Cuts::new(&[0, 3, 5], &[0.5, 2.0, f32::INFINITY, 4.0, 7.0], &[1])?;
/// assert_eq!((cuts.feature(1), cuts.is_categorical(1)), (&[4.0, 7.0][..], true));
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, PartialEq, derive_more::Debug)]
#[debug("Cuts of {} features, with {} bins", self.features(), self.values().len())]
pub struct Cuts(Arc<Shared>);

#[derive(PartialEq)]
struct Shared {
    cut_ptrs: Vec<u32>,
    values: Vec<f32>,
    categorical: Vec<bool>,
}

/// A flag for each feature, from a list of some.
pub(crate) fn categorical_flags(categorical: &[usize], features: usize) -> Result<Vec<bool>> {
    let mut flags = vec![false; features];
    for &feature in categorical {
        *flags.get_mut(feature).ok_or_else(|| {
            Error::invalid(format!(
                "feature {feature} is named as categorical, and there are {features} features"
            ))
        })? = true;
    }
    Ok(flags)
}

fn problem_of(cuts: &[f32], categorical: bool) -> Option<String> {
    if let Some(bin) = cuts.iter().position(|cut| cut.is_nan()) {
        return Some(format!("have NaN at bin {bin}"));
    }
    if categorical && cuts.len() > MAX_CATEGORIES {
        return Some(format!("have {} categories, over the limit of {MAX_CATEGORIES}", cuts.len()));
    }
    if let Some(cut) = cuts.iter().find(|&&cut| categorical && !is_category(cut)) {
        return Some(format!("have {cut}; a category is a whole number from 0 to 16,777,215"));
    }
    let bin = cuts.windows(2).position(|pair| pair[0] > pair[1] || (categorical && pair[0] == pair[1]))?;
    Some(format!("go from {} to {} at bin {}, and must ascend", cuts[bin], cuts[bin + 1], bin + 1))
}

impl Cuts {
    /// Your own cuts. Feature `f` has `values[cut_ptrs[f]..cut_ptrs[f + 1]]`, which may be empty.
    /// `categorical` lists the features that are categorical.
    ///
    /// # Errors
    /// [`Error::BadCuts`], also past 65,536 categories in a feature; [`Error::CutsDecrease`];
    /// [`Error::LengthMismatch`].
    pub fn new(cut_ptrs: &[u32], values: &[f32], categorical: &[usize]) -> Result<Self> {
        Self::checked(cut_ptrs, values, categorical).inspect_err(crate::last_error::note)
    }

    fn checked(cut_ptrs: &[u32], values: &[f32], categorical: &[usize]) -> Result<Self> {
        check_cut_ptrs(cut_ptrs)?;
        let features = cut_ptrs.len() - 1;
        check_len("the list of cuts", values.len(), cut_ptrs[features] as usize)?;
        let categorical = categorical_flags(categorical, features)?;
        let this =
            Self(Arc::new(Shared { cut_ptrs: cut_ptrs.to_vec(), values: values.to_vec(), categorical }));
        for feature in 0..features {
            let (cuts, categorical) = (this.feature(feature), this.is_categorical(feature));
            if let Some(problem) = problem_of(cuts, categorical) {
                return Err(Error::BadCuts { feature, problem });
            }
        }
        Ok(this)
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.0.categorical.len()
    }

    /// Each feature's first global bin, and then the number of bins.
    pub fn cut_ptrs(&self) -> &[u32] {
        &self.0.cut_ptrs
    }

    /// The cut of each global bin.
    pub fn values(&self) -> &[f32] {
        &self.0.values
    }

    /// Whether `feature` exists and is categorical.
    pub fn is_categorical(&self, feature: usize) -> bool {
        self.0.categorical.get(feature) == Some(&true)
    }

    /// One feature's cuts.
    ///
    /// # Panics
    /// If there is no such feature.
    pub fn feature(&self, feature: usize) -> &[f32] {
        &self.0.values[self.0.cut_ptrs[feature] as usize..self.0.cut_ptrs[feature + 1] as usize]
    }

    pub(super) fn widest(&self) -> usize {
        (0..self.features()).map(|feature| self.feature(feature).len()).max().unwrap_or(0)
    }

    /// Whether some values of this feature would have no bin.
    pub(super) fn leaves_values_out(&self, feature: usize) -> bool {
        self.is_categorical(feature) || self.feature(feature).is_empty()
    }
}
