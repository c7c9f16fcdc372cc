/* f16 and bf16 in integer arithmetic. Narrowing rounds to nearest even and keeps NaN. */
#ifndef MEG_MATH_HALF_H
#define MEG_MATH_HALF_H

#include "math/inline.h"

MEG_INLINE float meg_bf16_to_f32(uint16_t half) { return meg_f32_from_bits((uint32_t)half << 16); }

MEG_INLINE uint16_t meg_f32_to_bf16(float value) {
    const uint32_t bits = meg_f32_bits(value);
    if (value != value) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

MEG_INLINE float meg_f16_to_f32(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    const uint32_t magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00) return meg_f32_from_bits(sign | 0x7F800000 | magnitude << 13);
    if (magnitude >= 0x400) return meg_f32_from_bits(sign | ((magnitude << 13) + 0x38000000));
    return meg_f32_from_bits(sign | meg_f32_bits((float)magnitude * 0x1p-24f));
}

MEG_INLINE uint16_t meg_f32_to_f16(float value) {
    const uint32_t sign = meg_f32_bits(value) >> 16 & 0x8000;
    const uint32_t magnitude = meg_f32_bits(value) & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) return (uint16_t)(sign | 0x7E00);
    if (magnitude >= 0x47800000) return (uint16_t)(sign | 0x7C00);
    if (magnitude >= 0x38800000)
        return (uint16_t)(sign | (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13);
    /* Floats in [0.5, 1) are spaced like f16's subnormals, so this addition does the rounding. */
    return (uint16_t)(sign | (meg_f32_bits(meg_f32_from_bits(magnitude) + 0.5f) - 0x3F000000));
}

#endif
