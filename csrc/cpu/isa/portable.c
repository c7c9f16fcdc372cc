#include "cpu/cpu.h"

#include "cpu/simd/portable.h"
#include "cpu/simd/portable_order.h"

#include "cpu/kernels/argsort.h"
#include "cpu/kernels/softmax.h"
#include "cpu/kernels/softmax_backward.h"

const meg_cpu_kernels meg_cpu_portable = {&softmax_kernels, &softmax_backward_kernels,
                                          &argsort_kernels};
