//! Rank 0's side of the meeting.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::{
    address::{beside_rank_0, everywhere, is_loopback, with_port},
    frame::Framed,
    handshake::{Dial, nonce},
    listener::Listener,
    meeting::{Joined, Meeting},
    meeting_point::MeetingPoint,
    message::{Hello, Message, Nonce, Refusal, unexpected},
};
use crate::{Error, Result};

/// How long to wait for whoever has a port to say who they are, and for one more rank to hear a refusal.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn host(meeting: &mut Meeting<'_>, point: Option<MeetingPoint>) -> Result<Joined> {
    let job = nonce().map_err(|error| meeting.socket_error(&error))?;
    let mut listener = match point {
        None => take_port(meeting)?,
        Some(point) => {
            meeting.options.check_admission(point.address())?;
            Listener::new(meeting.poll.registry(), point.socket)
                .map_err(|error| meeting.socket_error(&error))?
        }
    };
    let mut control = Vec::new();
    match gather(meeting, &mut listener, &mut control) {
        Ok(addresses) => {
            let table =
                Message::Table { job, addresses: addresses.iter().map(SocketAddr::to_string).collect() };
            // A rank that has gone since shows up as a failure once the job runs.
            control.iter_mut().for_each(|(_, framed)| _ = framed.tell(&table));
            // The table may be too long for one write.
            while control.iter_mut().any(|(_, framed)| matches!(framed.flush(), Ok(false)))
                && !meeting.expired()
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(Joined { listener, control, job, addresses })
        }
        Err(refusal) => {
            refuse(meeting, listener, control, &refusal);
            Err(refusal.into_error(&meeting.options.address))
        }
    }
}

fn take_port(meeting: &mut Meeting<'_>) -> Result<Listener> {
    let own = meeting.host_addresses()?;
    let default = if meeting.may_span_machines() { everywhere() } else { own.clone() };
    // One port is where a NAT sends rank 0's callers. A range is meant for the other ranks.
    let forwarded = meeting.bind.ports.clone().filter(|ports| ports.len() == 1);
    let mut taken = Vec::new();
    for port in forwarded.map_or(meeting.ports.clone(), Vec::from_iter) {
        match meeting.listen(&default, port..=port)? {
            Ok(listener) => {
                taken
                    .iter()
                    .for_each(|taken| log::info!("{taken} is in use, so the job meets at port {port}"));
                return Ok(listener);
            }
            Err(address) => taken.push(address.to_string()),
        }
        let is_same_job = |address: &SocketAddr| {
            let name = meeting.own.hello.name;
            meeting.ports.len() > 1
                && meeting
                    .call(with_port(*address, port), PATIENCE, Dial::ask_name)
                    .is_ok_and(|heard| heard.0 == name)
        };
        if own.iter().any(is_same_job) {
            break;
        }
    }
    Err(Error::transport(format!(
        "{} is in use, by another job or by a second rank 0; give each process its own rank, and each job its own \
         port in RINGFOLD_ADDR",
        taken.join(" and ")
    )))
}

fn joiners(meeting: &Meeting<'_>, listener: &mut Listener) -> Vec<(Hello, Framed)> {
    let mut admitted = listener.admit(meeting.poll.registry(), meeting.own);
    admitted.retain(|(hello, _)| hello.job == Nonce::default());
    admitted
}

fn gather(
    meeting: &mut Meeting<'_>,
    listener: &mut Listener,
    control: &mut Vec<(usize, Framed)>,
) -> Result<Vec<SocketAddr>, Refusal> {
    let mut addresses = vec![None; meeting.options.size];
    addresses[0] = Some(beside_rank_0(0));
    let mut given_up = false;
    while addresses.contains(&None) {
        if given_up || meeting.expired() {
            return Err(missing(&addresses, &meeting.options.address, listener));
        }
        meeting.pause();
        let mut verdict = Ok(());
        for (hello, framed) in joiners(meeting, listener) {
            verdict = verdict.and(check(&hello, &meeting.own.hello, control));
            // Kept even when refused, so that it hears why.
            control.push((hello.rank, framed));
        }
        verdict?;
        if let Some(error) = &listener.shortage {
            return Err(Refusal::Other { reason: meeting.socket_error(error).to_string() });
        }
        for (rank, framed) in control.iter_mut() {
            let lost = |error| Refusal::Other {
                reason: format!("rank {rank} failed before the job started: {error}; its own error says why"),
            };
            while let Some(message) = framed.hear().map_err(lost)? {
                match message {
                    Message::Address(address) => {
                        addresses[*rank] = Some(address.parse().map_err(|_| lost(unexpected()))?)
                    }
                    Message::Failed { reason, .. } => return Err(Refusal::Other { reason }),
                    _ => given_up = true,
                }
            }
        }
    }
    let addresses: Vec<_> = addresses.into_iter().flatten().collect();
    let remote = control
        .iter_mut()
        .find_map(|(rank, framed)| matches!(framed.stream().is_local(), Ok(false)).then_some(*rank));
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

/// Tells the ranks that have come, and those that are just behind them, who would else wait for the deadline.
fn refuse(
    meeting: &mut Meeting<'_>,
    mut listener: Listener,
    mut callers: Vec<(usize, Framed)>,
    refusal: &Refusal,
) {
    let mut untold: Vec<_> = (0..meeting.options.size).map(|rank| rank > 0).collect();
    let mut latest = Instant::now();
    loop {
        for (rank, framed) in callers.drain(..) {
            listener.dismiss(framed, &Message::Refused(refusal.clone()));
            untold.get_mut(rank).into_iter().for_each(|untold| *untold = false);
            latest = Instant::now();
        }
        if matches!(refusal, Refusal::Missing { .. })
            || !untold.contains(&true)
            || latest.elapsed() > PATIENCE
        {
            return listener.close(&mut meeting.poll);
        }
        meeting.pause();
        for (hello, framed) in joiners(meeting, &mut listener) {
            match untold.get(hello.rank) {
                Some(true) => callers.push((hello.rank, framed)),
                // It has been told, and is here for its next attempt.
                _ => listener.dismiss(framed, &Message::Busy),
            }
        }
    }
}

fn check(hello: &Hello, own: &Hello, earlier: &[(usize, Framed)]) -> Result<(), Refusal> {
    let rank = hello.rank;
    if hello.size != own.size || rank >= own.size {
        return Err(Refusal::WorldSize { rank, value: hello.size, expected: own.size });
    }
    if hello.segment != own.segment {
        return Err(Refusal::SegmentSize { rank, value: hello.segment, expected: own.segment });
    }
    if hello.encryption != own.encryption {
        return Err(Refusal::Encryption { rank, value: hello.encryption });
    }
    if rank == 0 || earlier.iter().any(|(other, _)| *other == rank) {
        return Err(Refusal::Duplicate { rank });
    }
    Ok(())
}

fn missing(addresses: &[Option<SocketAddr>], meeting_point: &str, listener: &Listener) -> Refusal {
    let ranks: Vec<_> = (0..addresses.len()).filter(|&rank| addresses[rank].is_none()).collect();
    let mut detail = ranks.iter().take(8).map(|rank| format!("rank {rank}")).collect::<Vec<_>>().join(", ");
    if ranks.len() > 8 {
        detail += &format!(" and {} more", ranks.len() - 8);
    }
    detail += " never arrived";
    detail.extend(listener.last_refusal.as_ref().map(|why| format!("; of the connections refused, {why}")));
    detail += &format!(
        "; the job meets at {meeting_point}, and rank 0 listens on {}; if the others cannot reach that, set \
         RINGFOLD_ADDR or RINGFOLD_BIND, and if they start late, raise RINGFOLD_TIMEOUT",
        listener.address
    );
    Refusal::Missing { ranks, detail }
}
