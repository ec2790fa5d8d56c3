//! An OTF2 archive for Vampir, ViTE and Scalasca, written by the OTF2 library itself.

mod archive;
mod callbacks;
mod comms;
mod definitions;
mod library;
mod meaning;
mod records;
mod visits;
mod writers;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use rankfold_files::{Layout, Signature, Target};
use rankfold_fold::CommunicatorId;
use rankfold_profile::text::{count, counted};

use self::archive::Archive;
use self::comms::{Comm, CommKey, CommTable, UsedComms};
use self::definitions::{Definitions, location};
use self::library::Library;
use self::visits::VisitSink;
use crate::format::{CREATOR, Exported, Format};
use crate::task::Task;
use crate::track_log::{Chunk, Track, TrackLog};

const NAME: &str = "traces";
/// A rank that spins for a minute makes a billion polls, and each would take some 30 bytes.
const MOST_POLLS: u64 = 50_000_000;

pub const FORMAT: Format = Format {
    name: "otf2",
    about: "A directory with an OTF2 trace, for Vampir, ViTE and Scalasca",
    takes_selection: false,
    default_name: "otf2",
    layout: Layout::Directory {
        holds: is_of_archive,
        anchor: Some("traces.otf2"),
        signature: Signature::Head(CREATOR),
    },
    write,
};

fn is_of_archive(path: &str) -> bool {
    let is_of_location = |name: &str| {
        name.rsplit_once('.')
            .is_some_and(|(id, kind)| id.parse::<u64>().is_ok() && matches!(kind, "evt" | "def"))
    };
    path.strip_prefix(NAME).is_some_and(|rest| {
        matches!(rest, "" | ".otf2" | ".def") || rest.strip_prefix('/').is_some_and(is_of_location)
    })
}

/// A sentence for each thing that the archive will not hold.
fn remarks(polls: u64, left_out_kinds: BTreeSet<&str>, left_out_ends: u64) -> Vec<String> {
    let remarks = [
        (!left_out_kinds.is_empty()).then(|| {
            format!(
                "These are left out, but parquet has them: {}.",
                Vec::from_iter(left_out_kinds).join(", ")
            )
        }),
        (polls > MOST_POLLS).then(|| {
            format!("The job made {} fruitless polls, so each run of them is one visit.", count(polls))
        }),
        (left_out_ends > 0).then(|| {
            let ends = counted(left_out_ends, "message end");
            format!("Left out {ends} whose peer is unknown or whose communicator reaches another world.")
        }),
    ];
    remarks.into_iter().flatten().collect()
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let library = Library::load()?;
    let scratch = target.staging_directory();
    let (sinks, run) =
        task.fold(|| VisitSink::new(TrackLog::new(target, task.ranks), UsedComms::new(&scratch)))?;
    let polls = sinks.iter().map(|sink| sink.polls).fold(0, u64::saturating_add);
    let left_out_ends = sinks.iter().map(|sink| sink.left_out_ends).sum();
    let remarks =
        remarks(polls, sinks.iter().flat_map(|sink| sink.left_out_kinds.clone()).collect(), left_out_ends);
    let (logs, mut used): (Vec<_>, Vec<_>) = sinks.into_iter().map(|sink| (sink.log, sink.comms)).unzip();
    // Readers expect `MPI_COMM_WORLD` even where no record refers to it.
    if let Some((_, rank)) = run.ranks().next() {
        used[0].add(Comm {
            key: CommKey::WORLD,
            rank: rank.number,
            communicator: CommunicatorId::WORLD,
            window: None,
        });
    }
    let definitions =
        Definitions::new(&run, CommTable::new(&scratch, used).with_context(|| target.cannot_write())?);

    // Communicators name a rank by its first thread, even if that has no events.
    let chunks = Chunk::all(logs.iter());
    let mut tracks =
        BTreeMap::from_iter((0..task.ranks).map(|rank| (Track { rank, number: 0 }, &chunks[..0])));
    tracks.extend(chunks.chunk_by(|a, b| a.track == b.track).map(|same| (same[0].track, same)));

    let (job, messages) = (&run.profile.job, &run.profile.messages);
    let notes = run.profile.notes.iter().map(|note| &note.text);
    let description: Vec<_> = [&job.program].into_iter().chain(notes).chain(&remarks).cloned().collect();
    let loose_ends =
        messages.unmatched_sends + messages.unmatched_receives + messages.cut_by_pause + left_out_ends;
    let path = target.write_directory(|directory| {
        let (archive, mut locations) = (Archive::create(&library, directory, NAME, task.ranks)?, Vec::new());
        let write_track = |&(track, chunks): &(Track, &[Chunk<'_>])| {
            let events = archive.write_location(location(track), |out| {
                records::write(out, &definitions, run.rank(track.rank), chunks, polls <= MOST_POLLS)
            })?;
            Ok((track, events))
        };
        task.in_parallel(&Vec::from_iter(tracks), write_track, |written| {
            locations.push(written);
            Ok(())
        })?;
        archive.finish(
            &format!("{CREATOR} {}", env!("CARGO_PKG_VERSION")),
            &description.join("\n"),
            &[("OTF2::MPI_COMMUNICATION_COMPLETE", job.complete && loose_ends == 0)],
            |out| definitions.write(out, &locations),
        )
    })?;
    drop(definitions);
    Ok(Exported { path: Some(path), profile: run.profile, remarks })
}
