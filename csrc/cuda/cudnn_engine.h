/* cuDNN as a second engine for softmax. */
#ifndef MEG_CUDA_CUDNN_ENGINE_H
#define MEG_CUDA_CUDNN_ENGINE_H

#include "core/backend.h"

struct meg_cudnn;

#ifdef MEG_WITH_CUDNN
extern const meg_engine_table meg_cudnn_engine;
#define MEG_CUDNN_ENGINE (&meg_cudnn_engine)
/* NULL is allowed. */
void meg_cudnn_destroy(struct meg_cudnn *cudnn);
#else
#define MEG_CUDNN_ENGINE NULL
static inline void meg_cudnn_destroy(struct meg_cudnn *cudnn) {}
#endif

#endif
