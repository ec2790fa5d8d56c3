/* Two libraries. The constructor of the first looks up a name, and the second needs the first and refers to MPI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef FIRST
int is_first_ready;

__attribute__((constructor)) static void start(void) {
    is_first_ready = dlsym(dlopen("libc.so.6", RTLD_LAZY), "puts") != NULL;
}
#else
extern int is_first_ready;
extern int MPI_Finalize(void) __attribute__((weak));

int end(void) { return MPI_Finalize ? MPI_Finalize() : 0; }

__attribute__((constructor)) static void start(void) { printf("first is ready %d\n", is_first_ready); }
#endif
