/* Asks the driver what this build's code can do on the current device. */
#include "cuda/launch.cuh"

static __global__ void probe() {}

cudaError_t meg_cuda_loaded_arch(int *arch) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
    *arch = attributes.ptxVersion;
    return error;
}

cudaError_t meg_cuda_largest_cluster(const meg_handle *handle, int *blocks) {
    const meg_cuda_context *context = meg_cuda_context_of(handle);
    *blocks = 0;
    if (context->arch < 90) return cudaSuccess;
    cudaLaunchConfig_t config{};
    config.gridDim = 16;
    config.blockDim = 1024;
    config.dynamicSmemBytes = context->shared_per_block;
    const cudaError_t error = meg::lift_limits<probe>(handle);
    return error ? error : cudaOccupancyMaxPotentialClusterSize(blocks, probe, &config);
}
