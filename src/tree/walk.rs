//! Recording the walks of packed trees over some rows.

use std::ops::Range;

use super::{
    BinMatrix, DeviceFloats, Tree,
    floats::BoundFloats,
    full::FullTrees,
    kernels::{self, PredictBinsParams, PredictFloatsParams, PredictFullParams},
    packed::{Cost, Keys, Packed},
    plan::MAX_TURNS,
};
use crate::{
    Result,
    gpu::{Commands, Grid, Span},
};

/// A shorter run of trees would not repay loading and storing the margins.
const FEW_TURNS: u64 = 512;

/// The rows that a [`Predictor`](super::Predictor) records a walk over: [`DeviceFloats`], or a `&`[`BinMatrix`].
#[derive(Clone, Copy, Debug)]
pub struct DeviceRows<'a>(pub(super) Given<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Given<'a> {
    Floats(DeviceFloats<'a>),
    Bins(&'a BinMatrix),
}

impl<'a> From<DeviceFloats<'a>> for DeviceRows<'a> {
    fn from(floats: DeviceFloats<'a>) -> Self {
        Self(Given::Floats(floats))
    }
}

impl<'a> From<&'a BinMatrix> for DeviceRows<'a> {
    fn from(matrix: &'a BinMatrix) -> Self {
        Self(Given::Bins(matrix))
    }
}

pub(super) enum Rows<'a> {
    Floats(BoundFloats<'a>),
    Bins(&'a BinMatrix),
}

/// Packed trees on the device.
pub(super) struct Trees<'a> {
    pub nodes: Span<'a>,
    pub sets: Span<'a>,
    pub costs: &'a [Cost],
    /// The same trees, if they have that form too.
    pub full: Option<&'a FullTrees>,
}

impl Rows<'_> {
    fn search_turns(&self) -> u32 {
        match self {
            Self::Floats(floats) => floats.search_turns,
            Self::Bins(matrix) => matrix.search_turns(),
        }
    }

    /// Adds every tree to `margins`, a run of them at a time. A run keeps a thread within `MAX_TURNS`, and is short
    /// enough that one dispatch can take all the rows, or plenty of them.
    pub(super) fn add(
        &self,
        commands: &mut Commands<'_>,
        trees: &Trees<'_>,
        margins: Span<'_>,
    ) -> Result<()> {
        let threads = (margins.len / 4).max(1);
        let most_turns =
            (u64::from(commands.gpu.tuning().dispatch_cost) / threads).clamp(FEW_TURNS, MAX_TURNS);
        let (mut first, mut turns) = (0, 0);
        for (tree, cost) in trees.costs.iter().enumerate() {
            turns += cost.turns(self.search_turns());
            if turns > most_turns && tree > first {
                self.walk(commands, trees, first..tree, false, margins)?;
                (first, turns) = (tree, cost.turns(self.search_turns()));
            }
        }
        self.walk(commands, trees, first..trees.costs.len(), false, margins)
    }

    /// With `leaves`, `run` is one tree, and `results` gets each row's leaf.
    pub(super) fn walk(
        &self,
        commands: &mut Commands<'_>,
        trees: &Trees<'_>,
        run: Range<usize>,
        leaves: bool,
        results: Span<'_>,
    ) -> Result<()> {
        let (gpu, tuning) = (commands.gpu, commands.gpu.tuning());
        let (first_tree, end_tree, categories) = (run.start as u32, run.end as u32, trees.sets.len > 0);
        let wants_leaves = leaves.into();
        let shared = [("fault", gpu.fault_record()), ("nodes", trees.nodes), ("sets", trees.sets)];
        let turns: u64 = trees.costs[run].iter().map(|cost| cost.turns(self.search_turns())).sum();
        let grid = |rows: u32| Grid::covering(rows, tuning.workgroup_size(), turns);
        match self {
            Self::Floats(floats) => {
                let (results, results_at) = gpu.window(results, 4);
                if let Some(full) = trees.full.filter(|_| !leaves && !floats.is_csr()) {
                    let params = PredictFullParams {
                        floats: floats.params,
                        first_tree,
                        end_tree,
                        results_at,
                        depth: full.depth,
                    };
                    let own = [
                        ("splits", full.splits.span()),
                        ("leaves", full.leaves.span()),
                        ("results", results),
                    ];
                    let bindings = [&shared[..], &floats.bindings(), &own].concat();
                    return commands.dispatch(
                        &kernels::predict_full(tuning),
                        params,
                        &bindings,
                        grid(floats.params.rows),
                    );
                }
                commands.dispatch(
                    &kernels::predict_floats(tuning, floats.is_csr(), categories),
                    PredictFloatsParams {
                        floats: floats.params,
                        first_tree,
                        end_tree,
                        results_at,
                        wants_leaves,
                    },
                    &[&shared[..], &floats.bindings(), &[("results", results)]].concat(),
                    grid(floats.params.rows),
                )
            }
            Self::Bins(matrix) => matrix.pages().try_for_each(|(page, bins)| {
                let (results, results_at) =
                    gpu.window(results.part(4 * u64::from(page.first_row), 4 * u64::from(page.rows)), 4);
                commands.dispatch(
                    &kernels::predict_bins(tuning, matrix.storage(), categories),
                    PredictBinsParams { page, first_tree, end_tree, results_at, wants_leaves },
                    &[&shared[..], &bins, &[("cut_ptrs", matrix.cut_ptrs_window()), ("results", results)]]
                        .concat(),
                    grid(page.rows),
                )
            }),
        }
    }
}

/// Records adding a tree that was grown on the cuts of `matrix` to its rows' margins or, with `leaves`, writing their leaves.
/// It creates no buffer.
pub(crate) fn record_grown(
    encoder: &mut wgpu::CommandEncoder,
    matrix: &BinMatrix,
    tree: &Tree,
    leaves: bool,
    results: Span<'_>,
) -> Result<()> {
    let packed = Packed::new(&[(0, tree)], Keys::GrownOn(matrix))?;
    matrix.gpu().record(encoder, |commands| {
        let bytes: [&[u8]; 2] = [bytemuck::cast_slice(&packed.nodes), bytemuck::cast_slice(&packed.sets)];
        let tables = [commands.table(bytes[0])?, commands.table(bytes[1])?];
        let [nodes, sets] =
            [0, 1].map(|index| Span::whole(&tables[index]).part(0, bytes[index].len() as u64));
        Rows::Bins(matrix).walk(
            commands,
            &Trees { nodes, sets, costs: &packed.costs, full: None },
            0..1,
            leaves,
            results,
        )
    })
}
