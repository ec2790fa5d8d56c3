/* threads SCENARIO, under MPI_THREAD_MULTIPLE. */
#include "ledger.h"
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>

enum { THREADS = 4 };

static void in_threads(int count, void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* A handle that one thread's wait has freed goes at once to another thread. */
static void *exchange(void *number) {
    enum { BATCH = 100 };
    int tag = (long)number, bytes = 1 + tag;
    char out[THREADS] = {0}, in[BATCH][THREADS];
    for (int round = 0; round < 20; round++) {
        MPI_Request requests[2 * BATCH];
        for (int i = 0; i < BATCH; i++) {
            MOVES(0, bytes, MPI_Irecv(in[i], THREADS, MPI_CHAR, MPI_ANY_SOURCE, tag, WORLD, &requests[2 * i]));
            MOVES(bytes, 0, MPI_Isend(out, bytes, MPI_CHAR, next, tag, WORLD, &requests[2 * i + 1]));
            message(next, bytes);
        }
        for (int i = 0; i < 2 * BATCH; i++) WAIT(requests[i]);
    }
    return NULL;
}

static void at_once(void) {
    in_threads(THREADS, exchange);
    end();
}

static MPI_Request handed[2];

static void *finish_handed(void *unused) {
    CALL(MPI_Waitall(2, handed, MPI_STATUSES_IGNORE));
    return NULL;
}

/* Each of many short threads completes requests that the main thread started. */
static void short_lived(void) {
    char out[64] = {0}, in[64];
    for (int bytes = 0; bytes < 50; bytes++) {
        MOVES(0, bytes, MPI_Irecv(in, 64, MPI_CHAR, previous, 0, WORLD, &handed[0]));
        MOVES(bytes, 0, MPI_Isend(out, bytes, MPI_CHAR, next, 0, WORLD, &handed[1]));
        message(next, bytes);
        in_threads(1, finish_handed);
    }
    end();
}

static atomic_long rounds;

/* With its checks off, Open MPI 4 allows this call at any time, so it can race with the end. */
static void *never_stop(void *unused) {
    for (;; rounds++) MPI_Pcontrol(1);
    return NULL;
}

static void through_exit(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, never_stop, NULL));
    while (rounds < 10000) usleep(100);
    SAY("%ld\n", (long)rounds);
    end();
    for (long at_end = rounds; rounds < at_end + 100;) usleep(100);
}

static void send_to_nobody(int times) {
    for (int i = 0; i < times; i++) CALL(MPI_Send(NULL, 0, MPI_CHAR, MPI_PROC_NULL, i % 7, WORLD));
}

static pthread_t start_thread(size_t stack_bytes, void *(*work)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, stack_bytes));
    CHECK(!pthread_create(&thread, &attributes, work, NULL));
    return thread;
}

static long resident_kib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1 && !fclose(file));
    return pages * (getpagesize() >> 10);
}

static pthread_barrier_t everyone;

static void *fill_buffers_and_stay(void *unused) {
    send_to_nobody(2000);
    pthread_barrier_wait(&everyone);
    pthread_barrier_wait(&everyone);
    return NULL;
}

/* Prints the KiB that each of many busy threads adds. */
static void crowd(void) {
    static pthread_t threads[400];
    long before = resident_kib();
    pthread_barrier_init(&everyone, NULL, COUNT(threads) + 1);
    for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(128 << 10, fill_buffers_and_stay);
    pthread_barrier_wait(&everyone);
    SAY("%ld\n", (resident_kib() - before) / COUNT(threads));
    pthread_barrier_wait(&everyone);
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    end();
}

static void *send_a_few(void *unused) {
    send_to_nobody(3);
    return NULL;
}

/* Far more threads than get a number of their own, a few at a time. */
static void churn(void) {
    for (int round = 0; round < 500; round++) in_threads(1 + round % THREADS, send_a_few);
    end();
}

static void churn_and_die(void) {
    for (int round = 0; round < 500; round++) in_threads(1, send_a_few);
    raise(SIGKILL);
}

static void *send_many(void *unused) {
    send_to_nobody(10000);
    return NULL;
}

static void small_stack(void) {
    pthread_join(start_thread(PTHREAD_STACK_MIN, send_many), NULL);
    end();
}

static void *whole_life(void *unused) {
    begin_threaded();
    CALL(MPI_Barrier(WORLD));
    end();
    return NULL;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "off_main")) return in_threads(1, whole_life), 0;
    const struct scenario scenarios[] = {
        SCENARIO(at_once), SCENARIO(short_lived),   SCENARIO(through_exit), SCENARIO(crowd),
        SCENARIO(churn),   SCENARIO(churn_and_die), SCENARIO(small_stack),
    };
    begin_threaded();
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
}
