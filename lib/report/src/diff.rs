//! What changed from a baseline run. Times are means per rank, so rank counts may differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use rankfold_profile::text::{duration, shell_argument};
use rankfold_profile::{Location, Profile, RankProfile};

use crate::figures::{percent, ratio, total};
use crate::places::{self, call_at};
use crate::queries::is_start_or_end;
use crate::report::Report;
use crate::table::{Builder, Cell, Table, Unit};
use crate::terminal::{PLAIN, STRONG, WARNING, paragraph};

const SCREEN_ROWS: usize = 12;

pub struct Diff<'a> {
    pub before: &'a Report<'a>,
    pub after: &'a Report<'a>,
}

/// A call site, or a stretch between two, in both runs.
#[derive(Default)]
struct Change {
    what: String,
    time_ns: [Option<u64>; 2],
    count: [Option<u64>; 2],
}

fn difference([before, after]: [Option<u64>; 2]) -> i128 {
    i128::from(after.unwrap_or(0)) - i128::from(before.unwrap_or(0))
}

type Call<'a> = (&'a str, &'a Location);

/// Gives the baseline's call sites their places in the newer build, where edits have moved them.
///
/// Calls of one MPI function from one caller pair up in order if there are as many in both runs.
/// Otherwise they pair by line. Directories are ignored: CI builds in a new one each time.
fn moved_sites<'a>(before: &'a Profile, after: &'a Profile) -> BTreeMap<Call<'a>, &'a Location> {
    let by_caller = |profile: &'a Profile| {
        let mut groups: BTreeMap<_, BTreeSet<&Location>> = BTreeMap::new();
        for site in &profile.call_sites {
            groups.entry((site.function.as_str(), &site.location.caller)).or_default().insert(&site.location);
        }
        groups
    };
    let newer = by_caller(after);
    let mut moved = BTreeMap::new();
    for (key @ (function, _), old) in by_caller(before) {
        let Some(new) = newer.get(&key) else { continue };
        let by_line: BTreeMap<String, &Location> = new.iter().map(|place| (place.short(), *place)).collect();
        if old.len() == new.len() {
            moved.extend(old.iter().zip(new).map(|(old, new)| ((function, *old), *new)));
        } else {
            moved.extend(old.iter().filter_map(|old| Some(((function, *old), *by_line.get(&old.short())?))));
        }
    }
    moved
}

impl<R> Builder<R> {
    fn before_and_after(self, get: impl Fn(&R) -> [Option<u64>; 2]) -> Self {
        self.time("before", |row| get(row)[0]).time("after", |row| get(row)[1]).column(
            "change",
            Unit::Nanoseconds,
            |row| Cell::Change(difference(get(row))),
        )
    }
}

impl Diff<'_> {
    fn both<T>(&self, get: impl Fn(&Report) -> T) -> [T; 2] {
        [self.before, self.after].map(get)
    }

    /// By what fraction the measured time grew. Negative if it shrank.
    fn growth(&self) -> f64 {
        let [before, after] = self.both(|report| report.profile.job.measured_ns);
        (after as f64 - before as f64) / before.max(1) as f64
    }

    /// Why the run fails a check that it is at most `limit`, a fraction, longer than the baseline.
    pub fn failure(&self, limit: f64) -> Option<String> {
        // A killed job is shorter, and would pass.
        if let Some(partial) = self.partial_runs().next() {
            return Some(format!("The check fails: {partial} Record it again."));
        }
        (self.growth() > limit).then(|| {
            let [growth, limit] = [self.growth(), limit].map(|fraction| 100.0 * fraction);
            format!("The check fails: the run takes {growth:.2}% longer than the baseline, past the limit of {limit:.2}%.")
        })
    }

    fn partial_runs(&self) -> impl Iterator<Item = String> {
        let partial = [self.before, self.after].into_iter().filter(|report| !report.profile.job.complete);
        partial
            .map(|report| format!("{} is not a whole record of a finished job.", shell_argument(report.run)))
    }

    pub(crate) fn headline(&self) -> String {
        let [before, after] = self.both(|report| report.profile.job.measured_ns);
        let how = match self.growth() {
            growth if growth.abs() < 0.005 => "takes as long as".to_owned(),
            growth @ 1.0.. => format!("takes {:.1} times as long as", 1.0 + growth),
            growth @ 0.0.. => format!("takes {} longer than", percent(growth)),
            growth => format!("takes {} less time than", percent(-growth)),
        };
        let [old, new] = self.both(|report| shell_argument(report.run));
        format!(
            "{new} {how} {old}: {} against {}, from MPI_Init to MPI_Finalize.",
            duration(after),
            duration(before)
        )
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        let [old_ranks, new_ranks] = self.both(|report| u64::from(report.profile.job.ranks));
        let [before, after] = self.both(|report| report.profile.job.measured_ns);
        let mut remarks = Vec::new();
        if old_ranks != new_ranks {
            let speed = ratio(before, after);
            remarks.push(format!(
                "From {old_ranks} to {new_ranks} ranks, scaling efficiency is {} if the problem stayed the same, \
                 or {} if it grew with the ranks.",
                percent(speed * ratio(old_ranks, new_ranks)),
                percent(speed)
            ));
        }
        if let [Some(old), Some(new)] =
            self.both(|report| report.efficiencies().first().map(|efficiency| percent(efficiency.value)))
        {
            remarks.push(format!("Parallel efficiency was {old} and is {new}."));
        }
        remarks
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.partial_runs().collect();
        if self.before.program() != self.after.program() {
            warnings.push(format!(
                "The programs differ: {} before, {} after.",
                self.before.program(),
                self.after.program()
            ));
        }
        warnings
    }

    pub(crate) fn totals(&self) -> Table {
        let mean = |figure: fn(&RankProfile) -> u64| {
            self.both(|report| Some(report.per_rank(total(report.profile.ranks.iter().map(figure)))))
        };
        let rows = [
            ("computing", mean(|rank| rank.useful_ns)),
            ("in MPI", mean(|rank| rank.mpi_ns)),
            ("waiting there", mean(|rank| rank.wait_ns)),
        ];
        Table::of("Mean time of a rank", rows)
            .text("time", |(name, _)| (*name).to_owned())
            .before_and_after(|(_, times)| *times)
            .caption("")
    }

    /// Every call site and stretch of computation, by the size of its change.
    pub fn changes(&self) -> Table {
        let moved = moved_sites(self.before.profile, self.after.profile);
        let mut changes: BTreeMap<(Call, Option<Call>), Change> = BTreeMap::new();
        // The newer run comes last, so rows bear its line numbers.
        for (side, report) in [self.before, self.after].into_iter().enumerate() {
            let key = |call @ (function, place)| match moved.get(&call).filter(|_| side == 0) {
                Some(new_place) => (function, *new_place),
                None => (function, place),
            };
            let mut add = |key, what, mean_ns, count| {
                let change = changes.entry(key).or_default();
                (change.what, change.time_ns[side], change.count[side]) = (what, Some(mean_ns), Some(count));
            };
            for site in report.profile.call_sites.iter().filter(|site| !is_start_or_end(&site.function)) {
                let what = call_at(&site.function, &site.location);
                add((key((&site.function, &site.location)), None), what, site.time_ns.mean, site.calls);
            }
            for stretch in &report.profile.computation {
                let [from, to] =
                    [&stretch.after, &stretch.before].map(|end| key((&end.function, &end.location)));
                let what = format!("computing {}", places::stretch(&stretch.after, &stretch.before));
                add((from, Some(to)), what, stretch.time_ns.mean, stretch.count);
            }
        }
        let mut changes: Vec<Change> = changes.into_values().collect();
        changes.sort_by_key(|change| Reverse(difference(change.time_ns).abs()));
        Table::of("Largest changes", changes)
            .text("where", |change| change.what.clone())
            .before_and_after(|change| change.time_ns)
            .count("count before", |change| change.count[0])
            .only_in_csv()
            .count("count after", |change| change.count[1])
            .only_in_csv()
            .column("count change", Unit::Count, |change| Cell::Change(difference(change.count)))
            .caption(
                "Times are means per rank; counts are over all ranks. A blank means that the run has no such call, \
                 or that the stretch is not among its longest.",
            )
    }

    /// The regions of either run, by the size of their change.
    pub(crate) fn regions(&self) -> Table {
        let mut times: BTreeMap<&str, [Option<u64>; 2]> = BTreeMap::new();
        for (side, report) in [self.before, self.after].into_iter().enumerate() {
            for region in &report.profile.regions {
                times.entry(&region.name).or_default()[side] = Some(region.time_ns.mean);
            }
        }
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_by_key(|(_, times)| Reverse(difference(*times).abs()));
        Table::of("Changes by region", times)
            .text("region", |(name, _)| (*name).to_owned())
            .before_and_after(|(_, times)| *times)
            .caption("Times are means per rank, and include inner regions.")
    }

    pub fn write_screen(&self, out: &mut dyn Write) -> io::Result<()> {
        paragraph(out, STRONG, "", &self.headline())?;
        self.warnings().iter().try_for_each(|warning| paragraph(out, WARNING, "", warning))?;
        self.remarks().iter().try_for_each(|remark| paragraph(out, PLAIN, "", remark))?;
        for table in [self.totals(), self.changes()] {
            writeln!(out)?;
            table.write_text(out, SCREEN_ROWS, ": --table changes")?;
        }
        let regions = self.regions();
        if regions.rows() > 0 {
            writeln!(out)?;
            regions.write_text(out, SCREEN_ROWS, "")?;
        }
        Ok(())
    }
}
