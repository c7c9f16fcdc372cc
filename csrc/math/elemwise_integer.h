/* Every mode on integers and bool. Values are as meg_widen gives them, and the caller wraps the
 * result. Comparisons, shifts and divisions are written as narrow as the dtype allows, which
 * compilers do not find for themselves. */
#ifndef MEG_MATH_ELEMWISE_INTEGER_H
#define MEG_MATH_ELEMWISE_INTEGER_H

#include "math/cast.h"

/* Reads only the dtype's own bits. */
MEG_INLINE bool meg_integer_less(meg_dtype dtype, uint64_t a, uint64_t b) {
    const int size = meg_size_of(dtype);
    const bool is_signed = meg_is_signed(dtype);
    if (size == 1) return is_signed ? (int8_t)a < (int8_t)b : (uint8_t)a < (uint8_t)b;
    if (size == 2) return is_signed ? (int16_t)a < (int16_t)b : (uint16_t)a < (uint16_t)b;
    if (size == 4) return is_signed ? (int32_t)a < (int32_t)b : (uint32_t)a < (uint32_t)b;
    return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

/* Rounds down, for a divisor that is not 0. Where the signs differ, floor(-n / d) is
 * ~((n - 1) / d), so one unsigned division serves, and it cannot trap. */
MEG_INLINE uint64_t meg_integer_quotient(meg_dtype dtype, uint64_t a, uint64_t b) {
    const bool a_negative = meg_integer_less(dtype, a, 0);
    const bool b_negative = meg_integer_less(dtype, b, 0);
    const uint64_t differ = a_negative != b_negative && a != 0;
    const uint64_t top = (a_negative ? -a : a) - differ, bottom = b_negative ? -b : b;
    return (meg_size_of(dtype) == 8 ? top / bottom : (uint32_t)top / (uint32_t)bottom) ^ -differ;
}

MEG_INLINE uint64_t meg_integer_shift(meg_dtype dtype, bool left, uint64_t a, uint64_t b) {
    if (meg_size_of(dtype) == 8) {
        if (!left && meg_is_signed(dtype)) return (uint64_t)((int64_t)a >> (b < 64 ? b : 63));
        return b >= 64 ? 0 : left ? a << b : a >> b;
    }
    const uint32_t value = (uint32_t)a, count = (uint32_t)b;
    if (!left && meg_is_signed(dtype))
        return (uint32_t)((int32_t)value >> (count < 32 ? count : 31));
    return count >= 32 ? 0 : left ? value << count : value >> count;
}

MEG_INLINE uint64_t meg_elemwise_integer(meg_elemwise_mode mode, meg_dtype dtype, uint64_t a,
                                         uint64_t b, uint64_t c) {
    const uint64_t sign = meg_is_signed(dtype) ? (uint64_t)((int64_t)a >> 63) : 0;
    switch (mode) {
    case MEG_ELEMWISE_NEGATE:
        return -a;
    case MEG_ELEMWISE_ABS:
        return (a ^ sign) - sign;
    case MEG_ELEMWISE_SIGN:
        return sign | (a != 0);
    case MEG_ELEMWISE_SQUARE:
        return a * a;
    case MEG_ELEMWISE_RELU:
        return meg_integer_less(dtype, a, 0) ? 0 : a;
    case MEG_ELEMWISE_NOT:
        return dtype == MEG_DTYPE_BOOL ? a ^ 1 : ~a;
    case MEG_ELEMWISE_ADD:
        return a + b;
    case MEG_ELEMWISE_SUB:
        return a - b;
    case MEG_ELEMWISE_MUL:
        return a * b;
    case MEG_ELEMWISE_FLOOR_DIV:
        return b ? meg_integer_quotient(dtype, a, b) : 0;
    case MEG_ELEMWISE_MOD:
        return b ? a - meg_integer_quotient(dtype, a, b) * b : 0;
    case MEG_ELEMWISE_MIN:
        return meg_integer_less(dtype, a, b) ? a : b;
    case MEG_ELEMWISE_MAX:
        return meg_integer_less(dtype, a, b) ? b : a;
    case MEG_ELEMWISE_LT:
        return meg_integer_less(dtype, a, b);
    case MEG_ELEMWISE_LEQ:
        return !meg_integer_less(dtype, b, a);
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
    case MEG_ELEMWISE_SHR:
        return meg_integer_shift(dtype, mode == MEG_ELEMWISE_SHL, a, b);
    case MEG_ELEMWISE_ADD_RELU:
        return meg_integer_less(dtype, a + b, 0) ? 0 : a + b;
    case MEG_ELEMWISE_MUL_ADD:
        return a * b + c;
    default: /* clip */
        a = meg_integer_less(dtype, a, b) ? b : a;
        return meg_integer_less(dtype, a, c) ? a : c;
    }
}

#endif
