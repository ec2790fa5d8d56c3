//! What is known of the addresses of a run, and the one look-up that adds to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use addr2line::Loader;
use rankfold_profile::Location;
use serde::{Deserialize, Serialize};

use crate::debug_file;
use crate::frames::{self, Frame};
use crate::module::Module;

/// Return addresses, as ELF virtual addresses in their modules.
pub type Addresses = BTreeMap<Module, BTreeSet<u64>>;

/// Why some addresses of a module say less than they could.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The file that ran cannot be had. `reason` completes a sentence that begins with `path`.
    Unavailable {
        path: String,
        reason: String,
    },
    BadDebugInformation {
        path: PathBuf,
        error: String,
    },
}

/// The frames at each address that has been looked up, outermost first. There is always at least one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Symbols(BTreeMap<Module, BTreeMap<u64, Vec<Frame>>>);

/// Orders two answers for one address by how much they say: a line, a name, or nothing.
fn detail(frames: &[Frame]) -> (bool, bool) {
    let locations = || frames.iter().map(|frame| &frame.location);
    (locations().any(|at| at.line.is_some()), locations().any(|at| !at.caller.is_empty()))
}

impl Symbols {
    /// Looks up the addresses that have no line yet, since a debug file may have been installed meanwhile.
    /// Nothing known is ever replaced by less. `debug_root` is usually [`crate::DEBUG_ROOT`].
    pub fn look_up(&mut self, wanted: &Addresses, debug_root: &Path) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (module, offsets) in wanted {
            let has_line =
                |offset: &u64| self.frames(module, *offset).iter().any(|frame| frame.location.line.is_some());
            let open: Vec<u64> = offsets.iter().copied().filter(|offset| !has_line(offset)).collect();
            if open.is_empty() {
                continue;
            }
            match read(module, &open, debug_root, &mut problems) {
                Ok(found) => {
                    let known = self.0.entry(module.clone()).or_default();
                    for (offset, frames) in open.into_iter().zip(found) {
                        if known.get(&offset).is_none_or(|known| detail(known) < detail(&frames)) {
                            known.insert(offset, frames);
                        }
                    }
                }
                Err(reason) if open.iter().any(|&offset| self.frames(module, offset).is_empty()) => {
                    problems.push(Problem::Unavailable { path: module.path.clone(), reason });
                }
                // These had no lines even while the file was there, so nothing is lost.
                Err(_) => {}
            }
        }
        problems
    }

    fn frames(&self, module: &Module, offset: u64) -> &[Frame] {
        self.0.get(module).and_then(|known| known.get(&offset)).map_or(&[], Vec::as_slice)
    }

    /// The call that returns to `offset`: of the frames inlined there, the innermost that is no binding.
    /// Where no function is known, the caller is `module+0xoffset`.
    pub fn call_site(&self, module: &Module, offset: u64) -> Location {
        let frames = self.frames(module, offset);
        let frame = frames.iter().rfind(|frame| !frame.is_binding).or(frames.first());
        let mut location = frame.map(|frame| frame.location.clone()).unwrap_or_default();
        if location.caller.is_empty() {
            location.caller = format!("{}+{offset:#x}", module.file_name());
        }
        location
    }

    /// The functions that a sample at `offset` is in, outermost first. What is inlined from the system
    /// counts as its caller's own. The first has an empty caller if nothing names it.
    pub fn functions(&self, module: &Module, offset: u64) -> Vec<Location> {
        let Some((outermost, inlined)) = self.frames(module, offset).split_first() else {
            return vec![Location::default()];
        };
        let shown = std::iter::once(outermost).chain(inlined.iter().filter(|frame| !frame.is_system));
        shown.map(|frame| frame.location.clone()).collect()
    }
}

/// The frames at each of `offsets`, or what became of the module's file.
fn read(
    module: &Module,
    offsets: &[u64],
    debug_root: &Path,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Vec<Frame>>, String> {
    let binary = module.open();
    let debug = debug_file::find(module, binary.as_ref().ok(), debug_root);
    let binary = if debug.is_some() { binary.ok() } else { Some(binary?) };
    let files = || debug.iter().chain(&binary);
    // A return address may already belong to the next line, or to the next function.
    let calls = || offsets.iter().map(|offset| offset.saturating_sub(1));

    let mut found = vec![vec![Frame::default()]; offsets.len()];
    if let Some(file) = files().find(|file| file.has_dwarf()) {
        let is_system_library = file.path.starts_with(debug_root);
        let mut failure = None;
        match Loader::new_with_sup(&file.path, debug_file::supplement(file, debug_root)) {
            Ok(loader) => {
                for (call, found) in calls().zip(&mut found) {
                    match frames::at(&loader, call, is_system_library) {
                        Ok(frames) if frames.is_empty() => {}
                        Ok(frames) => *found = frames,
                        Err(error) => failure = Some(error.to_string()),
                    }
                }
            }
            Err(error) => failure = Some(error.to_string()),
        }
        problems.extend(failure.map(|error| Problem::BadDebugInformation { path: file.path.clone(), error }));
    }
    for file in files() {
        file.name_from_symbols(calls().zip(found.iter_mut().map(|frames| &mut frames[0].location)));
    }
    Ok(found)
}
