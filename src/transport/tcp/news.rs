//! What a rank knows of the rest of its job: who has left, who has failed, and what they announce.
//!
//! News travels through rank 0, which sees a rank die and tells all the others. Once rank 0 has left, a rank
//! calls those that it waits for, and the first to know of a failure calls everyone.

use std::collections::{BTreeMap, VecDeque};

use super::{frame::Framed, message::Message};
use crate::{Error, Result, transport::brief};

#[derive(Clone, Default)]
pub(super) struct Peer {
    pub has_left: bool,
    /// The error after which it left, or nothing.
    pub cause: String,
    /// Nothing listens at its address, so it has left or died.
    pub is_gone: bool,
    is_called: bool,
}

pub(super) struct News {
    rank: usize,
    pub peers: Vec<Peer>,
    /// The latest of each rank.
    pub announcements: BTreeMap<usize, Vec<u8>>,
    failure: Option<(usize, String)>,
    /// Whether it is certain that somebody tells all ranks of the failure.
    is_spreading: bool,
    pub control: Vec<(usize, Framed)>,
    /// The ranks to open a control connection to.
    pub to_call: VecDeque<usize>,
    /// Data connections that higher ranks have opened.
    pub arrivals: Vec<(usize, Framed)>,
    pub is_leaving: bool,
    pub own_cause: String,
}

impl News {
    pub(super) fn new(rank: usize, ranks: usize, control: Vec<(usize, Framed)>) -> Self {
        Self {
            rank,
            peers: vec![Peer::default(); ranks],
            announcements: BTreeMap::new(),
            failure: None,
            is_spreading: rank == 0,
            control,
            to_call: VecDeque::new(),
            arrivals: Vec::new(),
            is_leaving: false,
            own_cause: String::new(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |(rank, reason)| Err(Error::PeerFailed { rank, reason }))
    }

    pub(super) fn failure(&self) -> Option<Message> {
        self.failure.clone().map(|(rank, reason)| Message::Failed { rank, reason })
    }

    pub(super) fn is_job_ending(&self) -> bool {
        self.is_leaving || self.failure.is_some() || self.peers.iter().any(|peer| peer.has_left)
    }

    /// Whether the others might never hear of a failure if this rank left now.
    pub(super) fn is_owed(&self) -> bool {
        self.failure.is_some() && !(self.is_spreading && self.to_call.is_empty())
    }

    /// Makes sure of hearing if `peer` fails or leaves. Returns whether that takes a call.
    pub(super) fn follow(&mut self, peer: usize) -> bool {
        let needs_call = self.peers[0].has_left && !std::mem::replace(&mut self.peers[peer].is_called, true);
        self.to_call.extend(needs_call.then_some(peer));
        needs_call
    }

    /// Only the first failure counts.
    pub(super) fn fail(&mut self, rank: usize, reason: &str) {
        if self.failure.is_none() {
            self.failure = Some((rank, brief(reason).into()));
            self.failure().inspect(|message| self.tell_all(message));
        }
    }

    /// Returns whether it will reach all ranks.
    pub(super) fn announce(&mut self, bytes: &[u8]) -> bool {
        self.tell_all(&Message::Announced { rank: self.rank, bytes: bytes.to_vec() });
        !self.peers[0].has_left
    }

    /// A broken connection is noticed when it is read.
    fn tell_all(&mut self, message: &Message) {
        self.control.iter_mut().for_each(|(_, framed)| _ = framed.tell(message));
    }

    pub(super) fn listen(&mut self) {
        let mut heard = Vec::new();
        self.control.retain_mut(|(peer, framed)| {
            std::iter::from_fn(|| framed.hear().transpose()).all(|message| {
                let goes_on = message
                    .as_ref()
                    .is_ok_and(|message| !matches!(message, Message::Left { rank, .. } if rank == peer));
                heard.push((*peer, message));
                goes_on
            })
        });
        for (peer, message) in heard {
            match message {
                Ok(message) => self.learn(message),
                Err(error) => {
                    // Every rank has a connection of its own to rank 0.
                    self.is_spreading |= peer == 0;
                    self.fail(peer, &format!("its process ended, or its link broke: {error}"));
                }
            }
        }
        if self.failure.is_some() && !self.is_spreading && self.peers[0].has_left {
            self.is_spreading = true;
            self.to_call = (0..self.peers.len())
                .filter(|&peer| peer != self.rank && !self.peers[peer].has_left)
                .collect();
        }
    }

    fn learn(&mut self, message: Message) {
        match &message {
            // Rank 0 also tells the rank that told it, which then knows that it need not tell the rest.
            Message::Failed { rank, reason } => {
                self.is_spreading = true;
                if self.failure.is_some() {
                    return;
                }
                self.failure = Some((*rank, reason.clone()));
            }
            Message::Left { rank, cause } if *rank < self.peers.len() => {
                (self.peers[*rank].has_left, self.peers[*rank].cause) = (true, cause.clone());
            }
            Message::Announced { rank, bytes } if *rank < self.peers.len() && *rank != self.rank => {
                self.announcements.insert(*rank, bytes.clone());
            }
            _ => return,
        }
        if self.rank == 0 {
            self.tell_all(&message);
        }
    }
}
