//! What a fold stores in the run: a window must give what a fold of the whole run gives, for far less.

use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rankfold_fold::{Event, Fold, Job, RankDefinitions, Sink, TimelineOptions};
use rankfold_rank_file::{Definition, Label, Mark, Mode, Op};
use rankfold_synth::Pattern;

use crate::script::*;

const STEPS: u64 = 90_000;
const STEP_US: u64 = 20;

/// Describes the events that touch the window, and counts all.
#[derive(Default)]
struct Describer {
    window: Range<u64>,
    described: Vec<String>,
    events: u64,
}

impl Sink for Describer {
    fn begin(&mut self, job: &Job) {
        self.window = job.window.clone();
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        self.events += 1;
        let time = match event {
            Event::Call(call, _) => call.enter_ns..call.leave_ns,
            Event::Span(span) => span.enter_ns..span.leave_ns,
            Event::InMpi(busy) => busy.time.clone(),
            Event::Message(message) => message.sent.ns..message.completed.map_or(0, |call| call.leave_ns),
            Event::Wait(wait) => wait.call.begin_ns..wait.call.leave_ns,
            _ => return,
        };
        if time.start <= self.window.end && time.end >= self.window.start {
            let text = match event {
                Event::Call(call, operations) => {
                    let operations = operations.iter().map(|own| {
                        (
                            own.stage,
                            own.origin,
                            own.request,
                            own.moved(),
                            own.sequence,
                            &rank[own.communicator].name,
                        )
                    });
                    format!("{call:?} {:?}", Vec::from_iter(operations))
                }
                Event::Span(span) => format!("{span:?} {:?}", rank[span.subject]),
                _ => format!("{event:?}"),
            };
            self.described.push(format!("{} {text}", rank.number));
        }
    }
}

/// What a fold of this window shows, how many events that took, and worker 0's result.
fn zoom(run: &Path, workers: usize, from_us: u64, to_us: u64) -> (Vec<String>, u64, Fold) {
    let options = TimelineOptions { from_ns: ns(from_us), to_ns: ns(to_us), ..TimelineOptions::default() };
    let mut sinks = Vec::from_iter(std::iter::repeat_with(Describer::default).take(workers));
    let fold = fold_with(run, &options, sinks.iter_mut().map(|sink| Some(sink as _)).collect()).remove(0);
    let events = sinks.iter().map(|sink| sink.events).sum();
    let mut described = Vec::from_iter(sinks.into_iter().flat_map(|sink| sink.described));
    described.sort();
    (described, events, fold)
}

fn stored(run: &Path) -> PathBuf {
    run.join("ranks/resolved")
}

/// Every kind of state is under way at each checkpoint: requests, wildcards, collectives, regions and long calls.
fn long_run() -> Script {
    let (mut script, end) = (Script::new(4), STEPS * STEP_US + 100);
    script.communicator(2, &[0, 1], &[]).communicator(3, &[1, 0], &[]);
    for (number, text) in (0..).zip(["whole", "phase", "step"]) {
        script.define(0, &Definition::Label { label: Label(number), text: text.to_owned() });
    }
    let region = |mark: Mark, label| [mark.shape(Label(label), 0)];
    script.call(0, 0, 0, &region(Mark::Begin, 0));
    script.call(0, 0, 1, &[send(1, 1, 16).doing(Op::Send, Mode::Prepared).handle(7)]);
    script.call(1, 0, 1, &[irecv(ANY, 1, 1)]);
    for step in 0..STEPS {
        let at = 10 + step * STEP_US;
        (step % 40_000 == 0).then(|| script.call(0, at, at, &region(Mark::Begin, 1)));
        script.call(0, at, at, &region(Mark::Begin, 2)).call(
            0,
            at + 2,
            at + 3,
            &[on_request("Start", Op::Start, 7)],
        );
        script.call(1, at, at + 1, &[irecv(ANY, 1, 2 - step % 2)]);
        script.call(1, at + 1, at + 5, &[received(1 + step % 2, 0, 1, 16)]);
        for rank in 0..2 {
            let (at, peer) = (at + 6 + u64::from(rank), 1 - rank as i32);
            let half = |op| shape("Isendrecv", op, Mode::Started).peer(peer, 2).handle(9).on(2);
            let halves = [
                half(Op::Send).with(|own| own.bytes = step),
                half(Op::PairedReceive).with(|own| own.received = 1 << 30),
            ];
            script.call(rank, at, at + 1, &halves).call(rank, at + 1, at + 3, &[done(9)]);
            script.call_on(
                rank,
                1,
                at + 3 * u64::from(rank),
                at + 9,
                &[collective("Barrier", Op::Barrier).on(3)],
            );
        }
        script.call(0, at + 12, at + 13, &[done(7)]).call(0, at + 14, at + 14, &region(Mark::End, 2));
        (step % 40_000 == 39_999).then(|| script.call(0, at + 15, at + 15, &region(Mark::End, 1)));
    }
    // Rank 2 waits through the first third of the run, and rank 3 hangs early.
    script.call(2, 5, end / 3, &[recv(2, 0, 8)]).call_on(2, 1, end / 3 - 2, end / 3 - 1, &[send(2, 0, 8)]);
    script.call(1, end, end, &[on_request("Cancel", Op::Cancel, 1)]);
    script.kill(3, 50, end, &[recv(0, 5, 0)], &[]);
    script
}

#[test]
fn a_window_has_the_events_of_a_whole_fold_at_a_part_of_its_cost() {
    let mut script = long_run();
    let (run, whole_us) = (script.finish(), STEPS * STEP_US);
    for (from_us, length_us, workers) in [(whole_us / 4, 2000, 3), (0, 500, 1), (whole_us - 900, 2000, 2)] {
        let _ = fs::remove_dir_all(stored(run));
        let (expected, all_events, whole) = zoom(run, 2, from_us, from_us + length_us);
        let (found, events, part) = zoom(run, workers, from_us, from_us + length_us);
        assert!(
            expected.len() > 300 && events < all_events * 2 / 3,
            "{events} of {all_events} from {from_us}"
        );
        let differing = expected.iter().zip(&found).find(|(expected, found)| expected != found);
        assert_eq!((differing, found.len()), (None, expected.len()), "from {from_us}");
        assert_eq!(part.profile, whole.profile);
        let means =
            |fold: &Fold| Vec::from_iter(fold.timeline.counters.iter().map(|counter| counter.means.clone()));
        assert_eq!(means(&part), means(&whole));
    }
}

#[test]
fn a_damaged_or_stale_store_is_not_used_and_is_made_anew() {
    let run = tempfile::tempdir().unwrap();
    rankfold_synth::Job::new(Pattern::Halo, 4, 0).with_calls(300_000).write(run.path()).unwrap();
    let (run, wall_us) = (run.path(), profile_on_one(run.path()).job.wall_ns / 1000);
    let late = || zoom(run, 2, wall_us - 3000, wall_us);
    let (expected, few_events, fold) = late();
    for name in ["index", "index-0", "index-end"] {
        let mut bytes = fs::read(stored(run).join(name)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        // There may be several checkpoints.
        let is_meant = |entry: &fs::DirEntry| match entry.file_name().to_str().unwrap() {
            own @ ("index" | "index-end") => own == name,
            own => own.starts_with("index-") && name == "index-0",
        };
        let files = fs::read_dir(stored(run)).unwrap().flatten().filter(is_meant);
        files.for_each(|entry| fs::write(entry.path(), &bytes).unwrap());
        let (found, events, again) = late();
        assert!(found == expected && again.profile == fold.profile && events > 2 * few_events, "{name}");
    }
    assert!(late().1 < 2 * few_events);

    let file = run.join("ranks/1.rkf");
    let mut bytes = fs::read(&file).unwrap();
    let early = bytes.len() / 4;
    bytes[early] ^= 1;
    fs::write(&file, bytes).unwrap();
    assert!(!late().2.profile.unwrap().job.complete);
}

#[test]
fn a_run_in_which_nothing_can_be_stored_still_folds() {
    let run = tempfile::tempdir().unwrap();
    let answers =
        rankfold_synth::Job::new(Pattern::Halo, 4, 0).with_calls(300_000).write(run.path()).unwrap();
    // Unlike a lack of permission, this also stops a test that runs as root.
    fs::write(stored(run.path()), "not a directory").unwrap();
    answers.assert_in(&zoom(run.path(), 2, 1000, 2000).2.profile.unwrap(), 0);
}

#[test]
fn repaired_clocks_are_stored_so_that_the_files_are_read_once() {
    let mut script = Script::on_hosts(2);
    for step in 0..50 {
        // Rank 1's clock is behind, so that its messages seem to arrive before they were sent.
        let at = 100 * step + 100;
        script.call(0, at, at + 1, &[send(1, 0, 8)]).call(1, at - 45, at - 35, &[recv(0, 0, 8)]);
        script.call(1, at - 30, at - 29, &[send(0, 0, 8)]).call(0, at + 2, at + 15, &[recv(1, 0, 8)]);
    }
    let run = rankfold_rank_file::Run::discover(&[script.finish()]).unwrap();
    let passes = || {
        let (passes, mut sink) = (Cell::new(0), Describer::default());
        let last = Cell::new(u64::MAX);
        let progress = |done, _| passes.set(passes.get() + u32::from(done < last.replace(done)));
        let share = rankfold_fold::Share::of(&run, 0, 1);
        let fold = rankfold_fold::Team::run(&mut rankfold_fold::Alone, |team| {
            rankfold_fold::fold(team, share, &TimelineOptions::default(), Some(&mut sink), &progress)
        });
        (passes.get(), fold.unwrap().profile.unwrap(), sink.described)
    };
    let (first, second) = (passes(), passes());
    assert_eq!((first.0, second.0, first.1.clock.repaired_hosts), (2, 1, 1));
    assert_eq!((first.1, first.2), (second.1, second.2));
}
