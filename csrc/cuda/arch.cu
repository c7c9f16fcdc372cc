/* Asks the driver what this build's code can do on the current device. */
#include "cuda/launch.cuh"

static __global__ void probe() {}

cudaError_t meg_cuda_loaded_arch(int *arch) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
    *arch = attributes.ptxVersion;
    return error;
}

cudaError_t meg_cuda_find_clusters(const meg_handle *handle) {
    meg_cuda_context *context = meg_cuda_context_of(handle);
    context->cluster_blocks = context->clusters = 0;
    if (context->arch < 90) return cudaSuccess;
    cudaLaunchConfig_t config{};
    config.gridDim = 16;
    config.blockDim = 1024;
    config.dynamicSmemBytes = context->shared_per_block;
    cudaError_t error = meg::lift_limits<probe>(handle);
    if (!error)
        error = cudaOccupancyMaxPotentialClusterSize(&context->cluster_blocks, probe, &config);
    if (error || context->cluster_blocks < 2) return error;
    cudaLaunchAttribute size{cudaLaunchAttributeClusterDimension};
    size.val.clusterDim = {unsigned(context->cluster_blocks), 1, 1};
    config.gridDim = context->cluster_blocks;
    config.attrs = &size;
    config.numAttrs = 1;
    return cudaOccupancyMaxActiveClusters(&context->clusters, probe, &config);
}
