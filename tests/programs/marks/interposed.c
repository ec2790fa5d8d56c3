/* With -DLIBRARY, stands in for ROCTx, Caliper and TAU. With -DUSER, annotates through them.
 * With neither, loads the user outside the global scope, as Python would. */
#include "../common.h"

#include <dlfcn.h>

#if defined LIBRARY
int heard;
int roctxRangePushA(const char *name) { return heard++, 7; }
int roctxRangePop(void) { return heard++, 8; }
long roctxRangeStartA(const char *name) { return heard++, 9; }
void roctxRangeStop(long range) { heard += range == 9; }
void cali_begin_region(const char *name) { heard++; }
void cali_end_region(const char *name) { heard++; }
void cali_begin_string(long attribute, const char *name) { heard++; }
void cali_end(long attribute) { heard++; }
void Tau_pure_start(const char *name) { heard++; }
void Tau_start(const char *name) { Tau_pure_start(name); }
void tau_stop_(const char *name, size_t length) { heard++; }
#elif defined USER
extern int heard;
int roctxRangePushA(const char *), roctxRangePop(void);
long roctxRangeStartA(const char *);
void roctxRangeStop(long), cali_begin_region(const char *), cali_end_region(const char *);
void cali_begin_string(long, const char *), cali_end(long), Tau_start(const char *), tau_stop_(const char *, size_t);

void annotate(void) {
    CHECK(roctxRangePushA("roctx") == 7);
    cali_begin_region("caliper");
    cali_begin_string(1, "loop");
    cali_end(2); /* an iteration */
    Tau_start("tau");
    tau_stop_("tau  and more", 5);
    cali_end(1);
    cali_end_region("caliper");
    CHECK(roctxRangePop() == 8);
    roctxRangeStop(roctxRangeStartA("range"));
    CHECK(heard == 11);
}
#else
int main(int argc, char **argv) {
    start();
    void *user = dlopen(argv[1], RTLD_NOW | (argc > 2 ? RTLD_GLOBAL : RTLD_LOCAL));
    CHECK(user);
    ((void (*)(void))dlsym(user, "annotate"))();
    MPI_Finalize();
}
#endif
