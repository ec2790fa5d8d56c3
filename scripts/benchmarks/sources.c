/* Time per region, OpenMP parallel region or file operation. A source's cost is its figure minus the bare one.
 *
 *   sources regions|openmp|posix|stdio ITERATIONS
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../include/rankfold.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const char *mode = argv[1], *names[] = {"assemble", "exchange halos", "solve"};
    long n = atol(argv[2]);
    char data[64] = {0};
    FILE *file = tmpfile();
    int descriptor = fileno(file), failed = 0;
    double start = MPI_Wtime();
    if (!strcmp(mode, "regions")) {
        for (long i = 0; i < n; i++) rankfold_begin(names[i % 3]), rankfold_end(names[i % 3]);
    } else if (!strcmp(mode, "openmp")) {
        for (long i = 0; i < n; i++) {
#pragma omp parallel num_threads(2)
            __asm__ volatile("");
        }
    } else if (!strcmp(mode, "posix")) {
        for (long i = 0; i < n; i++) failed |= pwrite(descriptor, data, 1 + i % 64, i % 4096) < 0;
    } else {
        for (long i = 0; i < n; i++) failed |= fprintf(file, "%ld\n", i) < 0;
    }
    printf("ns_per_call=%.2f\n", (MPI_Wtime() - start) * 1e9 / n);
    MPI_Finalize();
    return failed;
}
