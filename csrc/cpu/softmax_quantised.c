#include "cpu/cpu.h"

const meg_tier *const meg_cpu_softmax_quantised_tiers[] = {NULL};
