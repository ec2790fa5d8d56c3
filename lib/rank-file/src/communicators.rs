//! A rank's definitions of communicators, windows and files.
//!
//! A program may make millions, so only the first few stay in memory. The rest are read again from the file,
//! a batch at a time, as a reader comes to them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::chunk::{ChunkHeader, DEFINITION, FileHeader};
use crate::definition::{Communicator, Definition};

const BATCH: usize = 256;

#[derive(Clone, Default)]
pub struct Communicators {
    /// The first batch, and then those of a bounded file's tail.
    kept: Vec<Communicator>,
    /// Stretches of `file` that hold whole chunks, among them all other definitions.
    stretches: Vec<Range<u64>>,
    file: Option<(Arc<Path>, FileHeader)>,
}

/// How far [`Communicators`] have been read.
#[derive(Default)]
pub struct CommunicatorCursor {
    kept: usize,
    stretch: usize,
    offset: u64,
    batch: VecDeque<Communicator>,
}

/// Where a definition lies in its file.
pub(crate) struct Place<'a> {
    pub file: (&'a Arc<Path>, &'a FileHeader),
    pub chunk: Range<u64>,
    /// From here on, the file holds nothing but whole chunks.
    pub sound_from: u64,
}

fn fits(communicator: &Communicator, ranks: u32) -> bool {
    communicator.members.fits(ranks) && communicator.remote.iter().all(|remote| remote.fits(ranks))
}

impl Communicators {
    /// `None` if it names ranks that the job does not have. One without a `place` cannot be read again.
    pub(crate) fn add(&mut self, new: Communicator, ranks: u32, place: Option<Place<'_>>) -> Option<()> {
        fits(&new, ranks).then_some(())?;
        let Some(Place { file, chunk, sound_from }) = place.filter(|_| self.kept.len() >= BATCH) else {
            self.kept.push(new);
            return Some(());
        };
        self.file.get_or_insert_with(|| (file.0.clone(), *file.1));
        match self.stretches.last_mut() {
            Some(last) if last.start >= sound_from => last.end = chunk.end,
            _ => self.stretches.push(chunk),
        }
        Some(())
    }

    /// The next definition, in the order of the file. Those that can no longer be read are left out.
    pub fn next(&self, cursor: &mut CommunicatorCursor) -> Option<Communicator> {
        if cursor.kept == BATCH {
            while cursor.batch.is_empty()
                && let Some(stretch) = self.stretches.get(cursor.stretch)
            {
                if self.read_batch(stretch, cursor).is_none() {
                    cursor.stretch += 1;
                }
            }
        }
        cursor.batch.pop_front().or_else(|| {
            cursor.kept += 1;
            self.kept.get(cursor.kept - 1).cloned()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Communicator> {
        let mut cursor = CommunicatorCursor::default();
        std::iter::from_fn(move || self.next(&mut cursor))
    }

    /// `None` once the stretch has no more.
    fn read_batch(&self, stretch: &Range<u64>, cursor: &mut CommunicatorCursor) -> Option<()> {
        let (path, expected) = self.file.as_ref()?;
        let mut file = BufReader::new(File::open(path).ok()?);
        cursor.offset = file.seek(SeekFrom::Start(cursor.offset.max(stretch.start))).ok()?;
        let (mut bytes, mut payload) = ([0; ChunkHeader::BYTES], Vec::new());
        while cursor.batch.len() < BATCH {
            (cursor.offset < stretch.end).then_some(())?;
            file.read_exact(&mut bytes).ok()?;
            let header = ChunkHeader::parse(&bytes, expected.salt())?;
            cursor.offset += header.chunk_bytes();
            if header.kind != DEFINITION {
                file.seek_relative(header.payload_bytes.into()).ok()?;
                continue;
            }
            payload.resize(header.payload_bytes as usize, 0);
            file.read_exact(&mut payload).ok()?;
            if let Ok(Definition::Communicator(found)) = serde_json::from_slice(&payload) {
                cursor
                    .batch
                    .extend((header.matches(&payload) && fits(&found, expected.ranks)).then_some(found));
            }
        }
        Some(())
    }
}
