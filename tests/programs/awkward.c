/* Lawful but rare uses of MPI, one for each argument. Each rank prints "unharmed" if all went well. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static int rank, data[16], made, is_harmed;
static MPI_Comm inner[2];

static void finalize_and_leave(MPI_Comm *comm, int *code, ...) {
    MPI_Finalize();
    fputs("unharmed\n", stdout);
    exit(0);
}

static void handler_finalizes(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(finalize_and_leave, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (rank == 0) MPI_Send(data, 1, MPI_INT, 99, 0, WORLD);
}

static int duplicate_world(MPI_Comm comm, int key, void *state, void *in, void *out, int *is_copied) {
    *is_copied = 0;
    return MPI_Comm_dup(WORLD, &inner[made++]);
}

/* The ranks first use the two communicators in opposite orders. */
static void callback_makes_communicators(void) {
    MPI_Comm parent, child;
    int key;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_keyval(duplicate_world, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(parent, key, NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_dup(parent, &child);
    for (int i = 0; i < 2; i++) {
        if (rank == 0) MPI_Send(data, 1, MPI_INT, 1, i, inner[i]);
        if (rank == 1) MPI_Recv(data, 1, MPI_INT, 0, 1 - i, inner[1 - i], MPI_STATUS_IGNORE);
    }
}

static void persistent_receive_is_truncated(void) {
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) MPI_Send(data, 4, MPI_INT, 1, 0, WORLD);
    if (rank == 0) return;
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Start(&request);
    is_harmed = MPI_Waitall(1, &request, MPI_STATUSES_IGNORE) == MPI_SUCCESS;
}

static void memory_is_short(void) {
    long pages;
    for (int i = 0; i < 100000; i++) MPI_Sendrecv_replace(data, 1, MPI_INT, rank, i % 30000, rank, i % 30000, WORLD, MPI_STATUS_IGNORE);
    is_harmed = fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) != 1;
    rlim_t limit = pages * getpagesize() + (12 << 20);
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
}

static void reopens_a_descriptor(void) {
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.8;) {
        close(0);
        is_harmed |= open("/dev/null", O_RDONLY) != 0;
    }
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static MPI_Session session = MPI_SESSION_NULL;

static void one_rank_has_a_session(void) {
    if (rank == 0) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
}
#define WITH_SESSIONS(statement) statement
#else
#define WITH_SESSIONS(statement)
#endif

#define ON(scenario) if (!strcmp(argv[1], #scenario)) scenario()

int main(int argc, char **argv) {
    WITH_SESSIONS(if (!strcmp(argv[1], "main_thread_exits")) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
        MPI_Session_finalize(&session);
        fputs("unharmed\n", stdout);
        pthread_exit(NULL);
    })
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    ON(handler_finalizes);
    ON(callback_makes_communicators);
    ON(persistent_receive_is_truncated);
    ON(memory_is_short);
    ON(reopens_a_descriptor);
    WITH_SESSIONS(ON(one_rank_has_a_session));
    MPI_Finalize();
    WITH_SESSIONS(if (session != MPI_SESSION_NULL) MPI_Session_finalize(&session));
    if (!is_harmed) fputs("unharmed\n", stdout);
    return 0;
}
