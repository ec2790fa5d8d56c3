/* stuck SCENARIO: three barriers, then an end that is no MPI_Finalize. */
#include "common.h"
#include <pthread.h>
#include <signal.h>

static void receive(int from, int tag) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE);
}

static void deadlock(void) { receive((rank + 1) % size, 7); }

static void absent(void) {
    int value = 0;
    while (rank == size - 1) pause();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
}

static void *receive_other_tag(void *unused) { return receive(1 - rank, 8), NULL; }

static void two_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, receive_other_tag, NULL);
    deadlock();
}

/* Rank 1 ends the job once the test, having seen rank 0 wait, makes the file "go". */
static void until_told(void) {
    if (rank == 0) deadlock();
    while (access("go", F_OK)) usleep(1000);
}

static void segfault(void) { until_told(), *(volatile int *)NULL = 1; }
static void aborts(void) { until_told(), MPI_Abort(WORLD, 5); }
static void terminated(void) { until_told(), raise(SIGTERM); }

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(deadlock), SCENARIO(absent), SCENARIO(two_threads), SCENARIO(segfault), SCENARIO(aborts), SCENARIO(terminated),
    };
    start_threaded();
    for (int i = 0; i < 3; i++) MPI_Barrier(WORLD);
    SAY("ready\n");
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    CHECK(!"the scenario never returns");
}
