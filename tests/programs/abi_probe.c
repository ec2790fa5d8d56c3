/* Prints the constants and layouts of this mpi.h that lib/mpi-api has in its tables. */
#include "common.h"
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define NUMBER(name, value) printf("%s %ld\n", name, (long)(intptr_t)(value))

static void handle(const char *name, uintptr_t value) {
    Dl_info symbol;
    if (dladdr((void *)value, &symbol) && symbol.dli_saddr == (void *)value) {
        printf("%s %s\n", name, symbol.dli_sname);
    } else {
        NUMBER(name, value);
    }
}
#define HANDLE(name) handle(#name, (uintptr_t)MPI_##name)
#define CONSTANT(name) NUMBER(#name, MPI_##name)

int main(void) {
    start();
    HANDLE(COMM_WORLD), HANDLE(COMM_SELF), HANDLE(COMM_NULL), HANDLE(BYTE), HANDLE(REQUEST_NULL);
    HANDLE(MESSAGE_NO_PROC), HANDLE(NO_OP), HANDLE(ERRORS_RETURN);
    CONSTANT(ANY_SOURCE), CONSTANT(ANY_TAG), CONSTANT(PROC_NULL), CONSTANT(ROOT), CONSTANT(IN_PLACE);
    CONSTANT(STATUS_IGNORE), CONSTANT(STATUSES_IGNORE), CONSTANT(CART), CONSTANT(GRAPH), CONSTANT(DIST_GRAPH);
    CONSTANT(ERR_TRUNCATE), CONSTANT(ERR_OTHER), CONSTANT(ERR_IN_STATUS), CONSTANT(ERR_PENDING);
    CONSTANT(SUCCESS), CONSTANT(UNDEFINED), CONSTANT(MAX_LIBRARY_VERSION_STRING);
    NUMBER("comm_bytes", sizeof(MPI_Comm)), NUMBER("type_bytes", sizeof(MPI_Datatype));
    NUMBER("request_bytes", sizeof(MPI_Request)), NUMBER("message_bytes", sizeof(MPI_Message));
    NUMBER("window_bytes", sizeof(MPI_Win)), NUMBER("op_bytes", sizeof(MPI_Op));
    NUMBER("file_bytes", sizeof(MPI_File)), NUMBER("count_bytes", sizeof(MPI_Count));
    NUMBER("status_bytes", sizeof(MPI_Status)), NUMBER("source_at", offsetof(MPI_Status, MPI_SOURCE));
    NUMBER("tag_at", offsetof(MPI_Status, MPI_TAG)), NUMBER("error_at", offsetof(MPI_Status, MPI_ERROR));

    /* A cancelled status of 5 * 2^32 + 6 bytes, as 32-bit words. */
    union { MPI_Status status; unsigned words[8]; } sample = {0};
    MPI_Status_set_elements_x(&sample.status, MPI_BYTE, (5L << 32) + 6);
    MPI_Status_set_cancelled(&sample.status, 1);
    printf("status_words");
    for (int i = 0; i < 6; i++) printf(" %u", sample.words[i]);
    printf("\n");
    MPI_Finalize();
}
