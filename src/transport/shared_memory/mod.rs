//! Shared memory between the ranks of one machine, on top of a network that joins all ranks: TCP or MPI.
//!
//! Each pair of ranks decides for itself, so nothing is set up for pairs that never talk.

mod channel;
#[cfg_attr(not(target_os = "linux"), path = "no_file.rs")]
mod file;
mod link;
mod pairing;

use std::{collections::BTreeMap, task::Waker, time::Duration};

use self::{link::SharedLink, pairing::Pairing};
use super::{Outgoing, Seat, Sink, TaggedTransport};
use crate::Result;

/// The most shared memory that a rank claims for long messages, to all its peers together.
const BUDGET_BYTES: usize = 8 << 20;

enum Route {
    Pairing(Pairing),
    Network,
    Shared(Box<SharedLink>),
}

pub(crate) struct SharedMemory<T> {
    network: T,
    /// Empty if this rank shares nothing.
    machine: String,
    routes: BTreeMap<usize, Route>,
    budget: usize,
}

impl<T: TaggedTransport> SharedMemory<T> {
    pub(crate) fn new(network: T, is_on: bool) -> Self {
        let machine = is_on.then(file::machine).transpose().unwrap_or_else(|error| {
            log::info!("rank {} has no shared memory: {error}", network.seat().rank);
            None
        });
        Self { network, machine: machine.unwrap_or_default(), routes: BTreeMap::new(), budget: BUDGET_BYTES }
    }

    /// The way to `peer`, once as much of their pairing has been done as can be.
    fn route(&mut self, peer: usize) -> Result<(&mut Route, &mut T, &mut usize)> {
        let route = self.routes.entry(peer).or_insert(Route::Pairing(Pairing::default()));
        if let Route::Pairing(pairing) = route
            && let Some(outcome) = pairing.advance(&mut self.network, peer, &self.machine)?
        {
            let rank = self.network.seat().rank;
            *route = match outcome {
                Ok(channel) => {
                    log::info!("rank {rank} reaches rank {peer} through shared memory");
                    Route::Shared(Box::new(SharedLink::new(peer, *channel)))
                }
                Err((level, why)) => {
                    log::log!(
                        level,
                        "rank {rank} reaches rank {peer} over the network, with no shared memory: {why}"
                    );
                    Route::Network
                }
            };
        }
        Ok((route, &mut self.network, &mut self.budget))
    }
}

fn shared(routes: &mut BTreeMap<usize, Route>) -> impl Iterator<Item = &mut SharedLink> {
    routes
        .values_mut()
        .filter_map(|route| if let Route::Shared(link) = route { Some(&mut **link) } else { None })
}

impl<T: TaggedTransport> TaggedTransport for SharedMemory<T> {
    fn seat(&self) -> Seat {
        self.network.seat()
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        match self.route(to)? {
            (Route::Pairing(_), ..) => Ok(false),
            (Route::Network, network, _) => network.try_send(to, tag, message),
            (Route::Shared(link), network, budget) => link.try_send(network, tag, message, budget),
        }
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        match self.route(from)? {
            (Route::Pairing(_), ..) => Ok(false),
            (Route::Network, network, _) => network.try_recv(from, sink),
            (Route::Shared(link), network, _) => link.try_recv(network, sink),
        }
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        match self.routes.get_mut(&to) {
            Some(Route::Network) => self.network.unfinished(to),
            Some(Route::Shared(link)) => link.unfinished(&mut self.network),
            _ => Ok(0),
        }
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        let moved = shared(&mut self.routes).fold(false, |moved, link| !link.fall_asleep() | moved);
        let news = self.network.wait(if moved { Duration::ZERO } else { timeout });
        shared(&mut self.routes).for_each(|link| link.wake_up(&mut self.network));
        news
    }

    fn waker(&self) -> Option<Waker> {
        self.network.waker()
    }

    fn progress(&mut self) -> u64 {
        shared(&mut self.routes).fold(self.network.progress(), |sum, link| sum.wrapping_add(link.activity()))
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.network.abort(culprit, reason);
    }

    fn leave_after(&mut self, cause: &str) {
        self.network.leave_after(cause);
    }

    fn announce(&mut self, message: &[u8]) -> bool {
        self.network.announce(message)
    }

    fn announcements(&mut self) -> Vec<(usize, Vec<u8>)> {
        self.network.announcements()
    }
}
