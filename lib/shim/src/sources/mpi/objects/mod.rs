//! What handles stand for: communicators, windows, files and datatypes.
//!
//! A process keeps one registry of each, and a thread a cache in front, which any free empties.

mod cache;
pub mod comms;
mod members;
mod registry;
mod types;

use std::sync::Arc;

use rankfold_mpi_api::Role;

pub use cache::{Caches, TypeCache};
pub use comms::Comm;
pub use members::World;
pub use registry::Asking;

use crate::recorder;
use crate::sources::mpi::arguments::Arguments;
use crate::sources::mpi::library::Library;

/// Forgets what a call is about to free, since another thread may be given the handle at once.
/// Returns the handle and what it stood for, if that was a communicator, window or file.
#[inline(always)]
pub fn release(arguments: &Arguments) -> Option<(usize, Arc<Comm>)> {
    let library = Library::get().filter(|_| recorder::is_on())?;
    if let Some(handle) = arguments.handle_behind(library, Role::FreedType) {
        types::forget(handle);
    }
    let handle =
        arguments.first_handle_behind(library, [Role::FreedComm, Role::FreedWin, Role::FreedFile])?;
    Some((handle, comms::forget(handle)?))
}

/// For a communicator made in a callback. Numbering it at its first use would differ between ranks.
pub fn register_unrecorded(arguments: &Arguments) {
    if let Some(library) = Library::get().filter(|_| recorder::is_on()) {
        let parent =
            arguments.handle(library, Role::Comm).and_then(|parent| comms::find(parent, Asking::Allowed));
        register(library, arguments, parent.as_ref());
    }
}

/// Takes note of what a successful call has made or named. `parent` is what it was called on.
pub fn register(library: &'static Library, arguments: &Arguments, parent: Option<&Arc<Comm>>) {
    if let Some(handle) = arguments.handle_behind(library, Role::NewType) {
        types::size(handle, Asking::Allowed);
    }
    let made = arguments.first_handle_behind(library, [Role::NewComm, Role::NewWin, Role::NewFile]);
    let made = made.filter(|&handle| handle != library.handles.comm_null).and_then(|handle| {
        if arguments.row().kind == rankfold_mpi_api::Kind::Copy {
            return Some(comms::register_copy(handle, parent?));
        }
        let label = rankfold_launch::digest((arguments.int(Role::Tag), arguments.text(Role::Label)));
        comms::register(library, handle, parent, label)
    });
    if let Some((comm, name)) = made.as_ref().or(parent).zip(arguments.text(Role::Name)) {
        recorder::define(&rankfold_rank_file::Definition::Name { comm: comm.id, name });
    }
}
