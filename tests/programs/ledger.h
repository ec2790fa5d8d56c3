/* A program that says, beside each call, what its profile must show. `Job::run_ledger` compares. */
#include "common.h"
#include <fcntl.h>
#include <pthread.h>

/* Open MPI 5 has all of MPI 4.0 but the large counts, and so calls itself 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_MPI_4 1
#endif
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
#define HAS_MPI_4_1 1
#endif

/* With -DLARGE, SIZED(MPI_Send) is MPI_Send_c, and arrays of counts and offsets are as wide as it needs. */
#ifdef LARGE
#define SIZED(function) function##_c
typedef MPI_Count count_t;
typedef MPI_Aint offset_t;
#else
#define SIZED(function) function
typedef int count_t, offset_t;
#endif

#define TEXT(code) #code
/* A call that must return `code`, and count with these bytes. */
#define RETURNS(code, sent, received, call) \
    do {                                    \
        CHECK((call) == (code));            \
        note(TEXT(call), sent, received);   \
    } while (0)
#define MOVES(sent, received, call) RETURNS(MPI_SUCCESS, sent, received, call)
#define CALL(call) MOVES(0, 0, call)
#define WAIT(request) CALL(MPI_Wait(&(request), MPI_STATUS_IGNORE))
/* Repeats a call until it sets `done`. */
#define POLL(call) for (int done = 0; !done;) CALL(call)

static struct entry {
    char what[64];
    long count, sent, received;
} ledger[512];
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

static inline void note(const char *call, long sent, long received) {
    size_t length = strcspn(call, "(");
    if (!strncmp(call + length - 2, "_c", 2)) length -= 2;
    pthread_mutex_lock(&ledger_lock);
    struct entry *entry = ledger;
    while (entry->count && (strncmp(entry->what, call, length) || entry->what[length])) entry++;
    memcpy(entry->what, call, length);
    entry->count++, entry->sent += sent, entry->received += received;
    pthread_mutex_unlock(&ledger_lock);
}

/* A message from this rank to a rank of MPI_COMM_WORLD. */
static inline void message(int to, long bytes) {
    char pair[32];
    sprintf(pair, "%d>%d", rank, to);
    note(pair, bytes, 0);
}

static char ledger_path[4096];

__attribute__((constructor)) static void place_ledger(void) {
    CHECK(getcwd(ledger_path, sizeof ledger_path - 8));
    strcat(ledger_path, "/ledger");
}

/* Runs after the program's other destructors, which may still call MPI. */
__attribute__((destructor(101))) static void write_ledger(void) {
    int file = open(ledger_path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    for (struct entry *entry = ledger; entry->count; entry++) {
        dprintf(file, "%s %ld %ld %ld\n", entry->what, entry->count, entry->sent, entry->received);
    }
    memset(ledger, 0, sizeof ledger);
    close(file);
}

static int next, previous;

static inline void find_neighbours(void) {
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
}

static inline void begin(void) {
    start();
    note("MPI_Init", 0, 0);
    find_neighbours();
}

static inline void begin_threaded(void) {
    start_threaded();
    note("MPI_Init_thread", 0, 0);
    find_neighbours();
}

static inline void end(void) {
    /* Under MPICH 5, a rank that finalises within `exit` may never reach its destructors. */
    note("MPI_Finalize", 0, 0);
    write_ledger();
    CHECK(MPI_Finalize() == MPI_SUCCESS);
}
