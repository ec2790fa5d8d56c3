/* A plug-in for loader.c. With -DOPTIONAL it is linked to no MPI, and only looks for one. */
#ifdef OPTIONAL
#include <stdio.h>

extern int MPI_Barrier(int) __attribute__((weak));

int run(void) { return printf("weak in a plug-in %d\n", MPI_Barrier != NULL) < 0; }
#else
#include "../ledger.h"

int run(void) {
    static int (*volatile by_pointer)(MPI_Comm) = MPI_Barrier;
    int value = 1;
    begin();
    for (int i = 0; i < 3; i++) {
        MOVES(4, 4, MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD));
        by_pointer(WORLD);
        note("MPI_Barrier", 0, 0);
    }
    end();
    return value != 8;
}
#endif
