//! Wait states: time inside MPI that another rank's lateness explains.

use crate::RankSet;

model! {
    #[derive(Copy, Eq, Hash, PartialOrd, Ord, strum::IntoStaticStr)]
    #[serde(rename_all = "snake_case")]
    #[strum(serialize_all = "snake_case")]
    pub enum WaitKind {
        /// A receive began before its send.
        #[default]
        LateSender,
        /// A send was still running when its receive was posted.
        LateReceiver,
        /// A member entered a barrier before the last one.
        WaitAtBarrier,
        /// A member entered an all-to-all collective, such as MPI_Allreduce, before the last one.
        WaitAtAllToAll,
        /// A member entered a one-to-all collective before the root.
        LateBroadcast,
        /// The root entered an all-to-one collective before the last sender.
        EarlyReduce,
        /// A kind that a later release added. It is only read, never written.
        #[serde(other)]
        #[cfg_attr(test, schemars(skip))]
        Other,
    }

    #[derive(Copy)]
    pub struct RankTime {
        pub rank: u32,
        pub total_ns: u64,
    }

    pub struct WaitProfile {
        pub kind: WaitKind,
        /// Summed over ranks.
        pub total_ns: u64,
        /// The ranks waited for, largest first.
        pub causes: Vec<RankTime>,
        /// What the causes that were cut from `causes` add up to.
        pub other_causes_ns: u64,
    }

    /// The waits of one kind at one call site.
    pub struct SiteWait {
        #[serde(flatten)]
        pub wait: WaitProfile,
        /// The ranks that waited at least a tenth as long as the one that waited longest.
        pub waiters: RankSet,
    }
}

impl WaitKind {
    /// The kinds that this release finds.
    pub const ALL: [Self; 6] = [
        Self::LateSender,
        Self::LateReceiver,
        Self::WaitAtBarrier,
        Self::WaitAtAllToAll,
        Self::LateBroadcast,
        Self::EarlyReduce,
    ];

    /// The kind in words, for the middle of a sentence.
    pub fn label(self) -> &'static str {
        match self {
            Self::LateSender => "late sender",
            Self::LateReceiver => "late receiver",
            Self::WaitAtBarrier => "wait at barrier",
            Self::WaitAtAllToAll => "wait at all-to-all",
            Self::LateBroadcast => "late broadcast",
            Self::EarlyReduce => "early reduce",
            Self::Other => "other wait",
        }
    }
}
