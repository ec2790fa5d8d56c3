// Usage: kernels mixed|hang|cost
//
// CUDA work whose counts are known. It prints "NAME CALLS NS" for each kernel, where NS is the time by CUDA's
// own events, or 0 if they did not time it.
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)), exit(1)

__device__ void spin(long ns) {
    long start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    while (now - start < ns);
}

extern "C" {
__global__ void warm_up() {}
__global__ void relax(long ns) { spin(ns); }
__global__ void in_graph(long ns) { spin(ns); }
__global__ void from_thread(long ns) { spin(ns); }
__global__ void stuck(long ns) { spin(ns); }
}

namespace solver {
template <class Real> __global__ void sweep(long ns) { spin(ns); }
}

static cudaStream_t first, second;
static int rank;

// The events also count the gaps between the kernels, which are a few microseconds each.
static void timed(const char *name, void (*kernel)(long), int calls, long ns) {
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    CHECK(cudaEventRecord(start, first));
    for (int call = 0; call < calls; call++) kernel<<<1, 1, 0, first>>>(ns);
    CHECK(cudaEventRecord(end, first));
    CHECK(cudaStreamWaitEvent(second, end));
    CHECK(cudaEventSynchronize(end));
    float ms;
    CHECK(cudaEventElapsedTime(&ms, start, end));
    printf("%s %d %.0f\n", name, calls, ms * 1e6);
}

// Copies 1 MiB to the device, 2 MiB back and 1 MiB within it, and fills 4096 bytes and, 5 times, 64.
static void mixed() {
    const size_t MiB = 1 << 20;
    std::vector<char> host(2 * MiB);
    char *device;
    CHECK(cudaMalloc(&device, 2 * MiB));
    CHECK(cudaMemcpy(device, host.data(), MiB, cudaMemcpyHostToDevice));
    CHECK(cudaMemsetAsync(device, 0, 4096, first));
    timed("relax", relax, 10, 2000000);
    timed("solver::sweep<double>", solver::sweep<double>, 4, 10000000);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(cudaMemcpyAsync(device + MiB, device, MiB, cudaMemcpyDeviceToDevice, second));

    // A launch that is captured runs nothing, nor does one that fails.
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    in_graph<<<1, 1, 0, first>>>(500000);
    CHECK(cudaMemsetAsync(device, 0, 64, first));
    in_graph<<<1, 1, 0, first>>>(500000);
    CHECK(cudaStreamEndCapture(first, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 5; launch++) CHECK(cudaGraphLaunch(executable, first));
    relax<<<1, 1 << 20, 0, first>>>(0);
    if (cudaGetLastError() == cudaSuccess) exit(1);

    std::thread([] {
        for (int call = 0; call < 3; call++) from_thread<<<1, 1, 0, second>>>(1000000);
        CHECK(cudaStreamSynchronize(second));
    }).join();
    CHECK(cudaMemcpy(host.data(), device, 2 * MiB, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(device));
    printf("in_graph 10 0\nfrom_thread 3 0\n");
}

// The last rank waits for a kernel that outlives the job, and the others wait for that rank.
static void hang(int ranks) {
    std::thread([] { sleep(3), raise(SIGKILL); }).detach();
    for (int call = 0; call < 3; call++) relax<<<1, 1, 0, first>>>(1000000);
    if (rank == ranks - 1) {
        stuck<<<1, 1, 0, first>>>(20000000000);
        relax<<<1, 1, 0, first>>>(1000000);
    }
    CHECK(cudaStreamSynchronize(first));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void cost() {
    const int calls = 300000;
    double start = MPI_Wtime();
    for (int call = 0; call < calls; call++) relax<<<1, 1, 0, first>>>(0);
    CHECK(cudaStreamSynchronize(first));
    printf("relax %d %.0f\n", calls, (MPI_Wtime() - start) * 1e9);
}

int main(int count, char **arguments) {
    // As in many programs, the device is in use before MPI starts.
    CHECK(cudaStreamCreate(&first));
    CHECK(cudaStreamCreate(&second));
    warm_up<<<1, 1>>>();
    // The first use of a kernel loads it, which waits for the device and would count in the events' times.
    cudaFuncAttributes unused;
    for (auto kernel : {relax, in_graph, from_thread, stuck, solver::sweep<double>})
        CHECK(cudaFuncGetAttributes(&unused, kernel));
    CHECK(cudaDeviceSynchronize());
    int ranks;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    printf("warm_up 1 0\n");
    std::string mode = arguments[1];
    if (mode == "mixed") mixed();
    if (mode == "hang") hang(ranks);
    if (mode == "cost") cost();
    MPI_Finalize();
}
