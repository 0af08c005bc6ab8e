//! Encrypted records on a stream that never blocks.
//!
//! A record is two Noise messages: its length, and then its bytes. A length that anyone could change would leave
//! the reader waiting for bytes that never come.

use std::io::{self, ErrorKind, Read};

use snow::TransportState;

/// What Noise adds to a message.
const MAC_BYTES: usize = 16;

/// The most that Noise puts in one message.
const RECORD_BYTES: usize = u16::MAX as usize - MAC_BYTES;

pub(super) struct Cipher {
    noise: TransportState,
    /// The message that is arriving, and how much of it has.
    message: Vec<u8>,
    received: usize,
    /// The length of the current record, once that has come.
    record_len: Option<usize>,
    /// A record that was longer than the read that asked for it, and how much of it has been given out.
    plain: Vec<u8>,
    given: usize,
}

impl Cipher {
    pub(super) fn new(noise: TransportState) -> Self {
        Self { noise, message: Vec::new(), received: 0, record_len: None, plain: Vec::new(), given: 0 }
    }

    /// Appends the records of `bytes` to `outbox`.
    pub(super) fn encrypt(&mut self, bytes: &[u8], outbox: &mut Vec<u8>) -> io::Result<()> {
        for record in bytes.chunks(RECORD_BYTES) {
            for part in [&(record.len() as u16).to_le_bytes(), record] {
                let start = outbox.len();
                outbox.resize(start + part.len() + MAC_BYTES, 0);
                self.noise.write_message(part, &mut outbox[start..]).map_err(io::Error::other)?;
            }
        }
        Ok(())
    }

    /// As [`Read::read`], for what the records in `stream` hold. After a changed byte, every call fails.
    pub(super) fn read(&mut self, stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
        while self.given == self.plain.len() {
            let len = self.record_len.unwrap_or(size_of::<u16>());
            self.message.resize(self.message.len().max(len + MAC_BYTES), 0);
            let message = &mut self.message[..len + MAC_BYTES];
            while self.received < message.len() {
                match stream.read(&mut message[self.received..])? {
                    0 => return Ok(0),
                    count => self.received += count,
                }
            }
            let mut decrypt = |plain: &mut [u8]| {
                self.noise
                    .read_message(message, plain)
                    .map(|_| self.received = 0)
                    .map_err(|_| io::Error::new(ErrorKind::InvalidData, "a message was changed on its way"))
            };
            if self.record_len.is_none() {
                let mut length = [0; 2];
                decrypt(&mut length)?;
                self.record_len = Some(u16::from_le_bytes(length).into());
            } else if let Some(plain) = buffer.get_mut(..len) {
                decrypt(plain)?;
                self.record_len = None;
                return Ok(len);
            } else {
                // Nothing may be given out of it unless it is good.
                self.plain.resize(len, 0);
                self.given = len;
                decrypt(&mut self.plain)?;
                (self.record_len, self.given) = (None, 0);
            }
        }
        let count = (&self.plain[self.given..]).read(buffer)?;
        self.given += count;
        Ok(count)
    }
}
