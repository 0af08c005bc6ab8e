//! What the executor asks of the memory that a call's data is in.

use std::time::Duration;

use super::{layout::Place, pace::Pace, request::Call, slices::Landing};
use crate::{
    Result,
    reduce::Pass,
    schedule::{Input, Task},
};

/// One task, and what a memory needs to know to do it.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    pub call: &'a Call,
    pub task: Task<'a>,
    pub slot: usize,
    pub ranks: usize,
    /// Floats must come out the same on every driver.
    pub exact: bool,
}

impl Work<'_> {
    /// The pass that folds input `index` into those before it; 0 for an input that is alone.
    pub(super) fn pass(&self, index: usize) -> Pass {
        let inputs = &self.task.step.inputs;
        Pass {
            raw_dst: index <= 1 && inputs[0].is_raw(),
            raw_src: inputs[index].is_raw(),
            finish: self.task.step.finish && index + 1 == inputs.len(),
            alone: index == 0,
            ranks: self.ranks as u32,
        }
    }

    /// Where the task stores its result, if that is all in one tensor.
    pub(super) fn target(&self) -> Option<Place> {
        self.call.target.contiguous(self.task.store?, self.task.len)
    }

    /// If the task can fold its one message onto this rank's own bytes: which input that is, and the pass.
    pub(super) fn onto_own(&self) -> Option<(usize, Pass)> {
        let inputs = &self.task.step.inputs;
        let other = match inputs[..] {
            [Input::Own, _] => 1,
            [_, Input::Own] => 0,
            _ => return None,
        };
        let pass = Pass { raw_dst: true, raw_src: inputs[other].is_raw(), ..self.pass(1) };
        let moves_in_place = self.call.in_place && self.task.store != Some(self.task.source);
        (self.call.commutes() && !moves_in_place).then_some((other, pass))
    }
}

/// Where a task's result can be sent from.
#[derive(Clone, Copy)]
pub(super) enum Output {
    FirstMessage,
    Memory,
}

pub(super) trait Memory {
    /// `None` if the transport's pace suits it.
    fn pace(&self) -> Option<Pace>;

    /// Whether the slot's last task is done, so that its output can be read and another can start.
    fn is_ready(&mut self, _slot: usize) -> Result<bool> {
        Ok(true)
    }

    fn wait(&mut self, _slot: usize, _timeout: Duration) -> Result<()> {
        Ok(())
    }

    /// A way to do the whole of a task that has one message. Its result is then lent.
    fn landing(&mut self, _work: &Work<'_>) -> Option<Landing<'_>> {
        None
    }

    /// Starts a task. `messages` has one entry an input; that of `Input::Own` is free to use.
    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output>;

    /// Lends the result of a task that returned [`Output::Memory`].
    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R>;

    /// Whether what is lent is the caller's own memory, which outlives the call.
    fn stays_put(&self) -> bool {
        false
    }
}
