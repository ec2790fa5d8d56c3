//! Walks up the calling thread's own stack, from a call. The modules of live frames cannot be unloaded, so
//! their tables are read where they lie.

use rustc_hash::FxHashMap;

use super::step::{Frame, LiveStack, Rule, Step, Unwinder, is_signal_frame};
use crate::arch::{self, Caller, FRAME_POINTER, GENERAL_REGISTERS, STACK_POINTER};
use crate::fault::catch_panic;
use crate::modules;

/// What one thread has learnt about frames, by the address that their calls return to.
#[derive(Default)]
pub struct Callers {
    rules: FxHashMap<usize, Option<Rule>>,
    unwinder: Option<Box<Unwinder>>,
}

impl Callers {
    /// The call that made `frame`. `None` if the tables do not tell, or the stack ends.
    #[inline]
    pub fn caller_of(&mut self, frame: Caller, stack: &LiveStack) -> Option<Caller> {
        match self.rules.get(&frame.return_address) {
            Some(Some(rule)) => rule.apply(frame, stack),
            _ => catch_panic(|| self.read_tables(frame, stack))?,
        }
    }

    #[cold]
    #[inline(never)]
    fn read_tables(&mut self, frame: Caller, stack: &LiveStack) -> Option<Caller> {
        let (unwinder, address) = (self.unwinder.get_or_insert_with(new_unwinder), frame.return_address);
        let find_rule = || unwinder.rule(&modules::unwind_sections_at(address)?, address as u64);
        if let Some(rule) = *self.rules.entry(address).or_insert_with(find_rule) {
            return rule.apply(frame, stack);
        }
        let caller = step(unwinder, &frame_of(frame), stack)?;
        let [stack_pointer, frame_pointer] =
            [STACK_POINTER, FRAME_POINTER].map(|at| caller.general[at] as usize);
        Some(Caller { return_address: caller.pc as usize, stack_pointer, frame_pointer })
    }
}

/// Apart, so that the stack holds it only for a moment.
#[inline(never)]
fn new_unwinder() -> Box<Unwinder> {
    Box::new(Unwinder::new())
}

/// The registers that are not known are zero. A rule that needs one then leads outside the stack, and fails.
fn frame_of(call: Caller) -> Frame {
    let mut general = [0; GENERAL_REGISTERS];
    (general[STACK_POINTER], general[FRAME_POINTER]) = (call.stack_pointer as u64, call.frame_pointer as u64);
    Frame { pc: call.return_address as u64, general }
}

fn step(unwinder: &mut Unwinder, frame: &Frame, stack: &LiveStack) -> Option<Frame> {
    match unwinder.step(&modules::unwind_sections_at(frame.pc.checked_sub(1)? as usize)?, frame, stack)? {
        Step::Caller(caller) => Some(caller),
        Step::EndOfStack | Step::NoTable => None,
    }
}

/// Whether one of the calls that led to `call` was made at `stack_pointer`, or `None` if the tables do not tell.
/// This does not allocate, since `call` may come from a signal handler that has interrupted us.
pub fn has_frame_at(call: Caller, stack_pointer: usize) -> Option<bool> {
    if is_on_signal_stack() { None } else { find_frame_at(call, stack_pointer) }
}

/// A handler's own stack may have no room for an [`Unwinder`], which is why the walks are functions apart.
fn is_on_signal_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: with a null first argument it changes nothing, and only fills in `stack`.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack.ss_flags & libc::SS_ONSTACK != 0
}

#[inline(never)]
fn find_frame_at(call: Caller, stack_pointer: usize) -> Option<bool> {
    /// The frame that straddles `stack_pointer` may be large.
    const LARGEST_FRAME: usize = 1 << 30;
    // SAFETY: the tables of live frames lead only to what those frames have saved.
    let stack = unsafe { LiveStack::new(call.stack_pointer..stack_pointer.saturating_add(LARGEST_FRAME)) };
    let (mut unwinder, mut frame) = (Unwinder::new(), frame_of(call));
    while frame.general[STACK_POINTER] < stack_pointer as u64 {
        frame = step(&mut unwinder, &frame, &stack)?;
    }
    Some(frame.general[STACK_POINTER] == stack_pointer as u64)
}

/// Only the stack shows this: a handler need neither block its signal nor stay installed. This does not allocate.
pub fn is_in_signal_handler() -> bool {
    is_on_signal_stack() || has_signal_frame()
}

fn has_signal_frame() -> bool {
    any_caller(|pc| {
        let told =
            modules::unwind_sections_at(pc as usize - 1).and_then(|sections| is_signal_frame(&sections, pc));
        // SAFETY: the tables have just given this as a return address.
        told.unwrap_or_else(|| unsafe { arch::is_signal_return(pc) })
    })
}

/// Whether the dynamic loader has called this thread's code, as it does to run constructors.
pub fn is_under_loader() -> bool {
    // SAFETY: it only reads what the kernel gave the process.
    let loader = modules::containing(unsafe { libc::getauxval(libc::AT_BASE) } as usize);
    loader.is_some_and(|loader| any_caller(|pc| loader.range().contains(&(pc as usize))))
}

/// Whether any return address on this thread's stack `fits`.
#[inline(never)]
fn any_caller(fits: impl Fn(u64) -> bool) -> bool {
    let (mut unwinder, own) = (Unwinder::new(), arch::own_frame());
    // SAFETY: the tables of live frames lead only to what those frames have saved.
    let stack = unsafe { LiveStack::new(own.stack_pointer..usize::MAX) };
    let mut frame = frame_of(own);
    while let Some(caller) = step(&mut unwinder, &frame, &stack).filter(|caller| caller.pc != 0) {
        frame = caller;
        if fits(frame.pc) {
            return true;
        }
    }
    false
}
