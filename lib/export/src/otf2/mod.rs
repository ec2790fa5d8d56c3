//! An OTF2 archive for Vampir, ViTE and Scalasca, written by the OTF2 library itself.

mod archive;
mod definitions;
mod events;
mod library;
mod meaning;

use std::collections::BTreeSet;

use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_profile::text::{count, counted};

use self::archive::Archive;
use self::definitions::{Definitions, location};
use self::events::Translator;
use self::library::Library;
use crate::event::{Event, Lane, What};
use crate::thread_log::{Sieve, ThreadLog};
use crate::{CREATOR, Exported, Format, Task};

const NAME: &str = "traces";
/// A rank that spins for a minute makes a billion polls, and each would take some 30 bytes.
const MOST_POLLS: u64 = 50_000_000;

pub const FORMAT: Format = Format {
    name: "otf2",
    about: "A directory with an OTF2 trace, for Vampir, ViTE and Scalasca",
    takes_selection: false,
    product: Product {
        name: "otf2 export",
        option: "-o",
        default_name: "otf2",
        layout: Layout::Directory {
            holds: is_of_archive,
            anchor: Some("traces.otf2"),
            signature: Signature::Head(CREATOR),
        },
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

/// OTF2 has each end of a message, and leaves matching and waits to its readers.
#[derive(Default)]
struct Visits {
    polls: u64,
    has_asides: bool,
}

impl Sieve for Visits {
    fn keeps(&mut self, _: Lane, event: &Event) -> bool {
        match event.what {
            What::Polls { calls, .. } => self.polls = self.polls.saturating_add(calls),
            What::Message { .. } | What::Wait { .. } => return false,
            What::Aside { .. } | What::Sample { .. } => {
                self.has_asides = true;
                return false;
            }
            _ => {}
        }
        true
    }
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (library, mut sieve) = (Library::load()?, Visits::default());
    let (spill, job) = ThreadLog::fill(task, target, &mut sieve)?;
    let mut translator = Translator::new(Definitions::new(&job), sieve.polls <= MOST_POLLS);
    let mut remarks = Vec::new();
    if sieve.has_asides {
        remarks.push("Samples, OpenMP states, ranges and moments are left out; parquet has them.".to_owned());
    }
    if sieve.polls > MOST_POLLS {
        let polls = count(sieve.polls);
        remarks.push(format!("The job made {polls} fruitless polls, so each run of them is one visit."));
    }

    let path = target.write_directory(|directory| {
        let mut archive = Archive::create(&library, directory, NAME, task.run.ranks)?;
        // Communicators name a rank by its first thread, even if that has no events.
        let firsts = (0..task.run.ranks).map(|rank| Lane { rank, thread: 0 });
        for lane in firsts.chain(spill.lanes()).collect::<BTreeSet<_>>() {
            let events = archive.write_location(location(lane), |out| {
                spill.read(task, lane, |event, acts| translator.write(out, event, acts))
            })?;
            translator.definitions.locations.push((lane, events));
        }
        if translator.left_out > 0 {
            let ends = counted(translator.left_out, "message end");
            remarks.push(format!(
                "Left out {ends} whose peer is unknown or whose communicator reaches another world."
            ));
        }
        let (about, notes) = (&job.profile.job, job.profile.notes.iter().map(|note| &note.text));
        let description: Vec<_> =
            [&about.program].into_iter().chain(notes).chain(&remarks).cloned().collect();
        let messages = &job.profile.messages;
        let loose_ends = messages.unmatched_sends + messages.unmatched_receives + messages.cut_by_pause;
        let is_complete = about.complete && loose_ends + translator.left_out == 0;
        archive.finish(
            &format!("{CREATOR} {}", env!("CARGO_PKG_VERSION")),
            &description.join("\n"),
            &[("OTF2::MPI_COMMUNICATION_COMPLETE", is_complete)],
            |out| translator.definitions.write(out),
        )
    })?;
    Ok(Exported { path: Some(path), profile: job.profile, remarks })
}
