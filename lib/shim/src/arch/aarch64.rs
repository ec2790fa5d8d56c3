use std::arch::asm;

use super::{Caller, Registers, StubTarget};

/// The body of an exported function. It leaves the arguments where they are, and tells [`entry`] the
/// rest in floating-point registers, which no MPI function uses.
macro_rules! stub_body {
    ($exports:path, $offset:expr, $target:ty) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "adrp x9, {exports} + {offset}",
            "add x9, x9, :lo12:{exports} + {offset}",
            "fmov d0, x9",
            "mov x9, sp",
            "fmov d1, x9",
            "fmov d2, x29",
            "fmov d3, x30",
            "b {entry}",
            ".cfi_endproc",
            exports = sym $exports,
            offset = const $offset,
            entry = sym $crate::arch::entry::<$target>,
        )
    };
}
pub(crate) use stub_body;

#[rustfmt::skip]
pub unsafe extern "C-unwind" fn entry<Target: StubTarget>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize,
    export: f64, stack: f64, frame: f64, link: f64,
) -> i32 {
    let [stack_pointer, frame_pointer, return_address] = [stack, frame, link].map(|word| word.to_bits() as usize);
    let caller = Caller { return_address, stack_pointer, frame_pointer };
    // SAFETY: a stub came here, so the stack is a caller's and `export` is one of the exports.
    unsafe { Target::enter(export.to_bits() as usize, &[a, b, c, d, e, f, g, h], caller) }
}

/// A word that stays as it is while the call made at `stack_pointer` is in progress. A call leaves
/// none on this stack, so depth alone tells an abandoned call here.
///
/// # Safety
/// `stack_pointer` is within a live stack.
#[inline(always)]
pub unsafe fn frame_check(_stack_pointer: usize) -> usize {
    0
}

/// Whether the call that returns to `address` named its function, rather than going through a pointer.
///
/// # Safety
/// The eight bytes before `address` are code.
pub unsafe fn called_by_name(address: usize) -> bool {
    const BL: u32 = 0b100101;
    // SAFETY: the caller vouches for the code before `address`.
    unsafe { (address as *const u32).sub(1).read() >> 26 == BL }
}

/// This thread's zero-initialised block.
#[inline(always)]
pub fn thread_local() -> *mut u8 {
    let address;
    // SAFETY: the initial-exec sequence of the AArch64 TLS ABI.
    unsafe {
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:rankfold_thread_local",
            "ldr {1}, [{1}, :gottprel_lo12:rankfold_thread_local]",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, pure, nomem),
        );
    }
    address
}

#[inline(always)]
pub fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read the virtual counter.
    unsafe { asm!("mrs {0}, cntvct_el0", out(reg) ticks, options(nostack)) };
    ticks
}

/// The kernel's name for [`counter`], which it offers as a clock only while it is steady on all cores.
pub const CLOCK_SOURCE: &str = "arch_sys_counter";

pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
pub const GENERAL_REGISTERS: usize = 32;
pub const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;
pub const STACK_POINTER: usize = 31;
pub const FIRST_KERNEL_TO_DEFER_TIMERS: (u32, u32) = (5, 16);

/// The registers of the code that a signal interrupted.
pub fn interrupted(context: &libc::ucontext_t) -> Registers {
    let machine = &context.uc_mcontext;
    let value = |register: usize| machine.regs.get(register).copied().unwrap_or(machine.sp);
    Registers { pc: machine.pc, general: std::array::from_fn(value) }
}

/// The calling function's own frame, as if it had just made a call.
#[inline(always)]
pub fn own_frame() -> Caller {
    let (return_address, stack_pointer, frame_pointer);
    // SAFETY: it only reads registers.
    unsafe {
        asm!(
            "mov {1}, sp",
            "adr {0}, .",
            "mov {2}, x29",
            out(reg) return_address,
            out(reg) stack_pointer,
            out(reg) frame_pointer,
            options(nomem, preserves_flags),
        );
    }
    Caller { return_address, stack_pointer, frame_pointer }
}

/// Whether code that has no unwind tables returns from a signal handler, as the kernel's own does here.
///
/// # Safety
/// `address` is one that a frame returns to.
pub unsafe fn is_signal_return(address: u64) -> bool {
    /// `mov x8, #139`, the number of `rt_sigreturn`.
    const FIRST_INSTRUCTION: u32 = 0xd280_1168;
    // SAFETY: a frame returns to an instruction, which can be read.
    unsafe { (address as *const u32).read() == FIRST_INSTRUCTION }
}

/// A return address as it was stored, without any signature.
pub fn code_address(stored: u64) -> u64 {
    stored & ((1 << 48) - 1)
}

/// The caller of a function that has yet to touch the stack.
pub fn caller_of_empty_frame(frame: &Registers, _: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    Some(Registers { pc: code_address(frame.general[LINK_REGISTER]), ..*frame })
}

/// The version of the oldest symbols in glibc.
pub const FIRST_GLIBC: &std::ffi::CStr = c"GLIBC_2.17";

/// The body of a function of two words that stands in for another. `$choose` gets them and the return address,
/// and gives the function to jump to and a new first word.
macro_rules! redirecting_body {
    ($choose:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x1, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x30, -8",
            "mov x2, x30",
            "bl {choose}",
            "mov x16, x0",
            "mov x0, x1",
            "ldp x1, x30, [sp], #16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}
pub(crate) use redirecting_body;
