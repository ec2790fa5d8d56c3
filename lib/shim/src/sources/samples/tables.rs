//! The unwind tables of the loaded modules, in a list that signal handlers read without a lock.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::modules::{self, Loaded, UnwindSections};

pub struct Table {
    pub range: Range<u64>,
    name: std::borrow::Cow<'static, std::ffi::CStr>,
    pub sections: Option<UnwindSections>,
}

/// In order of address.
type List = Vec<Arc<Table>>;

static CURRENT: AtomicPtr<List> = AtomicPtr::new(std::ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
/// Where the modules that came with the program start. Only those can never be unloaded.
static PERMANENT: std::sync::OnceLock<Vec<usize>> = std::sync::OnceLock::new();

struct Lists {
    /// The loader's count of changes when the last list was made.
    changes: u64,
    /// The last is current. The others may still have readers.
    lists: Vec<Arc<List>>,
}

static LISTS: Mutex<Lists> = Mutex::new(Lists { changes: 0, lists: Vec::new() });

pub fn note_permanent() {
    let mut starts = Vec::new();
    modules::for_each(|module| starts.push(module.range().start));
    let _ = PERMANENT.set(starts);
    // SAFETY: valid handlers.
    unsafe { libc::pthread_atfork(Some(take_turn), Some(end_turn), Some(end_turn)) };
}

/// A child that is forked while we hold the loader's lock would never get it. So forks and we take turns.
static IS_TURN_TAKEN: AtomicBool = AtomicBool::new(false);

/// The wait is bounded, since a signal handler may fork on the very thread that holds the loader's lock.
extern "C" fn take_turn() {
    for _ in (0..1000).take_while(|_| IS_TURN_TAKEN.swap(true, SeqCst)) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

extern "C" fn end_turn() {
    IS_TURN_TAKEN.store(false, SeqCst);
}

pub fn with<T>(work: impl FnOnce(&[Arc<Table>]) -> T) -> T {
    READERS.fetch_add(1, SeqCst);
    // SAFETY: a list is freed only when it is no longer current and there has since been no reader.
    let result = work(unsafe { CURRENT.load(SeqCst).as_ref() }.map_or(&[], Vec::as_slice));
    READERS.fetch_sub(1, SeqCst);
    result
}

fn table(module: &Loaded) -> Table {
    let range = module.range();
    let is_permanent = PERMANENT.get().is_some_and(|starts| starts.contains(&range.start));
    let sections = module
        .unwind_sections()
        .and_then(|sections| if is_permanent { Some(sections) } else { sections.copy() });
    Table { range: range.start as u64..range.end as u64, name: module.name.clone(), sections }
}

/// Takes in the modules that have come and gone, and puts the new ones in the rank file.
pub fn refresh() {
    take_turn();
    crate::fault::catch_panic(rebuild);
    end_turn();
}

fn rebuild() {
    let changes = modules::loader_changes();
    let known = match &*crate::locked(&LISTS) {
        made if made.changes >= changes => return,
        made => made.lists.last().cloned().unwrap_or_default(),
    };
    let (mut list, mut new) = (List::new(), Vec::new());
    modules::for_each(|module| {
        let Range { start, end } = module.range();
        let is_same =
            |table: &&Arc<Table>| table.range == (start as u64..end as u64) && table.name == module.name;
        list.push(known.iter().find(is_same).cloned().unwrap_or_else(|| {
            new.push((module.name.clone(), module.range(), module.describe()));
            Arc::new(table(&module))
        }));
    });
    list.sort_unstable_by_key(|table| table.range.start);
    new.into_iter().for_each(|(name, range, module)| modules::define(name, range, || module));

    let (list, mut made) = (Arc::new(list), crate::locked(&LISTS));
    CURRENT.store(Arc::as_ptr(&list).cast_mut(), SeqCst);
    if READERS.load(SeqCst) == 0 {
        made.lists.clear();
    }
    made.lists.push(list);
    made.changes = changes;
}
