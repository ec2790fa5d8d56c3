/* Usage: loader HOW LIBRARY. A program that is linked to no MPI, and looks for it or loads it. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

extern int MPI_Init(int *, char ***) __attribute__((weak));

static int run_plugin(const char *path, int flags) {
    int (*run)(void) = (int (*)(void))dlsym(dlopen(path, flags), "run");
    return !run || run();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "look")) {
        void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
        printf("weak %d\n", MPI_Init != NULL);
        for (int i = 0; i < 3; i++) {
            int is_found = dlsym(handles[i], "MPI_Init") != NULL;
            printf("found %d, error %d\n", is_found, dlerror() != NULL);
        }
        /* The next definition depends on who asks. Rankfold has one, which it would pass over itself. */
        printf("next is first %d\n", dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
        return run_plugin(argv[2], RTLD_NOW);
    }
    return run_plugin(argv[2], RTLD_DEEPBIND | (strcmp(argv[1], "lazily") ? RTLD_NOW : RTLD_LAZY));
}
