/* Every collective in its blocking, non-blocking and persistent form, on three ranks.
 * Arguments that MPI ignores are null, so a tracer that reads or queries them fails. */
#include "../ledger.h"

static int out[256], in[256];
static MPI_Request request;

#ifdef HAS_MPI_4
#define PERSISTENT(sent, received, function, ...)           \
    CALL(function(__VA_ARGS__, MPI_INFO_NULL, &request));   \
    MOVES(sent, received, MPI_Start(&request));             \
    WAIT(request);                                          \
    CALL(MPI_Request_free(&request))
#else
#define PERSISTENT(...)
#endif

/* The counts are of ints. */
#define EACH_FORM(Name, name, sent, received, ...)                                   \
    MOVES(4 * (sent), 4 * (received), SIZED(MPI_##Name)(__VA_ARGS__));               \
    MOVES(4 * (sent), 4 * (received), SIZED(MPI_I##name)(__VA_ARGS__, &request));    \
    WAIT(request);                                                                   \
    PERSISTENT(4 * (sent), 4 * (received), SIZED(MPI_##Name##_init), __VA_ARGS__)
#define BLOCKING(Name, sent, received, ...) MOVES(4 * (sent), 4 * (received), SIZED(MPI_##Name)(__VA_ARGS__))

#define INTS(buffer, count) buffer, count, MPI_INT
#define IN_PLACE MPI_IN_PLACE, 0, MPI_DATATYPE_NULL
#define IGNORED NULL, 0, MPI_DATATYPE_NULL
#define IGNORED_V NULL, NULL, NULL, MPI_DATATYPE_NULL

static const count_t rising[] = {1, 2, 3};
static const offset_t places[] = {0, 16, 32}, byte_places[] = {0, 64, 128};

static void rooted(void) {
    const int root = 1, mine = rank + 1;
    if (rank == root) {
        EACH_FORM(Bcast, bcast, 5, 0, INTS(out, 5), root, WORLD);
        EACH_FORM(Reduce, reduce, 6, 6, out, INTS(in, 6), MPI_SUM, root, WORLD);
        EACH_FORM(Gather, gather, 2, 6, INTS(out, 2), INTS(in, 2), root, WORLD);
        EACH_FORM(Gatherv, gatherv, mine, 6, INTS(out, mine), in, rising, places, MPI_INT, root, WORLD);
        EACH_FORM(Scatter, scatter, 9, 3, INTS(out, 3), INTS(in, 3), root, WORLD);
        EACH_FORM(Scatterv, scatterv, 6, mine, out, rising, places, MPI_INT, INTS(in, mine), root, WORLD);
    } else {
        EACH_FORM(Bcast, bcast, 0, 5, INTS(in, 5), root, WORLD);
        EACH_FORM(Reduce, reduce, 6, 0, out, INTS(NULL, 6), MPI_SUM, root, WORLD);
        EACH_FORM(Gather, gather, 2, 0, INTS(out, 2), IGNORED, root, WORLD);
        EACH_FORM(Gatherv, gatherv, mine, 0, INTS(out, mine), IGNORED_V, root, WORLD);
        EACH_FORM(Scatter, scatter, 0, 3, IGNORED, INTS(in, 3), root, WORLD);
        EACH_FORM(Scatterv, scatterv, 0, mine, IGNORED_V, INTS(in, mine), root, WORLD);
    }
}

static void unrooted(void) {
    const int mine = rank + 1;
    const count_t same[] = {mine, mine, mine}, ones[] = {1, 1, 1};
    const MPI_Datatype by_peer[] = {MPI_INT, MPI_DOUBLE, MPI_INT};
    const MPI_Datatype own[] = {by_peer[rank], by_peer[rank], by_peer[rank]};
    CALL(MPI_Barrier(WORLD));
    CALL(MPI_Ibarrier(WORLD, &request));
    WAIT(request);
    PERSISTENT(0, 0, MPI_Barrier_init, WORLD);
    EACH_FORM(Allreduce, allreduce, 7, 7, out, INTS(in, 7), MPI_SUM, WORLD);
    EACH_FORM(Scan, scan, 8, 8, out, INTS(in, 8), MPI_SUM, WORLD);
    EACH_FORM(Exscan, exscan, 9, rank ? 9 : 0, out, INTS(in, 9), MPI_SUM, WORLD);
    EACH_FORM(Reduce_scatter, reduce_scatter, 6, mine, out, in, rising, MPI_INT, MPI_SUM, WORLD);
    EACH_FORM(Reduce_scatter_block, reduce_scatter_block, 12, 4, out, INTS(in, 4), MPI_SUM, WORLD);
    EACH_FORM(Allgather, allgather, 5, 15, INTS(out, 5), INTS(in, 5), WORLD);
    EACH_FORM(Allgatherv, allgatherv, mine, 6, INTS(out, mine), in, rising, places, MPI_INT, WORLD);
    EACH_FORM(Alltoall, alltoall, 6, 6, INTS(out, 2), INTS(in, 2), WORLD);
    EACH_FORM(Alltoallv, alltoallv, 6, 3 * mine, out, rising, places, MPI_INT, in, same, places, MPI_INT, WORLD);
    EACH_FORM(Alltoallw, alltoallw, 4, rank == 1 ? 6 : 3, out, ones, byte_places, by_peer, in, ones, byte_places,
              own, WORLD);
}

/* Counts as if the data had come from a buffer of its own. */
static void in_place(void) {
    const int mine = rank + 1;
    const count_t twos[] = {2, 2, 2};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    if (rank == 0) {
        BLOCKING(Reduce, 6, 6, MPI_IN_PLACE, INTS(in, 6), MPI_SUM, 0, WORLD);
        BLOCKING(Gather, 2, 6, IN_PLACE, INTS(in, 2), 0, WORLD);
        BLOCKING(Gatherv, 1, 6, IN_PLACE, in, rising, places, MPI_INT, 0, WORLD);
        BLOCKING(Scatter, 9, 3, INTS(out, 3), IN_PLACE, 0, WORLD);
        BLOCKING(Scatterv, 6, 1, out, rising, places, MPI_INT, IN_PLACE, 0, WORLD);
    } else {
        BLOCKING(Reduce, 6, 0, out, INTS(NULL, 6), MPI_SUM, 0, WORLD);
        BLOCKING(Gather, 2, 0, INTS(out, 2), IGNORED, 0, WORLD);
        BLOCKING(Gatherv, mine, 0, INTS(out, mine), IGNORED_V, 0, WORLD);
        BLOCKING(Scatter, 0, 3, IGNORED, INTS(in, 3), 0, WORLD);
        BLOCKING(Scatterv, 0, mine, IGNORED_V, INTS(in, mine), 0, WORLD);
    }
    BLOCKING(Allreduce, 7, 7, MPI_IN_PLACE, INTS(in, 7), MPI_SUM, WORLD);
    BLOCKING(Scan, 8, 8, MPI_IN_PLACE, INTS(in, 8), MPI_SUM, WORLD);
    BLOCKING(Reduce_scatter, 6, mine, MPI_IN_PLACE, in, rising, MPI_INT, MPI_SUM, WORLD);
    BLOCKING(Allgather, 5, 15, IN_PLACE, INTS(in, 5), WORLD);
    BLOCKING(Allgatherv, mine, 6, IN_PLACE, in, rising, places, MPI_INT, WORLD);
    BLOCKING(Alltoall, 6, 6, IN_PLACE, INTS(in, 2), WORLD);
    BLOCKING(Alltoallv, 6, 6, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, twos, places, MPI_INT, WORLD);
    BLOCKING(Alltoallw, 6, 6, MPI_IN_PLACE, NULL, NULL, NULL, in, twos, byte_places, ints, WORLD);
}

#ifndef OPEN_MPI
/* MPICH takes a null type beside a count of zero; Open MPI refuses it. */
#define NO_TYPE MPI_DATATYPE_NULL
#else
#define NO_TYPE MPI_INT
#endif

static void zero_counts(void) {
    count_t counts[3] = {0};
    MPI_Datatype types[] = {NO_TYPE, NO_TYPE, NO_TYPE};
    counts[rank] = 2, types[rank] = MPI_INT;
    BLOCKING(Alltoallw, 2, 2, out, counts, byte_places, types, in, counts, byte_places, types, WORLD);
    BLOCKING(Bcast, 0, 0, INTS(NULL, 0), 0, WORLD);
}

/* A rank with `sources` and `targets` real neighbours; the arrays have room for two. */
static void neighbourhood(MPI_Comm comm, int sources, int targets) {
    const count_t threes[] = {3, 3};
    const MPI_Aint wide_places[] = {0, 64};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    const int own = targets ? 3 : 0;
    EACH_FORM(Neighbor_allgather, neighbor_allgather, own, 3 * sources, INTS(out, 3), INTS(in, 3), comm);
    EACH_FORM(Neighbor_allgatherv, neighbor_allgatherv, own, 3 * sources, INTS(out, 3), in, threes, places,
              MPI_INT, comm);
    EACH_FORM(Neighbor_alltoall, neighbor_alltoall, 3 * targets, 3 * sources, INTS(out, 3), INTS(in, 3), comm);
    EACH_FORM(Neighbor_alltoallv, neighbor_alltoallv, 3 * targets, 3 * sources, out, threes, places, MPI_INT, in,
              threes, places, MPI_INT, comm);
    EACH_FORM(Neighbor_alltoallw, neighbor_alltoallw, 3 * targets, 3 * sources, out, threes, wide_places, ints,
              in, threes, wide_places, ints, comm);
    CALL(MPI_Comm_free(&comm));
}

static void neighbourhoods(void) {
    MPI_Comm comm;
    const int beside = rank == 1 ? 2 : 1;
    CALL(MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &comm));
    neighbourhood(comm, beside, beside);
    CALL(MPI_Graph_create(WORLD, 3, (int[]){1, 3, 4}, (int[]){1, 0, 2, 1}, 0, &comm));
    neighbourhood(comm, beside, beside);

    /* 0 > 1, 0 > 2, 1 > 2 and 2 > 0, so that no two ranks have the same degrees. */
    const int sources[][2] = {{2}, {0}, {0, 1}}, targets[][2] = {{1, 2}, {2}, {0}}, weights[] = {1, 1};
    const int in_degree = rank == 2 ? 2 : 1, out_degree = rank == 0 ? 2 : 1;
    CALL(MPI_Dist_graph_create_adjacent(WORLD, in_degree, sources[rank], weights, out_degree, targets[rank],
                                        weights, MPI_INFO_NULL, 0, &comm));
    neighbourhood(comm, in_degree, out_degree);
}

/* Ranks 0 and 1 face rank 2, and rank 0 is the root. */
static void between_groups(void) {
    MPI_Comm side, both;
    const int far = rank == 2, others = far ? 2 : 1;
    CALL(MPI_Comm_split(WORLD, far, 0, &side));
    CALL(MPI_Intercomm_create(side, 0, WORLD, far ? 0 : 2, 0, &both));
    if (rank == 0) {
        BLOCKING(Bcast, 5, 0, INTS(out, 5), MPI_ROOT, both);
        BLOCKING(Reduce, 0, 6, out, INTS(in, 6), MPI_SUM, MPI_ROOT, both);
        BLOCKING(Gather, 0, 2, IGNORED, INTS(in, 2), MPI_ROOT, both);
        BLOCKING(Scatterv, 1, 0, out, rising, places, MPI_INT, IGNORED, MPI_ROOT, both);
    } else if (rank == 1) {
        BLOCKING(Bcast, 0, 0, INTS(out, 5), MPI_PROC_NULL, both);
        BLOCKING(Reduce, 0, 0, out, INTS(in, 6), MPI_SUM, MPI_PROC_NULL, both);
        BLOCKING(Gather, 0, 0, IGNORED, IGNORED, MPI_PROC_NULL, both);
        BLOCKING(Scatterv, 0, 0, IGNORED_V, IGNORED, MPI_PROC_NULL, both);
    } else {
        BLOCKING(Bcast, 0, 5, INTS(in, 5), 0, both);
        BLOCKING(Reduce, 6, 0, out, INTS(NULL, 6), MPI_SUM, 0, both);
        BLOCKING(Gather, 2, 0, INTS(out, 2), IGNORED, 0, both);
        BLOCKING(Scatterv, 0, 1, IGNORED_V, INTS(in, 1), 0, both);
    }
    BLOCKING(Allreduce, 7, 7, out, INTS(in, 7), MPI_SUM, both);
    BLOCKING(Allgather, 5, 5 * others, INTS(out, 5), INTS(in, 5), both);
    BLOCKING(Alltoall, 2 * others, 2 * others, INTS(out, 2), INTS(in, 2), both);
    /* These two split their vector over the local group. */
    BLOCKING(Reduce_scatter_block, 4, far ? 4 : 2, out, INTS(in, far ? 4 : 2), MPI_SUM, both);
    BLOCKING(Reduce_scatter, 3, rank + 1, out, in, rising + 2 * far, MPI_INT, MPI_SUM, both);
    CALL(MPI_Comm_free(&both));
    CALL(MPI_Comm_free(&side));
}

int main(void) {
    begin();
    CHECK(size == 3);
    rooted();
    unrooted();
    in_place();
    zero_counts();
    neighbourhoods();
    between_groups();
    end();
}
