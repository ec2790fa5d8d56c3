//! The types of `profile.json`: what the fold writes and every report reads.
//!
//! Knows nothing of rank files or MPI libraries. Ranks are those of `MPI_COMM_WORLD`, times are
//! integer nanoseconds, and the doc comments here become `schemas/profile.schema.json`.
//!
//! A profile of any release must open. A field that it lacks takes its default, so a new figure must be
//! an `Option` unless zero is true of older runs. A field that this release does not know is ignored,
//! and an unknown kind of wait, note or measure is read as `Other`. Any other change, such as a field's
//! meaning, needs a new [`FORMAT_VERSION`].
#![forbid(unsafe_code)]

/// Derives what every type of the profile needs, and lets any field of a struct be absent.
macro_rules! model {
    (@struct $($item:tt)*) => {
        // This release always writes the fields, so the schema still requires them.
        model! { @enum #[serde(default)] #[cfg_attr(test, schemars(!default))] $($item)* }
    };
    (@enum $($item:tt)*) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $($item)*
    };
    ($($(#[$($attribute:tt)*])* pub $sort:ident $name:ident $body:tt)*) => {$(
        model! { @$sort $(#[$($attribute)*])* pub $sort $name $body }
    )*};
}

mod calls;
mod gpu;
mod job;
mod marks;
mod messages;
mod meters;
mod rank_set;
mod samples;
pub mod text;
mod waits;

pub use calls::*;
pub use gpu::*;
pub use job::*;
pub use marks::*;
pub use messages::*;
pub use meters::*;
pub use rank_set::RankSet;
pub use samples::*;
pub use waits::*;

/// The version of `profile.json` that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

model! {
    /// Where the time of one MPI job went. Ranks are those of MPI_COMM_WORLD; times are nanoseconds.
    pub struct Profile {
        pub format_version: u32,
        pub job: Job,
        /// Everything that makes a figure here partial or uncertain.
        pub notes: Vec<Note>,
        pub efficiency: Efficiency,
        /// Largest total time first.
        pub functions: Vec<FunctionProfile>,
        /// Largest total time first.
        pub call_sites: Vec<CallSite>,
        /// One entry for each kind that occurred, largest first.
        pub waits: Vec<WaitProfile>,
        /// The stretches between MPI calls that took the most time, largest first.
        pub computation: Vec<Stretch>,
        /// The regions that the program named, by name. Largest total time first.
        pub regions: Vec<Region>,
        /// The same by path, depth first. Among those of one parent, largest total time first.
        pub region_tree: Vec<RegionNode>,
        pub region_mistakes: RegionMistakes,
        /// Null unless --openmp saw a parallel region.
        pub openmp: Option<OpenMp>,
        /// Null unless --io saw a file.
        pub io: Option<Io>,
        /// Null unless --gpu saw a device in use.
        pub gpu: Option<Gpu>,
        pub messages: Messages,
        /// Largest time first.
        pub communicators: Vec<CommunicatorProfile>,
        pub hosts: Vec<HostProfile>,
        pub clock: Clock,
        /// Collectives that some rank was still inside when the recording ended.
        pub stalled_collectives: Vec<StalledCollective>,
        pub activity: Activity,
        /// With --sample, the functions that were on a stack. Largest own time first.
        pub samples: Vec<SampledFunction>,
        /// Null without --sample.
        pub sampling: Option<Sampling>,
        /// With --counters: the whole run first, then regions, largest CPU time first.
        pub counters: Vec<CountedScope>,
        /// With --system.
        pub system: Vec<HostMeter>,
        /// One entry for each rank that recorded them, in order.
        pub resources: Vec<RankResources>,
        /// One entry for each rank, in order.
        pub ranks: Vec<RankProfile>,
    }
}

impl Profile {
    /// All ranks that have yet to act for `call` to return.
    pub fn waiting_for<'a>(&'a self, call: &'a OpenCall) -> &'a RankSet {
        let stalled = call.collective.and_then(|index| self.stalled_collectives.get(index as usize));
        stalled.filter(|_| call.direction.is_none()).map_or(&call.waiting_for, |stalled| &stalled.absent)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_is_that_of_these_types() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas/profile.schema.json");
        let schema = serde_json::to_string_pretty(&schemars::schema_for!(super::Profile)).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        let is_current = std::fs::read_to_string(path).is_ok_and(|published| published == schema);
        assert!(is_current, "run UPDATE_SCHEMA=1 cargo test -p rankfold-profile");
    }
}
