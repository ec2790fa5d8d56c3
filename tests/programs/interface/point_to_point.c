/* Every way to send, receive, probe and complete. Each rank sends to the next. */
#include "../ledger.h"

static int out[64], in[64];
static MPI_Request requests[2];
static MPI_Status status, statuses[2];

#define OUT(count) out, count, MPI_INT, next, count, WORLD
#define IN(tag) in, 64, MPI_INT, previous, tag, WORLD

/* Posts a receive, and waits until all have, as the ready mode needs. */
static void expect(int count) {
    MOVES(0, 4 * count, SIZED(MPI_Irecv)(IN(count), &requests[0]));
    CALL(MPI_Barrier(WORLD));
    message(next, 4 * count);
}

#define SEND_MODE(Blocking, Started, count)                                \
    expect(count);                                                         \
    MOVES(4 * count, 0, SIZED(MPI_##Blocking)(OUT(count)));                \
    WAIT(requests[0]);                                                     \
    expect(count);                                                         \
    MOVES(4 * count, 0, SIZED(MPI_##Started)(OUT(count), &requests[1]));   \
    CALL(MPI_Waitall(2, requests, statuses));                              \
    CALL(SIZED(MPI_##Blocking##_init)(OUT(count), &requests[1]));          \
    for (int round = 0; round < 2; round++) {                              \
        expect(count);                                                     \
        MOVES(4 * count, 0, MPI_Start(&requests[1]));                      \
        CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));               \
    }                                                                      \
    CALL(MPI_Request_free(&requests[1]))

static void send_modes(void) {
    static char space[1 << 16];
    void *detached;
    count_t detached_size;
    CALL(SIZED(MPI_Buffer_attach)(space, sizeof space));
    SEND_MODE(Send, Isend, 1);
    SEND_MODE(Ssend, Issend, 2);
    SEND_MODE(Rsend, Irsend, 3);
    SEND_MODE(Bsend, Ibsend, 4);
#ifdef HAS_MPI_4_1
    CALL(MPI_Buffer_flush());
    CALL(MPI_Buffer_iflush(&requests[0]));
    WAIT(requests[0]);
#endif
    CALL(SIZED(MPI_Buffer_detach)(&detached, &detached_size));
#ifdef HAS_MPI_4_1
    CALL(SIZED(MPI_Comm_attach_buffer)(WORLD, space, sizeof space));
    CALL(MPI_Comm_flush_buffer(WORLD));
    CALL(MPI_Comm_iflush_buffer(WORLD, &requests[0]));
    WAIT(requests[0]);
    CALL(SIZED(MPI_Comm_detach_buffer)(WORLD, &detached, &detached_size));
#endif
}

static void offer(int count) {
    MOVES(4 * count, 0, MPI_Isend(OUT(count), &requests[1]));
    message(next, 4 * count);
}

static void receives_and_probes(void) {
    MPI_Message taken;
    offer(5);
    CALL(MPI_Probe(previous, 5, WORLD, &status));
    POLL(MPI_Iprobe(previous, 5, WORLD, &done, &status));
    MOVES(0, 20, SIZED(MPI_Recv)(IN(5), &status));
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 5);
    WAIT(requests[1]);

    offer(6);
    CALL(MPI_Mprobe(MPI_ANY_SOURCE, 6, WORLD, &taken, MPI_STATUS_IGNORE));
    MOVES(0, 24, SIZED(MPI_Mrecv)(in, 64, MPI_INT, &taken, MPI_STATUS_IGNORE));
    WAIT(requests[1]);

    offer(7);
    POLL(MPI_Improbe(previous, 7, WORLD, &done, &taken, MPI_STATUS_IGNORE));
    MOVES(0, 28, SIZED(MPI_Imrecv)(in, 64, MPI_INT, &taken, &requests[0]));
    CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));

    CALL(SIZED(MPI_Recv_init)(IN(8), &requests[0]));
    CALL(SIZED(MPI_Send_init)(OUT(8), &requests[1]));
    for (int round = 0; round < 3; round++) {
        MOVES(32, 32, MPI_Startall(2, requests));
        message(next, 32);
        CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    for (int i = 0; i < 2; i++) CALL(MPI_Request_free(&requests[i]));
}

static void exchanges(void) {
    MOVES(36, 36, SIZED(MPI_Sendrecv)(out, 9, MPI_INT, next, 9, IN(9), MPI_STATUS_IGNORE));
    message(next, 36);
    MOVES(40, 40, SIZED(MPI_Sendrecv_replace)(in, 10, MPI_INT, next, 10, previous, 10, WORLD, &status));
    message(next, 40);
#ifdef HAS_MPI_4
    MOVES(44, 44, SIZED(MPI_Isendrecv)(out, 11, MPI_INT, next, 11, in, 11, MPI_INT, previous, 11, WORLD, requests));
    message(next, 44);
    WAIT(requests[0]);
    MOVES(48, 48, SIZED(MPI_Isendrecv_replace)(in, 12, MPI_INT, next, 12, previous, 12, WORLD, requests));
    message(next, 48);
    WAIT(requests[0]);
#endif
}

static void post_both(int count) {
    MOVES(0, 4 * count, MPI_Irecv(IN(count), &requests[0]));
    offer(count);
}

static void completions(MPI_Status *one, MPI_Status *several) {
    int index, indices[2], count;
    post_both(13);
    for (int i = 0; i < 2; i++) CALL(MPI_Waitany(2, requests, &index, one));
    post_both(14);
    for (int left = 2; left; left -= count) CALL(MPI_Waitsome(2, requests, &count, indices, several));
    post_both(15);
    for (int i = 0; i < 2; i++) POLL(MPI_Test(&requests[i], &done, one));
    post_both(16);
    POLL(MPI_Testall(2, requests, &done, several));
    post_both(17);
    for (int i = 0; i < 2; i++) POLL(MPI_Testany(2, requests, &index, &done, one));
    post_both(18);
    for (int left = 2; left; left -= count) CALL(MPI_Testsome(2, requests, &count, indices, several));
    post_both(19);
    POLL(MPI_Request_get_status(requests[0], &done, one));
#ifdef HAS_MPI_4_1
    POLL(MPI_Request_get_status_all(2, requests, &done, several));
    POLL(MPI_Request_get_status_any(2, requests, &index, &done, one));
    CALL(MPI_Request_get_status_some(2, requests, &count, indices, several));
#endif
    CALL(MPI_Waitall(2, requests, several));
}

static void partitions(void) {
#ifdef HAS_MPI_4
    CALL(MPI_Precv_init(in, 4, 5, MPI_INT, previous, 20, WORLD, MPI_INFO_NULL, &requests[0]));
    CALL(MPI_Psend_init(out, 4, 5, MPI_INT, next, 20, WORLD, MPI_INFO_NULL, &requests[1]));
    for (int round = 0; round < 2; round++) {
        MOVES(80, 80, MPI_Startall(2, requests));
        message(next, 80);
        CALL(MPI_Pready(0, requests[1]));
        CALL(MPI_Pready_range(1, 2, requests[1]));
        CALL(MPI_Pready_list(1, (int[]){3}, requests[1]));
        POLL(MPI_Parrived(requests[0], 3, &done));
        CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    for (int i = 0; i < 2; i++) CALL(MPI_Request_free(&requests[i]));
#endif
}

int main(void) {
    begin();
    send_modes();
    receives_and_probes();
    exchanges();
    completions(&status, statuses);
    completions(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE);
    partitions();
    end();
}
