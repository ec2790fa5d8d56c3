/* Programs whose samples, counts and resources are known by construction. */
#include "work.h"
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

static volatile int sink;

APART void three_parts(double seconds) { BURN(3 * seconds); }
__attribute__((always_inline)) static inline void one_part(double seconds) { BURN(seconds); }
APART void extra_work(double seconds) { BURN(seconds); }

static void split(void) {
    for (int step = 0; step < 2; step++) {
        three_parts(0.2);
        one_part(0.2);
        MPI_Barrier(WORLD);
    }
}

static void late(void) {
    three_parts(0.02);
    if (rank == 1) extra_work(0.6);
    MPI_Barrier(WORLD);
}

static void asleep(void) {
    if (rank == 1) usleep(500000);
    MPI_Barrier(WORLD);
}

APART void *worker(void *leaves_early) {
    extra_work(0.1);
    if (leaves_early) pthread_exit(NULL);
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (long i = 0; i < COUNT(all); i++) CHECK(!pthread_create(&all[i], NULL, worker, (void *)(i % 2)));
    for (int i = 0; i < COUNT(all); i++) pthread_join(all[i], NULL);
}

/* An aligned array beside one of variable length makes the frame's address an expression. */
APART void realigned(int length) {
    volatile char aligned[64] __attribute__((aligned(64))), variable[length];
    extra_work(0.1);
    aligned[0] = variable[0] = 1;
}

APART void huge_frame(void) {
    volatile char array[1 << 20];
    realigned(sink + 100);
    array[0] = 1;
}

APART void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else three_parts(0.03);
    sink = 0;
}

static void frames(void) {
    huge_frame();
    recurse(2000);
}

static void paused(void) {
    MPI_Pcontrol(0);
    extra_work(0.1);
    MPI_Pcontrol(1);
    three_parts(0.04);
}

static void killed(void) {
    extra_work(0.4);
    SAY("worked\n");
    pause();
}

static char *fresh_pages(long pages) {
    char *memory = mmap(NULL, pages * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * getpagesize(), MADV_NOHUGEPAGE);
    return memory;
}

static void *touch(void *pages) {
    char *memory = fresh_pages((long)pages);
    for (long page = 0; page < (long)pages; page++) memory[page * getpagesize()] = 1;
    return NULL;
}

/* 20,000 page faults in computation, half of them on another thread, and 5,000 inside MPI. */
static void faults(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, touch, (void *)10000);
    pthread_join(thread, NULL);
    char *from = memset(fresh_pages(5000), 1, 5000 * getpagesize());
    touch((void *)5000);
    MPI_Allreduce(from, fresh_pages(5000), 5000 * getpagesize(), MPI_BYTE, MPI_BOR, MPI_COMM_SELF);
    usleep(600000);
}

static void bind_to_first_cpu(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    int first = sched_getcpu();
    MPI_Bcast(&first, 1, MPI_INT, 0, WORLD);
    CPU_SET(first, &cpus);
    CHECK(!sched_setaffinity(0, sizeof cpus, &cpus));
    SAY("cpu %d\n", first);
}

static void crowded_ranks(void) {
    bind_to_first_cpu();
    extra_work(0.5);
}

static void *long_worker(void *nothing) {
    extra_work(0.4);
    return nothing;
}

static void crowded_threads(void) {
    pthread_t all[2];
    bind_to_first_cpu();
    for (int i = 0; i < COUNT(all); i++) pthread_create(&all[i], NULL, long_worker, NULL);
    long_worker(NULL);
    for (int i = 0; i < COUNT(all); i++) pthread_join(all[i], NULL);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(split),  SCENARIO(late),   SCENARIO(asleep), SCENARIO(threads),       SCENARIO(frames),
        SCENARIO(paused), SCENARIO(killed), SCENARIO(faults), SCENARIO(crowded_ranks), SCENARIO(crowded_threads),
    };
    start_threaded();
    run_scenario(scenarios, COUNT(scenarios), argc > 1 ? argv[1] : NULL);
    MPI_Finalize();
}
