//! Events that are being counted on one thread, in as few groups as the processor allows.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::*;
use perf_event_open_sys::{ioctls, perf_event_open};
use rankfold_rank_file::measure::Count;
use rustix::process::{Resource, getrlimit};

use crate::event::{Event, MAX_EVENTS};

/// A group is scheduled whole or not at all. The kernel takes one as large as the processor's counters,
/// though its watchdog may hold one of those; every processor has room for this many.
const MOST_HARDWARE_IN_GROUP: usize = 3;

/// A descriptor that the program may close, and whose number it may then use for a file of its own.
struct Descriptor {
    number: RawFd,
    id: u64,
    event: usize,
}

fn event_id(descriptor: RawFd) -> Option<u64> {
    let mut id = 0;
    // SAFETY: a valid place to write. No other kind of file has this request.
    (unsafe { ioctls::ID(descriptor, &mut id) } == 0).then_some(id)
}

impl Descriptor {
    fn open(events: &[Event], event: usize, thread: libc::pid_t, leader: RawFd) -> io::Result<Self> {
        let mut attributes = events[event].attributes;
        attributes.size = PERF_ATTR_SIZE_VER5;
        attributes.read_format =
            (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        // Members that join a running group start only when its thread is next scheduled.
        attributes.set_disabled((leader < 0).into());
        // SAFETY: valid attributes. The result, if not an error, is a new descriptor.
        let opened = unsafe {
            match perf_event_open(&mut attributes, thread, -1, leader, PERF_FLAG_FD_CLOEXEC.into()) {
                ..0 => return Err(io::Error::last_os_error()),
                number => OwnedFd::from_raw_fd(number),
            }
        };
        // The lower half stays the program's, however many threads it has.
        let lowest = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(2048) / 2;
        let moved = rustix::io::fcntl_dupfd_cloexec(opened, lowest as RawFd)?;
        let id = event_id(moved.as_raw_fd()).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { number: moved.into_raw_fd(), id, event })
    }

    fn get(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it has just been seen to be open.
        (event_id(self.number) == Some(self.id)).then(|| unsafe { BorrowedFd::borrow_raw(self.number) })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: it is ours, and is not used again.
            drop(unsafe { OwnedFd::from_raw_fd(self.number) });
        }
    }
}

/// The first of each group leads it.
pub struct Counting(Vec<Vec<Descriptor>>);

impl Counting {
    /// `thread` is the kernel's number for one of this process, or zero for the calling one.
    pub fn open(events: &[Event], thread: libc::pid_t) -> io::Result<Self> {
        let mut all = Vec::new();
        // Software events need no counter, so they stay out of groups that may have to take turns.
        for (is_software, most) in [(true, MAX_EVENTS), (false, MOST_HARDWARE_IN_GROUP)] {
            let mut groups: Vec<Vec<Descriptor>> = Vec::new();
            let is_kind =
                |event: &usize| (events[*event].attributes.type_ == PERF_TYPE_SOFTWARE) == is_software;
            for event in (0..events.len()).filter(is_kind) {
                let joined = groups.last_mut().filter(|group| group.len() < most).and_then(|group| {
                    Descriptor::open(events, event, thread, group[0].number)
                        .map(|member| group.push(member))
                        .ok()
                });
                if joined.is_none() {
                    groups.push(vec![Descriptor::open(events, event, thread, -1)?]);
                }
            }
            all.extend(groups);
        }
        for group in &all {
            // SAFETY: a descriptor of ours.
            unsafe { ioctls::ENABLE(group[0].number, PERF_IOC_FLAG_GROUP) };
        }
        Ok(Self(all))
    }

    /// Gives `take` each event's index and its count so far. False if some could not be read.
    pub fn read(&self, mut take: impl FnMut(usize, Count)) -> bool {
        const FRONT: usize = 3;
        let read = |group: &Vec<Descriptor>| {
            let mut bytes = [[0u8; 8]; FRONT + MAX_EVENTS];
            rustix::io::read(group[0].get()?, bytes.as_flattened_mut()).ok()?;
            let [members, enabled_ns, running_ns, counts @ ..] = bytes.map(u64::from_ne_bytes);
            // With a member closed, the others' places are unknown.
            let counts = (members == group.len() as u64).then_some(counts)?;
            group
                .iter()
                .zip(counts)
                .for_each(|(member, events)| take(member.event, Count { events, enabled_ns, running_ns }));
            Some(())
        };
        self.0.iter().filter_map(read).count() == self.0.len()
    }
}
