/* Asks the driver which of the build's architectures it has loaded. */
#include "cuda/context.h"

static __global__ void probe() {}

cudaError_t meg_cuda_loaded_arch(int *arch) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
    *arch = attributes.ptxVersion;
    return error;
}
