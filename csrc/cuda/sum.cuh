/* The order of math/sum.h for a thread, a warp, a block and a cluster.
 *
 * The items of each function are elements, or the sums of equal subtrees, in index order. So the
 * levels stack in any way: a thread's sums can be a warp's items, and so on. The block's and the
 * cluster's sums end with the order's last step, adding +0, which is harmless at any level. */
#ifndef MEG_CUDA_SUM_CUH
#define MEG_CUDA_SUM_CUH

#include <cooperative_groups.h>

#include "cuda/vector.cuh"

namespace meg {

/* The sum of item(first) to item(first + N - 1), for a power of two N. */
template <int N, typename Item>
__device__ __forceinline__ auto thread_sum(Item item, int first = 0) {
    if constexpr (N == 1)
        return item(first);
    else
        return thread_sum<N / 2>(item, first) + thread_sum<N / 2>(item, first + N / 2);
}

/* The same, leaving out the items from `end` on. There must be at least one. */
template <int N, typename Item>
__device__ __forceinline__ auto thread_sum_until(Item item, int first, int end) {
    if constexpr (N == 1) {
        return item(first);
    } else {
        auto sum = thread_sum_until<N / 2>(item, first, end);
        if (first + N / 2 < end) sum += thread_sum_until<N / 2>(item, first + N / 2, end);
        return sum;
    }
}

/* Gives each lane the sum over its aligned group of `lanes`, a power of two. The whole warp calls
 * it. */
template <typename Sum>
__device__ __forceinline__ Sum warp_sum(Sum item, int lanes = warp_lanes) {
#pragma unroll
    for (int distance = 1; distance < warp_lanes; distance *= 2)
        if (distance < lanes) item += __shfl_xor_sync(all_lanes, item, distance);
    return item;
}

/* The functions below take 2^width_bits sums side by side, each of `count` items. The whole block
 * calls them, and on return every thread may read sum w at scratch[w], in shared memory. */

constexpr int sum_radix = 8; /* the items that a thread adds between two barriers */

/* The scratch that block_sums needs for each sum. */
constexpr int block_sums_scratch(int count) { return (count + sum_radix - 1) / sum_radix; }

/* Item i of sum w is scratch[(i << width_bits) + w], which any thread may just have written. */
template <typename Sum>
__device__ __forceinline__ void block_sums_in_place(Sum *scratch, int count, int width_bits) {
    __syncthreads();
#pragma unroll 1
    for (int apart = 1 << width_bits; count > 1; apart *= sum_radix) {
        const int runs = block_sums_scratch(count);
#pragma unroll 1
        for (int task = threadIdx.x; task < runs << width_bits; task += blockDim.x) {
            const int first = (task >> width_bits) * sum_radix;
            Sum *const run = scratch + first * apart + (task & ((1 << width_bits) - 1));
            const auto item = [&](int i) { return first + i < count ? run[i * apart] : Sum(0); };
            *run = thread_sum<sum_radix>(item) + Sum(0);
        }
        count = runs;
        __syncthreads();
    }
}

/* Item i of sum w is item(i, w). */
template <typename Sum, typename Item>
__device__ __forceinline__ void block_sums(Sum *scratch, int count, int width_bits, Item item) {
    const int runs = block_sums_scratch(count);
#pragma unroll 1
    for (int task = threadIdx.x; task < runs << width_bits; task += blockDim.x) {
        const int first = (task >> width_bits) * sum_radix;
        const auto own = [&](int i) { return item(i, task & ((1 << width_bits) - 1)); };
        const Sum sum = first + sum_radix <= count ? thread_sum<sum_radix>(own, first)
                                                   : thread_sum_until<sum_radix>(own, first, count);
        scratch[task] = sum + Sum(0);
    }
    block_sums_in_place(scratch, runs, width_bits);
}

/* Item i of sum w is own[w] in the shared memory of the cluster's block i. Every thread must call
 * cluster_sums_end before it ends or overwrites `own`. Both do nothing below arch 90. */
template <typename Sum>
__device__ __forceinline__ void cluster_sums(Sum *scratch, const Sum *own, int width_bits) {
#if __CUDA_ARCH__ >= 900
    using Cluster = cooperative_groups::cluster_group;
    Cluster::sync();
    block_sums(scratch, Cluster::num_blocks(), width_bits,
               [&](int block, int w) { return *Cluster::map_shared_rank(own + w, block); });
    __cluster_barrier_arrive_relaxed();
#endif
}

__device__ __forceinline__ void cluster_sums_end() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_wait();
#endif
}

} // namespace meg

#endif
