//! The one unwinder. It reads `.eh_frame`, and so needs no frame pointers.
//!
//! [`Unwinder`] takes one step from any instruction, and is safe in a signal handler. [`Callers`] starts from
//! a call, where it is quick, because it keeps a rule for each return address that it has met.

mod callers;
mod step;

pub use callers::{Callers, has_frame_at, is_in_signal_handler, is_under_loader};
pub use step::{Frame, LiveStack, Step, Unwinder};
