/* Built as a library, it initialises MPI in its constructor, which runs before the tracer's. */
#include "work.h"

#ifdef LIBRARY
__attribute__((constructor)) static void begin_early(void) { start(); }
#else
APART void work(void) { BURN(0.2); }

int main(void) {
    work();
    MPI_Finalize();
}
#endif
