//! Opening and using sockets in ways that are safe on every system, and inside any host program.

use std::{
    io::{self, ErrorKind, IoSlice, Read, Write},
    net::{self, SocketAddr},
    time::Duration,
};

use mio::{
    Events, Interest, Poll, Registry, Token,
    net::{TcpListener, TcpStream},
};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::address::is_loopback;
use crate::Error;

/// A peer's machine counts as dead once this many keepalive probes have had no answer.
const PROBES: u32 = 5;

/// A connection that never blocks, and never raises `SIGPIPE`.
pub(super) struct Stream(pub TcpStream);

impl Stream {
    pub(super) fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = open(address)?;
        match socket.connect(&address.into()) {
            Err(error) if !is_in_progress(&error) => return Err(error),
            _ => {}
        }
        // With nobody listening, the system may give a caller the very port that it calls.
        if socket.local_addr()?.as_socket() == Some(address) {
            socket.set_linger(Some(Duration::ZERO))?;
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(Self(TcpStream::from_std(socket.into())))
    }

    /// Probes keep a NAT's entry alive, and notice a machine that has died.
    pub(super) fn tune(&self, timeout: Duration) -> io::Result<()> {
        let interval = Duration::from_secs((timeout.as_secs() / 10).clamp(1, 10));
        let keepalive = TcpKeepalive::new().with_time(interval).with_interval(interval).with_retries(PROBES);
        SockRef::from(&self.0).set_tcp_keepalive(&keepalive)?;
        self.0.set_nodelay(true)
    }

    /// mio binds a source to its first poll for life, so another poll gets a new source of the same socket.
    pub(super) fn leave(mut self, registry: &Registry) -> io::Result<Self> {
        registry.deregister(&mut self.0)?;
        Ok(Self(TcpStream::from_std(net::TcpStream::from(self.0))))
    }

    /// Whether the other end is on this machine.
    pub(super) fn is_local(&self) -> io::Result<bool> {
        let peer = self.0.peer_addr()?;
        Ok(is_loopback(peer) || peer.ip() == self.0.local_addr()?.ip())
    }

    /// The caller's address and the listener's, as this end sees them.
    pub(super) fn ends(&self, is_caller: bool) -> io::Result<String> {
        let [own, peer] = [self.0.local_addr()?, self.0.peer_addr()?]
            .map(|address| SocketAddr::new(address.ip().to_canonical(), address.port()));
        Ok(if is_caller { format!("{own} {peer}") } else { format!("{peer} {own}") })
    }

    /// Within a machine nothing is congested, but some congestion controls pace what they send all the same, as
    /// BBR does. Linux lets every program choose Reno.
    pub(super) fn unpace_if_local(&self) {
        #[cfg(target_os = "linux")]
        if let Ok(true) = self.is_local() {
            let _ = SockRef::from(&self.0).set_tcp_congestion(b"reno");
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// The standard library uses `writev`, which raises the signal.
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        #[cfg(unix)]
        let flags = libc::MSG_NOSIGNAL;
        #[cfg(not(unix))]
        let flags = 0;
        self.0.try_io(|| SockRef::from(&self.0).send_vectored_with_flags(parts, flags))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn open(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // Lets a listener have a port that a connection has had. On Windows two listeners could then share it.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(TcpListener::from_std(socket.into()))
}

/// Every wake-up tries every connection, so one token serves for all.
pub(super) fn watch(registry: &Registry, source: &mut impl mio::event::Source) -> io::Result<()> {
    registry.register(source, Token(0), Interest::READABLE)
}

/// An interrupted wait is only an early wake-up.
pub(super) fn sleep(poll: &mut Poll, longest: Duration) {
    let _ = poll.poll(&mut Events::with_capacity(64), Some(longest));
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    return error.raw_os_error() == Some(libc::EINPROGRESS);
    #[cfg(not(unix))]
    return error.kind() == ErrorKind::WouldBlock;
}

pub(super) fn is_out_of_descriptors(error: &io::Error) -> bool {
    #[cfg(unix)]
    return matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
    // WSAEMFILE.
    #[cfg(not(unix))]
    return error.raw_os_error() == Some(10024);
}

/// An error on this rank's own side of a socket, with its cure if it has one.
pub(super) fn socket_error(rank: usize, ranks: usize, error: &io::Error) -> Error {
    if !is_out_of_descriptors(error) {
        return Error::transport(format!("a socket of rank {rank} failed: {error}"));
    }
    let limit = descriptor_limit().map(|limit| format!("its limit is {limit}, and ")).unwrap_or_default();
    Error::transport(format!(
        "rank {rank} is out of file descriptors ({error}): {limit}a job of {ranks} ranks needs up to {} besides \
         the program's own; raise the limit with `ulimit -n`",
        2 * ranks + 8
    ))
}

#[cfg(unix)]
fn descriptor_limit() -> Option<libc::rlim_t> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    (unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0).then_some(limit.rlim_cur)
}

#[cfg(not(unix))]
fn descriptor_limit() -> Option<u64> {
    None
}
