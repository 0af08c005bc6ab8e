//! A caller's own objective and metrics.

use crate::Result;

/// Takes margins, labels and weights, and writes the pairs.
pub(super) type HostObjective<'a> =
    Box<dyn FnMut(&[f32], &[f32], Option<&[f32]>, &mut [[f32; 2]]) -> Result<()> + 'a>;

/// Takes predictions, labels and weights.
type HostMetric<'a> = Box<dyn FnMut(&[f32], &[f32], Option<&[f32]>) -> Result<f64> + 'a>;

pub(super) enum CustomObjective<'a> {
    Wgsl(String),
    Host(HostObjective<'a>),
}

pub(super) struct CustomMetric<'a> {
    pub name: String,
    pub is_maximised: bool,
    pub measure: HostMetric<'a>,
}
