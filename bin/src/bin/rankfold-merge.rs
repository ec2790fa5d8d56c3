use std::process::ExitCode;

use clap::Parser;
use rankfold::merge::{self, Options};

fn main() -> ExitCode {
    rankfold::exit_with(merge::run(&Options::parse()))
}
