//! Finds the place in the program that made a call, looking through Fortran and C++ layers.

use std::ops::Range;

use rankfold_mpi_api::Category;
use rankfold_mpi_api::abi::{BINDING_LIBRARIES, PLUGIN_LIBRARIES};
use rustc_hash::FxHashMap;

use crate::arch::{self, Caller};
use crate::fault::catch_panic;
use crate::modules::{self, Loaded};
use crate::sources::mpi::exports::Export;
use crate::sources::mpi::library::{self, Library};
use crate::unwind::{Callers, LiveStack};

const PAGE_SHIFT: u32 = 12;
const PAGES: usize = 256;
/// No binding is deeper than this, in frames or in bytes of stack.
const BINDING_FRAMES: usize = 8;
const BINDING_STACK: usize = 1 << 20;
const UNKNOWN: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Program,
    Binding,
    Mpi,
    /// Code whose calls belong to a serial stand-in for MPI.
    Apart,
}

fn origin_of(module: &Loaded) -> Origin {
    let is_core = Library::get().is_some_and(|library| module.range() == library.addresses);
    // Where MPI is linked into the executable, the two cannot be told apart.
    if (is_core && !module.name.is_empty()) || module.is_named(PLUGIN_LIBRARIES) {
        Origin::Mpi
    } else if module.is_named(BINDING_LIBRARIES) {
        Origin::Binding
    } else if library::has_private_stub(&module.name) {
        Origin::Apart
    } else {
        Origin::Program
    }
}

pub fn origin(address: usize) -> Origin {
    modules::containing(address).map_or(Origin::Program, |module| origin_of(&module))
}

/// What one thread has learnt about return addresses.
pub struct Sites {
    /// Numbers of pages that hold the program's code, each at its number modulo the length.
    program_pages: [usize; PAGES],
    known: Vec<(Range<usize>, Origin)>,
    callers: Callers,
    /// What [`Self::is_not_about_types`] has found.
    entries: FxHashMap<u64, bool>,
}

impl Sites {
    pub fn new() -> Self {
        Self {
            program_pages: [0; PAGES],
            known: Vec::new(),
            callers: Callers::default(),
            entries: FxHashMap::default(),
        }
    }

    /// The return address in the program, or `None` for a call that MPI makes to itself.
    #[inline(always)]
    pub fn find(&mut self, caller: Caller, export: &Export) -> Option<u64> {
        if self.is_known_program(caller.return_address) {
            return Some(caller.return_address as u64);
        }
        self.search(caller.return_address, caller.stack_pointer, caller.frame_pointer, export)
    }

    #[inline(always)]
    fn is_known_program(&self, address: usize) -> bool {
        self.program_pages[(address >> PAGE_SHIFT) % PAGES] == address >> PAGE_SHIFT
    }

    #[inline(never)]
    fn search(
        &mut self,
        return_address: usize,
        stack_pointer: usize,
        frame_pointer: usize,
        export: &Export,
    ) -> Option<u64> {
        match self.origin(return_address) {
            Origin::Program => Some(return_address as u64),
            Origin::Binding => {
                let caller = Caller { return_address, stack_pointer, frame_pointer };
                catch_panic(|| match self.leave_binding(caller) {
                    Some((_, entry))
                        if export.row().category == Category::Datatype && self.is_not_about_types(entry) =>
                    {
                        None
                    }
                    found => Some(found.map_or(UNKNOWN, |(site, _)| site)),
                })?
            }
            Origin::Apart => None,
            // If the library called a pointer, this is the last call of one of the program's callbacks.
            Origin::Mpi => {
                // SAFETY: a return address in the library, which has code before it.
                let is_own = export.is_profiling || unsafe { arch::called_by_name(return_address) };
                (!is_own).then_some(UNKNOWN)
            }
        }
    }

    /// MPICH's `mpi_f08` makes datatypes of its own for an array section, inside `MPI_Send` or the like.
    fn is_not_about_types(&mut self, entry: u64) -> bool {
        let is_other = |name: String| !name.to_lowercase().contains("type");
        *self
            .entries
            .entry(entry)
            .or_insert_with(|| modules::function_at(entry as usize).is_some_and(is_other))
    }

    /// The return address in the program, and that in the binding's function which the program called.
    fn leave_binding(&mut self, mut frame: Caller) -> Option<(u64, u64)> {
        // SAFETY: the binding's own unwind tables lead only into its live frames.
        let stack = unsafe { LiveStack::new(frame.stack_pointer..frame.stack_pointer + BINDING_STACK) };
        for _ in 0..BINDING_FRAMES {
            let inner = frame.return_address;
            frame = self.callers.caller_of(frame, &stack)?;
            match self.origin(frame.return_address) {
                Origin::Program => return Some((frame.return_address as u64, inner as u64)),
                Origin::Binding => {}
                Origin::Mpi | Origin::Apart => break,
            }
        }
        None
    }

    #[inline]
    fn origin(&mut self, address: usize) -> Origin {
        let known = self.known.iter().find(|(range, _)| range.contains(&address)).map(|(_, origin)| *origin);
        let origin = known.or_else(|| catch_panic(|| self.learn(address))).unwrap_or(Origin::Program);
        if origin == Origin::Program {
            self.program_pages[(address >> PAGE_SHIFT) % PAGES] = address >> PAGE_SHIFT;
        }
        origin
    }

    #[cold]
    fn learn(&mut self, address: usize) -> Origin {
        // Code made at run time lies in no module.
        let Some(module) = modules::containing(address) else { return Origin::Program };
        let mut origin = origin_of(&module);
        if origin == Origin::Binding && module.unwind_sections().is_none() {
            origin = Origin::Program;
        }
        if origin == Origin::Program {
            module.define();
        }
        self.known.push((module.range(), origin));
        origin
    }
}
