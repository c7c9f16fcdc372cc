/* Compiles only if the engine's own declarations agree with cuDNN's header. */
#include <cudnn.h>

#include "cuda/cudnn_loader.h"

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs);
SAME(9, CUDNN_MAJOR)
SAME(MEG_CUDNN_FLOAT, CUDNN_DATA_FLOAT)
SAME(MEG_CUDNN_DOUBLE, CUDNN_DATA_DOUBLE)
SAME(MEG_CUDNN_HALF, CUDNN_DATA_HALF)
SAME(MEG_CUDNN_BFLOAT16, CUDNN_DATA_BFLOAT16)
SAME(MEG_CUDNN_NCHW, CUDNN_TENSOR_NCHW)
SAME(MEG_CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_ACCURATE)
SAME(MEG_CUDNN_SOFTMAX_LOG, CUDNN_SOFTMAX_LOG)
SAME(MEG_CUDNN_MODE_CHANNEL, CUDNN_SOFTMAX_MODE_CHANNEL)
SAME(MEG_CUDNN_NOT_SUPPORTED, CUDNN_STATUS_NOT_SUPPORTED)

#define COMPATIBLE(library, result, name, parameters)                                              \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
MEG_CUDNN_FUNCTIONS(COMPATIBLE)
