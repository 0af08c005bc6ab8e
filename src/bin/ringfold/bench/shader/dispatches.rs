//! The grid of each of a shader's entry points.

use naga::BuiltIn;
use ringfold::{Gpu, Result};

use super::{
    inputs::{Combination, Pass, PassGrid, Shape},
    reflection::Shader,
};

#[derive(Clone, Copy, PartialEq)]
pub struct Dispatch {
    pub workgroup: Shape,
    pub grid: Shape,
}

impl Dispatch {
    pub fn threads(self) -> Shape {
        self.grid.zip(self.workgroup, usize::saturating_mul)
    }
}

pub fn check_limit(what: &str, value: usize, limit: impl Into<u64>, cure: &str) -> Result<()> {
    let limit = limit.into();
    if value as u64 > limit {
        bail!("{what} is {value}, over the device's limit of {limit}{cure}");
    }
    Ok(())
}

/// Also returns the threads that size the buffers. `passes` may be empty, if the shader has one entry point.
pub fn plan(
    gpu: &Gpu,
    (shader, passes): (&Shader, &[Pass]),
    constants: &[(String, f64)],
    combination: &Combination,
) -> Result<(Shape, Vec<Dispatch>)> {
    let limits = gpu.device().limits();
    let mut threads = combination.threads;
    let mut dispatches = Vec::new();
    for (index, entry) in shader.entries.iter().enumerate() {
        let workgroup = Shape(shader.workgroup(entry, constants)?.map(|side| side as usize));
        check_limit(
            "the number of threads in a workgroup",
            workgroup.len(),
            limits.max_compute_invocations_per_workgroup,
            "",
        )?;
        let all = *threads.get_or_insert_with(|| {
            workgroup.zip(combination.grid.unwrap_or(workgroup), usize::saturating_mul)
        });
        let grid = match (passes.get(index).and_then(|pass| pass.grid), combination.grid) {
            (Some(PassGrid::Share(share)), _) => Shape::line(all.len().div_ceil(share)),
            (Some(PassGrid::Fixed(grid)), _) | (None, Some(grid)) => grid,
            _ if !all.is_line() || workgroup.is_line() => all.zip(workgroup, usize::div_ceil),
            _ if shader.takes(entry, BuiltIn::GlobalInvocationId) => {
                bail!(
                    "{} has workgroups of {workgroup}, so give --threads as many dimensions, such as 512x512",
                    entry.name
                )
            }
            _ => Shape::line(all.len().div_ceil(workgroup.len())),
        };
        for side in grid.0 {
            let cure = "; use larger workgroups, or more dimensions";
            check_limit(
                "the number of workgroups along one side",
                side,
                limits.max_compute_workgroups_per_dimension,
                cure,
            )?;
        }
        dispatches.push(Dispatch { workgroup, grid });
    }
    Ok((threads.unwrap_or(Shape::line(1)), dispatches))
}
