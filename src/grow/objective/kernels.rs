//! The parameters and the variants of the objectives' kernels.

use super::Objective;
use crate::gpu::{Kernel, params};

/// As in the three shaders, and the rows that a workgroup of `metric` takes.
pub(super) const WORKGROUP_SIZE: u32 = 64;
pub(super) const METRIC_ROWS: u32 = 32 * WORKGROUP_SIZE;

params! {
    struct RowsParams {
        rows: u32, first_class: u32, classes: u32, class_step: u32, margins_at: u32, results_at: u32,
        has_weights: u32, setting: u32, task: u32,
    }
}

pub(crate) fn softmax() -> Kernel<RowsParams> {
    Kernel::new("softmax")
}

pub(crate) fn objective(objective: &Objective) -> Kernel<RowsParams> {
    let mut kernel = Kernel::new("objective").flag(objective.in_shader().0, true);
    if let Objective::Wgsl(source) = objective {
        kernel.variant.custom = Some(source.as_str().into());
    }
    kernel
}

pub(crate) fn metric(objective: &Objective) -> Kernel<RowsParams> {
    Kernel::new("metric").flag(objective.in_shader().0, true)
}
