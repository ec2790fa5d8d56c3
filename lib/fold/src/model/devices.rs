//! What events and outcomes say of GPUs, beside the spans of their calls and operations.

use std::collections::BTreeMap;
use std::sync::Arc;

use rankfold_profile::RankGpu;
use rankfold_rank_file::DeviceCommunicator;
use serde::{Deserialize, Serialize};

/// A collective, send or receive that a library such as NCCL ran on a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceExchange {
    pub function: Arc<str>,
    pub communicator: DeviceCommunicator,
    /// For a collective that was launched by itself: how many of its function the communicator had before.
    pub sequence: Option<u64>,
    /// It is a collective with no root, which no member can finish before all have begun.
    pub ends_together: bool,
    pub bytes: u64,
    /// The length of its kernel. Of several that share a kernel, only the first has it.
    pub kernel_ns: Option<u64>,
}

/// The collectives that one count numbers: a communicator's identity, and a function.
pub type CollectiveSeries = (u64, Arc<str>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DeviceOutcome {
    pub totals: RankGpu,
    /// How many collectives of each series the rank enqueued.
    pub enqueued: BTreeMap<CollectiveSeries, u64>,
    /// For those of which an unfinished rank has not seen one finish, how long ago it launched the first such.
    pub stalled_ns: BTreeMap<CollectiveSeries, u64>,
}
