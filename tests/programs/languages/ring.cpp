// ../ring.c in C++.
#define OMPI_SKIP_MPICXX 1
#include <array>
#include <iostream>
#include <mpi.h>

struct Environment {
    Environment() { MPI_Init(nullptr, nullptr); }
    ~Environment() { MPI_Finalize(); }
} environment;

int main() {
    int rank, size, total = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 10; round++) {
        std::array<int, 3> out{rank, round, 1};
        std::array<int, 8> in;
        MPI_Request request;
        int sum;
        MPI_Irecv(in.data(), in.size(), MPI_INT, (rank + size - 1) % size, 7, MPI_COMM_WORLD, &request);
        MPI_Send(out.data(), out.size(), MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(&in[2], &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        total += sum;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) std::cout << "total " << total << std::endl;
}
