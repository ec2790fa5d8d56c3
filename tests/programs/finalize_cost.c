/* finalize_cost CALLS: each rank makes that many calls on a ring, then prints how many seconds
 * MPI_Finalize took and by how many KiB its peak memory grew meanwhile. */
#include "common.h"
#include <sys/resource.h>
#include <time.h>

enum { WINDOW = 64 };

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    int in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    for (long calls = atol(argv[1]); calls > 0; calls -= 2 * WINDOW + 1) {
        for (int i = 0; i < WINDOW; i++) {
            MPI_Irecv(&in[i], 1, MPI_INT, (rank + size - 1) % size, i, WORLD, &requests[2 * i]);
            MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, i, WORLD, &requests[2 * i + 1]);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    }
    long before_kib = peak_kib();
    double before = seconds();
    MPI_Finalize();
    SAY("%f %ld\n", seconds() - before, peak_kib() - before_kib);
    return 0;
}
