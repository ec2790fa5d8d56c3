/* Scenarios that use rankfold.h. */
#include "../common.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "../../../include/rankfold.h"

static void empty_regions(const char *name, int count) {
    for (int i = 0; i < count; i++) rankfold_begin(name), rankfold_end(name);
}

/* Rank 1 computes for 3 x 60 ms, while rank 0 waits in "exchange". */
static void phases(void) {
    start();
    for (int step = 0; step < 3; step++) {
        errno = EDOM;
        rankfold_begin("step");
        rankfold_begin("solve <é>");
        CHECK(errno == EDOM);
        if (rank == 1) usleep(60000);
        rankfold_end("solve <é>");
        rankfold_begin("exchange");
        MPI_Barrier(WORLD);
        rankfold_end("exchange");
        rankfold_mark("stepped");
        rankfold_end("step");
    }
    MPI_Finalize();
}

static void unbalanced(void) {
    rankfold_begin("main");
    start();
    rankfold_end("never begun");
    rankfold_end(NULL);
    for (int i = 0; i < 3; i++) rankfold_begin("outer"), rankfold_begin("forgotten"), rankfold_end("outer");
    MPI_Pcontrol(0);
    rankfold_begin("paused");
    MPI_Pcontrol(1);
    rankfold_end("paused");
    MPI_Finalize();
    rankfold_end("main");
}

static void killed(void) {
    start();
    empty_regions("before", 5000);
    rankfold_begin("last");
    raise(SIGKILL);
}

static void early(void) {
    empty_regions("early", 10000);
    usleep(300000);
    start();
    usleep(20000);
    MPI_Finalize();
}

static void many_names(void) {
    char name[32];
    start();
    for (int i = 0; i < 70000; i++) sprintf(name, "step %d", i), empty_regions(name, 1);
    MPI_Finalize();
}

static pthread_barrier_t counted;

static void *brief(void *unused) { return empty_regions("brief", 3000), unused; }

static void *endless(void *unused) {
    empty_regions("counted", 5000);
    pthread_barrier_wait(&counted);
    for (;;) empty_regions("endless", 1);
    return unused;
}

/* One thread ends before MPI_Init, one after it, and one records through MPI_Finalize and exit. */
static void threads(void) {
    pthread_t thread;
    for (int i = 0; i < 2; i++) {
        CHECK(!pthread_create(&thread, NULL, brief, NULL) && !pthread_join(thread, NULL));
        if (i == 0) start();
    }
    pthread_barrier_init(&counted, NULL, 2);
    CHECK(!pthread_create(&thread, NULL, endless, NULL));
    pthread_barrier_wait(&counted);
    MPI_Finalize();
}

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static __thread volatile int hooked, locked;

static void enter_allocator(void) {
    if (locked) _exit(98); /* A real allocator's lock would never come free. */
    if (!hooked) return;
    hooked = 0, locked = 1;
    empty_regions("allocating", 20000);
    locked = 0;
}

void *malloc(size_t bytes) { return enter_allocator(), __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return enter_allocator(), __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return enter_allocator(), __libc_realloc(old, bytes); }

static void *allocate(void *unused) {
    void *(*volatile call)(size_t) = malloc;
    hooked = 1;
    return call(1) ? unused : unused;
}

/* The process's first event comes from inside its allocator, and then those of four threads at once. */
static void malloc_hook(void) {
    pthread_t threads[4];
    allocate(NULL);
    start();
    for (int i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(&threads[i], NULL, allocate, NULL));
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}

int main(int argc, char **argv) {
    struct scenario all[] = {SCENARIO(phases),     SCENARIO(unbalanced), SCENARIO(killed),     SCENARIO(early),
                             SCENARIO(many_names), SCENARIO(threads),    SCENARIO(malloc_hook)};
    run_scenario(all, COUNT(all), argv[argc - 1]);
}
