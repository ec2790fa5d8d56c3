//! Measurements as chunks: their words as varints, compressed if that pays.

use std::io;

use integer_encoding::VarInt;

use super::kinds::Measurement;
use crate::chunk::{ChunkHeader, FileHeader, MEASUREMENTS, decompress};

/// A shorter payload is stored as it is.
const SHORTEST_COMPRESSED: usize = 512;

/// Measurements on their way into one chunk.
#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    last_ns: u64,
    /// The ring's samples before this are in this chunk or an earlier one.
    pub(super) ring_position: u64,
}

impl Batch {
    pub fn push(&mut self, measurement: &Measurement<'_>) {
        let ([label, at_ns], rest) = measurement.words();
        let since_ns = at_ns.wrapping_sub(std::mem::replace(&mut self.last_ns, at_ns));
        for word in [rest.len() as u64, label, since_ns].iter().chain(rest) {
            let mut bytes = [0; 10];
            let length = (*word as i64).encode_var(&mut bytes);
            self.bytes.extend_from_slice(&bytes[..length]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn read(&self, visit: &mut impl FnMut(Measurement<'_>)) {
        unpack(&self.bytes, visit);
    }

    pub fn chunk(&self, file: &FileHeader) -> io::Result<Vec<u8>> {
        let is_compressed = self.bytes.len() >= SHORTEST_COMPRESSED;
        let mut chunk = vec![0; ChunkHeader::BYTES];
        chunk.push(is_compressed.into());
        chunk.extend(if is_compressed { zstd::bulk::compress(&self.bytes, 1)? } else { self.bytes.clone() });
        ChunkHeader { kind: MEASUREMENTS, calls: self.ring_position, ..ChunkHeader::default() }
            .seal(file.salt(), &mut chunk);
        Ok(chunk)
    }
}

/// Shows `visit` each measurement in a chunk's payload. `None` if it is damaged.
pub(super) fn read_payload(payload: &[u8], visit: &mut impl FnMut(Measurement<'_>)) -> Option<()> {
    match payload.split_first()? {
        (0, plain) => unpack(plain, visit),
        (_, packed) => unpack(&decompress(packed)?, visit),
    }
}

fn unpack(mut bytes: &[u8], visit: &mut impl FnMut(Measurement<'_>)) -> Option<()> {
    let take = |bytes: &mut &[u8]| {
        let (word, length) = i64::decode_var(bytes)?;
        *bytes = &bytes[length..];
        Some(word as u64)
    };
    let (mut words, mut at_ns) = (Vec::new(), 0u64);
    while !bytes.is_empty() {
        let length = Some(take(&mut bytes)?).filter(|&length| length <= u16::MAX.into())?;
        words.clear();
        for _ in 0..length + 2 {
            words.push(take(&mut bytes)?);
        }
        at_ns = at_ns.wrapping_add(words[1]);
        words[1] = at_ns;
        visit(Measurement::from_words(&words)?);
    }
    Some(())
}
