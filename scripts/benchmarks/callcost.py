"""The `self` loop of callcost.c through mpi4py: callcost.py self ITERATIONS"""

import sys

from mpi4py import MPI

world, iterations = MPI.COMM_WORLD, int(sys.argv[2])
rank, outgoing, incoming = world.rank, bytearray(8), bytearray(8)
start = MPI.Wtime()
for i in range(iterations):
    MPI.Request.Waitall([world.Irecv(incoming, rank, i % 5), world.Isend(outgoing, rank, i % 5)])
if rank == 0:
    print(f"ns_per_call={(MPI.Wtime() - start) * 1e9 / (3 * iterations):.1f}")
