"""Calls MPI through the library's own handle, as numba-mpi does. With `only`, mpi4py takes no part."""

import ctypes
import os
import sys

library = ctypes.CDLL(os.environ["MPI4PY_LIBMPI"])
if sys.argv[1] == "only":
    library.MPI_Init(None, None)
    if hasattr(library, "ompi_mpi_comm_world"):
        world = ctypes.addressof(ctypes.c_char.in_dll(library, "ompi_mpi_comm_world"))
    else:
        world = 0x44000000
else:
    from mpi4py import MPI

    world = MPI.COMM_WORLD.handle

for _ in range(10):
    assert library.MPI_Barrier(ctypes.c_void_p(world)) == 0
if sys.argv[1] == "only":
    library.MPI_Finalize()
