/* Each way that NVTX has to give a name, with domains and ranges that overlap. */
#include "../common.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sys/mman.h>

static void touch_pages(long count) {
    long page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count; i++) memory[i * page] = 1;
}

static void *end_range(void *range) { return nvtxRangeEnd(*(nvtxRangeId_t *)range), NULL; }

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"library");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    start();

    nvtxRangePushW(L"wide \u03bb");
    nvtxDomainRangePushEx(domain, &event);
    touch_pages(1000);
    nvtxRangePop();
    touch_pages(2000);
    MPI_Barrier(WORLD);
    nvtxDomainRangePop(domain);
    touch_pages(4000);

    pthread_t thread;
    nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartA("second");
    MPI_Barrier(WORLD);
    nvtxRangeEnd(first);
    nvtxMarkA("moment");
    CHECK(!pthread_create(&thread, NULL, end_range, &second) && !pthread_join(thread, NULL));
    MPI_Finalize();
}
