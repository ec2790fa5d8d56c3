//! Stores a shape as its differences from the last one with the same op, which are few and repeat.

use integer_encoding::VarInt;
use strum::EnumCount;

use crate::record::{CommId, Op, Peer, Shape};

const FIELDS: usize = 8;
/// The op, the mask of fields that differ, and a varint for each.
pub(crate) const MOST_BYTES: usize = 2 + FIELDS * 10;

/// The fields of the last shape with each op.
pub(crate) struct ShapeCode([[u64; FIELDS]; Op::COUNT]);

#[inline(always)]
fn fields(shape: &Shape) -> [u64; FIELDS] {
    let kind = u64::from(shape.id) << 8 | u64::from(shape.flags);
    let (peer, tag) = (i64::from(shape.peer.0) as u64, i64::from(shape.tag) as u64);
    [shape.site, kind, shape.comm.0.into(), peer, tag, shape.bytes, shape.received, shape.handle]
}

impl ShapeCode {
    pub fn new() -> Self {
        Self([[0; FIELDS]; Op::COUNT])
    }

    /// Returns how many bytes of `into` it used.
    #[inline(always)]
    pub fn write(&mut self, shape: &Shape, into: &mut [u8; MOST_BYTES]) -> usize {
        let last = &mut self.0[shape.op() as usize];
        let (mut mask, mut length) = (0, 2);
        for (at, field) in fields(shape).into_iter().enumerate() {
            if field != last[at] {
                mask |= 1 << at;
                let difference = field.wrapping_sub(std::mem::replace(&mut last[at], field)) as i64;
                length += difference.encode_var(&mut into[length..]);
            }
        }
        (into[0], into[1]) = (shape.op() as u8, mask);
        length
    }

    /// The shape as it is stored, which may not be a valid one.
    #[inline]
    pub fn read(&mut self, column: &mut &[u8]) -> Option<Shape> {
        let (&[op, mask], mut rest) = column.split_first_chunk()?;
        let last = self.0.get_mut(usize::from(op))?;
        for (_, field) in last.iter_mut().enumerate().filter(|(at, _)| mask >> at & 1 != 0) {
            let (difference, length) = i64::decode_var(rest)?;
            (*field, rest) = (field.wrapping_add_signed(difference), &rest[length..]);
        }
        *column = rest;
        let [site, kind, comm, peer, tag, bytes, received, handle] = *last;
        let (id, flags) = ((kind >> 8) as u16, kind as u8);
        let (comm, peer, tag) = (CommId(comm as u32), Peer(peer as i32), tag as i32);
        Some(Shape { site, id, op, flags, comm, peer, tag, bytes, received, handle })
    }
}
