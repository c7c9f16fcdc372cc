#include "cpu/cpu.h"

const meg_tier *const meg_cpu_argsort_backward_tiers[] = {NULL};
