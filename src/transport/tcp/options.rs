//! Where a rank finds its job, and the rules for the addresses that it uses.

use std::{
    fmt, io,
    net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs},
};

use crate::{
    Error, Result,
    transport::launcher::{Environment, process_environment},
};

/// One rank's place in a TCP job, for [`Job::join_tcp`](crate::Job::join_tcp).
///
/// ```
/// use ringfold::{Job, TcpOptions};
/// let comm = Job::new().join_tcp(&TcpOptions::new(0, 1, "localhost:29400"))?;
/// assert_eq!(comm.size(), 1);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TcpOptions {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) address: String,
    pub(crate) local_rank: Option<usize>,
    pub(crate) token: String,
    pub(crate) bind: Option<String>,
    pub(crate) advertise: Option<String>,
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
            bind: None,
            advertise: None,
        }
    }

    /// The job that ringfold's variables or a launcher's describe; one rank if none is set.
    ///
    /// # Errors
    /// [`Error::Environment`], which names the missing or malformed variable.
    pub fn from_env() -> Result<Self> {
        Environment(&process_environment).tcp_options()
    }

    /// Sets the job's secret, which any address but loopback needs. It admits peers and is never
    /// sent. Traffic is **not** encrypted.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into();
        self
    }

    /// Sets the `host` or `host:port` to listen on. By default that is the interface through which
    /// this rank reaches rank 0.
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

    /// Whether rank 0 is named in a way that other machines may resolve differently. Debian, for
    /// one, gives a machine's own name a loopback address.
    pub(super) fn may_span_machines(&self) -> bool {
        let is_name = |host: &str| host.parse::<IpAddr>().is_err() && !host.eq_ignore_ascii_case("localhost");
        !self.token.is_empty() && split_address(&self.address).is_some_and(|(host, _)| is_name(host))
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

pub(super) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Splits `host`, `host:port`, `ipv6`, `[ipv6]` or `[ipv6]:port`.
pub(crate) fn split_address(text: &str) -> Option<(&str, Option<u16>)> {
    let text = text.trim();
    let (host, port) = match text.strip_prefix('[') {
        Some(bracketed) => match bracketed.split_once(']')? {
            (host, "") => (host, None),
            (host, rest) => (host, Some(rest.strip_prefix(':')?)),
        },
        None if text.parse::<Ipv6Addr>().is_ok() => (text, None),
        None => text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
    };
    let port = port.map(str::parse).transpose().ok()?;
    (!host.is_empty()).then_some((host, port))
}

pub(super) fn resolve(text: &str, default_port: u16) -> io::Result<Vec<SocketAddr>> {
    let (host, port) =
        split_address(text).ok_or_else(|| io::Error::other("it is not host, host:port or [IPv6]:port"))?;
    Ok((host, port.unwrap_or(default_port)).to_socket_addrs()?.collect())
}
