/* churn ROUNDS: each round makes a communicator, and frees it and the request of a receive on it. */
#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    for (int round = atoi(argv[1]); round > 0; round--) {
        static int landed;
        MPI_Comm own;
        MPI_Request request;
        MPI_Comm_dup(MPI_COMM_SELF, &own);
        MPI_Irecv(&landed, 1, MPI_INT, 0, 0, own, &request);
        MPI_Send(&round, 1, MPI_INT, 0, 0, own);
        MPI_Request_free(&request);
        MPI_Comm_free(&own);
    }
    MPI_Finalize();
    return 0;
}
