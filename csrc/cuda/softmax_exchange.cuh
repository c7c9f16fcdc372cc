/* How the threads that share a row join their maxima and sums: within a warp, between the blocks
 * of a cluster, and between any blocks that are resident together. */
#ifndef MEG_CUDA_SOFTMAX_EXCHANGE_CUH
#define MEG_CUDA_SOFTMAX_EXCHANGE_CUH

#include "cuda/softmax_steps.cuh"

namespace meg::softmax {

/* Joins the lanes whose numbers differ only in the bits from `first` up to, but not including,
 * `last`. Both are powers of two. */
template <typename Op>
__device__ __forceinline__ typename Op::Value join_lanes(typename Op::Value value, int first,
                                                         int last) {
#pragma unroll 1
    for (int bit = first; bit < last; bit *= 2)
        value = Op::join(value, __shfl_xor_sync(all_lanes, value, bit));
    return value;
}

/* From sm_80 on, one instruction reduces 32-bit integers across a warp. */
template <int Bits = 54>
__device__ __forceinline__ float join_warp(Max, float value) {
#if __CUDA_ARCH__ >= 800
    const auto flip = [](int bits) { return bits ^ (bits >> 31 & INT32_MAX); };
    return __int_as_float(flip(__reduce_max_sync(all_lanes, flip(__float_as_int(value)))));
#else
    return join_lanes<Max>(value, 1, warp_lanes);
#endif
}

template <int Bits = 54>
__device__ __forceinline__ uint64_t join_warp(Sum, uint64_t value) {
#if __CUDA_ARCH__ >= 800
    constexpr int limb_bits = 27; /* 32 limbs add up without a carry */
    uint64_t total = 0;
#pragma unroll
    for (int shift = 0; shift < Bits; shift += limb_bits) {
        const uint32_t limb = uint32_t(value >> shift) & ((1u << limb_bits) - 1);
        total += uint64_t{__reduce_add_sync(all_lanes, limb)} << shift;
    }
    return total;
#else
    return join_lanes<Sum>(value, 1, warp_lanes);
#endif
}

/* Values travel between blocks as 64-bit words. */
__device__ __forceinline__ uint64_t to_word(float value) { return __float_as_uint(value); }
__device__ __forceinline__ uint64_t to_word(uint64_t value) { return value; }
__device__ __forceinline__ float from_word(Max, uint64_t word) {
    return __uint_as_float(uint32_t(word));
}
__device__ __forceinline__ uint64_t from_word(Sum, uint64_t word) { return word; }

/* Lives in shared memory, and counts the words that the cluster's blocks have written into this
 * one's. A word and its count travel together, so a round costs one hop, where a cluster barrier
 * costs two and waits for the block's earlier stores. Clusters are launched only from sm_90 on. */
class Mailbox {
  public:
    /* Every thread calls `open`, and later `await_open` before the first `send`. */
    __device__ __forceinline__ void open() {
#if __CUDA_ARCH__ >= 900
        if (threadIdx.x == 0) {
            for (uint64_t &barrier : barriers)
                asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address(&barrier)));
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        __cluster_barrier_arrive_relaxed();
#endif
    }

    __device__ __forceinline__ void await_open() {
#if __CUDA_ARCH__ >= 900
        __cluster_barrier_wait();
#endif
    }

    /* One thread announces how many words the round will bring. */
    __device__ __forceinline__ void expect(int round, int words) {
#if __CUDA_ARCH__ >= 900
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                         address(&barriers[round])),
                     "r"(words * 8)
                     : "memory");
#endif
    }

    /* Writes to the place in another block's shared memory that `slot` has in this one's. */
    __device__ __forceinline__ void send(int round, int block, uint64_t *slot, uint64_t word) {
#if __CUDA_ARCH__ >= 900
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.u64 [%0], %1, [%2];" ::"r"(
                remote(slot, block)),
            "l"(word), "r"(remote(&barriers[round], block))
            : "memory");
#endif
    }

    /* `turn` counts the earlier uses of this round. */
    __device__ __forceinline__ void wait(int round, uint32_t turn) {
#if __CUDA_ARCH__ >= 900
        for (uint32_t done = 0; !done;)
            asm volatile("{ .reg .pred p;"
                         "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(address(&barriers[round])), "r"(turn & 1)
                         : "memory");
#endif
    }

  private:
    uint64_t barriers[2];

    static __device__ __forceinline__ uint32_t address(const void *shared) {
        return uint32_t(__cvta_generic_to_shared(shared));
    }

    static __device__ __forceinline__ uint32_t remote(const void *shared, int block) {
        uint32_t mapped;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(mapped)
            : "r"(address(shared)), "r"(block));
        return mapped;
    }
};

/* Joins one value from each of `blocks` resident blocks, through words of global memory that start
 * at 0. A whole warp calls it. Each word carries its own flag, so no fence is needed. */
template <typename Op>
__device__ __forceinline__ typename Op::Value
join_through_memory(typename Op::Value value, volatile uint64_t *words, int block, int blocks) {
    constexpr uint64_t written = uint64_t{1} << 63;
    const int lane = threadIdx.x % warp_lanes;
    if (lane == 0) words[block] = to_word(value) | written;
    value = Op::identity;
    for (int other = lane; other < blocks; other += warp_lanes) {
        uint64_t word;
        do
            word = words[other];
        while (!word);
        value = Op::join(value, from_word(Op{}, word & ~written));
    }
    return join_warp<64>(Op{}, value);
}

} // namespace meg::softmax

#endif
