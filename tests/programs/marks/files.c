/* Each file's name says how it is used. Nothing else here is I/O on a regular file. */
#include "../common.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "../../../include/rankfold.h"

static char data[10000];

static void posix(void) {
    struct iovec parts[] = {{data, 20}, {data, 30}};
    struct stat status;
    errno = EDOM;
    int file = open("posix", O_RDWR | O_CREAT, 0600), ends[2];
    CHECK(write(file, data, 1000) == 1000 && errno == EDOM);
    CHECK(!fstat(file, &status) && (status.st_mode & 0777) == 0600);
    CHECK(writev(file, parts, 2) == 50 && pwrite(file, data, 5, 1050) == 5 && !fsync(file));
    CHECK(pread(file, data, 5000, 55) == 1000);
    CHECK(pread(file, data, 1, -1) == -1 && errno == EINVAL);
    CHECK(open("missing/file", O_RDONLY) == -1 && errno == ENOENT);

    int copy = creat("copy", 0600);
    CHECK(sendfile(copy, file, &(off_t){0}, 300) == 300);
    /* The number now means another file, and then a pipe. */
    CHECK(dup2(copy, file) == file && write(file, data, 7) == 7);
    CHECK(!close(file) && !close(copy) && !pipe(ends));
    CHECK(write(ends[1], data, 9) == 9 && read(ends[0], data, 9) == 9);
}

static void stdio(void) {
    FILE *file = fopen("stdio", "w");
    CHECK(fprintf(file, "%d %.1f\n", 42, 0.5) == 7 && fwrite(data, 1, 10000, file) == 10000);
    for (int i = 0; i < 93; i++) putc_unlocked('x', file);
    CHECK(freopen("stdio", "r", file));
    int number, rest = 0;
    CHECK(fscanf(file, "%d", &number) == 1 && number == 42);
    while (getc_unlocked(file) != EOF) rest++;
    CHECK(rest == 10098 && !fclose(file));
}

static void mpi_io(void) {
    MPI_File file;
    CHECK(!MPI_File_open(WORLD, "mpi-io", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_at(file, 0, data, 4000, MPI_BYTE, MPI_STATUS_IGNORE) && !MPI_File_close(&file));
}

static int log_file;
static void on_signal(int number) { CHECK(write(log_file, data, 1) == 1); }
static void *blocked(void *end) { return (void *)read(*(int *)end, data, 1); }

/* A signal handler, a cancelled thread and children. */
static void hazards(void) {
    log_file = creat("log", 0600);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);

    int ends[2];
    void *result;
    pthread_t thread;
    CHECK(!pipe(ends) && !pthread_create(&thread, NULL, blocked, ends) && !pthread_cancel(thread));
    CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);

    if (!vfork()) close(log_file), _exit(0);
    if (!fork()) _exit(write(log_file, data, 100) != 100);
    for (int i = 0, status; i < 2; i++) CHECK(wait(&status) > 0 && status == 0);
    for (int i = 0; i < 5000; i++) CHECK(write(log_file, data, 1) == 1);
}

int main(int argc, char **argv) {
    CHECK(write(creat("early", 0600), data, 11) == 11);
    start();
    rankfold_begin("checkpoint");
    posix();
    rankfold_end("checkpoint");
    stdio();
    mpi_io();
    hazards();
    if (argc > 1) raise(SIGKILL);
    MPI_Finalize();
}
