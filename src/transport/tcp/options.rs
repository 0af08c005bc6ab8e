//! Where a rank finds its job.

use std::net::SocketAddr;

use super::address::is_loopback;
use crate::{Error, Result};

/// One rank's place in a TCP job, for [`Job::join_tcp`](crate::Job::join_tcp).
#[derive(Clone, derive_setters::Setters, derive_more::Debug)]
#[must_use]
#[setters(strip_option)]
#[debug("TcpOptions of rank {rank} of {size} at {address}")]
pub struct TcpOptions {
    #[setters(skip)]
    pub(crate) rank: usize,
    #[setters(skip)]
    pub(crate) size: usize,
    #[setters(skip)]
    pub(crate) address: String,
    /// Sets the local rank. By default, ranks count among those that advertise the same host.
    pub(crate) local_rank: Option<usize>,
    /// Sets the job's secret, which any address but loopback needs. It admits peers, gives the keys for their traffic,
    /// and is never sent. Make it long and random. Without one, only this user's processes can join.
    #[setters(into)]
    pub(crate) token: String,
    /// Sets whether traffic between machines is encrypted and authenticated, as it is by default. Turn that off only
    /// on a network that you trust. All ranks must agree.
    pub(crate) encryption: bool,
    /// Sets where to listen: `host`, `host:port`, `host:first-last`, or ports with no host. By default that is
    /// any port of the interface through which this rank reaches rank 0. A rank takes the first free port of a
    /// range, except for rank 0, which keeps the port at which all meet.
    #[setters(into)]
    pub(crate) bind: Option<String>,
    /// Sets the `host` or `host:port` at which peers reach this rank, if not where it listens.
    #[setters(into)]
    pub(crate) advertise: Option<String>,
    /// A hash of what the launcher calls the job, or 0.
    #[setters(skip)]
    pub(crate) name: u64,
    /// Where to meet if the port of `address` is taken.
    #[setters(skip)]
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

    pub(super) fn check_admission(&self, address: SocketAddr) -> Result<SocketAddr> {
        if self.token.is_empty() && !is_loopback(address) {
            return Err(Error::TokenRequired { address: address.to_string() });
        }
        Ok(address)
    }
}
