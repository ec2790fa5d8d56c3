/* Starts the tool as the CUDA driver does, in a process that has no libcupti of its own. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    int (*inject)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
    inject();
    MPI_Init(&count, &arguments);
    return MPI_Finalize();
}
