//! A call's arguments as machine words, read by their roles.
//!
//! Pointers are the program's, and are followed only where MPI itself must follow them.

use std::ffi::CStr;

use rankfold_mpi_api::{MAX_ARGUMENTS, ROWS, Role, Row};

use crate::sources::mpi::exports::{ANY_FUNCTION, Export};
use crate::sources::mpi::library::{Library, call_with_words};

/// Stands for the null request, whose value differs between libraries.
pub const NULL_REQUEST: u64 = 0;

/// With a function's position for `F`, every role has a constant place and the words stay in registers.
#[derive(Clone, Copy)]
pub struct Arguments<const F: u16 = ANY_FUNCTION> {
    row: &'static Row,
    has_large_counts: bool,
    words: [usize; MAX_ARGUMENTS],
}

impl<const F: u16> Arguments<F> {
    const FIXED_ROW: Option<&'static Row> = if F == ANY_FUNCTION { None } else { Some(&ROWS[F as usize]) };

    /// # Safety
    /// `registers`, and then the words from `stack_pointer` on, are the arguments of a call of `export`.
    #[inline(always)]
    pub unsafe fn gather(export: &Export, registers: &[usize], stack_pointer: usize) -> Self {
        let row = Self::FIXED_ROW.unwrap_or_else(|| export.row());
        let mut words = [0; MAX_ARGUMENTS];
        for (at, word) in words.iter_mut().enumerate() {
            *word = match at.checked_sub(registers.len()) {
                None => registers[at],
                // SAFETY: by the contract.
                Some(slot) if at < row.arity => unsafe { (stack_pointer as *const usize).add(slot).read() },
                Some(_) => 0,
            };
        }
        Self { row, has_large_counts: export.is_large || row.has(Role::Partitions), words }
    }

    #[inline(always)]
    pub fn row(&self) -> &'static Row {
        Self::FIXED_ROW.unwrap_or(self.row)
    }

    /// A copy for a slow path, which is compiled once for all functions.
    #[inline(always)]
    pub fn erased(&self) -> Arguments {
        Arguments { row: self.row(), has_large_counts: self.has_large_counts, words: self.words }
    }

    #[inline(always)]
    pub fn forward(&self, next: usize) -> i32 {
        // SAFETY: the program's own arguments, for the function that it meant to call. `MPI_Pcontrol`
        // may have more than its row says.
        unsafe { call_with_words(next, &self.words[..self.row().arity.max(6)]) }
    }

    #[inline(always)]
    pub fn word(&self, role: Role) -> Option<usize> {
        self.row().place(role).map(|at| self.words[at])
    }

    #[inline(always)]
    pub fn replace(&mut self, role: Role, word: usize) {
        if let Some(at) = self.row().place(role) {
            self.words[at] = word;
        }
    }

    /// The upper half of its word is garbage.
    #[inline(always)]
    pub fn int(&self, role: Role) -> Option<i32> {
        self.word(role).map(|word| word as i32)
    }

    /// A negative count is an error, and moves nothing.
    #[inline(always)]
    pub fn count(&self, role: Role) -> Option<u64> {
        self.word(role)
            .map(|word| if self.has_large_counts { word as i64 } else { (word as i32).into() }.max(0) as u64)
    }

    #[inline(always)]
    pub fn pointer(&self, role: Role) -> Option<usize> {
        self.word(role).filter(|&pointer| pointer != 0)
    }

    #[inline(always)]
    pub fn int_at(&self, role: Role, index: usize) -> Option<i32> {
        // SAFETY: see the module.
        self.pointer(role).map(|array| unsafe { (array as *const i32).add(index).read_unaligned() })
    }

    #[inline(always)]
    pub fn count_at(&self, role: Role, index: usize) -> Option<u64> {
        // SAFETY: see the module.
        let large =
            || self.pointer(role).map(|array| unsafe { (array as *const i64).add(index).read_unaligned() });
        let count = if self.has_large_counts { large() } else { self.int_at(role, index).map(i64::from) };
        count.map(|count| count.max(0) as u64)
    }

    #[inline(always)]
    pub fn handle(&self, library: &Library, role: Role) -> Option<usize> {
        self.word(role).map(|word| if role == Role::File { word } else { word & library.handle_mask })
    }

    #[inline(always)]
    pub fn handle_at(&self, library: &Library, role: Role, index: usize) -> Option<usize> {
        let array = self.pointer(role)?;
        // SAFETY: see the module. A file handle is a pointer in every ABI.
        Some(unsafe {
            match role {
                Role::NewFile | Role::FreedFile => (array as *const usize).read_unaligned(),
                _ => library.handle_at(array, index),
            }
        })
    }

    #[inline(always)]
    pub fn has_requests(&self) -> bool {
        self.row().has(Role::Requests) || self.row().has(Role::Request)
    }

    #[inline(always)]
    pub fn request_count(&self) -> usize {
        self.int(Role::RequestCount).unwrap_or(1).max(0) as usize
    }

    /// The request at `index`, as it is now.
    #[inline(always)]
    pub fn request(&self, library: &Library, index: usize) -> u64 {
        let handle = self.handle(library, Role::Request).or(self.handle_at(library, Role::Requests, index));
        handle
            .filter(|&handle| handle != library.handles.request_null)
            .map_or(NULL_REQUEST, |handle| handle as u64)
    }

    #[inline(always)]
    pub fn handle_behind(&self, library: &Library, role: Role) -> Option<usize> {
        self.handle_at(library, role, 0)
    }

    #[inline(always)]
    pub fn first_handle_behind(&self, library: &Library, [a, b, c]: [Role; 3]) -> Option<usize> {
        self.handle_behind(library, a).or(self.handle_behind(library, b)).or(self.handle_behind(library, c))
    }

    pub fn text(&self, role: Role) -> Option<String> {
        // SAFETY: see the module.
        self.pointer(role)
            .map(|text| unsafe { CStr::from_ptr(text as *const _) }.to_string_lossy().into_owned())
    }
}
