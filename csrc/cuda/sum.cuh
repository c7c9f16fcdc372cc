/* The order of math/sum.h for a thread, a warp, a block and a cluster.
 *
 * The items of each function are elements, or the sums of equal subtrees, in index order. So the
 * levels stack in any way: a thread's sums can be a warp's items, and so on. The block's and the
 * cluster's sums end with the order's last step, adding +0, which is harmless at any level.
 *
 * A `Rule` puts another commutative operation in the place of addition. */
#ifndef MEG_CUDA_SUM_CUH
#define MEG_CUDA_SUM_CUH

#include <cooperative_groups.h>

#include "cuda/vector.cuh"

namespace meg {

struct Addition {
    static constexpr int identity = 0;

    template <typename Sum>
    static __device__ __forceinline__ Sum join(Sum a, Sum b) {
        return a + b;
    }
};

/* The sum of item(first) to item(first + N - 1), for a power of two N. */
template <int N, typename Rule = Addition, typename Item>
__device__ __forceinline__ auto thread_sum(Item item, int first = 0) {
    if constexpr (N == 1)
        return item(first);
    else
        return Rule::join(thread_sum<N / 2, Rule>(item, first),
                          thread_sum<N / 2, Rule>(item, first + N / 2));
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

/* The sum of item(0) to item(count - 1), for a count from 1 to 2^Bits. Subtrees of fewer than
 * 2^RegisterBits items wait in registers. Larger ones wait in local memory, where one store for
 * every eight loads of 16 bytes slows a streaming kernel by 7%. */
template <int RegisterBits, int Bits, typename Rule, typename Item>
__device__ __forceinline__ auto stream_sum(Item item, int count) {
    decltype(item(0)) low[RegisterBits];
    [[maybe_unused]] decltype(item(0)) high[Bits - RegisterBits + 1];
#pragma unroll 1
    for (int i = 0;; i++) {
        auto sum = item(i);
        const bool last = i + 1 == count;
        bool waits = false;
#pragma unroll
        for (int k = 0; k < RegisterBits && !waits; k++) {
            waits = !last && !(i >> k & 1);
            if (i >> k & 1) sum = Rule::join(low[k], sum);
            if (waits) low[k] = sum;
        }
        if (waits) continue;
        if constexpr (Bits > RegisterBits) {
            int k = 0;
#pragma unroll 1
            for (int rest = i >> RegisterBits; last ? rest : rest & 1; rest >>= 1, k++)
                if (rest & 1) sum = Rule::join(high[k], sum);
            if (!last) high[k] = sum;
        }
        if (last) return sum;
    }
}

template <typename Sum>
__device__ __forceinline__ Sum shuffle_xor(const Sum &item, int distance) {
    struct Words {
        uint32_t word[sizeof(Sum) / sizeof(uint32_t)];
    } words = bit_cast<Words>(item);
#pragma unroll
    for (uint32_t &word : words.word)
        word = __shfl_xor_sync(all_lanes, word, distance);
    return bit_cast<Sum>(words);
}

/* Gives each lane the sum over its aligned group of `lanes`, a power of two. The whole warp calls
 * it. */
template <typename Rule = Addition, typename Sum>
__device__ __forceinline__ Sum warp_sum(Sum item, int lanes = warp_lanes) {
#pragma unroll
    for (int distance = 1; distance < warp_lanes; distance *= 2)
        if (distance < lanes) item = Rule::join(item, shuffle_xor(item, distance));
    return item;
}

/* The functions below take 2^width_bits sums side by side, each of `count` items. The whole block
 * calls them, and on return every thread may read sum w at scratch[w], in shared memory. */

constexpr int sum_radix = 8; /* the items that a thread adds between two barriers */

/* The scratch that block_sums needs for each sum. */
constexpr int block_sums_scratch(int count) { return (count + sum_radix - 1) / sum_radix; }

/* Item i of sum w is scratch[(i << width_bits) + w], which any thread may just have written. */
template <typename Rule = Addition, typename Sum>
__device__ __forceinline__ void block_sums_in_place(Sum *scratch, int count, int width_bits) {
    __syncthreads();
#pragma unroll 1
    for (int apart = 1 << width_bits; count > 1; apart *= sum_radix) {
        const int runs = block_sums_scratch(count);
#pragma unroll 1
        for (int task = threadIdx.x; task < runs << width_bits; task += blockDim.x) {
            const int first = (task >> width_bits) * sum_radix;
            Sum *const run = scratch + first * apart + (task & ((1 << width_bits) - 1));
            const auto item = [&](int i) {
                return first + i < count ? run[i * apart] : Sum(Rule::identity);
            };
            *run = Rule::join(thread_sum<sum_radix, Rule>(item), Sum(Rule::identity));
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
