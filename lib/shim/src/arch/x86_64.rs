use std::arch::asm;

use super::{Caller, Registers, StubTarget};

/// The body of an exported function. It leaves the arguments where they are, and tells [`entry`] the
/// rest in floating-point registers, which no MPI function uses.
macro_rules! stub_body {
    ($exports:path, $offset:expr, $target:ty) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea r11, [rip + {exports} + {offset}]",
            "movq xmm0, r11",
            "movq xmm1, rsp",
            "movq xmm2, rbp",
            "jmp {entry}",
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
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
    export: f64, stack: f64, frame: f64,
) -> i32 {
    let stack_pointer = stack.to_bits() as usize + size_of::<usize>();
    // SAFETY: a stub came here, so the stack is a caller's and `export` is one of the exports.
    unsafe {
        let return_address = frame_check(stack_pointer);
        let caller = Caller { return_address, stack_pointer, frame_pointer: frame.to_bits() as usize };
        Target::enter(export.to_bits() as usize, &[a, b, c, d, e, f], caller)
    }
}

/// A word that stays as it is while the call made at `stack_pointer` is in progress.
///
/// # Safety
/// `stack_pointer` is within a live stack.
#[inline(always)]
pub unsafe fn frame_check(stack_pointer: usize) -> usize {
    // SAFETY: the return address lies just below.
    unsafe { (stack_pointer as *const usize).sub(1).read() }
}

/// Whether the call that returns to `address` named its function, rather than going through a pointer.
///
/// # Safety
/// The eight bytes before `address` are code.
pub unsafe fn called_by_name(address: usize) -> bool {
    // SAFETY: the caller vouches for the code before `address`.
    match unsafe { (address as *const [u8; 6]).sub(1).read() } {
        // Through a register. No library is so large that an offset ends like this.
        [.., 0xff, 0xd0..=0xd7] => false,
        // To the PLT, or through the GOT.
        [_, 0xe8, ..] | [0xff, 0x15, ..] => true,
        _ => false,
    }
}

/// This thread's zero-initialised block.
#[inline(always)]
pub fn thread_local() -> *mut u8 {
    let address;
    // SAFETY: the initial-exec sequence of the x86-64 TLS ABI.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + rankfold_thread_local@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, nomem),
        );
    }
    address
}

#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has it.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// The kernel's name for [`counter`], which it offers as a clock only while it is steady on all cores.
pub const CLOCK_SOURCE: &str = "tsc";

pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// The last stands for the return address.
pub const GENERAL_REGISTERS: usize = 17;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const FIRST_KERNEL_TO_DEFER_TIMERS: (u32, u32) = (5, 9);

/// The registers of the code that a signal interrupted.
pub fn interrupted(context: &libc::ucontext_t) -> Registers {
    use libc::*;
    #[rustfmt::skip]
    const ORDER: [c_int; GENERAL_REGISTERS] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
        REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    let value = |register| context.uc_mcontext.gregs[register as usize] as u64;
    Registers { pc: value(REG_RIP), general: ORDER.map(value) }
}

/// The calling function's own frame, as if it had just made a call.
#[inline(always)]
pub fn own_frame() -> Caller {
    let (return_address, stack_pointer, frame_pointer);
    // SAFETY: it only reads registers. Each output is named, so that none of them is `rbp`.
    unsafe {
        asm!(
            "lea rax, [rip]",
            "mov rcx, rsp",
            "mov rdx, rbp",
            out("rax") return_address,
            out("rcx") stack_pointer,
            out("rdx") frame_pointer,
            options(nomem, preserves_flags),
        );
    }
    Caller { return_address, stack_pointer, frame_pointer }
}

/// Whether code that has no unwind tables returns from a signal handler. The C library's has tables here.
///
/// # Safety
/// `address` is one that a frame returns to.
pub unsafe fn is_signal_return(_address: u64) -> bool {
    false
}

/// A return address as it was stored, without any signature.
pub fn code_address(stored: u64) -> u64 {
    stored
}

/// The caller of a function that has yet to touch the stack.
pub fn caller_of_empty_frame(frame: &Registers, word_at: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let mut caller = Registers { pc: word_at(frame.general[STACK_POINTER])?, ..*frame };
    caller.general[STACK_POINTER] += 8;
    Some(caller)
}

/// The version of the oldest symbols in glibc.
pub const FIRST_GLIBC: &std::ffi::CStr = c"GLIBC_2.2.5";

/// The body of a function of two words that stands in for another. `$choose` gets them and the return address,
/// and gives the function to jump to and a new first word.
macro_rules! redirecting_body {
    ($choose:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov rdx, [rsp]",
            "push rsi",
            ".cfi_adjust_cfa_offset 8",
            "call {choose}",
            "pop rsi",
            ".cfi_adjust_cfa_offset -8",
            "mov rdi, rdx",
            "jmp rax",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}
pub(crate) use redirecting_body;
