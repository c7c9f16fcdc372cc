/* Softmax with vectors along the rows of a block, for rows of any length.
 *
 * Of the three passes over a row, finding the maximum and finishing only move memory, and weighing
 * only computes. So one loop runs all three, on different rows: memory streams evenly under the
 * arithmetic, and a row's reductions hide behind the work on its neighbours. */
#ifndef MEG_CPU_KERNELS_SOFTMAX_ALONG_H
#define MEG_CPU_KERNELS_SOFTMAX_ALONG_H

#include "cpu/kernels/softmax_steps.h"

/* One trip along up to three rows. */
typedef struct sweep {
    float *next;      /* the input whose maximum is found */
    float *x, *kept;  /* the input that is weighed, and its output */
    float *previous;  /* the output that is finished */
    float *stream;    /* or where that is streamed to, */
    int64_t streamed; /* in the whole vectors among so many floats */
    lookahead x_ahead, y_ahead;
    vf32 next_max, max, factor;
    vtally tally; /* the weights so far are in these three */
    vtotal lanes;
    meg_total total;
} sweep;

/* The passes are `lag` rows apart. */
MEG_INLINE sweep sweep_of(const meg_softmax_block *block, int64_t row, int64_t lag) {
    const meg_view *x = &block->operand[0], *y = &block->operand[1];
    return (sweep){.next = strip_of(false, x, row + lag).data,
                   .x = strip_of(false, x, row).data,
                   .kept = strip_of(false, y, row).data,
                   .previous = strip_of(false, y, row - lag).data,
                   .x_ahead = ahead_of(false, x, row),
                   .y_ahead = ahead_of(false, y, row),
                   .next_max = vf_set(block->lowest),
                   .tally = vtally_zero()};
}

MEG_INLINE void stream_group(const sweep *s, steps does, int64_t i, int vectors) {
    vf32 y[EXP_GROUP];
    load_group(adjacent(s->previous + i), y, vectors, WHOLE);
    apply_factors(does, &s->factor, 0, y, vectors);
    UNROLLED
    for (int k = 0; k < vectors; k++)
        if (k < vectors - 1 || i + vectors * LANES <= s->streamed)
            vf_stream(s->stream + i + k * LANES, y[k]);
}

MEG_INLINE void sweep_group(sweep *s, steps does, int64_t i, int vectors, int count) {
    if (does.find_max)
        s->next_max = raise_max(does, s->next_max, adjacent(s->next + i), vectors, count);
    if (does.stream && count == WHOLE) stream_group(s, does, i, vectors);
    if (does.weigh) {
        prefetch_group(false, &s->x_ahead, vectors);
        if (!does.stream) prefetch_group(false, &s->y_ahead, vectors);
        weigh_group(does, adjacent(s->x + i), adjacent(s->kept + i), &s->max, &s->tally, 0, vectors,
                    count);
    }
    if (does.finish && !does.stream)
        finish_group(does, adjacent(s->previous + i), s->factor, vectors, count);
}

/* Takes no more elements than a tally holds. */
MEG_INLINE void sweep_between(sweep *s, steps does, int64_t i, int64_t end) {
    for (; i + EXP_GROUP * LANES <= end; i += EXP_GROUP * LANES)
        sweep_group(s, does, i, EXP_GROUP, WHOLE);
    NOT_UNROLLED
    for (; i + LANES <= end; i += LANES)
        sweep_group(s, does, i, 1, WHOLE);
    if (i < end) sweep_group(s, does, i, 1, (int)(end - i));
    if (does.weigh && does.tally) vtally_empty(&s->tally, &s->lanes);
}

MEG_INLINE meg_total sweep_total(const sweep *s) {
    return meg_total_add(s->total, vtotal_reduce(s->lanes));
}

MEG_INLINE bool sweep_has_nan(const sweep *s) { return vm_any(vf_is_nan(s->tally.coarse)); }

/* Takes any number of elements, of which the first `head` come by themselves. */
MEG_INLINE void sweep_parts(sweep *s, steps does, int64_t head, int64_t length) {
    const int64_t most = does.weigh ? TALLY_WEIGHTS * LANES : length;
    int64_t end = head ? head : meg_min(length, most);
    for (int64_t i = 0, room = TOTAL_TALLIES; i < length;
         i = end, end += meg_min(length - end, most)) {
        if (does.weigh && room-- == 0) {
            s->total = sweep_total(s);
            s->lanes = (vtotal){0};
            room = TOTAL_TALLIES - 1;
        }
        sweep_between(s, does, i, end);
    }
}

/* How many floats lie before the next aligned vector. */
MEG_INLINE int floats_to_vector(const float *from) {
    return (int)(-(uintptr_t)from / sizeof *from % LANES);
}

/* A long row begins with a partial vector, so that no store straddles two cache lines. */
MEG_INLINE void sweep_row(sweep *s, steps does, int64_t length) {
    const float *aligned = does.weigh ? s->kept : does.finish ? s->previous : s->next;
    sweep_parts(s, does, length >= MEG_SOFTMAX_LONG_ROW ? floats_to_vector(aligned) : 0, length);
}

/* ---- One pass on one row ---- */

__attribute__((noinline)) static float along_max(const meg_softmax_block *block, int64_t row) {
    steps does = steps_of(block);
    sweep s = sweep_of(block, row, 0);
    does.find_max = true;
    sweep_row(&s, does, block->length);
    return vf_reduce_max(s.next_max);
}

/* Adds to `total` unless it is NULL, and says whether a weight was NaN. */
__attribute__((noinline)) static bool along_weigh(const meg_softmax_block *block, int64_t row,
                                                  float max, meg_total *total) {
    steps does = steps_of(block);
    sweep s = sweep_of(block, row, 0);
    s.max = vf_set(max);
    does.weigh = true;
    does.tally = total != NULL;
    if (block->discard)
        sweep_row(&s, (steps){.weigh = true, .tally = true, .discard = true}, block->length);
    else if (steps_are_usual(does))
        sweep_row(&s, usual(does), block->length);
    else
        sweep_row(&s, does, block->length);
    if (total) *total = meg_total_add(*total, sweep_total(&s));
    return sweep_has_nan(&s);
}

__attribute__((noinline)) static void along_finish(const meg_softmax_block *block, int64_t row,
                                                   float factor) {
    steps does = steps_of(block);
    sweep s = sweep_of(block, row, 0);
    s.factor = vf_set(factor);
    does.tiny = factor < TINY_FACTOR;
    does.finish = true;
    sweep_row(&s, does, block->length);
}

static void along_pass(const meg_softmax_block *block, meg_softmax_pass pass,
                       const meg_softmax_stats *stats) {
    for (int64_t row = 0; row < block->rows; row++) {
        float *max = &stats->max[row];
        if (pass == MEG_SOFTMAX_FIND_MAX) {
            const float found = along_max(block, row);
            if (found > *max) *max = found;
        } else if (pass == MEG_SOFTMAX_WEIGH) {
            if (along_weigh(block, row, *max, &stats->total[row])) *max = NAN;
        } else if (pass == MEG_SOFTMAX_REWEIGH) {
            along_weigh(block, row, *max, NULL);
        } else {
            along_finish(block, row, stats->factor[row] * factor_unit(block->log));
        }
    }
}

/* ---- All passes ---- */

/* What the sweep along a row needs from the one before: its maximum, and the previous row's factor.
 */
typedef struct along_carry {
    float max, factor;
} along_carry;

MEG_INLINE along_carry carry_of(const sweep *s, bool log) {
    return (along_carry){vf_reduce_max(s->next_max),
                         row_factor(sweep_total(s), sweep_has_nan(s), log)};
}

/* Weighs a whole row. */
static float along_factor(const meg_softmax_block *block, int64_t row, float max) {
    meg_total total = {0, 0};
    const bool has_nan = along_weigh(block, row, max, &total);
    return row_factor(total, has_nan, block->log);
}

/* Sweeps from `row` to the last but one, and gives the first row left. Without `does.tiny`, it
 * stops at a row that needs it. */
MEG_INLINE int64_t along_fused(const meg_softmax_block *shared, steps does, along_carry *carry,
                               int64_t row) {
    /* No store can change a copy, so it stays in registers. */
    const meg_softmax_block copy = *shared, *block = &copy;
    const bool takes_tiny = does.tiny;
    does.find_max = does.weigh = does.finish = true;
    for (; row < block->rows - 1; row++) {
        if (!takes_tiny && carry->factor < TINY_FACTOR) break;
        does.tiny = takes_tiny && carry->factor < TINY_FACTOR;
        sweep s = sweep_of(block, row, 1);
        s.max = vf_set(carry->max);
        s.factor = vf_set(carry->factor);
        sweep_row(&s, does, block->length);
        *carry = carry_of(&s, does.log);
    }
    return row;
}

/* The loops without tests go as far as they can. */
__attribute__((noinline)) static void along_middle(const meg_softmax_block *block,
                                                   along_carry *carry, int64_t row) {
    steps does = steps_of(block);
    if (steps_are_usual(does))
        row = along_fused(block, usual(does), carry, row);
    else if (!does.log)
        row = along_fused(block, (steps){.tally = true, .scaled = true, .scale = does.scale}, carry,
                          row);
    does.tiny = true;
    along_fused(block, does, carry, row);
}

/* Both take the rows from `first` on. Those that fit one vector stay in a register. */
static void along_single_vectors(const meg_softmax_block *block, int64_t first) {
    const steps does = steps_of(block);
    const int count = (int)block->length;
    for (int64_t row = first; row < block->rows; row++) {
        vf32 d;
        load_logits(does, strip_of(false, &block->operand[0], row), &d, 1, count);
        d -= vf_reduce_max(vf_max(d, vf_set(block->lowest)));
        vf32 weight = d;
        vtally tally = vtally_zero();
        vf_weights(&weight, 1, TALLY_UNIT);
        vtally_add(&tally, weight);
        const float factor = row_factor(vtally_reduce(tally), vm_any(vf_is_nan(weight)), does.log);
        vf_store_first(strip_of(false, &block->operand[1], row).data,
                       does.log ? d - factor : weight * factor, count);
    }
}

static void along_whole(const meg_softmax_block *block, int64_t first) {
    const int64_t last = block->rows - 1;
    if (first > last) return;
    along_carry carry = {.factor = along_factor(block, first, along_max(block, first))};
    if (first < last) {
        carry.max = along_max(block, first + 1);
        if (first + 1 < last) along_middle(block, &carry, first + 1);
        const float before = carry.factor;
        carry.factor = along_factor(block, last, carry.max);
        along_finish(block, last - 1, before);
    }
    along_finish(block, last, carry.factor);
}

/* Rows that overflow the second-level cache are taken one by one, and weighed from the end, so that
 * each pass begins with what the last one left there. Totals are exact in any order. */
static void along_to_and_fro(const meg_softmax_block *block) {
    enum { PIECE = 16384 };
    meg_softmax_block piece = *block;
    for (int64_t row = 0; row < block->rows; row++) {
        const float max = along_max(block, row);
        meg_total total = {0, 0};
        bool has_nan = false;
        for (int64_t end = block->length; end > 0; end -= PIECE) {
            piece.length = meg_min(end, PIECE);
            for (int i = 0; i < 2; i++)
                piece.operand[i].data = block->operand[i].data + end - piece.length;
            has_nan |= along_weigh(&piece, row, max, &total);
        }
        along_finish(block, row, row_factor(total, has_nan, block->log));
    }
}

#endif
