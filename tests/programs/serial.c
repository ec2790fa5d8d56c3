/* serial MILLISECONDS [STATUS [COMMAND]]: a program without MPI. It computes for that long in the region
 * "work", runs COMMAND if there is one, and exits with STATUS. With a negative STATUS it waits to be killed. */
#include "../../include/rankfold.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void compute(long milliseconds) {
    for (clock_t until = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < until;)
        for (volatile int i = 0; i < 100000; i++);
}

int main(int argc, char **argv) {
    int status = argc > 2 ? atoi(argv[2]) : 0;
    rankfold_begin("work");
    compute(atol(argv[1]));
    rankfold_end("work");
    if (argc > 3 && system(argv[3])) return 99;
    puts("done");
    fflush(stdout);
    while (status < 0) pause();
    return status;
}
