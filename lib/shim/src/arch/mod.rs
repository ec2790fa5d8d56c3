//! Everything that is particular to a processor.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub(crate) use native::*;

/// The program's frame at the moment of a call.
#[derive(Clone, Copy)]
pub struct Caller {
    pub return_address: usize,
    /// As it will be after the return. Arguments that did not fit in registers begin here.
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// What a stub hands its call to.
pub trait StubTarget {
    /// # Safety
    /// `export` is the address that the stub was made for, and the registers and the caller's stack hold the
    /// arguments of its function.
    unsafe fn enter(export: usize, registers: &[usize], caller: Caller) -> i32;
}

/// A thread's registers, by their numbers in DWARF.
#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: u64,
    pub general: [u64; GENERAL_REGISTERS],
}

pub const THREAD_LOCAL_BYTES: usize = 160;

// Rust's own thread-locals cost a call into the loader from a shared library. A preloaded one can
// use the initial-exec model, which is a load and an add.
std::arch::global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl rankfold_thread_local",
    ".hidden rankfold_thread_local",
    ".type rankfold_thread_local,%object",
    "rankfold_thread_local: .zero {bytes}",
    ".popsection",
    bytes = const THREAD_LOCAL_BYTES,
);
