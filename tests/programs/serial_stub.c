/* With -DSTUB, a module with a serial stand-in for MPI. With -DREAL, one that uses MPI. Otherwise, a
 * program that loads each module apart and runs it. */
#include <dlfcn.h>
#include <stdio.h>

#if defined STUB
int MPI_Init(int *argc, char ***argv) { return puts("stub") < 0; }
int MPI_Finalize(void) { return 0; }
#elif defined REAL
#include <mpi.h>
#endif

#if defined STUB || defined REAL
int go(void) { return MPI_Init(NULL, NULL) || MPI_Finalize(); }
#else
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (((int (*)(void))dlsym(dlopen(argv[i], RTLD_NOW), "go"))()) return 1;
    return 0;
}
#endif
