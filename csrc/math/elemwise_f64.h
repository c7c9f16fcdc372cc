/* Every float mode in f64. The transcendental ones use the platform's functions. */
#ifndef MEG_MATH_ELEMWISE_F64_H
#define MEG_MATH_ELEMWISE_F64_H

#include "math/cast.h"

/* As ew_min and ew_max, and without branches, so that loops vectorise. */
MEG_INLINE double meg_min_f64(double a, double b) {
    return meg_f64_from_bits(meg_f64_bits(b < a ? b : a) | meg_f64_bits(a < b ? a : b));
}

MEG_INLINE double meg_max_f64(double a, double b) { return -meg_min_f64(-a, -b); }
MEG_INLINE double meg_relu_f64(double x) { return x <= 0 ? 0 : x; }

MEG_INLINE double meg_sigmoid_f64(double x) {
    const double tail = exp(-fabs(x));
    return (x < 0 ? tail : 1) / (1 + tail);
}

MEG_INLINE double meg_normal_cdf_f64(double x) { return erfc(x * -M_SQRT1_2) / 2; }

/* x * gate, in which a closed gate wins over an infinite x. */
MEG_INLINE double meg_gate_f64(double x, double gate) {
    return gate == 0 ? copysign(0.0, x) : x * gate;
}

MEG_INLINE double meg_h_swish_f64(double x) {
    const double open = x < -3 ? -3 : x;
    return open * ((open > 3 ? 6 : open + 3) / 6);
}

MEG_INLINE double meg_divide_f64(meg_elemwise_mode mode, double a, double b) {
    const double rest = fmod(a, b);
    const bool crosses = rest != 0 && (rest < 0) != (b < 0);
    if (mode == MEG_ELEMWISE_MOD) return copysign(crosses ? rest + b : rest, b);
    return b == 0 ? a / b : copysign(round((a - rest) / b) - crosses, a / b);
}

MEG_INLINE double meg_silu_slope_f64(double x) {
    const double gate = meg_sigmoid_f64(x);
    return gate + meg_gate_f64(x, gate * meg_sigmoid_f64(-x));
}

MEG_INLINE double meg_gelu_slope_f64(double x) {
    return meg_normal_cdf_f64(x) + meg_gate_f64(x, exp(x * x / -2) / sqrt(2 * M_PI));
}

MEG_INLINE double meg_elemwise_f64(meg_elemwise_mode mode, double a, double b, double c) {
    switch (mode) {
    case MEG_ELEMWISE_NEGATE:
        return -a;
    case MEG_ELEMWISE_ABS:
        return fabs(a);
    case MEG_ELEMWISE_SIGN:
        return fabs(a) > 0 ? copysign(1.0, a) : a;
    case MEG_ELEMWISE_SQUARE:
        return a * a;
    case MEG_ELEMWISE_SQRT:
        return sqrt(a);
    case MEG_ELEMWISE_RSQRT:
        return 1 / sqrt(a);
    case MEG_ELEMWISE_CEIL:
        return ceil(a);
    case MEG_ELEMWISE_FLOOR:
        return floor(a);
    case MEG_ELEMWISE_ROUND:
        return rint(a);
    case MEG_ELEMWISE_RELU:
        return meg_relu_f64(a);
    case MEG_ELEMWISE_H_SWISH:
        return meg_h_swish_f64(a);
    case MEG_ELEMWISE_EXP:
        return exp(a);
    case MEG_ELEMWISE_LOG:
        return log(a);
    case MEG_ELEMWISE_TANH:
        return tanh(a);
    case MEG_ELEMWISE_SIGMOID:
        return meg_sigmoid_f64(a);
    case MEG_ELEMWISE_SILU:
        return meg_gate_f64(a, meg_sigmoid_f64(a));
    case MEG_ELEMWISE_GELU:
        return meg_gate_f64(a, meg_normal_cdf_f64(a));
    case MEG_ELEMWISE_ERF:
        return erf(a);
    case MEG_ELEMWISE_ISNAN:
        return a != a;
    case MEG_ELEMWISE_ISINF:
        return fabs(a) == INFINITY;
    case MEG_ELEMWISE_EXPM1:
        return expm1(a);
    case MEG_ELEMWISE_LOG1P:
        return log1p(a);
    case MEG_ELEMWISE_SIN:
        return sin(a);
    case MEG_ELEMWISE_COS:
        return cos(a);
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
        return meg_divide_f64(mode, a, b);
    case MEG_ELEMWISE_MIN:
        return meg_min_f64(a, b);
    case MEG_ELEMWISE_MAX:
        return meg_max_f64(a, b);
    case MEG_ELEMWISE_LT:
        return a < b;
    case MEG_ELEMWISE_LEQ:
        return a <= b;
    case MEG_ELEMWISE_EQ:
        return a == b;
    case MEG_ELEMWISE_NEQ:
        return a != b;
    case MEG_ELEMWISE_LOG_SUM_EXP:
        return a == b ? a + M_LN2 : meg_max_f64(a, b) + log1p(exp(-fabs(a - b)));
    case MEG_ELEMWISE_POW:
        return pow(a, b);
    case MEG_ELEMWISE_ATAN2:
        return atan2(a, b);
    case MEG_ELEMWISE_RELU_GRAD:
        return a > 0 ? b : 0;
    case MEG_ELEMWISE_SIGMOID_GRAD:
        return a * (1 - a) * b;
    case MEG_ELEMWISE_TANH_GRAD:
        return fma(-a, a, 1.0) * b;
    case MEG_ELEMWISE_SILU_GRAD:
        return meg_silu_slope_f64(a) * b;
    case MEG_ELEMWISE_GELU_GRAD:
        return meg_gelu_slope_f64(a) * b;
    case MEG_ELEMWISE_ADD_RELU:
        return meg_relu_f64(a + b);
    case MEG_ELEMWISE_MUL_ADD:
        return fma(a, b, c);
    default: /* clip */
        return meg_min_f64(meg_max_f64(a, b), c);
    }
}

#endif
