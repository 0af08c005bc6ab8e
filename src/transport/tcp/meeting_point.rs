//! Rank 0's port, taken before the job starts.

use std::net::SocketAddr;

use mio::net::TcpListener;

use super::{
    address::{Address, resolve, with_port},
    socket,
};
use crate::{Error, Result};

/// A port at which a TCP job will meet. Rank 0 takes it first, tells the others its address by some other way, and
/// then [joins](crate::Job::join_tcp_at). Ranks that call meanwhile wait.
///
/// ```
/// use ringfold::{Job, MeetingPoint, TcpOptions};
///
/// let point = MeetingPoint::bind("127.0.0.1")?;
/// let address = point.address().to_string();
/// let (first, second) = (TcpOptions::new(0, 2, &address), TcpOptions::new(1, 2, &address));
/// let other = std::thread::spawn(move || Job::new().join_tcp(&second)?.barrier());
/// Job::new().join_tcp_at(point, &first)?.barrier()?;
/// other.join().unwrap()?;
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct MeetingPoint {
    pub(super) socket: TcpListener,
    address: SocketAddr,
}

impl MeetingPoint {
    /// Listens at `host`, `host:port` or `host:first-last`. With no port, or port 0, the system chooses one.
    pub fn bind(address: &str) -> Result<Self> {
        let invalid =
            |problem| Error::invalid(format!("the address to listen at is {address:?}, which {problem}"));
        let Address { host, ports } = Address::for_binding(address).map_err(invalid)?;
        let failed = |error| Error::transport(format!("cannot listen at {address}: {error}"));
        let mut outcome = Err(std::io::ErrorKind::NotFound.into());
        for host in resolve(&host.ok_or_else(|| invalid("has no host"))?, 0).map_err(failed)? {
            for port in ports.clone().unwrap_or(0..=0) {
                outcome = outcome.or_else(|_| socket::listen(with_port(host, port)));
            }
        }
        let socket = outcome.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket })
    }

    /// Where it listens. If that is all interfaces, the other ranks need its port with one of this machine's addresses.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
