/* One instruction set's table of sorting steps. */
#ifndef MEG_CPU_KERNELS_ARGSORT_H
#define MEG_CPU_KERNELS_ARGSORT_H

#include "cpu/kernels/sort_block.h"
#include "cpu/kernels/sort_keys.h"
#include "cpu/kernels/sort_split.h"

static const meg_argsort_kernels argsort_kernels = {.measure_wide = sort_measure_wide,
                                                    .encode = sort_encode,
                                                    .measure = sort_measure,
                                                    .sort = sort_block,
                                                    .emit = sort_emit,
                                                    .count = sort_count,
                                                    .scatter = sort_scatter};

#endif
