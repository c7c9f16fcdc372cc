/* The bits of the sampler. A kernel may take any route to the token that these steps give.
 *
 *   z      = the logit as f32, after the mask (meg_masked)
 *   d      = (z - max z) * coldness, rounding each step
 *   weight = meg_weight(d), rounded to the nearest integer: 2^40 for the best token
 *
 * Tokens rank by z, ties going to the lower index. Top-k keeps the first k. Top-p keeps the
 * shortest prefix of those whose weights reach meg_sample_need of their total. Min-p then drops
 * each token whose weight is under least_weight. The token is the first, in index order, at which
 * the running sum of the kept weights passes meg_sample_target of their total. Its log-probability
 * is d - meg_total_log(the total of every weight).
 *
 * A greedy row gives the first greatest z, with a log-probability of 0. A row with rules that are
 * not valid, with a NaN, or whose maximum is not finite gives -1 and NaN.
 *
 * meg_weight is not monotonic in its last bit, so rank by z and never by weight. */
#ifndef MEG_MATH_SAMPLE_H
#define MEG_MATH_SAMPLE_H

#include <float.h>

#include "core/backend.h"
#include "core/side.h"
#include "math/philox.h"
#include "math/softmax.h"

/* A sum of weights. A uint64_t is enough for MEG_WEIGHTS_PER_U64 of them. */
__extension__ typedef unsigned __int128 meg_mass;

MEG_INLINE meg_total meg_total_of_mass(meg_mass mass) {
    const meg_total total = {(int64_t)(mass >> MEG_TOTAL_LOW_BITS),
                             (int64_t)(mass & MEG_TOTAL_LOW_MASK)};
    return total;
}

/* What one row is to do. */
typedef struct meg_sample_rules {
    bool valid, greedy;
    float coldness;     /* 1 / temperature, finite and above 0 */
    float top_p;        /* 1 keeps all */
    float least_weight; /* 0 keeps all */
    int64_t top_k;      /* 1 to the row's length, which keeps all */
    uint64_t draw;      /* the uniform number, times 2^64 */
} meg_sample_rules;

MEG_INLINE bool meg_temperature_valid(double value) { return value >= 0 && value <= FLT_MAX; }
MEG_INLINE bool meg_top_p_valid(double value) { return value > 0 && value <= 1; }
MEG_INLINE bool meg_min_p_valid(double value) { return value >= 0 && value <= 1; }

/* From a row's own parameters. Without a UNIFORM side, `uniform` is 0. `number` is Philox's r. */
MEG_INLINE meg_sample_rules meg_sample_rules_from(const meg_rows *rows, const meg_operand *side,
                                                  meg_sample_scalars own, double uniform,
                                                  uint64_t number) {
    meg_sample_rules rules;
    rules.valid = meg_temperature_valid(own.temperature) && meg_top_p_valid(own.top_p) &&
                  meg_min_p_valid(own.min_p) && uniform >= 0 && uniform < 1 &&
                  (own.top_k >= 0 || side[MEG_SIDE_TOP_K].dtype == MEG_DTYPE_U64);
    rules.greedy = (float)own.temperature == 0;
    const float inverse = 1.0f / fabsf((float)own.temperature);
    rules.coldness = inverse < FLT_MAX ? inverse : FLT_MAX; /* fminf is a call on x86 */
    rules.top_p = (float)own.top_p;
    rules.least_weight = (float)own.min_p * MEG_WEIGHT_UNIT;
    rules.top_k = own.top_k > 0 ? meg_min(own.top_k, rows->length) : rows->length;
    if (side[MEG_SIDE_UNIFORM].dtype) {
        rules.draw = rules.valid ? (uint64_t)(uniform * 0x1p64) : 0;
        return rules;
    }
    const meg_philox_block block = meg_philox(own.seed, own.offset, number);
    rules.draw = (uint64_t)block.word[0] << 32 | block.word[1];
    return rules;
}

MEG_INLINE meg_sample_rules meg_sample_rules_of(const meg_rows *rows, const meg_operand *side,
                                                const meg_sample_scalars *scalars, int64_t row) {
    const meg_sample_scalars own = {
        meg_side_real(rows, &side[MEG_SIDE_TEMPERATURE], row, scalars->temperature),
        meg_side_real(rows, &side[MEG_SIDE_TOP_P], row, scalars->top_p),
        meg_side_real(rows, &side[MEG_SIDE_MIN_P], row, scalars->min_p),
        meg_side_integer(rows, &side[MEG_SIDE_TOP_K], row, scalars->top_k),
        (uint64_t)meg_side_integer(rows, &side[MEG_SIDE_SEED], row, (int64_t)scalars->seed),
        (uint64_t)meg_side_integer(rows, &side[MEG_SIDE_OFFSET], row, (int64_t)scalars->offset)};
    const meg_operand *number = &side[MEG_SIDE_NUMBER];
    return meg_sample_rules_from(rows, side, own,
                                 meg_side_real(rows, &side[MEG_SIDE_UNIFORM], row, 0),
                                 number->dtype ? (uint64_t)meg_side_offset(rows, number, row) : 0);
}

MEG_INLINE float meg_sample_gap(float z, float max, float coldness) { return (z - max) * coldness; }

/* The mass that reaches top_p of `total`: at least 1. It takes half a unit off the last place of
 * top_p, which may have been rounded up, so that 0.1 of ten equal tokens is one of them. */
MEG_INLINE meg_mass meg_sample_need(meg_mass total, float top_p) {
    const uint32_t bits = meg_f32_bits(top_p);
    const int shift = 151 - (int)(bits >> 23);
    if (top_p >= 1) return total;
    if (shift >= 128) return 1;
    const uint32_t halves = 2 * ((bits & 0x7FFFFF) | 0x800000) - 1;
    return ((total * halves - 1) >> shift) + 1;
}

/* floor(total * draw / 2^64), which is below `total`. */
MEG_INLINE meg_mass meg_sample_target(meg_mass total, uint64_t draw) {
    return (total >> 64) * draw + ((meg_mass)(uint64_t)total * draw >> 64);
}

#endif
