/* With -DLAYER, the Fortran library of an MPI, for one function. Otherwise, a program that calls that. */
#include "../common.h"

#ifdef LAYER
void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error) { *error = PMPI_Barrier(MPI_Comm_f2c(*comm)); }
#else
void mpi_barrier_(MPI_Fint *, MPI_Fint *);

int main(void) {
    start();
    MPI_Fint world = MPI_Comm_c2f(WORLD), error;
    mpi_barrier_(&world, &error);
    return error || MPI_Finalize();
}
#endif
