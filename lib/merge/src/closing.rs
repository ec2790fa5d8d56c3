//! The few lines that end a fold.

use rankfold_profile::text::{counted, duration, percent, printable, shell_argument};
use rankfold_profile::{NoteKind, RankState};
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
        let mut lines = vec![format!(
            "{} made {} in {}; {} of their time was in MPI.",
            counted(job.ranks.into(), "rank"),
            counted(job.calls, "call"),
            duration(job.wall_ns),
            percent(mpi_ns, mpi_ns + useful_ns),
        )];
        let unfinished = profile.ranks.iter().filter(|rank| rank.state == RankState::Unfinished).count();
        if unfinished > 0 {
            let state = if job.running { "still running" } else { "ended before MPI_Finalize returned" };
            lines.push(format!("{} {state}.", counted(unfinished as u64, "rank")));
        }
        let notes: Vec<_> = profile.notes.iter().filter(|note| note.kind != NoteKind::Cut).collect();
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
        lines.push(format!("Timeline: {} (open it at ui.perfetto.dev)", path(TRACE_FILE)));
        lines.push(format!("Profile:  {}", path(PROFILE_FILE)));
        lines.push(format!("Next:     rankfold-report {}", shell_argument(&self.directory)));
        lines.iter().map(|line| format!("rankfold: {line}\n")).collect()
    }
}
