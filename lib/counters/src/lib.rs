//! The kernel's performance counters: by the names that users know, and opened for one thread.
//!
//! Knows nothing of MPI or of what the counts are for.

mod catalogue;
mod counting;
mod libpfm;

use std::io;

pub use catalogue::{Listed, listed};
pub use counting::Counting;
use perf_event_open_sys::bindings::{PERF_TYPE_RAW, perf_event_attr};

/// The most events in a run.
pub const MAX_EVENTS: usize = 16;

#[derive(Clone)]
pub struct Event {
    /// As the catalogue spells it.
    pub name: String,
    attributes: perf_event_attr,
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

/// The names in a list, which commas or spaces divide.
pub fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",，、;".contains(c)).filter(|name| !name.is_empty())
}

impl Event {
    /// Only the program's own instructions count, so that root and others get the same figures.
    fn new(name: &str, kind: u32, config: u64) -> Self {
        let mut attributes = perf_event_attr::default();
        (attributes.type_, attributes.config) = (kind, config);
        attributes.set_exclude_kernel((!catalogue::happens_in_kernel(kind, config)).into());
        attributes.set_exclude_hv(1);
        Self { name: name.to_owned(), attributes }
    }

    /// By its name in perf, PAPI or libpfm, or as `r` and a raw code.
    pub fn named(name: &str) -> Result<Self, Unavailable> {
        let plain = name.strip_suffix(":u").unwrap_or(name);
        let raw =
            || Some(Self::new(plain, PERF_TYPE_RAW, u64::from_str_radix(plain.strip_prefix('r')?, 16).ok()?));
        catalogue::find(plain).or_else(raw).map_or_else(|| libpfm::find(name), Ok)
    }

    /// Tries it on the calling thread.
    pub fn check(&self) -> Result<(), Unavailable> {
        let Err(error) = Counting::open(std::slice::from_ref(self), 0) else { return Ok(()) };
        Err(match error.raw_os_error().unwrap_or(0) {
            libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL => Unavailable::Absent,
            libc::EACCES | libc::EPERM if self.attributes.exclude_kernel() == 0 => {
                Unavailable::Forbidden("in the kernel", 1)
            }
            libc::EACCES | libc::EPERM => Unavailable::Forbidden("it", 2),
            _ => Unavailable::Refused(error),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(name: &str) -> (String, u32, u64) {
        let event = Event::named(name).unwrap();
        (event.name, event.attributes.type_, event.attributes.config)
    }

    /// The numbers are those of `perf stat -vv`.
    #[test]
    fn names_have_perfs_codes() {
        assert_eq!(code("CPU_Cycles:u"), ("cycles".into(), 0, 0));
        assert_eq!(code("papi_tot_ins"), ("PAPI_TOT_INS".into(), 0, 1));
        assert_eq!(code("l1-dcache-load-misses"), ("L1-dcache-load-misses".into(), 3, 0x10000));
        assert_eq!(code("LLC-stores"), ("LLC-stores".into(), 3, 0x102));
        assert_eq!(code("PAPI_TLB_IM"), ("PAPI_TLB_IM".into(), 3, 0x10004));
        assert_eq!(code("faults"), ("page-faults".into(), 1, 2));
        assert_eq!(code("r01c2"), ("r01c2".into(), 4, 0x1c2));
        assert!(Event::named("no-such-thing").is_err());
    }

    #[test]
    fn every_listed_name_is_found() {
        listed().iter().for_each(|entry| assert_eq!(code(&entry.name).0, entry.name));
    }

    #[test]
    fn lists_are_read_as_people_type_them() {
        assert_eq!(names_in(" a, b,,c\td\r\n").collect::<Vec<_>>(), ["a", "b", "c", "d"]);
    }
}
