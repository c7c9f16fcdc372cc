/* The vocabulary that rearranges bytes, in plain C. It works on 16 at a time, the most that AVX2
 * shuffles freely, which is enough to keep up with the caches. */
#ifndef MEG_CPU_SIMD_PORTABLE_BYTES_H
#define MEG_CPU_SIMD_PORTABLE_BYTES_H

#include "math/inline.h"

typedef uint8_t vbytes __attribute__((vector_size(16)));

/* Byte i is v[index[i]], or 0 if index[i] is 255. No other index is above 15. */
MEG_INLINE vbytes vb_look_up(vbytes v, vbytes index) {
    vbytes found = {0};
    for (int i = 0; i < 16; i++)
        found[i] = v[index[i] & 15];
    return found & (vbytes)(index < 16);
}

/* Alternates the items, of 1, 2, 4 or 8 bytes, of one half of `a` and the same half of `b`. */
MEG_INLINE vbytes vb_zip(int size, bool high, vbytes a, vbytes b) {
    vbytes source = {0};
    for (int i = 0; i < 16; i++)
        source[i] = 8 * high + i / (2 * size) * size + i % size + i / size % 2 * 16;
#ifdef __clang__
    vbytes zipped = {0};
    for (int i = 0; i < 16; i++)
        zipped[i] = source[i] < 16 ? a[source[i]] : b[source[i] - 16];
    return zipped;
#else
    return __builtin_shuffle(a, b, source);
#endif
}

#endif
