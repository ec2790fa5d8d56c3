/* A thread's first MPI calls come from inside the program's own allocator, which holds its lock. */
#include "ledger.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static __thread int hooked, locked;

static void enter_allocator(void) {
    CHECK(!locked || !"the allocator is entered again, and its lock would never come free");
    if (!hooked) return;
    hooked = 0, locked = 1;
    for (int i = 0; i < 5000; i++) CALL(MPI_Pcontrol(1));
    locked = 0;
}

void *malloc(size_t bytes) { return enter_allocator(), __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return enter_allocator(), __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return enter_allocator(), __libc_realloc(old, bytes); }

static void *allocate(void *unused) {
    void *(*volatile call)(size_t) = malloc;
    *(volatile int *)&hooked = 1;
    return call(1);
}

int main(void) {
    pthread_t thread;
    begin_threaded();
    CHECK(!pthread_create(&thread, NULL, allocate, NULL));
    pthread_join(thread, NULL);
    end();
}
