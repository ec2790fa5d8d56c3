/* Plays an OpenMP runtime, so that it can make 1,000 waits for a lock last 3 us each. */
#include "../common.h"
#include <dlfcn.h>
#include <stdint.h>

enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, IMPLICIT_TASK = 7, MUTEX_ACQUIRE = 26, MUTEX_ACQUIRED = 27 };
enum { SCOPE_BEGIN = 1, SET_ALWAYS = 5 };

typedef void (*callback)(intptr_t, void *, void *, intptr_t, intptr_t, void *);
struct tool {
    int (*initialize)(void *(*)(const char *));
};

static callback callbacks[64];

static int set_callback(int event, callback function) { return callbacks[event] = function, SET_ALWAYS; }
static void *lookup(const char *name) { return set_callback; }

int main(void) {
    uint64_t team = 0, task = 0;
    start();
    struct tool *(*start_tool)(unsigned, const char *) = dlsym(RTLD_DEFAULT, "ompt_start_tool");
    CHECK(start_tool(201811, "a test")->initialize(lookup));
    callbacks[PARALLEL_BEGIN](0, NULL, &team, 1, 0, main);
    callbacks[IMPLICIT_TASK](SCOPE_BEGIN, &team, &task, 1, 0, NULL);
    for (int i = 0; i < 1000; i++) {
        callbacks[MUTEX_ACQUIRE](0, NULL, NULL, 0, 0, NULL);
        for (double end = MPI_Wtime() + 3e-6; MPI_Wtime() < end;) continue;
        callbacks[MUTEX_ACQUIRED](0, NULL, NULL, 0, 0, NULL);
    }
    callbacks[PARALLEL_END](0, NULL, NULL, 0, 0, NULL);
    MPI_Finalize();
}
