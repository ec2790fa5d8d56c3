/* Programs that would record much. The first argument names one. */
#include "ledger.h"

static void write_result(void) {
    static char megabyte[1 << 20];
    FILE *file = fopen("disk/result", "w");
    CHECK(file);
    for (int i = 0; i < 20; i++) CHECK(fwrite(megabyte, sizeof megabyte, 1, file) == 1);
    CHECK(fclose(file) == 0);
}

/* Rank 0 tests two requests in turn while rank 1 sleeps, and then writes its result. */
static void idle(void) {
    int values[2] = {0}, done[2] = {0};
    MPI_Request requests[2];
    if (rank == 1) sleep(2);
    for (int tag = 0; tag < 2; tag++) {
        if (rank == 1) MOVES(4, 0, MPI_Send(values, 1, MPI_INT, 0, tag, WORLD));
        if (rank == 1) message(0, 4);
        if (rank == 0) MOVES(0, 4, MPI_Irecv(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[tag]));
    }
    while (rank == 0 && !(done[0] && done[1])) {
        CALL(MPI_Test(&requests[0], &done[0], MPI_STATUS_IGNORE));
        CALL(MPI_Test(&requests[1], &done[1], MPI_STATUS_IGNORE));
    }
    if (rank == 0) write_result();
}

/* Each rank sends itself messages of ever new sizes and tags, which take several bytes each to record. */
static void chatter(int steps) {
    static char out[4096], in[2][4096];
    MPI_Request requests[2], persistent[2];
    CALL(MPI_Recv_init(in[1], 4096, MPI_BYTE, rank, 30000, WORLD, &persistent[0]));
    CALL(MPI_Send_init(out, 24, MPI_BYTE, rank, 30000, WORLD, &persistent[1]));
    for (int step = 0; step < steps; step++) {
        int bytes = rand() % 4096, tag = rand() % 30000;
        MOVES(0, bytes, MPI_Irecv(in[0], 4096, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD, &requests[0]));
        MOVES(24, 24, MPI_Startall(2, persistent));
        MOVES(bytes, 0, MPI_Isend(out, bytes, MPI_BYTE, rank, tag, WORLD, &requests[1]));
        CALL(MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE));
        CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        if (step % 2500 == 0) {
            MPI_Comm copy;
            CALL(MPI_Comm_dup(WORLD, &copy));
            CALL(MPI_Barrier(copy));
            CALL(MPI_Comm_free(&copy));
        }
    }
    for (int i = 0; i < 2; i++) CALL(MPI_Request_free(&persistent[i]));
}

/* One request is open from the start to the end. */
static void busy(void) {
    int values[3] = {0};
    MPI_Request request;
    MOVES(0, 8, MPI_Irecv(values, 2, MPI_INT, previous, 30001, WORLD, &request));
    chatter(40000);
    MOVES(8, 0, MPI_Send(&values[1], 2, MPI_INT, next, 30001, WORLD));
    WAIT(request);
}

static void busy_then_writes(void) {
    busy();
    if (rank == 0) write_result();
}

/* Each rank waits for a message that the other never sends. */
static void busy_then_hangs(void) {
    int value;
    MPI_Request request;
    chatter(40000);
    CALL(MPI_Irecv(&value, 1, MPI_INT, previous, 7, WORLD, &request));
    write_ledger();
    SAY("ready\n");
    if (rank == 0) MPI_Recv(&value, 1, MPI_INT, previous, 8, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(idle), SCENARIO(busy), SCENARIO(busy_then_writes), SCENARIO(busy_then_hangs),
    };
    begin();
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    end();
}
