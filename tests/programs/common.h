/* What the test programs share. Each checks its own answers, so a job that succeeds was unharmed. */
#define _GNU_SOURCE 1
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            _exit(99);                                                              \
        }                                                                           \
    } while (0)

/* Prints a line at once and in one piece, so that a test can wait for it. */
#define SAY(...) dprintf(STDOUT_FILENO, __VA_ARGS__)

static int rank, size;

static inline void find_rank(void) {
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

static inline void start(void) {
    MPI_Init(NULL, NULL);
    find_rank();
}

static inline void start_threaded(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    find_rank();
}

/* A program of several scenarios runs the one that its first argument names. */
struct scenario {
    const char *name;
    void (*run)(void);
};
#define SCENARIO(function) {#function, function}

static inline void run_scenario(const struct scenario *scenarios, int count, const char *name) {
    for (int i = 0; name && i < count; i++) {
        if (!strcmp(scenarios[i].name, name)) {
            scenarios[i].run();
            return;
        }
    }
    CHECK(!"the first argument names a scenario");
}
