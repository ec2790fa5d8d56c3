/* Work that is measured in the thread's own CPU time, so that its shares hold on a busy machine. */
#include "../common.h"
#include <time.h>

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* A macro, so that the time is the calling function's own. */
#define BURN(seconds)                                                                  \
    for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;)                 \
        for (long turn = 0; turn < 1000000; turn++) __asm__ volatile("" : "+r"(turn))

#define APART __attribute__((noinline)) static
