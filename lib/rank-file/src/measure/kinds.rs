//! What can be measured, and how each kind of measurement is put into words.

use serde::{Deserialize, Serialize};

/// A stack is cut after this many frames.
pub const MAX_FRAMES: usize = 500;
/// In a stack, stands for frames of the tracer itself.
pub const OWN_FRAMES: u64 = 1;
/// Ends a stack whose outermost frames could not be found.
pub const LOST_FRAMES: u64 = 0;
/// In a reading, a meter that could not be read.
pub const UNREAD: u64 = u64::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// Each thread is sampled once in this much of its CPU time.
    Sampling { period_ns: u64 },
    /// The next value of each reading.
    Meter(Meter),
    /// The next event of each count.
    Event { name: String },
    /// The next scope of counts, after [`Counts::WHOLE`].
    Region { name: String },
    /// This many threads were busy at one time, and could run on these CPUs. The last one holds.
    Binding { threads: u32, cpus: Vec<u32> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meter {
    pub quantity: Quantity,
    /// The device or event, where there can be several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub of: String,
}

/// Memory and temperature are levels. The others are totals since the rank's first reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    ResidentBytes,
    PeakResidentBytes,
    CpuNs,
    /// Time for which the thread that initialised MPI was ready to run, but had no CPU.
    QueuedNs,
    VoluntarySwitches,
    InvoluntarySwitches,
    Events,
    /// These four are of the whole host.
    ReceivedBytes,
    SentBytes,
    Millicelsius,
    Microjoules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measurement<'a> {
    Sample(Sample<'a>),
    /// A value for each of the rank's meters.
    Reading {
        at_ns: u64,
        values: &'a [u64],
    },
    Counts(Counts<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    pub at_ns: u64,
    /// The number that the thread's calls and marks have, if it made any.
    pub thread: u32,
    /// How many periods it stands for.
    pub periods: u32,
    /// Innermost first. Each is an address just past a byte of the instruction meant, as a return
    /// address is; or [`OWN_FRAMES`], or [`LOST_FRAMES`].
    pub frames: &'a [u64],
}

/// All that a rank's threads have counted so far in one scope. The last one for a scope holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<'a> {
    pub scope: u32,
    /// For each event, its count in all and the part of that inside MPI.
    pub events: &'a [[Count; 2]],
}

impl Counts<'_> {
    pub const WHOLE: u32 = 0;
}

/// An event that shares the processor's counters with others runs for less time than it is enabled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Count {
    pub events: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl Count {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.with(other, u64::saturating_add)
    }

    #[must_use]
    pub fn less(self, other: Self) -> Self {
        self.with(other, u64::saturating_sub)
    }

    fn with(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            events: join(self.events, other.events),
            enabled_ns: join(self.enabled_ns, other.enabled_ns),
            running_ns: join(self.running_ns, other.running_ns),
        }
    }

    /// What it would have counted had it run all the time.
    pub fn scaled(self) -> u64 {
        let scaled = u128::from(self.events) * u128::from(self.enabled_ns);
        scaled.checked_div(self.running_ns.into()).map_or(self.events, |all| all.min(u64::MAX.into()) as u64)
    }
}

const SAMPLE: u64 = 0;
const READING: u64 = 1;
const COUNTS: u64 = 2;

impl<'a> Measurement<'a> {
    /// As it is stored: a word with its kind and small fields, a word with its time, and the rest.
    pub(super) fn words(&self) -> ([u64; 2], &'a [u64]) {
        match *self {
            Self::Sample(Sample { at_ns, thread, periods, frames }) => {
                ([SAMPLE | u64::from(periods.min(0xff_ffff)) << 8 | u64::from(thread) << 32, at_ns], frames)
            }
            Self::Reading { at_ns, values } => ([READING, at_ns], values),
            Self::Counts(Counts { scope, events }) => {
                ([COUNTS | u64::from(scope) << 32, 0], bytemuck::cast_slice(events))
            }
        }
    }

    pub(super) fn from_words(words: &'a [u64]) -> Option<Self> {
        let (&[label, at_ns], rest) = words.split_first_chunk()?;
        let (number, periods) = ((label >> 32) as u32, label as u32 >> 8);
        match label & 0xff {
            _ if at_ns > crate::MAX_TIME_NS => None,
            SAMPLE if (1..=MAX_FRAMES).contains(&rest.len()) => {
                Some(Self::Sample(Sample { at_ns, thread: number, periods, frames: rest }))
            }
            READING => Some(Self::Reading { at_ns, values: rest }),
            COUNTS => {
                Some(Self::Counts(Counts { scope: number, events: bytemuck::try_cast_slice(rest).ok()? }))
            }
            _ => None,
        }
    }
}
