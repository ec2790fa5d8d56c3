//! The kernel's performance counters: by the names that users know, and opened for one thread.
//!
//! Knows nothing of MPI or of what the counts are for.

mod catalogue;
mod counting;
mod event;
mod libpfm;

pub use catalogue::{Listed, listed};
pub use counting::Counting;
pub use event::{Event, MAX_EVENTS, Unavailable};
use perf_event_open_sys::bindings::PERF_TYPE_RAW;

/// The names in a list, which commas or spaces divide.
pub fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",，、;".contains(c)).filter(|name| !name.is_empty())
}

impl Event {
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
