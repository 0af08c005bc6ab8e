//! Length-prefixed frames on a stream that never blocks.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};

const LENGTH: usize = 4;

/// The header of a long frame is padded to this. Linux puts a frame at the start of a page, and large
/// buffers start 0 or 16 bytes into one. AMD's Zen 3 copies several times slower between page offsets that
/// differ by less than 32 bytes.
const LONG_HEADER: usize = 256;
const LONG_FRAME: usize = 8 << 10;

fn header_len(frame_len: usize) -> usize {
    if frame_len < LONG_FRAME { LENGTH } else { LONG_HEADER }
}

pub(super) struct Framed<S = mio::net::TcpStream> {
    /// A short frame takes one read. The body of a long one goes past this buffer.
    stream: BufReader<S>,
    /// The longest frame that may arrive; checked before allocating.
    pub limit: usize,
    header: [u8; LONG_HEADER],
    body: Vec<u8>,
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
        let stream = BufReader::new(stream);
        Self {
            stream,
            limit,
            header: [0; LONG_HEADER],
            body: Vec::new(),
            received: 0,
            outbox: Vec::new(),
            sent: 0,
            moved: 0,
            awaits_room: false,
        }
    }

    pub(super) fn stream(&mut self) -> &mut S {
        self.stream.get_mut()
    }

    /// Writes a frame straight from `body`, and keeps a copy only of what the stream did not take.
    pub(super) fn send(&mut self, body: &[u8]) -> io::Result<()> {
        let header = &mut [0; LONG_HEADER][..header_len(body.len())];
        header[..LENGTH].copy_from_slice(&(body.len() as u32).to_le_bytes());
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
            let Some(count) = attempt(|| self.stream.get_mut().write(&self.outbox[self.sent..]))? else {
                return Ok(false);
            };
            self.sent += count;
            self.moved += count as u64;
        }
        self.outbox.clear();
        self.sent = 0;
        Ok(true)
    }

    /// Swaps the next frame into `frame`, if all of it has come.
    pub(super) fn recv(&mut self, frame: &mut Vec<u8>) -> io::Result<bool> {
        let Some(len) = self.next_len()? else { return Ok(false) };
        let mut body = std::mem::take(&mut self.body);
        body.resize(len, 0);
        let complete = self.recv_into(&mut body)?.is_some();
        self.body = if complete { std::mem::replace(frame, body) } else { body };
        Ok(complete)
    }

    /// Reads what has come of the next frame into `body`, and returns its length once that is all. A frame
    /// of another length than `body` stays unread.
    pub(super) fn recv_into(&mut self, body: &mut [u8]) -> io::Result<Option<usize>> {
        let len = self.next_len()?;
        if len != Some(body.len()) {
            return Ok(len);
        }
        let start = header_len(body.len());
        if !read_rest(&mut self.stream, body, start, &mut self.received, &mut self.moved)? {
            return Ok(None);
        }
        self.received = 0;
        Ok(len)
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
        Ok(self.read_header(header_len(len))?.then_some(len))
    }

    fn read_header(&mut self, end: usize) -> io::Result<bool> {
        read_rest(&mut self.stream, &mut self.header[..end], 0, &mut self.received, &mut self.moved)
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
        let (mut frames, mut frame) = (Vec::new(), Vec::new());
        while let Ok(complete) = framed.recv(&mut frame) {
            frames.extend(complete.then(|| frame.clone()));
        }
        frames
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn arbitrary_bytes_neither_panic_nor_allocate_much(bytes in vec(prop_oneof![3 => Just(0u8), 2 => 0u8..10, 1 => any::<u8>()], 0..400), step in 1usize..50) {
            let mut framed = Framed::new(Trickle { bytes: bytes.clone().into(), step, stalled: false }, 256);
            for frame in drain(&mut framed).iter().chain([&bytes]) {
                if let Ok(message) = Message::decode(frame) {
                    prop_assert_eq!(Message::decode(&message.encode()).unwrap(), message);
                }
            }
            prop_assert!(framed.body.capacity() <= 512);
        }

        #[test]
        fn frames_survive_any_fragmentation(frames in vec(vec(any::<u8>(), 0..60), 0..6), step in 1usize..50) {
            let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step, stalled: false }, 60);
            frames.iter().for_each(|frame| framed.send(frame).unwrap());
            while !framed.flush().unwrap() {}
            prop_assert_eq!(drain(&mut framed), frames);
        }
    }

    #[test]
    fn long_frames_land_in_place_in_any_fragments() {
        for (len, step) in [(LONG_FRAME - 1, 3), (LONG_FRAME, 3), (LONG_FRAME, 255), (3 * LONG_FRAME, 10_000)]
        {
            let mut framed = Framed::new(Trickle { bytes: VecDeque::new(), step, stalled: false }, len);
            let frame: Vec<_> = (0..len).map(|at| (at % 251) as u8).collect();
            (0..2).for_each(|_| framed.send(&frame).unwrap());
            while !framed.flush().unwrap() {}
            let mut receive = |place: &mut [u8]| (0..len).find_map(|_| framed.recv_into(place).unwrap());
            let (mut short, mut place) = ([7; 5], vec![0; len]);
            assert_eq!((receive(&mut short), short), (Some(len), [7; 5]));
            assert_eq!(receive(&mut place), Some(len));
            assert_eq!([vec![place], drain(&mut framed)].concat(), [frame.clone(), frame]);
        }
    }
}
