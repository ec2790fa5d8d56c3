/* An error handler leaves a call by longjmp. The next calls come from deeper in the stack, through a
 * frame that covers the abandoned one without overwriting it. */
#include <mpi.h>
#include <setjmp.h>
#include <stddef.h>

static jmp_buf recovery;

static void jump_out(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    longjmp(recovery, 1);
}

__attribute__((noinline)) static void fail(void) {
    volatile char untouched[4096];
    MPI_Send((void *)untouched, 1, MPI_CHAR, 1000, 0, MPI_COMM_WORLD);
}

__attribute__((noinline)) static void go_deeper(void) {
    volatile char untouched[65536];
    for (int i = 0; i < 3; i++) MPI_Bcast((void *)untouched, 1, MPI_CHAR, 0, MPI_COMM_WORLD);
}

int main(void) {
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!setjmp(recovery)) fail();
    go_deeper();
    MPI_Finalize();
    return 0;
}
