//! Trees in the form that `shaders/shared/walk.wgsl` walks.

use bytemuck::{Pod, Zeroable};

use super::{BinMatrix, Branch, Condition, Tree, cuts::bound_key, kernels::search_turns};
use crate::{Error, Result};

pub(super) const DEFAULT_LEFT: u32 = 1;
pub(super) const CATEGORICAL: u32 = 2;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PackedNode {
    pub limit: u32,
    pub link: u32,
    pub feature: u32,
    detail: u32,
}

/// What the rows' keys are.
#[derive(Clone, Copy)]
pub(super) enum Keys<'a> {
    Floats,
    /// Thresholds are looked up among the matrix's cuts.
    Bins(&'a BinMatrix),
    /// The trees were grown on this matrix, so each `split_cond` holds, even among equal cuts.
    GrownOn(&'a BinMatrix),
}

/// What a walk of one tree costs at most.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub depth: u32,
    set_turns: u32,
}

impl Cost {
    /// `search_turns` is what finding a feature in a row takes.
    pub(super) fn turns(self, search_turns: u32) -> u64 {
        u64::from(self.depth * (1 + self.set_turns + search_turns) + 2)
    }
}

#[derive(Debug)]
pub(super) struct Packed {
    pub nodes: Vec<PackedNode>,
    pub sets: Vec<u32>,
    pub costs: Vec<Cost>,
}

impl Packed {
    /// Each tree has been checked, and comes with the number that errors give it.
    pub(super) fn new(trees: &[(usize, &Tree)], keys: Keys<'_>) -> Result<Self> {
        let mut this =
            Self { nodes: vec![PackedNode::default(); trees.len()], sets: Vec::new(), costs: Vec::new() };
        for (root, &(number, tree)) in trees.iter().enumerate() {
            // Nodes come in the order in which their places are made.
            let places = std::iter::once(root).chain(this.nodes.len()..);
            let mut cost = Cost { depth: 0, set_turns: 0 };
            for (place, (node, depth)) in places.zip(tree.levels()) {
                cost.depth = depth;
                this.nodes[place] = match &tree.nodes[node].branch {
                    None => PackedNode {
                        limit: tree.nodes[node].value.to_bits(),
                        feature: node as u32,
                        ..PackedNode::default()
                    },
                    Some(branch) => (this.branch(branch, keys, &mut cost))
                        .map_err(|problem| Error::BadTree { tree: number, node, problem })?,
                };
            }
            this.costs.push(cost);
        }
        Ok(this)
    }

    fn branch(&mut self, branch: &Branch, keys: Keys<'_>, cost: &mut Cost) -> Result<PackedNode, String> {
        let feature = branch.feature as usize;
        let matrix = match keys {
            Keys::Floats => None,
            Keys::Bins(matrix) | Keys::GrownOn(matrix) => Some(matrix),
        };
        if let Keys::Bins(matrix) = keys {
            check_unbinned(matrix, branch)?;
        }
        let (limit, kind) = match (&branch.condition, keys) {
            (&Condition::Less { threshold, .. }, Keys::Floats) => (bound_key(threshold), 0),
            (&Condition::Less { split_cond: Some(bin), .. }, Keys::GrownOn(matrix)) => {
                (bins_up_to(matrix, feature, bin), 0)
            }
            (&Condition::Less { threshold, split_cond }, Keys::Bins(matrix) | Keys::GrownOn(matrix)) => {
                let bins = bins_under(matrix, feature, threshold)?;
                if matrix.cuts().is_none()
                    && split_cond.is_some_and(|bin| bins_up_to(matrix, feature, bin) != bins)
                {
                    return Err(
                        "was grown on other bins than the matrix's, which has no cuts; call `with_cuts`"
                            .into(),
                    );
                }
                (bins, 0)
            }
            (Condition::Categories(right), _) => {
                let mut members = match matrix {
                    None => right.iter().map(|&category| bound_key(category as f32)).collect(),
                    Some(matrix) => bins_of(matrix, feature, right)?,
                };
                members.sort_unstable();
                members.dedup();
                cost.set_turns = cost.set_turns.max(search_turns(members.len()) + 1);
                let start = self.sets.len() as u32;
                self.sets.push(members.len() as u32);
                self.sets.extend(members);
                (start, CATEGORICAL)
            }
        };
        let link = (4 * self.nodes.len() as u32) | kind | if branch.default_left { DEFAULT_LEFT } else { 0 };
        self.nodes.extend([PackedNode::default(); 2]);
        let detail = matrix.map_or(0, |matrix| matrix.geometry().bins_of(feature));
        Ok(PackedNode { limit, link, feature: branch.feature, detail })
    }
}

fn bins_up_to(matrix: &BinMatrix, feature: usize, split_cond: i32) -> u32 {
    (split_cond as u32).wrapping_add(1).saturating_sub(matrix.cut_ptrs()[feature])
}

/// A matrix holds a value that has no bin as missing. That is right only where the split sends both the same way.
fn check_unbinned(matrix: &BinMatrix, branch: &Branch) -> Result<(), String> {
    let feature = branch.feature as usize;
    let Some(cuts) = matrix.cuts().filter(|_| matrix.may_have_unbinned(feature)) else { return Ok(()) };
    let has_bin =
        |category: &u32| cuts.feature(feature).binary_search_by_key(category, |&cut| cut as u32).is_ok();
    match &branch.condition {
        Condition::Categories(right) if branch.default_left && right.iter().all(has_bin) => Ok(()),
        _ => Err(format!(
            "tells missing values of feature {feature} from values that have no bin, and the matrix does not; predict on floats"
        )),
    }
}

/// How many of the feature's bins go left.
fn bins_under(matrix: &BinMatrix, feature: usize, threshold: f32) -> Result<u32, String> {
    let width = matrix.geometry().bins_of(feature);
    let Some(cuts) = matrix.cuts().map(|cuts| cuts.feature(feature)) else {
        return Ok((threshold.ceil() as u32).min(width));
    };
    if matrix.is_categorical(feature) {
        return Err(format!(
            "has a threshold on feature {feature}, which the matrix's cuts make categorical"
        ));
    }
    let below = cuts.partition_point(|&cut| cut < threshold);
    // The last bin also holds the values past its cut.
    if below + 1 < cuts.len() && cuts[below] == threshold {
        Ok(below as u32 + 1)
    } else if threshold.is_infinite() || cuts.is_empty() {
        Ok(if threshold > 0.0 { width } else { 0 })
    } else {
        Err(format!(
            "has the threshold {threshold}, which falls inside a bin of feature {feature}; predict on floats"
        ))
    }
}

/// The feature's own bins for those of `categories` that have one.
fn bins_of(matrix: &BinMatrix, feature: usize, categories: &[u32]) -> Result<Vec<u32>, String> {
    let Some(cuts) = matrix.cuts().map(|cuts| cuts.feature(feature)) else { return Ok(categories.to_vec()) };
    if !matrix.is_categorical(feature) {
        return Err(format!("has categories of feature {feature}, which the matrix's cuts make numeric"));
    }
    let bin = |&category| cuts.binary_search_by_key(&category, |&cut| cut as u32).ok();
    Ok(categories.iter().filter_map(bin).map(|bin| bin as u32).collect())
}
