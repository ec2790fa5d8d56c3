/* With -DLAYER, an MPI with an ABI of its own over the real one, as MPItrampoline is. It repeats the real
 * library's version text, and its status is larger than any other. Otherwise, a program that uses it. */
#define _GNU_SOURCE 1
#include <stdio.h>

struct status {
    long private[7];
    int source;
};

#ifdef LAYER
#include <dlfcn.h>

int PMPI_Get_library_version(char *text, int *length) {
    static char real[8192];
    ((int (*)(char *, int *))dlsym(RTLD_NEXT, "PMPI_Get_library_version"))(real, length);
    return (*length = sprintf(text, "Layer 1.0, wrapping:\n%.200s", real)) < 0;
}
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Finalize(void) { return 0; }
int MPI_Recv(void *data, int count, long type, int from, int tag, long comm, struct status *status) {
    if (status) *status = (struct status){{-1, -1, -1, -1, -1, -1, -1}, from};
    return status != NULL;
}
#else
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Recv(void *, int, long, int, int, long, struct status *);

int main(void) {
    return MPI_Init(NULL, NULL) || MPI_Recv(NULL, 0, 1, 0, 0, 1, NULL) || MPI_Finalize() || puts("unharmed") < 0;
}
#endif
