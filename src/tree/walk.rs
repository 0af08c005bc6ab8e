//! Recording the walks of packed trees over some rows.

use std::ops::Range;

use super::{
    BinMatrix, DeviceFloats, Tree,
    floats::BoundFloats,
    kernels::{self, PredictBinsParams, PredictFloatsParams},
    packed::{Cost, Keys, Packed},
    plan::MAX_TURNS,
};
use crate::{
    Result,
    gpu::{Commands, Span},
};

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
}

impl Rows<'_> {
    /// Adds every tree to `margins`, in as few dispatches as keep a thread within `MAX_TURNS`.
    pub(super) fn add(
        &self,
        commands: &mut Commands<'_>,
        trees: &Trees<'_>,
        margins: Span<'_>,
    ) -> Result<()> {
        let search_turns = match self {
            Self::Floats(floats) => floats.search_turns,
            Self::Bins(matrix) if matrix.geometry().is_sparse() => {
                kernels::search_turns(matrix.geometry().columns)
            }
            Self::Bins(_) => 0,
        };
        let (mut first, mut turns) = (0, 0);
        for (tree, cost) in trees.costs.iter().enumerate() {
            turns += cost.turns(search_turns);
            if turns > MAX_TURNS {
                self.walk(commands, trees, first..tree, false, margins)?;
                (first, turns) = (tree, cost.turns(search_turns));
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
        let shared = [("fault", gpu.fault_record()), ("nodes", trees.nodes), ("sets", trees.sets)];
        let workgroups = |rows: u32| rows.div_ceil(tuning.workgroup_size).into();
        match self {
            Self::Floats(floats) => {
                let (results, results_at) = gpu.window(results, 4);
                commands.dispatch(
                    &kernels::predict_floats(tuning, floats.is_csr(), leaves, categories),
                    PredictFloatsParams { floats: floats.params, first_tree, end_tree, results_at },
                    &[&shared[..], &floats.bindings(), &[("results", results)]].concat(),
                    workgroups(floats.params.rows),
                )
            }
            Self::Bins(matrix) => matrix.pages().try_for_each(|(page, bins)| {
                let (results, results_at) =
                    gpu.window(results.part(4 * u64::from(page.first_row), 4 * u64::from(page.rows)), 4);
                commands.dispatch(
                    &kernels::predict_bins(tuning, matrix.storage(), leaves, categories),
                    PredictBinsParams { page, first_tree, end_tree, results_at },
                    &[&shared[..], &bins, &[("cut_ptrs", matrix.cut_ptrs_window()), ("results", results)]]
                        .concat(),
                    workgroups(page.rows),
                )
            }),
        }
    }
}

/// Records adding a tree that was just grown on `matrix` to its rows' margins. It creates no buffer.
pub(crate) fn record_grown(
    encoder: &mut wgpu::CommandEncoder,
    matrix: &BinMatrix,
    tree: &Tree,
    margins: Span<'_>,
) -> Result<()> {
    let packed = Packed::new(&[(0, tree)], Keys::GrownOn(matrix))?;
    matrix.gpu().record(encoder, |commands| {
        let bytes: [&[u8]; 2] = [bytemuck::cast_slice(&packed.nodes), bytemuck::cast_slice(&packed.sets)];
        let tables = [commands.table(bytes[0])?, commands.table(bytes[1])?];
        let [nodes, sets] =
            [0, 1].map(|index| Span::whole(&tables[index]).part(0, bytes[index].len() as u64));
        Rows::Bins(matrix).add(commands, &Trees { nodes, sets, costs: &packed.costs }, margins)
    })
}
