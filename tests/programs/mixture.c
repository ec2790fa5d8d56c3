/* mixture SEED: rounds of messages with random ends, sizes, communicators, modes and ways to complete.
 * All ranks draw the same plan, and each plays its own part. */
#include "ledger.h"

enum { ROUNDS = 60, MESSAGES = 40, ROOM = 20000 };

static char out[ROOM], in[MESSAGES][ROOM];
static MPI_Request requests[2 * MESSAGES], persistent[2 * MESSAGES];
static int active, kept;

static int draw(int choices) { return rand() % choices; }

static MPI_Request *new_request(void) { return &requests[active++]; }

static void keep_last(void) { persistent[kept++] = requests[active - 1]; }

static void post_send(int way, int bytes, int to, int tag, MPI_Comm comm) {
    if (way == 0) {
        CALL(MPI_Send_init(out, bytes, MPI_CHAR, to, tag, comm, new_request()));
        keep_last();
        MOVES(bytes, 0, MPI_Start(&requests[active - 1]));
    } else if (way == 1) {
        MOVES(bytes, 0, MPI_Issend(out, bytes, MPI_CHAR, to, tag, comm, new_request()));
    } else {
        MOVES(bytes, 0, MPI_Isend(out, bytes, MPI_CHAR, to, tag, comm, new_request()));
        if (way == 2) CALL(MPI_Request_free(&requests[--active]));
    }
}

static void post_receive(int way, char *buffer, int bytes, int from, int tag, MPI_Comm comm) {
    if (way == 0) {
        CALL(MPI_Recv_init(buffer, ROOM, MPI_CHAR, from, tag, comm, new_request()));
        keep_last();
        MOVES(0, bytes, MPI_Start(&requests[active - 1]));
    } else if (way == 1) {
        MPI_Message taken;
        CALL(MPI_Mprobe(from, tag, comm, &taken, MPI_STATUS_IGNORE));
        MOVES(0, bytes, MPI_Imrecv(buffer, ROOM, MPI_CHAR, &taken, new_request()));
    } else if (way == 2) {
        MOVES(0, bytes, MPI_Recv(buffer, ROOM, MPI_CHAR, from, tag, comm, MPI_STATUS_IGNORE));
    } else {
        /* Messages from one rank keep their order, so any tag still finds the planned one. */
        MOVES(0, bytes, MPI_Irecv(buffer, ROOM, MPI_CHAR, from, way == 3 ? MPI_ANY_TAG : tag, comm, new_request()));
    }
}

static void complete(int way) {
    int index, count, indices[2 * MESSAGES];
    switch (way) {
    case 0: CALL(MPI_Waitall(active, requests, MPI_STATUSES_IGNORE)); break;
    case 1: POLL(MPI_Testall(active, requests, &done, MPI_STATUSES_IGNORE)); break;
    case 2: while (active--) WAIT(requests[active]); break;
    case 3: while (active--) CALL(MPI_Waitany(COUNT(requests), requests, &index, MPI_STATUS_IGNORE)); break;
    case 4:
        do CALL(MPI_Testsome(active, requests, &count, indices, MPI_STATUSES_IGNORE));
        while (count != MPI_UNDEFINED);
    }
    while (kept) CALL(MPI_Request_free(&persistent[--kept]));
}

int main(int argc, char **argv) {
    MPI_Comm reversed;
    begin();
    CALL(MPI_Comm_split(WORLD, 0, -rank, &reversed));
    for (int round = 0; round < ROUNDS; round++) {
        srand(1000 * atoi(argv[1]) + round + 1);
        struct { int from, to, bytes, tag, flip, send, receive; } plan[MESSAGES];
        for (int i = 0; i < MESSAGES; i++) {
            plan[i] = (__typeof__(*plan)){draw(size), draw(size), draw(draw(8) ? 64 : ROOM), draw(3), draw(2), draw(5), draw(6)};
        }
        int way = draw(5);
        for (active = COUNT(requests); active; active--) requests[active - 1] = MPI_REQUEST_NULL;
        for (int i = 0; i < MESSAGES; i++) {
            int flip = plan[i].flip, from = plan[i].from, to = plan[i].to;
            MPI_Comm comm = flip ? reversed : WORLD;
            if (rank == from) {
                post_send(plan[i].send, plan[i].bytes, flip ? size - 1 - to : to, plan[i].tag, comm);
                message(to, plan[i].bytes);
            }
            if (rank == to) {
                post_receive(plan[i].receive, in[i], plan[i].bytes, flip ? size - 1 - from : from, plan[i].tag, comm);
            }
        }
        complete(way);
    }
    CALL(MPI_Barrier(WORLD));
    end();
}
