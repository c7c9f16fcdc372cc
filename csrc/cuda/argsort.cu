#include "cuda/launch.cuh"

const meg_tier *const meg_cuda_argsort_tiers[] = {nullptr};
