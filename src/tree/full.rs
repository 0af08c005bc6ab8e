//! Shallow numeric trees, filled out to one depth, as `shaders/predict_full.wgsl` walks them.

use super::{Condition, Tree, cuts::bound_key};
use crate::{DeviceBuffer, Gpu, Result};

const LEAST_DEPTH: u32 = 3;
const MAX_DEPTH: u32 = 10;

/// Filling trees out may multiply their leaves by at most this.
const MAX_GROWTH: usize = 8;

/// The shader's keys tell the two zeros apart, and infinity from the greatest finite value.
fn least_key_on_right(threshold: f32) -> u32 {
    bound_key(threshold) + u32::from(threshold == f32::INFINITY) - u32::from(threshold == 0.0)
}

#[derive(Debug)]
pub(super) struct FullTrees {
    pub depth: u32,
    pub splits: DeviceBuffer<[u32; 2]>,
    pub leaves: DeviceBuffer<f32>,
}

impl FullTrees {
    /// `depth` is that of the deepest. `None` if they do not suit this form.
    pub(super) fn new(gpu: &Gpu, trees: &[(usize, &Tree)], depth: u32) -> Result<Option<Self>> {
        if !(LEAST_DEPTH..=MAX_DEPTH).contains(&depth) {
            return Ok(None);
        }
        let (len, nodes) =
            (trees.len() << depth, trees.iter().map(|(_, tree)| tree.nodes.len()).sum::<usize>());
        if len > MAX_GROWTH * nodes / 2 || 8 * len as u64 > gpu.max_binding_bytes() {
            return Ok(None);
        }
        let (mut splits, mut leaves) = (vec![[0; 2]; len], Vec::with_capacity(len));
        for (&(_, tree), splits) in trees.iter().zip(splits.chunks_mut(1 << depth)) {
            // The node at each place. A leaf above the last level stands for all the places under it.
            let mut nodes = vec![0; 2 << depth];
            for place in 1..1 << depth {
                let node = nodes[place];
                let children = match &tree.nodes[node as usize].branch {
                    None => [node; 2],
                    Some(branch) => {
                        let Condition::Less { threshold, .. } = branch.condition else { return Ok(None) };
                        splits[place] = [
                            least_key_on_right(threshold),
                            2 * branch.feature + u32::from(branch.default_left),
                        ];
                        branch.children
                    }
                };
                nodes[2 * place..][..2].copy_from_slice(&children);
            }
            leaves.extend(nodes[1 << depth..].iter().map(|&node| tree.nodes[node as usize].value));
        }
        Ok(Some(Self { depth, splits: gpu.upload(&splits)?, leaves: gpu.upload(&leaves)? }))
    }
}
