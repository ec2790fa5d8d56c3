//! The MPIs under test: how to compile for each, and how to launch under it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::paths::{kept, tool_cache};
use crate::{Launch, source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    Mpich,
    /// The ABI of the MPI-5 standard.
    Standard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mpi {
    OpenMpi4,
    Mpich4,
    OpenMpi5,
    Mpich5,
    Intel,
    /// MPICH 5, built for the standard ABI. It has no Fortran bindings.
    Abi,
}

impl Mpi {
    /// The MPI that Debian's applications, and rsmpi, are built with.
    pub const SYSTEM: Self = Self::OpenMpi4;

    pub fn all() -> Vec<Self> {
        let names = env::var("RANKFOLD_TEST_MPIS").unwrap_or_else(|_| "openmpi4,mpich4".into());
        let known = [Self::OpenMpi4, Self::Mpich4, Self::OpenMpi5, Self::Mpich5, Self::Intel, Self::Abi];
        let named = |name| known.into_iter().find(|mpi| mpi.name() == name);
        names
            .split(',')
            .map(|name| named(name).unwrap_or_else(|| panic!("no MPI is called {name}")))
            .collect()
    }

    /// One MPI, for a test that gains nothing from running under each.
    pub fn any() -> Self {
        Self::all()[0]
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn family(self) -> Family {
        match self {
            Self::OpenMpi4 | Self::OpenMpi5 => Family::OpenMpi,
            Self::Mpich4 | Self::Mpich5 | Self::Intel => Family::Mpich,
            Self::Abi => Family::Standard,
        }
    }

    /// Whether it has the sessions, partitions and persistent collectives of MPI 4.0.
    pub fn has_mpi_4(self) -> bool {
        self != Self::OpenMpi4
    }

    pub fn has_large_counts(self) -> bool {
        self.family() != Family::OpenMpi
    }

    /// Where `scripts/test-all-mpis` installed it. Debian's have no directory of their own.
    fn prefix(self) -> Option<PathBuf> {
        match self {
            Self::OpenMpi4 | Self::Mpich4 => None,
            Self::Abi => Self::Mpich5.prefix(),
            _ => Some(tool_cache().join("mpis").join(self.name())),
        }
    }

    /// The shared library that holds its C functions.
    pub fn library(self) -> PathBuf {
        let name = match self {
            Self::OpenMpi4 | Self::OpenMpi5 => "libmpi.so.40",
            Self::Mpich4 => "libmpich.so.12",
            Self::Mpich5 | Self::Intel => "libmpi.so.12",
            Self::Abi => "libmpi_abi.so.1",
        };
        let debian = || format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into();
        self.prefix().map_or_else(debian, |prefix| prefix.join("lib")).join(name)
    }

    /// The C functions that its library exports. Large-count forms go by their plain name.
    pub fn exported_functions(self) -> BTreeSet<String> {
        let symbols = Command::new("nm").args(["-D", "--defined-only"]).arg(self.library()).finish();
        let symbols = symbols.succeeded().stdout;
        let code = symbols.lines().filter_map(|line| line.split_once(" T ").or(line.split_once(" W ")));
        let names = code.map(|(_, name)| name.split('@').next().unwrap());
        // Fortran's names, and the predefined callbacks, are all in one case.
        let functions = names.filter(|name| name.starts_with("MPI_") && name.contains(char::is_lowercase));
        functions.map(|name| name.strip_suffix("_c").unwrap_or(name).into()).collect()
    }

    /// Any command, in the environment that this MPI's programs need.
    pub fn command(self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("RANKFOLD_")) {
            command.env_remove(name);
        }
        // Keeps each build's unpacked library out of the user's own cache.
        command.env("HOME", kept("home")).env_remove("XDG_CACHE_HOME");
        // Whether a job folds must not depend on how busy the machine is.
        command.env("RANKFOLD_FOLD_SECONDS", "170");
        // Listing the OpenCL devices would double the time that each job takes to start.
        command.env("HWLOC_COMPONENTS", "-opencl");
        command.env_remove("LD_LIBRARY_PATH").envs(self.settings().iter().copied());
        if let Some(prefix) = self.prefix() {
            let path = env::var_os("PATH").unwrap();
            let path = env::split_paths(&path).chain([prefix.join("bin")]);
            command.env("PATH", env::join_paths(path).unwrap());
            if self == Self::Intel {
                command.env("LD_LIBRARY_PATH", prefix.join("lib")).env("I_MPI_ROOT", prefix);
            }
        }
        command
    }

    /// Keeps jobs on shared memory, unpinned, and quick to start, whoever runs them.
    fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::OpenMpi4 | Self::OpenMpi5 => &[
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                ("OMPI_MCA_pml", "ob1"),
                ("OMPI_MCA_btl", "self,vader"),
                ("OMPI_MCA_mpi_yield_when_idle", "1"),
                ("OMPI_MCA_ess_singleton_isolated", "1"),
                ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
                ("OMPI_CC", "gcc"),
                ("OMPI_CXX", "g++"),
                ("OMPI_FC", "gfortran"),
            ],
            Self::Mpich4 => &[("UCX_TLS", "self,sm")],
            Self::Mpich5 | Self::Abi => &[("UCX_TLS", "self,sm"), ("MPICH_CC", "gcc"), ("MPICH_CXX", "g++")],
            Self::Intel => &[("I_MPI_FABRICS", "shm"), ("I_MPI_PIN", "0"), ("I_MPI_HYDRA_BOOTSTRAP", "fork")],
        }
    }

    /// The path of one of its tools, such as `mpicc`.
    pub fn tool(self, name: &str) -> PathBuf {
        match self.prefix() {
            Some(prefix) => prefix.join("bin").join(name),
            None if self == Self::OpenMpi4 => format!("{name}.openmpi").into(),
            None => format!("{name}.mpich").into(),
        }
    }

    /// The options that let `mpiexec` start more ranks than there are cores.
    pub fn launcher_options(self) -> &'static [&'static str] {
        if self.family() == Family::OpenMpi { &["--oversubscribe", "--bind-to", "none"] } else { &[] }
    }

    /// `mpiexec`, ready for `-n RANKS PROGRAM`.
    pub fn launcher(self) -> Command {
        let mut launcher = self.command(self.tool("mpiexec"));
        launcher.args(self.launcher_options());
        launcher
    }

    fn compiler(self, extension: &str) -> Command {
        let name = match (extension, self) {
            ("c", Self::Abi) => "mpicc_abi",
            ("c", _) => "mpicc",
            ("cpp", Self::Abi) => "mpicxx_abi",
            ("cpp", _) => "mpicxx",
            ("f" | "f90" | "F90", _) => "mpif90",
            _ => panic!("no compiler for .{extension}"),
        };
        let mut compiler = self.command(self.tool(name));
        if let Some(prefix) = self.prefix() {
            compiler.arg(format!("-Wl,-rpath,{}/lib", prefix.display()));
            if self == Self::Intel && name == "mpif90" {
                // The wrapper looks for these modules where the wheel does not put them.
                compiler.arg(format!("-I{}/include/mpi/gfortran/11.1.0", prefix.display()));
            }
        }
        compiler
    }

    /// Builds a C, C++ or Fortran file of `tests/programs` with `-g -O1` and then `flags`.
    /// The result is shared between tests, and kept until the file or a shared header changes.
    pub fn compile(self, name: &str, flags: &[&str]) -> PathBuf {
        let source = source(name);
        let extension = source.extension().unwrap().to_str().unwrap();
        let mut key = DefaultHasher::new();
        (flags, fs::read(&source).unwrap(), headers()).hash(&mut key);
        let directory = kept(&format!("{}/{:016x}", self.name(), key.finish()));
        let program = directory.join(source.file_stem().unwrap());
        if !program.exists() {
            let staging = tempfile::tempdir_in(&directory).unwrap();
            let mut compiler = self.compiler(extension);
            compiler.current_dir(&staging).args(["-g", "-O1", "-pthread", "-o", "built"]).arg(&source);
            compiler.args(flags).finish().succeeded();
            // Fails if another test has just built it, and leaves that file in use.
            _ = fs::hard_link(staging.path().join("built"), &program);
        }
        program
    }
}

fn headers() -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = fs::read_dir(source("")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}
