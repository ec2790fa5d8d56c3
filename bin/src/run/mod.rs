//! `rankfold-run`: sets the environment that loads the shim, and executes the program.

mod counters;
mod program;
mod unpack;
pub mod worker;

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;
use std::{env, ptr};

use anyhow::Context;
use rankfold_launch::{
    CUDA_VARIABLE, KOKKOS_VARIABLE, NCCL_VARIABLE, NESTED_VARIABLE, NO_PROGRAM, NVTX_VARIABLE, Options,
    PROGRAM_VARIABLE, Place, Settings, fold_time, is_first_process, unique_key,
};
use rankfold_profile::text::printable;
pub use unpack::Shim;

/// As a shell has them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Preloaded only for `--io`, so that a program's file calls do not otherwise pass through us.
const FILE_FUNCTIONS: Shim =
    Shim { bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librankfold_shim_io.so")) };

/// For `--gpu`: what the runtimes load, and what is preloaded to see another profiler claim CUPTI.
const GPU_PLUGIN: Shim = Shim { bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librankfold_shim_gpu.so")) };
const CUPTI_FUNCTIONS: Shim =
    Shim { bytes: include_bytes!(concat!(env!("OUT_DIR"), "/librankfold_shim_cupti.so")) };

const AFTER_HELP: &str = "\
Examples:
  mpirun -n 512 rankfold-run ./app input.dat
  srun rankfold-run -o melt lmp -in in.melt
  mpirun -n 64 rankfold-run --sample --counters cycles,instructions ./app
  mpirun -n 4 rankfold-run python3 solver.py

The exit status is the program's own; or 127 if it is not found, 126 if it cannot be run, and 2 for a bad \
option.";

/// Traces an MPI program, with no rebuild. Put it between the MPI launcher and the program.
#[derive(clap::Parser)]
#[command(name = "rankfold-run", version, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,

    /// List the events that --counters can count on this machine
    #[arg(long)]
    list_counters: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "list_counters", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn say(text: &str) {
    let _ = io::stderr().write_all(format!("rankfold: {}\n", printable(text)).as_bytes());
}

/// Returns only if the program cannot be started, with the exit status for that.
pub fn run(Arguments { options, list_counters, command }: Arguments, shim: &Shim) -> i32 {
    if list_counters {
        return counters::list();
    }
    let name = command[0].to_string_lossy();
    if let Err(error) = prepare(options, &command[0], shim)
        && is_first_process()
    {
        say(&format!("{name} runs untraced: {error:#}."));
    }
    let error = execute(&command);
    let is_missing = error.kind() == ErrorKind::NotFound;
    let hint = match program::find(&command[0]) {
        Some(_) if is_missing => {
            " Its interpreter or loader is missing; a script may have Windows line ends."
        }
        None if program::find(std::path::Path::new(".").join(&command[0]).as_os_str()).is_some() => {
            " For a program in this directory, put ./ before its name."
        }
        None if is_missing => " Check its name and your PATH.",
        _ => " Check that it is a program, and that you may execute it.",
    };
    // Hosts may differ, so each rank that fails says so.
    say(&format!("Cannot run {name}: {error}.{hint}"));
    if is_missing { NOT_FOUND } else { CANNOT_RUN }
}

fn prepare(options: Options, program: &OsStr, shim: &Shim) -> anyhow::Result<()> {
    let Some(path) = program::find(program) else { return Ok(()) };
    program::check_takes_preload(&path)?;
    let file_functions = options.io.then(|| FILE_FUNCTIONS.unpack()).transpose()?;
    let gpu_plugin = options.gpu.then(|| GPU_PLUGIN.unpack()).transpose()?;
    let cupti_functions = options.gpu.then(|| CUPTI_FUNCTIONS.unpack()).transpose()?;
    let wants_regions = !options.no_regions;
    let place = Place::from_environment();
    let settings = Settings {
        options,
        directory: env::current_dir().context("the working directory is gone")?.into(),
        launched_pid: std::process::id(),
        launched_program: program.to_string_lossy().into_owned(),
        launched_at: SystemTime::now(),
        place,
        launch: place.filter(|place| place.ranks > 1).map_or_else(unique_key, Place::job_key),
        scheduled_end: fold_time::scheduled_end(),
        // Without it the job can still record, and says that it cannot fold.
        rankfold_run: env::current_exe().unwrap_or_default().into(),
    };
    let (settings, library) = (settings.to_variable()?, shim.unpack()?);
    set(Settings::VARIABLE, settings.as_ref());
    set(NESTED_VARIABLE, &env::var_os(NESTED_VARIABLE).unwrap_or_else(|| "0".into()));
    set(PROGRAM_VARIABLE, NO_PROGRAM.as_ref());
    if wants_regions {
        offer_tool([NVTX_VARIABLE, KOKKOS_VARIABLE], library.as_os_str());
    }
    if let Some(plugin) = gpu_plugin {
        offer_tool([CUDA_VARIABLE, NCCL_VARIABLE], plugin.as_os_str());
        prepend("OPENCL_LAYERS", plugin.as_os_str());
    }
    for companion in file_functions.iter().chain(&cupti_functions) {
        prepend("LD_PRELOAD", companion.as_os_str());
    }
    // First, so that another preloaded tool is called by us and both work.
    prepend("LD_PRELOAD", library.as_os_str());
    // AddressSanitizer aborts a program if any library is loaded before it.
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(())
}

fn set(name: &str, value: &OsStr) {
    // SAFETY: this process has one thread.
    unsafe { env::set_var(name, value) };
}

/// Each of these variables names one tool, and another tool's value stays.
fn offer_tool(variables: [&str; 2], library: &OsStr) {
    for name in variables.into_iter().filter(|name| env::var_os(name).is_none_or(|tool| tool.is_empty())) {
        set(name, library);
    }
}

fn prepend(name: &str, item: &OsStr) {
    let rest = env::var_os(name).filter(|rest| !rest.is_empty());
    set(name, &[item].into_iter().chain(rest.as_deref()).collect::<Vec<_>>().join(":".as_ref()));
}

/// `Command::exec` would reset `SIGPIPE`.
fn execute(command: &[OsString]) -> io::Error {
    let words: Vec<_> =
        command.iter().map(|word| CString::new(word.as_bytes()).unwrap_or_default()).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: C strings, in a list that ends with null.
    unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };
    io::Error::last_os_error()
}
