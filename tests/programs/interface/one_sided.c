/* Every kind of window, transfer and epoch. Each rank works on the next one's memory. */
#include "../ledger.h"

static int out[64], in[64];
static MPI_Win window;

#define INTS(buffer, count) buffer, count, MPI_INT
#define THERE(count) next, 0, count, MPI_INT

static void active_target(void) {
    MPI_Group world, source, target;
    CALL(MPI_Win_fence(0, window));
    MOVES(4, 0, SIZED(MPI_Put)(INTS(out, 1), THERE(1), window));
    MOVES(0, 0, SIZED(MPI_Put)(INTS(out, 9), MPI_PROC_NULL, 0, 9, MPI_INT, window));
    CALL(MPI_Win_fence(0, window));
    MOVES(0, 8, SIZED(MPI_Get)(INTS(in, 2), THERE(2), window));
    CALL(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    CHECK(in[0] == out[0]);

    CALL(MPI_Win_get_group(window, &world));
    CALL(MPI_Group_incl(world, 1, &previous, &source));
    CALL(MPI_Group_incl(world, 1, &next, &target));
    for (int polls = 0; polls < 2; polls++) {
        CALL(MPI_Win_post(source, 0, window));
        CALL(MPI_Win_start(target, 0, window));
        MOVES(12, 0, SIZED(MPI_Accumulate)(INTS(out, 3), THERE(3), MPI_SUM, window));
        CALL(MPI_Win_complete(window));
        if (polls) POLL(MPI_Win_test(window, &done));
        else CALL(MPI_Win_wait(window));
    }
    CALL(MPI_Group_free(&source));
    CALL(MPI_Group_free(&target));
    CALL(MPI_Group_free(&world));
}

static void passive_target(void) {
    MPI_Request request;
    CALL(MPI_Barrier(WORLD));
    CALL(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window));
    MOVES(16, 16, SIZED(MPI_Get_accumulate)(INTS(out, 4), INTS(in, 4), THERE(4), MPI_SUM, window));
    CALL(MPI_Win_flush(next, window));
    MOVES(0, 20, SIZED(MPI_Get_accumulate)(NULL, 0, MPI_DATATYPE_NULL, INTS(in, 5), THERE(5), MPI_NO_OP, window));
    CALL(MPI_Win_flush_local(next, window));
    MOVES(4, 4, MPI_Fetch_and_op(out, in, MPI_INT, next, 0, MPI_SUM, window));
    MOVES(0, 4, MPI_Fetch_and_op(NULL, in + 1, MPI_INT, next, 1, MPI_NO_OP, window));
    CALL(MPI_Win_unlock(next, window));
    CALL(MPI_Barrier(WORLD));

    CALL(MPI_Win_lock_all(0, window));
    MOVES(4, 4, MPI_Compare_and_swap(out, out + 1, in, MPI_INT, next, 0, window));
    CALL(MPI_Win_flush_all(window));
    MOVES(24, 0, SIZED(MPI_Rput)(INTS(out, 6), THERE(6), window, &request));
    WAIT(request);
    CALL(MPI_Win_flush_local_all(window));
    MOVES(0, 28, SIZED(MPI_Rget)(INTS(in, 7), THERE(7), window, &request));
    WAIT(request);
    MOVES(32, 0, SIZED(MPI_Raccumulate)(INTS(out, 8), THERE(8), MPI_SUM, window, &request));
    WAIT(request);
    MOVES(36, 36, SIZED(MPI_Rget_accumulate)(INTS(out, 9), INTS(in, 9), THERE(9), MPI_SUM, window, &request));
    WAIT(request);
    CALL(MPI_Win_sync(window));
    CALL(MPI_Win_unlock_all(window));
}

int main(void) {
    int *memory;
    MPI_Info info;
    begin();
    out[0] = 42;
    CALL(SIZED(MPI_Win_allocate)(256, 4, MPI_INFO_NULL, WORLD, &memory, &window));
    active_target();
    passive_target();
    CALL(MPI_Win_free(&window));

    CALL(SIZED(MPI_Win_allocate_shared)(256, 4, MPI_INFO_NULL, WORLD, &memory, &window));
    CALL(MPI_Win_set_name(window, "shared"));
    CALL(MPI_Win_get_info(window, &info));
    CALL(MPI_Win_set_info(window, info));
    CALL(MPI_Info_free(&info));
    CALL(MPI_Win_free(&window));

    CALL(MPI_Alloc_mem(256, MPI_INFO_NULL, &memory));
    CALL(SIZED(MPI_Win_create)(memory, 256, 4, MPI_INFO_NULL, WORLD, &window));
    CALL(MPI_Win_free(&window));
    CALL(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window));
    CALL(MPI_Win_attach(window, memory, 256));
    CALL(MPI_Win_detach(window, memory));
    CALL(MPI_Win_free(&window));
    CALL(MPI_Free_mem(memory));
    end();
}
