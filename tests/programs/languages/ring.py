"""../ring.c in Python. mpi4py loads MPI late, and finalises it at exit."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
total = 0
for step in range(10):
    incoming, summed = array("i", [0] * 8), array("i", [0])
    request = world.Irecv(incoming, (world.rank - 1) % world.size, 7)
    world.Send(array("i", [world.rank, step, 1]), (world.rank + 1) % world.size, 7)
    request.Wait()
    world.Allreduce(incoming[2:3], summed)
    total += summed[0]
world.Barrier()
if world.rank == 0:
    print("total", total)
