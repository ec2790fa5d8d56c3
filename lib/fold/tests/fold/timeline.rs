//! The budget and the zoom.

use std::collections::BTreeMap;

use rankfold_fold::timeline::{ArrowPart, Content, TrackSlices};
use rankfold_fold::{Fold, TimelineOptions};
use rankfold_synth::{Job, Pattern};

use crate::script::*;

fn tracks(folds: &[Fold]) -> impl Iterator<Item = &TrackSlices> {
    folds.iter().flat_map(|fold| &fold.timeline.ranks).flat_map(|rank| &rank.tracks)
}

/// The number of arrows, each of which must have one start and one end.
fn whole_arrows(folds: &[Fold]) -> usize {
    let mut ends: BTreeMap<u64, [u32; 2]> = BTreeMap::new();
    for end in tracks(folds).flat_map(|track| &track.arrows) {
        ends.entry(end.id()).or_default()[usize::from(end.part() == ArrowPart::Start)] += 1;
    }
    assert!(ends.values().all(|ends| *ends == [1, 1]));
    ends.len()
}

#[test]
fn any_budget_is_kept_and_loses_no_call() {
    let run = tempfile::tempdir().unwrap();
    let answers = Job::new(Pattern::Halo, 6, 0).with_calls(100_000).write(run.path()).unwrap();
    for max_slices in [50, 3000, 90_000] {
        let folds = fold_on(run.path(), 3, &TimelineOptions { max_slices, ..TimelineOptions::default() });
        let slices: u64 = tracks(&folds).map(|track| (track.slices.len() + track.waits.len()) as u64).sum();
        assert!((max_slices / 8..=max_slices).contains(&slices), "{slices} of {max_slices}");
        let own = tracks(&folds)
            .flat_map(|track| &track.slices)
            .filter(|slice| matches!(slice.content, Content::Call { .. }));
        let summarised: u64 = folds.iter().map(|fold| fold.timeline.summarised_calls()).sum();
        assert_eq!(own.count() as u64 + summarised, answers.calls);
        assert!(
            tracks(&folds).all(|track| track.slices.is_sorted_by(|one, next| one.leave_ns <= next.enter_ns))
        );
        whole_arrows(&folds);
    }
}

#[test]
fn a_long_call_keeps_its_slice_wait_and_arrow_among_many_short_ones() {
    let mut script = Script::new(2);
    for at in 0..20_000 {
        script.call(0, at, at + 1, &[send(0, 0, 8), recv(0, 0, 8)]);
    }
    script.call(0, 20_000, 20_001, &[send(1, 0, 8)]).call(1, 0, 20_002, &[recv(0, 0, 8)]);
    let folds =
        fold_on(script.finish(), 2, &TimelineOptions { max_slices: 100, ..TimelineOptions::default() });
    let receiver = tracks(&folds).nth(1).unwrap();
    assert_eq!((receiver.waits[0].from_ns, receiver.waits[0].to_ns), (ns(0), ns(20_000)));
    assert_eq!((whole_arrows(&folds), receiver.arrows[0].part() == ArrowPart::LateEnd), (1, true));
}

#[test]
fn a_zoom_gives_full_detail_and_the_same_profile() {
    let run = tempfile::tempdir().unwrap();
    Job::new(Pattern::Halo, 6, 0).with_calls(100_000).write(run.path()).unwrap();
    let zoom = TimelineOptions {
        ranks: "1-2".parse().ok(),
        from_ns: 50_000_000,
        to_ns: 60_000_000,
        max_slices: 3000,
    };
    let folds = fold_on(run.path(), 2, &zoom);
    assert_eq!((folds[0].timeline.grain_ns, tracks(&folds).count()), (0, 2));
    let window =
        folds[0].definitions.job.wall.start + zoom.from_ns..=folds[0].definitions.job.wall.start + zoom.to_ns;
    let mut slices = tracks(&folds).flat_map(|track| &track.slices);
    assert!(slices.all(|slice| window.contains(&slice.enter_ns) || window.contains(&slice.leave_ns)));
    assert!(whole_arrows(&folds) > 200);
    assert_eq!(folds[0].profile, Some(profile_of(run.path())));
}
