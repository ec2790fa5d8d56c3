/* Every way to read and write a file. MPI-IO calls MPI itself, and none of that may count. */
#include "../ledger.h"

static int data[64];
static MPI_File file;
static MPI_Request request;

#define WRITES(count, call) MOVES(4 * (count), 0, call)
#define READS(count, call) MOVES(0, 4 * (count), call)
#define INTS(count) data, count, MPI_INT
#define AT (MPI_Offset)(256 * rank)

/* Open MPI's other plug-in crashes in non-blocking collective access. */
#define IS_ROMIO_PLUGIN getenv("OMPI_MCA_io")

#define EACH_ACCESS(COUNTS, verb)                                                       \
    COUNTS(1, SIZED(MPI_File_##verb)(file, INTS(1), MPI_STATUS_IGNORE));                \
    COUNTS(2, SIZED(MPI_File_##verb##_all)(file, INTS(2), &status));                    \
    COUNTS(3, SIZED(MPI_File_##verb##_at)(file, AT, INTS(3), &status));                 \
    COUNTS(4, SIZED(MPI_File_##verb##_at_all)(file, AT, INTS(4), MPI_STATUS_IGNORE));   \
    COUNTS(5, SIZED(MPI_File_##verb##_shared)(file, INTS(5), &status));                 \
    COUNTS(6, SIZED(MPI_File_##verb##_ordered)(file, INTS(6), &status));                \
    COUNTS(7, SIZED(MPI_File_i##verb)(file, INTS(7), &request));                        \
    WAIT(request);                                                                      \
    COUNTS(9, SIZED(MPI_File_i##verb##_at)(file, AT, INTS(9), &request));               \
    WAIT(request);                                                                      \
    if (!IS_ROMIO_PLUGIN) {                                                             \
        COUNTS(8, SIZED(MPI_File_i##verb##_all)(file, INTS(8), &request));              \
        WAIT(request);                                                                  \
        COUNTS(10, SIZED(MPI_File_i##verb##_at_all)(file, AT, INTS(10), &request));     \
        WAIT(request);                                                                  \
    }                                                                                   \
    COUNTS(11, SIZED(MPI_File_i##verb##_shared)(file, INTS(11), &request));             \
    WAIT(request);                                                                      \
    COUNTS(12, SIZED(MPI_File_##verb##_all_begin)(file, INTS(12)));                     \
    CALL(MPI_File_##verb##_all_end(file, data, &status));                               \
    COUNTS(13, SIZED(MPI_File_##verb##_at_all_begin)(file, AT, INTS(13)));              \
    CALL(MPI_File_##verb##_at_all_end(file, data, &status));                            \
    COUNTS(14, SIZED(MPI_File_##verb##_ordered_begin)(file, INTS(14)));                 \
    CALL(MPI_File_##verb##_ordered_end(file, data, &status))

static void queries(void) {
    MPI_Offset offset;
    MPI_Group group;
    MPI_Info info;
    MPI_Datatype types[2];
    char representation[MPI_MAX_DATAREP_STRING];
    CALL(MPI_File_get_size(file, &offset));
    CALL(MPI_File_get_position_shared(file, &offset));
    CALL(MPI_File_get_view(file, &offset, &types[0], &types[1], representation));
    CALL(MPI_File_get_group(file, &group));
    CALL(MPI_Group_free(&group));
    CALL(MPI_File_get_info(file, &info));
    CALL(MPI_Info_free(&info));
}

int main(void) {
    MPI_Status status;
    begin();
    CALL(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CALL(MPI_File_preallocate(file, 512));
    CALL(MPI_File_set_size(file, 4096));
    CALL(MPI_File_set_info(file, MPI_INFO_ENV));
    CALL(MPI_File_set_atomicity(file, 0));
    CALL(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    EACH_ACCESS(WRITES, write);
    CALL(MPI_File_sync(file));
    CALL(MPI_File_seek(file, 0, MPI_SEEK_SET));
    CALL(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    EACH_ACCESS(READS, read);
    /* Only three of these are before the end of the file. */
    READS(3, SIZED(MPI_File_read_at)(file, 4096 - 12, INTS(64), MPI_STATUS_IGNORE));
    queries();
    CALL(MPI_File_close(&file));
    CALL(MPI_Barrier(WORLD));
    if (rank == 0) CALL(MPI_File_delete("data", MPI_INFO_NULL));
    end();
}
