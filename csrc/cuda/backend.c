/* The CUDA back end's table, and the life of its context. */
#include "cuda/context.h"

#include <stdlib.h>

#include "cuda/cudnn_engine.h"

/* Freed memory up to this much stays in the handle's pool across a synchronisation, so that a loop
 * which allocates its outputs does not go back to the driver each time. */
static const uint64_t pool_keeps_bytes = (uint64_t)512 << 20;

meg_status meg_cuda_check(meg_handle *handle, cudaError_t error, const char *what) {
    if (error == cudaSuccess) return MEG_OK;
    (void)cudaGetLastError(); /* or a host that shares the runtime would see it as its own */
    return MEG_FAIL(handle,
                    error == cudaErrorMemoryAllocation ? MEG_ERR_OUT_OF_MEMORY : MEG_ERR_DEVICE,
                    "%s failed on cuda:%d: %s (%s)", what, handle->device_id,
                    cudaGetErrorString(error), cudaGetErrorName(error));
}

cudaError_t meg_cuda_enter(const meg_handle *handle, int *previous) {
    *previous = handle->device_id;
    const cudaError_t error = cudaGetDevice(previous);
    return error || *previous == handle->device_id ? error : cudaSetDevice(handle->device_id);
}

void meg_cuda_leave(const meg_handle *handle, int previous) {
    if (previous != handle->device_id) (void)cudaSetDevice(previous);
}

/* Without a driver the runtime leaves the count unwritten. */
static cudaError_t count_devices(int *count) {
    const cudaError_t error = cudaGetDeviceCount(count);
    if (error != cudaSuccess) {
        *count = 0;
        (void)cudaGetLastError();
    }
    return error;
}

int32_t meg_cuda_device_count(void) {
    int count;
    (void)count_devices(&count);
    return count;
}

static meg_status attribute(meg_handle *handle, enum cudaDeviceAttr which, int *value) {
    return meg_cuda_check(handle, cudaDeviceGetAttribute(value, which, handle->device_id),
                          "reading the device's attributes");
}

static meg_status make_pool(meg_handle *handle, meg_cuda_context *context) {
    int supported;
    MEG_TRY(attribute(handle, cudaDevAttrMemoryPoolsSupported, &supported));
    if (!supported) return MEG_OK;
    const struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = handle->device_id}};
    uint64_t threshold = pool_keeps_bytes;
    cudaError_t error = cudaMemPoolCreate(&context->pool, &properties);
    if (!error)
        error = cudaMemPoolSetAttribute(context->pool, cudaMemPoolAttrReleaseThreshold, &threshold);
    return meg_cuda_check(handle, error, "making a memory pool");
}

static meg_status make_stream(meg_handle *handle, const meg_handle_options *options,
                              meg_cuda_context *context) {
    cudaStream_t stream = options->stream;
    if (options->borrow_stream) {
        int device;
        MEG_TRY(meg_cuda_check(handle, cudaStreamGetDevice(stream, &device), "using the stream"));
        if (device != handle->device_id)
            return MEG_FAIL(handle, MEG_ERR_INVALID_ARGUMENT,
                            "the stream is on cuda:%d, but the handle is on cuda:%d", device,
                            handle->device_id);
    } else {
        MEG_TRY(meg_cuda_check(handle, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                               "making a stream"));
        context->owns_stream = true;
    }
    handle->stream = stream;
    return MEG_OK;
}

static meg_status fill_context(meg_handle *handle, const meg_handle_options *options,
                               meg_cuda_context *context) {
    const cudaError_t loaded = meg_cuda_loaded_arch(&context->arch);
    if (loaded == cudaErrorNoKernelImageForDevice || loaded == cudaErrorInvalidDeviceFunction) {
        (void)cudaGetLastError();
        return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE,
                        "this build has no code for cuda:%d; add its architecture to CUDAARCHS",
                        handle->device_id);
    }
    MEG_TRY(meg_cuda_check(handle, loaded, "loading the kernels"));
    MEG_TRY(attribute(handle, cudaDevAttrMultiProcessorCount, &context->multiprocessors));
    MEG_TRY(attribute(handle, cudaDevAttrMaxSharedMemoryPerBlockOptin, &context->shared_per_block));
    MEG_TRY(attribute(handle, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                      &context->shared_per_multiprocessor));
    MEG_TRY(attribute(handle, cudaDevAttrL2CacheSize, &context->l2_bytes));
    MEG_TRY(meg_cuda_check(handle, meg_cuda_find_clusters(handle), "sizing clusters"));
    /* With unified addressing, mapped host memory has one address on both sides. */
    void *flag;
    MEG_TRY(meg_cuda_check(handle, cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped),
                           "allocating the fault flag"));
    context->index_fault = flag;
    *context->index_fault = 0;
    MEG_TRY(make_pool(handle, context));
    return make_stream(handle, options, context);
}

static meg_status create(meg_handle *handle, const meg_handle_options *options) {
    int count, previous;
    handle->label = "cuda";
    handle->device_type = MEG_DEVICE_CUDA;
    handle->device_id = options->device_id;
    if (options->device_id < 0)
        return MEG_FAIL(handle, MEG_ERR_INVALID_ARGUMENT, "device_id %d is negative",
                        options->device_id);
    const cudaError_t error = count_devices(&count);
    if (error != cudaSuccess)
        return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE,
                        "no CUDA device: an NVIDIA GPU and a driver for CUDA %d are needed (%s)",
                        CUDART_VERSION / 1000, cudaGetErrorString(error));
    if (options->device_id >= count)
        return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE, "no CUDA device %d: this machine has %d",
                        options->device_id, count);
    meg_cuda_context *context = handle->state = calloc(1, sizeof *context);
    if (!context) return MEG_FAIL(handle, MEG_ERR_OUT_OF_MEMORY, "out of memory");
    MEG_TRY(meg_cuda_check(handle, meg_cuda_enter(handle, &previous), "selecting the device"));
    const meg_status status = fill_context(handle, options, context);
    meg_cuda_leave(handle, previous);
    return status;
}

static void destroy(meg_handle *handle) {
    meg_cuda_context *context = meg_cuda_context_of(handle);
    int previous;
    if (context && meg_cuda_enter(handle, &previous) == cudaSuccess) {
        if (context->index_fault) (void)cudaStreamSynchronize(meg_cuda_stream(handle));
        meg_cudnn_destroy(context->cudnn);
        if (context->owns_stream) (void)cudaStreamDestroy(meg_cuda_stream(handle));
        if (context->pool) (void)cudaMemPoolDestroy(context->pool);
        if (context->index_fault) (void)cudaFreeHost(context->index_fault);
        meg_cuda_leave(handle, previous);
    }
    free(context);
}

/* Host code rounds kernels' arguments, so it too needs IEEE's default mode. */
static meg_status run(meg_handle *handle, const meg_tier *tier, const meg_problem *problem,
                      const meg_plan *plan, char *workspace) {
    int previous;
    MEG_TRY(meg_cuda_check(handle, meg_cuda_enter(handle, &previous), "selecting the device"));
    const meg_status status = meg_host_run(handle, tier, problem, plan, workspace);
    meg_cuda_leave(handle, previous);
    return status;
}

#define TIERS(id, name) [MEG_OP_##id] = meg_cuda_##name##_tiers,

static const meg_engine_table engine = {.tiers = {MEG_OPS(TIERS)}};

const meg_backend_table meg_cuda_backend = {.create = create,
                                            .destroy = destroy,
                                            .run = run,
                                            .memory = &meg_cuda_memory,
                                            .engine = {&engine, MEG_CUDNN_ENGINE}};
