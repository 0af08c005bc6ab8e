//! A call that is ready to be made, for each way in which calls hold buffers.

use std::sync::{Arc, Mutex};

use super::buffers::{Destination, Operator, Resize, Source};
use crate::{
    Result,
    engine::{Folding, HostArguments, Invocation, Open, Opened, Request, Scope, ShardLayout},
    sync::lock,
};

pub(super) struct Call<'a, T> {
    /// A send-and-receive has two.
    pub invocations: Vec<Invocation<'a>>,
    pub ticket: T,
}

/// Gives a call's buffers back, once its invocations have been dropped.
pub(super) trait Redeem {
    type Buffers;

    fn redeem(self) -> Self::Buffers;
}

pub(super) type Ticket<B> = Arc<Mutex<Option<B>>>;

impl<B> Redeem for Ticket<B> {
    type Buffers = B;

    fn redeem(self) -> B {
        lock(&self).take().expect("the lease has ended")
    }
}

impl<S, D> Redeem for (Ticket<S>, Ticket<D>) {
    type Buffers = (S, D);

    fn redeem(self) -> (S, D) {
        (self.0.redeem(), self.1.redeem())
    }
}

type Opener<B, Op> = for<'b> fn(&'b mut B, Option<Op>, Folding<'b>) -> Opened<'b>;

/// Buffers that go back to their ticket when this is dropped, however the call ended.
struct Lease<B, Op> {
    buffers: Option<B>,
    op: Option<Op>,
    opener: Opener<B, Op>,
    ticket: Ticket<B>,
}

impl<B, Op> Open for Lease<B, Op> {
    fn open<'a>(&'a mut self, folding: Folding<'a>) -> Opened<'a> {
        (self.opener)(self.buffers.as_mut().expect("only the drop takes them"), self.op.take(), folding)
    }
}

impl<B, Op> Drop for Lease<B, Op> {
    fn drop(&mut self) {
        *lock(&self.ticket) = self.buffers.take();
    }
}

impl Scope {
    /// `opener` shows the engine the buffers, when the call's turn has come.
    pub(super) fn call<'a, B: 'a, Op: 'a>(
        &self,
        request: Request,
        op: Option<Op>,
        buffers: B,
        opener: Opener<B, Op>,
    ) -> Call<'a, Ticket<B>> {
        let ticket = Ticket::default();
        let lease = Lease { buffers: Some(buffers), op, opener, ticket: Arc::clone(&ticket) };
        Call { invocations: vec![Invocation::new(self.clone(), request, Box::new(lease))], ticket }
    }

    /// An error in `checked` is this rank's refusal.
    pub(super) fn without_data(&self, request: Request, checked: Result<()>) -> Call<'static, Ticket<()>> {
        let mut call = self.call(request, None::<()>, (), |(), _, _| Opened(Box::new(HostArguments::none())));
        call.invocations[0].checked = checked;
        call
    }

    pub(super) fn reading<'a, S: Source + 'a>(&self, request: Request, src: S) -> Call<'a, Ticket<S>> {
        self.call(request, None, src, |src, op, folding| {
            S::Op::open(op, vec![S::source(src)], Vec::new(), folding)
        })
    }

    pub(super) fn writing<'a, D: Destination + 'a>(
        &self,
        request: Request,
        op: Option<D::Op>,
        data: D,
    ) -> Call<'a, Ticket<D>> {
        self.call(request, op, data, |data, op, folding| {
            D::Op::open(op, Vec::new(), vec![data.destination()], folding)
        })
    }

    pub(super) fn between<'a, S: Source + 'a, D: Destination<Op = S::Op> + 'a>(
        &self,
        request: Request,
        op: Option<S::Op>,
        buffers: (S, D),
    ) -> Call<'a, Ticket<(S, D)>> {
        self.call(request, op, buffers, |(src, dst), op, folding| {
            S::Op::open(op, vec![S::source(src)], vec![dst.destination()], folding)
        })
    }

    pub(super) fn to_root<'a, S: Source + 'a, D: Destination<Op = S::Op> + 'a>(
        &self,
        request: Request,
        op: Option<S::Op>,
        buffers: (S, Option<D>),
    ) -> Call<'a, Ticket<(S, Option<D>)>> {
        self.call(request, op, buffers, |(src, dst), op, folding| {
            S::Op::open(op, vec![S::source(src)], dst.iter_mut().map(D::destination).collect(), folding)
        })
    }

    pub(super) fn resizing<'a, S: Source + 'a, D: Resize<Op = S::Op> + 'a>(
        &self,
        request: Request,
        buffers: (S, D),
    ) -> Call<'a, Ticket<(S, D)>> {
        self.call(request, None::<()>, buffers, |(src, dst), _, folding| {
            D::open(Some(S::source(src)), Some(dst), folding)
        })
    }

    pub(super) fn sharded<'a, S: Source + 'a, D: Destination<Op = S::Op> + 'a>(
        &self,
        request: fn(Vec<ShardLayout>) -> Request,
        op: Option<S::Op>,
        items: impl IntoIterator<Item = (ShardLayout, S, D)>,
    ) -> Call<'a, Ticket<Vec<(S, D)>>> {
        let (layouts, pairs) = items.into_iter().map(|(layout, src, dst)| (layout, (src, dst))).unzip();
        self.call(request(layouts), op, pairs, |pairs: &mut Vec<(S, D)>, op, folding| {
            let (sources, targets) =
                pairs.iter_mut().map(|(src, dst)| (S::source(src), dst.destination())).unzip();
            S::Op::open(op, sources, targets, folding)
        })
    }

    pub(super) fn both_ways<'a, S: Source + 'a, D: Destination<Op = S::Op> + 'a>(
        &self,
        (src, to): (S, usize),
        (dst, from): (D, usize),
    ) -> Call<'a, (Ticket<S>, Ticket<D>)> {
        let checked = S::Op::check_halves(self.gpu.as_ref(), src.source(), dst.source());
        let send = self.reading(Request::Send { to }, src);
        let recv = self.writing(Request::Recv { from }, None, dst);
        let mut invocations = send.invocations;
        invocations.extend(recv.invocations);
        Invocation::couple(&mut invocations, to, from, checked);
        Call { invocations, ticket: (send.ticket, recv.ticket) }
    }
}
