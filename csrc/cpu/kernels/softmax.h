/* Softmax on f32 blocks of any size, with vectors along rows or across them.
 *
 * A strip takes three passes: find the maximum, weigh, and finish. The first and last only move
 * memory, and the second only computes, so one loop runs all three on successive strips. Memory
 * then streams evenly under the arithmetic, and each strip's reductions hide behind the next one's
 * work.
 */
#ifndef MEG_CPU_KERNELS_SOFTMAX_H
#define MEG_CPU_KERNELS_SOFTMAX_H

#include "cpu/kernels/exp.h"
#include "cpu/kernels/move.h"
#include "cpu/kernels/strip.h"
#include "cpu/kernels/total.h"
#include "cpu/softmax.h"

/* What a sweep does: a constant at every use. */
enum {
    FIND_MAX = 1,  /* of the next strip */
    WEIGH = 2,     /* this strip, */
    KEEP = 4,      /* and leave its weights in the output */
    RESCALE = 8,   /* finish the previous strip from kept weights, */
    REWEIGH = 16,  /* or by computing them again, */
    SUBTRACT = 32, /* or as log-softmax */
    ACROSS = 64
};

/* Rows this long begin with a partial vector, so that no store straddles two cache lines. */
enum { ALIGNED_LENGTH = 512 };

/* What is known of a strip: in each lane of its own row, or for one row in every lane. */
typedef struct strip_stats {
    vf32 max, factor;
} strip_stats;

typedef struct sweep {
    strip x, y;
    int64_t x_apart, y_apart; /* from one strip to the next */
    vf32 scale, next_max, max;
    strip_stats previous;
    vtally tally;
    vtotal lanes;    /* across rows */
    meg_total total; /* along a row */
    bool invalid;
} sweep;

MEG_INLINE vf32 sweep_logits(const sweep *s, const float *from, int count) {
    const vf32 z = strip_load(from, count) * s->scale;
    return count == WHOLE ? z : vf_select(vm_first(count), z, vf_set(-INFINITY));
}

MEG_INLINE void sweep_find_max(sweep *s, int vectors, int count) {
    const float *x = s->x.data + s->x_apart;
    vf32 max = sweep_logits(s, x, count);
    UNROLLED for (int k = 1; k < vectors; k++) max =
        vf_max(max, sweep_logits(s, x + k * s->x.stride, count));
    s->next_max = vf_max(s->next_max, max);
}

MEG_INLINE void sweep_finish(const sweep *s, int steps, int vectors, int count) {
    const float *x = s->x.data - s->x_apart;
    float *y = s->y.data - s->y_apart;
    const vf32 factor = s->previous.factor;
    vf32 v[EXP_GROUP];
    UNROLLED for (int k = 0; k < vectors; k++) v[k] =
        steps & RESCALE ? strip_load(y + k * s->y.stride, count)
                        : sweep_logits(s, x + k * s->x.stride, count) - s->previous.max;
    if (steps & REWEIGH) vf_weights(v, vectors);
    UNROLLED for (int k = 0; k < vectors; k++)
        strip_store(y + k * s->y.stride, steps & SUBTRACT ? v[k] - factor : v[k] * factor, count);
}

/* Takes `vectors` whole vectors, or one of `count` lanes. */
MEG_INLINE void sweep_vectors(sweep *s, int steps, int vectors, int count) {
    vf32 weight[EXP_GROUP];
    if (steps & (WEIGH | REWEIGH)) {
        strip_prefetch(steps & ACROSS, &s->x, vectors);
        strip_prefetch(steps & ACROSS, &s->y, vectors);
    }
    if (steps & WEIGH) {
        UNROLLED for (int k = 0; k < vectors; k++) weight[k] =
            sweep_logits(s, s->x.data + k * s->x.stride, count) - s->max;
        vf_weights(weight, vectors);
    }
    if (steps & FIND_MAX) sweep_find_max(s, vectors, count);
    if (steps & (RESCALE | REWEIGH | SUBTRACT)) sweep_finish(s, steps, vectors, count);
    UNROLLED for (int k = 0; k < vectors; k++) {
        if (steps & KEEP) strip_store(s->y.data + k * s->y.stride, weight[k], count);
        if (steps & WEIGH) vtally_add(&s->tally, weight[k]);
    }
    s->x.data += count == WHOLE ? vectors * s->x.stride : count;
    s->y.data += count == WHOLE ? vectors * s->y.stride : count;
}

/* Takes no more elements than a tally holds. */
MEG_INLINE void sweep_elements(sweep *s, int steps, int64_t length) {
    const int64_t each = strip_elements(steps & ACROSS);
    s->tally = vtally_zero();
    for (; length >= EXP_GROUP * each; length -= EXP_GROUP * each)
        sweep_vectors(s, steps, EXP_GROUP, WHOLE);
    for (; length >= each; length -= each)
        sweep_vectors(s, steps, 1, WHOLE);
    if (length > 0) sweep_vectors(s, steps, 1, (int)length);
    if (!(steps & WEIGH)) return;
    if (steps & ACROSS) {
        vtotal_add(&s->lanes, s->tally);
    } else {
        s->total = meg_total_add(s->total, vtally_reduce(s->tally));
        s->invalid |= vm_any(vf_is_nan(s->tally.coarse));
    }
}

/* Sweeps strip `index`. Only a sweep of all three passes has a next and a previous strip: a single
 * pass works on this one. */
MEG_INLINE sweep sweep_strip(const meg_softmax_block *block, int steps, int64_t index, vf32 max,
                             strip_stats previous) {
    const bool across = steps & ACROSS, pipelined = (steps & FIND_MAX) && (steps & WEIGH);
    const meg_view *x = &block->operand[0], *y = &block->operand[1];
    sweep s = {.x = strip_of(across, x, index),
               .y = strip_of(across, y, index),
               .x_apart = pipelined ? strip_data(across, x, 1) - x->data : 0,
               .y_apart = pipelined ? strip_data(across, y, 1) - y->data : 0,
               .scale = vf_set(block->scale),
               .next_max = vf_set(-INFINITY),
               .max = max,
               .previous = previous};
    const int64_t most = TALLY_WEIGHTS * (int64_t)strip_elements(across);
    const float *aligned = steps & (KEEP | RESCALE | REWEIGH | SUBTRACT) ? s.y.data : s.x.data;
    int64_t left = block->length, part = meg_min(left, most);
    if (!across && left >= ALIGNED_LENGTH && (uintptr_t)aligned % sizeof(vf32))
        part = (int64_t)(-(uintptr_t)aligned % sizeof(vf32) / sizeof *aligned);
    for (; left > 0; left -= part, part = meg_min(left, most))
        sweep_elements(&s, steps, part);
    if (!across) s.next_max = vf_set(vf_reduce_max(s.next_max));
    return s;
}

MEG_INLINE vf32 sweep_factor(const sweep *s, bool across, bool log) {
    if (!across) {
        if (s->invalid) return vf_set(NAN);
        return vf_set(log ? meg_total_log(s->total) : meg_total_reciprocal(s->total));
    }
    const vf32 total = vtotal_to_f32(s->lanes);
    return (log ? vf_log(total * (1 / MEG_WEIGHT_UNIT)) : 1 / total) + s->lanes.poison;
}

/* Single passes on one strip. They serve the ends of the pipeline, and rows taken in parts. */

MEG_INLINE vf32 softmax_max_as(int across, const meg_softmax_block *block, int64_t index) {
    return sweep_strip(block, across | FIND_MAX, index, (vf32){0}, (strip_stats){0}).next_max;
}

MEG_INLINE void softmax_weigh_as(int across, const meg_softmax_block *block, int64_t index,
                                 vf32 max, bool keep, sweep *result) {
    const sweep s = keep ? sweep_strip(block, across | WEIGH | KEEP, index, max, (strip_stats){0})
                         : sweep_strip(block, across | WEIGH, index, max, (strip_stats){0});
    result->lanes = s.lanes;
    result->total = s.total;
    result->invalid = s.invalid;
}

MEG_INLINE void softmax_finish_as(int across, const meg_softmax_block *block, int64_t index,
                                  strip_stats stats, bool kept) {
    if (block->log)
        sweep_strip(block, across | SUBTRACT, index, stats.max, stats);
    else if (kept)
        sweep_strip(block, across | RESCALE, index, stats.max, stats);
    else
        sweep_strip(block, across | REWEIGH, index, stats.max, stats);
}

__attribute__((noinline)) static vf32 softmax_max(bool across, const meg_softmax_block *block,
                                                  int64_t index) {
    return across ? softmax_max_as(ACROSS, block, index) : softmax_max_as(0, block, index);
}

__attribute__((noinline)) static void softmax_weigh(bool across, const meg_softmax_block *block,
                                                    int64_t index, vf32 max, bool keep,
                                                    sweep *result) {
    if (across)
        softmax_weigh_as(ACROSS, block, index, max, keep, result);
    else
        softmax_weigh_as(0, block, index, max, keep, result);
}

__attribute__((noinline)) static void softmax_finish(bool across, const meg_softmax_block *block,
                                                     int64_t index, vf32 max, vf32 factor,
                                                     bool kept) {
    if (across)
        softmax_finish_as(ACROSS, block, index, (strip_stats){max, factor}, kept);
    else
        softmax_finish_as(0, block, index, (strip_stats){max, factor}, kept);
}

MEG_INLINE void softmax_pipeline(const meg_softmax_block *block, int steps) {
    const bool across = steps & ACROSS, keep = steps & KEEP;
    const int64_t last = strip_count(across, block->rows) - 1;
    sweep end;
    vf32 max = softmax_max(across, block, 0);
    softmax_weigh(across, block, 0, max, keep, &end);
    strip_stats previous = {max, sweep_factor(&end, across, !keep)};
    if (last > 0) {
        max = softmax_max(across, block, 1);
        for (int64_t index = 1; index < last; index++) {
            const sweep s = sweep_strip(block, steps, index, max, previous);
            previous = (strip_stats){max, sweep_factor(&s, across, !keep)};
            max = s.next_max;
        }
        softmax_weigh(across, block, last, max, keep, &end);
        softmax_finish(across, block, last - 1, previous.max, previous.factor, keep);
        previous = (strip_stats){max, sweep_factor(&end, across, !keep)};
    }
    softmax_finish(across, block, last, previous.max, previous.factor, keep);
}

MEG_INLINE void softmax_whole(int across, const meg_softmax_block *block) {
    if (block->log)
        softmax_pipeline(block, across | FIND_MAX | WEIGH | SUBTRACT);
    else
        softmax_pipeline(block, across | FIND_MAX | WEIGH | KEEP | RESCALE);
}

static void softmax_whole_along(const meg_softmax_block *block) { softmax_whole(0, block); }
static void softmax_whole_across(const meg_softmax_block *block) { softmax_whole(ACROSS, block); }

static void softmax_max_parts(const meg_softmax_block *block, float *max) {
    const bool across = block->across;
    for (int64_t index = 0; index < strip_count(across, block->rows); index++)
        strip_set_value(across, max, index,
                        vf_max(strip_value(across, max, index), softmax_max(across, block, index)));
}

static void softmax_weigh_parts(const meg_softmax_block *block, float *max, meg_total *total) {
    const bool across = block->across;
    for (int64_t index = 0; index < strip_count(across, block->rows); index++) {
        const vf32 strip_max = strip_value(across, max, index);
        sweep s;
        softmax_weigh(across, block, index, strip_max, meg_softmax_keeps(block), &s);
        if (across) {
            strip_set_value(across, max, index, strip_max - s.lanes.poison);
            for (int lane = 0; lane < LANES; lane++, total++)
                *total = meg_total_add(*total, (meg_total){s.lanes.high[lane], s.lanes.low[lane]});
        } else {
            if (s.invalid) max[index] = NAN;
            total[index] = meg_total_add(total[index], s.total);
        }
    }
}

static void softmax_finish_parts(const meg_softmax_block *block, const float *max,
                                 const float *factor) {
    const bool across = block->across;
    for (int64_t index = 0; index < strip_count(across, block->rows); index++)
        softmax_finish(across, block, index, strip_value(across, max, index),
                       strip_value(across, factor, index), meg_softmax_keeps(block));
}

static void softmax_rows(const meg_softmax_block *block) {
    (block->across ? softmax_whole_across : softmax_whole_along)(block);
}

static const struct meg_softmax_kernels softmax_kernels = {
    &move_kernels, softmax_rows, softmax_max_parts, softmax_weigh_parts, softmax_finish_parts};

#endif
