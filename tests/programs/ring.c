/* ring [ROUNDS]: each round, every rank passes 3 ints to the next, then all add one up.
 * The programs in languages/ make the same calls. */
#include "common.h"

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 10, total = 0;
    start();
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < rounds; round++) {
        int out[3] = {rank, round, 1}, in[8], sum;
        MPI_Request request;
        MPI_Irecv(in, 8, MPI_INT, previous, 7, WORLD, &request);
        MPI_Send(out, 3, MPI_INT, next, 7, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in[0] == previous && in[1] == round);
        MPI_Allreduce(&in[2], &sum, 1, MPI_INT, MPI_SUM, WORLD);
        total += sum;
    }
    MPI_Barrier(WORLD);
    if (rank == 0) SAY("total %d\n", total);
    MPI_Finalize();
    return 0;
}
