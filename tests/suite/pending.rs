//! Calls that are under way when something else happens. These use no device, so that valgrind can run them.

use std::{
    iter::zip,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use ringfold::{Error, Failed, HostOp, Pending, ReduceOp, SharedCommunicator};

use crate::support::*;

/// Long enough for other threads to read segments in place.
const LEN: usize = 40_000;

fn ranks<const N: usize>() -> [SharedCommunicator; N] {
    long_job().local_ranks(N).unwrap().try_into().unwrap()
}

fn sum(comm: &SharedCommunicator) -> Pending<Vec<u64>> {
    comm.start_all_reduce(vec![comm.rank() as u64 + 1; LEN], ReduceOp::Sum)
}

/// A sum whose first fold says so, and then waits to be let go.
fn held_sum() -> (HostOp<u64>, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((began, has_begun), (go, may_go)) = (mpsc::channel(), mpsc::channel());
    let gate = Mutex::new(Some((began, may_go)));
    let op = HostOp::new("sum", move |a: u64, b| {
        if let Some((began, may_go)) = gate.lock().unwrap().take() {
            began.send(()).unwrap();
            may_go.recv().unwrap();
        }
        a + b
    });
    (op, has_begun, go)
}

fn plain_sum() -> HostOp<u64> {
    HostOp::new("sum", |a, b| a + b)
}

#[test]
fn handles_and_calls_can_be_shared() {
    fn is_shared<T: Send + Sync + Unpin + 'static>() {}
    is_shared::<SharedCommunicator>();
    is_shared::<Pending<Vec<u8>>>();
    let [comm] = ranks();
    assert_eq!(thread::spawn(move || sum(&comm.clone())).join().unwrap().wait().unwrap(), [1; LEN]);
}

#[test]
fn a_call_moves_with_nobody_looking_and_can_be_polled_or_awaited() {
    let [first, second] = ranks();
    let early = sum(&first);
    thread::sleep(Duration::from_millis(20));
    assert!(!early.is_finished());
    let awaited = thread::spawn(|| pollster::block_on(early));
    let late = sum(&second);
    assert_eq!(awaited.join().unwrap().unwrap(), [3; LEN]);
    assert!((0..60_000).any(|_| late.is_finished() || {
        thread::sleep(Duration::from_millis(1));
        false
    }));
}

#[test]
fn a_dropped_or_forgotten_call_completes_for_the_others() {
    let [dropping, forgetting, waiting] = ranks();
    drop(sum(&dropping));
    drop(dropping);
    std::mem::forget(sum(&forgetting));
    drop(forgetting);
    assert_eq!(sum(&waiting).wait().unwrap(), [6; LEN]);
    assert_error!(waiting.barrier(), Error::PeerLeft { .. } | Error::PeerFailed { .. });
}

#[test]
fn dropping_a_whole_job_ends_calls_that_would_wait_for_each_other() {
    let (job, buffer) = (ranks::<2>(), Arc::new(vec![0u8; LEN]));
    for comm in &job {
        drop(comm.start_send(buffer.clone(), 1 - comm.rank()));
    }
    drop(job);
    assert_eq!(Arc::strong_count(&buffer), 1);
}

#[test]
fn a_panic_in_an_operator_fails_every_rank_and_returns_the_buffers() {
    let job = ranks::<3>();
    let start = |comm: &SharedCommunicator| {
        let panics = comm.rank() == 1;
        let op = HostOp::new(
            "max",
            move |a: usize, b| if panics && a > LEN / 2 { panic!("out of cheese") } else { a.max(b) },
        );
        comm.start_all_reduce_into((0..LEN).collect::<Vec<_>>(), vec![0; LEN], op)
    };
    for (comm, call) in zip(&job, job.each_ref().map(start)) {
        let Failed { error, buffers: (src, dst), .. } = call.wait().unwrap_err();
        assert_eq!(error.to_string(), "rank 1 failed: it panicked: out of cheese");
        assert!(src.into_iter().eq(0..LEN) && dst.len() == LEN && comm.is_closed());
    }
}

#[test]
fn an_abort_ends_all_the_calls_that_are_under_way() {
    let [first, second] = ranks();
    let groups = [&first, &second].map(|comm| comm.start_split(0, 0)).map(|call| call.wait().unwrap());
    let (op, has_begun, go) = held_sum();
    // Rank 1 stops in the middle of a fold, while it reads rank 0's memory.
    let folding = second.start_all_reduce(vec![1; LEN], op);
    let running = [
        sum(&groups[0]),
        first.start_recv(vec![0; LEN], 1),
        first.start_all_reduce(vec![1; LEN], plain_sum()),
    ];
    let queued = sum(&first);
    has_begun.recv().unwrap();
    first.abort_handle().abort("enough");
    go.send(()).unwrap();
    for call in running {
        let failed = call.wait().unwrap_err();
        assert_eq!((failed.to_string().as_str(), failed.buffers.len()), ("aborted: enough", LEN));
    }
    assert_error!(queued.wait().map_err(Error::from), Error::Closed { cause, .. } if matches!(**cause, Error::Aborted { .. }));
    assert_eq!(folding.wait().unwrap_err().to_string(), "rank 0 failed: aborted: enough");
}

#[test]
fn a_blocking_call_gives_up_its_borrow_before_it_fails() {
    let [first, second] = ranks();
    let (op, has_begun, go) = held_sum();
    let (folding, abort) = (second.start_all_reduce(vec![1; LEN], op), first.abort_handle());
    let aborting = thread::spawn(move || {
        has_begun.recv().unwrap();
        abort.abort("enough");
        thread::sleep(Duration::from_millis(50));
        go.send(()).unwrap();
    });
    // The vector is freed as soon as the call returns.
    assert_error!(first.all_reduce(&mut vec![1; LEN], plain_sum()), Error::Aborted { .. });
    aborting.join().unwrap();
    assert_error!(folding.wait().map_err(Error::from), Error::PeerFailed { rank: 0, .. });
}

#[test]
fn an_idle_rank_that_aborts_or_panics_fails_the_others() {
    let [first, second] = ranks();
    first.abort_handle().abort("enough");
    assert_eq!(second.barrier().unwrap_err().to_string(), "rank 0 failed: aborted: enough");
    assert_error!(first.barrier(), Error::Aborted { .. });
    assert_error!(first.barrier(), Error::Closed { .. });

    let [first, second] = ranks();
    thread::spawn(move || panic!("with {first:?}", first = { first })).join().unwrap_err();
    assert_eq!(second.barrier().unwrap_err().to_string(), "rank 0 failed: aborted: it panicked");
}

#[test]
fn a_call_from_inside_an_operator_is_an_error() {
    let [first, second] = ranks();
    let inner = first.clone();
    let op = HostOp::new("sum", move |a: u64, b| {
        assert_error!(inner.barrier(), Error::InvalidArgument { .. });
        a + b
    });
    let calls = [first.start_all_reduce([1; 64], op), second.start_all_reduce([1; 64], plain_sum())];
    drop([first, second]);
    assert_eq!(calls.map(|call| call.wait().unwrap()), [[2; 64]; 2]);
}

#[test]
fn thousands_of_calls_run_in_the_order_of_their_starts() {
    let [first, second] = ranks();
    let sends: Vec<_> = (0..2000).map(|index| first.start_send([index], 1)).collect();
    let receives: Vec<_> = (0..2000).map(|_| second.start_recv([0], 0)).collect();
    assert!(receives.into_iter().map(|call| call.wait().unwrap()[0]).eq(0..2000));
    sends.into_iter().for_each(|call| _ = call.wait().unwrap());
}

#[test]
fn a_failure_to_join_is_the_constructors_error() {
    assert_error!(SharedCommunicator::join_with(|| Err(Error::other("no route"))), Error::Other(_));
    assert_error!(ringfold::local_ranks(0), Error::InvalidArgument { .. });
}

#[test]
fn a_rank_that_panics_fails_the_others_though_a_clone_lives() {
    let [first, second] = ranks();
    let clone = first.clone();
    thread::spawn(move || panic!("with {:?}", { clone })).join().unwrap_err();
    assert_eq!(second.barrier().unwrap_err().to_string(), "rank 0 failed: aborted: it panicked");

    let [first, second] = ranks();
    let pending = first.start_recv([0u8], 1);
    thread::spawn(move || panic!("with {:?}", { pending })).join().unwrap_err();
    assert_eq!(second.barrier().unwrap_err().to_string(), "rank 0 failed: aborted: it panicked");
}

#[test]
fn a_rank_that_gives_up_with_a_call_pending_fails_those_that_wait_in_another() {
    for waiting in [1, 2] {
        let [first, others @ ..] = ranks::<3>();
        drop((first.start_recv([0u8], 1), first));
        assert_error!(others[waiting - 1].recv(&mut [0u8], 0),
            Error::PeerFailed { rank: 0, reason } if reason.contains(&format!("rank {waiting} waits for it")));
    }
    // A call that it did start still completes, however late.
    let [first, second] = ranks();
    drop((first.start_send([7u8], 1), first));
    thread::sleep(Duration::from_millis(300));
    assert_eq!(second.start_recv([0u8], 0).wait().unwrap(), [7]);
}
