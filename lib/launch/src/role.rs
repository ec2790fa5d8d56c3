//! Tells the user's program from the wrappers that start it and the commands that they run beside it.
//!
//! This matters only to programs without MPI: whichever process starts MPI is a rank.

use std::path::Path;

/// Programs that exist to start another. Some enter namespaces, which fails once a process has a thread
/// of ours.
const WRAPPERS: &str = "\
    apptainer aprun ash bash bsd-csh busybox bwrap ch-run chrt csh dash enroot env fish flock flux gdb \
    hwloc-bind hydra_bstrap_proxy hydra_pmi_proxy ionice jsrun ksh ksh93 mpiexec mpirun nice nohup \
    nsenter numactl orted orterun perf podman prlimit prte prted prterun rankfold-merge rankfold-report \
    rankfold-run setarch setpriv setsid sh shifter singularity srun starter stdbuf strace taskset tcsh \
    time timeout unshare xargs zsh";
const SYSTEM_DIRECTORIES: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec"];
/// These run the user's code, wherever they are installed.
const INTERPRETERS: &[&str] = &["python", "pypy", "julia"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Never a rank.
    Wrapper,
    /// One of the system's commands, which is a rank only if `rankfold-run` itself became it.
    Command,
    Program,
}

impl Role {
    /// `executable` is what the kernel runs, with links resolved: for a script, its interpreter.
    pub fn of(executable: &Path) -> Self {
        let name = executable.file_name().unwrap_or_default().to_string_lossy();
        // Distributions name launchers like `mpiexec.hydra`.
        if WRAPPERS.split(' ').any(|wrapper| wrapper == name)
            || name.starts_with("mpiexec.")
            || name.starts_with("mpirun.")
        {
            Self::Wrapper
        } else if SYSTEM_DIRECTORIES.iter().any(|directory| executable.starts_with(directory))
            && !INTERPRETERS.iter().any(|interpreter| name.starts_with(interpreter))
        {
            Self::Command
        } else {
            Self::Program
        }
    }
}
