//! The figures that a made-up job's profile must have.

use std::collections::BTreeMap;

use rankfold_profile::{Profile, WaitKind};
use serde::Serialize;

/// Totals over all ranks, with times by rank 0's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Answers {
    pub calls: u64,
    pub functions: BTreeMap<&'static str, FunctionAnswers>,
    /// Point-to-point messages. All are matched.
    pub messages: u64,
    pub message_bytes: u64,
    pub wait_ns: BTreeMap<WaitKind, u64>,
    pub wall_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FunctionAnswers {
    pub calls: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub time_ns: u64,
}

impl Answers {
    /// Panics unless `profile` has these counts, and these times to within `slack_ns` a call.
    #[track_caller]
    pub fn assert_in(&self, profile: &Profile, slack_ns: u64) {
        let assert_near = |what: &str, found: u64, known: u64, calls: u64| {
            assert!(found.abs_diff(known) <= slack_ns * calls, "{what}: {found} ns, not {known} ns");
        };
        assert!(profile.job.complete, "the job is not complete");
        assert_eq!(profile.job.calls, self.calls, "calls");
        assert_eq!(profile.functions.len(), self.functions.len(), "functions");
        for found in &profile.functions {
            let (name, known) = (&*found.name, self.functions[&*found.name]);
            let counts = (found.calls, found.bytes_sent, found.bytes_received);
            assert_eq!(counts, (known.calls, known.bytes_sent, known.bytes_received), "{name}");
            assert_near(name, found.time_ns.total, known.time_ns, known.calls);
        }
        let messages = &profile.messages;
        let counts = (messages.matched, messages.unmatched_sends, messages.unmatched_receives);
        assert_eq!(counts, (self.messages, 0, 0), "messages");
        let listed_bytes: u64 = messages.pairs.iter().map(|pair| pair.bytes).sum();
        assert_eq!(listed_bytes + messages.pairs_cut.bytes, self.message_bytes, "bytes of messages");
        for kind in WaitKind::ALL {
            let found = profile.waits.iter().find(|wait| wait.kind == kind).map_or(0, |wait| wait.total_ns);
            assert_near(kind.label(), found, self.wait_ns.get(&kind).copied().unwrap_or(0), self.calls);
        }
        assert_near("wall time", profile.job.wall_ns, self.wall_ns, 2);
    }

    pub(crate) fn plus(mut self, other: Self) -> Self {
        self.calls += other.calls;
        self.messages += other.messages;
        self.message_bytes += other.message_bytes;
        self.wall_ns = self.wall_ns.max(other.wall_ns);
        for (name, function) in other.functions {
            let sum = self.functions.entry(name).or_default();
            sum.calls += function.calls;
            sum.bytes_sent += function.bytes_sent;
            sum.bytes_received += function.bytes_received;
            sum.time_ns += function.time_ns;
        }
        for (kind, ns) in other.wait_ns {
            *self.wait_ns.entry(kind).or_default() += ns;
        }
        self
    }
}
