/* The byte vocabulary for AVX2 and AVX-512. portable_bytes.h documents it. */
#ifndef MEG_CPU_SIMD_X86_BYTES_H
#define MEG_CPU_SIMD_X86_BYTES_H

#include <immintrin.h>

#include "math/inline.h"

typedef __m128i vbytes;

MEG_INLINE vbytes vb_look_up(vbytes v, vbytes index) { return _mm_shuffle_epi8(v, index); }

MEG_INLINE vbytes vb_zip(int size, bool high, vbytes a, vbytes b) {
    if (size == 1) return high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    if (size == 2) return high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    if (size == 4) return high ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    return high ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
}

#endif
