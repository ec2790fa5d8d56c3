//! Reads all meters together from the heartbeat, ever less often, so that a long run's readings stay few.

pub mod resources;
pub mod system;

use std::sync::Mutex;

use rankfold_rank_file::measure::{Batch, Measurement, Meter, Source};

use crate::recorder::{self, clock};
use crate::{kept_file::KeptFile, locked};

/// The time to the next reading is this part of the run so far, and at least a heartbeat.
const PARTS_OF_RUN: u64 = 256;
/// An energy counter may wrap within minutes.
const LONGEST_INTERVAL_NS: u64 = 30_000_000_000;

/// Meters that are read together.
pub trait Group: Send {
    fn meters(&self) -> Vec<Meter>;
    /// Adds a value for each meter to `values`, and perhaps measurements of its own to `batch`.
    fn read(&mut self, values: &mut Vec<u64>, batch: &mut Batch);
}

struct Meters {
    groups: Vec<Box<dyn Group>>,
    start_ns: u64,
    next_ns: u64,
}

static METERS: Mutex<Option<Meters>> = Mutex::new(None);

impl Meters {
    fn read(&mut self) {
        let (mut values, mut batch, at_ns) = (Vec::new(), Batch::default(), clock::host_ns());
        self.groups.iter_mut().for_each(|group| group.read(&mut values, &mut batch));
        batch.push(&Measurement::Reading { at_ns, values: &values });
        recorder::measure(&batch);
        self.next_ns = at_ns + ((at_ns - self.start_ns) / PARTS_OF_RUN).min(LONGEST_INTERVAL_NS);
    }
}

pub fn start(groups: Vec<Box<dyn Group>>) {
    if !groups.is_empty() {
        groups.iter().flat_map(|group| group.meters()).map(Source::Meter).for_each(super::define);
        let start_ns = clock::host_ns();
        locked(&METERS).insert(Meters { groups, start_ns, next_ns: start_ns }).read();
    }
}

pub fn beat() {
    if let Some(meters) = locked(&METERS).as_mut().filter(|meters| clock::host_ns() >= meters.next_ns) {
        meters.read();
    }
}

pub fn finish() {
    locked(&METERS).take().iter_mut().for_each(Meters::read);
}

pub fn try_finish() {
    METERS.try_lock().ok().and_then(|mut meters| meters.take()).iter_mut().for_each(Meters::read);
}

/// A file of `/proc` or `/sys`. It stays open, since a thread of ours that opened files beside the program
/// could take the very descriptor that the program expects next.
pub struct KernelFile(KeptFile);

impl KernelFile {
    pub fn open(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
        KeptFile::copy_of(std::fs::File::open(path)?).map(Self)
    }

    pub fn get(&self) -> Option<&std::fs::File> {
        self.0.get()
    }

    pub fn text(&self) -> Option<String> {
        let mut bytes = vec![0; 4096];
        let length = rustix::io::pread(self.get()?, &mut bytes[..], 0).ok()?;
        Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }

    /// The number that is word `index` of the file.
    pub fn number(&self, index: usize) -> Option<u64> {
        self.text()?.split_whitespace().nth(index)?.parse().ok()
    }
}
