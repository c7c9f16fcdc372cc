#include "tests/support.h"

#include <cuda.h>

#include "cuda/context.h"

/* Fetched through the runtime, so that the tests start on a machine without a driver. */
static void find_in_driver(const char *name, void *function) {
    REQUIRE(cudaGetDriverEntryPointByVersion(name, (void **)function, 12000, cudaEnableDefault,
                                             NULL) == cudaSuccess);
}

#define DRIVER(name, ...)                                                                          \
    do {                                                                                           \
        __typeof__(name) *function;                                                                \
        find_in_driver(#name, (void *)&function);                                                  \
        REQUIRE(function(__VA_ARGS__) == CUDA_SUCCESS);                                            \
    } while (0)

arena cuda_arena_make(size_t bytes) {
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr base;
    size_t page;
    DRIVER(cuMemGetAllocationGranularity, &page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    bytes = (bytes + page - 1) / page * page;
    DRIVER(cuMemAddressReserve, &base, bytes + 2 * page, 0, 0, 0);
    DRIVER(cuMemCreate, &memory, bytes, &properties, 0);
    DRIVER(cuMemMap, base + page, bytes, 0, memory, 0);
    DRIVER(cuMemSetAccess, base + page, bytes, &access, 1);
    char *begin = (char *)(uintptr_t)(base + page);
    return (arena){begin, begin + bytes};
}

void cuda_keep_clusters_portable(meg_handle *handle) {
    enum { PORTABLE_BLOCKS = 8 };
    meg_cuda_context *context = meg_cuda_context_of(handle);
    if (context->cluster_blocks <= PORTABLE_BLOCKS) return;
    context->clusters *= context->cluster_blocks / PORTABLE_BLOCKS;
    context->cluster_blocks = PORTABLE_BLOCKS;
}

/* Makes the handle plan as it would on a T4: no clusters, and less of everything. */
void cuda_pretend_turing(meg_handle *handle) {
    meg_cuda_context *context = meg_cuda_context_of(handle);
    context->arch = 75;
    context->cluster_blocks = context->clusters = 0;
    context->multiprocessors = 40;
    context->shared_per_block = context->shared_per_multiprocessor = 64 << 10;
    context->l2_bytes = 4 << 20;
}

void *graph_capture(meg_handle *handle, meg_status (*call)(void *), void *argument) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    REQUIRE(cudaStreamBeginCapture(meg_cuda_stream(handle), cudaStreamCaptureModeGlobal) ==
            cudaSuccess);
    const meg_status status = call(argument);
    if (cudaStreamEndCapture(meg_cuda_stream(handle), &graph) != cudaSuccess) return NULL;
    if (status == MEG_OK) REQUIRE(cudaGraphInstantiate(&runnable, graph, 0) == cudaSuccess);
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
    return runnable;
}

void graph_replay(meg_handle *handle, void *graph) {
    REQUIRE(cudaGraphLaunch(graph, meg_cuda_stream(handle)) == cudaSuccess);
}

void graph_destroy(void *graph) { REQUIRE(cudaGraphExecDestroy(graph) == cudaSuccess); }
