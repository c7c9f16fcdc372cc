/* The modes whose bits are left open, on vectors: sin, cos, pow and atan2. Rare arguments go to the
 * platform's f64 functions lane by lane, so a result never depends on its neighbours. */
#ifndef MEG_CPU_KERNELS_ELEMWISE_OPEN_H
#define MEG_CPU_KERNELS_ELEMWISE_OPEN_H

#include "math/elemwise_f64.h"
#include "math/functions.h"

__attribute__((cold, noinline)) static vf32 lanes_by_f64(vf32 usual, vf32 chosen,
                                                         meg_elemwise_mode mode, vf32 a, vf32 b) {
    for (int i = 0; i < LANES; i++)
        if (chosen[i] != 0) usual[i] = (float)meg_elemwise_f64(mode, a[i], b[i], 0);
    return usual;
}

MEG_INLINE vf32 vf_or_by_f64(vf32 usual, vmask rare, meg_elemwise_mode mode, vf32 a, vf32 b) {
    if (!vm_any(rare)) return usual;
    return lanes_by_f64(usual, vf_select(rare, vf_set(1), vf_set(0)), mode, a, b);
}

/* sin or cos: plus or minus sin(r), where |x| = r + k pi for a whole k, or for cos, half an odd
 * one. The polynomial's relative error is 0.06 * 2^-23. */
MEG_INLINE vf32 vf_wave(meg_elemwise_mode mode, vf32 x) {
    const float c[] = {0x1.5da7f2p-19f, -0x1.9f6f20p-13f, 0x1.110ed4p-7f, -0x1.55554cp-3f};
    const float pi[] = {0x1.921fb6p+1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f};
    const bool cosine = mode == MEG_ELEMWISE_COS;
    const vf32 a = vf_abs(x), per_pi = vf_set((float)M_1_PI), magic = vf_set(MEG_ROUND_MAGIC);
    const vf32 shifted =
        cosine ? vf_fma(a, per_pi, vf_set(0.5f)) + magic : vf_fma(a, per_pi, magic);
    const vf32 k = shifted - magic - (cosine ? 0.5f : 0.0f);
    vf32 r = a;
    UNROLLED
    for (int i = 0; i < 3; i++)
        r = vf_fma(k, vf_set(-pi[i]), r);
    const vf32 square = r * r, sine = vf_fma(r * square, EW_POLYNOMIAL(square, c), r);
    const vu32 sign = (vu32)shifted << 31 ^ (vu32)a ^ (vu32)(cosine ? a : x);
    return vf_or_by_f64((vf32)((vu32)sine ^ sign), vf_less(vf_set(0x1p17f), a), mode, x, x);
}

MEG_INLINE vf32 vf_sin(vf32 x) { return vf_wave(MEG_ELEMWISE_SIN, x); }
MEG_INLINE vf32 vf_cos(vf32 x) { return vf_wave(MEG_ELEMWISE_COS, x); }

/* log(x) to about 29 bits, as the result plus `*low`, for a positive finite x. With m the mantissa
 * and s = (m - 1) / (m + 1), log(m) = 2 (s + s^3 / 3 + s^5 / 5 + ...). */
MEG_INLINE vf32 vf_long_log(vf32 x, vf32 *low) {
    const float c[] = {2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    const ew_parts parts = ew_split(x);
    const vf32 top = parts.mantissa - 1, bottom = parts.mantissa + 1, inverse = 1 / bottom;
    const vf32 s = top * inverse, square = s * s;
    const vf32 s_low = vf_fma(-s, parts.mantissa - (bottom - 1), vf_fma(-s, bottom, top)) * inverse;
    const vf32 whole = parts.exponent * EW_LN2_HIGH, head = whole + 2 * s;
    const vf32 lost = vf_fma(parts.exponent, vf_set(EW_LN2_LOW), whole - head + 2 * s);
    const vf32 tail =
        vf_fma(s * square, EW_POLYNOMIAL(square, c), vf_fma(2 * s_low, square + 1, lost));
    const vf32 sum = head + tail;
    *low = head - sum + tail;
    return sum;
}

MEG_INLINE vf32 vf_pow(vf32 a, vf32 b) {
    vf32 log_low;
    const vf32 logarithm = ew_log_limits(vf_abs(a), vf_long_log(vf_abs(a), &log_low));
    const vf32 exponent = b * logarithm, low = vf_fma(b, log_low, vf_fms(b, logarithm, exponent));
    const vf32 size =
        ew_exp_of_sum(exponent, vf_select(vf_less(vf_abs(exponent), vf_set(128)), low, vf_set(0)));
    /* The sum is NaN for -inf, the only negative base with fractional powers. */
    const vf32 fractional = vf_select(ew_is_negative(a + a * 0), vf_set(NAN), size);
    const vf32 half = b * 0.5f;
    const vf32 whole = vf_select(vf_equal(vf_rint(half), half), size, ew_copysign(size, a));
    return vf_or_by_f64(vf_select(vf_equal(vf_rint(b), b), whole, fractional), vf_is_nan(exponent),
                        MEG_ELEMWISE_POW, a, b);
}

/* The polynomial serves the first octant, with a relative error of 0.15 * 2^-23. */
MEG_INLINE vf32 vf_atan2(vf32 y, vf32 x) {
    const float c[] = {0x1.7ec704p-9f, -0x1.0c262ap-6f, 0x1.61f8bcp-5f, -0x1.355464p-4f,
                       0x1.b4dffep-4f, -0x1.230ab2p-3f, 0x1.9978eep-3f, -0x1.5554dcp-2f};
    const vmask steep = vf_less(vf_abs(x), vf_abs(y));
    const vf32 larger = vf_abs(vf_select(steep, y, x));
    const vf32 slope =
        vf_abs(vf_select(steep, x, y)) / vf_select(vf_equal(larger, vf_set(0)), vf_set(1), larger);
    const vf32 square = slope * slope;
    vf32 angle = vf_fma(slope * square, EW_POLYNOMIAL(square, c), slope);
    angle = vf_select(steep, (float)M_PI_2 - angle, angle);
    angle = vf_select(ew_is_negative(ew_copysign(vf_set(1), x)), (float)M_PI - angle, angle);
    return vf_or_by_f64(ew_copysign(angle, y), vf_is_nan(slope), MEG_ELEMWISE_ATAN2, y, x);
}

#endif
