//! The files, read back and matched by brute force, are a possible execution and give the answers.

use std::collections::{BTreeMap, HashMap};

use rankfold_rank_file::{Decompressor, Event, Op, RankFile, Run};
use rankfold_synth::{Job, Pattern, Syncs};

/// Source, destination and tag.
type Envelope = (i32, i32, i32);

#[derive(Default)]
struct Found {
    calls: u64,
    /// Entries of sends and exits of receives.
    messages: HashMap<Envelope, (Vec<u64>, Vec<u64>)>,
    /// Every member's entry and exit, by the collective's number.
    collectives: BTreeMap<usize, Vec<(u64, u64)>>,
}

fn read(run: &Run) -> Found {
    let (mut found, mut decompressor) = (Found::default(), Decompressor::default());
    for paths in &run.files {
        let (mut file, me, mut collectives) = (RankFile::open(paths).unwrap(), paths.rank as i32, 0);
        while let Some(Event::Call(call)) = file.threads[0].next_event(&mut decompressor) {
            found.calls += 1;
            for shape in call.shapes {
                let (outward, inward) = ((me, shape.peer.0, shape.tag), (shape.peer.0, me, shape.tag));
                match shape.op() {
                    Op::Send => found.messages.entry(outward).or_default().0.push(call.enter_ns),
                    Op::Receive if shape.handle != 0 => {}
                    Op::Receive | Op::Done if shape.received > 0 => {
                        found.messages.entry(inward).or_default().1.push(call.leave_ns);
                    }
                    Op::AllToAll => {
                        found
                            .collectives
                            .entry(collectives)
                            .or_default()
                            .push((call.enter_ns, call.leave_ns));
                        collectives += 1;
                    }
                    _ => {}
                }
            }
        }
    }
    found
}

#[test]
fn every_pattern_is_causal_and_has_its_answers() {
    for (pattern, ranks, latency_ns) in
        Pattern::ALL.into_iter().flat_map(|pattern| [(pattern, 2, 0), (pattern, 3, 2000), (pattern, 40, 900)])
    {
        let directory = tempfile::tempdir().unwrap();
        let job = Job { latency_ns, ..Job::new(pattern, ranks, 0) }.with_calls(20_000);
        let answers = job.write(directory.path()).unwrap();
        let found = read(&Run::discover(&[directory.path()]).unwrap());
        assert_eq!(found.calls, answers.calls);
        assert!((20_000..21_000).contains(&found.calls));
        assert_eq!(found.messages.values().map(|ends| ends.0.len() as u64).sum::<u64>(), answers.messages);
        for (sends, receives) in found.messages.values() {
            assert_eq!(sends.len(), receives.len());
            assert!(sends.iter().zip(receives).all(|(sent, received)| sent + latency_ns < *received));
        }
        let mut wait_ns = 0;
        for members in found.collectives.values() {
            let last_ns = members.iter().map(|member| member.0).max().unwrap();
            assert!(members.len() == ranks as usize && members.iter().all(|member| member.1 > last_ns));
            wait_ns += members.iter().map(|member| last_ns - member.0).sum::<u64>();
        }
        assert_eq!(wait_ns, answers.wait_ns[&rankfold_profile::WaitKind::WaitAtAllToAll]);
    }
}

#[test]
fn right_syncs_bring_each_host_to_the_first() {
    let directory = tempfile::tempdir().unwrap();
    let job = Job {
        ranks_per_host: 1,
        offset_ns: 3_000_000_000,
        drift_ppm: 100,
        syncs: Syncs::Right,
        node_local: true,
        ..Job::new(Pattern::Halo, 3, 2000)
    };
    job.write(directory.path()).unwrap();
    let run = Run::discover(&job.directories(directory.path())).unwrap();
    let files: Vec<_> = run.files.iter().map(|paths| RankFile::open(paths).unwrap()).collect();
    let span = |file: &RankFile| file.threads[0].span_ns.clone().unwrap();
    for file in &files[1..] {
        let [start, end] = file.clock_syncs[..] else { panic!("two syncs") };
        assert!(start.offset_ns.abs() > 1_000_000_000 && start.offset_ns.abs_diff(end.offset_ns) > 5000);
        assert_eq!(span(file).start.saturating_add_signed(start.offset_ns), span(&files[0]).start);
        assert!(span(file).end.saturating_add_signed(end.offset_ns).abs_diff(span(&files[0]).end) <= 10);
    }
}
