//! The host's network, InfiniBand, temperature and energy meters, as `/sys` offers them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rankfold_launch::RunDirectory;
use rankfold_rank_file::measure::{Batch, Meter, Quantity, UNREAD};

use super::group::{Group, KernelFile};
use crate::recorder::clock;
use crate::sources::source::notice;

/// Each takes one of the program's descriptors.
const MOST_OF_A_KIND: usize = 16;
/// InfiniBand counts its data in words of this many bytes.
const PORT_WORD_BYTES: u64 = 4;

/// A file that may hold a meter.
struct Candidate {
    quantity: Quantity,
    of: String,
    path: PathBuf,
    unit: u64,
    /// The value after which a total starts again from zero.
    wraps_at: Option<u64>,
}

struct Opened {
    candidate: Candidate,
    file: KernelFile,
    last: u64,
    total: u64,
}

struct System(Vec<Opened>);

/// In order of name.
fn entries(directory: impl AsRef<Path>) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut named: Vec<_> =
        entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    named.sort_unstable();
    named.into_iter()
}

fn line(path: PathBuf) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn traffic(of: &str, files: [PathBuf; 2], unit: u64) -> impl Iterator<Item = Candidate> + use<> {
    let of = of.to_owned();
    let directions = [Quantity::ReceivedBytes, Quantity::SentBytes].into_iter().zip(files);
    directions.map(move |(quantity, path)| Candidate { quantity, of: of.clone(), path, unit, wraps_at: None })
}

fn network() -> Vec<Candidate> {
    let is_up = |path: &Path| line(path.join("operstate")).is_none_or(|state| state != "down");
    let mut links: Vec<_> =
        entries("/sys/class/net").filter(|(name, path)| name != "lo" && is_up(path)).collect();
    // A host of containers has a virtual link for each.
    links.sort_by_key(|(_, path)| !path.join("device").exists());
    let files = |path: &Path| ["statistics/rx_bytes", "statistics/tx_bytes"].map(|file| path.join(file));
    links.iter().flat_map(|(name, path)| traffic(name, files(path), 1)).collect()
}

fn infiniband() -> Vec<Candidate> {
    let ports = entries("/sys/class/infiniband").flat_map(|(device, path)| {
        entries(path.join("ports")).map(move |(port, path)| (format!("{device} port {port}"), path))
    });
    let files =
        |path: &Path| ["counters/port_rcv_data", "counters/port_xmit_data"].map(|file| path.join(file));
    ports.flat_map(|(name, path)| traffic(&name, files(&path), PORT_WORD_BYTES)).collect()
}

/// The first sensor of a processor's chip is that of its whole package.
fn temperature() -> Vec<Candidate> {
    let sensor = |(number, path): (String, PathBuf)| Candidate {
        quantity: Quantity::Millicelsius,
        of: format!("{} {}", line(path.join("name")).unwrap_or_default(), number.trim_start_matches("hwmon")),
        path: path.join("temp1_input"),
        unit: 1,
        wraps_at: None,
    };
    entries("/sys/class/hwmon").map(sensor).collect()
}

fn energy() -> Vec<Candidate> {
    // The zones of `intel-rapl-mmio` repeat these. AMD's processors appear under the same name.
    let zone = |(name, path): (String, PathBuf)| {
        Some(Candidate {
            quantity: Quantity::Microjoules,
            of: format!("{} (zone {})", line(path.join("name"))?, name.strip_prefix("intel-rapl:")?),
            wraps_at: line(path.join("max_energy_range_uj")).and_then(|text| text.parse().ok()),
            path: path.join("energy_uj"),
            unit: 1,
        })
    };
    entries("/sys/class/powercap").filter_map(zone).collect()
}

/// `None` unless this rank is the first of its host to ask.
pub fn open(run: &RunDirectory) -> Option<Box<dyn Group>> {
    run.ranks().ok()?.create(&format!("host-{:016x}", rankfold_launch::digest(clock::host_name()))).ok()?;
    let kinds = [
        ("network", network()),
        ("InfiniBand", infiniband()),
        ("temperature", temperature()),
        ("energy", energy()),
    ];
    let (mut opened, mut absent) = (Vec::new(), Vec::new());
    for (kind, candidates) in kinds {
        let mut is_denied = false;
        let open = |candidate: Candidate| {
            let file = KernelFile::open(&candidate.path);
            let file =
                file.inspect_err(|error| is_denied |= error.kind() == ErrorKind::PermissionDenied).ok()?;
            Some(Opened { last: file.number(0)?, total: 0, file, candidate })
        };
        let found: Vec<_> = candidates.into_iter().filter_map(open).take(MOST_OF_A_KIND + 1).collect();
        match found.len() {
            0 if is_denied => notice(format!("This user may not read the host's {kind} counters.")),
            0 => absent.push(kind),
            1..=MOST_OF_A_KIND => {}
            _ => notice(format!(
                "--system reads only the first {MOST_OF_A_KIND} of the host's {kind} counters."
            )),
        }
        opened.extend(found.into_iter().take(MOST_OF_A_KIND));
    }
    if !absent.is_empty() {
        notice(format!("The host offers no counters for {}.", absent.join(", ")));
    }
    Some(Box::new(System(opened)))
}

impl Opened {
    fn read(&mut self) -> Option<u64> {
        let now = self.file.number(0)?;
        if self.candidate.quantity == Quantity::Millicelsius {
            return Some(now);
        }
        let last = std::mem::replace(&mut self.last, now);
        // Without a known range, a total that falls has been reset.
        let wrapped = || now + self.candidate.wraps_at.map_or(0, |top| top.saturating_sub(last));
        self.total += now.checked_sub(last).unwrap_or_else(wrapped) * self.candidate.unit;
        Some(self.total)
    }
}

impl Group for System {
    fn meters(&self) -> Vec<Meter> {
        let meter = |Opened { candidate, .. }: &Opened| Meter {
            quantity: candidate.quantity,
            of: candidate.of.clone(),
        };
        self.0.iter().map(meter).collect()
    }

    fn read(&mut self, values: &mut Vec<u64>, _: &mut Batch) {
        values.extend(self.0.iter_mut().map(|meter| meter.read().unwrap_or(UNREAD)));
    }
}
