//! Runs a schedule over either memory.
//!
//! Tasks start in order and finish in order, with up to `WINDOW` under way. So while the device reads
//! one segment back, the one before is on the wire and an earlier one is being folded.

use std::{collections::VecDeque, time::Duration};

use super::{
    agreement::Agreement,
    communicator::Group,
    endpoint::{Endpoint, SLICE},
    memory::{Memory, Output, Work},
    request::Call,
};
use crate::{
    Result,
    schedule::{Input, Step, Task, WINDOW},
    transport::{Carrier, Sink},
};

/// How long to wait for the device when a message may arrive meanwhile.
const GLANCE: Duration = Duration::from_micros(250);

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
                match self.start(&work, &mut messages[work.slot], &mut received)? {
                    Err(blocked) => starting = Some(blocked),
                    Ok(output) => {
                        sending.push_back(Sending { work, output, sent: 0 });
                        (_, received) = (tasks.next(), 0);
                        self.endpoint.progressed()?;
                        continue;
                    }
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

    /// Starts a task once its messages have come. `received` counts the inputs that are at hand.
    fn start(
        &mut self,
        work: &Work<'_>,
        messages: &mut Vec<Vec<u8>>,
        received: &mut usize,
    ) -> Result<Result<Output, Blocked>> {
        let Task { step, source, len, .. } = work.task;
        messages.resize_with(messages.len().max(step.inputs.len()), Vec::new);
        if let Some(member) = step.inputs.iter().find_map(|input| input.peer())
            && let Some(mut landing) = self.memory.landing(work)
        {
            let Some(gathered) = self.gathered else {
                let peer = self.group.members[member];
                let arrived = self.endpoint.receive(peer, len, |carrier| {
                    carrier.try_deliver(peer, &mut messages[0], &mut landing)
                })?;
                return Ok(if arrived { Ok(Output::Memory) } else { Err(Blocked::Peer(peer)) });
            };
            landing.take(&gathered.payload(member)[source..source + len]);
            return Ok(Ok(Output::Memory));
        }
        while let Some(input) = step.inputs.get(*received) {
            let message = &mut messages[*received];
            match (input.peer(), self.gathered) {
                (None, _) => {}
                (Some(member), Some(gathered)) => {
                    gathered.payload(member)[source..source + len].clone_into(message)
                }
                (Some(member), None) => {
                    let peer = self.group.members[member];
                    let attempt = |carrier: &mut dyn Carrier| {
                        Ok(carrier.try_recv(peer, message)?.then_some(message.len()))
                    };
                    if !self.endpoint.receive(peer, len, attempt)? {
                        return Ok(Err(Blocked::Peer(peer)));
                    }
                }
            }
            *received += 1;
        }
        if !self.memory.is_ready(work.slot)? {
            return Ok(Err(Blocked::Slot(work.slot)));
        }
        self.memory.start(work, &mut messages[..*received]).map(Ok)
    }

    fn send(&mut self, sending: &mut Sending<'_>, messages: &[Vec<u8>]) -> Result<Option<Blocked>> {
        let Sending { work, output, sent } = sending;
        while let Some(&member) = work.task.step.send.get(*sent) {
            let (peer, endpoint) = (self.group.members[member], &mut *self.endpoint);
            let taken = match output {
                Output::FirstMessage => {
                    endpoint.with_peer(peer, |carrier| carrier.try_send(peer, &messages[0]))?
                }
                Output::Memory if !self.memory.is_ready(work.slot)? => {
                    return Ok(Some(Blocked::Slot(work.slot)));
                }
                Output::Memory if self.memory.stays_put() => self.memory.lend(work, |bytes| {
                    // SAFETY: a call ends by flushing the transport or by dropping it. Until then, these bytes
                    // are written only with a result that the peer helped make, after it read them; the
                    // symbolic test checks that of every schedule.
                    endpoint.with_peer(peer, |carrier| unsafe { carrier.try_lend(peer, bytes) })
                })??,
                Output::Memory => self.memory.lend(work, |bytes| {
                    endpoint.with_peer(peer, |carrier| carrier.try_send(peer, bytes))
                })??,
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
