/* A stand-in for libcupti, for a machine with no NVIDIA driver. What needs no driver goes to the real library
 * that REAL_CUPTI names: its version, its names, and the stepping through buffers. play.c supplies the rest. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver.h"

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen(getenv("REAL_CUPTI"), RTLD_NOW), #function))
#define DOMAINS 4
#define IDS 2048

int64_t clock_offset_ns;
static CUpti_CallbackFunc subscriber;
static char is_enabled[DOMAINS][IDS], is_wanted[256];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t room, used, dropped;

CUptiResult cuptiGetVersion(uint32_t *version) {
    if (!getenv("CUPTI_VERSION")) return REAL(cuptiGetVersion)(version);
    *version = atoi(getenv("CUPTI_VERSION"));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { return REAL(cuptiGetResultString)(result, text); }

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    return REAL(cuptiGetCallbackName)(domain, id, name);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t bytes, CUpti_Activity **record) {
    return REAL(cuptiActivityGetNextRecord)(records, bytes, record);
}

CUptiResult cuptiGetTimestamp(uint64_t *ns) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *ns = now.tv_sec * 1000000000ull + now.tv_nsec + clock_offset_ns;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    subscriber = NULL;
    memset(is_enabled, 0, sizeof is_enabled);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, uint32_t id) {
    is_enabled[domain][id] = is_on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
    request = requested, complete = completed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return is_wanted[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_wanted[kind] = 0, CUPTI_SUCCESS; }

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

/* The tape says when buffers came back, but for the last one. */
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) deliver_records(0);
    return CUPTI_SUCCESS;
}

void announce(CUpti_CallbackDomain domain, uint32_t id, const void *data) {
    if (subscriber && is_enabled[domain][id]) subscriber(NULL, domain, id, data);
}

void add_record(const CUpti_Activity *record, size_t bytes) {
    size_t most_records;
    if (!is_wanted[record->kind]) return;
    if (used + bytes > room) deliver_records(0);
    if (!buffer) request(&buffer, &room, &most_records);
    memcpy(buffer + used, record, bytes);
    used += bytes;
}

void deliver_records(size_t lost) {
    dropped += lost;
    if (buffer) complete(NULL, 0, buffer, room, used);
    buffer = NULL, room = used = 0;
}
