/* What lets one header serve both C and CUDA code. */
#ifndef MEG_MATH_INLINE_H
#define MEG_MATH_INLINE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define MEG_INLINE static __host__ __device__ __forceinline__
#else
#define MEG_INLINE static inline __attribute__((always_inline))
#endif

MEG_INLINE uint32_t meg_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

MEG_INLINE float meg_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

MEG_INLINE int64_t meg_min(int64_t a, int64_t b) { return a < b ? a : b; }
MEG_INLINE int64_t meg_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. */
MEG_INLINE int64_t meg_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

/* The offset of the point with a row-major number, in `rank` dimensions, at least 1. */
MEG_INLINE int64_t meg_strided_offset(int rank, const int64_t *extent, const int64_t *stride,
                                      int64_t point) {
    int64_t offset = 0;
    for (int d = rank - 1; d > 0; d--) {
        const int64_t outer = point / extent[d];
        offset += (point - outer * extent[d]) * stride[d];
        point = outer;
    }
    return offset + point * stride[0];
}

#endif
