/* endings SCENARIO [NUMBER]: ways for a job to reach its end. Each rank that does prints "unharmed". */
#include "common.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static long number;

/* Each rank sends that many messages. */
static void ring(long rounds) {
    for (int in; rounds > 0; rounds--)
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &in, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD,
                     MPI_STATUS_IGNORE);
}

/* As many messages, without a wait for the other rank after each. */
static void bursts(long messages) {
    enum { WINDOW = 100 };
    int in[WINDOW];
    MPI_Request requests[2 * WINDOW];
    for (; messages > 0; messages -= WINDOW) {
        for (int i = 0; i < WINDOW; i++) {
            MPI_Irecv(&in[i], 1, MPI_INT, (rank + size - 1) % size, i, WORLD, &requests[2 * i]);
            MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, i, WORLD, &requests[2 * i + 1]);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    }
}

static void await_file(const char *name) {
    SAY("ready %d\n", getpid());
    while (access(name, F_OK)) usleep(1000);
}

static void busy(void) {
    bursts(number);
    SAY("ready %d\n", getpid());
    MPI_Finalize();
}

static void waits_for_go(void) {
    ring(number);
    await_file("go");
    ring(number);
    MPI_Finalize();
}

static volatile sig_atomic_t signals;
static void count_signal(int signal) { signals++; }

static void minds_its_children(void) {
    signal(SIGCHLD, number ? SIG_IGN : count_signal);
    signal(SIGPIPE, count_signal);
    struct rlimit before[RLIM_NLIMITS], after[RLIM_NLIMITS];
    for (int i = 0; i < RLIM_NLIMITS; i++) getrlimit(i, &before[i]);
    char score[2][16] = {"", ""};
    int file = open("/proc/self/oom_score_adj", O_RDONLY);
    CHECK(pread(file, score[0], 15, 0) > 0);
    ring(10);
    MPI_Finalize();
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD && signals == 0);
    for (int i = 0; i < RLIM_NLIMITS; i++) getrlimit(i, &after[i]);
    CHECK(!memcmp(before, after, sizeof before));
    CHECK(pread(file, score[1], 15, 0) > 0 && !strcmp(score[0], score[1]));
}

/* Leaves itself NUMBER KiB more than the line LABEL of its status shows. */
static void limit_memory(int resource, const char *label) {
    char status[8192] = "";
    CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
    rlim_t bytes = (atol(strstr(status, label) + strlen(label)) + number) << 10;
    CHECK(!setrlimit(resource, &(struct rlimit){bytes, bytes}));
}

static void little_data(void) {
    bursts(10 * number);
    limit_memory(RLIMIT_DATA, "VmData:");
    MPI_Finalize();
}

static void little_address_space(void) {
    bursts(10 * number);
    limit_memory(RLIMIT_AS, "VmSize:");
    MPI_Finalize();
}

static void finalize_and_exit(int signal) {
    MPI_Finalize();
    SAY("unharmed\n");
    exit(0);
}

/* Rank 0 is inside MPI when the signal comes, as a rule. So is rank 1, unless NUMBER is set. */
static void finalizes_in_handler(void) {
    ring(10);
    if (rank && number) return (void)MPI_Finalize();
    signal(SIGALRM, finalize_and_exit);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 30000000}, NULL));
    for (int tag = 0, found;; tag ^= 1) MPI_Iprobe(0, 1 + tag, WORLD, &found, MPI_STATUS_IGNORE);
}

static void last_rank_dies(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    ring(10);
    MPI_Barrier(WORLD);
    if (rank == size - 1) {
        usleep(100000);
        raise(SIGKILL);
    }
    usleep(number * 1000);
    MPI_Finalize();
}

static void one_rank_is_late(void) {
    ring(10);
    if (rank) usleep(1500000);
    MPI_Finalize();
}

static void nobody_is_late(void) {
    MPI_Barrier(WORLD);
    usleep(200000);
    MPI_Finalize();
}

static void becomes_echo(void) {
    ring(10);
    MPI_Finalize();
    execl("/bin/echo", "echo", "unharmed", NULL);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(busy),           SCENARIO(waits_for_go),         SCENARIO(minds_its_children),
        SCENARIO(little_data),    SCENARIO(little_address_space), SCENARIO(finalizes_in_handler),
        SCENARIO(last_rank_dies), SCENARIO(one_rank_is_late),     SCENARIO(nobody_is_late),
        SCENARIO(becomes_echo),
    };
    number = argc > 2 ? atol(argv[2]) : 0;
    start();
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    SAY("unharmed\n");
}
