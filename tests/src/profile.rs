//! Short ways to ask a profile what tests ask most.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use rankfold_profile::{FunctionProfile, NoteKind, Profile, RankState};

use crate::{Launch, checkout, python};

#[track_caller]
pub fn read_profile(path: &Path) -> Profile {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Checks a `profile.json` against the published schema, with an outside validator.
#[track_caller]
pub fn check_schema(path: &Path) {
    let mut validator = Command::new(python());
    validator.args(["-W", "ignore", "-m", "jsonschema", "--instance"]).arg(path);
    validator.arg(checkout().join("schemas/profile.schema.json")).finish().succeeded();
}

pub trait ProfileExt {
    /// All zero for a function that was never called.
    fn function(&self, name: &str) -> FunctionProfile;

    fn calls(&self, name: &str) -> u64 {
        self.function(name).calls
    }

    /// Sent, received.
    fn bytes(&self, name: &str) -> (u64, u64) {
        let function = self.function(name);
        (function.bytes_sent, function.bytes_received)
    }

    /// The functions of which some call returned.
    fn call_counts(&self) -> BTreeMap<&str, u64>;

    /// From, to, count, bytes.
    fn pairs(&self) -> Vec<(u32, u32, u64, u64)>;

    fn states(&self) -> Vec<RankState>;

    fn has_note(&self, kind: NoteKind) -> bool;

    /// Checks that every rank finished, nothing was lost and every message was matched.
    fn assert_whole(&self);
}

impl ProfileExt for Profile {
    fn function(&self, name: &str) -> FunctionProfile {
        self.functions.iter().find(|function| function.name == name).cloned().unwrap_or_default()
    }

    fn call_counts(&self) -> BTreeMap<&str, u64> {
        let called = self.functions.iter().filter(|function| function.calls > 0);
        called.map(|function| (function.name.as_str(), function.calls)).collect()
    }

    fn pairs(&self) -> Vec<(u32, u32, u64, u64)> {
        self.messages.pairs.iter().map(|pair| (pair.from, pair.to, pair.count, pair.bytes)).collect()
    }

    fn states(&self) -> Vec<RankState> {
        self.ranks.iter().map(|rank| rank.state).collect()
    }

    fn has_note(&self, kind: NoteKind) -> bool {
        self.notes.iter().any(|note| note.kind == kind)
    }

    #[track_caller]
    fn assert_whole(&self) {
        assert_eq!(self.states(), vec![RankState::Finished; self.job.ranks as usize], "{:?}", self.notes);
        assert!(self.job.complete, "{:?}", self.notes);
        let unmatched = (self.messages.unmatched_sends, self.messages.unmatched_receives);
        assert_eq!(unmatched, (0, 0), "unmatched sends and receives");
    }
}
