//! Measurements as chunks: their words as varints, compressed if that pays.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use integer_encoding::VarInt;

use super::{Measurement, Source, ring};
use crate::chunk::{ChunkHeader, MAX_PAYLOAD, MEASUREMENTS};
use crate::{FileHeader, RankPaths, version_1};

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

/// What a rank measured, and where in its file the measurements are.
#[derive(Clone, Default)]
pub struct Measurements {
    /// In the order of their definition.
    pub sources: Vec<Source>,
    file: Option<(Arc<Path>, u32)>,
    chunk_offsets: Vec<u64>,
    ring_position: u64,
    /// What was still in the ring.
    salvaged: Batch,
    /// Zero, but in a file of format 1: the highest number of a thread that made calls.
    pub(crate) last_calling_thread: u32,
}

impl Measurements {
    pub(crate) fn add_chunk(&mut self, path: &Arc<Path>, salt: u32, header: &ChunkHeader, offset: u64) {
        self.file.get_or_insert_with(|| (path.clone(), salt));
        self.chunk_offsets.push(offset);
        self.ring_position = self.ring_position.max(header.calls);
    }

    /// `None` for a rank that was not sampled.
    pub fn period_ns(&self) -> Option<u64> {
        /// No sampler is slower, so that sums cannot overflow.
        const LONGEST_NS: u64 = 1_000_000_000;
        self.sources.iter().find_map(|source| match source {
            Source::Sampling { period_ns } => Some((*period_ns).clamp(1, LONGEST_NS)),
            _ => None,
        })
    }

    /// Takes in the ring of a rank that has not ended. Returns a sentence if it is damaged.
    pub(crate) fn salvage(&mut self, paths: &RankPaths, file: &FileHeader) -> Option<String> {
        let path = self.period_ns().map(|_| paths.directory.join(crate::run::ring_file_name(paths.rank)))?;
        // Where files cannot be mapped there is none, and the rank's calls are said to be partial too.
        let salvaged = path.exists().then(|| ring::salvage(&path, file, self.ring_position))?;
        let damage =
            salvaged.is_none().then(|| format!("{} is damaged: its samples are lost.", path.display()));
        self.salvaged = salvaged.unwrap_or_default();
        damage
    }

    /// Shows `visit` each measurement, holding one chunk at a time. Returns a sentence if some are lost.
    pub fn read(&self, mut visit: impl FnMut(Measurement<'_>)) -> Option<String> {
        let mut visit = |mut measurement: Measurement<'_>| {
            if let Measurement::Sample(sample) = &mut measurement {
                sample.thread = version_1::sampled_thread(sample.thread, self.last_calling_thread);
            }
            visit(measurement);
        };
        let damage = self.file.as_ref().and_then(|(path, salt)| {
            let file = File::open(path).ok();
            let mut read = |offset| unpack(&load(file.as_ref()?, offset, *salt)?, &mut visit);
            let lost = self.chunk_offsets.iter().filter(|&&offset| read(offset).is_none()).count();
            (lost > 0).then(|| format!("{} is damaged: some of its measurements are lost.", path.display()))
        });
        unpack(&self.salvaged.bytes, &mut visit);
        damage
    }
}

fn load(file: &File, offset: u64, salt: u32) -> Option<Vec<u8>> {
    let mut bytes = vec![0; ChunkHeader::BYTES];
    file.read_exact_at(&mut bytes, offset).ok()?;
    let header = ChunkHeader::parse(&bytes, salt)?;
    bytes.resize(header.payload_bytes as usize, 0);
    file.read_exact_at(&mut bytes, offset + ChunkHeader::BYTES as u64).ok()?;
    match bytes.split_first().filter(|_| header.matches(&bytes))? {
        (0, plain) => Some(plain.to_vec()),
        (_, packed) => {
            let length = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
            zstd::bulk::decompress(packed, (length as usize).min(MAX_PAYLOAD)).ok()
        }
    }
}
