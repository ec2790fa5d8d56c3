/* Names parts of a C or C++ program for Rankfold. Untraced, these calls do nothing.
 *
 *     rankfold_begin("solve");
 *     ...
 *     rankfold_end("solve");
 *
 * There is no library to link. Before glibc 2.34, link with -ldl.
 */
#ifndef RANKFOLD_H
#define RANKFOLD_H

#include <dlfcn.h>
#include <string.h>

static void (*rankfold_annotate_)(int event, const char *name, size_t length);

/* Runs before the program's own constructors, so that an annotation never has to call the loader. */
__attribute__((constructor(101))) static void rankfold_find_(void) {
    void *found = dlsym(NULL, "rankfold_annotate"); /* NULL is RTLD_DEFAULT, which needs _GNU_SOURCE. */
    if (!found) dlerror();
    memcpy(&rankfold_annotate_, &found, sizeof found);
}

static __inline__ void rankfold_event_(int event, const char *name) {
    if (rankfold_annotate_) rankfold_annotate_(event, name, name ? strlen(name) : 0);
}

/* Begins a region on this thread. The name is copied. */
static __inline__ void rankfold_begin(const char *name) { rankfold_event_(0, name); }

/* Ends this thread's innermost region of that name. */
static __inline__ void rankfold_end(const char *name) { rankfold_event_(1, name); }

/* Marks a moment on the timeline. */
static __inline__ void rankfold_mark(const char *name) { rankfold_event_(2, name); }

#ifdef __cplusplus
#include <string>

namespace rankfold {
namespace {
/* A region that lasts to the end of its scope: rankfold::Region region("solve"); */
class Region {
  public:
    explicit Region(const char *name) : name_(rankfold_annotate_ && name ? name : "") { rankfold_begin(name); }
    explicit Region(const std::string &name) : Region(name.c_str()) {}
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
    ~Region() { rankfold_end(name_.c_str()); }

  private:
    std::string name_;
};
}  // namespace
}  // namespace rankfold
#endif

#endif
