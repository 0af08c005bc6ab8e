//! Starting, reaching and ending the threads of shared communicators.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, Sender},
    },
    task::{Wake, Waker},
    thread::{self, JoinHandle, Thread},
};

use super::{
    super::{abort::AbortHandle, communicator::Communicator},
    worker::{Order, Worker},
};
use crate::{Error, Result};

/// Wakes a worker, whether it is idle or waits in its transport.
struct Doorbell {
    thread: Thread,
    transport: Option<Waker>,
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.thread.unpark();
        self.transport.iter().for_each(Waker::wake_by_ref);
    }
}

/// What the handles of one rank know of its worker.
pub(super) struct Inbox {
    /// `None` only while this is dropped.
    orders: Option<Sender<Order>>,
    doorbell: Arc<Doorbell>,
    closed: Arc<AtomicBool>,
    pub abort: AbortHandle,
}

impl Inbox {
    pub(super) fn post(&self, order: Order) {
        // If the worker has panicked, dropping the order reports that.
        if let Some(orders) = &self.orders {
            _ = orders.send(order);
        }
        self.doorbell.wake_by_ref();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(super) fn thread(&self) -> &Thread {
        &self.doorbell.thread
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.orders = None;
        self.doorbell.wake_by_ref();
    }
}

/// The workers that one constructor started. Dropping this waits for them, so their inboxes must go first.
#[derive(Default)]
pub(super) struct Threads {
    handles: Vec<JoinHandle<()>>,
    /// If these are all the job's ranks, nobody is left to want the calls that are under way.
    pub abort_at_end: Vec<AbortHandle>,
}

impl Threads {
    /// Starts a worker, which calls `join`.
    pub(super) fn spawn(
        &mut self,
        join: impl FnOnce() -> Result<Communicator> + Send + 'static,
    ) -> Result<Communicator<Inbox>> {
        let (report, joined) = mpsc::channel();
        let work = move || {
            let comm = match join() {
                Ok(comm) => comm,
                Err(error) => return drop(report.send(Err(error))),
            };
            let transport = comm.poller.0.driver.borrow_mut().share();
            let doorbell = Arc::new(Doorbell { thread: thread::current(), transport });
            let (abort, closed, (orders, received)) = (comm.abort_handle(), Arc::default(), mpsc::channel());
            abort.wake_with(doorbell.clone().into());
            let inbox = Inbox { orders: Some(orders), doorbell, closed: Arc::clone(&closed), abort };
            let rank = Communicator { scope: comm.scope.clone(), local_rank: comm.local_rank, poller: inbox };
            let worker = Worker::new(comm, closed);
            _ = report.send(Ok(rank));
            worker.run(&received);
        };
        // It compiles shaders and runs callers' operators, so it gets as much stack as a main thread has.
        let builder = thread::Builder::new().name("ringfold driver".into()).stack_size(8 << 20);
        let handle = builder.spawn(work).map_err(Error::other)?;
        let Ok(joined) = joined.recv() else {
            std::panic::resume_unwind(handle.join().expect_err("only a panic ends it without a report"));
        };
        self.handles.push(handle);
        joined
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.abort_at_end.iter().for_each(|abort| abort.abort("every handle of the job was dropped"));
        // An operator or a waker may hold the last handle, and is dropped on a worker.
        let others = self.handles.drain(..).filter(|handle| handle.thread().id() != thread::current().id());
        others.for_each(|handle| _ = handle.join());
    }
}
