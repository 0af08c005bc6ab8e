//! More runs of a shader, which show whether its buffers and its grid suit it.

use naga::BuiltIn;
use ringfold::Result;

use super::{
    binding::Kind,
    difference::Changes,
    inputs::Shape,
    loaded::{Loaded, Loader},
    reflection::list,
};

const MORE_ELEMENTS: usize = 64;

/// What a run from the first contents leaves in the bindings that it writes.
fn results(loaded: &mut Loaded) -> Result<Vec<(usize, Vec<u8>)>> {
    loaded.write(None)?;
    loaded.run()?;
    let written =
        (0..loaded.plan.buffers.len()).filter(|&index| loaded.plan.buffers[index].0.binding.is_written);
    written.map(|index| Ok((index, loaded.read(index)?))).collect()
}

/// A message, if the results change when the inputs that `--threads` has sized are longer.
pub fn reads_past_an_end(loader: &Loader<'_>, loaded: &mut Loaded) -> Result<Option<String>> {
    let (mut longer, mut names) = (loaded.plan.clone(), Vec::new());
    for (extent, contents) in &mut longer.buffers {
        let binding = &extent.binding;
        let is_free = binding.kind == Kind::Storage && !binding.is_written && !loaded.plan.has_len(binding);
        if let Some((start, stride)) = binding.layout.runtime_array().filter(|_| is_free) {
            let more = MORE_ELEMENTS.min(extent.shape.len());
            contents.truncate(extent.exact_bytes());
            contents.extend_from_within(start..start + more * stride);
            extent.shape = Shape::line(extent.shape.len() + more);
            contents.resize(extent.bytes(), 0);
            names.push(binding.name.clone());
        }
    }
    let limit = loader.gpu.device().limits().max_storage_buffer_binding_size;
    let fits = longer.buffers.iter().all(|(extent, _)| extent.bytes() as u64 <= limit);
    if names.is_empty() || !fits || longer.shader.source.code().contains("arrayLength") {
        return Ok(None);
    }
    let own = results(loaded)?;
    // Results that depend on the order of threads show nothing.
    let differs = results(&mut loader.load(longer)?)? != own && results(loaded)? == own;
    let name = &loaded.plan.shader.source.name;
    Ok(differs.then(|| format!("{name} reads past the end of an array; give --len for {}", list(names))))
}

/// By what powers of two each side of the grid can be divided with the same results.
fn idle_factors(loaded: &mut Loaded) -> Result<Shape> {
    let (mut factors, shader) = (Shape::line(1), &loaded.plan.shader);
    let &[whole] = &loaded.plan.dispatches[..] else { return Ok(factors) };
    if shader.takes(&shader.entries[0], BuiltIn::NumWorkGroups) {
        return Ok(factors);
    }
    let expected = results(loaded)?;
    for axis in 0..3 {
        while factors.0[axis] < whole.grid.0[axis] {
            let mut more = factors;
            more.0[axis] *= 2;
            loaded.set_grid(whole.grid.zip(more, usize::div_ceil));
            if results(loaded)? != expected {
                break;
            }
            factors = more;
        }
    }
    loaded.set_grid(whole.grid);
    // A few numbers, such as a maximum, may be right by chance.
    let mut changes = Changes::default();
    for (index, after) in expected.iter().filter(|_| factors.len() > 1) {
        let (extent, before) = &loaded.plan.buffers[*index];
        changes.count(extent, before, after);
    }
    Ok(if 2 * changes.all * factors.len() >= whole.threads().len() { factors } else { Shape::line(1) })
}

/// A shader with more items for each thread needs fewer workgroups. This takes away those that only one of the two would waste,
/// unless its grid `is_given`.
pub fn drop_idle_workgroups(pair: [&mut Loaded; 2], is_given: [bool; 2]) -> Result<()> {
    let factors = [idle_factors(pair[0])?, idle_factors(pair[1])?];
    for (side, loaded) in pair.into_iter().enumerate().filter(|&(side, _)| !is_given[side]) {
        let (whole, excess) =
            (loaded.plan.dispatches[0].grid, factors[side].zip(factors[1 - side], usize::div_ceil));
        if factors[side].len() > factors[1 - side].len() {
            let grid = whole.zip(excess, usize::div_ceil);
            loaded.set_grid(grid);
            eprintln!(
                "ringfold: {} gives the same results on a grid of {grid} as on {whole}, so it is timed on that",
                loaded.plan.shader.source.name
            );
        }
    }
    Ok(())
}
