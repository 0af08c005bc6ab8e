//! Runs a schedule over either memory.
//!
//! Tasks start in order and finish in order, with up to `WINDOW` under way. So while the device reads
//! one segment back, the one before is on the wire and an earlier one is being folded.

use std::{collections::VecDeque, time::Duration};

use super::{
    agreement::Agreement,
    communicator::Group,
    endpoint::{Endpoint, SLICE},
    pace::Pace,
    request::Call,
};
use crate::{
    Error, Result,
    reduce::Pass,
    schedule::{Input, Step, Task, WINDOW},
};

/// How long to wait for the device when a message may arrive meanwhile.
const GLANCE: Duration = Duration::from_micros(250);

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

    /// If the task can fold a message straight into its own bytes: which input that is, the pass, and
    /// the tensor and offset.
    pub(super) fn in_place(&self) -> Option<(usize, Pass, (usize, usize))> {
        let Task { step, source, store, len } = self.task;
        let possible =
            self.call.in_place && self.call.commutes() && step.inputs.len() == 2 && store == Some(source);
        let other = step.inputs.iter().position(|input| *input != Input::Own).filter(|_| possible)?;
        let pass = Pass { raw_dst: true, raw_src: step.inputs[other].is_raw(), ..self.pass(1) };
        Some((other, pass, self.call.source.contiguous(source, len)?))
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

    /// Starts a task. `messages` has one entry an input; that of `Input::Own` is free to use.
    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output>;

    /// Lends the result of a task that returned [`Output::Memory`].
    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R>;
}

pub(super) struct Executor<'a, M> {
    pub endpoint: &'a mut Endpoint,
    pub memory: &'a mut M,
    pub group: &'a Group,
    pub call: &'a Call,
    pub exact: bool,
    /// On the short path, messages come from here.
    pub gathered: Option<&'a Agreement>,
}

/// A task that has started, and how many of its sends have gone.
struct Sending<'a> {
    work: Work<'a>,
    output: Output,
    sent: usize,
}

/// What stops a task from going on.
#[derive(Clone, Copy)]
enum Blocked {
    Peer(usize),
    Slot(usize),
}

impl<'a, M: Memory> Executor<'a, M> {
    pub(super) fn run(mut self, tasks: impl Iterator<Item = Task<'a>>) -> Result<()> {
        let mut messages = std::mem::take(&mut self.endpoint.messages);
        let mut tasks = tasks.enumerate().peekable();
        let mut sending: VecDeque<Sending<'_>> = VecDeque::new();
        let mut received = 0;
        loop {
            let mut finishing = None;
            while let (Some(front), None) = (sending.front_mut(), finishing) {
                finishing = self.send(front, &messages[front.work.slot])?;
                if finishing.is_none() {
                    sending.pop_front();
                }
            }
            let mut starting = None;
            if let Some(&(index, task)) = tasks.peek().filter(|_| sending.len() < WINDOW) {
                let work = self.work(task, index % WINDOW);
                let messages = &mut messages[work.slot];
                starting = self.receive(&work, messages, &mut received)?;
                if starting.is_none() {
                    let output = self.memory.start(&work, &mut messages[..received])?;
                    sending.push_back(Sending { work, output, sent: 0 });
                    (_, received) = (tasks.next(), 0);
                    self.endpoint.progressed()?;
                    continue;
                }
            }
            match (finishing, starting) {
                (None, None) => break,
                (Some(Blocked::Slot(slot)), Some(Blocked::Peer(_)))
                | (Some(Blocked::Peer(_)), Some(Blocked::Slot(slot))) => self.wait(slot, GLANCE)?,
                (Some(Blocked::Slot(slot)), _) | (None, Some(Blocked::Slot(slot))) => {
                    self.wait(slot, SLICE)?
                }
                (Some(Blocked::Peer(peer)), _) | (None, Some(Blocked::Peer(peer))) => {
                    self.endpoint.wait_for_peer(peer)?
                }
            }
        }
        self.endpoint.messages = messages;
        Ok(())
    }

    /// Appends this rank's whole source to `block`.
    pub(super) fn read_source(mut self, block: &mut Vec<u8>) -> Result<()> {
        let step = Step { inputs: vec![Input::Own], send: vec![self.group.rank], ..Step::default() };
        let (work, mut scratch) = (
            Work {
                task: Task { step: &step, source: 0, store: None, len: self.call.source.len() },
                slot: 0,
                call: self.call,
                ranks: 1,
                exact: false,
            },
            [Vec::new()],
        );
        self.until_ready(0)?;
        match self.memory.start(&work, &mut scratch)? {
            Output::FirstMessage => block.extend_from_slice(&scratch[0]),
            Output::Memory => {
                self.until_ready(0)?;
                self.memory.lend(&work, |bytes| block.extend_from_slice(bytes))?;
            }
        }
        Ok(())
    }

    fn work(&self, task: Task<'a>, slot: usize) -> Work<'a> {
        Work { call: self.call, task, slot, ranks: self.group.members.len(), exact: self.exact }
    }

    fn until_ready(&mut self, slot: usize) -> Result<()> {
        while !self.memory.is_ready(slot)? {
            self.wait(slot, SLICE)?;
        }
        self.endpoint.progressed()
    }

    fn wait(&mut self, slot: usize, timeout: Duration) -> Result<()> {
        self.endpoint.wait_for_device()?;
        self.memory.wait(slot, timeout)
    }

    fn receive(
        &mut self,
        work: &Work<'_>,
        messages: &mut Vec<Vec<u8>>,
        received: &mut usize,
    ) -> Result<Option<Blocked>> {
        let Task { step, source, len, .. } = work.task;
        messages.resize_with(messages.len().max(step.inputs.len()), Vec::new);
        while let Some(input) = step.inputs.get(*received) {
            let message = &mut messages[*received];
            match (input.peer(), self.gathered) {
                (None, _) => {}
                (Some(member), Some(gathered)) => {
                    gathered.payload(member)[source..source + len].clone_into(message)
                }
                (Some(member), None) => {
                    let peer = self.group.members[member];
                    if !self.endpoint.transport()?.try_recv(peer, message)? {
                        return Ok(Some(Blocked::Peer(peer)));
                    }
                    if message.len() != len {
                        return Err(Error::PeerFailed {
                            rank: peer,
                            reason: format!("it sent {} bytes where {len} were due", message.len()),
                        });
                    }
                    self.endpoint.progressed()?;
                }
            }
            *received += 1;
        }
        Ok((!self.memory.is_ready(work.slot)?).then_some(Blocked::Slot(work.slot)))
    }

    fn send(&mut self, sending: &mut Sending<'_>, messages: &[Vec<u8>]) -> Result<Option<Blocked>> {
        let Sending { work, output, sent } = sending;
        while let Some(&member) = work.task.step.send.get(*sent) {
            let (peer, transport) = (self.group.members[member], self.endpoint.transport()?);
            let taken = match output {
                Output::FirstMessage => transport.try_send(peer, &messages[0])?,
                Output::Memory if !self.memory.is_ready(work.slot)? => {
                    return Ok(Some(Blocked::Slot(work.slot)));
                }
                Output::Memory => self.memory.lend(work, |bytes| transport.try_send(peer, bytes))??,
            };
            if !taken {
                return Ok(Some(Blocked::Peer(peer)));
            }
            *sent += 1;
            self.endpoint.progressed()?;
        }
        Ok(None)
    }
}
