/* Softmax's kernel table. A block's layout picks a kernel. */
#ifndef MEG_CPU_KERNELS_SOFTMAX_H
#define MEG_CPU_KERNELS_SOFTMAX_H

#include "cpu/kernels/move.h"
#include "cpu/kernels/softmax_across.h"
#include "cpu/kernels/softmax_along.h"
#include "cpu/kernels/softmax_packed.h"
#include "cpu/kernels/softmax_panels.h"
#include "cpu/kernels/softmax_quads.h"
#include "cpu/kernels/softmax_slabs.h"
#include "cpu/kernels/softmax_streamed.h"
#include "cpu/kernels/softmax_thin.h"

static void rows_whole(const meg_softmax_block *block) {
    if (block->length >= MEG_SOFTMAX_LONG_ROW) {
        if (block->stream && block->rows > 1)
            streamed_whole(block);
        else if (meg_softmax_goes_to_and_fro(block->rows, block->length) && !block->staged)
            along_to_and_fro(block);
        else
            along_whole(block, 0);
        return;
    }
    if (block->rows >= QUAD &&
        meg_softmax_packs(block->length, block->operand[0].pitch, block->operand[1].pitch, LANES)) {
        packed_whole(block);
        return;
    }
    const int64_t rows = block->rows & -QUAD;
    if (rows) quads_whole(block, rows);
    (block->length <= LANES ? along_single_vectors : along_whole)(block, rows);
}

static void softmax_whole(const meg_softmax_block *block) {
    (!block->across ? rows_whole : block->staged ? across_whole : panels_whole)(block);
}

static void softmax_pass(const meg_softmax_block *block, meg_softmax_pass pass,
                         const meg_softmax_stats *stats) {
    (block->across ? across_pass : along_pass)(block, pass, stats);
}

static void softmax_bar(const meg_softmax_block *block, const int64_t *kept) {
    const meg_view *y = &block->operand[1];
    if (!block->across) {
        for (int64_t r = 0; r < block->rows; r++)
            fill_floats(strip_of(false, y, r).data + kept[r], block->length - kept[r], -INFINITY);
        return;
    }
    for (int64_t r = 0; r < block->rows; r += LANES) {
        const strip z = strip_of(true, y, r / LANES);
        float counts[LANES] = {0};
        for (int64_t lane = 0; lane < meg_min(LANES, block->rows - r); lane++)
            counts[lane] = (float)kept[r + lane];
        vf32 left = vf_load(counts);
        for (int64_t i = 0; i < block->length; i++, left -= 1) {
            float *at = strip_from(z, i).data;
            vf_store(at, vf_select(vf_less(vf_set(0), left), vf_load(at), vf_set(-INFINITY)));
        }
    }
}

static void softmax_extend(const meg_softmax_block *block, int64_t length) {
    for (int64_t r = 0; r < block->rows; r++) {
        float *end = strip_of(false, &block->operand[1], r).data + block->length;
        fill_floats(end, length - block->length, end[-1]);
    }
}

static const struct meg_softmax_kernels softmax_kernels = {
    &move_kernels,  softmax_whole, softmax_pass, softmax_bar,
    softmax_extend, softmax_slabs, softmax_thin};

#endif
