/* A site's own preloaded tool. Like Darshan, it exports both names and forwards to the next definition. */
#include "common.h"
#include <dlfcn.h>

static int sends;

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    sends++;
    return ((__typeof__(&MPI_Send))dlsym(RTLD_NEXT, "PMPI_Send"))(data, count, type, to, tag, comm);
}
__typeof__(MPI_Send) PMPI_Send __attribute__((alias("MPI_Send")));

int MPI_Finalize(void) {
    int all;
    PMPI_Allreduce(&sends, &all, 1, MPI_INT, MPI_SUM, WORLD);
    SAY("the other tool saw %d sends\n", all);
    return ((__typeof__(&MPI_Finalize))dlsym(RTLD_NEXT, "PMPI_Finalize"))();
}
