/* Elemwise, as its definitions read: floats in double precision, integers in 64 bits. */
#include "naive/naive.h"

static double sigmoid(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
static double normal_cdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }

/* x * gate, taking the limit where an infinite x has closed the gate. */
static double gated(double x, double gate) {
    return isinf(x) && gate == 0 ? copysign(0, x) : x * gate;
}

/* It has the divisor's sign. */
static double floor_remainder(double a, double b) {
    const double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floor_quotient(double a, double b) {
    if (b == 0) return a / b;
    const double rest = fmod(a, b);
    const double whole = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(0, a / b) : whole;
}

static double on_floats(meg_elemwise_mode mode, bool wide, double a, double b, double c) {
    switch (mode) {
    case MEG_ELEMWISE_NEGATE:
        return -a;
    case MEG_ELEMWISE_ABS:
        return fabs(a);
    case MEG_ELEMWISE_SIGN:
        return a > 0 ? 1 : a < 0 ? -1 : a;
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
        return meg_naive_extreme(a, 0, true);
    case MEG_ELEMWISE_H_SWISH:
        return a >= 3 ? a : gated(a, fmax(a + 3, 0) / 6);
    case MEG_ELEMWISE_EXP:
        return exp(a);
    case MEG_ELEMWISE_LOG:
        return log(a);
    case MEG_ELEMWISE_TANH:
        return tanh(a);
    case MEG_ELEMWISE_SIGMOID:
        return sigmoid(a);
    case MEG_ELEMWISE_SILU:
        return gated(a, sigmoid(a));
    case MEG_ELEMWISE_GELU:
        return gated(a, normal_cdf(a));
    case MEG_ELEMWISE_ERF:
        return erf(a);
    case MEG_ELEMWISE_ISNAN:
        return isnan(a) != 0;
    case MEG_ELEMWISE_ISINF:
        return isinf(a) != 0;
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
        return floor_quotient(a, b);
    case MEG_ELEMWISE_MOD:
        return floor_remainder(a, b);
    case MEG_ELEMWISE_MIN:
        return meg_naive_extreme(a, b, false);
    case MEG_ELEMWISE_MAX:
        return meg_naive_extreme(a, b, true);
    case MEG_ELEMWISE_LT:
        return a < b;
    case MEG_ELEMWISE_LEQ:
        return a <= b;
    case MEG_ELEMWISE_EQ:
        return a == b;
    case MEG_ELEMWISE_NEQ:
        return a != b;
    case MEG_ELEMWISE_LOG_SUM_EXP:
        return a == b ? a + M_LN2 : meg_naive_extreme(a, b, true) + log1p(exp(-fabs(a - b)));
    case MEG_ELEMWISE_POW:
        return pow(a, b);
    case MEG_ELEMWISE_ATAN2:
        return atan2(a, b);
    case MEG_ELEMWISE_RELU_GRAD:
        return a > 0 ? b : 0;
    case MEG_ELEMWISE_SIGMOID_GRAD:
        return a * (1 - a) * b;
    case MEG_ELEMWISE_TANH_GRAD:
        return fma(-a, a, 1) * b;
    case MEG_ELEMWISE_SILU_GRAD:
        return (sigmoid(a) + gated(a, sigmoid(a) * sigmoid(-a))) * b;
    case MEG_ELEMWISE_GELU_GRAD:
        return (normal_cdf(a) + gated(a, exp(-a * a / 2) / sqrt(2 * M_PI))) * b;
    case MEG_ELEMWISE_ADD_RELU:
        return meg_naive_extreme(a + b, 0, true);
    case MEG_ELEMWISE_MUL_ADD:
        return wide ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    default: /* clip */
        return meg_naive_extreme(meg_naive_extreme(a, b, true), c, false);
    }
}

static bool less(meg_dtype dtype, uint64_t a, uint64_t b) {
    return meg_is_signed(dtype) ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t integer_quotient(meg_dtype dtype, uint64_t a, uint64_t b) {
    if (b == 0) return 0;
    const bool a_negative = less(dtype, a, 0), b_negative = less(dtype, b, 0);
    const uint64_t top = a_negative ? -a : a, bottom = b_negative ? -b : b;
    return a_negative == b_negative ? top / bottom : -(top / bottom + (top % bottom != 0));
}

static uint64_t on_integers(meg_elemwise_mode mode, meg_dtype dtype, uint64_t a, uint64_t b,
                            uint64_t c) {
    switch (mode) {
    case MEG_ELEMWISE_NEGATE:
        return -a;
    case MEG_ELEMWISE_ABS:
        return less(dtype, a, 0) ? -a : a;
    case MEG_ELEMWISE_SIGN:
        return less(dtype, a, 0) ? UINT64_MAX : a != 0;
    case MEG_ELEMWISE_SQUARE:
        return a * a;
    case MEG_ELEMWISE_RELU:
        return less(dtype, a, 0) ? 0 : a;
    case MEG_ELEMWISE_NOT:
        return dtype == MEG_DTYPE_BOOL ? !a : ~a;
    case MEG_ELEMWISE_ADD:
        return a + b;
    case MEG_ELEMWISE_SUB:
        return a - b;
    case MEG_ELEMWISE_MUL:
        return a * b;
    case MEG_ELEMWISE_FLOOR_DIV:
        return integer_quotient(dtype, a, b);
    case MEG_ELEMWISE_MOD:
        return b ? a - integer_quotient(dtype, a, b) * b : 0;
    case MEG_ELEMWISE_MIN:
        return less(dtype, a, b) ? a : b;
    case MEG_ELEMWISE_MAX:
        return less(dtype, a, b) ? b : a;
    case MEG_ELEMWISE_LT:
        return less(dtype, a, b);
    case MEG_ELEMWISE_LEQ:
        return !less(dtype, b, a);
    case MEG_ELEMWISE_EQ:
        return a == b;
    case MEG_ELEMWISE_NEQ:
        return a != b;
    case MEG_ELEMWISE_AND:
        return a & b;
    case MEG_ELEMWISE_OR:
        return a | b;
    case MEG_ELEMWISE_XOR:
        return a ^ b;
    case MEG_ELEMWISE_SHL:
        return b < 64 ? a << b : 0;
    case MEG_ELEMWISE_SHR:
        return less(dtype, a, 0) ? ~(b < 64 ? ~a >> b : 0) : b < 64 ? a >> b : 0;
    case MEG_ELEMWISE_ADD_RELU:
        return less(dtype, meg_widen(dtype, meg_wrap(dtype, a + b)), 0) ? 0 : a + b;
    case MEG_ELEMWISE_MUL_ADD:
        return a * b + c;
    default: /* clip */
        a = less(dtype, a, b) ? b : a;
        return less(dtype, a, c) ? a : c;
    }
}

static uint64_t apply(meg_elemwise_mode mode, meg_dtype from, meg_dtype to, const uint64_t *in) {
    const meg_format format = meg_plain(from);
    if (mode == MEG_ELEMWISE_WHERE) return in[0] ? in[1] : in[2];
    if (meg_kind_of(from) != MEG_KIND_FLOAT)
        return on_integers(mode, from, meg_widen(from, in[0]), meg_widen(from, in[1]),
                           meg_widen(from, in[2]));
    return meg_encode(meg_plain(to),
                      on_floats(mode, from == MEG_DTYPE_F64, meg_decode(format, in[0]),
                                meg_decode(format, in[1]), meg_decode(format, in[2])));
}

static meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    const meg_grid *grid = &problem->grid;
    const int inputs = grid->operands - 1;
    const meg_dtype from = grid->operand[0].dtype, to = grid->operand[inputs].dtype;
    for (int64_t point = 0; point < grid->count; point++) {
        uint64_t in[MEG_MAX_GRID_OPERANDS] = {0};
        for (int i = 0; i < inputs; i++)
            in[i] = meg_load_bits(meg_size_of(grid->operand[i].dtype),
                                  meg_grid_element(grid, i, point));
        meg_store_bits(meg_size_of(to), meg_grid_element(grid, inputs, point),
                       apply(problem->elemwise.mode, from, to, in));
    }
    return MEG_OK;
}

const meg_tier meg_naive_elemwise = {"loops", meg_naive_plan, run};
