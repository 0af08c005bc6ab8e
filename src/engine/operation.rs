//! A call that is under way.

use std::{
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{self, Poll, Waker},
};

use super::{
    arguments::Arguments,
    context::{Context, Engine},
    group::Group,
    protocol::{self, Outcome},
    request::Request,
};
use crate::{Algorithm, Error, Result};

/// A call, apart from its data.
pub(crate) struct Invocation {
    pub group: Arc<Group>,
    pub algorithm: Option<Algorithm>,
    pub request: Request,
    /// An error here is this rank's refusal.
    pub checked: Result<()>,
    /// Why the rank that a send or a receive was meant for is unknown.
    pub addressed: Result<()>,
}

impl Invocation {
    pub(crate) fn new(group: &Arc<Group>, algorithm: Option<Algorithm>, request: Request) -> Self {
        Self { group: group.clone(), algorithm, request, checked: Ok(()), addressed: Ok(()) }
    }

    /// A send and a receive that are made together. What `checked` or a bad rank spoils, it spoils for both.
    pub(crate) fn send_recv(
        group: &Arc<Group>,
        mut to: usize,
        mut from: usize,
        mut checked: Result<()>,
    ) -> [Self; 2] {
        let (rank, mut addressed) = (group.rank, check_peer(group, to).and(check_peer(group, from)));
        if addressed.is_ok() && (to == rank) != (from == rank) {
            addressed = Err(Error::invalid(format!(
                "rank {rank} would wait for itself, sending to rank {to} and receiving from rank {from}"
            )));
        }
        // Between two ranks, there is only one whom it can have meant.
        if addressed.is_err() && group.size() == 2 {
            (to, from, checked, addressed) = (1 - rank, 1 - rank, addressed, Ok(()));
        }
        [Request::Send { to }, Request::Recv { from }].map(|request| Self {
            checked: checked.clone(),
            addressed: addressed.clone(),
            ..Self::new(group, None, request)
        })
    }

    /// The ranks that take part, or a refusal that concerns no other. If it is unknown who waits for this call, their
    /// later calls would pair up wrongly, so the outer error ends the job.
    fn participants(&self, exclusive: bool) -> Result<Result<Arc<Group>>> {
        let Some(peer) = self.request.peer() else { return Ok(Ok(self.group.clone())) };
        let mut addressed = self.addressed.clone().and(check_peer(&self.group, peer));
        if addressed.is_ok() && peer == self.group.rank && exclusive {
            let collective = self.request.collective();
            addressed = Err(Error::invalid(format!(
                "rank {peer} would wait for itself in a {collective}; use send_recv"
            )));
        }
        match (addressed, &self.checked) {
            (Err(error), _) if self.group.size() > 1 => Err(error),
            (Err(error), _) => Ok(Err(error)),
            (_, Err(error)) if peer == self.group.rank => Ok(Err(error.clone())),
            _ => Ok(Ok(Arc::new(self.group.pair(peer, matches!(self.request, Request::Send { .. }))))),
        }
    }
}

fn check_peer(group: &Group, peer: usize) -> Result<()> {
    if peer >= group.size() {
        return Err(Error::invalid(format!("rank {peer} is not among {} ranks", group.size())));
    }
    Ok(())
}

/// It holds all its state, and does nothing unless it is polled. Dropping it part-way must end the job.
pub(crate) struct Operation<'a> {
    future: Pin<Box<dyn Future<Output = Result<Result<Outcome>>> + 'a>>,
    pub context: Rc<Context>,
}

impl<'a> Operation<'a> {
    /// It is `exclusive` if the rank can do nothing else until it is over. The rank's earlier operations of the
    /// same lane must be over.
    pub(crate) fn new(
        engine: &Rc<Engine>,
        invocation: Invocation,
        exclusive: bool,
        arguments: Box<dyn Arguments + 'a>,
    ) -> Self {
        Self::owning(engine, invocation, exclusive, Some(arguments), |held| {
            held.take().expect("it is opened once")
        })
    }

    /// An operation that owns `data`, which `open` turns into arguments.
    pub(crate) fn owning<D: 'a>(
        engine: &Rc<Engine>,
        invocation: Invocation,
        exclusive: bool,
        mut data: D,
        open: impl for<'d> FnOnce(&'d mut D) -> Box<dyn Arguments + 'd> + 'a,
    ) -> Self {
        let participants = invocation.participants(exclusive);
        let Invocation { group, algorithm, request, checked, .. } = invocation;
        let group = participants.clone().flatten().unwrap_or(group);
        let context = Rc::new(Context::new(engine, group, request.collective(), algorithm, exclusive));
        let shared = context.clone();
        let future = async move {
            match participants? {
                Ok(_) => protocol::call(&shared, &request, checked, &mut *open(&mut data)).await,
                Err(refusal) => Ok(Err(refusal)),
            }
        };
        Self { future: Box::pin(future), context }
    }

    /// Goes on until the call has to wait, or has done one task. The inner error is a refusal, which all ranks
    /// share. The outer one ends the job.
    pub(crate) fn poll(&mut self) -> Poll<Result<Result<Outcome>>> {
        self.future.as_mut().poll(&mut task::Context::from_waker(Waker::noop()))
    }
}
