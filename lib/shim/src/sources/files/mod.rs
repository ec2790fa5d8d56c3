//! Operations on regular files, for `--io`.

mod descriptors;
mod operations;
mod stdio;

use super::source::{Hooks, Source, notice};
use crate::recorder::clock;

pub static SOURCE: Source =
    Source { switch: &operations::SWITCH, hooks: Hooks { load, fork, ..Hooks::NONE } };

fn load() {
    clock::scale();
    if stdio::attach().is_none() {
        notice("--io cannot see into this C library, so reads and writes through stdio are left out.");
    }
    descriptors::adopt();
}

fn fork() {
    if descriptors::are_watched() {
        descriptors::adopt();
    }
}
