/* Usage: write_tape every-kind|losses|graph|straggler|desert|run-ahead RANK
 *
 * Prints a tape with the records of the CUPTI whose headers it was compiled with. Callbacks come in the order that
 * CUPTI's manual gives, and NCCL's events in that of its enqueue.cc. */
#include <cupti.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../scripts/gpu/nccl_events.h"

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 Kernel;
#elif CUPTI_API_VERSION >= 19
typedef CUpti_ActivityKernel9 Kernel;
#else
typedef CUpti_ActivityKernel8 Kernel;
#endif
#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 Copy;
typedef CUpti_ActivityDevice5 Device;
#else
typedef CUpti_ActivityMemcpy5 Copy;
typedef CUpti_ActivityDevice4 Device;
#endif

#define MS 1000000
#define CALL(function, kernel, ns) call(CUPTI_DRIVER_TRACE_CBID_##function, #function, kernel, ns)
#define PUT(record, name) put(&(record), sizeof(record), name)
#define WORK(ns, stream) .start = now, .end = now + (ns), .deviceId = 3, .streamId = stream, .correlationId = correlation

static uint64_t now = 1700000000000000000;
static uint32_t correlation;
static int rank, is_capturing, result;

static void call(int id, const char *function, const char *kernel, uint64_t ns) {
    correlation++;
    printf("%" PRIu64 " 0 call %d 0 %u 0 %s %s 0 0 0\n", now, id, correlation, function, kernel);
    if (is_capturing) printf("%" PRIu64 " 0 resource %d\n", now, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    printf("%" PRIu64 " 0 call %d 1 %u %d %s %s 0 0 0\n", now += ns, id, correlation, result, function, kernel);
}

static void put(const void *record, size_t bytes, const char *name) {
    printf("%" PRIu64 " 1 record ", now);
    for (size_t at = 0; at < bytes; at++) printf("%02x", ((const uint8_t *)record)[at]);
    printf(" %s\n", name);
}

static void run_kernel(const char *name, uint64_t ns, uint32_t stream) {
    CALL(cuLaunchKernel, name, 10000);
    Kernel kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WORK(ns, stream)};
    PUT(kernel, name);
}

static void every_kind(void) {
    Device device = {.kind = CUPTI_ACTIVITY_KIND_DEVICE, .id = 3};
    PUT(device, "Paper <GPU>");
    /* Two kernels overlap on two streams. */
    run_kernel("_Z5sweepIdEvl", 8 * MS, 7);
    run_kernel("relax", 3 * MS, 13);
    CALL(cuStreamSynchronize_ptsz, "-", 10 * MS);
    for (int direction = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD; direction <= CUPTI_ACTIVITY_MEMCPY_KIND_HTOH; direction++) {
        CALL(cuMemcpyAsync, "-", 10000);
        Copy copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = direction, .bytes = 1 << direction, WORK(MS, 7)};
        PUT(copy, "-");
        now += MS;
    }
    CALL(cuMemcpyPeerAsync, "-", 10000);
    CUpti_ActivityMemcpyPtoP4 peer = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = 5000000000, WORK(2 * MS, 7)};
    PUT(peer, "-");
    CALL(cuMemsetD8Async, "-", 10000);
    CUpti_ActivityMemset4 fill = {.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 77, WORK(MS, 13)};
    PUT(fill, "-");
    CALL(cuCtxSynchronize, "-", 3 * MS);
    printf("%" PRIu64 " 1 buffer 0\n", now);

    /* By the device's clock, this kernel ends before its launch begins. */
    CALL(cuLaunchKernelEx, "relax", 10000);
    Kernel early = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WORK(MS, 13)};
    early.start -= 2 * MS, early.end -= 2 * MS;
    PUT(early, "relax");
    CALL(cuCtxSynchronize, "-", 3 * MS);
}

/* One kernel is whole, one has no times, and five records are dropped. */
static void losses(void) {
    run_kernel("relax", MS, 7);
    CALL(cuLaunchKernel, "relax", 10000);
    Kernel untimed = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .correlationId = correlation};
    PUT(untimed, "relax");
    CALL(cuCtxSynchronize, "-", 3 * MS);
    printf("%" PRIu64 " 1 buffer 5\n", now);
}

/* A graph of two kernels runs three times, and one launch fails. The job is then killed in a last kernel. */
static void graph(void) {
    is_capturing = 1;
    CALL(cuLaunchKernel, "in_graph", 10000);
    CALL(cuLaunchKernel, "in_graph", 10000);
    is_capturing = 0, result = CUDA_ERROR_INVALID_VALUE;
    CALL(cuLaunchKernel, "failed", 10000);
    result = 0;
    for (int launch = 0; launch < 3; launch++) {
        CALL(cuGraphLaunch, "-", 10000);
        for (int node = 0; node < 2; node++, now += MS) {
            Kernel kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WORK(MS, 7)};
            PUT(kernel, "in_graph");
        }
    }
    printf("%" PRIu64 " 1 buffer 0\n", now);
    CALL(cuLaunchKernel, "stuck", 10000);
    printf("%" PRIu64 " 0 call %d 0 99 0 cuStreamSynchronize - 0 0 0\n", now, CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize);
    exit(0);
}

static void nccl_event(int thread, int type, const char *function, int sequence, int peer) {
    printf("%" PRIu64 " %d nccl-start c0ffee 1 %d 0 %s %d 1000 ncclFloat32 %d\n", now, thread, type, function, sequence, peer);
}

/* Launches the kernel of a collective or transfer. With no time, it never ends. */
static void nccl_kernel(int type, const char *function, int sequence, uint64_t ns) {
    nccl_event(0, KERNEL_LAUNCH, "-", 0, 0);
    if (ns) run_kernel("ncclDevKernel", ns, 20);
    else CALL(cuLaunchKernelEx, "ncclDevKernel", 10000);
    nccl_event(0, GROUP, "-", 0, 0);
    nccl_event(0, type, function, sequence, type == TRANSFER ? 1 - rank : 0);
}

/* Rank 1 comes 50 ms late to each of four all-reduces, which take 1 ms from then on. */
static void straggler(void) {
    for (int round = 0; round < 4; round++) {
        if (rank == 1) now += 50 * MS;
        nccl_kernel(COLLECTIVE, "AllReduce", round, rank == 1 ? MS : 51 * MS);
        CALL(cuStreamSynchronize, "-", rank == 1 ? MS : 51 * MS);
    }
    /* A root may end long before the others, two calls may share a kernel, and a graph announces no launch. */
    nccl_kernel(COLLECTIVE, "Broadcast", 0, rank == 0 ? MS : 3 * MS);
    nccl_kernel(TRANSFER, "Send", 0, 2 * MS);
    nccl_event(0, TRANSFER, "Recv", 0, 1 - rank);
    nccl_event(2, GROUP, "-", 0, 0);
    nccl_event(2, COLLECTIVE, "AllReduce", 4, 0);
    CALL(cuCtxSynchronize, "-", 6 * MS);
}

/* Rank 0 alone enqueues a third all-reduce, and the records of its second are held back with that one's. */
static void desert(void) {
    nccl_kernel(COLLECTIVE, "AllReduce", 0, MS);
    printf("%" PRIu64 " 1 buffer 0\n", now += 2 * MS);
    nccl_kernel(COLLECTIVE, "AllReduce", 1, MS);
    if (rank == 0) nccl_kernel(COLLECTIVE, "AllReduce", 2, 0);
    else printf("%" PRIu64 " 1 buffer 0\n", now += 2 * MS);
    exit(0);
}

/* Rank 1 enqueues three all-reduces behind a kernel that never ends. Rank 0 waits in the first. */
static void run_ahead(void) {
    if (rank == 1) CALL(cuLaunchKernel, "stuck", 10000);
    for (int round = 0; round < (rank == 1 ? 3 : 1); round++) nccl_kernel(COLLECTIVE, "AllReduce", round, 0);
    exit(0);
}

int main(int count, char **arguments) {
    const char *name = arguments[1];
    rank = atoi(arguments[2]);
    if (strstr("straggler desert run-ahead", name)) printf("%" PRIu64 " 0 nccl-init c0ffee 1 2 %d\n", now, rank);
    if (!strcmp(name, "every-kind")) every_kind();
    if (!strcmp(name, "losses")) losses();
    if (!strcmp(name, "graph")) graph();
    if (!strcmp(name, "straggler")) straggler();
    if (!strcmp(name, "desert")) desert();
    if (!strcmp(name, "run-ahead")) run_ahead();
    printf("%" PRIu64 " 0 exit\n", now);
}
