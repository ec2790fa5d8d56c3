//! What a program built on `programs/ledger.h` says that its profile must show.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rankfold_profile::Profile;

use crate::{Job, ProfileExt, Run};

/// Count, bytes sent and bytes received, of a function or of a pair such as `0>1`.
#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<String, [u64; 3]>);

impl Ledger {
    #[track_caller]
    pub fn of(job: &Job) -> Self {
        Self::in_directory(job.directory())
    }

    #[track_caller]
    pub fn in_directory(directory: &Path) -> Self {
        let mut ledger = Self::default();
        for line in std::fs::read_to_string(directory.join("ledger")).unwrap().lines() {
            let mut words = line.split(' ');
            let sums = ledger.0.entry(words.next().unwrap().into()).or_default();
            sums.iter_mut().zip(words).for_each(|(sum, word)| *sum += word.parse::<u64>().unwrap());
        }
        assert!(!ledger.0.is_empty(), "the program noted nothing");
        ledger
    }

    /// Checks that `profile` has these calls, bytes and pairs, and no others.
    #[track_caller]
    pub fn check(&self, profile: &Profile) {
        let functions = profile.functions.iter().filter(|function| function.calls > 0).map(|function| {
            (function.name.clone(), [function.calls, function.bytes_sent, function.bytes_received])
        });
        let pairs = profile.messages.pairs.iter();
        let pairs = pairs.map(|pair| (format!("{}>{}", pair.from, pair.to), [pair.count, pair.bytes, 0]));
        let found: BTreeMap<_, _> = functions.chain(pairs).collect();
        let names: BTreeSet<_> = self.0.keys().chain(found.keys()).collect();
        let wrong = names.into_iter().filter(|&name| self.0.get(name) != found.get(name));
        let wrong: Vec<_> =
            wrong.map(|name| format!("{name}: {:?}, not {:?}", found.get(name), self.0.get(name))).collect();
        assert!(wrong.is_empty(), "[count, sent, received] is wrong for\n{}", wrong.join("\n"));
    }
}

impl Job {
    /// Runs the job, whose profile must be whole and agree with the program's ledger.
    #[track_caller]
    pub fn run_ledger(&self) -> Run {
        let run = self.run();
        let profile = run.profile();
        Ledger::of(self).check(&profile);
        profile.assert_whole();
        run
    }
}
