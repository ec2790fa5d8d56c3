/* Preloaded. Refuses the tracer every mapping after its first MAPPINGS_ALLOWED, and leaves all others alone. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long asked;

static int is_tracers(void *address) {
    Dl_info caller, tracer;
    return dladdr(address, &caller) && dladdr(dlsym(RTLD_DEFAULT, "rankfold_annotate"), &tracer) &&
           caller.dli_fbase == tracer.dli_fbase;
}

void *mmap(void *address, size_t bytes, int rights, int flags, int file, off_t offset) {
    if (is_tracers(__builtin_return_address(0)) && asked++ >= atol(getenv("MAPPINGS_ALLOWED"))) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, bytes, rights, flags, file, offset);
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

__attribute__((destructor)) static void tell(void) {
    if (asked) dprintf(STDERR_FILENO, "mappings %ld\n", (long)asked);
}
