/* Every float mode in f32. Include this after a vocabulary: math/one_lane.h, or the CPU's vectors.
 */
#ifndef MEG_MATH_ELEMWISE_F32_H
#define MEG_MATH_ELEMWISE_F32_H

#include "math/functions.h"
#include "megenginelite.h"

MEG_INLINE vf32 ew_truth(vmask mask) { return vf_select(mask, vf_set(1), vf_set(0)); }
MEG_INLINE vf32 ew_relu(vf32 x) { return vf_select(vf_less_equal(x, vf_set(0)), vf_set(0), x); }

/* The two orders disagree only over zeros and NaN, and then OR gives -0 or NaN. */
MEG_INLINE vf32 ew_min(vf32 a, vf32 b) {
    return vf_from_bits(vf_bits(vf_at_most(a, b)) | vf_bits(vf_at_most(b, a)));
}

MEG_INLINE vf32 ew_max(vf32 a, vf32 b) { return -ew_min(-a, -b); }

MEG_INLINE vf32 ew_h_swish(vf32 x) {
    const vf32 open = vf_at_least(x, vf_set(-3));
    return open * vf_at_most((open + 3.0f) * (1.0f / 6), vf_set(1));
}

/* floor_div or mod. Rounding a small quotient can only raise its floor by 1, which the sign of the
 * remainder shows. */
MEG_INLINE vf32 ew_divide(meg_elemwise_mode mode, vf32 a, vf32 b) {
    const vf32 guess = vf_floor(a / b);
    const vf32 rest = vf_fma(-guess, b, a);
    const vf32 whole = guess - ew_truth(ew_is_negative(rest * ew_copysign(vf_set(1), b)));
    const vf32 result = mode == MEG_ELEMWISE_MOD ? ew_copysign(vf_fma(-whole, b, a), b) : whole;
    /* An infinite divisor makes the remainder NaN. */
    const vf32 size = vf_select(vf_is_nan(rest), rest, vf_abs(guess));
    return vf_or_by_f64(result, vf_not_less(size, vf_set(0x1p23f)), mode, a, b);
}

MEG_INLINE vf32 ew_apply(meg_elemwise_mode mode, vf32 a, vf32 b, vf32 c) {
    switch (mode) {
    case MEG_ELEMWISE_NEGATE:
        return -a;
    case MEG_ELEMWISE_ABS:
        return vf_abs(a);
    case MEG_ELEMWISE_SIGN:
        return vf_select(vf_less(vf_set(0), vf_abs(a)), ew_copysign(vf_set(1), a), a);
    case MEG_ELEMWISE_SQUARE:
        return a * a;
    case MEG_ELEMWISE_SQRT:
        return vf_sqrt(a);
    case MEG_ELEMWISE_RSQRT:
        return 1.0f / vf_sqrt(a);
    case MEG_ELEMWISE_CEIL:
        return vf_ceil(a);
    case MEG_ELEMWISE_FLOOR:
        return vf_floor(a);
    case MEG_ELEMWISE_ROUND:
        return vf_rint(a);
    case MEG_ELEMWISE_RELU:
        return ew_relu(a);
    case MEG_ELEMWISE_H_SWISH:
        return ew_h_swish(a);
    case MEG_ELEMWISE_EXP:
        return ew_exp(a);
    case MEG_ELEMWISE_LOG:
        return ew_log(a);
    case MEG_ELEMWISE_TANH:
        return ew_tanh(a);
    case MEG_ELEMWISE_SIGMOID:
        return ew_sigmoid(a);
    case MEG_ELEMWISE_SILU:
        return ew_silu(a);
    case MEG_ELEMWISE_GELU:
        return ew_gelu(a);
    case MEG_ELEMWISE_ERF:
        return ew_erf(a);
    case MEG_ELEMWISE_ISNAN:
        return ew_truth(vf_is_nan(a));
    case MEG_ELEMWISE_ISINF:
        return ew_truth(vf_equal(vf_abs(a), vf_set(INFINITY)));
    case MEG_ELEMWISE_EXPM1:
        return ew_expm1(a);
    case MEG_ELEMWISE_LOG1P:
        return ew_log1p(a);
    case MEG_ELEMWISE_SIN:
        return vf_sin(a);
    case MEG_ELEMWISE_COS:
        return vf_cos(a);
    case MEG_ELEMWISE_ADD:
        return a + b;
    case MEG_ELEMWISE_SUB:
        return a - b;
    case MEG_ELEMWISE_MUL:
        return a * b;
    case MEG_ELEMWISE_TRUE_DIV:
        return a / b;
    case MEG_ELEMWISE_FLOOR_DIV:
    case MEG_ELEMWISE_MOD:
        return ew_divide(mode, a, b);
    case MEG_ELEMWISE_MIN:
        return ew_min(a, b);
    case MEG_ELEMWISE_MAX:
        return ew_max(a, b);
    case MEG_ELEMWISE_LT:
        return ew_truth(vf_less(a, b));
    case MEG_ELEMWISE_LEQ:
        return ew_truth(vf_less_equal(a, b));
    case MEG_ELEMWISE_EQ:
        return ew_truth(vf_equal(a, b));
    case MEG_ELEMWISE_NEQ:
        return vf_select(vf_equal(a, b), vf_set(0), vf_set(1));
    case MEG_ELEMWISE_LOG_SUM_EXP:
        return ew_max(a, b) + ew_log_sum_excess(a, b);
    case MEG_ELEMWISE_POW:
        return vf_pow(a, b);
    case MEG_ELEMWISE_ATAN2:
        return vf_atan2(a, b);
    case MEG_ELEMWISE_RELU_GRAD:
        return vf_select(vf_less(vf_set(0), a), b, vf_set(0));
    case MEG_ELEMWISE_SIGMOID_GRAD:
        return a * (1.0f - a) * b;
    case MEG_ELEMWISE_TANH_GRAD:
        return vf_fma(-a, a, vf_set(1)) * b;
    case MEG_ELEMWISE_SILU_GRAD:
        return ew_silu_slope(a) * b;
    case MEG_ELEMWISE_GELU_GRAD:
        return ew_gelu_slope(a) * b;
    case MEG_ELEMWISE_ADD_RELU:
        return ew_relu(a + b);
    case MEG_ELEMWISE_MUL_ADD:
        return vf_fma(a, b, c);
    default: /* clip */
        return ew_min(ew_max(a, b), c);
    }
}

#endif
