/* The part of NCCL's profiler interface, versions 4 and 5, that tapes hold. NCCL installs no header for it. */
#include <stddef.h>
#include <stdint.h>

enum {
    GROUP = 1 << 0,
    COLLECTIVE = 1 << 1,
    TRANSFER = 1 << 2,
    GROUP_CALL = 1 << 8, /* This and those that follow are new in version 5. */
    COLLECTIVE_CALL = 1 << 9,
    TRANSFER_CALL = 1 << 10,
    KERNEL_LAUNCH = 1 << 11,
};

struct collective {
    uint64_t sequence;
    const char *function;
    const void *sent, *received;
    size_t count;
    int root;
    const char *datatype;
};

struct transfer {
    const char *function;
    const void *buffer;
    const char *datatype;
    size_t count;
    int peer;
};

struct event {
    uint64_t type; /* In version 4, one byte and then padding. */
    void *parent;
    int rank;
    union {
        struct collective collective;
        struct transfer transfer;
    };
};

struct plugin {
    const char *name;
    union {
        int (*v5)(void **context, uint64_t comm, int *mask, const char *name, int nodes, int ranks, int rank, void *log);
        int (*v4)(void **context, int *mask, const char *name, uint64_t comm, int nodes, int ranks, int rank, void *log);
    } init;
    int (*start)(void *context, void **handle, struct event *event);
    int (*stop)(void *handle);
    int (*change)(void *handle, int state, void *arguments);
    int (*finalize)(void *context);
};
