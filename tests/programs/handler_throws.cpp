// An error handler throws through MPI, and through whatever wraps it.
#define OMPI_SKIP_MPICXX 1
#include "ledger.h"

static void raise_error(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    begin();
    MPI_Errhandler handler;
    CALL(MPI_Comm_create_errhandler(raise_error, &handler));
    MPI_Comm_set_errhandler(WORLD, handler);
    int value = 0;
    try {
        MPI_Send(&value, 1, MPI_INT, size, 0, WORLD);
        CHECK(!"the handler ran");
    } catch (int code) {
        MPI_Error_class(code, &code);
        CHECK(code == MPI_ERR_RANK);
    }
    MOVES(4, 4, MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE));
    message(next, 4);
    end();
}
