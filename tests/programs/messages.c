/* messages SCENARIO: point-to-point traffic that is easy to pair or size wrongly. */
#include "ledger.h"
#include <setjmp.h>
#include <sys/mman.h>

static char out[1 << 18], in[1 << 18];

#define SEND(bytes, to, tag) \
    do { MOVES(bytes, 0, MPI_Send(out, bytes, MPI_CHAR, to, tag, WORLD)); message(to, bytes); } while (0)
#define ISEND(bytes, to, tag, request) \
    do { MOVES(bytes, 0, MPI_Isend(out, bytes, MPI_CHAR, to, tag, WORLD, request)); message(to, bytes); } while (0)
#define RECV(bytes, from, tag) \
    MOVES(0, bytes, MPI_Recv(in, sizeof in, MPI_CHAR, from, tag, WORLD, MPI_STATUS_IGNORE))
#define IRECV(bytes, from, tag, request) \
    MOVES(0, bytes, MPI_Irecv(in, sizeof in, MPI_CHAR, from, tag, WORLD, request))

/* MPI_PROC_NULL on one ABI has the value of MPI_ANY_SOURCE on another. */
static void halo_edges(void) {
    int left = rank ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    int to_right = right == MPI_PROC_NULL ? 0 : 8, from_left = rank ? 8 : 0;
    MPI_Request requests[2];
    MPI_Message nothing;
    MOVES(to_right, from_left, MPI_Sendrecv(out, 8, MPI_CHAR, right, 1, in, 8, MPI_CHAR, left, 1, WORLD, MPI_STATUS_IGNORE));
    IRECV(from_left, left, 2, &requests[0]);
    MOVES(to_right, 0, MPI_Isend(out, 8, MPI_CHAR, right, 2, WORLD, &requests[1]));
    CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CALL(MPI_Recv_init(in, 8, MPI_CHAR, left, 3, WORLD, &requests[0]));
    CALL(MPI_Send_init(out, 8, MPI_CHAR, right, 3, WORLD, &requests[1]));
    MOVES(to_right, from_left, MPI_Startall(2, requests));
    CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 2; i++) CALL(MPI_Request_free(&requests[i]));
    MOVES(to_right, 0, MPI_Send(out, 8, MPI_CHAR, right, 4, WORLD));
    RECV(from_left, rank ? MPI_ANY_SOURCE : MPI_PROC_NULL, MPI_ANY_TAG);
    for (int i = 0; i < 4 && to_right; i++) message(right, 8);
    CALL(MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &nothing, MPI_STATUS_IGNORE));
    CALL(MPI_Mrecv(in, 8, MPI_CHAR, &nothing, MPI_STATUS_IGNORE));
}

static void wildcards(void) {
    MPI_Request request;
    for (int tag = 0; tag < 6; tag++) {
        if (rank) SEND(100 * rank + tag, 0, tag);
        for (int from = 1; from < size && !rank; from++) {
            /* Whoever comes first, the sum is the same. */
            if (tag % 2) {
                RECV(100 * from + tag, MPI_ANY_SOURCE, MPI_ANY_TAG);
            } else {
                IRECV(100 * from + tag, MPI_ANY_SOURCE, MPI_ANY_TAG, &request);
                WAIT(request);
            }
        }
        CALL(MPI_Barrier(WORLD));
    }
}

/* Sends that finish at once all get the same handle. There are more than a chunk has records. */
static void shared_handles(void) {
    enum { MANY = 5000 };
    static MPI_Request requests[2 * MANY];
    for (int i = 0; i < MANY; i++) {
        MOVES(0, i % 9, MPI_Irecv(in + 9 * i, 9, MPI_CHAR, previous, i % 3, WORLD, &requests[i]));
    }
    for (int i = 0; i < MANY; i++) ISEND(i % 9, next, i % 3, &requests[MANY + i]);
    CALL(MPI_Waitall(2 * MANY, requests, MPI_STATUSES_IGNORE));
}

/* The first message belongs to the receive that is waited for last. */
static void posting_order(void) {
    MPI_Request first, second;
    if (rank == 0) {
        SEND(1, 1, 0);
        SEND(2, 1, 0);
    } else {
        IRECV(1, 0, 0, &first);
        IRECV(2, MPI_ANY_SOURCE, 0, &second);
        WAIT(second);
        WAIT(first);
    }
}

static void late_sender(void) {
    CALL(MPI_Barrier(WORLD));
    if (rank == 1) usleep(300000);
    if (rank == 1) SEND(16, 0, 7);
    if (rank == 0) RECV(16, 1, 7);
}

static void odd_requests(void) {
    MPI_Request request, several[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status status;
    int cancelled, index, count, indices[3];

    IRECV(0, previous, 1, &request);
    CALL(MPI_Cancel(&request));
    CALL(MPI_Wait(&request, &status));
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    IRECV(0, MPI_ANY_SOURCE, 1, &request);
    CALL(MPI_Cancel(&request));
    WAIT(request);
    CALL(MPI_Barrier(WORLD));

    /* Too late to cancel: the barrier follows a synchronous send. */
    IRECV(10, previous, 1, &request);
    MOVES(10, 0, MPI_Ssend(out, 10, MPI_CHAR, next, 1, WORLD));
    message(next, 10);
    CALL(MPI_Barrier(WORLD));
    CALL(MPI_Cancel(&request));
    WAIT(request);

    ISEND(100000, next, 2, &request);
    CALL(MPI_Request_free(&request));
    RECV(100000, previous, 2);

    /* Nobody waits for this receive, but it takes the first message. */
    MOVES(0, 11, MPI_Irecv(in, 11, MPI_CHAR, previous, 3, WORLD, &request));
    CALL(MPI_Request_free(&request));
    SEND(11, next, 3);
    SEND(12, next, 3);
    RECV(12, previous, 3);

    CALL(MPI_Recv_init(in, 99, MPI_CHAR, previous, 4, WORLD, &several[1]));
    for (int round = 0; round < 2; round++) {
        WAIT(several[0]);
        WAIT(several[1]);
        CALL(MPI_Waitall(3, several, MPI_STATUSES_IGNORE));
        CALL(MPI_Waitany(3, several, &index, MPI_STATUS_IGNORE));
        CALL(MPI_Waitsome(3, several, &count, indices, MPI_STATUSES_IGNORE));
        CHECK(index == MPI_UNDEFINED && count == MPI_UNDEFINED);
        CALL(MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE));
        MOVES(0, 13 + round, MPI_Start(&several[1]));
        SEND(13 + round, next, 4);
        WAIT(several[1]);
    }
    CALL(MPI_Request_free(&several[1]));
    CALL(MPI_Barrier(WORLD));
}

static void freed_in_use(void) {
    MPI_Request requests[4];
    for (int i = 0; i < 2; i++) {
        MPI_Comm comm;
        MPI_Datatype type;
        /* The second communicator has its ranks the other way round. */
        int peer = i ? rank : 1 - rank, bytes = 10 + 20 * i;
        CALL(MPI_Comm_split(WORLD, 0, i ? -rank : rank, &comm));
        CALL(MPI_Type_contiguous(bytes, MPI_CHAR, &type));
        CALL(MPI_Type_commit(&type));
        MOVES(0, bytes, MPI_Irecv(in + 100 * i, 2, type, MPI_ANY_SOURCE, 0, comm, &requests[2 * i]));
        MOVES(bytes, 0, MPI_Isend(out, 1, type, peer, 0, comm, &requests[2 * i + 1]));
        message(1 - rank, bytes);
        CALL(MPI_Type_free(&type));
        CALL(MPI_Comm_free(&comm));
    }
    CALL(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
}

/* One message of over 4 GiB, between buffers that are the same 16 MiB again and again. */
static void huge(void) {
    const long piece = 1 << 24, pieces = 257, bytes = piece * pieces;
    char *buffers[2];
    for (int i = 0; i < 2; i++) {
        int memory = memfd_create("piece", 0);
        CHECK(!ftruncate(memory, piece));
        buffers[i] = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (long at = 0; at < bytes; at += piece) {
            CHECK(mmap(buffers[i] + at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory, 0) != MAP_FAILED);
        }
    }
#if MPI_VERSION >= 4
    MOVES(bytes, bytes, MPI_Sendrecv_c(buffers[0], bytes, MPI_BYTE, rank, 0, buffers[1], bytes, MPI_BYTE, rank, 0, WORLD,
                                       MPI_STATUS_IGNORE));
#else
    MOVES(bytes, bytes, MPI_Sendrecv(buffers[0], bytes / 8, MPI_DOUBLE, rank, 0, buffers[1], bytes / 8, MPI_DOUBLE, rank, 0,
                                     WORLD, MPI_STATUS_IGNORE));
#endif
    message(rank, bytes);
}

#define FAILS(call)                    \
    do {                               \
        int class;                     \
        MPI_Error_class(call, &class); \
        CHECK(class != MPI_SUCCESS);   \
        note(#call, 0, 0);             \
        if (!rank) SAY("%d\n", class); \
    } while (0)

static void errors_return(void) {
    MPI_Request request;
    MPI_Comm comm;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Send(out, 1, MPI_CHAR, size, 0, WORLD));
    FAILS(MPI_Send(out, -1, MPI_CHAR, next, 0, WORLD));
    FAILS(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, WORLD));
    FAILS(MPI_Send(out, 1, MPI_CHAR, next, 0, MPI_COMM_NULL));
    FAILS(MPI_Isend(out, 1, MPI_CHAR, next, -5, WORLD, &request));
    FAILS(MPI_Irecv(in, 1, MPI_CHAR, size, 0, WORLD, &request));
    FAILS(MPI_Recv(in, 1, MPI_CHAR, size, 0, WORLD, MPI_STATUS_IGNORE));
    FAILS(MPI_Bcast(out, 1, MPI_CHAR, size, WORLD));
    FAILS(MPI_Alltoallv(out, NULL, NULL, MPI_CHAR, in, NULL, NULL, MPI_CHAR, MPI_COMM_NULL));
    FAILS(MPI_Wait(NULL, MPI_STATUS_IGNORE));
    FAILS(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE));
    FAILS(MPI_Comm_dup(MPI_COMM_NULL, &comm));
    SEND(5, next, 0);
    RECV(5, previous, 0);
}

/* The receive fails, yet takes its message. */
static void truncated(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        SEND(8, 1, 0);
        SEND(3, 1, 0);
    } else {
        CHECK(MPI_Recv(in, 4, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        RECV(3, 0, 0);
    }
}

static jmp_buf escape;
static void jump_out(MPI_Comm *comm, int *code, ...) { longjmp(escape, 1); }

static void handler_jumps(void) {
    MPI_Errhandler handler;
    CALL(MPI_Comm_create_errhandler(jump_out, &handler));
    MPI_Comm_set_errhandler(WORLD, handler);
    if (!setjmp(escape)) {
        MPI_Send(out, 1, MPI_CHAR, size, 0, WORLD);
        CHECK(!"the handler ran");
    }
    SEND(5, next, 0);
    RECV(5, previous, 0);
}

/* Five messages on one envelope, told apart by size. Only the first and last have both ends recorded. */
static void paused(void) {
    CALL(MPI_Pcontrol(2)); /* A flush neither begins a pause nor ends one. */
    for (int bytes = 1; bytes <= 16; bytes *= 2) {
        int pauses = bytes == 8 || bytes == (rank ? 4 : 2);
        if (pauses) CALL(MPI_Pcontrol(0));
        if (rank == 0) MPI_Send(out, bytes, MPI_CHAR, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(in, 99, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (pauses) CALL(MPI_Pcontrol(1));
        else note(rank ? "MPI_Recv" : "MPI_Send", rank ? 0 : bytes, rank ? bytes : 0);
    }
    if (rank == 0) message(1, 1), message(1, 16);

    /* What is made during a pause is known after it. */
    MPI_Comm comm;
    CALL(MPI_Pcontrol(0));
    CALL(MPI_Pcontrol(2));
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    CALL(MPI_Pcontrol(1));
    MOVES(32, 32, MPI_Sendrecv_replace(in, 32, MPI_CHAR, rank, 0, rank, 0, comm, MPI_STATUS_IGNORE));
    message(1 - rank, 32);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(halo_edges),   SCENARIO(wildcards),     SCENARIO(shared_handles), SCENARIO(posting_order),
        SCENARIO(late_sender),  SCENARIO(odd_requests),  SCENARIO(freed_in_use),   SCENARIO(errors_return),
        SCENARIO(truncated),    SCENARIO(handler_jumps), SCENARIO(paused),         SCENARIO(huge),
    };
    begin();
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
    end();
}
