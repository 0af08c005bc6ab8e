//! A call that is under way.

use std::{
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{self, Poll, Waker},
};

use super::{
    arguments::{Folding, Open},
    context::{Context, Engine},
    group::Group,
    protocol::{self, Outcome},
    request::Request,
};
use crate::{Algorithm, Error, Gpu, Result};

/// What a handle gives to each of its calls.
#[derive(Clone)]
pub(crate) struct Scope {
    pub group: Arc<Group>,
    pub algorithm: Option<Algorithm>,
    pub host_fold: bool,
    /// The device that buffers must be on, if it is not just that of a call's first.
    pub gpu: Option<Gpu>,
}

impl Scope {
    pub(crate) fn new(group: Arc<Group>) -> Self {
        Self { group, algorithm: None, host_fold: false, gpu: None }
    }
}

/// A call, or one half of a send-and-receive, that has not begun.
pub(crate) struct Invocation<'a> {
    pub scope: Scope,
    pub request: Request,
    /// An error here is this rank's refusal.
    pub checked: Result<()>,
    /// Why the rank that a send or a receive was meant for is unknown.
    addressed: Result<()>,
    buffers: Box<dyn Open + 'a>,
}

impl<'a> Invocation<'a> {
    pub(crate) fn new(scope: Scope, request: Request, buffers: Box<dyn Open + 'a>) -> Self {
        Self { scope, request, checked: Ok(()), addressed: Ok(()), buffers }
    }

    /// Makes a send and a receive one call. What `checked` or a bad rank spoils, it spoils for both.
    pub(crate) fn couple(halves: &mut [Self], mut to: usize, mut from: usize, mut checked: Result<()>) {
        let group = &halves[0].scope.group;
        let rank = group.rank;
        let mut addressed = check_peer(group, to).and(check_peer(group, from));
        if addressed.is_ok() && (to == rank) != (from == rank) {
            addressed = Err(Error::invalid(format!(
                "rank {rank} would wait for itself, sending to rank {to} and receiving from rank {from}"
            )));
        }
        // Between two ranks, there is only one whom it can have meant.
        if addressed.is_err() && group.size() == 2 {
            checked = std::mem::replace(&mut addressed, Ok(()));
            to = 1 - rank;
            from = to;
        }
        for (half, request) in halves.iter_mut().zip([Request::Send { to }, Request::Recv { from }]) {
            half.request = request;
            half.checked = checked.clone();
            half.addressed = addressed.clone();
        }
    }

    /// The ranks that take part, or a refusal that concerns no other. If it is unknown who waits for this call, their
    /// later calls would pair up wrongly, so the outer error ends the job.
    fn participants(&self, exclusive: bool) -> Result<Result<Arc<Group>>> {
        let group = &self.scope.group;
        let Some(peer) = self.request.peer() else { return Ok(Ok(group.clone())) };
        let mut addressed = self.addressed.clone().and(check_peer(group, peer));
        if addressed.is_ok() && peer == group.rank && exclusive {
            let collective = self.request.collective();
            addressed = Err(Error::invalid(format!(
                "rank {peer} would wait for itself in a {collective}; use send_recv"
            )));
        }
        match (addressed, &self.checked) {
            (Err(error), _) if group.size() > 1 => Err(error),
            (Err(error), _) => Ok(Err(error)),
            (_, Err(error)) if peer == group.rank => Ok(Err(error.clone())),
            _ => Ok(Ok(Arc::new(group.pair(peer, matches!(self.request, Request::Send { .. }))))),
        }
    }
}

fn check_peer(group: &Group, peer: usize) -> Result<()> {
    if peer >= group.size() {
        bail!("rank {peer} is not among {} ranks", group.size());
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
    pub(crate) fn new(engine: &Rc<Engine>, invocation: Invocation<'a>, exclusive: bool) -> Self {
        let participants = invocation.participants(exclusive);
        let Invocation { scope, request, checked, mut buffers, .. } = invocation;
        let Scope { group, algorithm, host_fold, gpu } = scope;
        let group = participants.clone().flatten().unwrap_or(group);
        let context = Rc::new(Context::new(engine, group, request.collective(), algorithm, exclusive));
        let shared = context.clone();
        let future = async move {
            let folding = Folding { gpu: gpu.as_ref(), on_host: host_fold, staging: &shared.engine.staging };
            match participants? {
                Ok(_) => protocol::call(&shared, &request, checked, &mut *buffers.open(folding).0).await,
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
