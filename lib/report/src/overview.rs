//! The sentences that open every report.

use rankfold_profile::text::{count, counted, duration};
use rankfold_profile::{NoteKind, RankGpu, RankState};

use crate::figures::{percent, ratio, total};
use crate::finding::{ACCEPTABLE_EFFICIENCY, SHORTEST_JUDGED_NS};
use crate::report::Report;
use crate::stall;

/// What is said in place of findings.
pub enum Verdict {
    Healthy(String),
    Undecided(String),
}

/// One of the POP model's efficiencies.
pub struct Efficiency {
    pub name: &'static str,
    pub value: f64,
    pub meaning: &'static str,
}

impl Report<'_> {
    pub(crate) fn program(&self) -> &str {
        if self.profile.job.program.is_empty() { "MPI job" } else { &self.profile.job.program }
    }

    /// "4 ranks on 1 host, 2.10 s, 1,200 MPI calls"
    pub(crate) fn extent(&self) -> String {
        let job = &self.profile.job;
        format!(
            "{} on {}, {}, {}",
            counted(job.ranks.into(), "rank"),
            counted(self.profile.hosts.len() as u64, "host"),
            duration(job.wall_ns),
            counted(job.calls, "MPI call")
        )
    }

    /// How the measured time divides, unless there is none.
    pub(crate) fn time_split(&self) -> Option<String> {
        let mpi_ns = total(self.profile.ranks.iter().map(|rank| rank.mpi_ns));
        let waited_ns = total(self.profile.ranks.iter().map(|rank| rank.wait_ns.min(rank.mpi_ns)));
        let until =
            if self.has_unfinished_ranks() { "after MPI_Init" } else { "from MPI_Init to MPI_Finalize" };
        let at_least = if self.profile.job.detailed_ns.is_some() { "at least " } else { "" };
        (self.whole_ns() > 0 && !self.is_without_mpi()).then(|| {
            format!(
                "Of the {} {until}, {} is in MPI; {at_least}{} is waiting for other ranks.",
                duration(self.profile.job.measured_ns),
                percent(self.share(mpi_ns)),
                percent(self.share(waited_ns)),
            )
        })
    }

    /// How the measured time divides on the ranks that used a GPU.
    pub(crate) fn gpu_split(&self) -> Option<String> {
        let ranks = &self.profile.gpu.as_ref()?.ranks;
        let whole_ns = self.profile.job.measured_ns.saturating_mul(ranks.len() as u64);
        let share = |part: fn(&RankGpu) -> u64| percent(ratio(total(ranks.iter().map(part)), whole_ns));
        Some(format!(
            "GPUs are busy for {} of the run. Ranks wait for them for {} and launch work for {}, which count as computing.",
            share(|rank| rank.busy_ns),
            share(|rank| rank.wait_ns),
            share(|rank| rank.launch_ns)
        ))
    }

    /// Empty where there is no time to rate, or a hang fills it.
    pub(crate) fn efficiencies(&self) -> Vec<Efficiency> {
        if self.whole_ns() == 0 || stall::fills_the_run(self) {
            return Vec::new();
        }
        let measured = self.profile.efficiency;
        let efficiency = |name, value, meaning| Efficiency { name, value, meaning };
        let mut efficiencies = vec![
            efficiency(
                "parallel efficiency",
                measured.parallel,
                "The share of all ranks' time spent computing.",
            ),
            efficiency("load balance", measured.load_balance, "Mean computing time over the busiest rank's."),
            efficiency(
                "communication",
                measured.communication,
                "The share of the run that the busiest rank computes.",
            ),
        ];
        if let Some(ideal_ns) = self.ideal_ns() {
            let transfer = ratio(ideal_ns, self.profile.job.measured_ns);
            let serialisation = if ideal_ns == 0 { 1.0 } else { ratio(self.busiest_ns(), ideal_ns) };
            efficiencies.push(efficiency(
                "serialisation",
                serialisation,
                "Communication efficiency on a network that costs nothing.",
            ));
            efficiencies.push(efficiency(
                "transfer",
                transfer,
                "The run's length on that network, over its real length.",
            ));
        }
        efficiencies
    }

    /// A product of its own, over threads rather than ranks. Empty without `--openmp`.
    pub(crate) fn hybrid_efficiencies(&self) -> Vec<Efficiency> {
        let openmp = self.profile.openmp.iter().filter(|_| !self.efficiencies().is_empty());
        let efficiencies = openmp.flat_map(|openmp| {
            [
                (
                    "hybrid efficiency",
                    openmp.hybrid_efficiency,
                    "The share of all threads' time spent computing.",
                ),
                ("MPI", openmp.mpi_efficiency, "The share of all threads' time that MPI does not take."),
                ("OpenMP", openmp.thread_efficiency, "The share of the rest in which threads compute."),
            ]
        });
        efficiencies.map(|(name, value, meaning)| Efficiency { name, value, meaning }).collect()
    }

    /// Whether the program ran for some time and never started MPI.
    fn is_without_mpi(&self) -> bool {
        let job = &self.profile.job;
        job.calls == 0 && job.mpi_library.is_empty() && job.measured_ns > 0
    }

    fn busiest_ns(&self) -> u64 {
        self.profile.ranks.iter().map(|rank| rank.useful_ns).max().unwrap_or(0)
    }

    /// The replay's length. It ends at a dead rank's last call, and that rank may have computed on.
    /// `None` for the replay of only a part of the run, which cannot be compared with the whole.
    pub(crate) fn ideal_ns(&self) -> Option<u64> {
        Some(self.critical.filter(|critical| !critical.is_cut_short)?.ideal_ns.max(self.busiest_ns()))
    }

    pub(crate) fn has_unfinished_ranks(&self) -> bool {
        self.profile.ranks.iter().any(|rank| rank.state == RankState::Unfinished)
    }

    /// That the job has not finished, if so.
    pub fn state(&self) -> Option<String> {
        let unfinished = self.profile.ranks.iter().filter(|rank| rank.state == RankState::Unfinished).count();
        match (self.profile.job.running, unfinished) {
            (true, _) => Some("The job is still running. Figures are for the run so far.".to_owned()),
            (false, 0) => None,
            (false, _) => Some(format!(
                "The job did not finish: {} of {} never completed MPI_Finalize. Figures are for what ran.",
                count(unfinished as u64),
                counted(self.profile.job.ranks.into(), "rank")
            )),
        }
    }

    /// All that makes a figure partial or uncertain.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let (job, messages) = (&self.profile.job, &self.profile.messages);
        let mut caveats: Vec<String> = self.profile.notes.iter().map(|note| note.text.clone()).collect();
        if job.complete && (messages.unmatched_sends > 0 || messages.unmatched_receives > 0) {
            caveats.push(format!(
                "{} and {} have no partner, so their waits are unknown.",
                counted(messages.unmatched_sends, "send"),
                counted(messages.unmatched_receives, "receive")
            ));
        }
        if job.measured_ns >= SHORTEST_JUDGED_NS && self.share(job.tracer_cost_ns) >= 0.05 {
            let cost = percent(self.share(job.tracer_cost_ns));
            caveats
                .push(format!("Recording itself took about {cost} of the run, because calls are so dense."));
        }
        let mut places = self.findings.iter().chain(&self.stalls).filter_map(|found| found.location.as_ref());
        if places.any(|place| place.line.is_none()) {
            caveats.push("To see source lines, build the program with -g and record it again.".to_owned());
        }
        caveats
    }

    /// What to say where there is no finding. Only a whole record of a finished job is called healthy.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let (job, efficiency) = (&self.profile.job, self.profile.efficiency.parallel);
        let computing = percent(efficiency);
        let text = match () {
            () if !self.findings.is_empty() || !self.stalls.is_empty() || stall::fills_the_run(self) => {
                return None;
            }
            () if self.profile.gpu.is_some()
                && (self.is_without_mpi() || efficiency >= ACCEPTABLE_EFFICIENCY) =>
            {
                "No loss between ranks stands out. The GPU's tables say where its time goes.".to_owned()
            }
            () if self.is_without_mpi() => {
                let next = if self.profile.sampling.is_some() {
                    "The samples say where the time goes."
                } else {
                    "To see where the time goes, record with --sample."
                };
                format!("Without MPI calls there are no waits to explain. {next}")
            }
            () if job.calls == 0 && !self.profile.notes.is_empty() => {
                "No MPI call could be read, so there is no time to explain. The notes say why.".to_owned()
            }
            () if job.calls == 0 => {
                "No MPI call returned while this job was recorded, so there is no time to \
                explain. Look at the job's own error output for why it stopped inside MPI_Init."
                    .to_owned()
            }
            () if job.measured_ns < SHORTEST_JUDGED_NS => format!(
                "The run is too short to judge: only {} passed after MPI_Init. Record a larger problem.",
                duration(job.measured_ns)
            ),
            () if efficiency < ACCEPTABLE_EFFICIENCY => format!(
                "Ranks compute for only {computing} of the run, but no one cause stands out. {}",
                self.toward_root_causes()
            ),
            () if !job.complete || self.profile.notes.iter().any(|note| note.kind == NoteKind::Gpu) => {
                format!("Nothing stands out in what was recorded: {computing} is computing.")
            }
            () => {
                let text = format!(
                    "This run is healthy: ranks compute for {computing} of it, and no loss stands out."
                );
                return Some(Verdict::Healthy(text));
            }
        };
        Some(Verdict::Undecided(text))
    }
}
