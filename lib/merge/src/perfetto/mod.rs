//! `trace.pftrace`. Each worker encodes and compresses its own tracks; worker 0 writes the blocks.

mod blocks;
mod heading;
mod layout;
mod measured;
mod proto;
mod sequence;
mod slices;
mod spans;

use rankfold_fold::timeline::RankTracks;
use rankfold_fold::{Definitions, Error, Fold, Team, Track};

use self::blocks::Blocks;
use self::layout::{Layout, track_name};
use self::sequence::Sequence;

/// About the most that worker 0 receives at a time.
const BYTES_PER_SWAP: usize = 8 << 20;

/// Takes the timeline out of `fold` and gives its bytes to `write`, on worker 0.
pub fn write_trace(
    team: &mut Team<'_>,
    fold: &mut Fold,
    mut write: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut timeline = std::mem::take(&mut fold.timeline);
    let (definitions, origin_ns) = (&fold.definitions, fold.definitions.job.wall.start);
    let thread_ids = |rank: &RankTracks| measured::thread_ids(rank, definitions.rank(rank.rank));
    let own_threads = timeline.ranks.iter().map(thread_ids).max().unwrap_or(0);
    let threads = team.all_reduce(own_threads, |most, own| *most = own.max(*most))?;
    let mut layout = Layout::new(definitions.job.roster.ranks(), threads, team.worker(), team.workers());
    let mut blocks = Blocks::default();
    if let Some(profile) = &fold.profile {
        heading::write_heading(profile, &timeline, origin_ns, &mut layout, &mut blocks);
    }
    for counter in &timeline.counters {
        let track = layout.counter(counter, &mut blocks);
        Sequence::open(track, origin_ns, &mut blocks).counter(counter);
    }
    measured::write_plots(&timeline.plots, origin_ns, &mut layout, &mut blocks);
    let mut shown = std::mem::take(&mut timeline.ranks).into_iter();
    let mut is_anyone_busy = true;
    while is_anyone_busy {
        while blocks.finished_bytes() <= BYTES_PER_SWAP / team.workers()
            && let Some(mut rank) = shown.next()
        {
            write_rank(&mut rank, definitions, &mut layout, &mut blocks);
        }
        let mut outgoing = team.empty_parts();
        outgoing[0] = blocks.take();
        team.swap(outgoing)?.iter().try_for_each(|part| write(part))?;
        is_anyone_busy = team.all_reduce(shown.len() > 0, |any, own| *any |= own)?;
    }
    Ok(())
}

fn write_rank(shown: &mut RankTracks, definitions: &Definitions, layout: &mut Layout, blocks: &mut Blocks) {
    let (rank, origin_ns) = (definitions.rank(shown.rank), definitions.job.wall.start);
    for (number, track) in (0..).zip(&mut shown.tracks).filter(|(_, track)| !track.is_empty()) {
        let name = track_name(rank.number, rank.track(number));
        let (id, _) = layout.thread(rank.number, number, name.clone(), blocks);
        // A queue has no calls, so its first spans take their place.
        let mut unused = matches!(rank.track(number), Track::Queue(_)).then_some(id);
        if unused.is_none() {
            slices::write_track(&mut Sequence::open(id, origin_ns, blocks), track, rank, definitions);
        }
        for row in std::mem::take(&mut track.rows) {
            let title = format!("{name} {}", row.kind.category().row);
            for nested in spans::nested_tracks(row) {
                let id = unused.take().unwrap_or_else(|| layout.beneath(id, title.clone(), blocks));
                spans::write(&mut Sequence::open(id, origin_ns, blocks), &nested, rank, definitions);
            }
        }
    }
    measured::write_samples(shown, rank, &definitions.stacks, origin_ns, layout, blocks);
}
