//! Gathers packets into compressed blocks, each of which may stand anywhere after those before it.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::message;

use super::proto::TracePacket;

/// Perfetto takes no packet of 512 KB, even if it did not shrink.
const BLOCK_BYTES: usize = 256 << 10;
/// A file is a `Trace` message, whose one field repeats.
const PACKET_FIELD: u32 = 1;

#[derive(Default)]
pub struct Blocks {
    open: Vec<u8>,
    finished: Vec<u8>,
}

impl Blocks {
    pub fn add(&mut self, packet: &TracePacket) {
        message::encode(PACKET_FIELD, packet, &mut self.open);
        if self.open.len() >= BLOCK_BYTES {
            self.finish_block();
        }
    }

    fn finish_block(&mut self) {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        let compressed = encoder.write_all(&self.open).and_then(|()| encoder.finish());
        let compressed_packets = Some(compressed.expect("writing to memory cannot fail"));
        message::encode(
            PACKET_FIELD,
            &TracePacket { compressed_packets, ..TracePacket::default() },
            &mut self.finished,
        );
        self.open.clear();
    }

    pub fn finished_bytes(&self) -> usize {
        self.finished.len()
    }

    /// The bytes of all packets so far.
    pub fn take(&mut self) -> Vec<u8> {
        if !self.open.is_empty() {
            self.finish_block();
        }
        std::mem::take(&mut self.finished)
    }
}
