/* Softmax's kernel table. A block's layout picks one of three kernels. */
#ifndef MEG_CPU_KERNELS_SOFTMAX_H
#define MEG_CPU_KERNELS_SOFTMAX_H

#include "cpu/kernels/move.h"
#include "cpu/kernels/softmax_across.h"
#include "cpu/kernels/softmax_along.h"
#include "cpu/kernels/softmax_panels.h"

static void softmax_whole(const meg_softmax_block *block) {
    (!block->across ? along_whole : block->staged ? across_whole : panels_whole)(block);
}

static void softmax_pass(const meg_softmax_block *block, meg_softmax_pass pass,
                         meg_softmax_stats stats) {
    (block->across ? across_pass : along_pass)(block, pass, stats);
}

static const struct meg_softmax_kernels softmax_kernels = {&move_kernels, softmax_whole,
                                                           softmax_pass};

#endif
