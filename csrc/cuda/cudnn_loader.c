/* libcudnn.so.9 is only a shim, which aborts the process when a part is missing. So this loads the
 * two parts that it needs, and calls them directly. */
#include "cuda/cudnn_loader.h"

#include <stdlib.h>

#include "core/os.h"
#include "cuda/cudnn_engine.h"

meg_status meg_cudnn_check(meg_handle *handle, const meg_cudnn *cudnn, unsigned result,
                           const char *what) {
    if (result == 0) return MEG_OK;
    const bool unsupported = result / 1000 == MEG_CUDNN_NOT_SUPPORTED / 1000;
    return MEG_FAIL(handle, unsupported ? MEG_ERR_UNSUPPORTED : MEG_ERR_DEVICE, "%s gave %s", what,
                    cudnn->cudnnGetErrorString(result));
}

static meg_status open_part(meg_handle *handle, const char *name, void **library) {
    const char *reason = "";
    *library = meg_os_library(name, &reason);
    if (*library) return MEG_OK;
    return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE,
                    "cannot load cuDNN; install cuDNN 9 for CUDA %d and put its folder on "
                    "LD_LIBRARY_PATH (%s)",
                    CUDART_VERSION / 1000, reason);
}

static meg_status start(meg_handle *handle, meg_cudnn *cudnn) {
    void *graph, *ops;
    MEG_TRY(open_part(handle, "libcudnn_graph.so.9", &graph));
    MEG_TRY(open_part(handle, "libcudnn_ops.so.9", &ops));
#define FIND(library, result, name, parameters)                                                    \
    cudnn->name = (result(*) parameters)meg_os_symbol(library, #name);                             \
    if (!cudnn->name) return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE, "this cuDNN lacks " #name);
    MEG_CUDNN_FUNCTIONS(FIND)
#undef FIND
    struct cudnnContext *context;
    MEG_TRY(meg_cudnn_check(handle, cudnn, cudnn->cudnnCreate(&context), "cudnnCreate"));
    cudnn->context = context;
    MEG_TRY(meg_cudnn_check(handle, cudnn, cudnn->cudnnSetStream(context, meg_cuda_stream(handle)),
                            "cudnnSetStream"));
    return meg_cudnn_check(handle, cudnn, cudnn->cudnnCreateTensorDescriptor(&cudnn->descriptor),
                           "cudnnCreateTensorDescriptor");
}

meg_status meg_cudnn_load(meg_handle *handle) {
    meg_cuda_context *context = meg_cuda_context_of(handle);
    if (context->cudnn) return MEG_OK;
    meg_cudnn *cudnn = calloc(1, sizeof *cudnn);
    if (!cudnn) return MEG_FAIL(handle, MEG_ERR_OUT_OF_MEMORY, "out of memory");
    const meg_status status = start(handle, cudnn);
    if (status == MEG_OK)
        context->cudnn = cudnn;
    else
        meg_cudnn_destroy(cudnn);
    return status;
}

void meg_cudnn_destroy(meg_cudnn *cudnn) {
    if (cudnn && cudnn->descriptor) cudnn->cudnnDestroyTensorDescriptor(cudnn->descriptor);
    if (cudnn && cudnn->context) cudnn->cudnnDestroy(cudnn->context);
    free(cudnn);
}
