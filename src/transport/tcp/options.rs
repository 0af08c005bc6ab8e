//! Where a rank finds its job.

use std::{fmt, net::SocketAddr};

use super::address::is_loopback;
use crate::{Error, Result};

/// One rank's place in a TCP job, for [`Job::join_tcp`](crate::Job::join_tcp).
#[derive(Clone)]
#[must_use]
pub struct TcpOptions {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) address: String,
    pub(crate) local_rank: Option<usize>,
    pub(crate) token: String,
    pub(crate) encryption: bool,
    pub(crate) bind: Option<String>,
    pub(crate) advertise: Option<String>,
    /// A hash of what the launcher calls the job, or 0.
    pub(crate) name: u64,
    /// Where to meet if the port of `address` is taken.
    pub(crate) spare_ports: Vec<u16>,
}

impl TcpOptions {
    /// Rank `rank` of `size`. All ranks meet at `address`, rank 0's `host:port`.
    pub fn new(rank: usize, size: usize, address: impl Into<String>) -> Self {
        Self {
            rank,
            size,
            address: address.into(),
            local_rank: None,
            token: String::new(),
            encryption: true,
            bind: None,
            advertise: None,
            name: 0,
            spare_ports: Vec::new(),
        }
    }

    /// Sets the job's secret, which any address but loopback needs. It admits peers, gives the keys for their traffic,
    /// and is never sent. Make it long and random. Without one, only this user's processes can join.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into();
        self
    }

    /// Sets whether traffic between machines is encrypted and authenticated, as it is by default. Turn that off only
    /// on a network that you trust. All ranks must agree.
    pub fn encryption(mut self, is_on: bool) -> Self {
        self.encryption = is_on;
        self
    }

    /// Sets where to listen: `host`, `host:port`, `host:first-last`, or ports with no host. By default that is
    /// any port of the interface through which this rank reaches rank 0. A rank takes the first free port of a
    /// range, except for rank 0, which keeps the port at which all meet.
    pub fn bind(mut self, address: impl Into<String>) -> Self {
        self.bind = Some(address.into());
        self
    }

    /// Sets the `host` or `host:port` at which peers reach this rank, if not where it listens.
    pub fn advertise(mut self, address: impl Into<String>) -> Self {
        self.advertise = Some(address.into());
        self
    }

    /// Sets the local rank. By default, ranks count among those that advertise the same host.
    pub fn local_rank(mut self, local_rank: usize) -> Self {
        self.local_rank = Some(local_rank);
        self
    }

    pub(super) fn check_admission(&self, address: SocketAddr) -> Result<SocketAddr> {
        if self.token.is_empty() && !is_loopback(address) {
            return Err(Error::TokenRequired { address: address.to_string() });
        }
        Ok(address)
    }
}

impl fmt::Debug for TcpOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, size, address, .. } = self;
        f.debug_struct("TcpOptions")
            .field("rank", rank)
            .field("size", size)
            .field("address", address)
            .finish_non_exhaustive()
    }
}
