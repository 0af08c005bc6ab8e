//! A draft as it comes back from the device, and the tree in it. `shaders/shared/draft.wgsl` defines the terms.

use std::{cmp::Reverse, collections::BinaryHeap};

use bytemuck::{Pod, Zeroable};

use super::GrowPolicy;
use crate::{
    Error, Result,
    tree::{BinMatrix, Branch, Condition, Node, Split, Tree, gradients::units_of},
};

pub(super) const GROWING: u32 = 1;
pub(super) const FINISHED: u32 = 2;
pub(super) const DOUBTFUL: u32 = 3;
pub(super) const FULL_OF_NODES: u32 = 4;

const TAKEN: u32 = 4;

pub(super) const HEADER_BYTES: u64 = size_of::<Header>() as u64;
pub(super) const NODE_BYTES: u64 = size_of::<DraftNode>() as u64;

pub(super) const IMPOSSIBLE: Error =
    Error::DroppedWork { evidence: "a tree came back that the grower cannot have written" };

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub measured: [u32; 4],
    pub scale: [u32; 4],
    pub faint: [i32; 2],
    number: u64,
    key: u64,
    learning_rate: f32,
    pub status: u32,
    is_doubtful: u32,
    pub len: u32,
    accepted: u32,
    pub open: u32,
    for_the_device: [u32; 3],
    pub builds: u32,
    pub steps: u32,
    pub serial: u32,
    unused: [u32; 6],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DraftNode {
    state: u32,
    parent: u32,
    left: u32,
    depth: u32,
    feature: u32,
    split_cond: i32,
    flags: u32,
    gain: f32,
    sums: [[i64; 2]; 2],
    weights: [f32; 2],
    bounds: [f32; 4],
    weight: f32,
    for_the_device: [u32; 9],
}

pub(super) struct Draft {
    pub header: Header,
    nodes: Vec<DraftNode>,
    /// As many words for each node.
    sets: Vec<u32>,
}

impl Header {
    /// `bytes` start with one.
    pub(super) fn read(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&bytes[..HEADER_BYTES as usize])
    }
}

impl Draft {
    /// `bytes` are the header, `nodes` nodes, and their sets.
    pub(super) fn read(bytes: &[u8], nodes: u64) -> Self {
        let (nodes, sets) = bytes[HEADER_BYTES as usize..].split_at((nodes * NODE_BYTES) as usize);
        Self {
            header: Header::read(bytes),
            nodes: bytemuck::pod_collect_to_vec(nodes),
            sets: bytemuck::pod_collect_to_vec(sets),
        }
    }

    /// What 1 stands for in its sums.
    pub(super) fn units(&self) -> Result<[f64; 2]> {
        units_of(&self.header.scale)
    }

    /// The children of the `k`th split, in the policy's order, are the nodes `2k + 1` and `2k + 2`.
    pub(super) fn tree(&self, matrix: &BinMatrix, policy: GrowPolicy) -> Result<Tree> {
        self.checked_tree(matrix, policy, self.units()?).ok_or(IMPOSSIBLE)
    }

    fn checked_tree(&self, matrix: &BinMatrix, policy: GrowPolicy, units: [f64; 2]) -> Option<Tree> {
        let leaf = |weight: f32, sums: [i64; 2]| {
            let [gradient, hessian] = [0, 1].map(|i| sums[i] as f64 * units[i]);
            Node { value: weight * self.header.learning_rate, gradient, hessian, branch: None }
        };
        let entry = |index: usize, number: usize| {
            let node = self.nodes.get(index)?;
            let gain = if policy == GrowPolicy::BestFirst { node.gain.to_bits() } else { 0 };
            Some((node.state & TAKEN != 0).then_some((gain, Reverse(number), index)))
        };
        let root = self.nodes.first()?;
        let total = |i: usize| root.sums[0][i].checked_add(root.sums[1][i]);
        let mut nodes = vec![leaf(root.weight, [total(0)?, total(1)?])];
        let mut splits = BinaryHeap::from_iter(entry(0, 0)?);
        while let Some((_, Reverse(number), index)) = splits.pop() {
            let (own, left) = (&self.nodes[index], nodes.len());
            nodes[number].branch = Some(Branch {
                feature: own.feature,
                condition: self.condition(index, matrix)?,
                default_left: own.flags & Split::DEFAULT_LEFT != 0,
                children: [left as u32, left as u32 + 1],
                gain: own.gain,
            });
            nodes.extend([0, 1].map(|side| leaf(own.weights[side], own.sums[side])));
            for side in (0..2).filter(|_| own.left != 0) {
                splits.extend(entry(own.left as usize + side, left + side)?);
            }
            // A cycle would have no end.
            (nodes.len() <= 2 * self.nodes.len() + 1).then_some(())?;
        }
        Some(Tree::new(nodes))
    }

    /// A split in terms of the feature's values. `None` if it does not fit the matrix.
    fn condition(&self, index: usize, matrix: &BinMatrix) -> Option<Condition> {
        let DraftNode { feature, split_cond, flags, .. } = self.nodes[index];
        let &[first, end] = matrix.cut_ptrs().get(feature as usize..)?.first_chunk()?;
        let cut =
            |bin: u32| matrix.cuts().map_or((bin - first + 1) as f32, |cuts| cuts.values()[bin as usize]);
        if flags & Split::CATEGORICAL != 0 {
            let set = self.sets[index * (self.sets.len() / self.nodes.len())..]
                .get(..(end - first).div_ceil(32) as usize)?;
            let chosen = (0..end - first).filter(|own| set[*own as usize / 32] >> (own % 32) & 1 == 1);
            return Some(Condition::Categories(chosen.map(|own| cut(first + own) as u32).collect()));
        }
        let threshold = match u32::try_from(split_cond) {
            Err(_) => f32::NEG_INFINITY,
            Ok(bin) if !(first..end).contains(&bin) => return None,
            // The last bin also holds the values past its bound.
            Ok(bin) if bin + 1 == end => f32::INFINITY,
            Ok(bin) => cut(bin),
        };
        Some(Condition::Less { threshold, split_cond: Some(split_cond) })
    }
}
