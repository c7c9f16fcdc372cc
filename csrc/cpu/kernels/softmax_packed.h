/* Softmax along dense rows that divide a vector, as a router's or a small classifier's do.
 *
 * Transposing the quads of four vectors gives each lane up to four elements of one row, so a
 * reduction is mostly across vectors and nothing is staged. One loop centres a group, weighs the
 * one before and finishes the one before that, since each step is a long chain by itself. */
#ifndef MEG_CPU_KERNELS_SOFTMAX_PACKED_H
#define MEG_CPU_KERNELS_SOFTMAX_PACKED_H

#include "cpu/kernels/softmax_steps.h"

enum { PACKED_GROUP = EXP_GROUP * LANES };

/* A lane has one row, or two of two elements each. `lane_rows` is a constant. */
typedef struct packing {
    steps does;
    float lowest;
    int lane_rows;
    int64_t length;
} packing;

/* Gives the differences from each row's maximum, transposed. */
MEG_INLINE void packed_centre(packing p, float *x, vf32 d[EXP_GROUP]) {
    load_logits(p.does, adjacent(x), d, EXP_GROUP, WHOLE);
    vf_transpose_quads(d);
    vf32 max[2] = {vf_max(vf_max(d[0], d[1]), vf_set(p.lowest)),
                   vf_max(vf_max(d[2], d[3]), vf_set(p.lowest))};
    if (p.lane_rows == 1) {
        max[0] = vf_max(max[0], max[1]);
        UNROLLED
        for (int apart = 1; apart < LANES / 4; apart *= 2)
            if (4 * apart < p.length) max[0] = vf_max(max[0], vf_swap_quads(max[0], apart));
    }
    UNROLLED
    for (int k = 0; k < EXP_GROUP; k++)
        d[k] -= max[k * p.lane_rows / EXP_GROUP];
}

MEG_INLINE vtally packed_join(vtally tally, int apart) {
    return (vtally){tally.coarse + (vf_swap_quads(tally.coarse, apart) - TALLY_START),
                    tally.fine + (vu32)vf_swap_quads((vf32)tally.fine, apart), 2 * tally.excess};
}

MEG_INLINE void packed_weigh(packing p, const vf32 *d, vf32 *kept, vf32 factor[2]) {
    vf32 weight[EXP_GROUP] = {d[0], d[1], d[2], d[3]};
    vtally tally[2] = {vtally_zero(), vtally_zero()};
    vf_weights(weight, EXP_GROUP, TALLY_UNIT);
    UNROLLED
    for (int k = 0; k < EXP_GROUP; k++) {
        vtally_add(&tally[k * p.lane_rows / EXP_GROUP], weight[k]);
        kept[k] = p.does.log ? d[k] : weight[k];
    }
    UNROLLED
    for (int apart = 1; apart < LANES / 4; apart *= 2)
        if (p.lane_rows == 1 && 4 * apart < p.length) tally[0] = packed_join(tally[0], apart);
    UNROLLED
    for (int r = 0; r < p.lane_rows; r++)
        factor[r] = lane_factors((vtotal){0}, tally[r], p.does.log);
}

MEG_INLINE void packed_finish(packing p, vf32 *kept, const vf32 factor[2], float *y) {
    const vf32 second = factor[p.lane_rows - 1];
    apply_factors(p.does, (const vf32[]){factor[0], factor[0], second, second}, 1, kept, EXP_GROUP);
    vf_transpose_quads(kept);
    store_group(adjacent(y), kept, EXP_GROUP, WHOLE);
}

/* `count` elements make whole groups. */
MEG_INLINE void packed_groups(packing p, float *x, float *y, int64_t count) {
    vf32 d[EXP_GROUP] = {0}, kept[EXP_GROUP] = {0}, factor[2] = {0};
    for (int64_t i = 0; i < count + 2 * PACKED_GROUP; i += PACKED_GROUP) {
        UNROLLED
        for (int line = 0; line < PACKED_GROUP; line += MEG_CHUNK_LINE) {
            __builtin_prefetch(x + i + line + MEG_CHUNK_AHEAD);
            __builtin_prefetch(y + i + line + MEG_CHUNK_AHEAD);
        }
        if (i >= 2 * PACKED_GROUP) packed_finish(p, kept, factor, y + (i - 2 * PACKED_GROUP));
        if (i > 0 && i <= count) packed_weigh(p, d, kept, factor);
        if (i < count) packed_centre(p, x + i, d);
    }
}

__attribute__((noinline)) static void packed_run(const meg_softmax_block *block, float *x, float *y,
                                                 int64_t count) {
    const steps does = steps_of(block);
    if (block->length == 2)
        packed_groups((packing){does, block->lowest, 2, 2}, x, y, count);
    else
        packed_groups((packing){does, block->lowest, 1, block->length}, x, y, count);
}

/* The last rows are padded to a group with rows of zeros. */
static void packed_whole(const meg_softmax_block *block) {
    const int64_t count = block->rows * block->length, whole = count & -PACKED_GROUP;
    float *x = block->operand[0].data, *y = block->operand[1].data;
    if (whole) packed_run(block, x, y, whole);
    if (whole == count) return;
    _Alignas(64) float last[PACKED_GROUP];
    for (int64_t i = 0; i < PACKED_GROUP; i += LANES) {
        const int64_t at = meg_min(whole + i, count);
        vf_store(last + i, vf_load_first(x + at, (int)meg_min(LANES, count - at)));
    }
    packed_run(block, last, last, PACKED_GROUP);
    for (int64_t i = whole; i < count; i += LANES)
        vf_store_first(y + i, vf_load(last + (i - whole)), (int)meg_min(LANES, count - i));
}

#endif
