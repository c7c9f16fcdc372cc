/* The order of math/sum.h for a stream of vectors.
 *
 * Across rows each lane is a sum of its own, and subtrees are joined by a plain addition. Along a
 * row, vf_add_pairs joins two vectors into one that holds the tree's next level, still in order. */
#ifndef MEG_CPU_KERNELS_SUM_H
#define MEG_CPU_KERNELS_SUM_H

#include "math/inline.h"

/* Vectors are added eight at a time, which makes the branches on the count cheap. */
enum { SUM_GROUP = 8 };

/* Only `count` needs to start at 0. */
typedef struct vsum {
    uint64_t count;
    vf32 level[61];
} vsum;

MEG_INLINE vf32 vsum_join(bool across, vf32 left, vf32 right) {
    return across ? left + right : vf_add_pairs(left, right);
}

MEG_INLINE vf32 vsum_group(bool across, const vf32 v[SUM_GROUP]) {
    return vsum_join(
        across, vsum_join(across, vsum_join(across, v[0], v[1]), vsum_join(across, v[2], v[3])),
        vsum_join(across, vsum_join(across, v[4], v[5]), vsum_join(across, v[6], v[7])));
}

MEG_INLINE void vsum_add(bool across, vsum *sum, const vf32 v[SUM_GROUP]) {
    vf32 item = vsum_group(across, v);
    int k = 0;
    for (uint64_t carry = sum->count++; carry & 1; carry >>= 1)
        item = vsum_join(across, sum->level[k++], item);
    sum->level[k] = item;
}

/* Ends the stream with a group that is padded with zeros. Along a row, every lane gets the sum. */
MEG_INLINE vf32 vsum_result(bool across, const vsum *sum, const vf32 last[SUM_GROUP]) {
    const vf32 zero = {0};
    vf32 total = vsum_group(across, last);
    int k = 0;
    for (uint64_t rest = sum->count; rest; rest >>= 1, k++)
        total = rest & 1 ? vsum_join(across, sum->level[k], total) : vsum_join(across, total, zero);
    if (!across)
        for (int width = LANES; width > 1; width /= 2)
            total = vf_add_pairs(total, total);
    return total + zero;
}

#endif
