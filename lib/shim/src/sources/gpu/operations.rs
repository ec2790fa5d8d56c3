//! Stores what devices have done.
//!
//! Drivers report operations late and in any order, and they overlap. A track must be in order of time, so each
//! operation goes on the one that it follows most closely, or on a new one if it follows none.

use std::ops::Range;
use std::sync::Mutex;

use rankfold_rank_file::{DeviceOperation, Label, Mark, Shape, Tick};

use crate::locked;
use crate::recorder::{Track, clock};

/// Twice as many as the kernels that NVIDIA's devices can run at once.
const MOST_TRACKS: usize = 256;

/// Each with the end of its last record.
static TRACKS: Mutex<Vec<(Track, Tick)>> = Mutex::new(Vec::new());

/// False if there is no room for it.
fn place(tracks: &mut Vec<(Track, Tick)>, shape: Shape, Range { start, end }: Range<Tick>) -> bool {
    let closest = (0..tracks.len()).filter(|&at| tracks[at].1 <= start).max_by_key(|&at| tracks[at].1);
    let add = || {
        tracks.push(((tracks.len() < MOST_TRACKS).then(Track::new)??, start));
        Some(tracks.len() - 1)
    };
    let Some(at) = closest.or_else(add) else { return false };
    let (track, last_end) = &mut tracks[at];
    *last_end = end;
    track.writer().map(|writer| writer.buffer.commit(shape.hidden_if(writer.is_paused), start, end)).is_some()
}

/// Call this and [`count_lost`] only as work of our own.
pub fn store(operations: impl IntoIterator<Item = (DeviceOperation, Range<Tick>)>) {
    let mut tracks = locked(&TRACKS);
    let has_no_room = |(operation, time): &(DeviceOperation, Range<Tick>)| {
        !place(&mut tracks, operation.shape(), time.clone())
    };
    let lost = operations.into_iter().filter(has_no_room).count();
    drop(tracks);
    count_lost(lost as u64);
}

/// For operations that the driver dropped, or gave no times.
pub fn count_lost(operations: u64) {
    if operations > 0 {
        let mut tracks = locked(&TRACKS);
        // No earlier than some track's end, so that there is always room.
        let at = tracks.iter().map(|(_, end)| *end).min().unwrap_or_default().max(clock::now());
        let mut shape = Mark::LostOperations.shape(Label::NONE, 0);
        shape.bytes = operations;
        place(&mut tracks, shape, at..at);
    }
}
