//! How much work a kernel is given, and its division into dispatches that no watchdog kills.

/// A kernel's workgroups, and what they cost. A *cost* is roughly a number of values gone through: cells summed, words
/// folded, or nodes visited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub(super) workgroups: u64,
    workgroup_cost: u64,
    total_cost: u64,
}

/// The workgroups of one dispatch.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub first: u32,
    pub sides: [u32; 2],
    pub cost: u64,
}

impl Grid {
    /// One workgroup, whose own limits keep it short.
    pub(crate) const ONE: Self = Self { workgroups: 1, workgroup_cost: 1, total_cost: 1 };

    pub(crate) fn new(workgroups: impl Into<u64>, workgroup_cost: impl Into<u64>) -> Self {
        let (workgroups, workgroup_cost) = (workgroups.into(), workgroup_cost.into().max(1));
        Self { workgroups, workgroup_cost, total_cost: workgroups.saturating_mul(workgroup_cost) }
    }

    /// Enough workgroups for `items`, of which each takes `block`.
    pub(crate) fn covering(items: impl Into<u64>, block: u32, item_cost: impl Into<u64>) -> Self {
        Self::new(items.into().div_ceil(block.into()), u64::from(block) * item_cost.into())
    }

    /// For a grid in which many workgroups may be idle.
    pub(crate) fn costing_at_most(self, total_cost: u64) -> Self {
        Self { total_cost: self.total_cost.min(total_cost), ..self }
    }

    /// Dispatches that run each workgroup once, and at the end perhaps a few more. No side is over `side`, and where
    /// it can, a dispatch has `least_rows` rows: see `shaders/shared/grid.wgsl`.
    pub(super) fn parts(self, most_cost: u64, side: u64, least_rows: u64) -> impl Iterator<Item = Part> {
        let most = if self.total_cost <= most_cost {
            self.workgroups
        } else {
            (most_cost / self.workgroup_cost).max(1)
        };
        let mut next = 0;
        std::iter::from_fn(move || {
            let (first, count) = (next, most.min(self.workgroups.saturating_sub(next)));
            (count > 0).then(|| {
                let rows = count.div_ceil(side).max(least_rows.min(count).min(side));
                let columns = count.div_ceil(rows);
                next += rows * columns;
                let cost = count.saturating_mul(self.workgroup_cost).min(self.total_cost);
                Part { first: first as u32, sides: [columns as u32, rows as u32], cost }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_run_each_workgroup_once_within_the_cost() {
        for (workgroups, least_rows) in
            [0u64, 1, 7, 100, 101, 4000].into_iter().flat_map(|n| [(n, 1), (n, 3)])
        {
            let mut next = 0;
            for Part { first, sides, cost } in Grid::new(workgroups, 10u32).parts(1000, 64, least_rows) {
                assert!(u64::from(first) == next && next < workgroups && cost <= 1000);
                assert!(sides.iter().all(|&side| side <= 64) && sides[0] * sides[1] < 100 + 3);
                next += u64::from(sides[0] * sides[1]);
            }
            assert!(next >= workgroups);
        }
    }

    #[test]
    fn idle_workgroups_make_no_dispatches() {
        assert_eq!(Grid::new(4000u32, 10u32).costing_at_most(1000).parts(1000, 64, 1).count(), 1);
    }
}
