#include "cpu/cpu.h"

const meg_tier *const meg_cpu_softmax_backward_tiers[] = {NULL};
