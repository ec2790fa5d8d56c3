/* Every way to make a datatype, a group or a communicator. Each is used, so its size or members show. */
#include "../ledger.h"

static char out[4096], in[4096];

static void use_type(MPI_Datatype type, int bytes) {
    CALL(MPI_Type_commit(&type));
    MOVES(2 * bytes, 2 * bytes, MPI_Sendrecv(out, 2, type, next, 0, in, 3, type, previous, 0, WORLD, MPI_STATUS_IGNORE));
    message(next, 2 * bytes);
    CALL(MPI_Type_free(&type));
}

/* Each is freed before the next is made, which then gets the same handle. */
#define TYPE(bytes, function, ...)      \
    CALL(function(__VA_ARGS__, &type)); \
    use_type(type, bytes)

static void datatypes(void) {
    MPI_Datatype type;
    const count_t lengths[] = {1, 2}, places[] = {0, 4}, whole[] = {4, 4}, corner[] = {0, 0};
#ifdef LARGE
    const MPI_Count bytes[] = {0, 16};
#else
    const MPI_Aint bytes[] = {0, 16};
#endif
    TYPE(20, SIZED(MPI_Type_contiguous), 5, MPI_INT);
    TYPE(24, SIZED(MPI_Type_vector), 3, 2, 4, MPI_INT);
    TYPE(32, SIZED(MPI_Type_create_hvector), 4, 2, 16, MPI_INT);
    TYPE(12, SIZED(MPI_Type_indexed), 2, lengths, places, MPI_INT);
    TYPE(24, SIZED(MPI_Type_create_hindexed), 2, lengths, bytes, MPI_DOUBLE);
    TYPE(16, SIZED(MPI_Type_create_indexed_block), 2, 2, places, MPI_INT);
    TYPE(6, SIZED(MPI_Type_create_hindexed_block), 2, 3, bytes, MPI_CHAR);
    TYPE(17, SIZED(MPI_Type_create_struct), 2, lengths, bytes, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE});
    TYPE(8, SIZED(MPI_Type_create_subarray), 2, whole, lengths, corner, MPI_ORDER_C, MPI_INT);
    TYPE(8, SIZED(MPI_Type_create_darray), 2, 0, 1, whole, (int[]){MPI_DISTRIBUTE_BLOCK},
         (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C, MPI_INT);
    TYPE(4, SIZED(MPI_Type_create_resized), MPI_INT, 0, 64);
    TYPE(12, MPI_Type_dup, MPI_DOUBLE_INT);
}

/* Passes a message round a communicator whose members are these world ranks, then frees it. */
static void use_comm(MPI_Comm comm, const int *members) {
    int place, count;
    if (comm == MPI_COMM_NULL) return;
    MPI_Comm_rank(comm, &place);
    MPI_Comm_size(comm, &count);
    CHECK(members[place] == rank);
    int to = (place + 1) % count;
    MOVES(3, 3, MPI_Sendrecv(out, 3, MPI_CHAR, to, 0, in, 9, MPI_CHAR, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    message(members[to], 3);
    CALL(MPI_Comm_free(&comm));
}

#define COMM(members, function, ...)    \
    CALL(function(__VA_ARGS__, &comm)); \
    use_comm(comm, members)

static const int all[] = {0, 1, 2}, reversed[] = {2, 1, 0}, ends[] = {2, 0};

static void communicators(void) {
    MPI_Comm comm, grid, twin;
    MPI_Request requests[2];
    COMM(all, MPI_Comm_dup, WORLD);
    COMM(all, MPI_Comm_dup_with_info, WORLD, MPI_INFO_NULL);
    COMM(&rank, MPI_Comm_dup, MPI_COMM_SELF);
    COMM(ends, MPI_Comm_split, WORLD, rank == 1 ? MPI_UNDEFINED : 0, -rank);
    COMM(rank == 1 ? &rank : ends, MPI_Comm_split, WORLD, rank % 2, -rank);
    COMM(reversed, MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL);
    COMM(all, MPI_Dist_graph_create, WORLD, 1, &rank, (int[]){1}, &next, (int[]){1}, MPI_INFO_NULL, 0);
    CALL(MPI_Cart_create(WORLD, 2, (int[]){3, 1}, (int[]){1, 0}, 0, &grid));
    COMM(&rank, MPI_Cart_sub, grid, (int[]){0, 1});
    COMM(all, MPI_Cart_sub, grid, (int[]){1, 0});
    CALL(MPI_Comm_set_info(grid, MPI_INFO_ENV));
    CALL(MPI_Comm_set_name(grid, "grid"));
    use_comm(grid, all);

    CALL(MPI_Comm_idup(WORLD, &comm, &requests[0]));
#ifdef HAS_MPI_4
    CALL(MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &twin, &requests[1]));
#else
    CALL(MPI_Comm_idup(WORLD, &twin, &requests[1]));
#endif
    /* The ranks see the two finish in different orders. */
    for (int i = 0; i < 2; i++) WAIT(requests[(rank + i) % 2]);
    use_comm(twin, all);
    use_comm(comm, all);
}

#define GROUP(function, ...)             \
    CALL(function(__VA_ARGS__, &other)); \
    CALL(MPI_Group_free(&other))

static void groups(void) {
    MPI_Comm comm;
    MPI_Group world, pair, other;
    CALL(MPI_Comm_group(WORLD, &world));
    CALL(MPI_Group_incl(world, 2, ends, &pair));
    GROUP(MPI_Group_excl, world, 2, ends);
    GROUP(MPI_Group_range_incl, world, 1, (int[][3]){{0, 2, 2}});
    GROUP(MPI_Group_range_excl, world, 1, (int[][3]){{0, 2, 2}});
    GROUP(MPI_Group_union, pair, world);
    GROUP(MPI_Group_intersection, pair, world);
    GROUP(MPI_Group_difference, world, pair);
    /* Rank 1 takes no part, and must still agree on what is made afterwards. */
    for (int i = 0; i < 2 && rank != 1; i++) {
        COMM(ends, MPI_Comm_create_group, WORLD, pair, 5);
    }
    COMM(ends, MPI_Comm_create, WORLD, pair);
    COMM(all, MPI_Comm_dup, WORLD);
    CALL(MPI_Group_free(&pair));
    CALL(MPI_Group_free(&world));
}

/* Rank 1 faces ranks 2 and 0, and swaps a message with the second of them. */
static void use_intercomm(MPI_Comm comm) {
    if (rank != 2) {
        MOVES(5, 5, MPI_Sendrecv(out, 5, MPI_CHAR, rank, 0, in, 9, MPI_CHAR, rank, 0, comm, MPI_STATUS_IGNORE));
        message(1 - rank, 5);
    }
    CALL(MPI_Comm_free(&comm));
}

static void intercommunicators(void) {
    MPI_Comm side, both, comm;
    MPI_Group remote;
    CALL(MPI_Comm_split(WORLD, rank % 2, -rank, &side));
    CALL(MPI_Intercomm_create(side, 0, WORLD, rank == 1 ? 2 : 1, 0, &both));
    CALL(MPI_Comm_remote_group(both, &remote));
    CALL(MPI_Group_free(&remote));
    COMM(((int[]){2, 0, 1}), MPI_Intercomm_merge, both, rank == 1);
    CALL(MPI_Comm_dup(both, &comm));
    use_intercomm(comm);
    CALL(MPI_Comm_split(both, 0, 0, &comm));
    use_intercomm(comm);
    use_intercomm(both);
    CALL(MPI_Comm_free(&side));
}

int main(void) {
    begin();
    CHECK(size == 3);
    datatypes();
    communicators();
    groups();
    intercommunicators();
    end();
}
