"""Builds the workloads, and runs them bare or under a tool."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARIES = Path(os.environ["BINARIES"])
INTEL = Path(os.environ["MPIS"]) / "intel"
SCRATCH = Path(os.environ["SCRATCH"])

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    # Listing the OpenCL devices would add to each job's time and memory.
    "HWLOC_COMPONENTS": "-opencl",
    "OMP_NUM_THREADS": "1",
    "UCX_TLS": "self,sm",
    "I_MPI_ROOT": str(INTEL),
    "I_MPI_FABRICS": "shm",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
}


class Failed(Exception):
    """A command that could not give its figure."""


@dataclass
class Result:
    output: str
    wall_s: float
    cpu_s: float
    peak_mib: float

    def number(self, label: str) -> float:
        """The number that the command printed after `label`."""
        found = re.search(re.escape(label) + r"([\d.]+)", self.output)
        if not found:
            raise Failed(f"{label} is not in: {self.output}")
        return float(found[1])


def run(directory: Path, *words: str | Path) -> Result:
    environment = os.environ | ENVIRONMENT | {"PATH": f"{os.environ['PATH']}:{INTEL}/bin"}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                words, cwd=directory, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        except FileNotFoundError as error:
            raise Failed(f"{words[0]} is not installed") from error
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        output.seek(0)
        result = Result(output.read(), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    if status:
        raise Failed(f"{' '.join(map(str, words))}: {result.output[-300:]}")
    return result


def empty(name: str) -> Path:
    """A directory of this name with nothing in it."""
    shutil.rmtree(SCRATCH / name, ignore_errors=True)
    (SCRATCH / name).mkdir()
    return SCRATCH / name


def mpi_tool(mpi: str, name: str) -> str | Path:
    return INTEL / "bin" / name if mpi == "intel" else f"{name}.{mpi}"


@functools.cache
def program(source: str, mpi: str = "openmpi", *flags: str) -> tuple[str | Path, ...]:
    """The command that runs a source file of this directory."""
    if source.endswith(".py"):
        return (sys.executable, HERE / source)
    built = empty(f"{source}-{mpi}") / "built"
    compiler = mpi_tool(mpi, "mpicc" if source.endswith(".c") else "mpif90")
    run(built.parent, compiler, "-O2", "-g", "-pthread", HERE / source, "-o", built, *flags)
    return (built,)


@dataclass
class Job:
    words: tuple[str | Path, ...]
    mpi: str = "openmpi"
    ranks: int = 2
    #: Options of rankfold-run. The default leaves the fold out, to time the recording alone.
    options: tuple[str, ...] = ("--no-fold",)
    binding: str = "core"

    def prefix(self, tool: str) -> tuple[str | Path, ...]:
        match tool:
            case "floor":
                return ("env", f"LD_PRELOAD={program('floor.c', self.mpi, '-shared', '-fPIC')[0]}")
            case "rankfold":
                return (BINARIES / "rankfold-run", "-o", "run", *self.options)
            case "peer":
                return ("eztrace", "-t", self.mpi)
        return ()

    def under(self, tool: str) -> Result:
        """Runs as bare, floor, rankfold or peer, and leaves any trace in SCRATCH/tool."""
        binding = ("--bind-to", self.binding) if self.mpi != "intel" else ()
        launcher = (mpi_tool(self.mpi, "mpiexec"), *binding, "-n", str(self.ranks))
        return run(empty(tool), *launcher, *self.prefix(tool), *self.words)
