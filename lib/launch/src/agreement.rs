//! Decides, the same way on every rank, whether all ranks are traced. Only then may they use MPI together.
//!
//! Ranks without MPI also learn here which of them is the last to end.

use std::io::{self, ErrorKind};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use rankfold_rank_file::run::RANK_FILE_SUFFIX;

use crate::Directory;

const COUNTER_FILE: &str = "counter";
const VERDICT_FILE: &str = "verdict";
const ALL: &str = "all\n";
/// Followed by the time, in nanoseconds since 1970, at which the traced ranks are to go on.
const SOME: &str = "some ";
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// By then every rank has read the verdict.
const NOTICE: Duration = LONGEST_PAUSE.saturating_add(Duration::from_millis(100));
/// Ranks leave `MPI_Init` together, so once none has come for this long, no more will.
const PATIENCE: Duration = Duration::from_secs(2);
/// The counting rank is given this long, and a little more for each rank, before it is taken for dead.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub all_traced: bool,
    /// True on exactly one of the ranks that share the directory. It speaks for the job.
    pub is_leader: bool,
}

/// Every rank calls this once its rank file is in `directory`. The first counts the files.
pub fn agree(directory: &Directory, ranks: u32) -> Verdict {
    if ranks == 1 {
        return Verdict { all_traced: true, is_leader: true };
    }
    let is_leader = directory.create(COUNTER_FILE).is_ok();
    let verdict = if is_leader {
        let all_came = count(directory, ranks).unwrap_or(false);
        let leave_at = format!("{SOME}{}\n", (since_1970() + NOTICE).as_nanos());
        directory.settle(VERDICT_FILE, if all_came { ALL } else { &leave_at }).inspect_err(|_| {
            // Tells the others that no verdict will come.
            let _ = directory.remove(COUNTER_FILE);
        })
    } else {
        await_verdict(directory, ranks)
    };
    let verdict = verdict.unwrap_or_default();
    // Ranks read the verdict at different times. If each left at once, the first would seem to wait for
    // the last in the program's next call. Where all are traced, their meeting prevents that.
    if let Some(leave_at_ns) = verdict.strip_prefix(SOME).and_then(|time| time.trim().parse().ok()) {
        sleep(Duration::from_nanos(leave_at_ns).saturating_sub(since_1970()).min(NOTICE));
    }
    Verdict { all_traced: verdict == ALL, is_leader }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Removes the files of an agreement, once every rank is known to have read it.
pub fn clear(directory: &Directory) {
    for name in [COUNTER_FILE, VERDICT_FILE] {
        let _ = directory.remove(name);
    }
}

/// Each of `ranks` processes calls this once, and it is true for the last of them.
///
/// They pair off as in a knock-out tournament: the first of a pair leaves a file and is done, and the
/// second finds it and goes on. So nobody waits, or lists a directory of thousands of files.
pub fn is_last_to_end(directory: &Directory, rank: u32, ranks: u32) -> bool {
    let has_partner = |level: &u32| ((rank >> level) ^ 1) << level < ranks;
    (0..ranks.next_power_of_two().ilog2()).filter(has_partner).all(|level| {
        let name = format!("ended-{level}-{}", rank >> (level + 1));
        let is_second = directory.create(&name).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
        is_second && directory.remove(&name).is_ok()
    })
}

/// Looks often at first, which keeps a small job's start short, and spares the file server later.
pub(crate) fn pause(started: Instant) {
    sleep((started.elapsed() / 4).clamp(Duration::from_micros(100), LONGEST_PAUSE));
}

fn count(directory: &Directory, ranks: u32) -> io::Result<bool> {
    let (started, mut last_arrival, mut present) = (Instant::now(), Instant::now(), 0);
    loop {
        let is_last_look = last_arrival.elapsed() > PATIENCE;
        let found = directory.count(RANK_FILE_SUFFIX)?;
        if found >= ranks as usize || (is_last_look && found == present) {
            return Ok(found == ranks as usize);
        }
        if found != present {
            (last_arrival, present) = (Instant::now(), found);
        }
        pause(started);
    }
}

fn await_verdict(directory: &Directory, ranks: u32) -> io::Result<String> {
    let started = Instant::now();
    while started.elapsed() < DEADLINE + Duration::from_millis(ranks.into()) {
        if let Ok(verdict) = directory.read(VERDICT_FILE) {
            return Ok(verdict);
        }
        if directory.read(COUNTER_FILE).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            break;
        }
        pause(started);
    }
    directory.settle(VERDICT_FILE, SOME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_last_rank_to_end_is_told_so() {
        let root = tempfile::tempdir().unwrap();
        let directory = Directory::open(root.path()).unwrap();
        for ranks in 1..40 {
            let mut order: Vec<u32> = (0..ranks).collect();
            order.sort_by_key(|&rank| crate::digest((rank, ranks)));
            let told = order.iter().position(|&rank| is_last_to_end(&directory, rank, ranks));
            assert_eq!((told, root.path().read_dir().unwrap().count()), (Some(ranks as usize - 1), 0));
        }
    }
}
