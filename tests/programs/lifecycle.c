/* lifecycle SCENARIO: the ways in which a process starts, ends and treats its own state. */
#include "ledger.h"
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Enough calls to fill several chunks, each different enough to take room. */
static void work(int rounds) {
    static char out[256], in[256];
    for (int i = 0; i < rounds; i++) {
        int bytes = rand() % 256;
        MOVES(bytes, bytes, MPI_Sendrecv(out, bytes, MPI_CHAR, rank, i % 30000, in, 256, MPI_CHAR, rank, i % 30000,
                                         WORLD, MPI_STATUS_IGNORE));
        message(rank, bytes);
    }
    CALL(MPI_Barrier(WORLD));
}

static void from_atexit(void) {
    atexit(end);
    begin();
    work(10);
}

static int ends_in_destructor;

__attribute__((destructor)) static void destructor(void) {
    if (ends_in_destructor) end();
}

static void from_destructor(void) {
    begin();
    work(10);
    ends_in_destructor = 1;
}

static void never_finalized(void) {
    begin();
    work(10);
}

static int callbacks;

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    callbacks = 10 * callbacks + (long)value;
    work(3);
    return MPI_SUCCESS;
}

/* Its last call is a jump, and so seems to come from MPI itself. */
__attribute__((optimize("O2"))) static int on_delete_jump(MPI_Comm comm, int key, void *value, void *state) {
    note("MPI_Barrier", 0, 0);
    return MPI_Barrier(WORLD);
}

static int on_copy(MPI_Comm comm, int key, void *state, void *from, void *to, int *flag) {
    CHECK(!"the program duplicates no communicator");
    return MPI_SUCCESS;
}

static void self_callbacks(void) {
    int key, finalized;
    begin();
    for (long value = 1; value <= 2; value++) {
        CALL(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL));
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)value);
    }
    CALL(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete_jump, &key, NULL));
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    CALL(MPI_Comm_create_keyval(on_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL));
    MPI_Comm_set_attr(WORLD, key, NULL);
    end();
    MPI_Finalized(&finalized);
    CHECK(finalized && callbacks == 21);
}

static void before_init(void) {
    int flag, version, length;
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Initialized(&flag);
    CHECK(!flag);
    MPI_Finalized(&flag);
    CHECK(!flag);
    MPI_Get_version(&version, &flag);
    MPI_Get_library_version(text, &length);
    CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &flag) == MPI_SUCCESS);
#if MPI_VERSION >= 4
    MPI_Info info;
    CALL(MPI_Info_create(&info));
    CALL(MPI_Info_free(&info));
#endif
    begin();
    MPI_T_finalize();
    work(10);
    end();
}

static void children(void) {
    int status;
    begin();
    work(5000);
    pid_t child = fork();
    if (child == 0) {
        memset(ledger, 0, sizeof ledger);
        for (int i = 0; i < 10000; i++) MPI_Pcontrol(1);
        exit(7);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    CHECK(system("exit 3") == 3 << 8);
    work(5000);
    end();
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

static void changes_directory(void) {
    mkdir("elsewhere", 0777);
    CHECK(!chdir("elsewhere"));
    begin();
    work(5000);
    CHECK(!chdir("/"));
    work(5000);
    end();
}

/* Spares only the descriptors that MPI needs, then takes the freed numbers for a file of its own. */
static void closes_descriptors(void) {
    char link[64], target[4096];
    struct stat own;
    begin();
    work(5000);
    int mine = open("mine", O_WRONLY | O_CREAT | O_APPEND, 0644);
    for (int descriptor = 3; descriptor < 4096; descriptor++) {
        sprintf(link, "/proc/self/fd/%d", descriptor);
        ssize_t length = readlink(link, target, sizeof target);
        if (length > 0 && memmem(target, length, "/run/", 5)) dup2(mine, descriptor);
    }
    work(10000);
    end();
    CHECK(!fstat(mine, &own) && own.st_size == 0);
}

static void keeps_state(void) {
    sigset_t only, pending;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR2);
    /* Threads that start from here on inherit the block. One started earlier would die of the signal. */
    sigprocmask(SIG_BLOCK, &only, NULL);
    begin();
    kill(getpid(), SIGUSR2);
    for (int i = 0; i < 10000; i++) {
        errno = EDOM;
        MPI_Pcontrol(1);
        CHECK(errno == EDOM);
        note("MPI_Pcontrol", 0, 0);
    }
    end();
    CHECK(!sigpending(&pending) && sigismember(&pending, SIGUSR2));
}

/* Past this limit a write raises SIGXFSZ, which kills. */
static void file_size_limit(void) {
    begin();
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}));
    work(200000);
    end();
}

static void long_run(void) {
    begin();
    work(400000);
    end();
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(from_atexit),        SCENARIO(from_destructor), SCENARIO(never_finalized), SCENARIO(self_callbacks),
        SCENARIO(before_init),        SCENARIO(children),        SCENARIO(changes_directory),
        SCENARIO(closes_descriptors), SCENARIO(keeps_state),     SCENARIO(file_size_limit), SCENARIO(long_run),
    };
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    SAY("unharmed\n");
}
