/* Usage: faults SCENARIO [STEPS]. Each scenario has one planted loss of time, or none.
 * Work is sleep, so that it takes as long on a busy machine. Tests find lines by their comments. */
#include "common.h"
#include <time.h>

static int steps = 10, token;

static void work(int milliseconds) {
    nanosleep(&(struct timespec){0, milliseconds * 1000000L}, NULL);
}

static void balanced(void) {
    for (int step = 0; step < steps; step++) {
        work(100);
        MPI_Allreduce(MPI_IN_PLACE, &token, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void late_sender(void) {
    for (int step = 0; step < steps; step++) {
        work(rank == 0 ? 60 : 20);
        if (rank == 0) {
            MPI_Send(&token, 1, MPI_INT, 1, 0, WORLD);
        } else {
            MPI_Recv(&token, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* late_sender */
        }
    }
}

static void late_receiver(void) {
    for (int step = 0; step < steps; step++) {
        work(rank == 1 ? 60 : 20);
        if (rank == 0) {
            MPI_Ssend(&token, 1, MPI_INT, 1, 0, WORLD); /* late_receiver */
        } else {
            MPI_Recv(&token, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void polling(void) {
    for (int step = 0; step < steps; step++) {
        work(rank == 0 ? 60 : 20);
        MPI_Request request;
        MPI_Ibarrier(WORLD, &request);
        for (int done = 0; !done;) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* polling */
        }
    }
}

static void slow_rank(void) {
    for (int step = 0; step < steps; step++) {
        work(rank == 2 ? 60 : 20);
        MPI_Allreduce(MPI_IN_PLACE, &token, 1, MPI_INT, MPI_SUM, WORLD); /* slow_rank */
    }
}

/* Rank 0 is slow, and each other rank hears of it only from the one before. */
static void chain(void) {
    for (int step = 0; step < steps; step++) {
        work(rank == 0 ? 60 : 20);
        if (rank > 0) {
            MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE); /* chain */
        }
        if (rank + 1 < size) {
            MPI_Send(&token, 1, MPI_INT, rank + 1, 0, WORLD);
        }
    }
}

/* All work equally long, but one at a time. */
static void pipeline(void) {
    for (int step = 0; step < steps; step++) {
        if (rank > 0) {
            MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE); /* pipeline */
        }
        work(20);
        if (rank + 1 < size) {
            MPI_Send(&token, 1, MPI_INT, rank + 1, 0, WORLD);
        }
        MPI_Barrier(WORLD);
    }
}

static void flood(void) {
    for (int message = 0; message < steps * 50000; message++) {
        if (rank == 0) {
            MPI_Send(&token, 1, MPI_INT, 1, 0, WORLD); /* flood */
        } else {
            MPI_Recv(&token, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(balanced),  SCENARIO(late_sender), SCENARIO(late_receiver), SCENARIO(polling),
        SCENARIO(slow_rank), SCENARIO(chain),       SCENARIO(pipeline),      SCENARIO(flood),
    };
    if (argc > 2) {
        steps = atoi(argv[2]);
    }
    start();
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    MPI_Finalize();
}
