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
     * await_previous_kernel before it touches global memory. Ignored below arch 90. */
    bool overlap = false;
};

/* Waits until the kernel ahead on the stream has ended and its writes can be seen. */
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

/* Lets a kernel that was launched with `overlap` take its place on the GPU while this one runs. */
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ __forceinline__ void follow_previous_kernel() {
    await_previous_kernel();
    let_next_kernel_start();
}

/* Lifts a kernel's limits on shared memory and cluster size, once for each device. Every handle
 * shares the result, so nothing here may depend on one handle's context. */
template <auto Kernel>
cudaError_t lift_limits(const meg_handle *handle) {
    static std::atomic<uint64_t> lifted;
    const uint64_t device = handle->device_id < 64 ? uint64_t{1} << handle->device_id : 0;
    if (lifted.load(std::memory_order_acquire) & device) return cudaSuccess;
    int shared = 0;
    cudaFuncAttributes attributes{};
    cudaError_t error = cudaFuncGetAttributes(&attributes, Kernel);
    if (!error)
        error = cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                       handle->device_id);
    if (!error)
        error = cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     shared - int(attributes.sharedSizeBytes));
    if (!error && attributes.ptxVersion >= 90)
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
