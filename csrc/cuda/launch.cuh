/* Launching a kernel on a handle's stream. */
#ifndef MEG_CUDA_LAUNCH_CUH
#define MEG_CUDA_LAUNCH_CUH

#include <atomic>

#include "cuda/context.h"

namespace meg {

struct Launch {
    dim3 grid;
    dim3 block;
    size_t shared = 0;    /* bytes of dynamic shared memory */
    unsigned cluster = 1; /* blocks along x; above 1 only where the context's arch is 90 or more */
    /* Lets the kernel start before the one ahead of it ends. It must then call
     * cudaGridDependencySynchronize before it touches global memory. Ignored below arch 90. */
    bool overlap = false;
};

/* Lifts a kernel's limits on shared memory and cluster size, once for each device. */
template <auto Kernel>
cudaError_t lift_limits(const meg_handle *handle) {
    static std::atomic<uint64_t> lifted;
    const uint64_t device = handle->device_id < 64 ? uint64_t{1} << handle->device_id : 0;
    if (lifted.load(std::memory_order_acquire) & device) return cudaSuccess;
    const meg_cuda_context *context = meg_cuda_context_of(handle);
    cudaFuncAttributes attributes{};
    cudaError_t error = cudaFuncGetAttributes(&attributes, Kernel);
    if (!error)
        error = cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     context->shared_per_block - int(attributes.sharedSizeBytes));
    if (!error && context->arch >= 90)
        error = cudaFuncSetAttribute(Kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    if (!error) lifted.fetch_or(device, std::memory_order_release);
    return error;
}

template <auto Kernel, typename... Arguments>
meg_status launch(meg_handle *handle, const Launch &shape, const Arguments &...arguments) {
    if (shape.shared > 0 || shape.cluster > 8)
        MEG_TRY(meg_cuda_check(handle, lift_limits<Kernel>(handle), "preparing a kernel"));
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config{
        shape.grid, shape.block, shape.shared, meg_cuda_stream(handle), attributes, 0};
    if (shape.cluster > 1) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {shape.cluster, 1, 1};
    }
    if (shape.overlap && meg_cuda_context_of(handle)->arch >= 90) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    return meg_cuda_check(handle, cudaLaunchKernelEx(&config, Kernel, arguments...),
                          "launching a kernel");
}

} // namespace meg

#endif
