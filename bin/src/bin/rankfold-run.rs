//! Puts the shim in front of a program, and becomes that program.
//!
//! Rust's usual start-up would ignore `SIGPIPE` and open closed streams, and the program would inherit both.
#![no_main]

use clap::Parser;
use rankfold::run::{Arguments, Shim, run};

const SHIM: Shim = Shim { bytes: include_bytes!(env!("SHIM_PATH")) };

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    run(Arguments::parse(), &SHIM)
}
