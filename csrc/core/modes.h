/* The list of elemwise modes. */
#ifndef MEG_CORE_MODES_H
#define MEG_CORE_MODES_H

#include "core/dtype.h"

/* X(enumerator's suffix, name, inputs, the MEG_KIND_ set that it takes, whether it gives bool) */
#define MEG_ELEMWISE_MODES(X)                                                                      \
    X(NEGATE, "negate", 1, NUMBER, false)                                                          \
    X(ABS, "abs", 1, NUMBER, false)                                                                \
    X(SIGN, "sign", 1, NUMBER, false)                                                              \
    X(SQUARE, "square", 1, NUMBER, false)                                                          \
    X(SQRT, "sqrt", 1, FLOAT, false)                                                               \
    X(RSQRT, "rsqrt", 1, FLOAT, false)                                                             \
    X(CEIL, "ceil", 1, FLOAT, false)                                                               \
    X(FLOOR, "floor", 1, FLOAT, false)                                                             \
    X(ROUND, "round", 1, FLOAT, false)                                                             \
    X(RELU, "relu", 1, NUMBER, false)                                                              \
    X(H_SWISH, "h_swish", 1, FLOAT, false)                                                         \
    X(EXP, "exp", 1, FLOAT, false)                                                                 \
    X(LOG, "log", 1, FLOAT, false)                                                                 \
    X(TANH, "tanh", 1, FLOAT, false)                                                               \
    X(SIGMOID, "sigmoid", 1, FLOAT, false)                                                         \
    X(SILU, "silu", 1, FLOAT, false)                                                               \
    X(GELU, "gelu", 1, FLOAT, false)                                                               \
    X(ERF, "erf", 1, FLOAT, false)                                                                 \
    X(NOT, "not", 1, LOGICAL, false)                                                               \
    X(ISNAN, "isnan", 1, FLOAT, true)                                                              \
    X(ISINF, "isinf", 1, FLOAT, true)                                                              \
    X(EXPM1, "expm1", 1, FLOAT, false)                                                             \
    X(LOG1P, "log1p", 1, FLOAT, false)                                                             \
    X(SIN, "sin", 1, FLOAT, false)                                                                 \
    X(COS, "cos", 1, FLOAT, false)                                                                 \
    X(ADD, "add", 2, NUMBER, false)                                                                \
    X(SUB, "sub", 2, NUMBER, false)                                                                \
    X(MUL, "mul", 2, NUMBER, false)                                                                \
    X(TRUE_DIV, "true_div", 2, FLOAT, false)                                                       \
    X(FLOOR_DIV, "floor_div", 2, NUMBER, false)                                                    \
    X(MOD, "mod", 2, NUMBER, false)                                                                \
    X(MIN, "min", 2, ORDERED, false)                                                               \
    X(MAX, "max", 2, ORDERED, false)                                                               \
    X(LT, "lt", 2, ORDERED, true)                                                                  \
    X(LEQ, "leq", 2, ORDERED, true)                                                                \
    X(EQ, "eq", 2, ORDERED, true)                                                                  \
    X(NEQ, "neq", 2, ORDERED, true)                                                                \
    X(AND, "and", 2, LOGICAL, false)                                                               \
    X(OR, "or", 2, LOGICAL, false)                                                                 \
    X(XOR, "xor", 2, LOGICAL, false)                                                               \
    X(SHL, "shl", 2, INTEGER, false)                                                               \
    X(SHR, "shr", 2, INTEGER, false)                                                               \
    X(LOG_SUM_EXP, "log_sum_exp", 2, FLOAT, false)                                                 \
    X(POW, "pow", 2, FLOAT, false)                                                                 \
    X(ATAN2, "atan2", 2, FLOAT, false)                                                             \
    X(RELU_GRAD, "relu_grad", 2, FLOAT, false)                                                     \
    X(SIGMOID_GRAD, "sigmoid_grad", 2, FLOAT, false)                                               \
    X(TANH_GRAD, "tanh_grad", 2, FLOAT, false)                                                     \
    X(SILU_GRAD, "silu_grad", 2, FLOAT, false)                                                     \
    X(GELU_GRAD, "gelu_grad", 2, FLOAT, false)                                                     \
    X(ADD_RELU, "add_relu", 2, NUMBER, false)                                                      \
    X(MUL_ADD, "mul_add", 3, NUMBER, false)                                                        \
    X(WHERE, "where", 3, ANY, false)                                                               \
    X(CLIP, "clip", 3, NUMBER, false)

enum { MEG_ELEMWISE_END = MEG_ELEMWISE_CLIP + 1 };

typedef struct meg_mode_info {
    const char *name;
    int inputs;
    int kinds;
    bool gives_bool;
} meg_mode_info;

/* NULL for an unknown mode. */
const meg_mode_info *meg_elemwise_info(meg_elemwise_mode mode);

#endif
