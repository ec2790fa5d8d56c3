//! Numbers the names of regions and files. Finding a known name takes no lock and no allocation.

use std::hash::BuildHasher;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock};

use rankfold_rank_file::{Definition, Label};
use rankfold_text::count;
use rustc_hash::FxBuildHasher;

use super::source::notice;
use crate::{locked, recorder};

const MOST_NAMES: usize = 1 << 16;
const MOST_NAME_BYTES: usize = 4096;
const SLOTS: usize = 2 * MOST_NAMES;

pub struct Entry {
    name: &'static [u8],
    label: Label,
}

/// By hash, and never emptied. All zeros at first, so that it takes no room in the library's file.
pub type Table = [AtomicPtr<Entry>; SLOTS];

pub struct Labels {
    table: &'static Table,
    /// What the names are of, in the plural.
    things: &'static str,
    /// How many there are. Names are added under this lock, so that each gets one label.
    names: Mutex<usize>,
    others: OnceLock<Label>,
}

/// Makes the [`Labels`] for one kind of thing, which is given in the plural.
macro_rules! labels_for {
    ($things:literal) => {{
        use $crate::sources::labels::{Labels, Table, empty_table};
        static TABLE: Table = empty_table();
        Labels::new(&TABLE, $things)
    }};
}
pub(crate) use labels_for;

pub const fn empty_table() -> Table {
    [const { AtomicPtr::new(null_mut()) }; SLOTS]
}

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
    pub const fn new(table: &'static Table, things: &'static str) -> Self {
        Self { table, things, names: Mutex::new(0), others: OnceLock::new() }
    }

    /// Call it only as work of our own.
    #[inline]
    pub fn of(&self, name: &[u8]) -> Label {
        let name = &name[..name.len().min(MOST_NAME_BYTES)];
        let mut at = FxBuildHasher.hash_one(name) as usize;
        loop {
            let slot = &self.table[at % SLOTS];
            // SAFETY: entries are never changed or freed.
            match unsafe { slot.load(Ordering::Acquire).as_ref() } {
                Some(entry) if entry.name == name => return entry.label,
                Some(_) => at = at.wrapping_add(1),
                // Another thread may have taken the slot meanwhile, for this name or another.
                None => match self.add(name, slot) {
                    Some(label) => return label,
                    None => continue,
                },
            }
        }
    }

    /// `None` if `slot` is no longer empty.
    #[cold]
    fn add(&self, name: &[u8], slot: &AtomicPtr<Entry>) -> Option<Label> {
        let mut names = locked(&self.names);
        if !slot.load(Ordering::Acquire).is_null() {
            return None;
        }
        if *names >= MOST_NAMES {
            return Some(*self.others.get_or_init(|| {
                let (most, things) = (count(MOST_NAMES as u64), self.things);
                notice(format!("Past a rank's first {most} names, {things} count as (other {things})."));
                define(format!("(other {things})")).0
            }));
        }
        *names += 1;
        // Defined before another thread can use it, since the process may die at any moment.
        let (label, text) = define(String::from_utf8_lossy(name).into_owned());
        let name = if text.as_bytes() == name { text.as_bytes() } else { name.to_vec().leak() };
        let entry = Box::into_raw(Box::new(Entry { name, label }));
        slot.store(entry, Ordering::Release);
        Some(label)
    }
}
