//! Cutting a list of commands into pieces: passes, and the runs of copies between them.
//!
//! On Metal each piece is a command buffer, which a watchdog kills if it runs long. wgpu adds another before each
//! pass, and loses the device at 4,096 that have not been submitted. So pieces must be both short and few.

/// One recording's dispatches make at most about twice this many passes, however much they cost.
const FEW_PASSES: u64 = 128;

pub(super) enum Command {
    Dispatch(Dispatch),
    Copy { from: wgpu::Buffer, from_offset: u64, to: wgpu::Buffer, to_offset: u64, len: u64 },
    Clear { buffer: wgpu::Buffer, offset: u64, len: u64 },
}

pub(super) struct Dispatch {
    pub kernel: &'static str,
    pub pipeline: wgpu::ComputePipeline,
    pub group: wgpu::BindGroup,
    pub grid: [u32; 2],
    pub cost: u64,
}

impl Command {
    pub(super) fn dispatch(&self) -> Option<&Dispatch> {
        if let Self::Dispatch(dispatch) = self { Some(dispatch) } else { None }
    }
}

pub(super) fn cost_of(commands: &[&Command]) -> u64 {
    commands
        .iter()
        .copied()
        .filter_map(Command::dispatch)
        .map(|dispatch| dispatch.cost)
        .fold(0, u64::saturating_add)
}

/// The most that a pass may cost, if all of `commands` must go into one encoder.
pub(super) fn cost_for_few_passes(commands: &[&Command]) -> u64 {
    cost_of(commands) / FEW_PASSES
}

/// With `by_kernel`, different kernels do not share a pass.
pub(super) fn cut<'a>(
    commands: &'a [&'a Command],
    most_cost: u64,
    by_kernel: bool,
) -> Vec<&'a [&'a Command]> {
    let (mut pieces, mut start, mut cost) = (Vec::new(), 0, 0u64);
    for (index, command) in commands.iter().enumerate() {
        let own_cost = cost_of(std::slice::from_ref(command));
        let joins = match (commands[start].dispatch(), command.dispatch()) {
            (Some(first), Some(next)) => {
                cost.saturating_add(own_cost) <= most_cost && !(by_kernel && first.kernel != next.kernel)
            }
            (first, next) => first.is_none() && next.is_none(),
        };
        if !joins && index > start {
            pieces.push(&commands[start..index]);
            (start, cost) = (index, 0);
        }
        cost = cost.saturating_add(own_cost);
    }
    pieces.extend(Some(&commands[start..]).filter(|last| !last.is_empty()));
    pieces
}
