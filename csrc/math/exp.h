/* exp and log in f32, from additions and FMAs alone, so that every processor gives the same bits.
 * Vector kernels repeat these steps with these constants. */
#ifndef MEG_MATH_EXP_H
#define MEG_MATH_EXP_H

#include <math.h>

#include "math/inline.h"

#define MEG_LOG2E 0x1.715476p+0f
#define MEG_LN2 0x1.62e430p-1f

/* Adding this rounds a float below 2^22 to an integer, which then stands in the low bits. */
#define MEG_ROUND_MAGIC 0x1.8p23f

/* 2^f = 1 + C1 f + ... + C5 f^5 on [-1/2, 1/2]: minimax, with a relative error of 0.77 * 2^-23. */
#define MEG_EXP2_C1 0x1.62e42ap-1f
#define MEG_EXP2_C2 0x1.ebf9bcp-3f
#define MEG_EXP2_C3 0x1.c6b754p-5f
#define MEG_EXP2_C4 0x1.3ceab4p-7f
#define MEG_EXP2_C5 0x1.5bb9e8p-10f

/* unit * exp(x), for a power of two `unit` and a result that is a normal number. The unit scales
 * the coefficients, so it costs nothing. One FMA reduces the argument: LOG2E's own rounding then
 * adds 0.11 |x| * 2^-23 to the relative error. */
MEG_INLINE float meg_exp_times(float x, float unit) {
    const float shifted = fmaf(x, MEG_LOG2E, MEG_ROUND_MAGIC);
    const float f = fmaf(x, MEG_LOG2E, MEG_ROUND_MAGIC - shifted);
    float p = MEG_EXP2_C5 * unit;
    p = fmaf(p, f, MEG_EXP2_C4 * unit);
    p = fmaf(p, f, MEG_EXP2_C3 * unit);
    p = fmaf(p, f, MEG_EXP2_C2 * unit);
    p = fmaf(p, f, MEG_EXP2_C1 * unit);
    p = fmaf(p, f, unit);
    return meg_f32_from_bits(meg_f32_bits(p) + (meg_f32_bits(shifted) << 23));
}

/* log(1 + t) = t + t^2 (C2 + ... + C9 t^7) for 1 + t in [sqrt 1/2, sqrt 2]: minimax, with a
 * relative error of 0.25 * 2^-23. */
#define MEG_LOG_C2 (-0x1.fffffap-2f)
#define MEG_LOG_C3 0x1.5556f4p-2f
#define MEG_LOG_C4 (-0x1.00049ap-2f)
#define MEG_LOG_C5 0x1.98d2c0p-3f
#define MEG_LOG_C6 (-0x1.535d32p-3f)
#define MEG_LOG_C7 0x1.31852ep-3f
#define MEG_LOG_C8 (-0x1.250490p-3f)
#define MEG_LOG_C9 0x1.65c72cp-4f
#define MEG_SQRT_HALF_BITS 0x3F3504F3u

/* log(x) for a positive normal x. */
MEG_INLINE float meg_log(float x) {
    const int32_t exponent = (int32_t)(meg_f32_bits(x) - MEG_SQRT_HALF_BITS) >> 23;
    const float t = meg_f32_from_bits(meg_f32_bits(x) - ((uint32_t)exponent << 23)) - 1.0f;
    float p = MEG_LOG_C9;
    p = fmaf(p, t, MEG_LOG_C8);
    p = fmaf(p, t, MEG_LOG_C7);
    p = fmaf(p, t, MEG_LOG_C6);
    p = fmaf(p, t, MEG_LOG_C5);
    p = fmaf(p, t, MEG_LOG_C4);
    p = fmaf(p, t, MEG_LOG_C3);
    p = fmaf(p, t, MEG_LOG_C2);
    return fmaf((float)exponent, MEG_LN2, fmaf(p, t * t, t));
}

#endif
