//! The generator as a command, for benchmarks. It is not installed with the others.

use std::path::PathBuf;

use anyhow::Context;
use clap::Parser;
use rankfold_synth::Job;

/// Writes a made-up run, and prints the figures that its profile must have as JSON
#[derive(Parser)]
#[command(
    about,
    after_help = "Examples:
  rankfold-synth big --ranks 4096 --calls 1000000000
  rankfold-synth skewed --ranks 8 --ranks-per-host 2 --offset-ns 3000000000 --drift-ppm 100 --syncs missing"
)]
struct Options {
    /// The directory to write
    run: PathBuf,
    /// Take as many steps as make this many calls in all
    #[arg(long, conflicts_with = "steps")]
    calls: Option<u64>,
    #[command(flatten)]
    job: Job,
}

fn main() -> anyhow::Result<()> {
    let Options { run, calls, mut job } = Options::parse();
    if let Some(calls) = calls {
        job = job.with_calls(calls);
    }
    let answers = job.write(&run).with_context(|| format!("cannot write a new run in {}", run.display()))?;
    println!("{}", serde_json::to_string_pretty(&answers)?);
    Ok(())
}
