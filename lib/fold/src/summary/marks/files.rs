//! Time and bytes by file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{FileProfile, FileUse, Io, Profile};
use serde::{Deserialize, Serialize};

use crate::marks::Marks;
use crate::summary::gauge::{Gauge, merge_maps, note_cut};

const MOST_FILES: usize = 5000;

#[derive(Default, Serialize, Deserialize)]
struct FileSum {
    ranks: u32,
    used: FileUse,
    time: Gauge,
}

impl FileSum {
    fn merge(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.used.add(&other.used);
        self.time.merge(other.time);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    files: BTreeMap<String, FileSum>,
    measured: Gauge,
}

impl Sums {
    pub fn add(&mut self, rank: u32, marks: &Marks, names: &[String]) {
        self.measured.merge(Gauge::of(rank, marks.measured_io_ns));
        for (name, &used) in &marks.files {
            let time =
                Gauge::of(rank, used.read_ns.saturating_add(used.write_ns).saturating_add(used.other_ns));
            self.files.entry(names[name.0 as usize].clone()).or_default().merge(FileSum {
                ranks: 1,
                used,
                time,
            });
        }
    }

    pub fn merge(&mut self, other: Self) {
        merge_maps(&mut self.files, other.files, FileSum::merge);
        self.measured.merge(other.measured);
    }

    pub fn fill(self, recorded: u32, profile: &mut Profile) {
        let mut io = Io { measured_ns: self.measured.spread(recorded), ..Io::default() };
        for (path, FileSum { ranks, used, time }) in self.files {
            io.total.add(&used);
            io.files.push(FileProfile { path, ranks, used, time_ns: time.spread(recorded) });
        }
        io.files.sort_by_key(|file| Reverse(file.time_ns.total));
        note_cut(profile, "io.files", MOST_FILES, io.files.len() as u64, "time");
        io.files.truncate(MOST_FILES);
        profile.io = Some(io).filter(|io| !io.files.is_empty());
    }
}
