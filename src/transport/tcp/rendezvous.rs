//! Ranks meet at rank 0, and leave knowing where every rank listens.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use mio::{Events, Poll, net::TcpListener};
use socket2::{Domain, Socket, Type};

use super::{
    TcpOptions,
    frame::Framed,
    handshake::{Answer, Dial, Door, nonce},
    message::{Hello, Message, Nonce, Refusal},
    options::{is_loopback, resolve},
    socket_error,
};
use crate::{Error, Result, transport::WIRE_VERSION};

/// The longest pause between attempts to reach rank 0.
const RETRY: Duration = Duration::from_millis(200);

/// How long one of rank 0's addresses may stay silent before the next is tried.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a rank that gives up waits for rank 0 to say who is missing.
const LAST_WORD: Duration = Duration::from_secs(1);

pub(super) struct Meeting {
    pub poll: Poll,
    pub door: Door,
    /// The connections that carry news of the job: on rank 0 one to each rank, elsewhere one to rank 0.
    pub control: Vec<(usize, Framed)>,
    pub job: Nonce,
    pub addresses: Vec<SocketAddr>,
}

pub(super) struct Rendezvous<'a> {
    options: &'a TcpOptions,
    hello: &'a Hello,
    timeout: Duration,
    started: Instant,
    poll: Poll,
}

impl<'a> Rendezvous<'a> {
    pub(super) fn meet(options: &'a TcpOptions, hello: &'a Hello, timeout: Duration) -> Result<Meeting> {
        let this = Self {
            options,
            hello,
            timeout,
            started: Instant::now(),
            poll: Poll::new().map_err(socket_error)?,
        };
        if options.rank == 0 { this.host() } else { this.visit() }
    }

    fn expired(&self) -> bool {
        self.started.elapsed() >= self.timeout
    }

    fn pause(&mut self, longest: Duration) {
        // An interrupted wait is only an early wake-up.
        let _ = self.poll.poll(&mut Events::with_capacity(64), Some(longest));
    }

    fn timed_out(&self, waiting_for: String) -> Error {
        Error::Timeout { waiting_for, after: self.timeout }
    }

    /// Rank 0's addresses. Under Kubernetes its name may resolve late.
    fn meeting_points(&mut self) -> Result<Vec<SocketAddr>> {
        loop {
            match resolve(&self.options.address, 0) {
                Ok(addresses) => {
                    return addresses
                        .into_iter()
                        .map(|address| self.options.check_admission(address))
                        .collect();
                }
                Err(error) if self.expired() => {
                    return Err(self.timed_out(format!(
                        "rank 0's address {:?} to resolve ({error})",
                        self.options.address
                    )));
                }
                Err(_) => std::thread::sleep(RETRY),
            }
        }
    }

    fn open_door(&self, default: Vec<SocketAddr>, port: u16) -> Result<Door> {
        let candidates = match &self.options.bind {
            Some(text) => resolve(text, port)
                .map_err(|error| Error::transport(format!("cannot bind {text:?}: {error}")))?,
            None => default,
        };
        let mut failure = Error::transport("there is no address to listen on");
        for address in candidates {
            match listen(self.options.check_admission(address)?) {
                Ok(listener) => {
                    return Door::new(self.poll.registry(), listener, &self.options.token, self.options.size)
                        .map_err(socket_error);
                }
                // Another address of the same name would only hide the first rank 0.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(Error::transport(format!(
                        "{address} is in use, by another job or by a second rank {}",
                        self.options.rank
                    )));
                }
                Err(error) => failure = Error::transport(format!("cannot listen on {address}: {error}")),
            }
        }
        Err(failure)
    }

    fn host(mut self) -> Result<Meeting> {
        let points = self.meeting_points()?;
        let port = points.first().map_or(0, SocketAddr::port);
        let mut door =
            self.open_door(if self.options.may_span_machines() { everywhere(port) } else { points }, port)?;
        let mut control = Vec::new();
        let table = self.gather(&mut door, &mut control);
        let job = nonce().map_err(socket_error)?;
        let verdict =
            table.clone().map_or_else(Message::Refused, |addresses| Message::Table { job, addresses });
        for (_, framed) in &mut control {
            // A rank that has gone since shows up as a failure once the job runs.
            let _ = framed.tell(&verdict);
        }
        Ok(Meeting { poll: self.poll, door, control, job, addresses: table? })
    }

    fn gather(
        &mut self,
        door: &mut Door,
        control: &mut Vec<(usize, Framed)>,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        let mut addresses = vec![None; self.options.size];
        addresses[0] = Some(beside_rank_0(0));
        let mut given_up = false;
        while addresses.contains(&None) {
            if given_up || self.expired() {
                return Err(missing(&addresses, door.last_refusal.take()));
            }
            self.pause(RETRY);
            let mut verdict = Ok(());
            for (hello, framed) in door
                .admit(self.poll.registry())
                .into_iter()
                .filter(|(hello, _)| hello.job == Nonce::default())
            {
                verdict = verdict.and(self.check(&hello, control));
                // Kept even when refused, so that it hears why.
                control.push((hello.rank, framed));
            }
            verdict?;
            for (rank, framed) in control.iter_mut() {
                let lost = |error| Refusal::Other {
                    reason: format!("rank {rank} failed before the job started: {error}"),
                };
                while let Some(message) = framed.hear().map_err(lost)? {
                    match message {
                        Message::Address(address) => addresses[*rank] = Some(address),
                        _ => given_up = true,
                    }
                }
            }
        }
        let addresses: Vec<_> = addresses.into_iter().flatten().collect();
        let remote = control.iter_mut().find_map(|(rank, framed)| is_remote(framed).then_some(*rank));
        match (addresses.iter().position(|&address| is_loopback(address)), remote) {
            (Some(rank), Some(remote)) => Err(Refusal::Other {
                reason: format!(
                    "rank {rank} advertises {}, which rank {remote} on another machine cannot reach; set RINGFOLD_BIND or RINGFOLD_ADVERTISE",
                    addresses[rank]
                ),
            }),
            _ => Ok(addresses),
        }
    }

    fn check(&self, hello: &Hello, earlier: &[(usize, Framed)]) -> Result<(), Refusal> {
        let (rank, own) = (hello.rank, self.hello);
        if hello.size != own.size || rank >= own.size {
            return Err(Refusal::WorldSize { rank, value: hello.size, expected: own.size });
        }
        if hello.segment != own.segment {
            return Err(Refusal::SegmentSize { rank, value: hello.segment, expected: own.segment });
        }
        if rank == 0 || earlier.iter().any(|(other, _)| *other == rank) {
            return Err(Refusal::Duplicate { rank });
        }
        Ok(())
    }

    fn visit(mut self) -> Result<Meeting> {
        let (mut framed, host) = self.reach_host()?;
        let local = framed.stream().local_addr().map_err(socket_error)?;
        let beside_host = is_loopback(local) && self.options.may_span_machines();
        let door = self.open_door(if beside_host { everywhere(0) } else { vec![with_port(local, 0)] }, 0)?;
        let advertised = self.advertised(door.address().map_err(socket_error)?, local)?;

        // If rank 0 has refused the job and closed, the writes fail and its reason is still to be read.
        let _ = framed.tell(&Message::Address(advertised));
        let mut given_up = false;
        loop {
            match framed.hear().map_err(|error| Error::PeerFailed {
                rank: 0,
                reason: format!("{error} before the job started"),
            })? {
                Some(Message::Table { job, mut addresses }) if addresses.len() == self.options.size => {
                    addresses
                        .iter_mut()
                        .filter(|address| address.ip().is_unspecified())
                        .for_each(|address| *address = with_port(host, address.port()));
                    addresses[0] = host;
                    return Ok(Meeting { poll: self.poll, door, control: vec![(0, framed)], job, addresses });
                }
                Some(Message::Refused(refusal)) => return Err(refusal.into()),
                Some(_) => return Err(socket_error(super::message::unexpected())),
                None if self.started.elapsed() >= self.timeout.saturating_add(LAST_WORD) => {
                    return Err(self.timed_out("rank 0 to start the job".into()));
                }
                None if self.expired() && !std::mem::replace(&mut given_up, true) => {
                    _ = framed.tell(&Message::Left { rank: self.options.rank })
                }
                None => self.pause(RETRY),
            }
        }
    }

    fn advertised(&self, bound: SocketAddr, local: SocketAddr) -> Result<SocketAddr> {
        if let Some(text) = &self.options.advertise {
            let failed = |error| Error::transport(format!("cannot advertise {text:?}: {error}"));
            let best = resolve(text, bound.port())
                .map_err(failed)?
                .into_iter()
                .min_by_key(|&address| is_loopback(address));
            return self.options.check_admission(best.ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?);
        }
        Ok(match (bound.ip().is_unspecified(), is_loopback(local)) {
            (false, _) => bound,
            (true, false) => with_port(local, bound.port()),
            (true, true) => beside_rank_0(bound.port()),
        })
    }

    fn reach_host(&mut self) -> Result<(Framed, SocketAddr)> {
        let (mut pause, mut failure) = (Duration::from_millis(2), String::new());
        while !self.expired() {
            for address in self.meeting_points()? {
                match self.dial(address) {
                    Ok((Answer::Admitted, framed)) => return Ok((framed, address)),
                    Ok((Answer::WrongToken, _)) => {
                        return Err(Error::WrongToken { address: format!("rank 0 at {address}") });
                    }
                    Ok((Answer::OtherVersion(version), _)) => {
                        return Err(Error::SettingMismatch {
                            setting: "wire version",
                            rank: self.options.rank,
                            value: WIRE_VERSION.into(),
                            expected: version.into(),
                        });
                    }
                    Err(error) => failure = error.to_string(),
                }
            }
            std::thread::sleep(pause);
            pause = RETRY.min(2 * pause);
        }
        Err(Error::MissingRanks {
            ranks: vec![0],
            detail: format!(
                "rank 0 did not answer at {} within {:?}: {failure}",
                self.options.address, self.timeout
            ),
        })
    }

    fn dial(&mut self, address: SocketAddr) -> io::Result<(Answer, Framed)> {
        let (mut dial, started) = (Dial::start(self.poll.registry(), address, self.hello)?, Instant::now());
        loop {
            if let Some(answer) = dial.advance(&self.options.token)? {
                return Ok((answer, dial.framed));
            }
            // Once rank 0 has answered, a second try would look like a second rank.
            if self.expired() || (started.elapsed() > DIAL_TIMEOUT && dial.framed.moved == 0) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            dial.framed.watch_for_room(self.poll.registry())?;
            self.pause(RETRY);
        }
    }
}

/// In the table, an unspecified address means "wherever you reach rank 0".
fn beside_rank_0(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

fn everywhere(port: u16) -> Vec<SocketAddr> {
    [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()].map(|ip| (ip, port).into()).into()
}

fn is_remote(framed: &mut Framed) -> bool {
    let stream = framed.stream();
    matches!((stream.peer_addr(), stream.local_addr()), (Ok(peer), Ok(local)) if !is_loopback(peer) && peer.ip() != local.ip())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Lets a job restart on its port at once. On Windows the option would let two listeners share it.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    socket.set_nonblocking(true)?;
    Ok(TcpListener::from_std(socket.into()))
}

fn missing(addresses: &[Option<SocketAddr>], refusal: Option<String>) -> Refusal {
    let ranks: Vec<_> = (0..addresses.len()).filter(|&rank| addresses[rank].is_none()).collect();
    let mut detail = ranks.iter().take(8).map(|rank| format!("rank {rank}")).collect::<Vec<_>>().join(", ");
    if ranks.len() > 8 {
        detail += &format!(" and {} more", ranks.len() - 8);
    }
    detail += " never arrived";
    detail.extend(refusal.map(|why| format!("; of the connections refused, {why}")));
    Refusal::Missing { ranks, detail }
}
