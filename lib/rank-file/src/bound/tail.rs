//! The bytes of a tail: generations, each a snapshot and the chunks that came after it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::snapshot::Snapshot;
use crate::chunk::{ChunkHeader, FileHeader, MAX_PAYLOAD, SNAPSHOT, decompress};
use crate::decode::Scratch;

/// A generation overwrites older ones, whose remains must not pass as its chunks.
pub(super) fn salt(file: &FileHeader, generation: u32) -> u32 {
    file.salt() ^ generation.wrapping_add(1)
}

pub(super) fn snapshot_chunk(file: &FileHeader, generation: u32, snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(snapshot)?;
    if json.len() > MAX_PAYLOAD {
        return Err(io::Error::other("it has too many call sites and open requests to sum"));
    }
    let mut chunk = vec![0; ChunkHeader::BYTES];
    chunk.extend(zstd::bulk::compress(&json, 1)?);
    ChunkHeader { kind: SNAPSHOT, sequence: generation, ..ChunkHeader::default() }
        .seal(file.salt(), &mut chunk);
    Ok(chunk)
}

/// The sound chunk at the start of `bytes`, as its header and payload, and the bytes after it.
fn split_chunk(bytes: &[u8], salt: u32) -> Option<(ChunkHeader, &[u8], &[u8])> {
    let header = ChunkHeader::parse(bytes, salt)?;
    let (payload, rest) = bytes[ChunkHeader::BYTES..].split_at_checked(header.payload_bytes as usize)?;
    header.matches(payload).then_some((header, payload, rest))
}

/// The latest whole snapshot in the tail at `offset`, with the chunks after it taken in but not summed.
pub(crate) fn read(path: &Path, offset: u64, file: &FileHeader) -> Option<Snapshot> {
    let mut reader = File::open(path).ok()?;
    reader.seek(SeekFrom::Start(offset)).ok()?;
    let mut bytes = Vec::new();
    reader.take(MAX_PAYLOAD as u64).read_to_end(&mut bytes).ok()?;

    let (header, payload, mut rest) = (0..bytes.len())
        .filter_map(|at| split_chunk(&bytes[at..], file.salt()))
        .filter(|(header, ..)| header.kind == SNAPSHOT)
        .max_by_key(|(header, ..)| header.sequence)?;
    let mut snapshot = serde_json::from_slice(&decompress(payload)?).ok().filter(Snapshot::is_valid)?;
    let mut scratch = Scratch::default();
    while let Some((chunk, payload, after)) = split_chunk(rest, salt(file, header.sequence)) {
        snapshot.take_in(&chunk, payload, &mut scratch);
        rest = after;
    }
    Some(snapshot)
}
