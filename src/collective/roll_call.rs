//! Finds out why a call has stalled. Shortly before its deadline a rank asks all others which calls they are in.
//! Only a rank that is waiting in a call answers. `CONTRIBUTING.md` has the messages.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{engine::Context, schedule::Collective, transport::TaggedTransport};

/// A rank asks this long before its deadline, and repeats itself no more often.
const LEAD: Duration = Duration::from_millis(250);

/// An older answer may no longer be true.
const FRESH: Duration = Duration::from_secs(1);

/// The most other calls that an error shows, and the most runs of ranks in a list.
const SHOWN_CALLS: usize = 3;
const SHOWN_RUNS: usize = 8;

const QUESTION: &str = "?";
const ANSWER: &str = "!";

#[derive(Default)]
pub(super) struct RollCall {
    /// By rank, its latest message and when that came.
    heard: BTreeMap<usize, (String, Instant)>,
    said: Option<(String, Instant)>,
    /// Whether the transport has carried a message.
    is_held: bool,
}

impl RollCall {
    pub(super) fn lead(timeout: Duration) -> Duration {
        LEAD.min(timeout / 2)
    }

    /// Tells the others of this rank's `calls`, if it `asks` or has been asked.
    pub(super) fn attend<'a>(
        &mut self,
        transport: &mut dyn TaggedTransport,
        calls: impl Iterator<Item = &'a Context>,
        asks: bool,
        now: Instant,
    ) {
        if !(self.listen(transport, now) || asks) {
            return;
        }
        let lines: String = calls.map(|call| format!("\n{} {}", key(call), describe(call))).collect();
        let message = [if asks { QUESTION } else { ANSWER }, &lines].concat();
        if !self.said.as_ref().is_some_and(|(said, when)| *said == message && now - *when < LEAD) {
            self.is_held = transport.announce(message.as_bytes());
            self.said = Some((message, now));
        }
    }

    /// Returns whether another rank has asked.
    fn listen(&mut self, transport: &mut dyn TaggedTransport, now: Instant) -> bool {
        let mut asked = false;
        for (rank, bytes) in transport.announcements() {
            let message = String::from_utf8_lossy(&bytes).into_owned();
            asked |= message.starts_with(QUESTION);
            self.heard.insert(rank, (message, now));
        }
        asked
    }

    /// The key and the description of each call that `rank` is known to be in.
    fn calls_of(&self, rank: usize, now: Instant) -> impl Iterator<Item = (&str, &str)> {
        let message = self.heard.get(&rank).filter(|(_, when)| now - *when < FRESH);
        message.into_iter().flat_map(|(message, _)| message.lines().filter_map(|line| line.split_once(' ')))
    }

    /// The detail of a timeout in `call`.
    pub(super) fn explain(
        &mut self,
        transport: &mut dyn TaggedTransport,
        call: &Context,
        now: Instant,
    ) -> String {
        self.listen(transport, now);
        let (own, detail) = (key(call), format!("in {}", describe(call)));
        let absent: Vec<_> =
            call.unheard().filter(|&rank| self.calls_of(rank, now).all(|(key, _)| key != own)).collect();
        if call.stall.borrow().device.is_some() && call.unheard().next().is_some() {
            return detail;
        }
        if absent.is_empty() {
            return format!("{detail}; every rank has entered it");
        }
        if !self.is_held {
            return format!("{detail}; nothing has come from {}", ranks(&absent));
        }
        let mut elsewhere: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for &rank in &absent {
            self.calls_of(rank, now).for_each(|(_, call)| elsewhere.entry(call).or_default().push(rank));
        }
        let verb = |ranks: &[usize], one: &'static str, many: &'static str| {
            if ranks.len() == 1 { one } else { many }
        };
        let others: String = (elsewhere.iter().take(SHOWN_CALLS))
            .map(|(call, there)| format!("; {} {} in {call}", ranks(there), verb(there, "is", "are")))
            .collect();
        format!("{detail}; {} {} not entered it{others}", ranks(&absent), verb(&absent, "has", "have"))
    }
}

fn is_point_to_point(call: &Context) -> bool {
    call.signature.get().kind().is_some_and(Collective::is_point_to_point)
}

/// The same on all ranks that are in one call.
fn key(call: &Context) -> String {
    match call.group.members[..] {
        [sender, receiver] if is_point_to_point(call) => format!("{:x}:{sender}>{receiver}", call.group.id),
        _ => format!("{:x}:{}", call.group.id, call.signature.get().sequence),
    }
}

fn describe(call: &Context) -> String {
    let signature = call.signature.get();
    if is_point_to_point(call) {
        signature.to_string()
    } else {
        format!("{signature} among {}", ranks(&call.group.members))
    }
}

/// Such as "rank 3", or "ranks 0-2, 5".
fn ranks(list: &[usize]) -> String {
    let runs = list.chunk_by(|before, after| before + 1 == *after);
    let mut shown: Vec<_> = (runs.clone().take(SHOWN_RUNS))
        .map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            [first, last] => format!("{first}, {last}"),
            _ => run[0].to_string(),
        })
        .collect();
    let hidden: usize = runs.skip(SHOWN_RUNS).map(<[usize]>::len).sum();
    shown.extend((hidden > 0).then(|| format!("and {hidden} more")));
    format!("{} {}", if list.len() == 1 { "rank" } else { "ranks" }, shown.join(", "))
}

#[cfg(test)]
mod tests {
    use super::ranks;

    #[test]
    fn lists_of_ranks_stay_short() {
        assert_eq!(ranks(&[3]), "rank 3");
        assert_eq!(ranks(&[0, 1, 2, 5, 7, 8, 4]), "ranks 0-2, 5, 7, 8, 4");
        let even: Vec<_> = (0..4096).step_by(2).collect();
        assert_eq!(ranks(&even), "ranks 0, 2, 4, 6, 8, 10, 12, 14, and 2040 more");
    }
}
