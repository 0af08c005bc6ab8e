//! How trees grow.

use super::ranks::describe;
use crate::{
    Error, Result,
    error::check_limit,
    tree::{SplitOptions, forest::MAX_DEPTH},
};

/// A tree then fits in a binding of the default size, with room for its sets.
const MAX_LEAVES: u32 = 1 << 21;

/// Which leaf splits next. It changes the tree only under [`max_leaves`](GrowOptions::max_leaves).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GrowPolicy {
    /// Level by level, and from left to right.
    #[default]
    DepthWise,
    /// The leaf with the greatest gain, or in a tie the oldest: XGBoost's `lossguide`, and LightGBM's way.
    BestFirst,
}

/// The settings of a [`Grower`](super::Grower). The defaults are XGBoost's.
#[derive(Clone, Debug, PartialEq, derive_setters::Setters)]
#[must_use]
pub struct GrowOptions {
    /// Sets the rules that a split must keep.
    pub(super) split: SplitOptions,
    /// Sets what weights are multiplied by, to give the nodes' values. The default is 0.3.
    pub(super) learning_rate: f32,
    /// Sets which leaf splits next. The default is depth-wise.
    pub(super) policy: GrowPolicy,
    #[setters(skip)]
    pub(super) max_depth: u32,
    #[setters(skip)]
    pub(super) max_leaves: u32,
    #[setters(skip)]
    pub(super) monotone: Vec<i8>,
    #[setters(skip)]
    pub(super) interactions: Vec<Vec<usize>>,
    /// Sets the chance that a tree is grown on a row. All rows' margins are updated. The default is 1.
    pub(super) subsample: f32,
    /// For each tree, each level and each node.
    #[setters(skip)]
    pub(super) colsample: [f32; 3],
    /// Sets the seed of the samples. They also depend on [the tree's number](super::Grower::set_tree_number). The default is 0.
    pub(super) seed: u64,
    /// Sets the device memory that histograms may take, though there are always at least four of them. With less,
    /// a tree takes longer, and is the same. Ranks use the least of their settings. The default is 256 MiB.
    pub(super) histogram_bytes: u64,
    /// Sets the width of the whole numbers that gradients and hessians become: 64, the default, or 16. With 16, the
    /// unit is 1/65,536 of the power of two above the greatest. Histograms of dense rows are then faster, and their sums
    /// are still exact, but splits that are nearly tied may go another way than XGBoost's.
    pub(super) gradient_bits: u32,
}

impl Default for GrowOptions {
    fn default() -> Self {
        Self {
            split: SplitOptions::default(),
            learning_rate: 0.3,
            policy: GrowPolicy::DepthWise,
            max_depth: 6,
            max_leaves: MAX_LEAVES,
            monotone: Vec::new(),
            interactions: Vec::new(),
            subsample: 1.0,
            colsample: [1.0; 3],
            seed: 0,
            histogram_bytes: 256 << 20,
            gradient_bits: 64,
        }
    }
}

impl GrowOptions {
    /// Sets the most splits between the root and a leaf. The default is 6. As in XGBoost, 0 lifts the limit,
    /// which here leaves the greatest one: 1,024.
    pub fn max_depth(self, max_depth: u32) -> Self {
        Self { max_depth: if max_depth == 0 { MAX_DEPTH } else { max_depth }, ..self }
    }

    /// Sets the most leaves in a tree. The default, 0, leaves the greatest limit: 2,097,152.
    pub fn max_leaves(self, max_leaves: u32) -> Self {
        Self { max_leaves: if max_leaves == 0 { MAX_LEAVES } else { max_leaves }, ..self }
    }

    /// Sets a number for each feature: 1 if margins may only rise with it, -1 if they may only fall, and
    /// otherwise 0.
    pub fn monotone(self, directions: &[i8]) -> Self {
        Self { monotone: directions.to_vec(), ..self }
    }

    /// Sets the groups of features that may interact. The features between the root and a leaf must then all be
    /// one feature, or all be in one group. With no groups, there is no constraint.
    pub fn interactions(self, groups: &[impl AsRef<[usize]>]) -> Self {
        let sorted = |group: &[usize]| {
            std::collections::BTreeSet::from_iter(group.iter().copied()).into_iter().collect()
        };
        Self { interactions: groups.iter().map(|group| sorted(group.as_ref())).collect(), ..self }
    }

    /// Sets the share of the features that a tree may use, the share of those that a level may use, and the
    /// share of those that a node may use. Each keeps at least one. The defaults are 1.
    pub fn colsample(self, by_tree: f32, by_level: f32, by_node: f32) -> Self {
        Self { colsample: [by_tree, by_level, by_node], ..self }
    }

    pub(super) fn is_monotone(&self) -> bool {
        self.monotone.iter().any(|&direction| direction != 0)
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.gradient_bits == 16
    }

    pub(super) fn check_learning_rate(&self) -> Result<()> {
        if !(0.0..f32::INFINITY).contains(&self.learning_rate) {
            bail!("learning_rate is {}, and must be finite and at least 0", self.learning_rate);
        }
        Ok(())
    }

    pub(super) fn check(&self, features: usize) -> Result<()> {
        check_limit("max_depth", self.max_depth.into(), MAX_DEPTH.into())?;
        check_limit("max_leaves", self.max_leaves.into(), MAX_LEAVES.into())?;
        self.check_learning_rate()?;
        if ![16, 64].contains(&self.gradient_bits) {
            bail!("gradient_bits is {}, and must be 16 or 64", self.gradient_bits);
        }
        let names = ["colsample by tree", "colsample by level", "colsample by node"];
        let shares = names.into_iter().zip(self.colsample).chain([("subsample", self.subsample)]);
        for (name, share) in shares {
            if !(f32::MIN_POSITIVE..=1.0).contains(&share) {
                bail!("{name} is {share}, and must be over 0 and at most 1");
            }
        }
        match self.interactions.iter().flatten().find(|&&feature| feature >= features) {
            Some(feature) => Err(Error::invalid(format!(
                "an interaction constraint names feature {feature}, and there are {features} features"
            ))),
            None => Ok(()),
        }
    }

    /// All that must be the same on every rank.
    pub(super) fn described(&self) -> Vec<(&'static str, String)> {
        vec![
            ("the split options", format!("{:?}", self.split)),
            ("learning_rate", self.learning_rate.to_string()),
            ("the grow policy", format!("{:?}", self.policy)),
            ("max_depth", self.max_depth.to_string()),
            ("max_leaves", self.max_leaves.to_string()),
            ("the monotone constraints", describe(if self.is_monotone() { &self.monotone[..] } else { &[] })),
            ("the interaction constraints", describe(&self.interactions)),
            ("subsample", self.subsample.to_string()),
            ("colsample", describe(&self.colsample)),
            ("the seed", self.seed.to_string()),
            ("gradient_bits", self.gradient_bits.to_string()),
        ]
    }
}
