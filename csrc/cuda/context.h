/* What the CUDA back end gives its kernels' host code. A tier's `run` is called with the handle's
 * device current. */
#ifndef MEG_CUDA_CONTEXT_H
#define MEG_CUDA_CONTEXT_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/dtype.h"
#include "core/handle.h"

typedef struct meg_cuda_context {
    int multiprocessors;
    int shared_per_block;          /* bytes, with the opt-in attribute */
    int shared_per_multiprocessor; /* bytes */
    int l2_bytes;
    /* The compute capability, such as 90, that the code loaded on this device was compiled for. It
     * can be below the device's own, so this decides whether a kernel may use clusters. */
    int arch;
    /* The largest cluster that runs even when each block fills a multiprocessor; 0 below arch 90.
     */
    int cluster_blocks;
    int clusters;     /* how many of those run at once; some multiprocessors are left over */
    int *index_fault; /* kernels store 1 here; it is host memory, mapped into the device */
    bool owns_stream;
    cudaMemPool_t pool; /* NULL on a device without stream-ordered allocation */
    struct meg_cudnn *cudnn;
} meg_cuda_context;

static inline meg_cuda_context *meg_cuda_context_of(const meg_handle *handle) {
    return (meg_cuda_context *)handle->state;
}

static inline cudaStream_t meg_cuda_stream(const meg_handle *handle) {
    return (cudaStream_t)handle->stream;
}

/* Turns a CUDA result into a status, with a message that names `what` was being done. */
meg_status meg_cuda_check(meg_handle *handle, cudaError_t error, const char *what);

/* Makes the handle's device current, and gives the one to go back to. */
cudaError_t meg_cuda_enter(const meg_handle *handle, int *previous);
void meg_cuda_leave(const meg_handle *handle, int previous);

/* The `arch` of the current device. Fails if the build has no code that runs there. */
cudaError_t meg_cuda_loaded_arch(int *arch);
/* Sets the context's `cluster_blocks` and `clusters`. */
cudaError_t meg_cuda_find_clusters(const meg_handle *handle);

extern const meg_memory_table meg_cuda_memory;

#define MEG_DECLARE(id, name) extern const meg_tier *const meg_cuda_##name##_tiers[];
MEG_OPS(MEG_DECLARE)
#undef MEG_DECLARE

#ifdef __cplusplus
}
#endif

#endif
