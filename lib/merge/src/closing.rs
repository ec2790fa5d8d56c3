//! The few lines that end a fold.

use rankfold_profile::text::{counted, duration, percent, printable, shell_argument};
use rankfold_profile::{Note, NoteKind, RankState};
use rankfold_rank_file::run::{PROFILE_FILE, TRACE_FILE};

use crate::Folded;

/// More notes than this would bury the lines that say what to do next.
const SHOWN_NOTES: usize = 8;

impl Folded {
    /// Lines for stderr, each ended: the share of time in MPI, where the files are, what to type next.
    pub fn closing_lines(&self) -> String {
        let (profile, job) = (&self.profile, &self.profile.job);
        let mpi_ns: u64 = profile.ranks.iter().map(|rank| rank.mpi_ns).sum();
        let useful_ns: u64 = profile.ranks.iter().map(|rank| rank.useful_ns).sum();
        let (ranks, length) = (counted(job.ranks.into(), "rank"), duration(job.wall_ns));
        let next = format!("rankfold-report {}", shell_argument(&self.directory));
        let has_mpi = !profile.notes.iter().any(|note| note.kind == NoteKind::NoMpi);
        let mut lines = vec![if has_mpi {
            let (calls, share) = (counted(job.calls, "call"), percent(mpi_ns, mpi_ns + useful_ns));
            format!("{ranks} made {calls} in {length}; {share} of their time was in MPI.")
        } else {
            format!(
                "{ranks} of {} ran for {length}. No MPI call was seen: it makes none, or has MPI linked in \
                 statically. Next: {next}",
                printable(&job.program)
            )
        }];
        if self.is_earlier_profile {
            lines.push(format!(
                "The earlier {PROFILE_FILE} knows more than can be read from the run now, so it stays. \
                 To get the new one too, choose another place with rankfold-merge -o."
            ));
        }
        let unfinished = profile.ranks.iter().filter(|rank| rank.state == RankState::Unfinished).count();
        if unfinished > 0 {
            let ended = if has_mpi { "ended before MPI_Finalize returned" } else { "ended by a signal" };
            let state = if job.running { "still running" } else { ended };
            lines.push(format!("{} {state}.", counted(unfinished as u64, "rank")));
        }
        // Without MPI, the first line has said what the note on that would.
        let is_shown = |note: &&Note| !matches!(note.kind, NoteKind::Cut | NoteKind::NoMpi);
        let notes: Vec<_> = profile.notes.iter().filter(is_shown).collect();
        lines.extend(notes.iter().take(SHOWN_NOTES).map(|note| printable(&note.text)));
        if notes.len() > SHOWN_NOTES {
            lines.push(format!(
                "{PROFILE_FILE} has {}.",
                counted((notes.len() - SHOWN_NOTES) as u64, "more note")
            ));
        }
        if self.summarised_calls > 0 {
            lines.push(format!(
                "The timeline shows {} as summaries. For full detail of a part, use rankfold-merge with \
                 --from, --to or --ranks.",
                counted(self.summarised_calls, "short call"),
            ));
        }
        if let Some(ranks) = &self.first_ranks {
            lines.push(format!(
                "The timeline shows only {}. For others, use rankfold-merge --ranks.",
                ranks.phrase()
            ));
        }
        let path = |name| printable(&self.directory.join(name).to_string_lossy());
        if has_mpi {
            lines.push(format!("Timeline: {} (open it at ui.perfetto.dev)", path(TRACE_FILE)));
            lines.push(format!("Profile:  {}", path(PROFILE_FILE)));
            lines.push(format!("Next:     {next}"));
        }
        lines.iter().map(|line| format!("rankfold: {line}\n")).collect()
    }
}
