//! Some versions of lavapipe end a thread's loops, silently, after 65,535 turns. The time of such a run is not the
//! shader's, and a loop that never ends would seem to. So where the driver does that, a copy of the shader counts turns.

use naga::{Block, Statement};
use ringfold::{Error, Gpu, Result, oracle::plain_kernel::PlainKernel, wgpu::DeviceType};

use super::{reflection::Shader, source::Source};

/// The counting copy's own binding.
pub const REPORT: &str = "ringfold_line";

/// Just under the driver's limit, which also counts the turn that ends each loop.
const MAX_TURNS: u32 = 65_000;

const PROBE: &str = "
    @group(0) @binding(0) var<storage, read_write> turns: array<u32>;
    @compute @workgroup_size(1) fn main() { while turns[0] < turns[1] { turns[0] += 1u; } }";

pub fn driver_has_one(gpu: &Gpu) -> Result<bool> {
    if gpu.device().adapter_info().device_type != DeviceType::Cpu {
        return Ok(false);
    }
    let turns = gpu.upload(&[0, 2 * MAX_TURNS])?;
    let probe = PlainKernel::new(gpu.device(), PROBE, &[turns.raw()]);
    gpu.submit(|encoder| {
        probe.record(encoder, 1);
        Ok(())
    })?;
    Ok(turns.to_vec()?[0] < 2 * MAX_TURNS)
}

/// Where each loop starts in the text.
pub fn loops(shader: &Shader) -> Vec<usize> {
    let functions = shader.module.functions.iter().map(|(_, function)| function);
    let entries = shader.module.entry_points.iter().map(|point| &point.function);
    let mut starts = Vec::new();
    functions.chain(entries).for_each(|function| find_loops(&function.body, &mut starts));
    starts.sort_unstable();
    starts
}

/// The shader with one more binding, which gets the line of a loop that reaches the limit. `None` if it runs no loop.
pub fn counting_copy(shader: &Shader) -> Result<Option<Shader>> {
    let (module, starts, code) = (&shader.module, loops(shader), shader.source.code());
    if starts.is_empty() {
        return Ok(None);
    }
    let mut text = code.clone();
    for &start in starts.iter().rev() {
        let line = code[..start].matches('\n').count() + 1;
        let body = code[start..].find('{').map_or(code.len(), |brace| start + brace + 1);
        text.insert_str(body, &format!(" ringfold_turn({line}u);"));
    }
    let taken = || {
        module.global_variables.iter().filter_map(|(_, global)| global.binding).filter(|slot| slot.group == 0)
    };
    let free = (0..).find(|&number| taken().all(|slot| slot.binding != number)).unwrap_or(0);
    text += &format!(
        "\n@group(0) @binding({free}) var<storage, read_write> ringfold_line: u32;
        var<private> ringfold_turns: u32;
        fn ringfold_turn(line: u32) {{ ringfold_turns += 1u; if ringfold_turns == {MAX_TURNS}u {{ ringfold_line = line | 0x80000000u; }} }}"
    );
    let copy = Shader::new(
        Source { name: shader.source.name.clone(), text },
        &Vec::from_iter(shader.entries.iter().map(|entry| &*entry.name)),
    )?;
    Ok((copy.bindings.len() > shader.bindings.len()).then_some(copy))
}

/// `report` is what `REPORT` holds after a run.
pub fn check(shader: &Shader, report: &[u8]) -> Result<()> {
    match ringfold::bytemuck::pod_read_unaligned::<u32>(report).checked_sub(1 << 31) {
        Some(line) => Err(Error::other(format!(
            "{}:{line}: a thread's loops did not end within {MAX_TURNS} turns, and this driver cuts them off at 65,535; \
             if they do end, time the shader on a GPU or on a newer lavapipe",
            shader.source.name
        ))),
        None => Ok(()),
    }
}

fn find_loops(block: &Block, starts: &mut Vec<usize>) {
    for (statement, span) in block.span_iter() {
        match statement {
            Statement::Block(inner) => find_loops(inner, starts),
            Statement::If { accept, reject, .. } => {
                [accept, reject].into_iter().for_each(|inner| find_loops(inner, starts))
            }
            Statement::Switch { cases, .. } => cases.iter().for_each(|case| find_loops(&case.body, starts)),
            Statement::Loop { body, continuing, .. } => {
                starts.extend(span.to_range().map(|range| range.start));
                [body, continuing].into_iter().for_each(|inner| find_loops(inner, starts));
            }
            _ => {}
        }
    }
}
