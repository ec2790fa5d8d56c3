//! `trace.pftrace`. Each worker encodes and compresses its own tracks; worker 0 writes the blocks.

mod bars;
mod blocks;
mod heading;
mod layout;
mod measured;
mod sequence;
mod slices;

#[allow(clippy::all, dead_code)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/perfetto.rs"));
}

use rankfold_fold::timeline::Band;
use rankfold_fold::{Error, Fold, Team};

use self::blocks::Blocks;
use self::layout::{Layout, thread_name};
use self::sequence::Sequence;

/// About the most that worker 0 receives at a time.
const BYTES_PER_SWAP: usize = 8 << 20;

/// Takes the timeline out of `fold` and gives its bytes to `write`, on worker 0.
pub fn write_trace(
    team: &mut Team<'_>,
    fold: &mut Fold,
    ranks: u32,
    mut write: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut timeline = std::mem::take(&mut fold.timeline);
    let own_threads = timeline.ranks.iter().map(measured::thread_ids).max().unwrap_or(0);
    let threads = team.all_reduce(own_threads, |most, own| *most = own.max(*most))?;
    let mut layout = Layout::new(ranks, threads, team.worker(), team.workers());
    let mut blocks = Blocks::default();
    if let Some(profile) = &fold.profile {
        heading::write_heading(profile, &timeline, fold.wall.start, &mut layout, &mut blocks);
    }
    for counter in &timeline.counters {
        let track = layout.counter(counter, &mut blocks);
        Sequence::open(track, fold.wall.start, &mut blocks).counter(counter);
    }
    measured::write_plots(&timeline.plots, fold.wall.start, &mut layout, &mut blocks);
    let mut shown = std::mem::take(&mut timeline.ranks).into_iter();
    let mut is_anyone_busy = true;
    while is_anyone_busy {
        while blocks.finished_bytes() <= BYTES_PER_SWAP / team.workers()
            && let Some(mut rank) = shown.next()
        {
            for (thread, track) in (0..).zip(&mut rank.threads).filter(|(_, track)| !track.is_empty()) {
                let id = layout.thread(rank.rank, thread, &mut blocks);
                let mut sequence = Sequence::open(id, fold.wall.start, &mut blocks);
                slices::write_track(&mut sequence, track, &fold.sites, &timeline.communicators);
                for (band, drawn) in Band::ALL.into_iter().zip(std::mem::take(&mut track.bars)) {
                    for row in bars::rows(band, drawn) {
                        let id = layout.beneath(
                            id,
                            format!("{} {}", thread_name(rank.rank, thread), bars::title(band)),
                            &mut blocks,
                        );
                        bars::write_row(&mut Sequence::open(id, fold.wall.start, &mut blocks), &row, fold);
                    }
                }
            }
            measured::write_samples(&rank, &fold.stacks, fold.wall.start, &mut layout, &mut blocks);
        }
        let mut outgoing = team.empty_parts();
        outgoing[0] = blocks.take();
        team.swap(outgoing)?.iter().try_for_each(|part| write(part))?;
        is_anyone_busy = team.all_reduce(shown.len() > 0, |any, own| *any |= own)?;
    }
    Ok(())
}
