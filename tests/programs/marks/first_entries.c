/* Threads enter each new region at the same moment, and then touch 4,000 pages outside all regions. */
#include "../common.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

enum { THREADS = 4, REGIONS = 200, PAGES = 1000 };

static pthread_barrier_t everyone;
static void (*annotate)(int, const char *, size_t);

static void *enter_regions(void *unused) {
    for (int i = 0; i < REGIONS; i++) {
        char name[16];
        size_t length = sprintf(name, "region %d", i);
        pthread_barrier_wait(&everyone);
        annotate(0, name, length);
        annotate(1, name, length);
    }
    char *pages = mmap(NULL, PAGES * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, PAGES * getpagesize(), MADV_NOHUGEPAGE);
    for (int i = 0; i < PAGES; i++) pages[i * getpagesize()] = 1;
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    start_threaded();
    annotate = dlsym(RTLD_DEFAULT, "rankfold_annotate");
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, enter_regions, NULL));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}
