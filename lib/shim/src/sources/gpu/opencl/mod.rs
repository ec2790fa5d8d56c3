//! OpenCL, as a layer between the program and the drivers. The loader starts it.
//!
//! Launchers and MPI libraries load OpenCL merely to list the devices, so nothing happens until a queue is made.

mod api;
mod commands;
mod completion;
mod queues;

use std::ffi::c_int;

pub use completion::finish;

use self::api::{LOADERS, Loader, slot};
use super::recording::{is_on, say_unseen};
use crate::modules;
use crate::sources::events::as_own_work;
use crate::symbols::Scope;

/// Ours for the loader of this index. The loader keeps its own function wherever ours is zero.
fn table<const LOADER: usize>() -> Vec<usize> {
    let mut table = vec![0; slot::COUNT];
    commands::fill::<LOADER>(&mut table);
    table[slot::CREATE_QUEUE] = queues::create_queue::<LOADER> as *const () as usize;
    table[slot::CREATE_QUEUE_WITH_PROPERTIES] =
        queues::create_queue_with_properties::<LOADER> as *const () as usize;
    table
}

const TABLES: [fn() -> Vec<usize>; LOADERS.len()] = [table::<0>, table::<1>, table::<2>, table::<3>];

/// Whether any loader has started the layer.
pub fn has_called() -> bool {
    LOADERS[0].get().is_some()
}

/// Has the arguments of `clInitLayer`. If it fails, the loader goes on without the layer.
#[unsafe(no_mangle)]
unsafe extern "C" fn rankfold_opencl_start(
    entries: u32,
    next: *const usize,
    own_entries: &mut u32,
    own: &mut *const usize,
) -> c_int {
    const INVALID_VALUE: c_int = -30;
    let start = || {
        // SAFETY: the loader says how long its table is.
        let next = unsafe { std::slice::from_raw_parts(next, entries as usize) };
        // A loader that was unloaded and loaded again would take another index each time.
        modules::containing(*next.first()?).and_then(|module| Scope::of(&module.name));
        let Some(index) = LOADERS.iter().position(|loader| loader.set(Loader(next.to_vec())).is_ok()) else {
            say_unseen(format!(
                "Only the work of the program's first {} OpenCL loaders is recorded.",
                LOADERS.len()
            ));
            return None;
        };
        (*own_entries, *own) = (entries.min(slot::COUNT as u32), TABLES[index]().leak().as_ptr());
        Some(0)
    };
    as_own_work(|| is_on().then(start)?).unwrap_or(INVALID_VALUE)
}
