/* Softmax's gradient on f32 blocks of any size, with vectors along rows or across them.
 *
 * A strip takes two passes, which memory bounds. The sum prefetches the output and the second pass
 * prefetches the next inputs, so that reads and writes are in flight all the time. */
#ifndef MEG_CPU_KERNELS_SOFTMAX_BACKWARD_H
#define MEG_CPU_KERNELS_SOFTMAX_BACKWARD_H

#include "cpu/kernels/exp.h"
#include "cpu/kernels/strip.h"
#include "cpu/kernels/sum.h"
#include "cpu/softmax.h"

MEG_INLINE vf32 gradient_term(bool log, const strip *y, const strip *dy, int64_t vector,
                              int count) {
    const vf32 term = strip_load(dy->data + vector * dy->stride, count);
    return log ? term : term * strip_load(y->data + vector * y->stride, count);
}

MEG_INLINE vf32 gradient_sum(bool across, bool log, const meg_softmax_block *block, int64_t index,
                             bool prefetch) {
    const int64_t each = strip_elements(across);
    const strip dy = strip_of(across, &block->operand[1], index);
    const strip y = log ? dy : strip_of(across, &block->operand[0], index);
    strip ahead = prefetch ? strip_of(across, &block->operand[2], index)
                           : (strip){.ahead = (const char *)dy.data};
    vf32 terms[SUM_GROUP];
    vsum sum;
    sum.count = 0;
    int64_t vector = 0, left = block->length;
    for (; left > SUM_GROUP * each; left -= SUM_GROUP * each, vector += SUM_GROUP) {
        strip_prefetch(across, &ahead, SUM_GROUP);
        UNROLLED for (int k = 0; k < SUM_GROUP; k++) terms[k] =
            gradient_term(log, &y, &dy, vector + k, WHOLE);
        vsum_add(across, &sum, terms);
    }
    UNROLLED for (int k = 0; k < SUM_GROUP; k++, left -= each) {
        if (left > 0) strip_prefetch(across, &ahead, 1);
        terms[k] = left >= each ? gradient_term(log, &y, &dy, vector + k, WHOLE)
                   : left > 0   ? gradient_term(log, &y, &dy, vector + k, (int)left)
                                : (vf32){0};
    }
    return vsum_result(across, &sum, terms);
}

typedef struct gradient {
    strip y, dy, dx;
    vf32 sum, scale;
} gradient;

/* Takes `vectors` whole vectors, or one of `count` lanes. */
MEG_INLINE void gradient_vectors(bool across, bool log, gradient *g, int vectors, int count) {
    vf32 y[EXP_GROUP];
    strip_prefetch(across, &g->y, vectors);
    strip_prefetch(across, &g->dy, vectors);
    UNROLLED for (int k = 0; k < vectors; k++) y[k] =
        strip_load(g->y.data + k * g->y.stride, count);
    if (log) vf_probabilities(y, vectors);
    UNROLLED for (int k = 0; k < vectors; k++) {
        const vf32 dy = strip_load(g->dy.data + k * g->dy.stride, count);
        const vf32 dz = log ? vf_fma(-y[k], g->sum, dy) : y[k] * (dy - g->sum);
        strip_store(g->dx.data + k * g->dx.stride, dz * g->scale, count);
    }
    g->y.data += vectors * g->y.stride;
    g->dy.data += vectors * g->dy.stride;
    g->dx.data += vectors * g->dx.stride;
}

MEG_INLINE void gradient_finish(bool across, bool log, const meg_softmax_block *block,
                                int64_t index, vf32 sum) {
    const int64_t each = strip_elements(across);
    gradient g = {strip_of(across, &block->operand[0], index),
                  strip_of(across, &block->operand[1], index),
                  strip_of(across, &block->operand[2], index), sum, vf_set(block->scale)};
    int64_t left = block->length;
    for (; left >= EXP_GROUP * each; left -= EXP_GROUP * each)
        gradient_vectors(across, log, &g, EXP_GROUP, WHOLE);
    for (; left >= each; left -= each)
        gradient_vectors(across, log, &g, 1, WHOLE);
    if (left > 0) gradient_vectors(across, log, &g, 1, (int)left);
}

/* Makes the sums unless they are `given`, and then the gradient unless the sums are `wanted`. */
MEG_INLINE void gradient_strips(bool across, bool log, const meg_softmax_block *block,
                                const float *given, float *wanted) {
    for (int64_t index = 0; index < strip_count(across, block->rows); index++) {
        const vf32 sum = given ? strip_value(across, given, index)
                               : gradient_sum(across, log, block, index, !wanted);
        if (wanted)
            strip_set_value(across, wanted, index, sum);
        else
            gradient_finish(across, log, block, index, sum);
    }
}

static void gradient_block(const meg_softmax_block *block, const float *given, float *wanted) {
    if (block->across && block->log)
        gradient_strips(true, true, block, given, wanted);
    else if (block->across)
        gradient_strips(true, false, block, given, wanted);
    else if (block->log)
        gradient_strips(false, true, block, given, wanted);
    else
        gradient_strips(false, false, block, given, wanted);
}

static const struct meg_softmax_backward_kernels softmax_backward_kernels = {gradient_block};

#endif
