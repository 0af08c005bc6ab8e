//! The bytes that ranks send, as `CONTRIBUTING.md` gives them. If this fails, the wire version must change.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use ringfold::{Communicator, Error, ReduceOp, Result, Transport};

use crate::support::*;

const EAGER: u64 = 1;

/// Rank 0 of 2, which records what it sends, and receives a script.
struct Scripted {
    sent: Arc<Mutex<Vec<Vec<u8>>>>,
    script: VecDeque<Result<Vec<u8>>>,
}

impl Transport for Scripted {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        2
    }

    fn try_send(&mut self, _: usize, message: &[u8]) -> Result<bool> {
        self.sent.lock().unwrap().push(message.to_vec());
        Ok(true)
    }

    fn try_recv(&mut self, _: usize, message: &mut Vec<u8>) -> Result<bool> {
        *message = self.script.pop_front().expect("the script has ended")?;
        Ok(true)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn wait(&mut self, _: Duration) -> Result<()> {
        Ok(())
    }
}

/// The outcome of `call`, and what it sent.
fn play<T>(
    script: impl IntoIterator<Item = Result<Vec<u8>>>,
    call: impl FnOnce(&Communicator) -> Result<T>,
) -> (Result<T>, Vec<Vec<u8>>) {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let transport = Scripted { sent: sent.clone(), script: script.into_iter().collect() };
    (call(&small_job().join_transport(transport).unwrap()), sent.lock().unwrap().clone())
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn tagged(body: &[u8], tag: u64) -> Vec<u8> {
    [body, &tag.to_le_bytes(), b"ring\x03\0\0\0"].concat()
}

/// `call` is the collective, type, operator, count and root. Segments have 512 bytes, and a depth of 1.
fn header(call: [u64; 5], flags: u64, entry: &[u8]) -> Vec<u8> {
    [&words(&[0, 0])[..], &words(&call), &words(&[0, 0, 1 << 32 | 512, flags << 32 | 9]), entry].concat()
}

fn entry(member: u64, numbers: &[u64], bytes: &[u8]) -> Vec<u8> {
    let start = member | (numbers.len() as u64) << 16 | (bytes.len() as u64) << 32;
    [&words(&[start]), &words(numbers), bytes].concat()
}

#[test]
fn a_short_all_reduce_is_one_header() {
    let message = |rank, value: u16| {
        tagged(&header([0, 3, 3, 2, 0], EAGER, &entry(rank, &[], bytemuck::bytes_of(&[value, 5]))), 2)
    };
    let mut values = [1u16, 5];
    let (outcome, sent) = play([Ok(message(1, 7))], |comm| comm.all_reduce(&mut values, ReduceOp::Max));
    assert_eq!((outcome.unwrap(), values, sent), ((), [7, 5], vec![message(0, 1)]));
}

#[test]
fn a_split_carries_its_colour_and_key() {
    let message = |rank, key| tagged(&header([8, 0, 0, 0, 0], EAGER, &entry(rank, &[4, key], &[])), 2);
    let (group, sent) = play([Ok(message(1, 1))], |comm| comm.split(4, 9));
    assert_eq!((group.unwrap().rank(), sent), (1, vec![message(0, 9)]));
}

#[test]
fn a_long_send_waits_for_a_credit_after_16_segments() {
    let receive = tagged(&header([16, 1, 0, 17 * 512, 0], EAGER, &[]), 8 | 2);
    let (outcome, sent) =
        play([Ok(receive.clone()), Ok(tagged(&[0], 8 | 1))], |comm| comm.send(&[7u8; 17 * 512], 1));
    let mut expected = vec![tagged(&[7; 512], 4); 18];
    expected[0] = tagged(&header([15, 1, 0, 17 * 512, 1], 0, &[]), 4 | 2);
    assert!(outcome.is_ok() && sent == expected);
    let (outcome, sent) =
        play([Ok(receive), Err(Error::other("no credit"))], |comm| comm.send(&[7u8; 17 * 512], 1));
    assert!(outcome.is_err() && sent == expected[..17]);
}

#[test]
fn ranks_of_other_versions_are_refused() {
    let barrier = header([6, 0, 0, 0, 0], EAGER, &[]);
    assert!(play([Ok(tagged(&barrier, 2))], Communicator::barrier).0.is_ok());
    let later = [&barrier[..], &words(&[2]), b"ring\x04\0\0\0"].concat();
    for message in [later, barrier, vec![1]] {
        let error = play([Ok(message)], Communicator::barrier).0.unwrap_err().to_string();
        assert!(error.starts_with("rank 1 does not have wire version 3, as rank 0 does"), "{error}");
    }
}

#[test]
fn the_faults_of_a_callers_transport_name_the_peer() {
    let broken = Err(std::io::Error::other("cable cut").into());
    for (data, expected) in [
        (broken, "the link to rank 1 failed: cable cut"),
        (Ok(tagged(&[1; 7], 0)), "rank 1 failed: it sent 7 bytes where 512 were due"),
        (Ok(tagged(&[1; 600], 0)), "rank 1 failed: it sent 600 bytes where 512 were due"),
    ] {
        for (collective, count) in [(0, 2048), (4, 1024)] {
            let script = [Ok(tagged(&header([collective, 1, 0, count, 0], 0, &[]), 2)), data.clone()];
            let mut all = [0u8; 2048];
            let call = |comm: &Communicator| {
                if collective == 0 {
                    comm.all_reduce(&mut all, ReduceOp::Sum)
                } else {
                    comm.all_gather(&[0; 1024], &mut all)
                }
            };
            assert_eq!(play(script, call).0.unwrap_err().to_string(), expected);
        }
    }
}

#[test]
fn a_malformed_header_names_its_sender() {
    let eager = |entry: &[u8]| header([0, 1, 0, 2, 0], EAGER, entry);
    let good = entry(1, &[], &[1, 2]);
    for message in [
        vec![0; 87],
        eager(&good[..9]),
        eager(&entry(0, &[], &[1, 2])),
        eager(&good.repeat(2)),
        eager(&entry(1, &[], &[1])),
        eager(&[]),
    ] {
        let script = [Ok(tagged(&message, 2))];
        let error = play(script, |comm| comm.all_reduce(&mut [0u8; 2], ReduceOp::Sum)).0.unwrap_err();
        assert_eq!(error.to_string(), "rank 1 failed: it sent a malformed header");
    }
}

#[test]
fn a_length_that_no_source_can_have_is_malformed() {
    let gather = |bytes| {
        let script = [Ok(tagged(&header([10, 5, 0, 0, 1], 0, &entry(1, &[bytes, u64::MAX], &[])), 2))];
        play(script, |comm| comm.gather_v(&[1u32; 9], None, 1)).0.map_err(|error| error.to_string())
    };
    assert_eq!(gather(8), Ok(vec![9, 2]));
    for bytes in [u64::MAX - 3, 7] {
        assert_eq!(gather(bytes), Err("rank 1 failed: it sent a malformed header".into()));
    }
}
