/* Two threads. They sleep in place of working, so that a busy machine changes little. */
#include "../common.h"

#include <omp.h>

static void uneven(void) {
#pragma omp parallel num_threads(2)
    usleep(omp_get_thread_num() == 0 ? 100000 : 0);
}

static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single nowait
    for (int i = 0; i < 2; i++) {
#pragma omp task
        usleep(100000);
    }
}

static void critical(void) {
#pragma omp parallel num_threads(2)
#pragma omp critical
    usleep(100000);
}

int main(void) {
    start_threaded();
    for (int i = 0; i < 2; i++) uneven(), usleep(150000);
    tasks();
    critical();
    MPI_Finalize();
}
