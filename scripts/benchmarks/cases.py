"""What is measured. A case is a function from a tool's name to its figure."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from applications import espresso, gromacs, lammps
from launch import BINARIES, SCRATCH, Job, Result, empty, program, run

ALL = ("bare", "floor", "rankfold", "peer")
NO_FLOOR = ("bare", "rankfold", "peer")
OWN = ("bare", "rankfold")
#: Software events, which every machine has.
COUNTED = "task-clock,page-faults"
PAIR = ("rankfold", "peer")
RUN = SCRATCH / "rankfold/run"

Measure = Callable[[str], float]

#: From the bare, Rankfold and peer figures to the one that a limit applies to. A missing bare figure is 0.
FORMULAS: dict[str, Callable[[float, float, float], float]] = {
    "ratio": lambda bare, ours, peer: (ours - bare) / (peer - bare),
    "whole ratio": lambda _bare, ours, peer: ours / peer,
    "added": lambda bare, ours, _peer: ours - bare,
    "slowdown": lambda bare, ours, _peer: ours / bare - 1,
}


@dataclass
class Case:
    unit: str
    tools: tuple[str, ...]
    #: Takes the scale of the work, and does what need not be repeated.
    prepare: Callable[[float], Measure]
    #: A key of `FORMULAS`.
    judged_by: str = "ratio"
    limit: float | None = None
    #: For a figure that does not vary.
    once: bool = False


def callcost(mode: str, iterations: float, source: str = "callcost.c", mpi: str = "openmpi") -> Job:
    return Job((*program(source, mpi), mode, str(max(1, int(iterations)))), mpi)


def per_call(
    mode: str,
    iterations: int,
    tools: tuple[str, ...] = NO_FLOOR,
    limit: float | None = None,
    source: str = "callcost.c",
    mpi: str = "openmpi",
    unbound_ranks: int = 0,
) -> Case:
    def prepare(scale: float) -> Measure:
        job = callcost(mode, iterations * scale, source, mpi)
        job = replace(job, ranks=unbound_ranks, binding="none") if unbound_ranks else job
        return lambda tool: job.under(tool).number("ns_per_call=")

    return Case("ns a call", tools, prepare, limit=limit)


def source_cost(*options: str) -> Case:
    """A call with one of the optional sources on."""

    def prepare(scale: float) -> Measure:
        job = replace(callcost("self", 300_000 * scale), options=("--no-fold", *options))
        return lambda tool: job.under(tool).number("ns_per_call=")

    return Case("ns a call", OWN, prepare, "added")


def per_event(mode: str, iterations: int, unit: str, *options: str) -> Case:
    """What a source other than MPI adds. LLVM's OpenMP runtime is linked first, so it is the one used."""

    def prepare(scale: float) -> Measure:
        words = program("sources.c", "openmpi", "-fopenmp", "-l:libomp.so.5")
        count = str(max(1, int(iterations * scale)))
        job = Job((*words, mode, count), ranks=1, options=("--no-fold", *options), binding="none")
        return lambda tool: job.under(tool).number("ns_per_call=")

    return Case(unit, OWN, prepare, "added")


def opencl_launch(scale: float) -> Measure:
    words = ("env", "POCL_MAX_PTHREAD_COUNT=1", *program("opencl.c", "openmpi", "-lOpenCL"))
    job = Job((*words, str(max(1, int(100_000 * scale)))), ranks=1, options=("--no-fold", "--gpu"))
    return lambda tool: job.under(tool).number("ns_per_call=")


def printed(mode: str, iterations: int, label: str) -> Callable[[float], Measure]:
    return lambda scale: lambda tool: callcost(mode, iterations * scale).under(tool).number(label)


def merge(*options: str | Path) -> Result:
    return run(SCRATCH, BINARIES / "rankfold-merge", RUN, *options)


def trace_bytes(application: Callable[[float], Job], limit: float | None = None) -> Case:
    def prepare(scale: float) -> Measure:
        job = application(scale)

        def measure(tool: str) -> float:
            job.under(tool)
            trace = RUN if tool == "rankfold" else next((SCRATCH / tool).glob("*_trace"))
            size = sum(file.stat().st_size for file in trace.rglob("*") if file.is_file())
            # Rankfold runs first, so its count of the calls serves both.
            merge("-o", empty("folded"))
            return size / int(json.loads((SCRATCH / "folded/profile.json").read_text())["job"]["calls"])

        return measure

    return Case("bytes a call", PAIR, prepare, limit=limit, once=True)


def whole_application(application: Callable[[float], Job]) -> Case:
    def prepare(scale: float) -> Measure:
        job = replace(application(scale), options=())
        return lambda tool: job.under(tool).wall_s

    return Case("s", NO_FLOOR, prepare, "slowdown")


def lammps_loop(*options: str) -> Callable[[float], Measure]:
    def prepare(scale: float) -> Measure:
        job = replace(lammps(scale), options=options)
        return lambda tool: job.under(tool).number("Loop time of ")

    return prepare


def thirty_million(scale: float) -> Job:
    return callcost("self", 5_000_000 * scale)


def whole_job(scale: float) -> Measure:
    return lambda tool: replace(thirty_million(scale), options=()).under(tool).wall_s


def hello(_scale: float) -> Measure:
    return lambda tool: replace(callcost("self", 1), options=()).under(tool).wall_s * 1000


def merge_cpu(scale: float) -> Measure:
    for tool in PAIR:
        thirty_million(scale).under(tool)
    anchor = next((SCRATCH / "peer").rglob("*.otf2"))
    return lambda tool: (run(SCRATCH, "otf2-print", "--silent", anchor) if tool == "peer" else merge()).cpu_s


def merge_cores(scale: float) -> Measure:
    thirty_million(scale).under("rankfold")
    return lambda tool: merge("--jobs", "1" if tool == "peer" else "2").wall_s


def merge_memory(scale: float) -> Measure:
    empty("rankfold")
    run(SCRATCH, BINARIES / "rankfold-synth", RUN, "--ranks", "4096", "--calls", str(int(1e9 * scale)))
    return lambda _tool: merge().peak_mib


def afterwards(command: str, *options: str) -> Case:
    """A command on a folded run of 30 M calls."""

    def prepare(scale: float) -> Measure:
        replace(thirty_million(scale), options=()).under("rankfold")
        return lambda _tool: run(SCRATCH, BINARIES / command, RUN, *options).wall_s

    return Case("s", ("rankfold",), prepare, "added")


TARGETS = {
    "self": per_call("self", 1_000_000, ALL, 1 / 5),
    "poll": per_call("poll", 3_000_000, ALL, 1 / 4),
    "bytes": trace_bytes(lammps, 1 / 10),
    "job": Case("s", NO_FLOOR, whole_job, "whole ratio", 1),
    "merge": Case("CPU s", PAIR, merge_cpu, limit=1),
    "memory": Case("MiB", NO_FLOOR, printed("self", 200_000, "peak_mib="), "added", 8),
    "memory-long": Case("MiB", ("bare", "rankfold"), printed("self", 5_000_000, "peak_mib="), "added", 8),
    "hello": Case("ms", NO_FLOOR, hello, "added", 50),
    "sample": Case("s", OWN, lammps_loop("--sample"), "slowdown", 0.02),
    "merge-memory": Case("MiB", ("rankfold",), merge_memory, "added", 1024, once=True),
}

BREADTH = {
    "lammps": Case("s", NO_FLOOR, lammps_loop(), "slowdown"),
    "gromacs": whole_application(gromacs),
    "gromacs-bytes": trace_bytes(gromacs),
    "espresso": whole_application(espresso),
    "espresso-bytes": trace_bytes(espresso),
    "counters": Case("s", OWN, lammps_loop("--counters", COUNTED), "slowdown"),
    "system": Case("s", OWN, lammps_loop("--system"), "slowdown"),
    "no-resources": Case("s", OWN, lammps_loop("--no-resources"), "slowdown"),
    "sample-call": source_cost("--sample"),
    "counters-call": source_cost("--counters", COUNTED),
    "pause": Case("µs", NO_FLOOR, printed("pauses", 200_000, "pause_us="), "added"),
    "longest-pause": Case("µs", NO_FLOOR, printed("pauses", 200_000, "longest_us="), "added"),
    "pingpong": per_call("pingpong", 500_000, ALL),
    "allreduce": per_call("allreduce", 500_000, ALL),
    "mpich": per_call("self", 1_000_000, ALL, mpi="mpich"),
    "intel": per_call("self", 1_000_000, ("bare", "floor", "rankfold"), mpi="intel"),
    "fortran": per_call("self", 1_000_000, source="callcost.f90"),
    "python": per_call("self", 300_000, source="callcost.py"),
    "threads": per_call("threads", 200_000, unbound_ranks=1),
    "waitall": per_call("waitall", 2000, ALL),
    "testany": per_call("testany", 3_000_000),
    "random": per_call("random", 500_000, ALL),
    "comms": per_call("comms", 1_000_000, ALL),
    "alltoallv": per_call("alltoallv", 200, unbound_ranks=64),
    "rma": per_call("rma", 2_000_000),
    "regions": per_event("regions", 3_000_000, "ns a region"),
    "openmp": per_event("openmp", 200_000, "ns a team", "--openmp"),
    "io": per_event("posix", 500_000, "ns a call", "--io"),
    "stdio": per_event("stdio", 3_000_000, "ns a call", "--io"),
    "opencl": Case("ns a launch", OWN, opencl_launch, "added", 2000),
    "merge-cores": Case("s", PAIR, merge_cores),
    "zoom": afterwards("rankfold-merge", "--from", "0.3s", "--to", "0.31s"),
    "report": afterwards("rankfold-report"),
    "html": afterwards("rankfold-report", "--html", "report.html"),
    "critical-path": afterwards("rankfold-report", "--critical-path"),
}
