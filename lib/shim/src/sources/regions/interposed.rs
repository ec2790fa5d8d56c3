//! ROCTx, Caliper and TAU, whose annotations are plain functions. Ours come first, and call theirs.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::Mark::{self, Begin, End, EndIfOpen, Moment, RangeBegin, RangeEnd};

use super::annotate::{Api, Name, annotate, new_range_number};
use crate::sources::events::as_own_work;
use crate::symbols::{NextDefinition, Scope};

type Text = *const c_char;

thread_local! {
    /// The real library may make one of these calls from another.
    static IS_FORWARDING: Cell<bool> = const { Cell::new(false) };
}

struct Forwarding(bool);

impl Drop for Forwarding {
    fn drop(&mut self) {
        IS_FORWARDING.set(self.0);
    }
}

/// The real function, which a program that found ours by name may not have. It is looked for again only after
/// the loaded modules have changed.
fn real<F: Copy>(next: &NextDefinition<F>, changes_seen: &AtomicU64) -> Option<F> {
    next.get_or_find(|name| {
        let changes = Some(crate::modules::loader_changes())
            .filter(|&changes| changes != changes_seen.load(Ordering::Relaxed))?;
        let found = as_own_work(|| Scope::providing(name)?.find(name));
        if found.is_none() {
            changes_seen.store(changes, Ordering::Relaxed);
        }
        found
    })
}

/// Each row gives a function's name and arguments, how to call the real one, and what to record.
macro_rules! interpose {
    ($($symbol:literal ($($argument:ident: $type:ty),*) $(-> $result:ident: $returned:ty = $absent:expr)? => $event:expr;)*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn ours($($argument: $type),*) $(-> $returned)? {
                static NEXT: NextDefinition<unsafe extern "C-unwind" fn($($type),*) $(-> $returned)?> =
                    // SAFETY: each row has the arguments and the result of the real function.
                    unsafe { NextDefinition::new(concat!($symbol, "\0")) };
                static CHANGES_SEEN: AtomicU64 = AtomicU64::new(0);
                let outer = Forwarding(IS_FORWARDING.replace(true));
                // SAFETY: the real function has these arguments, and its API asks for sound names.
                unsafe {
                    let _answer = real(&NEXT, &CHANGES_SEEN).map(|real| real($($argument),*));
                    $(let $result: $returned = _answer.unwrap_or_else(|| $absent);)?
                    if !outer.0 {
                        let (mark, name, handle): (Mark, Name<'_>, u64) = $event;
                        annotate(mark, name, handle);
                    }
                    $($result)?
                }
            }
        };
    )*};
}

const ROCTX: u64 = Api::Roctx.handle(0);
const TAU: u64 = Api::Tau.handle(0);
const REGION: u64 = Api::Caliper.handle(0);
const PHASE: u64 = Api::Caliper.handle(1);
const COMMUNICATION: u64 = Api::Caliper.handle(2);

/// Caliper keeps a stack for each attribute.
fn attribute(id: u64) -> u64 {
    Api::CaliperAttribute.handle(id)
}

fn named_attribute(name: Name<'_>) -> u64 {
    Api::CaliperNamed.handle(name.register().0.into())
}

interpose! {
    "roctxRangePushA"(name: Text) -> depth: c_int = 0 => (Begin, Name::at(name), ROCTX);
    "roctxRangePop"() -> depth: c_int = 0 => (End, Name::ANY, ROCTX);
    "roctxMarkA"(name: Text) => (Moment, Name::at(name), 0);
    "roctxRangeStartA"(name: Text) -> range: u64 = new_range_number() => (RangeBegin, Name::at(name), Api::Roctx.handle(range));
    "roctxRangeStop"(range: u64) => (RangeEnd, Name::ANY, Api::Roctx.handle(range));

    "cali_begin_region"(name: Text) => (Begin, Name::at(name), REGION);
    "cali_end_region"(name: Text) => (End, Name::at(name), REGION);
    "cali_begin_phase"(name: Text) => (Begin, Name::at(name), PHASE);
    "cali_end_phase"(name: Text) => (End, Name::at(name), PHASE);
    "cali_begin_comm_region"(name: Text) => (Begin, Name::at(name), COMMUNICATION);
    "cali_end_comm_region"(name: Text) => (End, Name::at(name), COMMUNICATION);
    "cali_begin_string"(id: u64, name: Text) => (Begin, Name::at(name), attribute(id));
    "cali_safe_end_string"(id: u64, name: Text) => (End, Name::at(name), attribute(id));
    // These two also end numbers, such as a loop's iteration, which are no regions.
    "cali_end"(id: u64) => (EndIfOpen, Name::ANY, attribute(id));
    "cali_end_byname"(key: Text) => (EndIfOpen, Name::ANY, named_attribute(Name::at(key)));
    "cali_begin_byname"(key: Text) => (Begin, Name::at(key), named_attribute(Name::at(key)));
    "cali_begin_string_byname"(key: Text, name: Text) => (Begin, Name::at(name), named_attribute(Name::at(key)));
    // The constructors and destructors behind CALI_CXX_MARK_FUNCTION and CALI_CXX_MARK_SCOPE.
    "_ZN4cali8FunctionC1EPKc"(this: usize, name: Text) => (Begin, Name::at(name), REGION);
    "_ZN4cali8FunctionD1Ev"(this: usize) => (End, Name::ANY, REGION);
    "_ZN4cali15ScopeAnnotationC1EPKc"(this: usize, name: Text) => (Begin, Name::at(name), REGION);
    "_ZN4cali15ScopeAnnotationD1Ev"(this: usize) => (End, Name::ANY, REGION);

    "Tau_start"(name: Text) => (Begin, Name::at(name), TAU);
    "Tau_stop"(name: Text) => (End, Name::at(name), TAU);
    "Tau_pure_start"(name: Text) => (Begin, Name::at(name), TAU);
    "Tau_pure_stop"(name: Text) => (End, Name::at(name), TAU);
    // Older Fortran compilers pass a length of 32 bits.
    "tau_start_"(name: Text, length: usize) => (Begin, Name::counted(name, length as u32 as usize), TAU);
    "tau_stop_"(name: Text, length: usize) => (End, Name::counted(name, length as u32 as usize), TAU);
}
