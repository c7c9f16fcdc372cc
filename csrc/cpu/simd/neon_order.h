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

MEG_INLINE void ord_transpose(ord_vec *v) {
    const ord_vec a = vzip1q_u32(v[0], v[2]), b = vzip2q_u32(v[0], v[2]);
    const ord_vec c = vzip1q_u32(v[1], v[3]), d = vzip2q_u32(v[1], v[3]);
    v[0] = vzip1q_u32(a, c);
    v[1] = vzip2q_u32(a, c);
    v[2] = vzip1q_u32(b, d);
    v[3] = vzip2q_u32(b, d);
}

MEG_INLINE uint32_t ord_below(ord_vec a, ord_vec b) {
    const ord_vec bits = {1, 2, 4, 8};
    return vaddvq_u32(vcltq_u32(a, b) & bits);
}

MEG_INLINE ord_vec ord_evens(ord_vec a, ord_vec b) { return vuzp1q_u32(a, b); }

#endif
