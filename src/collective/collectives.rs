//! Every collective that moves data, written once.
//!
//! A row of the table becomes three methods: one of [`Communicator`] that borrows its buffers and blocks, its `start_…` form
//! that owns them, and one of [`DeviceCommunicator`] that also takes views by value. `In`, `Out` and `Resized` stand for a
//! source, a destination and a resizable one, as each form takes them.

use super::{
    buffers::{Destination, Operator, Resizable, Resize, Source},
    caller::Caller,
    communicator::Communicator,
    device::DeviceCommunicator,
    driver::Poller,
    shared::{OwnThread, Pending, SharedCommunicator},
};
use crate::{
    Result,
    engine::{Outcome, Request, ShardLayout},
};

/// The types that a handle takes for a buffer that only the root passes. With just one, the others' `None` needs no type.
pub trait RootPasses<B: ?Sized> {}

impl<T> RootPasses<[T]> for Caller {}
impl<B: ?Sized> RootPasses<B> for OwnThread {}

/// What a call returns, when it has the buffers `B` to give back.
trait Output<B> {
    fn new(buffers: B, outcome: Outcome) -> Self;
}

impl<B> Output<B> for B {
    fn new(buffers: B, _: Outcome) -> B {
        buffers
    }
}

impl Output<()> for Vec<usize> {
    fn new((): (), outcome: Outcome) -> Self {
        outcome.lengths
    }
}

impl<S, D> Output<(S, D)> for (S, D, Vec<usize>) {
    fn new((src, dst): (S, D), outcome: Outcome) -> Self {
        (src, dst, outcome.lengths)
    }
}

macro_rules! collectives {
    ($scope:ident; $(
        $(#[$doc:meta])*
        fn $name:ident, $start:ident<$($buffer:ident: $role:path),*>($($argument:ident: $type:ty),* $(,)?)
            -> $output:ty, $pending:ty $(where root passes $rooted:ident)? $call:block
    )*) => {
        mod borrowing {
            use super::*;

            type In<'a, S> = &'a S;
            type Out<'a, D> = &'a mut D;
            type Resized<'a, D> = &'a mut D;

            impl<M: Poller> Communicator<M> {$(
                $(#[$doc])*
                pub fn $name<'a, $($buffer: $role + ?Sized + 'a),*>(&self, $($argument: $type),*) -> Result<$output>
                $(where M: RootPasses<$rooted>)?
                {
                    let $scope = &self.scope;
                    Ok(Output::new((), self.run($call)?))
                }
            )*}
        }

        mod owning {
            use super::*;

            type In<'a, S> = S;
            type Out<'a, D> = D;
            type Resized<'a, D> = D;

            #[expect(clippy::type_complexity, reason = "a pending call's type shows what comes back")]
            impl SharedCommunicator {$(
                #[doc = concat!("Starts [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                pub fn $start<'a, $($buffer: $role + Send + 'static),*>(&self, $($argument: $type),*) -> $pending {
                    let $scope = &self.scope;
                    self.start($call, Output::new)
                }
            )*}
        }

        mod on_device {
            use super::*;

            type In<'a, S> = S;
            type Out<'a, D> = D;
            type Resized<'a, D> = &'a mut D;

            impl DeviceCommunicator {$(
                $(#[$doc])*
                pub fn $name<'a, $($buffer: $role + 'a),*>(&self, $($argument: $type),*) -> Result<$output> {
                    let $scope = &self.scope;
                    Ok(Output::new((), self.run($call)?))
                }
            )*}
        }
    };
}

collectives! { scope;
    /// Replaces `data` on every rank with the fold of all ranks' `data`.
    fn all_reduce, start_all_reduce<D: Destination>(data: Out<'a, D>, op: impl Into<D::Op>) -> (), Pending<D> {
        scope.writing(Request::AllReduce, Some(op.into()), data)
    }

    /// Puts the fold of all ranks' `src` in every rank's `dst`, which has the same length.
    fn all_reduce_into, start_all_reduce_into<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Out<'a, D>, op: impl Into<S::Op>,
    ) -> (), Pending<(S, D)> {
        scope.between(Request::AllReduce, Some(op.into()), (src, dst))
    }

    /// Puts the fold of all ranks' `src` in the root's `dst`. The other ranks pass `None`.
    fn reduce, start_reduce<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Option<Out<'a, D>>, op: impl Into<S::Op>, root: usize,
    ) -> (), Pending<(S, Option<D>)> where root passes D {
        scope.to_root(Request::Reduce { root }, Some(op.into()), (src, dst))
    }

    /// Replaces the root's `data` with the fold of all ranks' `data`. The other ranks' stays as it is.
    fn reduce_in_place, start_reduce_in_place<D: Destination>(
        data: Out<'a, D>, op: impl Into<D::Op>, root: usize,
    ) -> (), Pending<D> {
        scope.writing(Request::Reduce { root }, Some(op.into()), data)
    }

    /// Folds all ranks' `src`, and gives rank `i` the `i`-th part. `src` is `size()` times as long as `dst`.
    fn reduce_scatter, start_reduce_scatter<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Out<'a, D>, op: impl Into<S::Op>,
    ) -> (), Pending<(S, D)> {
        scope.between(Request::ReduceScatter, Some(op.into()), (src, dst))
    }

    /// Folds all ranks' `data`, which is `size()` equal parts. Rank `i`'s `i`-th part is replaced with that part
    /// of the fold, and its other parts stay as they are.
    fn reduce_scatter_in_place, start_reduce_scatter_in_place<D: Destination>(
        data: Out<'a, D>, op: impl Into<D::Op>,
    ) -> (), Pending<D> {
        scope.writing(Request::ReduceScatter, Some(op.into()), data)
    }

    /// Copies the root's `data` to every other rank's. The root's is only read.
    fn broadcast, start_broadcast<D: Destination>(data: Out<'a, D>, root: usize) -> (), Pending<D> {
        let request = Request::Broadcast { root };
        if root == scope.group.rank { scope.reading(request, data) } else { scope.writing(request, None, data) }
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it cannot borrow mutably.
    fn broadcast_from, start_broadcast_from<S: Source>(src: In<'a, S>) -> (), Pending<S> {
        scope.reading(Request::Broadcast { root: scope.group.rank }, src)
    }

    /// Puts all ranks' `src`, in rank order, in every rank's `dst`, which is `size()` times as long.
    fn all_gather, start_all_gather<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Out<'a, D>,
    ) -> (), Pending<(S, D)> {
        scope.between(Request::AllGather, None, (src, dst))
    }

    /// Copies rank `i`'s `i`-th part of `data`, which is `size()` equal parts, to that part on every other rank.
    fn all_gather_in_place, start_all_gather_in_place<D: Destination>(data: Out<'a, D>) -> (), Pending<D> {
        scope.writing(Request::AllGather, None, data)
    }

    /// Like [`all_gather`](Self::all_gather), with any length on each rank, zero too. Resizes `dst`
    /// to the total, and returns each rank's length.
    fn all_gather_v, start_all_gather_v<S: Source, D: Resizable<Op = S::Op>>(
        src: In<'a, S>, dst: Resized<'a, D>,
    ) -> Vec<usize>, Pending<(S, D), (S, D, Vec<usize>)> {
        scope.resizing(Request::AllGatherV, (src, dst))
    }

    /// Puts all ranks' `src`, in rank order, in the root's `dst`, which is `size()` times as long. The other
    /// ranks pass `None`.
    fn gather, start_gather<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Option<Out<'a, D>>, root: usize,
    ) -> (), Pending<(S, Option<D>)> where root passes D {
        scope.to_root(Request::Gather { root }, None, (src, dst))
    }

    /// Like [`gather`](Self::gather), with any length on each rank. Resizes the root's `dst` to the total, and
    /// returns each rank's length, on every rank.
    fn gather_v, start_gather_v<S: Source<Op: Operator<Resizable = D>>, D: Resizable<Op = S::Op>>(
        src: In<'a, S>, dst: Option<Resized<'a, D>>, root: usize,
    ) -> Vec<usize>, Pending<(S, Option<D>), (S, Option<D>, Vec<usize>)> {
        scope.call(Request::GatherV { root }, None::<()>, (src, dst), |(src, dst), _, folding| {
            Resize::open(Some(Source::source(src)), dst.as_mut(), folding)
        })
    }

    /// Gives rank `i` the `i`-th part of the root's `src`, which is `size()` times as long as `dst`. The other
    /// ranks pass `None`.
    fn scatter, start_scatter<S: Source, D: Destination<Op = S::Op>>(
        src: Option<In<'a, S>>, dst: Out<'a, D>, root: usize,
    ) -> (), Pending<(Option<S>, D)> where root passes S {
        scope.call(Request::Scatter { root }, None, (src, dst), |(src, dst), op, folding| {
            S::Op::open(op, src.iter().map(Source::source).collect(), vec![dst.destination()], folding)
        })
    }

    /// Like [`scatter`](Self::scatter), but the root also gives the length of each rank's part. Resizes `dst` to
    /// this rank's.
    fn scatter_v, start_scatter_v<S: Source, D: Resizable<Op = S::Op>>(
        src: Option<(In<'a, S>, &[usize])>, dst: Resized<'a, D>, root: usize,
    ) -> (), Pending<(Option<S>, D)> where root passes S {
        let (src, lengths) = src.unzip();
        let request = Request::ScatterV { root, lengths: lengths.unwrap_or_default().to_vec() };
        scope.call(request, None::<()>, (src, dst), |(src, dst), _, folding| {
            Resize::open(src.as_ref().map(Source::source), Some(dst), folding)
        })
    }

    /// Sends the `j`-th part of rank `i`'s `src` to the `i`-th part of rank `j`'s `dst`. Both are `size()` equal
    /// parts, and as long as each other.
    fn all_to_all, start_all_to_all<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, dst: Out<'a, D>,
    ) -> (), Pending<(S, D)> {
        scope.between(Request::AllToAll, None, (src, dst))
    }

    /// Like [`all_to_all`](Self::all_to_all), with the `lengths` of the parts of `src`, for up to 1,024 ranks.
    /// Resizes `dst`, and returns the length of the part that came from each rank.
    fn all_to_all_v, start_all_to_all_v<S: Source, D: Resizable<Op = S::Op>>(
        src: In<'a, S>, lengths: &[usize], dst: Resized<'a, D>,
    ) -> Vec<usize>, Pending<(S, D), (S, D, Vec<usize>)> {
        scope.resizing(Request::AllToAllV { lengths: lengths.to_vec() }, (src, dst))
    }

    /// Sends `src` to rank `to`, which calls [`recv`](Self::recv) with the same type and length. No other rank
    /// takes part. It waits for the receive, so two ranks that send to each other need [`send_recv`](Self::send_recv).
    fn send, start_send<S: Source>(src: In<'a, S>, to: usize) -> (), Pending<S> {
        scope.reading(Request::Send { to }, src)
    }

    /// Fills `dst` with the next message that rank `from` sends to this rank in this group.
    fn recv, start_recv<D: Destination>(dst: Out<'a, D>, from: usize) -> (), Pending<D> {
        scope.writing(Request::Recv { from }, None, dst)
    }

    /// A [`send`](Self::send) and a [`recv`](Self::recv) that do not wait for each other, as a ring needs.
    fn send_recv, start_send_recv<S: Source, D: Destination<Op = S::Op>>(
        src: In<'a, S>, to: usize, dst: Out<'a, D>, from: usize,
    ) -> (), Pending<(S, D)> {
        scope.both_ways((src, to), (dst, from))
    }

    /// All-reduces many tensors, in place, in one exchange.
    fn all_reduce_fused, start_all_reduce_fused<D: Destination>(
        tensors: impl IntoIterator<Item = Out<'a, D>>, op: impl Into<D::Op>,
    ) -> (), Pending<Vec<D>> {
        scope.call(Request::AllReduce, Some(op.into()), Vec::from_iter(tensors), |tensors, op, folding| {
            D::Op::open(op, Vec::new(), tensors.iter_mut().map(Destination::destination).collect(), folding)
        })
    }

    /// Reduce-scatters one or many tensors of any length in one exchange. For each
    /// `(layout, tensor, shard)`, `shard` gets this rank's padded shard of the fold.
    fn reduce_scatter_shards, start_reduce_scatter_shards<S: Source, D: Destination<Op = S::Op>>(
        items: impl IntoIterator<Item = (ShardLayout, In<'a, S>, Out<'a, D>)>, op: impl Into<S::Op>,
    ) -> (), Pending<Vec<(S, D)>> {
        scope.sharded(Request::ScatterShards, Some(op.into()), items)
    }

    /// All-gathers one or many sharded tensors in one exchange. For each `(layout, shard, tensor)`,
    /// `tensor` gets all ranks' shards in order, without their padding.
    fn all_gather_shards, start_all_gather_shards<S: Source, D: Destination<Op = S::Op>>(
        items: impl IntoIterator<Item = (ShardLayout, In<'a, S>, Out<'a, D>)>,
    ) -> (), Pending<Vec<(S, D)>> {
        scope.sharded(Request::GatherShards, None, items)
    }
}
