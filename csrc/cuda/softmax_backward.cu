#include "cuda/launch.cuh"

const meg_tier *const meg_cuda_softmax_backward_tiers[] = {nullptr};
