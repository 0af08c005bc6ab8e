//! The other ranks' side of the meeting.

use std::{io, net::SocketAddr, time::Duration};

use super::{
    address::{beside_rank_0, everywhere, is_loopback, resolve, with_port},
    frame::Framed,
    handshake::Answer,
    listener::Listener,
    meeting::{Joined, Meeting, RETRY_INTERVAL},
    message::{Message, unexpected},
    socket::is_out_of_descriptors,
};
use crate::{Error, Result, transport::WIRE_VERSION};

/// How long an address may stay silent before the next is tried. It doubles each round, up to the second.
const PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(8)];

/// How long a rank that gives up waits for rank 0 to say who is missing.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn visit(meeting: &mut Meeting<'_>) -> Result<Joined> {
    let (mut pause, mut patience, mut failures) = (Duration::from_millis(2), PATIENCE[0], Vec::new());
    while !meeting.expired() {
        let hosts = meeting.host_addresses()?;
        let points =
            meeting.ports.iter().flat_map(|&port| hosts.iter().map(move |&host| with_port(host, port)));
        for (index, address) in points.collect::<Vec<_>>().into_iter().enumerate() {
            let failure = match try_address(meeting, address, patience)? {
                Ok(joined) => return Ok(joined),
                Err(why) => format!("{address}: {why}"),
            };
            match failures.get_mut(index) {
                // The deadline cuts the last attempt short, so the one before says more.
                Some(_) if meeting.expired() => {}
                Some(earlier) => *earlier = failure,
                None => failures.push(failure),
            }
        }
        std::thread::sleep(pause);
        (pause, patience) = (RETRY_INTERVAL.min(2 * pause), PATIENCE[1].min(2 * patience));
    }
    Err(Error::MissingRanks {
        ranks: vec![0],
        detail: format!(
            "rank 0 did not answer at {} within {:?} ({}); set RINGFOLD_ADDR to an address and a port at which \
             this machine reaches it, or if it starts late, raise RINGFOLD_TIMEOUT",
            meeting.options.address,
            meeting.own.timeout,
            failures.join("; ")
        ),
    })
}

/// The inner error is a reason to try again.
fn try_address(
    meeting: &mut Meeting<'_>,
    address: SocketAddr,
    patience: Duration,
) -> Result<Result<Joined, String>> {
    let own = meeting.own;
    match meeting.call(address, patience, |dial| dial.advance(own)) {
        Ok((Answer::Admitted, framed)) => {
            Ok(enter(meeting, framed, address)?.ok_or_else(|| "an earlier job has yet to end there".into()))
        }
        Ok((Answer::OtherJob, _)) => Ok(Err("another job is there".into())),
        Ok((Answer::WrongToken, _)) => Err(Error::WrongToken { address: format!("rank 0 at {address}") }),
        Ok((Answer::OtherVersion(version), _)) => Err(Error::setting_mismatch(
            "wire version",
            own.hello.rank,
            [WIRE_VERSION.into(), version.into()],
            Some(&address.to_string()),
        )),
        Err(error) if is_out_of_descriptors(&error) => Err(meeting.socket_error(&error)),
        Err(error) => Ok(Err(error.to_string())),
    }
}

/// Waits for the table of addresses. There is none while rank 0 is in an earlier job.
fn enter(meeting: &mut Meeting<'_>, mut framed: Framed, host: SocketAddr) -> Result<Option<Joined>> {
    let rank = meeting.options.rank;
    let local = framed.stream().0.local_addr().map_err(|error| meeting.socket_error(&error))?;
    // A failed write shows when the connection is read.
    let (listener, advertised) = listen(meeting, local)
        .inspect_err(|error| _ = framed.tell(&Message::Failed { rank, reason: error.to_string() }))?;
    let _ = framed.tell(&Message::Address(advertised.to_string()));
    let failed = |error: io::Error| Error::PeerFailed {
        rank: 0,
        reason: format!("{error} before the job at {host} started; its own error says why"),
    };
    let mut given_up = false;
    loop {
        match framed.hear().map_err(failed)? {
            Some(Message::Table { job, addresses }) if addresses.len() == meeting.options.size => {
                let parsed: Result<Vec<SocketAddr>, _> = addresses.iter().map(|text| text.parse()).collect();
                let mut addresses = parsed.map_err(|_| failed(unexpected()))?;
                for address in addresses.iter_mut().filter(|address| address.ip().is_unspecified()) {
                    *address = with_port(host, address.port());
                }
                addresses[0] = host;
                return Ok(Some(Joined { listener, control: vec![(0, framed)], job, addresses }));
            }
            Some(Message::Busy) => return Ok(None),
            Some(Message::Refused(refusal)) => return Err(refusal.into_error(&meeting.options.address)),
            Some(_) => return Err(failed(unexpected())),
            None if meeting.started.elapsed() >= meeting.own.timeout.saturating_add(ANSWER_TIMEOUT) => {
                return Err(Error::Timeout {
                    waiting_for: format!("rank 0 at {host} to start the job"),
                    after: meeting.own.timeout,
                    detail: "so see whether it has stopped, or raise RINGFOLD_TIMEOUT".into(),
                });
            }
            None if meeting.expired() && !std::mem::replace(&mut given_up, true) => {
                _ = framed.tell(&Message::Left { rank, cause: String::new() })
            }
            None => meeting.pause(),
        }
    }
}

/// Also returns the address to advertise. `local` is this end of the connection to rank 0.
fn listen(meeting: &Meeting<'_>, local: SocketAddr) -> Result<(Listener, SocketAddr)> {
    let rank = meeting.options.rank;
    let default = if is_loopback(local) && meeting.may_span_machines() { everywhere() } else { vec![local] };
    let ports = meeting.bind.ports.clone().unwrap_or(0..=0);
    let listener = meeting.listen(&default, ports.clone())?.map_err(|last| {
        let taken = if ports.len() > 1 { format!("every port of {} from {} to {}", last.ip(), ports.start(), last.port()) } else { last.to_string() };
        Error::transport(format!(
            "rank {rank} cannot listen: {taken} is in use; give RINGFOLD_BIND a range with a free port for each \
             rank of the machine"
        ))
    })?;
    let bound = listener.address;
    let advertised = match (&meeting.advertise, bound.ip().is_unspecified(), is_loopback(local)) {
        (Some((host, port)), ..) => {
            let failed = |error: io::Error| {
                Error::transport(format!(
                    "rank {rank} cannot advertise {host:?}: {error}; correct RINGFOLD_ADVERTISE"
                ))
            };
            let all = resolve(host, port.unwrap_or(bound.port())).map_err(failed)?;
            let best = all.into_iter().min_by_key(|&address| is_loopback(address));
            meeting.options.check_admission(best.ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?)?
        }
        (None, false, _) => bound,
        (None, true, false) => with_port(local, bound.port()),
        (None, true, true) => beside_rank_0(bound.port()),
    };
    Ok((listener, advertised))
}
