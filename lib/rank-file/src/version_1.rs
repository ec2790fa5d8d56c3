//! Translates what format 1 stored into the model of format 2, so that no other crate sees a difference.

use crate::mark::{Label, Mark};
use crate::record::{Domain, Mode, Shape};

const MODE: u8 = 0b111;
/// Format 1 had no domains, and told marks from calls by this mode.
const MODE_OF_MARKS: u8 = 4;
const MORE: u8 = 1 << 3;
const HIDDEN: u8 = 1 << 4;

/// In the order of the numbers that they had in place of a function's.
const MARKS: [Mark; 17] = {
    use Mark::*;
    [
        Begin, End, EndIfOpen, RangeBegin, RangeEnd, Moment, Fork, Join, Work, Wait, Resume, LockWait, Open,
        Close, Read, Write, Sync,
    ]
};

/// `None` for flags that format 1 did not have.
pub(crate) fn shape(stored: Shape) -> Option<Shape> {
    let blank = match stored.flags & !(MORE | HIDDEN) {
        // Readers skip a mark that they do not know, so it must stay one.
        MODE_OF_MARKS => MARKS
            .get(usize::from(stored.id))
            .map_or(Shape::in_domain(Domain::Process, u16::MAX, 0), |mark| mark.shape(Label::NONE, 0)),
        mode if mode <= MODE => Shape::new(stored.id, 0).doing(stored.op(), Mode::from_repr(mode)?),
        _ => return None,
    };
    let blank = blank.hidden_if(stored.flags & HIDDEN != 0);
    let Shape { id, flags, .. } = if stored.flags & MORE != 0 { blank.with_more() } else { blank };
    Some(Shape { id, flags, ..stored })
}

/// Format 1 numbered sampled threads apart from those that made calls, and the two agreed only on the
/// main thread. The others get numbers above `last_calling`, so that none is taken for another.
pub(crate) fn sampled_thread(stored: u32, last_calling: u32) -> u32 {
    if stored == 0 { 0 } else { stored.saturating_add(last_calling) }
}
