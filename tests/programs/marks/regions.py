"""Names its parts with our own module, or with NVTX."""

import sys

import nvtx  # type: ignore[import-untyped]
import rankfold
from mpi4py import MPI

region = nvtx.annotate if sys.argv[1] == "nvtx" else rankfold.region


def inner() -> None:
    MPI.COMM_WORLD.Barrier()


with region("outer"):
    for _ in range(3):
        region("inner")(inner)()
