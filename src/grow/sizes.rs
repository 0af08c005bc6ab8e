//! How much a step takes at once, and how large a draft can get. All ranks have the same sizes.

use super::GrowOptions;

/// `grow_step` has a word of bits for each of its threads.
const MAX_SLOTS: u64 = 8192;

/// Under a limit on leaves, working ahead may bring a draft to this many nodes for each leaf.
const NODES_PER_LEAF: u64 = 8;

/// What a rank has room for. The ranks go by the least of each.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Room {
    /// The histograms that the budget holds, and that one binding does.
    pub histograms: u64,
    pub slots: u64,
    /// The histograms that one step can sum, and the nodes that it can expand.
    pub builds: u64,
    pub parents: u64,
    /// The nodes of a draft.
    pub nodes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// The most nodes that one step expands.
    pub batch: u64,
    pub slots: u64,
    /// A node that has to wait may lose its slot. Both its children are then summed.
    pub may_drop: bool,
    /// `None` if a tree cannot reach its limit on leaves.
    pub most_splits: Option<u32>,
    /// No tree needs more.
    pub most_nodes: u64,
    pub most_steps: u64,
}

impl Sizes {
    pub(super) fn new(options: &GrowOptions, job_rows: u64, room: Room) -> Self {
        let (depth, leaves) = (u64::from(options.max_depth), u64::from(options.max_leaves));
        // A leaf has a positive hessian, and so a row.
        let (full_leaves, rows) = (1u64 << depth.min(62), job_rows.max(1));
        let is_limited = leaves < full_leaves.min(rows);
        let by_limit =
            if is_limited { (NODES_PER_LEAF * leaves).min(room.nodes).max(2 * leaves) } else { u64::MAX };
        let most_nodes = (full_leaves - 1).min(2 * rows - 1).min(by_limit);
        let widest = (full_leaves / 4).min(if is_limited { leaves } else { rows / 2 }).max(1);

        let slots = room.slots.min(MAX_SLOTS);
        let all_fit =
            3 * widest <= room.histograms && 2 * widest <= slots && widest <= room.parents.min(room.builds);
        let may_drop = is_limited || !all_fit;
        let batch = match may_drop {
            false => widest,
            true => {
                let useful = if is_limited { widest.min(leaves.div_ceil(4)) } else { widest };
                (room.histograms / 8).min(slots / 6).min(room.builds / 2).min(room.parents).clamp(1, useful)
            }
        };
        let expansions = most_nodes / 2;
        Self {
            batch,
            slots: match may_drop {
                false => 2 * widest,
                true => room
                    .histograms
                    .saturating_sub(2 * batch)
                    .min(slots)
                    .clamp(2 * batch, 2 * (widest + batch)),
            },
            may_drop,
            most_splits: is_limited.then_some(options.max_leaves - 1),
            most_nodes,
            // Each step takes a split. Without a limit, it expands a whole batch, or else all that wait.
            most_steps: match is_limited {
                true => leaves - 1,
                false => (depth - 1 + if may_drop { expansions / batch } else { 0 }).min(expansions),
            },
        }
    }

    /// The most nodes that step number `step` expands. Step 0 is the root's, which expands none.
    pub(super) fn parents(&self, step: u64) -> u64 {
        if step == 0 { 0 } else { (1 << (step - 1).min(62)).min(self.batch) }
    }

    /// The most histograms that are summed for so many parents.
    pub(super) fn builds(&self, parents: u64) -> u64 {
        (parents << u32::from(self.may_drop)).max(1)
    }
}
