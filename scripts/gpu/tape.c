/* Writes down all that CUPTI and NCCL tell a profiler, so that tests can play it again with no GPU.
 *
 * Name this library in CUDA_INJECTION64_PATH and NCCL_PROFILER_PLUGIN. It writes $TAPE.RANK, whose lines are
 * CUPTI's time, a thread's number, and one of:
 *
 *   call ID SITE CORRELATION RESULT FUNCTION KERNEL ARGUMENT ARGUMENT STREAM
 *   resource ID
 *   record BYTES NAME        an activity record in hexadecimal, and the text that it points to
 *   buffer DROPPED           the records since the last buffer are delivered
 *   nccl-init COMM NODES RANKS RANK
 *   nccl-start COMM EVENT TYPE PARENT FUNCTION SEQUENCE COUNT DATATYPE PEER
 *   nccl-stop EVENT
 *   exit
 *
 * A word that does not apply is "-" or 0. */
#define _GNU_SOURCE
#include <cupti.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl_events.h"

#define BUFFER_BYTES (16 << 10)
#define FLUSH_INTERVAL_US 250000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void put(const char *format, ...) {
    static FILE *tape;
    static int threads = 1;
    static __thread int thread;
    uint64_t now;
    pthread_mutex_lock(&lock);
    if (!tape) {
        char *path;
        asprintf(&path, "%s.%s", getenv("TAPE"), getenv("RANK") ?: getenv("PMI_RANK") ?: "0");
        tape = fopen(path, "w");
        setlinebuf(tape);
    }
    if (!thread && gettid() != getpid()) thread = threads++;
    cuptiGetTimestamp(&now);
    fprintf(tape, "%" PRIu64 " %d ", now, thread);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(tape, format, arguments);
    va_end(arguments);
    fputc('\n', tape);
    pthread_mutex_unlock(&lock);
}

static int starts(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static void called(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) return put("resource %u", id);
    const CUpti_CallbackData *call = data;
    const char *function = call->functionName;
    void *const *arguments = call->functionParams;
    void *first = arguments ? arguments[0] : NULL, *second = arguments ? arguments[1] : NULL;
    int is_record = starts(function, "cuEventRecord");
    uint32_t stream = 0;
    if (is_record || starts(function, "cuStreamWaitEvent") || starts(function, "cuStreamSynchronize"))
        cuptiGetStreamIdEx(call->context, is_record ? second : first, !!strstr(function, "_ptsz"), &stream);
    int has_kernel = starts(function, "cuLaunch") && strstr(function, "Kernel") && call->symbolName;
    int result = call->callbackSite == CUPTI_API_EXIT ? *(CUresult *)call->functionReturnValue : 0;
    put("call %u %d %u %d %s %s %" PRIxPTR " %" PRIxPTR " %u", id, call->callbackSite, call->correlationId, result,
        function, has_kernel ? call->symbolName : "-", (uintptr_t)first, (uintptr_t)second, stream);
}

static void requested(uint8_t **buffer, size_t *bytes, size_t *most_records) {
    *buffer = calloc(1, *bytes = BUFFER_BYTES);
    *most_records = 0;
}

static void completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid) {
    CUpti_Activity *record = NULL, *next = NULL;
    int has_record = cuptiActivityGetNextRecord(buffer, valid, &next) == CUPTI_SUCCESS;
    while (has_record) {
        record = next;
        has_record = cuptiActivityGetNextRecord(buffer, valid, &next) == CUPTI_SUCCESS;
        char text[2048] = "", *end = text;
        for (uint8_t *byte = (uint8_t *)record; byte < (has_record ? (uint8_t *)next : buffer + valid); byte++)
            if (end < text + sizeof text - 2) end += sprintf(end, "%02x", *byte);
        const char *name = "-";
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) name = ((CUpti_ActivityKernel7 *)record)->name;
        if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE) name = ((CUpti_ActivityDevice4 *)record)->name;
        put("record %s %s", text, name);
    }
    size_t dropped = 0;
    cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    put("buffer %zu", dropped);
    free(buffer);
}

static void *keep_flushing(void *unused) {
    for (;;) {
        usleep(FLUSH_INTERVAL_US);
        cuptiActivityFlushAll(0);
    }
    return NULL;
}

static void finish(void) {
    put("exit");
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void) {
    const char *wanted[] = {"Launch", "Memcpy", "Memset", "Synchronize", "WaitEvent", "EventRecord", "MemFree",
                            "BeginCapture", "EndCapture", "CtxDestroy", "PrimaryCtxRes", "PrimaryCtxRel"};
    const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                        CUPTI_ACTIVITY_KIND_MEMCPY2};
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, called, NULL) != CUPTI_SUCCESS) return 0;
    for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
        const char *function;
        if (cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &function) != CUPTI_SUCCESS) continue;
        for (size_t at = 0; at < sizeof wanted / sizeof *wanted; at++)
            if (strstr(function, wanted[at])) cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    cuptiActivityRegisterCallbacks(requested, completed);
    for (size_t at = 0; at < sizeof kinds / sizeof *kinds; at++) cuptiActivityEnable(kinds[at]);
    pthread_t flusher;
    pthread_create(&flusher, NULL, keep_flushing, NULL);
    atexit(finish);
    return 1;
}

static int nccl_init(void **context, uint64_t comm, int *mask, const char *name, int nodes, int ranks, int rank,
                     void *log) {
    *context = (void *)comm;
    *mask = GROUP | COLLECTIVE | TRANSFER | GROUP_CALL | COLLECTIVE_CALL | TRANSFER_CALL | KERNEL_LAUNCH;
    put("nccl-init %" PRIx64 " %d %d %d", comm, nodes, ranks, rank);
    return 0;
}

static int nccl_start(void *comm, void **handle, struct event *event) {
    static uintptr_t events;
    *handle = (void *)__atomic_add_fetch(&events, 1, __ATOMIC_RELAXED);
    struct collective what = {.function = "-", .datatype = "-"};
    if (event->type == COLLECTIVE) what = event->collective;
    if (event->type == TRANSFER)
        what = (struct collective){.function = event->transfer.function, .datatype = event->transfer.datatype,
                                   .count = event->transfer.count, .root = event->transfer.peer};
    put("nccl-start %" PRIxPTR " %" PRIuPTR " %" PRIu64 " %" PRIuPTR " %s %" PRIu64 " %zu %s %d", (uintptr_t)comm,
        (uintptr_t)*handle, event->type, (uintptr_t)event->parent, what.function, what.sequence, what.count,
        what.datatype, what.root);
    return 0;
}

static int nccl_stop(void *handle) {
    put("nccl-stop %" PRIuPTR, (uintptr_t)handle);
    return 0;
}

static int nccl_change(void *handle, int state, void *arguments) { return 0; }
static int nccl_finalize(void *context) { return 0; }

struct plugin ncclProfiler_v5 = {"tape", {nccl_init}, nccl_start, nccl_stop, nccl_change, nccl_finalize};
