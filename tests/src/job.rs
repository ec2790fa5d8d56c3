//! One launch of a program under `rankfold-run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::paths::kept;
use crate::{Finished, Launch, Mpi, Run, Running, Scratch, binary, source};

/// By default `mpiexec -n 2 rankfold-run -o run PROGRAM`, in a scratch directory of its own.
/// Clones share that directory.
#[derive(Clone)]
pub struct Job {
    mpi: Mpi,
    ranks: Option<u32>,
    traced: bool,
    output: Option<PathBuf>,
    options: Vec<OsString>,
    program: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    scratch: Arc<Scratch>,
}

impl Job {
    /// For a program that is already built. `Mpi::job` builds one.
    pub fn new(mpi: Mpi, program: impl Into<OsString>) -> Self {
        Self {
            mpi,
            ranks: Some(2),
            traced: true,
            output: Some("run".into()),
            options: Vec::new(),
            program: vec![program.into()],
            environment: Vec::new(),
            scratch: Arc::default(),
        }
    }

    pub fn ranks(self, ranks: u32) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// One rank, started without `mpiexec`: the quickest job, and its exit status is the program's own.
    pub fn alone(self) -> Self {
        Self { ranks: None, ..self }
    }

    pub fn untraced(self) -> Self {
        Self { traced: false, ..self }
    }

    /// The value of `-o`, from the job's directory.
    pub fn output(self, run: impl Into<PathBuf>) -> Self {
        Self { output: Some(run.into()), ..self }
    }

    /// Leaves out `-o`.
    pub fn default_output(self) -> Self {
        Self { output: None, ..self }
    }

    /// Adds arguments of the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.program.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds options of `rankfold-run`.
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// The job's working directory.
    pub fn directory(&self) -> &Path {
        &self.scratch
    }

    /// The command line of one rank.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = Vec::new();
        if self.traced {
            words.push(binary("rankfold-run").into());
            words.extend(self.output.iter().flat_map(|run| ["-o".into(), run.into()]));
            words.extend_from_slice(&self.options);
        }
        [words, self.program.clone()].concat()
    }

    /// Any command, in the job's directory and environment.
    pub fn beside(&self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Command {
        let mut words = words.into_iter().map(Into::into);
        let mut command = self.mpi.command(words.next().unwrap());
        if self.ranks.is_none() {
            // Jobs of Open MPI 4 without a launcher would all make and remove the same directory.
            command.env("OMPI_MCA_orte_tmpdir_base", self.directory());
        }
        command.args(words).current_dir(self.directory()).envs(self.environment.clone());
        command
    }

    /// `mpiexec` with its options, in the job's directory and environment.
    pub fn launcher(&self) -> Command {
        let mut launcher = self.beside([self.mpi.tool("mpiexec")]);
        launcher.args(self.mpi.launcher_options());
        launcher
    }

    pub fn command(&self) -> Command {
        let Some(ranks) = self.ranks else { return self.beside(self.words()) };
        let mut launcher = self.launcher();
        launcher.args(["-n", &ranks.to_string()]).args(self.words());
        launcher
    }

    /// Starts the job. `recording` reads its run, while it runs or afterwards.
    pub fn start(&self) -> Running {
        self.command().start()
    }

    /// Runs the job to its end, however it ends.
    #[track_caller]
    pub fn finish(&self) -> Finished {
        self.start().finish()
    }

    /// Runs the job, which must succeed.
    #[track_caller]
    pub fn run(&self) -> Run {
        let Finished { stdout, stderr, .. } = self.finish().succeeded();
        Run { stdout, stderr, ..self.recording() }
    }

    /// The run directory that `-o` names.
    pub fn recording(&self) -> Run {
        self.recording_at(self.output.as_deref().unwrap_or(Path::new("")))
    }

    /// Another run directory, from the job's directory.
    pub fn recording_at(&self, path: impl AsRef<Path>) -> Run {
        Run { _scratch: Some(self.scratch.clone()), ..Run::at(self.directory().join(path)) }
    }
}

impl Mpi {
    /// A traced job of a file of `tests/programs`, in C, C++, Fortran or Python.
    pub fn job(self, name: &str) -> Job {
        if name.ends_with(".py") {
            let job = Job::new(self, crate::python()).args([source(name)]);
            let job = job.env("MPI4PY_LIBMPI", self.library());
            if self != Self::Mpich4 {
                return job;
            }
            // The wheel asks for the library by the name that Debian has changed.
            let directory = kept("mpich4/lib");
            _ = std::os::unix::fs::symlink(self.library(), directory.join("libmpi.so.12"));
            job.env("LD_LIBRARY_PATH", directory)
        } else {
            Job::new(self, self.compile(name, &[]))
        }
    }
}
