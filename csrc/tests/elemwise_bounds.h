/* The errors that docs/elemwise.md allows to f32 results. */
#ifndef MEG_TESTS_ELEMWISE_BOUNDS_H
#define MEG_TESTS_ELEMWISE_BOUNDS_H

#include <float.h>
#include <math.h>

#include "megenginelite.h"

/* The spacing of f32 at a value. It has no upper end, so that errors near overflow compare. */
static inline double elemwise_ulp(double value) {
    return fabs(value) < FLT_MIN ? 0x1p-149 : isfinite(value) ? ldexp(1, ilogb(value) - 23) : 0;
}

/* The ulps allowed; 0 for a correctly rounded mode. */
static inline double elemwise_ulps(meg_elemwise_mode mode) {
    switch (mode) {
    case MEG_ELEMWISE_RSQRT:
    case MEG_ELEMWISE_EXP:
    case MEG_ELEMWISE_LOG:
        return 1.5;
    case MEG_ELEMWISE_EXPM1:
    case MEG_ELEMWISE_LOG1P:
    case MEG_ELEMWISE_TANH_GRAD:
    case MEG_ELEMWISE_ERF:
        return 2;
    case MEG_ELEMWISE_H_SWISH:
    case MEG_ELEMWISE_TANH:
    case MEG_ELEMWISE_SIGMOID:
    case MEG_ELEMWISE_SIGMOID_GRAD:
    case MEG_ELEMWISE_SIN:
    case MEG_ELEMWISE_COS:
    case MEG_ELEMWISE_LOG_SUM_EXP:
        return 3;
    case MEG_ELEMWISE_SILU:
    case MEG_ELEMWISE_POW:
    case MEG_ELEMWISE_ATAN2:
        return 4;
    case MEG_ELEMWISE_SILU_GRAD:
    case MEG_ELEMWISE_GELU_GRAD:
        return 8;
    case MEG_ELEMWISE_GELU:
        return 9;
    default:
        return 0;
    }
}

/* What counts as one ulp of a result. It is the result's own, except where terms may cancel, and
 * where a factor is rounded before it meets dy. */
static inline double elemwise_error_unit(meg_elemwise_mode mode, double a, double b, double want) {
    const double own = elemwise_ulp(want);
    switch (mode) {
    case MEG_ELEMWISE_LOG_SUM_EXP: {
        const double distance = fmin(a == b ? 0 : fabs(a - b), 200);
        return fmax(own, (1 + distance / 2) * elemwise_ulp(log1p(exp(-distance))));
    }
    case MEG_ELEMWISE_SIGMOID_GRAD:
    case MEG_ELEMWISE_TANH_GRAD:
        return isfinite(a) && a * a > FLT_MAX ? INFINITY : own;
    case MEG_ELEMWISE_SILU_GRAD:
    case MEG_ELEMWISE_GELU_GRAD: {
        /* The slope passes through 0 between -2 and 0, and underflows far below. */
        const double least = a > -2 && a < 0 ? 0x1p-25 : 0x1p-149;
        return fmax(own, least * fabs(b));
    }
    default:
        return own;
    }
}

/* The absolute error allowed to an f32 result whose true value is `want`. If it is infinite, any
 * result is allowed, NaN too: a factor has left f32's range. */
static inline double elemwise_error_bound(meg_elemwise_mode mode, double a, double b, double c,
                                          double want) {
    return elemwise_ulps(mode) * elemwise_error_unit(mode, a, b, want);
}

#endif
