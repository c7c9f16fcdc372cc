/* The CUDA back end of a build without CUDA. */
#include "core/handle.h"

int32_t meg_cuda_device_count(void) { return 0; }

static meg_status create(meg_handle *handle, const meg_handle_options *options) {
    return MEG_FAIL(handle, MEG_ERR_UNAVAILABLE,
                    "this build has no CUDA back end; enable the Cargo feature `cuda`, or MEG_CUDA "
                    "in CMake");
}

const meg_backend_table meg_cuda_backend = {.create = create};
