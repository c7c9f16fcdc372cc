/* The part of cuDNN 9 that the engine uses. It is declared here so that a build needs no cuDNN;
 * tests/cudnn_header.c holds these declarations to the real header. */
#ifndef MEG_CUDA_CUDNN_LOADER_H
#define MEG_CUDA_CUDNN_LOADER_H

#include "cuda/context.h"

struct cudnnContext;
struct cudnnTensorStruct;

enum {
    MEG_CUDNN_FLOAT = 0,
    MEG_CUDNN_DOUBLE = 1,
    MEG_CUDNN_HALF = 2,
    MEG_CUDNN_BFLOAT16 = 9,
    MEG_CUDNN_NCHW = 0,
    MEG_CUDNN_SOFTMAX_ACCURATE = 1,
    MEG_CUDNN_SOFTMAX_LOG = 2,
    MEG_CUDNN_MODE_CHANNEL = 1,
    /* Each thousand is one category of status. */
    MEG_CUDNN_NOT_SUPPORTED = 3000
};

/* X(library, result, name, parameters). `unsigned` stands for cuDNN's enumerations. */
#define MEG_CUDNN_FUNCTIONS(X)                                                                     \
    X(graph, const char *, cudnnGetErrorString, (unsigned))                                        \
    X(graph, unsigned, cudnnCreate, (struct cudnnContext **))                                      \
    X(graph, unsigned, cudnnDestroy, (struct cudnnContext *))                                      \
    X(graph, unsigned, cudnnSetStream, (struct cudnnContext *, cudaStream_t))                      \
    X(ops, unsigned, cudnnCreateTensorDescriptor, (struct cudnnTensorStruct **))                   \
    X(ops, unsigned, cudnnDestroyTensorDescriptor, (struct cudnnTensorStruct *))                   \
    X(ops, unsigned, cudnnSetTensor4dDescriptor,                                                   \
      (struct cudnnTensorStruct *, unsigned, unsigned, int, int, int, int))                        \
    X(ops, unsigned, cudnnSoftmaxForward,                                                          \
      (struct cudnnContext *, unsigned, unsigned, const void *, struct cudnnTensorStruct *,        \
       const void *, const void *, struct cudnnTensorStruct *, void *))                            \
    X(ops, unsigned, cudnnSoftmaxBackward,                                                         \
      (struct cudnnContext *, unsigned, unsigned, const void *, struct cudnnTensorStruct *,        \
       const void *, struct cudnnTensorStruct *, const void *, const void *,                       \
       struct cudnnTensorStruct *, void *))

typedef struct meg_cudnn {
#define MEG_MEMBER(library, result, name, parameters) result(*name) parameters;
    MEG_CUDNN_FUNCTIONS(MEG_MEMBER)
#undef MEG_MEMBER
    struct cudnnContext *context;
    struct cudnnTensorStruct *descriptor;
} meg_cudnn;

/* Gives the handle its cuDNN, unless it has one. The handle's device must be current. */
meg_status meg_cudnn_load(meg_handle *handle);

meg_status meg_cudnn_check(meg_handle *handle, const meg_cudnn *cudnn, unsigned result,
                           const char *what);

#endif
