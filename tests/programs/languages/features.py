"""Prints which newer functions mpi4py finds, which it does through weak references."""

from array import array
from collections.abc import Callable

from mpi4py import MPI

world = MPI.COMM_WORLD
features: dict[str, Callable[[], object]] = {
    "Barrier_init": lambda: world.Barrier_init().Free(),
    "Isendrecv": lambda: world.Isendrecv(array("i", [1]), 0, 0, array("i", [0]), 0, 0).Wait(),
    "Session_init": lambda: MPI.Session.Init().Finalize(),
    "Buffer_flush": MPI.Flush_buffer,
}
for name, use in features.items():
    try:
        use()
        print(name, "works")
    except (NotImplementedError, MPI.Exception) as error:
        print(name, type(error).__name__)
print(world.sendrecv({"pickled": [1, 2, 3]}, 0))
