/* Time per launch of an empty kernel, on a queue that already has profiling on.
 *
 *   opencl ITERATIONS
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define LAUNCHES_PER_WAIT 100

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const char *source = "kernel void nothing() {}";
    long n = atol(argv[1]);
    size_t items = 1;
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    int failed = clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "nothing", NULL);
    double start = 0;
    /* The first launch compiles the kernel, and is not timed. */
    for (long i = 0; i <= n; i++) {
        failed |= clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
        if (i % LAUNCHES_PER_WAIT == 0 || i == n) failed |= clFinish(queue);
        if (i == 0) start = MPI_Wtime();
    }
    printf("ns_per_call=%.2f\n", (MPI_Wtime() - start) * 1e9 / n);
    MPI_Finalize();
    return failed != 0;
}
