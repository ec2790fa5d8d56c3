//! The framing of a rank file: one header, then chunks that can each be found and checked alone.

use std::io::{ErrorKind, Read};
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use crate::{Error, FORMAT_VERSION, MAX_RANKS};

const _: () = assert!(cfg!(target_endian = "little"), "files hold little-endian structs");

/// Tells one run from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct RunId(pub u64);

/// The checksum of a header's bytes, which end with the place for it.
fn header_crc(header: &impl Pod) -> u32 {
    let bytes = bytemuck::bytes_of(header);
    crc32fast::hash(&bytes[..bytes.len() - 4])
}

/// Opens both a rank file and its live files. The layout holds for every version to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct FileHeader {
    magic: [u8; 8],
    pub version: u32,
    pub rank: u32,
    pub run: RunId,
    /// Size of `MPI_COMM_WORLD`.
    pub ranks: u32,
    crc: u32,
}

impl FileHeader {
    const MAGIC: [u8; 8] = *b"RANKFOLD";

    pub fn new(run: RunId, rank: u32, ranks: u32) -> Self {
        Self::of_version(FORMAT_VERSION, run, rank, ranks)
    }

    pub fn of_version(version: u32, run: RunId, rank: u32, ranks: u32) -> Self {
        let header = Self { magic: Self::MAGIC, version, rank, run, ranks, crc: 0 };
        Self { crc: header_crc(&header), ..header }
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    pub(crate) fn checked(self, path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        if self.magic != Self::MAGIC || self.crc != header_crc(&self) || self.rank >= self.ranks {
            Err(Error::NotARankFile(path))
        } else if self.version > FORMAT_VERSION {
            Err(Error::NewerVersion { path, version: self.version })
        } else if self.ranks > MAX_RANKS {
            Err(Error::TooManyRanks { path, ranks: self.ranks })
        } else {
            Ok(self)
        }
    }

    /// Mixed into each chunk's checksum, so that a chunk of another file never passes as ours.
    pub(crate) fn salt(&self) -> u32 {
        self.crc
    }
}

pub(crate) fn read_header(file: &mut impl Read, path: &Path) -> Result<FileHeader, Error> {
    let mut header = FileHeader::zeroed();
    match file.read_exact(bytemuck::bytes_of_mut(&mut header)) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(Error::NotARankFile(path.to_owned())),
        read => read.map_err(Error::io(path)).and_then(|()| header.checked(path)),
    }
}

pub(crate) const CHUNK_MAGIC: [u8; 4] = *b"\xF0RKC";
/// No payload is larger, packed or unpacked.
pub(crate) const MAX_PAYLOAD: usize = 64 << 20;

pub(crate) const DEFINITION: u8 = 0;
pub(crate) const RECORDS: u8 = 1;
pub(crate) const MEASUREMENTS: u8 = 2;
pub(crate) const SNAPSHOT: u8 = 3;

/// The chunk's first record belongs to a call that began in the chunk before.
pub(crate) const CONTINUES: u8 = 1;
/// Some record of the chunk prepares a persistent request, or gives one a new handle.
pub(crate) const PREPARES: u8 = 2;

/// The contents of a payload that is one zstd frame.
pub(crate) fn decompress(frame: &[u8]) -> Option<Vec<u8>> {
    let length = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
    zstd::bulk::decompress(frame, (length as usize).min(MAX_PAYLOAD)).ok()
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ChunkHeader {
    pub magic: [u8; 4],
    pub kind: u8,
    pub flags: u8,
    pub thread: u16,
    /// Counts the thread's chunks from zero. For a snapshot, its generation.
    pub sequence: u32,
    pub payload_bytes: u32,
    /// Counted calls that end here. For measurements, how far they have emptied the ring of samples.
    pub calls: u64,
    /// Entry of the first call that ends here, and exit of the last.
    pub first_ns: u64,
    pub last_ns: u64,
    pub payload_crc: u32,
    pub crc: u32,
}

impl ChunkHeader {
    pub const BYTES: usize = size_of::<Self>();

    /// Completes this header for the payload that follows it in `chunk`, and puts it in front.
    pub fn seal(mut self, salt: u32, chunk: &mut [u8]) {
        let (front, payload) = chunk.split_at_mut(Self::BYTES);
        self.magic = CHUNK_MAGIC;
        self.payload_bytes = payload.len() as u32;
        self.payload_crc = crc32fast::hash(payload);
        self.crc = header_crc(&self) ^ salt;
        front.copy_from_slice(bytemuck::bytes_of(&self));
    }

    pub fn parse(bytes: &[u8], salt: u32) -> Option<Self> {
        let header: Self = bytemuck::pod_read_unaligned(bytes.get(..Self::BYTES)?);
        let sound = header.magic == CHUNK_MAGIC
            && header.crc == header_crc(&header) ^ salt
            && header.payload_bytes as usize <= MAX_PAYLOAD
            && header.first_ns <= header.last_ns
            && header.last_ns <= crate::MAX_TIME_NS;
        sound.then_some(header)
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.payload_crc
    }

    pub fn chunk_bytes(&self) -> u64 {
        Self::BYTES as u64 + u64::from(self.payload_bytes)
    }
}
