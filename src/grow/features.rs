//! The features that each node may use: column sampling, and interaction constraints.

use super::{
    GrowOptions,
    kernels::{self, FeaturesParams},
    workspace::Workspace,
};
use crate::{
    DeviceBuffer, Result,
    error::check_limit,
    gpu::{Commands, Grid, Span},
    tree::BinMatrix,
};

/// As in `shaders/grow_features.wgsl`, where the three samples are the stages before this.
const BY_GROUPS: u32 = 3;
const MAX_GROUPS: u64 = 32 * 1024;

/// A thread goes through its share of the table of groups, and must stay within its turns.
const MAX_GROUP_BITS: u64 = 1 << 28;

/// A binding may start at any multiple of this.
const ALIGNED_WORDS: usize = 64;

/// What drawing one feature costs, over all the turns.
const DRAW_COST: u64 = 32;

pub(super) struct Features {
    features: u32,
    /// The stages that rule anything out, each with how many features it keeps.
    stages: Vec<(u32, u32)>,
    /// The matrix's `cut_ptrs`, and from `mask_at` the tree's mask. Histograms have no other binding left for that.
    columns: DeviceBuffer<u32>,
    mask_at: usize,
    groups: DeviceBuffer<u32>,
}

impl Features {
    pub(super) fn new(matrix: &BinMatrix, options: &GrowOptions) -> Result<Self> {
        let (features, groups) = (matrix.features(), &options.interactions);
        let (mut stages, mut left) = (Vec::new(), features);
        for (stage, share) in (0..).zip(options.colsample) {
            let count = ((share * left as f32) as usize).max(1);
            if count < left {
                stages.push((stage, count as u32));
                left = count;
            }
        }
        stages.extend((!groups.is_empty() && features > 0).then_some((BY_GROUPS, 0)));

        let group_words = groups.len().div_ceil(32);
        check_limit("the number of interaction constraints", groups.len() as u64, MAX_GROUPS)?;
        let bits = 32 * group_words as u64 * features as u64;
        check_limit("the number of interaction constraints times that of features", bits, MAX_GROUP_BITS)?;
        let mut table = vec![0; features * group_words];
        for (index, group) in groups.iter().enumerate() {
            group.iter().for_each(|feature| table[feature * group_words + index / 32] |= 1 << (index % 32));
        }
        let mut columns = if stages.is_empty() { Vec::new() } else { matrix.cut_ptrs().to_vec() };
        let mask_at = columns.len().next_multiple_of(ALIGNED_WORDS);
        columns.resize(mask_at + features.div_ceil(32), u32::MAX);
        let columns = matrix.gpu().upload(&columns)?;
        Ok(Self { features: features as u32, stages, columns, mask_at, groups: matrix.gpu().upload(&table)? })
    }

    fn tree_mask(&self) -> Span<'_> {
        self.columns.span().part(4 * self.mask_at as u64, 4 * u64::from(self.features.div_ceil(32)))
    }

    /// What the histograms go by.
    pub(super) fn columns<'a>(&'a self, matrix: &'a BinMatrix) -> (Span<'a>, u32) {
        match self.stages[..] {
            [(0, _), ..] => (self.columns.span(), self.mask_at as u32),
            _ => (matrix.cut_ptrs_window(), 0),
        }
    }

    fn node_stages(&self) -> &[(u32, u32)] {
        &self.stages[self.stages.partition_point(|&(stage, _)| stage == 0)..]
    }

    /// The words of a node's own mask. It is 0 if all nodes of a tree may use the same features.
    pub(super) fn mask_words(&self) -> u64 {
        if self.node_stages().is_empty() { 0 } else { self.tree_mask().len / 4 }
    }

    /// What the search goes by.
    pub(super) fn masks<'a>(&'a self, workspace: &'a Workspace) -> Span<'a> {
        match self.stages[..] {
            [(0, _)] => self.tree_mask(),
            _ => workspace.part(&workspace.parts.masks),
        }
    }

    pub(super) fn draw_for_tree(&self, commands: &mut Commands<'_>, workspace: &Workspace) -> Result<()> {
        self.apply(commands, workspace, &self.stages[..self.stages.len() - self.node_stages().len()], 1)
    }

    pub(super) fn draw_for_nodes(
        &self,
        commands: &mut Commands<'_>,
        workspace: &Workspace,
        nodes: u64,
    ) -> Result<()> {
        self.apply(commands, workspace, self.node_stages(), nodes)
    }

    fn apply(
        &self,
        commands: &mut Commands<'_>,
        workspace: &Workspace,
        stages: &[(u32, u32)],
        nodes: u64,
    ) -> Result<()> {
        let mut bindings = workspace.bindings();
        bindings.extend([("tree_mask", self.tree_mask()), ("groups", self.groups.span())]);
        stages.iter().enumerate().try_for_each(|(index, &(stage, count))| {
            let params = FeaturesParams {
                places: workspace.places,
                stage,
                nodes: nodes as u32,
                features: self.features,
                count,
                masks_at: workspace.parts.masks.start as u32,
                is_first: (index == 0).into(),
                group_words: self.groups.len() as u32 / self.features,
            };
            let cost = DRAW_COST * u64::from(self.features) + self.groups.len() as u64;
            commands.dispatch(&kernels::features(), params, &bindings, Grid::new(nodes, cost))
        })
    }
}
