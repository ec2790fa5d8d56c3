//! What all vendors' parts share: whether to record, and the names of kernels and functions.

use rankfold_rank_file::Definition;

use crate::sources::labels::{Labels, labels_for};
use crate::sources::source::Switch;
use crate::{recorder, state};

pub static SWITCH: Switch = Switch::new(|options| options.gpu);
pub static NAMES: Labels = labels_for!("kernels");

/// The runtimes go on calling us in a forked child, and after the recording has ended.
pub fn is_on() -> bool {
    SWITCH.is_on() && state::is_on()
}

/// Puts a note in the profile, which also keeps the report from calling the run healthy.
pub fn say_unseen(text: impl Into<String>) {
    recorder::define(&Definition::UnseenDevice { text: text.into() });
}
