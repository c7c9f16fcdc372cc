/* The bits of cast. An element travels as its bits, zero-extended to 64. With dtypes that are known
 * at compile time, these fold to a few instructions. */
#ifndef MEG_MATH_CAST_H
#define MEG_MATH_CAST_H

#include <math.h>

#include "core/dtype.h"
#include "math/half.h"

MEG_INLINE uint64_t meg_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

MEG_INLINE double meg_f64_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to the neighbour with an odd last bit, after which rounding to 16 bits is as if direct. */
MEG_INLINE float meg_round_to_odd(double value) {
    const float nearest = (float)value;
    if (nearest == value || value != value) return nearest;
    return meg_f32_from_bits((meg_f32_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

/* A stored integer, bool or quantised value, extended by its sign. */
MEG_INLINE uint64_t meg_widen(meg_dtype dtype, uint64_t bits) {
    if (dtype == MEG_DTYPE_BOOL) return bits != 0;
    const uint64_t sign = meg_is_signed(dtype) ? meg_highest(dtype) + 1 : 0;
    return (bits ^ sign) - sign;
}

/* Keeps the bits that the dtype has. */
MEG_INLINE uint64_t meg_wrap(meg_dtype dtype, uint64_t value) {
    return value & UINT64_MAX >> ((64 - 8 * meg_size_of(dtype)) & 63);
}

/* The value of an element. It is exact, but for quantised types and for integers past 2^53. */
MEG_INLINE double meg_decode(meg_format from, uint64_t bits) {
    switch (from.dtype) {
    case MEG_DTYPE_F32:
        return meg_f32_from_bits((uint32_t)bits);
    case MEG_DTYPE_F16:
        return meg_f16_to_f32((uint16_t)bits);
    case MEG_DTYPE_BF16:
        return meg_bf16_to_f32((uint16_t)bits);
    case MEG_DTYPE_F64:
        return meg_f64_from_bits(bits);
    case MEG_DTYPE_U64:
        return (double)bits;
    default:
        break;
    }
    const int64_t stored = (int64_t)meg_widen(from.dtype, bits);
    if (meg_kind_of(from.dtype) != MEG_KIND_QUANTISED) return (double)stored;
    return from.scale * (double)(stored - from.zero_point);
}

MEG_INLINE uint64_t meg_encode(meg_format to, double value) {
    switch (to.dtype) {
    case MEG_DTYPE_F32:
        return meg_f32_bits((float)value);
    case MEG_DTYPE_F16:
        return meg_f32_to_f16(meg_round_to_odd(value));
    case MEG_DTYPE_BF16:
        return meg_f32_to_bf16(meg_round_to_odd(value));
    case MEG_DTYPE_F64:
        return meg_f64_bits(value);
    case MEG_DTYPE_BOOL:
        return value != 0;
    default:
        break;
    }
    if (value != value) value = 0;
    if (meg_kind_of(to.dtype) == MEG_KIND_QUANTISED) value = rint(value / to.scale) + to.zero_point;
    if (value >= (double)meg_highest(to.dtype)) return meg_highest(to.dtype);
    if (value <= (double)meg_lowest(to.dtype))
        return meg_wrap(to.dtype, (uint64_t)meg_lowest(to.dtype));
    return meg_is_signed(to.dtype) ? meg_wrap(to.dtype, (uint64_t)(int64_t)value) : (uint64_t)value;
}

MEG_INLINE uint64_t meg_cast_bits(meg_format from, meg_format to, uint64_t bits) {
    const int from_kind = meg_kind_of(from.dtype), to_kind = meg_kind_of(to.dtype);
    if ((from_kind & MEG_KIND_LOGICAL) && (to_kind & MEG_KIND_INTEGER))
        return meg_wrap(to.dtype, meg_widen(from.dtype, bits));
    if ((from_kind & MEG_KIND_INTEGER) && meg_size_of(from.dtype) == 8 &&
        to_kind == MEG_KIND_FLOAT && to.dtype != MEG_DTYPE_F64) {
        /* Rounding to f64 first could round twice: fold what it would drop into one sticky bit. */
        const bool long_number =
            from.dtype == MEG_DTYPE_U64 ? bits >> 53 : (bits + (UINT64_C(1) << 53)) >> 54;
        if (long_number && (bits & 0x7FF)) bits = (bits & ~UINT64_C(0x7FF)) | 0x800;
    }
    return meg_encode(to, meg_decode(from, bits));
}

MEG_INLINE meg_format meg_plain(meg_dtype dtype) {
    const meg_format format = {dtype, 0, 1};
    return format;
}

/* Memory, by element size. */
MEG_INLINE uint64_t meg_load_bits(int size, const void *from) {
    if (size == 1) return *(const uint8_t *)from;
    if (size == 2) return *(const uint16_t *)from;
    return size == 4 ? *(const uint32_t *)from : *(const uint64_t *)from;
}

MEG_INLINE void meg_store_bits(int size, void *to, uint64_t bits) {
    if (size == 1) *(uint8_t *)to = (uint8_t)bits;
    if (size == 2) *(uint16_t *)to = (uint16_t)bits;
    if (size == 4) *(uint32_t *)to = (uint32_t)bits;
    if (size == 8) *(uint64_t *)to = bits;
}

#endif
