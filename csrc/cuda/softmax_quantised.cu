#include "cuda/context.h"

const meg_tier *const meg_cuda_softmax_quantised_tiers[] = {NULL};
