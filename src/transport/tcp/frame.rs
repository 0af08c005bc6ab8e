//! Length-prefixed frames on a stream that never blocks.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};

use super::{cipher::Cipher, socket::Stream};
use crate::transport::{Incoming, Sink, WholeMessage};

const LENGTH: usize = 4;
const TAG: usize = 8;

/// The header of a long frame is padded to this. Linux puts a frame at the start of a page, and large
/// buffers start 0 or 16 bytes into one. AMD's Zen 3 copies several times slower between page offsets that
/// differ by less than 32 bytes.
const LONG_HEADER: usize = 256;
const LONG_FRAME: usize = 8 << 10;

/// A stream, and its cipher if it has one.
struct Wire<S> {
    /// A short frame takes one read. The body of a long one goes past this buffer.
    stream: BufReader<S>,
    cipher: Option<Box<Cipher>>,
}

impl<S: Read> Read for Wire<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.cipher {
            Some(cipher) => cipher.read(&mut self.stream, buffer),
            None => self.stream.read(buffer),
        }
    }
}

pub(super) struct Framed<S = Stream> {
    wire: Wire<S>,
    /// The longest frame that may arrive; checked before allocating.
    pub limit: usize,
    /// Whether the length is followed by a tag, as on a data connection after its handshake.
    pub tagged: bool,
    header: [u8; LONG_HEADER],
    body: Vec<u8>,
    /// Whether the current frame's body has begun to go to a sink's place.
    placing: bool,
    /// Bytes of the current frame so far, header included.
    received: usize,
    outbox: Vec<u8>,
    sent: usize,
    /// The bytes that have come and gone.
    pub moved: u64,
    /// Whether the stream is registered for writing too.
    pub awaits_room: bool,
}

/// `None` means that the stream is not ready. Some systems say `NotConnected` while connecting.
fn attempt(mut transfer: impl FnMut() -> io::Result<usize>) -> io::Result<Option<usize>> {
    loop {
        match transfer() {
            Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
            Ok(count) => return Ok(Some(count)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotConnected) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
    }
}

impl<S: Read + Write> Framed<S> {
    pub(super) fn new(stream: S, limit: usize) -> Self {
        Self {
            wire: Wire { stream: BufReader::new(stream), cipher: None },
            limit,
            tagged: false,
            header: [0; LONG_HEADER],
            body: Vec::new(),
            placing: false,
            received: 0,
            outbox: Vec::new(),
            sent: 0,
            moved: 0,
            awaits_room: false,
        }
    }

    pub(super) fn stream(&mut self) -> &mut S {
        self.wire.stream.get_mut()
    }

    /// For all frames after this, both ways.
    pub(super) fn encrypt_with(&mut self, cipher: Cipher) {
        self.wire.cipher = Some(Box::new(cipher));
    }

    /// Bytes that have been read ahead are lost, so this is for a peer that is waiting for an answer.
    pub(super) fn map_stream(self, map: impl FnOnce(S) -> io::Result<S>) -> io::Result<Self> {
        let wire = Wire { stream: BufReader::new(map(self.wire.stream.into_inner())?), ..self.wire };
        Ok(Self { wire, ..self })
    }

    fn header_len(&self, body_len: usize) -> usize {
        if body_len < LONG_FRAME { LENGTH + TAG * usize::from(self.tagged) } else { LONG_HEADER }
    }

    /// Without a cipher, it writes straight from `body`, and keeps a copy only of what the stream did not take.
    pub(super) fn send(&mut self, tag: u64, body: &[u8]) -> io::Result<()> {
        let mut header = [0; LONG_HEADER];
        header[..LENGTH].copy_from_slice(&(body.len() as u32).to_le_bytes());
        header[LENGTH..][..TAG].copy_from_slice(&tag.to_le_bytes());
        let header = &header[..self.header_len(body.len())];
        if let Some(cipher) = &mut self.wire.cipher {
            // Each record has a cost, so a short frame is only one.
            let (short, long) = body.split_at(if body.len() < LONG_FRAME { body.len() } else { 0 });
            cipher.encrypt(&[header, short].concat(), &mut self.outbox)?;
            cipher.encrypt(long, &mut self.outbox)?;
            return self.flush().map(drop);
        }
        let mut written = 0;
        if self.outbox.is_empty() {
            written = attempt(|| self.stream().write_vectored(&[IoSlice::new(header), IoSlice::new(body)]))?
                .unwrap_or(0);
            self.moved += written as u64;
        }
        self.outbox.extend_from_slice(&header[written.min(header.len())..]);
        self.outbox.extend_from_slice(&body[written.saturating_sub(header.len())..]);
        self.flush().map(drop)
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Returns whether everything has been written.
    pub(super) fn flush(&mut self) -> io::Result<bool> {
        while self.sent < self.outbox.len() {
            let Some(count) = attempt(|| self.wire.stream.get_mut().write(&self.outbox[self.sent..]))? else {
                return Ok(false);
            };
            self.sent += count;
            self.moved += count as u64;
        }
        self.outbox.clear();
        self.sent = 0;
        Ok(true)
    }

    /// Gives `sink` the next frame, if all of it has come.
    pub(super) fn recv(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let Some(len) = self.next_len()? else { return Ok(false) };
        let (tag, start) =
            (bytemuck::pod_read_unaligned(&self.header[LENGTH..][..TAG]), self.header_len(len));
        let may_place = self.placing || self.received == start;
        let body = match sink.place(tag).filter(|place| may_place && place.len() == len) {
            Some(place) => {
                self.placing = true;
                place
            }
            None if self.placing => return Ok(false),
            None => {
                self.body.resize(len, 0);
                &mut self.body
            }
        };
        if !read_rest(&mut self.wire, body, start, &mut self.received, &mut self.moved)? {
            return Ok(false);
        }
        self.received = 0;
        let placed = std::mem::take(&mut self.placing);
        sink.take(tag, if placed { Incoming::Placed(len) } else { Incoming::Owned(&mut self.body) });
        Ok(true)
    }

    /// The next frame, if all of it has come.
    pub(super) fn recv_vec(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut frame = WholeMessage::default();
        Ok(self.recv(&mut frame)?.then_some(frame.bytes))
    }

    fn next_len(&mut self) -> io::Result<Option<usize>> {
        if !self.read_header(LENGTH)? {
            return Ok(None);
        }
        let (len, limit) =
            (u32::from_le_bytes(std::array::from_fn(|at| self.header[at])) as usize, self.limit);
        if len > limit {
            let message = format!("a frame of {len} bytes is over the limit of {limit}");
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        Ok(self.read_header(self.header_len(len))?.then_some(len))
    }

    fn read_header(&mut self, end: usize) -> io::Result<bool> {
        read_rest(&mut self.wire, &mut self.header[..end], 0, &mut self.received, &mut self.moved)
    }
}

/// Reads what has come of `part`, which begins at `start` in its frame. Returns whether that is all of it.
fn read_rest(
    stream: &mut impl Read,
    part: &mut [u8],
    start: usize,
    received: &mut usize,
    moved: &mut u64,
) -> io::Result<bool> {
    while *received < start + part.len() {
        let Some(count) = attempt(|| stream.read(&mut part[*received - start..]))? else { return Ok(false) };
        *received += count;
        *moved += count as u64;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::{super::message::Message, *};

    /// Moves `step` bytes at a time, and would block on every other call.
    struct Trickle {
        bytes: VecDeque<u8>,
        step: usize,
        stalled: bool,
    }

    impl Trickle {
        fn allowance(&mut self, wanted: usize) -> io::Result<usize> {
            self.stalled = !self.stalled;
            if self.stalled { Err(ErrorKind::WouldBlock.into()) } else { Ok(wanted.min(self.step)) }
        }
    }

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.allowance(buffer.len())?;
            self.bytes.read(&mut buffer[..count])
        }
    }

    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = self.allowance(bytes.len())?;
            self.bytes.write(&bytes[..count])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn drain(framed: &mut Framed<Trickle>) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| framed.recv_vec().ok()).flatten().collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn arbitrary_bytes_neither_panic_nor_allocate_much(bytes in vec(prop_oneof![3 => Just(0u8), 2 => 0u8..10, 1 => any::<u8>()], 0..400), step in 1usize..50) {
            let mut framed = Framed::new(Trickle { bytes: bytes.clone().into(), step, stalled: false }, 256);
            let prefixed = [&Message::Busy.encode()[..13], &bytes].concat();
            for frame in drain(&mut framed).iter().chain([&prefixed]) {
                if let Ok(message) = Message::decode(frame) {
                    prop_assert_eq!(Message::decode(&message.encode()).unwrap(), message);
                }
            }
            prop_assert!(framed.body.capacity() <= 512);
        }

        #[test]
        fn frames_survive_any_fragmentation(frames in vec(vec(any::<u8>(), 0..60), 0..6), step in 1usize..50) {
            let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step, stalled: false }, 60);
            frames.iter().for_each(|frame| framed.send(0, frame).unwrap());
            while !framed.flush().unwrap() {}
            prop_assert_eq!(drain(&mut framed), frames);
        }
    }

    /// What a caller has sent, as its listener is about to read it.
    fn encrypted(frames: &[Vec<u8>], step: usize) -> Framed<Trickle> {
        let builder = || snow::Builder::new("Noise_NN_25519_AESGCM_SHA256".parse().unwrap());
        let (mut ends, mut message) =
            ([builder().build_initiator(), builder().build_responder()].map(Result::unwrap), [0; 99]);
        for from in 0..2 {
            let len = ends[from].write_message(&[], &mut message).unwrap();
            ends[1 - from].read_message(&message[..len], &mut []).unwrap();
        }
        let [mut caller, mut listener] = ends.map(|end| {
            let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step, stalled: false }, 1 << 20);
            framed.encrypt_with(Cipher::new(end.into_transport_mode().unwrap()));
            framed
        });
        frames.iter().for_each(|frame| caller.send(0, frame).unwrap());
        while !caller.flush().unwrap() {}
        listener.stream().bytes = caller.stream().bytes.clone();
        listener
    }

    #[test]
    fn encrypted_frames_of_any_length_survive_any_fragmentation() {
        let frames = [0, 1, LONG_FRAME - 1, LONG_FRAME, 65_519, 65_520, 200_000, 3]
            .map(|len| (0..len).map(|at| (at % 251) as u8).collect::<Vec<_>>());
        for step in [7, 5000, 1 << 20] {
            let mut framed = encrypted(&frames, step);
            assert!(
                !framed.stream().bytes.make_contiguous().windows(8).any(|bytes| bytes == &frames[2][..8])
            );
            assert_eq!(drain(&mut framed), frames);
        }
    }

    #[test]
    fn any_changed_byte_is_an_error_at_once_and_for_good() {
        let frames = [vec![1; 20], vec![2; 30]];
        let first_len = encrypted(&frames[..1], 99).stream().bytes.len();
        for at in 0..encrypted(&frames, 99).stream().bytes.len() {
            let mut framed = encrypted(&frames, 99);
            framed.stream().bytes[at] ^= 0x80;
            assert_eq!(drain(&mut framed), frames[..usize::from(at >= first_len)]);
            assert_eq!(framed.recv_vec().unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }

    /// Has a place for frames of tag 5.
    struct Place(Vec<u8>);

    impl Sink for Place {
        fn place(&mut self, tag: u64) -> Option<&mut [u8]> {
            (tag == 5).then_some(&mut self.0)
        }

        fn take(&mut self, tag: u64, message: Incoming<'_>) {
            assert!(tag == 5 && matches!(message, Incoming::Placed(len) if len == self.0.len()));
        }
    }

    #[test]
    fn a_frame_that_has_begun_to_land_in_place_goes_to_no_other_sink() {
        for (len, step) in [(LONG_FRAME - 1, 3), (LONG_FRAME, 3), (LONG_FRAME, 255), (3 * LONG_FRAME, 10_000)]
        {
            let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step, stalled: false }, len);
            framed.tagged = true;
            let frame: Vec<_> = (0..len).map(|at| (at % 251) as u8).collect();
            (0..2).for_each(|_| framed.send(5, &frame).unwrap());
            while !framed.flush().unwrap() {}
            let mut place = Place(vec![0; len]);
            while !framed.recv(&mut place).unwrap() {
                assert!(!framed.placing || framed.recv_vec().unwrap().is_none());
            }
            assert_eq!([vec![place.0], drain(&mut framed)].concat(), [frame.clone(), frame]);
        }
    }

    #[test]
    fn a_data_frame_is_its_length_its_tag_and_its_body() {
        let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step: 99, stalled: false }, 9);
        framed.tagged = true;
        framed.send(0x0201, b"abc").unwrap();
        while !framed.flush().unwrap() {}
        assert_eq!(framed.stream().bytes, b"\x03\0\0\0\x01\x02\0\0\0\0\0\0abc");
    }
}
