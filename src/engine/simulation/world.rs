//! The ranks of a simulated job, and the loop that stands in for their drivers.

use std::{rc::Rc, sync::Arc, task::Poll};

use super::{
    super::{
        arguments::{Arguments, Folding, Open, Opened},
        context::Engine,
        group::Group,
        host_arguments::HostArguments,
        operation::{Invocation, Operation, Scope},
        pipeline::{MAX_EAGER_BYTES, Pipeline, Settings},
        protocol::Outcome,
        request::Request,
    },
    network::{LONGEST_DELAY, Network, Port},
    slow_memory::SlowArguments,
};
use crate::Algorithm;

/// The shortest segment that there is.
pub(super) const SEGMENT_BYTES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    pub algorithm: Option<Algorithm>,
    pub eager: bool,
    pub slow_memory: bool,
}

impl Open for Option<Box<dyn Arguments + '_>> {
    fn open<'a>(&'a mut self, _: Folding<'a>) -> Opened<'a> {
        Opened(self.take().expect("it is opened once"))
    }
}

pub(super) struct World {
    network: Rc<Network>,
    engines: Vec<Rc<Engine>>,
    pub variant: Variant,
    /// By rank.
    pub groups: Vec<Arc<Group>>,
}

impl World {
    pub(super) fn new(ranks: usize, variant: Variant, seed: u64) -> Self {
        let network = Network::new(ranks, seed);
        let eager_bytes = Some(if variant.eager { MAX_EAGER_BYTES } else { 0 });
        let settings = Settings { segment_bytes: Some(SEGMENT_BYTES), eager_bytes, host: Pipeline::THREADS };
        let engines = (0..ranks)
            .map(|rank| Engine::new(Box::new(Port { network: network.clone(), rank }), settings))
            .collect();
        Self {
            network,
            engines,
            variant,
            groups: (0..ranks).map(|rank| Arc::new(Group::world(rank, ranks))).collect(),
        }
    }

    pub(super) fn begin<'a>(
        &self,
        group: &Arc<Group>,
        request: Request,
        arguments: HostArguments<'a>,
    ) -> Operation<'a> {
        let arguments: Box<dyn Arguments + 'a> = if self.variant.slow_memory {
            Box::new(SlowArguments(arguments, self.network.clone()))
        } else {
            Box::new(arguments)
        };
        let scope = Scope { algorithm: self.variant.algorithm, ..Scope::new(group.clone()) };
        let invocation = Invocation::new(scope, request, Box::new(Some(arguments)));
        Operation::new(&self.engines[group.job_rank()], invocation, false)
    }

    /// Runs all at once, and returns their outcomes in order.
    pub(super) fn run<'a>(&self, operations: impl IntoIterator<Item = Operation<'a>>) -> Vec<Outcome> {
        let network = &*self.network;
        let mut running: Vec<_> = operations.into_iter().enumerate().collect();
        let mut outcomes: Vec<_> = running.iter().map(|_| Outcome::default()).collect();
        while !running.is_empty() {
            network.now.set(network.now.get() + 1);
            assert!(
                network.now.get() - network.last_event.get() < 50 * LONGEST_DELAY,
                "deadlock in {:?}",
                self.variant
            );
            for index in 1..running.len() {
                running.swap(index, network.roll(index as u64 + 1) as usize);
            }
            running.retain_mut(|(index, operation)| {
                // Ranks run at different speeds.
                for _ in 0..network.roll(4) {
                    operation.context.links().pump().unwrap();
                    let polled = operation.poll();
                    if operation.context.take_progress() {
                        network.last_event.set(network.now.get());
                    }
                    if let Poll::Ready(outcome) = polled {
                        outcomes[*index] = outcome.unwrap().unwrap();
                        return false;
                    }
                }
                true
            });
        }
        assert!(network.is_empty(), "a message was never received");
        assert!(self.engines.iter().all(|engine| engine.links().is_idle()), "a message was never used");
        outcomes
    }
}
