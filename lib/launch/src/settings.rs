//! The user's options, and their passage from `rankfold-run` to the shim.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::launcher::Place;

/// "0" until a process initialises MPI, and "1" for its descendants, whose jobs are not the user's run.
pub const NESTED_VARIABLE: &str = "RANKFOLD_NESTED";

/// Names the nearest ancestor that is a program of the user's, whose descendants are its helpers and not
/// ranks. The value is a process id and a digest of its [`Place`], in hexadecimal, and is changed in place.
pub const PROGRAM_VARIABLE: &str = "RANKFOLD_PROGRAM";
pub const NO_PROGRAM: &str = "00000000-0000000000000000";

/// Where NVTX and Kokkos look for a tool. Kokkos before 3.7 knows only the last.
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
pub const KOKKOS_VARIABLE: &str = "KOKKOS_TOOLS_LIBS";
pub const KOKKOS_OLD_VARIABLE: &str = "KOKKOS_PROFILE_LIBRARY";

/// Where the CUDA driver and NCCL look for a tool.
pub const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
pub const NCCL_VARIABLE: &str = "NCCL_PROFILER_PLUGIN";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct Options {
    /// The run directory. A run that is there already is moved aside [default: rankfold-PROGRAM-JOB]
    #[cfg_attr(feature = "clap", arg(short, long, env = "RANKFOLD_OUTPUT", value_name = "RUN"))]
    pub output: Option<OsString>,

    /// Only record, and leave the trace and the profile to rankfold-merge
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_NO_FOLD", value_parser = switch))]
    pub no_fold: bool,

    /// Leave the fold to rankfold-merge if it would take longer [default: 10, or 2% of the run if that is more]
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_FOLD_SECONDS", value_name = "SECONDS", value_parser = seconds))]
    pub fold_seconds: Option<Duration>,

    /// A rank's share of the disk, such as 200M. Past it, calls are only summed
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_MAX_DISK", value_name = "SIZE", value_parser = size))]
    pub max_disk: Option<u64>,

    /// Record POSIX and stdio file operations: bytes and time for each file
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_IO", value_parser = switch))]
    pub io: bool,

    /// Record GPU kernels, copies and waits, of CUDA, NCCL and OpenCL
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_GPU", value_parser = switch))]
    pub gpu: bool,

    /// Record OpenMP parallel regions and idle time. Needs LLVM's runtime or one like it, not GCC's
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_OPENMP", value_parser = switch))]
    pub openmp: bool,

    /// Ignore the program's annotations (NVTX, ROCTx, Kokkos, Caliper, TAU and rankfold.h)
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_NO_REGIONS", value_parser = switch))]
    pub no_regions: bool,

    /// Promise that every rank runs under rankfold-run with this option. Ranks that write to a
    /// directory on each host can then compare clocks and fold. A broken promise hangs the job
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_ALL_TRACED", value_parser = switch))]
    pub all_traced: bool,

    /// Sample every thread's call stack, to see which functions and lines take the time
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_SAMPLE", value_parser = switch))]
    pub sample: bool,

    /// Sample this many times in a second of each thread's CPU time [default: 200]
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_SAMPLE_RATE", value_name = "HZ", value_parser = rate))]
    pub sample_rate: Option<u32>,

    /// Count these events in computation, in MPI and in regions, such as cycles,instructions
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_COUNTERS", value_name = "EVENTS"))]
    pub counters: Vec<String>,

    /// Also record each host's network, InfiniBand, temperature and energy counters
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_SYSTEM", value_parser = switch))]
    pub system: bool,

    /// Do not record memory, CPU use, context switches and CPU binding
    #[cfg_attr(feature = "clap", arg(long, env = "RANKFOLD_NO_RESOURCES", value_parser = switch))]
    pub no_resources: bool,
}

impl Options {
    /// An empty `RANKFOLD_COUNTERS` asks for nothing.
    pub fn is_counting(&self) -> bool {
        self.counters.iter().any(|list| !list.trim().is_empty())
    }

    /// Whether a source is asked for that needs the rank's file while the program runs.
    pub fn measures_from_start(&self) -> bool {
        self.io
            || self.gpu
            || self.openmp
            || self.system
            || self.is_counting()
            || self.sample_rate().is_some()
    }

    /// `None` if the program is not to be sampled.
    pub fn sample_rate(&self) -> Option<u32> {
        self.sample_rate.or(self.sample.then_some(200))
    }
}

/// No kernel looks at its CPU timers more than 1000 times a second.
#[cfg(feature = "clap")]
fn rate(value: &str) -> Result<u32, &'static str> {
    let rate = value.trim().to_lowercase().trim_end_matches("hz").trim_end().parse().ok();
    rate.filter(|rate| (1..=1000).contains(rate)).ok_or("write a whole number from 1 to 1000")
}

#[cfg(feature = "clap")]
fn seconds(value: &str) -> Result<Duration, &'static str> {
    let seconds = value.trim().trim_end_matches(['s', 'S']).trim_end().parse().ok();
    let seconds = seconds.filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 60 or 0.5")
}

/// Units are powers of 1024, as they are for `du` and for quotas.
#[cfg(feature = "clap")]
fn size(value: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(value.trim()).ok();
    bytes.filter(|&bytes| bytes >= 1 << 20).ok_or("write a size of 1M or more, such as 200M or 1.5G")
}

/// Reads a switch that was set through its variable.
#[cfg(feature = "clap")]
fn switch(value: &str) -> Result<bool, &'static str> {
    match value.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "y" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "n" | "off" => Ok(false),
        _ => Err("set its RANKFOLD_ variable to 1 or 0"),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub options: Options,
    /// Where `rankfold-run` was started. The program may go elsewhere.
    pub directory: OsString,
    /// The process that `rankfold-run` became, and the program that it was given.
    pub launched_pid: u32,
    pub launched_program: String,
    pub launched_at: SystemTime,
    /// Where the launcher put `rankfold-run`, if there is one.
    pub place: Option<Place>,
    /// The same for every `rankfold-run` that the launcher started together with this one.
    pub launch: u64,
    /// When the scheduler will end the job, if it says.
    pub scheduled_end: Option<SystemTime>,
    /// The path of `rankfold-run`, which ranks start again as their workers.
    pub rankfold_run: OsString,
}

impl Settings {
    pub const VARIABLE: &str = "RANKFOLD_SETTINGS";

    pub fn to_variable(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }

    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&std::env::var(Self::VARIABLE).ok()?).ok()
    }

    #[cfg(test)]
    pub(crate) fn for_tests() -> Self {
        Self {
            options: Options::default(),
            directory: OsString::new(),
            launched_pid: 0,
            launched_program: String::new(),
            launched_at: SystemTime::UNIX_EPOCH,
            place: None,
            launch: 0,
            scheduled_end: None,
            rankfold_run: OsString::new(),
        }
    }

    /// The run directory that the user asked for.
    pub fn output(&self) -> Option<PathBuf> {
        let output = self.options.output.as_ref().filter(|output| !output.is_empty())?;
        Some(PathBuf::from(&self.directory).join(output))
    }
}
