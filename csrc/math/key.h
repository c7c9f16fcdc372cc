/* The one order: unsigned keys that compare as the values do.
 *
 * Every NaN has the one key above +inf's, and both zeros have one key, so a key does not always
 * give back its value's bits. A descending sort complements the keys and stays stable. */
#ifndef MEG_MATH_KEY_H
#define MEG_MATH_KEY_H

#include "math/inline.h"
#include "megenginelite.h"

/* `sign` is the format's sign bit, and `infinity` the bits of +inf. */
MEG_INLINE uint32_t meg_float_key32(uint32_t bits, uint32_t sign, uint32_t infinity) {
    const uint32_t magnitude = bits & (sign - 1);
    if (magnitude > infinity) return sign + infinity + 1;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

MEG_INLINE uint32_t meg_key_f32(uint32_t bits) {
    return meg_float_key32(bits, 0x80000000u, 0x7F800000u);
}
MEG_INLINE uint32_t meg_key_f16(uint16_t bits) { return meg_float_key32(bits, 0x8000, 0x7C00); }
MEG_INLINE uint32_t meg_key_bf16(uint16_t bits) { return meg_float_key32(bits, 0x8000, 0x7F80); }

MEG_INLINE uint64_t meg_key_f64(uint64_t bits) {
    const uint64_t sign = 0x8000000000000000u, infinity = 0x7FF0000000000000u;
    const uint64_t magnitude = bits & (sign - 1);
    if (magnitude > infinity) return sign + infinity + 1;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

/* The key, as wide as the type, of a float or integer given as its zero-extended bits. */
MEG_INLINE uint64_t meg_key(meg_dtype dtype, uint64_t bits) {
    switch (dtype) {
    case MEG_DTYPE_F32:
        return meg_key_f32((uint32_t)bits);
    case MEG_DTYPE_F16:
        return meg_key_f16((uint16_t)bits);
    case MEG_DTYPE_BF16:
        return meg_key_bf16((uint16_t)bits);
    case MEG_DTYPE_F64:
        return meg_key_f64(bits);
    case MEG_DTYPE_I8:
        return bits ^ 0x80u;
    case MEG_DTYPE_I16:
        return bits ^ 0x8000u;
    case MEG_DTYPE_I32:
        return bits ^ 0x80000000u;
    case MEG_DTYPE_I64:
        return bits ^ 0x8000000000000000u;
    default:
        return bits;
    }
}

#endif
