//! Kernels, copies and waits of GPUs, from CUDA, NCCL and OpenCL.
//!
//! Each runtime loads `lib/shim-gpu` as it starts, which calls that runtime's folder here. They all record in the
//! same terms: `calls` takes what threads do, and `operations` what devices do.

mod calls;
mod cuda;
mod nccl;
mod opencl;
mod operations;
mod recording;
mod unseen;

use super::source::{Ending, Hooks, Source, Start, Switch};

/// Without `--gpu` this source only looks, at the end, for a GPU that it should have seen.
static ALWAYS: Switch = Switch::new(|_| true);
pub static SOURCE: Source = Source { switch: &ALWAYS, hooks: Hooks { start, fork, finish, ..Hooks::NONE } };

/// A forked child may become a rank after all.
fn start(_: &Start) {
    recording::SWITCH.follow_options();
}

fn fork() {
    recording::SWITCH.turn_off();
}

fn finish(ending: Ending) {
    // CUDA has a handler of its own for an exit, and OpenCL's operations are stored as they end.
    if ending == Ending::Orderly {
        cuda::stop();
        opencl::finish();
        unseen::explain();
    }
}
