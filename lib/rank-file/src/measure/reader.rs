//! Reads a rank's measurements, from its file and from the ring that a kill left.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::batch::{Batch, read_payload};
use super::kinds::{Measurement, Source};
use super::lasting::Lasting;
use super::ring;
use crate::chunk::{ChunkHeader, FileHeader};
use crate::run::RankPaths;
use crate::version_1;

/// What a rank measured, and where in its file the measurements are.
#[derive(Clone, Default)]
pub struct Measurements {
    /// In the order of their definition.
    pub sources: Vec<Source>,
    file: Option<(Arc<Path>, u32)>,
    chunk_offsets: Vec<u64>,
    ring_position: u64,
    /// What the tail of a bounded file has kept.
    lasting: Lasting,
    /// When samples end, in a bounded file.
    until_ns: Option<u64>,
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

    pub(crate) fn add_tail(&mut self, lasting: Lasting, from_ns: u64) {
        self.ring_position = self.ring_position.max(lasting.ring_position);
        (self.lasting, self.until_ns) = (lasting, Some(from_ns));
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
                if self.until_ns.is_some_and(|until_ns| sample.at_ns >= until_ns) {
                    return;
                }
                sample.thread = version_1::sampled_thread(sample.thread, self.last_calling_thread);
            }
            visit(measurement);
        };
        let damage = self.file.as_ref().and_then(|(path, salt)| {
            let file = File::open(path).ok();
            let mut read = |offset| read_payload(&load(file.as_ref()?, offset, *salt)?, &mut visit);
            let lost = self.chunk_offsets.iter().filter(|&&offset| read(offset).is_none()).count();
            (lost > 0).then(|| format!("{} is damaged: some of its measurements are lost.", path.display()))
        });
        self.lasting.read(&mut visit);
        self.salvaged.read(&mut visit);
        damage
    }
}

fn load(file: &File, offset: u64, salt: u32) -> Option<Vec<u8>> {
    let mut bytes = vec![0; ChunkHeader::BYTES];
    file.read_exact_at(&mut bytes, offset).ok()?;
    let header = ChunkHeader::parse(&bytes, salt)?;
    bytes.resize(header.payload_bytes as usize, 0);
    file.read_exact_at(&mut bytes, offset + ChunkHeader::BYTES as u64).ok()?;
    header.matches(&bytes).then_some(bytes)
}
