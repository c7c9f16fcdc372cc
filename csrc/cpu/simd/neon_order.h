/* The ordering vocabulary for NEON. portable_order.h documents it. */
#ifndef MEG_CPU_SIMD_NEON_ORDER_H
#define MEG_CPU_SIMD_NEON_ORDER_H

#include <arm_neon.h>

#include "math/inline.h"

enum { ORD_LANES = 4, ORD_HELD = 16 };

typedef uint32x4_t ord_vec;

MEG_INLINE ord_vec ord_min(ord_vec a, ord_vec b) { return vminq_u32(a, b); }
MEG_INLINE ord_vec ord_max(ord_vec a, ord_vec b) { return vmaxq_u32(a, b); }

MEG_INLINE void ord_exchange(ord_vec *low, ord_vec *high) {
    const ord_vec a = *low, b = *high;
    *low = ord_min(a, b);
    *high = ord_max(a, b);
}

MEG_INLINE ord_vec ord_min_or_max(ord_vec a, ord_vec b, int bit) {
    const ord_vec lanes = {0, 1, 2, 3};
    return vbslq_u32((ord_vec)((lanes & (uint32_t)bit) != 0), ord_max(a, b), ord_min(a, b));
}

MEG_INLINE ord_vec ord_swap(ord_vec v, int bits) {
    if (bits & 1) v = vrev64q_u32(v);
    return bits & 2 ? vextq_u32(v, v, 2) : v;
}

MEG_INLINE void ord_transpose(ord_vec *v) { vf_transpose_quads((vf32 *)v); }

MEG_INLINE uint32_t ord_below(ord_vec a, ord_vec b) {
    const ord_vec bits = {1, 2, 4, 8};
    return vaddvq_u32(vcltq_u32(a, b) & bits);
}

MEG_INLINE ord_vec ord_evens(ord_vec a, ord_vec b) { return vuzp1q_u32(a, b); }

#include "cpu/simd/vocabulary_sized.h"

MEG_INLINE ord_vec sized_min(int size, ord_vec a, ord_vec b) {
    if (size == 1) return (ord_vec)vminq_s8((int8x16_t)a, (int8x16_t)b);
    if (size == 2) return (ord_vec)vminq_s16((int16x8_t)a, (int16x8_t)b);
    if (size == 4) return (ord_vec)vminq_s32((int32x4_t)a, (int32x4_t)b);
    return vbslq_u32(sized_less(8, a, b), a, b);
}

MEG_INLINE uint64_t sized_less_bits(int size, ord_vec a, ord_vec b) {
    const ord_vec less = sized_less(size, a, b);
    if (size == 8) return vaddvq_u64((uint64x2_t)less & (uint64x2_t){1, 2});
    if (size == 4) return vaddvq_u32(less & (ord_vec){1, 2, 4, 8});
    if (size == 2) return vaddvq_u16((uint16x8_t)less & (uint16x8_t){1, 2, 4, 8, 16, 32, 64, 128});
    const uint8x16_t bits = (uint8x16_t)((uint64x2_t)less & 0x8040201008040201u);
    return vaddvq_u16((uint16x8_t)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
}

MEG_INLINE ord_vec sized_load_bytes(int size, const uint8_t *from) {
    if (size == 1) return (ord_vec)vld1q_u8(from);
    uint64_t bytes = 0;
    memcpy(&bytes, from, (size_t)sized_lanes(size));
    const uint16x8_t halves = vmovl_u8(vcreate_u8(bytes));
    if (size == 2) return (ord_vec)halves;
    const ord_vec words = vmovl_u16(vget_low_u16(halves));
    return size == 4 ? words : (ord_vec)vmovl_u32(vget_low_u32(words));
}

#endif
