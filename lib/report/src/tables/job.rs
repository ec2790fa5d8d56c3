//! Tables of the job, its ranks and its hosts.

use rankfold_profile::RankState;

use crate::queries::main_causes;
use crate::report::Report;
use crate::table::Table;

pub fn findings(report: &Report) -> Table {
    Table::of("Findings", report.stalls.iter().chain(&report.findings))
        .text("kind", |found| found.kind.to_string())
        .share("share", |found| found.stake_ns.map(|stake| report.share(stake)))
        .time("at stake", |found| found.stake_ns.map(|stake| report.per_rank(stake)))
        .text("ranks", |found| found.ranks.to_string())
        .location(|found| found.location.clone())
        .text("finding", |found| found.headline.clone())
        .only_in_csv()
        .text("evidence", |found| found.evidence.join(" "))
        .only_in_csv()
        .text("next step", |found| found.next_step.clone())
        .only_in_csv()
        .caption("The time at stake is the most that a fix could take off the run.")
}

pub fn efficiency(report: &Report) -> Table {
    Table::of("Efficiency", report.efficiencies().into_iter().chain(report.hybrid_efficiencies()))
        .text("measure", |efficiency| efficiency.name.to_owned())
        .share("value", |efficiency| efficiency.value)
        .text("meaning", |efficiency| efficiency.meaning.to_owned())
        .not_in_csv()
        .caption("80% or more counts as acceptable.")
}

pub fn ranks(report: &Report) -> Table {
    let state = |state| match state {
        RankState::Finished => "finished",
        RankState::Unfinished => "unfinished",
        RankState::Missing => "missing",
    };
    // A missing rank's zeros would read as measurements.
    let known = |state, figure: u64| (state != RankState::Missing).then_some(figure);
    Table::of("Ranks", &report.profile.ranks)
        .label("rank", |rank| rank.rank)
        .text("host", |rank| rank.host.clone())
        .text("state", |rank| state(rank.state).to_owned())
        .count("calls", |rank| known(rank.state, rank.calls))
        .time("computing", |rank| known(rank.state, rank.useful_ns))
        .time("in MPI", |rank| known(rank.state, rank.mpi_ns))
        .time("waiting", |rank| known(rank.state, rank.wait_ns))
        .time("caused", |rank| known(rank.state, rank.caused_ns))
        .text("waits for", |rank| main_causes(&rank.waited_for).to_string())
        .caption("Waiting is part of the time in MPI. Caused is the time that others waited for this rank.")
}

pub fn hosts(report: &Report) -> Table {
    let mean = |summed: u64, ranks: usize| summed / ranks.max(1) as u64;
    Table::of("Hosts", &report.profile.hosts)
        .text("host", |host| host.name.clone())
        .text("ranks", |host| host.ranks.to_string())
        .count("calls", |host| host.calls)
        .time("computing", |host| mean(host.useful_ns, host.ranks.len()))
        .time("in MPI", |host| mean(host.mpi_ns, host.ranks.len()))
        .time("waiting", |host| mean(host.wait_ns, host.ranks.len()))
        .bytes("sent", |host| host.bytes_sent)
        .bytes("received", |host| host.bytes_received)
        .caption("Times are means over the host's ranks.")
}

pub fn notes(report: &Report) -> Table {
    Table::of("Notes", report.caveats()).text("note", String::clone).caption("")
}
