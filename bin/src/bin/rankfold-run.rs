//! Puts the shim in front of a program, and becomes that program. Ranks start it again to fold for them.
//!
//! Rust's usual start-up would ignore `SIGPIPE` and open closed streams, and the program would inherit both.
#![no_main]

use clap::Parser;
use rankfold::run::{Arguments, Shim, run, worker};

const SHIM: Shim = Shim { bytes: include_bytes!(env!("SHIM_PATH")) };

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    if std::env::args_os().nth(1).is_some_and(|word| word == rankfold_launch::worker::ARGUMENT) {
        return worker::serve();
    }
    run(Arguments::parse(), &SHIM)
}
