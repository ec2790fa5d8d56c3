/* victim calls|finalize|never MICROSECONDS: is killed by a timer that long after the stage begins.
 * Each rank counts in the file "progress" the calls that it has begun and that have returned.
 * If it lives, it prints the microseconds that MPI_Finalize took. */
#include "common.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

static volatile struct progress { long begun, returned; } *progress;
static char **arguments;

static void reach(const char *stage) {
    if (strcmp(stage, arguments[1])) return;
    timer_t timer;
    long delay = atol(arguments[2]);
    CHECK(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {delay / 1000000, delay % 1000000 * 1000 + 1}}, NULL));
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

#define COUNTED(call) (progress[rank].begun++, call, progress[rank].returned++)

int main(int argc, char **argv) {
    static char out[256], in[256];
    int file = open("progress", O_RDWR | O_CREAT, 0644);
    CHECK(argc == 3 && !ftruncate(file, 2 * sizeof *progress));
    progress = mmap(NULL, 2 * sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    arguments = argv;

    start();
    progress[rank].begun = progress[rank].returned = 1;
    COUNTED(MPI_Barrier(WORLD));
    reach("calls");
    /* Sizes follow the round, so that the sum of bytes tells a lost chunk beside a doubled one. */
    for (long round = 0; round < 20000 || !strcmp(argv[1], "calls"); round++) {
        MPI_Request requests[2];
        COUNTED(MPI_Irecv(in, 256, MPI_CHAR, rank, 0, WORLD, &requests[0]));
        COUNTED(MPI_Isend(out, round % 251, MPI_CHAR, rank, 0, WORLD, &requests[1]));
        COUNTED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    COUNTED(MPI_Barrier(WORLD));
    double before = now_us();
    reach("finalize");
    COUNTED(MPI_Finalize());
    if (rank == 0) SAY("%.0f\n", now_us() - before);
}
