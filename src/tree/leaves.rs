//! From nodes back to rows.

use bytemuck::Pod;

use super::{
    NodeRange, RowSet,
    kernels::{self, LeavesParams},
    plan::{self, PlanScratch, Purpose, Tiling},
};
use crate::{
    Gpu, Result, View, ViewMut,
    error::{check_len, check_limit},
    gpu::check_disjoint,
};

/// Writes one value a node to that node's rows, in a buffer indexed by row id.
///
/// Rows outside the ranges keep their values. To reach the rows outside a subsample, partition a
/// full [`RowSet`] by the same splits.
///
/// ```
/// use ringfold::{Gpu, tree::{Leaves, NodeRange, RowSet}};
///
/// let gpu = Gpu::open()?;
/// let rows = RowSet::from_ids(&gpu, &[2, 0, 1])?;
/// let ranges = gpu.upload(&[NodeRange::from(0..1), NodeRange::from(1..3)])?;
/// let (weights, mut predictions) = (gpu.upload(&[8.0, -2.0])?, gpu.upload(&[1.0; 3])?);
/// gpu.submit(|encoder| Leaves::new(&gpu).record_add(encoder, &rows, &ranges, &weights, 0.5, &mut predictions))?;
/// assert_eq!(predictions.to_vec()?, [0.0, 0.0, 5.0]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct Leaves {
    gpu: Gpu,
    work: PlanScratch,
}

impl Leaves {
    /// The leaf kernels for `gpu`.
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), work: PlanScratch::default() }
    }

    /// Records `leaf_of_row[row] = ids[node]` for each node's rows.
    pub fn record_assign<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        ranges: impl Into<View<'a, NodeRange>>,
        ids: impl Into<View<'a, u32>>,
        leaf_of_row: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        self.record(encoder, rows, ranges.into(), ids.into(), None, leaf_of_row.into())
    }

    /// Records `predictions[row] += rate * weights[node]` for each node's rows. The product and the
    /// sum are each rounded, to the same bits on every driver. A finite prediction that stops being so is a fault.
    pub fn record_add<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        ranges: impl Into<View<'a, NodeRange>>,
        weights: impl Into<View<'a, f32>>,
        rate: f32,
        predictions: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        if !rate.is_finite() {
            bail!("the rate is {rate}, and must be finite");
        }
        self.record(encoder, rows, ranges.into(), weights.into(), Some(rate), predictions.into())
    }

    fn record<T: Pod>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        ranges: View<'_, NodeRange>,
        values: View<'_, T>,
        rate: Option<f32>,
        per_row: ViewMut<'_, T>,
    ) -> Result<()> {
        let (gpu, all_rows) = (&self.gpu, per_row.len() as u64);
        check_len("the list of the nodes' values", values.len(), ranges.len())?;
        check_limit("the number of rows", all_rows, u32::MAX.into())?;
        let ids = rows.window(gpu, per_row.len())?;
        let ranges = ranges.storage(gpu, "the list of ranges")?;
        let values = values.storage(gpu, "the list of the nodes' values")?;
        let per_row = per_row.storage(gpu, "the buffer of the rows' values")?;
        check_disjoint(&[per_row], &[ids, ranges, values])?;

        let (values, values_at) = gpu.window(values, 4);
        let step = gpu.max_binding_bytes() / 4;
        gpu.record(encoder, |commands| {
            let tiling = Tiling { rows: kernels::stream_block(gpu.tuning()), alignment: 1 };
            let plan = plan::record(commands, &mut self.work, ranges, Purpose::Rows, ids, tiling, false)?;
            (0..all_rows.max(1)).step_by(step as usize).try_for_each(|first| {
                let count = step.min(all_rows - first);
                let (per_row, per_row_at) = gpu.window(per_row.part(4 * first, 4 * count), 4);
                let params = LeavesParams {
                    plan: plan.tiles,
                    first_row: first as u32,
                    rows: count as u32,
                    all_rows: all_rows as u32,
                    values_at,
                    per_row_at,
                    factor: rate.unwrap_or(0.0).to_bits(),
                };
                let bindings = [
                    ("fault", gpu.fault_record()),
                    ("work", plan.work),
                    ("rows", ids),
                    ("values", values),
                    ("per_row", per_row),
                ];
                let kernel = kernels::leaves(gpu.tuning(), rate.is_some());
                commands.dispatch(&kernel, params, &bindings, plan.grid(1, 2))
            })
        })
    }
}
