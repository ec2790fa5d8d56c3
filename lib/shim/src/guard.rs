//! Marks a thread as being inside a call, so that the calls beneath it are not taken for the program's.

use std::cell::Cell;

use crate::arch;

/// How many kinds of state the layers above may keep for a thread.
pub const THREAD_STATES: usize = 16;
/// Above every stack.
const OWN_WORK: usize = usize::MAX;

/// The call that a thread is inside.
#[derive(Clone, Copy, Default)]
struct OuterCall {
    /// Zero outside any call.
    stack_pointer: usize,
    /// What [`arch::frame_check`] read as the call began.
    frame_check: usize,
    /// The call is `MPI_Finalize`, beneath which the program's callbacks are recorded.
    /// A whole word, since copying the padding after a `bool` stalls the processor.
    admits_callbacks: usize,
}

/// What each thread has from its birth. All zeros is a thread outside any call, and yet to record.
/// `call` comes first, where the wrappers reach it with no arithmetic.
#[repr(C)]
pub struct Local {
    call: Cell<OuterCall>,
    /// The values of each `PerThread`.
    pub states: [Cell<*mut ()>; THREAD_STATES],
    /// zstd is running on this thread, so what C code allocates comes from our heap.
    pub is_compressing: Cell<bool>,
}

const _: () = assert!(size_of::<Local>() <= arch::THREAD_LOCAL_BYTES);

impl Local {
    #[inline(always)]
    pub fn get() -> &'static Self {
        // SAFETY: the block is large enough and starts as zeros. `Local` cannot be sent to another thread.
        unsafe { &*arch::thread_local().cast() }
    }

    /// Whether a call made at `stack_pointer` is beneath another. An error handler may have left the
    /// other by `longjmp`, so its frame must still be there.
    #[inline(always)]
    pub fn is_nested(&self, stack_pointer: usize) -> bool {
        let outer = self.call.get();
        // SAFETY: it is read only if it lies above this call, and so within the live stack.
        let is_intact = || unsafe { arch::frame_check(outer.stack_pointer) } == outer.frame_check;
        stack_pointer < outer.stack_pointer && (outer.stack_pointer == OWN_WORK || is_intact())
    }

    pub fn is_in_own_work(&self) -> bool {
        self.call.get().stack_pointer == OWN_WORK
    }

    /// Where the call was made that this thread seems to be inside.
    pub fn outer_stack_pointer(&self) -> Option<usize> {
        Some(self.call.get().stack_pointer).filter(|&outer| outer != OWN_WORK)
    }

    pub fn admits_callbacks(&self) -> bool {
        self.call.get().admits_callbacks != 0
    }

    pub fn admit_callbacks(&self) {
        self.call.set(OuterCall { admits_callbacks: 1, ..self.call.get() });
    }

    /// Guards work of our own, which is to end before this thread next runs the program's code.
    pub fn enter_own_work(&'static self) -> Guard {
        let call = OuterCall { stack_pointer: OWN_WORK, ..OuterCall::default() };
        Guard { local: self, outer: self.call.replace(call) }
    }

    /// # Safety
    /// `stack_pointer` is that of a call in progress on this thread.
    #[inline(always)]
    pub unsafe fn enter(&'static self, stack_pointer: usize, is_nested: bool) -> Guard {
        // SAFETY: a call in progress has a live stack.
        let frame_check = unsafe { arch::frame_check(stack_pointer) };
        let call = OuterCall { stack_pointer, frame_check, admits_callbacks: 0 };
        let outer = self.call.replace(call);
        Guard { local: self, outer: if is_nested { outer } else { OuterCall::default() } }
    }
}

/// Leaves the call when dropped, as it also is when an error handler throws.
pub struct Guard {
    local: &'static Local,
    outer: OuterCall,
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.local.call.set(self.outer);
    }
}
