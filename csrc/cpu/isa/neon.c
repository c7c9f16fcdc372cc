#include "cpu/cpu.h"

#include "cpu/simd/neon.h"
#include "cpu/simd/neon_order.h"

#include "cpu/kernels/argsort.h"
#include "cpu/kernels/softmax.h"
#include "cpu/kernels/softmax_backward.h"

const meg_cpu_kernels meg_cpu_neon = {&softmax_kernels, &softmax_backward_kernels,
                                      &argsort_kernels};
