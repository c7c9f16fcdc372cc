/* The tiers of forward softmax, and the sizes that shape them. Times are from an H100, where a copy
 * of 2^26 elements takes 179 us in f32 and 91 us in bf16. */
#ifndef MEG_CUDA_SOFTMAX_TIERS_H
#define MEG_CUDA_SOFTMAX_TIERS_H

#include <algorithm>
#include <cstdlib>
#include <type_traits>

#include "cuda/vector.cuh"

namespace meg::softmax {

extern const meg_tier packs_tier, warp_tier, staged_tier, deep_tier, stash_tier, block_tier,
    cluster_tier, grid_tier, stream_tier, slabs_tier, columns_tier, general_tier;

/* Elements that a thread holds. With their addresses they fill the 64 registers that each of a
 * multiprocessor's 1024 threads can have. */
constexpr int thread_items = 32;
constexpr int packed_items = 64; /* where they stay in 16 bits */
constexpr int masked_packs = 4;  /* the most that leave room to load a mask at the same time */
constexpr int max_threads = 1024;

/* The same in the deep tier, whose threads have 80 registers. */
constexpr int deep_items = 64, deep_threads = 768;

constexpr int sector_bytes = 32; /* the least that L2 reads or writes */
constexpr int line_bytes = 128;

/* A block's static shared memory, and the 1 KiB that the driver reserves for it. */
constexpr int shared_overhead = 2304;

/* Threads in a block of short rows. bf16 262144 x 197: 71.9 us, against 74.2 with 256. */
constexpr int small_block = 128;

/* Threads in a block that shares a row with others. bf16 2048 x 128256: 349 us, against 374 with
 * 512. Larger rows add a stash: bf16 1024 x 262144 takes 379 us, against 412 with 512 threads. */
constexpr int team_block = 256;

/* The same in a cooperative grid, where each block polls all the others. f32 128 x 2^20: 580 us,
 * against 616 with 256. Few rows that the deep tier does not take go there, rather than to clusters
 * of larger blocks that cannot all run at once: f32 8 x 2^19 takes 20.3 us there, against 24.8. */
constexpr int grid_block = 512;

/* Up to this many elements for each multiprocessor, latency counts for more than overlap, so blocks
 * are small and have no stash. f32 1 x 32000: 3.4 us with 128 threads, 3.8 with 256. bf16
 * 32 x 151936: 12.0 us without a stash, 13.0 with. */
constexpr int few_rows_items = 40960;

/* Beyond this many, cross-entropy gains from a stash. bf16 2048 x 128256: 359 us, against 386
 * without; 128 x 128256: 30.2, against 28.1. */
constexpr int many_rows_items = 8 * few_rows_items;

/* Beyond this length, a few rounds of 16-bit rows gain from deep shares. bf16 256 x 32768: 13.7 us,
 * against 14.5; 419 x 20000 would take a twentieth longer. */
constexpr int deep_beyond = 24576;

/* When the largest clusters cannot all run at once, they start at a pace of this many bytes for
 * each clock and multiprocessor. On an H200, bf16 32 x 262144 with a stash takes 15.9 us,
 * against 17.7 unpaced. Fewer rows gain less, and lose more when they are in L2: f32 4 x 400000
 * would take 9.6, against 8.2. */
constexpr int paced_bytes = 14;

/* Up to this length, a 16-bit stash is better than a second, mostly idle warp. bf16 rows of 1100:
 * 93 us, against 120. */
constexpr int one_warp_until = 1536;

/* The packs in a row up to which a lane takes two, and three, rather than four. More are slow when
 * a row's lanes store only part of a line together. f32 rows of 32: 179 us with two, 473 with four;
 * of 63: 181 and 333. */
constexpr int two_packs_until = 8, three_packs_until = 16;

/* Dense rows of fewer packs go through shared memory, unless they fill their lanes. bf16 rows of
 * 100: 98 us staged, 117 in a warp; of 129: 110 and 101. */
constexpr int staged_packs_below = 16;

/* A staged block's usual share. bf16 rows of 33: 100 us, against 116 with 8 KiB. The largest slab
 * still leaves several blocks on a multiprocessor. */
constexpr int staged_tile_bytes = 16384, staged_slab_bytes = 32768;

/* Tiles shrink to give each multiprocessor this many, so that they do not all load, compute and
 * store at the same time. 2^23 elements in bf16 rows of 3: 17.1 us, against 22.9 with full tiles.
 */
constexpr int staged_blocks = 12;

/* The adjacent rows that a thread takes on an inner axis. f32 512 x 2 x 65536: 179 us, against 220
 * with two and 318 with one. */
constexpr int packed_rows = 4;

/* The lanes across such rows when the axis is long. bf16 64 x 1024 x 1024: 110 us, against 118 with
 * 4. */
constexpr int narrowest_packed_tile = 8;

/* A fused tile may use as little as this share of each sector, and still beat the general tier. On
 * an H200, masked bf16 3 x 128256 x 40 takes 212 us, against 364. */
constexpr int fused_sector_waste = 4;

/* A shared mask stays in L2 while up to `kept_mask_bytes` of x pass between its uses. Beyond that,
 * rows are taken in runs of up to `mask_run_bytes` for each use. f32 32 x 1024 x 1024 takes 94.0
 * us, against 95.3 with a quarter of that and 99.0 with no runs. */
constexpr int mask_run_bytes = 2 << 20, kept_mask_bytes = 3 << 20;

/* How far ahead to prefetch: 4 MB on an H100. bf16 8192 x 32768: 353 us, against 376 without and
 * 384 at twice the distance. */
inline int64_t prefetch_bytes(const meg_cuda_context &context) { return context.l2_bytes / 12; }

/* Whether the problem needs a fused kernel rather than one of plain softmax. */
inline bool is_fused(const meg_problem &problem) {
    return problem.op == MEG_OP_CROSS_ENTROPY || !meg_softmax_is_plain(&problem) ||
           problem.softmax.zero_masked_rows;
}

/* Without a gradient, the logits stand in for cross-entropy's output. */
inline const meg_operand &output_of(const meg_rows &rows) {
    return rows.operand[rows.operand[1].dtype ? 1 : 0];
}

inline double scale_of(const meg_problem &problem) {
    return problem.op == MEG_OP_CROSS_ENTROPY ? 1 : problem.softmax.scale;
}

inline bool is_log(const meg_problem &problem) {
    return problem.op != MEG_OP_CROSS_ENTROPY && problem.softmax.log;
}

/* The bytes in an element of the wider operand. */
inline int widest_size(const meg_rows &rows) {
    return std::max(meg_size_of(rows.operand[0].dtype), meg_size_of(output_of(rows).dtype));
}

/* The dtype of softmax's mask, or 0. */
inline meg_dtype mask_of(const meg_problem &problem) {
    return problem.op == MEG_OP_CROSS_ENTROPY ? 0 : problem.side[MEG_SIDE_MASK].dtype;
}

/* The elements in a pack. */
inline int items_of(const meg_problem &problem) {
    return pack_bytes /
           std::max(widest_size(problem.rows), mask_of(problem) == MEG_DTYPE_F32 ? 4 : 1);
}

/* Whether each row's elements are adjacent, in the mask too. */
inline bool is_contiguous(const meg_problem &problem) {
    return meg_rows_contiguous(&problem.rows) &&
           (!mask_of(problem) || problem.side[MEG_SIDE_MASK].step == 1);
}

/* Whether fused rows are mostly ends of packs, each element of which takes a lane. The columns tier
 * gives such a row one thread: on an H200, masked f32 rows of 2 take a seventh of the time. */
inline bool has_slivers(const meg_problem &problem) {
    const int64_t length = problem.rows.length, items = items_of(problem);
    return is_fused(problem) && length < 2 * items && length != items;
}

/* Added to the variant of a fused kernel's plan, and of one whose clusters are paced. */
constexpr int fused_variant = 10000, paced_variant = 100;

/* Whether neighbouring rows are closer in the output than a row's neighbouring elements. */
inline bool lanes_run_across(const meg_rows &rows) {
    const meg_operand &y = output_of(rows);
    return std::abs(y.stride[rows.rank - 1]) < std::abs(y.step);
}

/* The lanes that adjacent rows could fill, with `across` rows in each. */
inline int64_t lanes_beside(const meg_rows &rows, int across) {
    return lanes_run_across(rows) ? rows.extent[rows.rank - 1] / across : 1;
}

/* The inner extent, if both operands are dense slabs x length x inner tensors, or else 0. */
inline int64_t dense_inner(const meg_rows &rows) {
    if (meg_rows_dense(&rows)) return 1;
    if (rows.rank > 2 || !meg_rows_interleaved(&rows)) return 0;
    const int64_t inner = rows.extent[rows.rank - 1];
    for (int i = 0; i < rows.operands; i++) {
        const meg_operand &operand = rows.operand[i];
        if (operand.step != inner || (rows.rank == 2 && operand.stride[0] != inner * rows.length))
            return 0;
    }
    return inner;
}

/* The least power of two that is at least n. */
constexpr int64_t ceil_pow2(int64_t n) {
    int64_t power = 1;
    while (power < n)
        power *= 2;
    return power;
}

template <typename T>
struct Tag {
    using Type = T;
};

template <int N>
using Constant = std::integral_constant<int, N>;

/* Calls `body` with the first of the constants that is at least `wanted`, or with the last. */
template <int First, int... Rest, typename Body>
auto with_at_least(int64_t wanted, Body body) {
    if constexpr (sizeof...(Rest) > 0)
        if (wanted > First) return with_at_least<Rest...>(wanted, body);
    return body(Constant<First>{});
}

} // namespace meg::softmax

#endif
