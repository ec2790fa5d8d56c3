/* Usage: play TAPE [nccl4] [profiler-first] [profiler-later]
 *
 * Each rank plays TAPE.RANK, in the place of the CUDA driver and NCCL: at the tape's own pace, and with each of its
 * threads on a thread. scripts/gpu/tape.c has the format. A rank whose tape has no exit is killed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../../scripts/gpu/nccl_events.h"
#include "driver.h"

#define MOST_THREADS 64
#define MOST_COMMUNICATORS 16

static char **options;
static char *line;
static sem_t turns[MOST_THREADS], played;
static struct plugin *nccl;
static struct { uint64_t identity; void *context; } communicators[MOST_COMMUNICATORS];
static int wanted_events, has_exited;

static int has_option(const char *name) {
    for (char **option = options; *option; option++)
        if (!strcmp(*option, name)) return 1;
    return 0;
}

static void *plugin_symbol(const char *variable, const char *name) {
    void *library = getenv(variable) ? dlopen(getenv(variable), RTLD_NOW) : NULL;
    return library ? dlsym(library, name) : NULL;
}

static char *word(void) { return strsep(&line, " \n"); }
static uint64_t number(void) { return strtoull(word(), NULL, 10); }
static uint64_t hexadecimal(void) { return strtoull(word(), NULL, 16); }

static void call(void) {
    uint32_t id = number();
    CUpti_CallbackData data = {.callbackSite = number()};
    data.correlationId = number();
    CUresult result = number();
    data.functionReturnValue = &result;
    data.functionName = word();
    data.symbolName = word();
    /* CUPTI leaves it undefined for all but kernels. */
    if (!strcmp(data.symbolName, "-")) data.symbolName = strstr(data.functionName, "Kernel") ? NULL : (char *)1;
    announce(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

static void record(void) {
    union { CUpti_Activity any; CUpti_ActivityKernel7 kernel; CUpti_ActivityDevice4 device; uint8_t bytes[1024]; } record;
    size_t bytes = 0;
    for (char *text = word(); *text; text += 2) sscanf(text, "%2hhx", &record.bytes[bytes++]);
    char *name = strdup(strsep(&line, "\n"));
    if (record.any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) record.kernel.name = name;
    if (record.any.kind == CUPTI_ACTIVITY_KIND_DEVICE) record.device.name = name;
    add_record(&record.any, bytes);
}

static void **context_of(uint64_t identity) {
    int at = 0;
    while (communicators[at].identity && communicators[at].identity != identity) at++;
    communicators[at].identity = identity;
    return &communicators[at].context;
}

static void nccl_init(void) {
    uint64_t identity = hexadecimal();
    int hosts = number(), ranks = number(), rank = number(), is_old = has_option("nccl4");
    nccl = plugin_symbol("NCCL_PROFILER_PLUGIN", is_old ? "ncclProfiler_v4" : "ncclProfiler_v5");
    if (nccl && is_old) nccl->init.v4(context_of(identity), &wanted_events, NULL, identity, hosts, ranks, rank, NULL);
    if (nccl && !is_old) nccl->init.v5(context_of(identity), identity, &wanted_events, NULL, hosts, ranks, rank, NULL);
}

static void nccl_start(void) {
    void *context = *context_of(hexadecimal()), *handle;
    number();
    struct event event = {.type = number()};
    event.parent = (void *)number();
    struct collective what = {.function = word()};
    what.sequence = number(), what.count = number(), what.datatype = word(), what.root = number();
    if (event.type == COLLECTIVE) event.collective = what;
    if (event.type == TRANSFER) event.transfer = (struct transfer){what.function, NULL, what.datatype, what.count, what.root};
    if (!(event.type & wanted_events)) return;
    if (has_option("nccl4")) memset((char *)&event.type + 1, 0xff, sizeof event.type - 1);
    nccl->start(context, &handle, &event);
    if (handle) nccl->stop(handle);
}

static void play_line(void) {
    const char *kind = word();
    if (!strcmp(kind, "call")) call();
    if (!strcmp(kind, "resource")) announce(CUPTI_CB_DOMAIN_RESOURCE, number(), &(CUpti_ResourceData){0});
    if (!strcmp(kind, "record")) record();
    if (!strcmp(kind, "buffer") && !has_exited) deliver_records(number());
    if (!strcmp(kind, "nccl-init")) nccl_init();
    if (!strcmp(kind, "nccl-start")) nccl_start();
    if (!strcmp(kind, "exit")) has_exited = 1;
}

static void *take_turns(void *turn) {
    while (sem_wait(turn) == 0) play_line(), sem_post(&played);
    return NULL;
}

static void ignore(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void start_profiler(void) {
    CUpti_SubscriberHandle handle;
    printf("the profiler got %d\n", cuptiSubscribe(&handle, ignore, NULL));
}

int main(int count, char **arguments) {
    int rank, is_running[MOST_THREADS] = {1};
    options = arguments;
    sem_init(&played, 0, 0);
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *path, *text = NULL;
    size_t room;
    asprintf(&path, "%s.%d", options[1], rank);
    FILE *tape = fopen(path, "r");
    uint64_t first_ns, now_ns;
    if (fscanf(tape, "%" SCNu64, &first_ns) != 1) return 1;
    rewind(tape);

    /* All ranks share one host's clock, as those of the tape did. */
    MPI_Allreduce(MPI_IN_PLACE, &first_ns, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
    cuptiGetTimestamp(&now_ns);
    clock_offset_ns = first_ns - now_ns;
    MPI_Bcast(&clock_offset_ns, 1, MPI_INT64_T, 0, MPI_COMM_WORLD);

    if (has_option("profiler-first")) start_profiler();
    int (*inject)(void) = plugin_symbol("CUDA_INJECTION64_PATH", "InitializeInjection");
    if (inject) inject();
    while (getline(&text, &room, tape) > 0) {
        line = text;
        uint64_t due_ns = number(), thread = number();
        cuptiGetTimestamp(&now_ns);
        if (due_ns > now_ns) usleep((due_ns - now_ns) / 1000);
        if (!is_running[thread]++) {
            sem_init(&turns[thread], 0, 0);
            pthread_create(&(pthread_t){0}, NULL, take_turns, &turns[thread]);
        }
        if (thread == 0) play_line();
        else sem_post(&turns[thread]), sem_wait(&played);
    }
    if (!has_exited) sleep(2), raise(SIGKILL);
    if (has_option("profiler-later")) start_profiler();
    MPI_Finalize();
}
