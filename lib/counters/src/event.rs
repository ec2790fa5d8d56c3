//! An event as the kernel takes it, and the reasons why one cannot be counted.

use std::io;

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS, PERF_TYPE_SOFTWARE, perf_event_attr,
};

/// The most events in a run.
pub const MAX_EVENTS: usize = 16;

#[derive(Clone)]
pub struct Event {
    /// As the catalogue spells it.
    pub name: String,
    pub(crate) attributes: perf_event_attr,
}

/// Why an event cannot be counted, as a phrase.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("no counter has that name. See rankfold-run --list-counters")]
    Unknown,
    #[error(
        "no counter has that name, and libpfm, which knows the processor's own, is not installed. See rankfold-run --list-counters"
    )]
    UnknownWithoutLibpfm,
    #[error("this processor or virtual machine does not have it")]
    Absent,
    #[error(
        "counting {0} needs kernel.perf_event_paranoid of {1} or less, and a container that allows perf_event_open"
    )]
    Forbidden(&'static str, u8),
    #[error("the kernel refuses it ({0})")]
    Refused(io::Error),
}

/// Counted for the program's own instructions alone, these would always be zero.
pub fn happens_in_kernel(kind: u32, config: u64) -> bool {
    kind == PERF_TYPE_SOFTWARE
        && [PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS].map(u64::from).contains(&config)
}

impl Event {
    /// Only the program's own instructions count, so that root and others get the same figures.
    pub(crate) fn new(name: &str, kind: u32, config: u64) -> Self {
        let mut attributes = perf_event_attr::default();
        (attributes.type_, attributes.config) = (kind, config);
        attributes.set_exclude_kernel((!happens_in_kernel(kind, config)).into());
        attributes.set_exclude_hv(1);
        Self { name: name.to_owned(), attributes }
    }
}
