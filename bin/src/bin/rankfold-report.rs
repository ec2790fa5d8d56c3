use std::process::ExitCode;

use clap::Parser;
use rankfold::report::Options;

fn main() -> ExitCode {
    rankfold::exit_with(rankfold::report::run(&Options::parse()))
}
