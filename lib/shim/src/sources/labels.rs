//! Numbers the names of regions and files. Finding a known name takes no lock and no allocation.

use std::hash::BuildHasher;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use rankfold_rank_file::{Definition, Label};
use rankfold_text::count;
use rustc_hash::FxBuildHasher;

use crate::{locked, recorder};

const MOST_NAMES: usize = 1 << 16;
const MOST_NAME_BYTES: usize = 4096;
const SLOTS: usize = 2 * MOST_NAMES;

struct Entry {
    name: &'static [u8],
    label: Label,
}

/// All zeros at first, so that it takes no room in the library's file.
struct Table {
    /// By hash, and never emptied.
    slots: [AtomicPtr<Entry>; SLOTS],
    names: AtomicUsize,
}

pub struct Labels {
    table: &'static Table,
    /// What the names are of, in the plural.
    things: &'static str,
    others: OnceLock<Label>,
}

static TABLES: [Table; 2] =
    [const { Table { slots: [const { AtomicPtr::new(null_mut()) }; SLOTS], names: AtomicUsize::new(0) } }; 2];
pub static REGIONS: Labels = Labels { table: &TABLES[0], things: "regions", others: OnceLock::new() };
pub static FILES: Labels = Labels { table: &TABLES[1], things: "files", others: OnceLock::new() };

/// By label.
static TEXTS: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

fn define(text: String) -> (Label, &'static str) {
    let (mut texts, kept) = (locked(&TEXTS), &*text.clone().leak());
    let label = Label(texts.len() as u32);
    texts.push(kept);
    drop(texts);
    recorder::define(&Definition::Label { label, text });
    (label, kept)
}

pub fn text(label: Label) -> Option<&'static str> {
    locked(&TEXTS).get(label.0 as usize).copied()
}

impl Labels {
    /// Call it only as work of our own.
    #[inline]
    pub fn of(&self, name: &[u8]) -> Label {
        let name = &name[..name.len().min(MOST_NAME_BYTES)];
        let mut at = FxBuildHasher.hash_one(name) as usize;
        loop {
            let slot = &self.table.slots[at % SLOTS];
            // SAFETY: entries are never changed or freed.
            match unsafe { slot.load(Ordering::Acquire).as_ref() } {
                Some(entry) if entry.name == name => return entry.label,
                Some(_) => at = at.wrapping_add(1),
                None => return self.add(name, slot),
            }
        }
    }

    #[cold]
    fn add(&self, name: &[u8], slot: &AtomicPtr<Entry>) -> Label {
        if self.table.names.fetch_add(1, Ordering::Relaxed) >= MOST_NAMES {
            return *self.others.get_or_init(|| {
                let (most, things) = (count(MOST_NAMES as u64), self.things);
                super::marks::notice(&format!(
                    "Past a rank's first {most} names, {things} count as (other {things})."
                ));
                define(format!("(other {things})")).0
            });
        }
        // Defined before another thread can use it, since the process may die at any moment.
        let (label, text) = define(String::from_utf8_lossy(name).into_owned());
        let name = if text.as_bytes() == name { text.as_bytes() } else { name.to_vec().leak() };
        let entry = Box::into_raw(Box::new(Entry { name, label }));
        // If another thread took the slot, the name gets a second label next time, which is allowed.
        let _ = slot.compare_exchange(null_mut(), entry, Ordering::Release, Ordering::Relaxed);
        label
    }
}
