/* The byte vocabulary for NEON. portable_bytes.h documents it. */
#ifndef MEG_CPU_SIMD_NEON_BYTES_H
#define MEG_CPU_SIMD_NEON_BYTES_H

#include <arm_neon.h>

#include "math/inline.h"

typedef uint8x16_t vbytes;

MEG_INLINE vbytes vb_look_up(vbytes v, vbytes index) { return vqtbl1q_u8(v, index); }

MEG_INLINE vbytes vb_zip(int size, bool high, vbytes a, vbytes b) {
    const uint16x8_t a2 = (uint16x8_t)a, b2 = (uint16x8_t)b;
    const uint32x4_t a4 = (uint32x4_t)a, b4 = (uint32x4_t)b;
    const uint64x2_t a8 = (uint64x2_t)a, b8 = (uint64x2_t)b;
    if (size == 1) return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    if (size == 2) return (vbytes)(high ? vzip2q_u16(a2, b2) : vzip1q_u16(a2, b2));
    if (size == 4) return (vbytes)(high ? vzip2q_u32(a4, b4) : vzip1q_u32(a4, b4));
    return (vbytes)(high ? vzip2q_u64(a8, b8) : vzip1q_u64(a8, b8));
}

#endif
