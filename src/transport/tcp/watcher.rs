//! A thread that admits peers and passes news of the job on, whatever the rank itself is doing.
//!
//! News travels through rank 0: it sees a rank die, and tells all the others.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
    time::Duration,
};

use mio::{Events, Poll, Registry, Token, Waker};

use super::{
    frame::Framed,
    handshake::Door,
    message::{Hello, Message, Refusal},
};
use crate::{Error, Result, transport::brief};

pub(super) struct News {
    /// Data connections that higher ranks have opened.
    pub arrivals: Vec<(usize, Framed)>,
    pub left: Vec<bool>,
    failure: Option<(usize, String)>,
    control: Vec<(usize, Framed)>,
    is_hub: bool,
    stop: bool,
}

impl News {
    pub(super) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |(rank, reason)| Err(Error::PeerFailed { rank, reason }))
    }

    /// Records news, and passes it on if `tell`. Only the first failure counts.
    fn learn(&mut self, message: &Message, tell: bool) {
        match message {
            Message::Failed { rank, reason } if self.failure.is_none() => {
                self.failure = Some((*rank, reason.clone()))
            }
            Message::Left { rank } if *rank < self.left.len() => self.left[*rank] = true,
            _ => return,
        }
        for (_, framed) in self.control.iter_mut().filter(|(peer, _)| tell && !self.left[*peer]) {
            // A broken connection is noticed when it is read.
            let _ = framed.tell(message);
        }
    }

    fn listen(&mut self) {
        let mut heard = Vec::new();
        self.control.retain_mut(|(peer, framed)| {
            loop {
                match framed.hear() {
                    Ok(Some(message)) => {
                        let is_farewell = message == Message::Left { rank: *peer };
                        heard.push(message);
                        if is_farewell {
                            return false;
                        }
                    }
                    Ok(None) => return true,
                    Err(error) => {
                        heard.push(Message::Failed {
                            rank: *peer,
                            reason: format!("its process ended, or its link broke: {error}"),
                        });
                        return false;
                    }
                }
            }
        });
        for message in heard {
            self.learn(&message, self.is_hub);
        }
    }

    fn receive(&mut self, registry: &Registry, own: &Hello, hello: &Hello, mut framed: Framed) {
        if hello.job == own.job && (own.rank + 1..own.size).contains(&hello.rank) {
            if registry.deregister(framed.stream()).is_ok() {
                self.arrivals.push((hello.rank, framed));
            }
        } else {
            // The job is complete, so only the newcomer fails.
            let refusal = if hello.size == own.size {
                Refusal::Duplicate { rank: hello.rank }
            } else {
                Refusal::WorldSize { rank: hello.rank, value: hello.size, expected: own.size }
            };
            let _ = framed.tell(&Message::Refused(refusal));
        }
    }
}

pub(super) struct Watcher {
    news: Arc<Mutex<News>>,
    rank: usize,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

fn lock(news: &Mutex<News>) -> MutexGuard<'_, News> {
    news.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watcher {
    /// `wake_rank` is woken whenever there may be news.
    pub(super) fn start(
        mut poll: Poll,
        mut door: Door,
        control: Vec<(usize, Framed)>,
        own: Hello,
        wake_rank: Waker,
    ) -> io::Result<Self> {
        let (rank, waker) = (own.rank, Waker::new(poll.registry(), Token(1))?);
        let news = News {
            arrivals: Vec::new(),
            left: vec![false; own.size],
            failure: None,
            control,
            is_hub: rank == 0,
            stop: false,
        };
        let news = Arc::new(Mutex::new(news));
        let shared = news.clone();
        let watch = move || {
            let mut events = Events::with_capacity(64);
            loop {
                let mut news = lock(&shared);
                if news.stop {
                    return;
                }
                for (hello, framed) in door.admit(poll.registry()) {
                    news.receive(poll.registry(), &own, &hello, framed);
                }
                news.listen();
                drop(news);
                // At worst, a lost wake-up is made good by a timeout.
                let _ = wake_rank.wake();
                let _ = poll.poll(&mut events, Some(Duration::from_millis(250)));
            }
        };
        let thread = std::thread::Builder::new().name("ringfold watcher".into()).spawn(watch)?;
        Ok(Self { news, rank, waker, thread: Some(thread) })
    }

    pub(super) fn news(&self) -> MutexGuard<'_, News> {
        lock(&self.news)
    }

    pub(super) fn abort(&self, rank: usize, reason: &str) {
        self.news().learn(&Message::Failed { rank, reason: brief(reason).into() }, true);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut news = self.news();
        // Closing a socket with unread bytes resets it, which can discard the farewell.
        news.listen();
        news.learn(&Message::Left { rank: self.rank }, true);
        news.stop = true;
        drop(news);
        let _ = self.waker.wake();
        self.thread.take().map(JoinHandle::join);
    }
}
