//! A thread that admits peers and passes news of the job on, whatever the rank itself is doing.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use mio::{Poll, Waker};

use super::{
    frame::Framed,
    handshake::{Answer, Dial, Identity},
    listener::Listener,
    message::{Hello, Message, Nonce, Refusal},
    news::News,
    socket::{sleep, socket_error},
};
use crate::sync::lock;

/// How long a rank that leaves stays to tell the others of a failure.
const TELLING_TIMEOUT: Duration = Duration::from_secs(1);

/// A rank that has left may call for its next job before its farewell has come. It gets this long.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Control connections that are being opened at once.
const MAX_CALLS: usize = 64;

/// What the thread owns.
pub(super) struct Post {
    pub poll: Poll,
    pub listener: Listener,
    pub own: Identity,
    pub addresses: Vec<SocketAddr>,
    /// Woken whenever there may be news.
    pub rank: Arc<Waker>,
}

impl Post {
    fn keep(mut self, shared: &Mutex<News>) {
        let (mut joiners, mut calls, mut leaving_since) = (Vec::new(), Vec::new(), None);
        loop {
            let mut news = lock(shared);
            self.admit(&mut news, &mut joiners);
            // News can ask for calls, and a call can bring news with the last of its handshake.
            news.listen();
            self.call(&mut news, &mut calls);
            news.listen();
            self.turn_away(&news, &mut joiners);
            let is_telling = news.is_owed() || (news.check().is_err() && !calls.is_empty());
            if news.is_leaving
                && (!is_telling || leaving_since.get_or_insert_with(Instant::now).elapsed() > TELLING_TIMEOUT)
            {
                let farewell = Message::Left { rank: self.own.hello.rank, cause: news.own_cause.clone() };
                for (_, framed) in news.control.drain(..) {
                    self.listener.dismiss(framed, &farewell);
                }
                return self.listener.close(&mut self.poll);
            }
            drop(news);
            // At worst, a lost wake-up is made good by a timeout.
            let _ = self.rank.wake();
            sleep(&mut self.poll, Duration::from_millis(250));
        }
    }

    fn admit(&mut self, news: &mut News, joiners: &mut Vec<(Instant, Hello, Framed)>) {
        let (own, registry) = (&self.own.hello, self.poll.registry());
        for (hello, mut framed) in self.listener.admit(registry, &self.own) {
            if hello.job == Nonce::default() {
                joiners.push((Instant::now(), hello, framed));
            } else if hello.job != own.job || hello.rank >= own.size {
                log::debug!("dropped a connection from rank {} of another job", hello.rank);
            } else if hello.is_control {
                news.failure().inspect(|failure| _ = framed.tell(failure));
                news.control.push((hello.rank, framed));
            } else {
                let moved = framed.map_stream(|stream| stream.leave(registry));
                news.arrivals.extend(moved.map(|framed| (hello.rank, framed)));
            }
        }
        // Once those are turned away, their descriptors are free again.
        if let Some(error) = self.listener.shortage.take().filter(|_| joiners.is_empty()) {
            news.fail(own.rank, &socket_error(own.rank, own.size, &error).to_string());
        }
    }

    /// This job is complete, so a rank that wants to join is early for the next, or is a mistake.
    fn turn_away(&mut self, news: &News, joiners: &mut Vec<(Instant, Hello, Framed)>) {
        let size = self.own.hello.size;
        let is_due =
            |(since, ..): &mut (Instant, _, _)| news.is_job_ending() || since.elapsed() > FAREWELL_TIMEOUT;
        for (_, Hello { rank, size: value, .. }, framed) in joiners.extract_if(.., is_due) {
            let verdict = match (news.is_job_ending(), value == size) {
                (true, _) => Message::Busy,
                (false, true) => Message::Refused(Refusal::Duplicate { rank }),
                (false, false) => Message::Refused(Refusal::WorldSize { rank, value, expected: size }),
            };
            self.listener.dismiss(framed, &verdict);
        }
    }

    /// Opens the control connections that are wanted. A failure is all that there is to say on one.
    fn call(&mut self, news: &mut News, calls: &mut Vec<(usize, Dial)>) {
        let (registry, hello) = (self.poll.registry(), Hello { is_control: true, ..self.own.hello });
        let mut under_way = std::mem::take(calls).into_iter().map(|(peer, dial)| (peer, Ok(dial)));
        while let Some((peer, dial)) = under_way.next().or_else(|| {
            let peer = news.to_call.pop_front_if(|_| calls.len() < MAX_CALLS)?;
            Some((peer, Dial::start(registry, self.addresses[peer], &hello)))
        }) {
            let step = dial.and_then(|mut dial| {
                let answer = dial.advance(&self.own)?;
                dial.framed.watch_for_room(registry).map(|()| (answer, dial))
            });
            match (step, news.failure()) {
                (Ok((None, dial)), _) => calls.push((peer, dial)),
                (Ok((Some(Answer::Admitted), dial)), Some(failure)) => {
                    self.listener.dismiss(dial.framed, &failure)
                }
                (Ok((Some(Answer::Admitted), dial)), None) => news.control.push((peer, dial.framed)),
                (Err(error), _) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    news.peers[peer].is_gone = true
                }
                _ => {}
            }
        }
    }
}

pub(super) struct Watcher {
    news: Arc<Mutex<News>>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    /// `waker` is that of the post's poll.
    pub(super) fn start(post: Post, news: News, waker: Waker) -> io::Result<Self> {
        let news = Arc::new(Mutex::new(news));
        let shared = news.clone();
        let thread =
            std::thread::Builder::new().name("ringfold watcher".into()).spawn(move || post.keep(&shared))?;
        Ok(Self { news, waker, thread: Some(thread) })
    }

    pub(super) fn news(&self) -> MutexGuard<'_, News> {
        lock(&self.news)
    }

    /// At worst, a lost wake-up is made good by a timeout.
    pub(super) fn wake(&self) {
        let _ = self.waker.wake();
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.news().is_leaving = true;
        self.wake();
        self.thread.take().map(JoinHandle::join);
    }
}
