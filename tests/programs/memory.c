/* memory SCENARIO [KIB]: makes the tracer allocate, says "unharmed" and exits with status 7. */
#include "ledger.h"
#include <dlfcn.h>
#include <malloc.h>
#include <sys/resource.h>

static char **arguments;

static void send_to_nobody(int times) {
    for (int i = 0; i < times; i++) CALL(MPI_Send(NULL, 0, MPI_CHAR, MPI_PROC_NULL, i, WORLD));
}

static void name_regions(int count) {
    void (*annotate)(int, const char *, size_t) = dlsym(RTLD_DEFAULT, "rankfold_annotate");
    for (int i = 0; i < count; i++) {
        char name[200];
        size_t length = sprintf(name, "%0150d", i);
        annotate(0, name, length);
        annotate(1, name, length);
    }
}

static void *in_thread(void *unused) {
    send_to_nobody(5000);
    return NULL;
}

static void wait_for_many(void) {
    static MPI_Request requests[400000];
    for (int i = 0; i < COUNT(requests); i++) requests[i] = MPI_REQUEST_NULL;
    CALL(MPI_Waitall(COUNT(requests), requests, MPI_STATUSES_IGNORE));
}

static void everything(void) {
    static MPI_Datatype types[3000];
    pthread_t threads[4];
    name_regions(500);
    begin_threaded();
    send_to_nobody(5000);
    for (int i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(&threads[i], NULL, in_thread, NULL));
    for (int i = 0; i < COUNT(types); i++) CALL(MPI_Type_contiguous(i, MPI_INT, &types[i]));
    for (int i = 0; i < 200; i++) CALL(MPI_Comm_dup(MPI_COMM_SELF, &(MPI_Comm){0}));
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    name_regions(1500);
    wait_for_many();
}

/* Leaves KIB of address space, and enough in its own heap for MPI to finalise. */
static void no_address_space(void) {
    long pages;
    begin();
    mallopt(M_MMAP_MAX, 0), mallopt(M_TRIM_THRESHOLD, 1 << 30);
    void *volatile spare = malloc(16 << 20);
    free(spare);
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%ld", &pages) == 1 && !fclose(file));
    rlim_t limit = pages * getpagesize() + (atol(arguments[2]) << 10);
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){limit, RLIM_INFINITY}));
    send_to_nobody(10000);
    name_regions(5000);
    wait_for_many();
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(everything), SCENARIO(no_address_space)};
    arguments = argv;
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    end();
    SAY("unharmed\n");
    return 7;
}
