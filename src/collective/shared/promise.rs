//! How a call's outcome comes back from the worker.

use std::{
    pin::Pin,
    sync::{Arc, Weak},
};

use futures_intrusive::channel::shared::{OneshotSender, oneshot_channel};

use crate::{Error, Result, engine::Outcome};

/// The duty to report on one invocation, which must be dropped first.
pub(super) struct Promise {
    unfinished: Arc<()>,
    sender: OneshotSender<Result<Result<Outcome>>>,
}

pub(super) struct Completion {
    unfinished: Weak<()>,
    pub outcome: Pin<Box<dyn Future<Output = Result<Outcome>> + Send>>,
}

impl Promise {
    /// The outer error is what ended the job. It outweighs a refusal of the call's other half.
    pub(super) fn keep(self, outcome: Result<Result<Outcome>>) {
        drop(self.unfinished);
        _ = self.sender.send(outcome);
    }
}

impl Completion {
    /// It is ready once each of the promises has been kept or dropped.
    pub(super) fn of_promises(count: usize) -> (Self, Vec<Promise>) {
        let unfinished = Arc::new(());
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| oneshot_channel()).unzip();
        let promises = senders.into_iter().map(|sender| Promise { unfinished: unfinished.clone(), sender });
        let outcome = Box::pin(async move {
            let mut outcomes = Vec::new();
            for receiver in receivers {
                let outcome = receiver.receive().await;
                outcomes
                    .push(outcome.unwrap_or_else(|| Err(Error::other("the communicator's thread panicked"))));
            }
            outcomes
                .into_iter()
                .try_fold(Ok(Outcome::default()), |first, next| next.map(|next| first.and(next)))?
        });
        (Self { unfinished: Arc::downgrade(&unfinished), outcome }, promises.collect())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.unfinished.strong_count() == 0
    }
}
