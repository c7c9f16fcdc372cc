/* Softmax along a strided axis that fits in registers: up to about 16 thousand elements in a block,
 * and 16 times that in a cluster.
 *
 * Lanes run across neighbouring rows, which on an inner axis are neighbours in memory, so accesses
 * are coalesced. A thread holds up to 32 elements, which are read once and written once. A short
 * axis stays within one thread and needs no exchange at all. */
#include "cuda/launch.cuh"
#include "cuda/softmax_exchange.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { WIDTH, DEPTH, BLOCKS, ACROSS, AHEAD, USED }; /* the plan's parameters */

/* A tile is `width` lanes across the rows by `depth` threads along the axis, in each of `blocks`
 * blocks. If that is one warp, a block takes several tiles. */
struct Tiles {
    int width_bits, depth;
    Divisor blocks, pitch;
    int rows;             /* in a tile; lanes beyond them are idle */
    int x_pitch, y_pitch; /* between a thread's elements */
    uint32_t ahead;
};

/* address + bytes * count, in the one instruction that the compiler fails to find. */
template <typename T>
__device__ __forceinline__ T *advanced(T *address, int bytes, int count) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(bytes), "r"(count));
    __builtin_assume(__isGlobal(address));
    return address;
}

/* Joins the threads of a tile that share columns. */
template <int Across>
struct Team {
    const Tiles &tiles;
    Mailbox &mailbox;
    uint64_t *words; /* for each column: one for each warp, then one for each block and round */
    int block;

    static size_t shared_bytes(int width, int warps, int blocks) {
        return sizeof(uint64_t) * width * Across * (warps + 2 * blocks);
    }

    template <typename Op>
    __device__ __forceinline__ void join(typename Op::Value (&values)[Across]) const {
        const int width = 1 << tiles.width_bits, blocks = tiles.blocks.value;
        const int warps = width * tiles.depth / warp_lanes, columns = width * Across;
#pragma unroll 1
        for (int bit = width; bit < warp_lanes; bit *= 2)
#pragma unroll
            for (auto &value : values)
                value = Op::join(value, __shfl_xor_sync(all_lanes, value, bit));
        if (warps == 1) return;

        const int lane = threadIdx.x & (width - 1), warp = threadIdx.x / warp_lanes;
        if (threadIdx.x % warp_lanes < width)
#pragma unroll
            for (int i = 0; i < Across; i++)
                words[warp * columns + i * width + lane] = to_word(values[i]);
        __syncthreads();
        if (blocks > 1 && Op::round == 0) mailbox.await_open();
        uint64_t *of_block = words + (warps + Op::round * blocks) * columns;
        if (const int column = threadIdx.x; column < columns) {
            auto value = fold<Op>(words + column, warps, columns);
            if (blocks > 1) {
                if (column == 0) mailbox.expect(Op::round, blocks * columns);
#pragma unroll 1
                for (int other = 0; other < blocks; other++)
                    mailbox.send(Op::round, other, &of_block[block * columns + column],
                                 to_word(value));
                mailbox.wait(Op::round, 0);
                value = fold<Op>(of_block + column, blocks, columns);
            }
            of_block[column] = to_word(value);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Across; i++)
            values[i] = from_word(Op{}, of_block[i * width + lane]);
    }

    template <typename Op>
    static __device__ __forceinline__ typename Op::Value fold(const uint64_t *from, int count,
                                                              int pitch) {
        auto value = Op::identity;
#pragma unroll 4
        for (int i = 0; i < count; i++)
            value = Op::join(value, from_word(Op{}, from[i * pitch]));
        return value;
    }
};

/* A thread holds `Along` elements of each of `Across` adjacent rows. */
template <typename T, int Across, int Along>
__global__ void __launch_bounds__(max_threads, 1)
    softmax_columns(const __grid_constant__ Task task, const __grid_constant__ Tiles tiles) {
    __shared__ Mailbox mailbox;
    extern __shared__ uint64_t words[];
    if (tiles.blocks.value > 1) mailbox.open();
    uint32_t tile = tiles.blocks.quotient(blockIdx.x);
    const int block = blockIdx.x - tile * tiles.blocks.value;
    int thread = threadIdx.x;
    if (tiles.depth << tiles.width_bits == warp_lanes) {
        tile = tile * (blockDim.x / warp_lanes) + thread / warp_lanes;
        thread %= warp_lanes;
    }
    const int column = (thread & ((1 << tiles.width_bits) - 1)) * Across;
    const int first = block * tiles.depth + (thread >> tiles.width_bits);
    const uint32_t row = tile * tiles.rows + column;
    const int mine = column < tiles.rows && row < task.count
                         ? tiles.pitch.quotient(task.length - first + tiles.pitch.value - 1)
                         : 0;
    const Offsets at = task.offsets(row);
    const T *x = static_cast<const T *>(task.x) + at.x + first * task.step.x;
    T *y = static_cast<T *>(task.y) + at.y + first * task.step.y;

    Pack<T, Across> raw[Along] = {};
#pragma unroll
    for (int k = 0; k < Along; k++)
        if (k < mine) raw[k] = load_pack<T, Across>(advanced(x, tiles.x_pitch, k));
    float z[Along][Across], max[Across];
#pragma unroll
    for (int k = 0; k < Along; k++) {
        widen_pack(raw[k], z[k]);
#pragma unroll
        for (int i = 0; i < Across; i++) {
            z[k][i] = logit(task, z[k][i], k < mine);
            max[i] = k ? max_or_nan(max[i], z[k][i]) : z[k][i];
        }
    }
    if (tiles.ahead) {
        constexpr int group = 32 / sizeof(T) / Across;
        const uint32_t later = (row & ~uint32_t(group * Across - 1)) + tiles.ahead;
        const T *from =
            static_cast<const T *>(task.x) + task.offsets(later).x + first * task.step.x;
        if (later < task.count)
#pragma unroll 1
            for (int k = thread % group; k < mine; k += group)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(advanced(from, tiles.x_pitch, k)));
    }

    const Team<Across> team{tiles, mailbox, words, block};
    team.template join<Max>(max);
    uint64_t total[Across] = {};
#pragma unroll
    for (int k = 0; k < Along; k++)
#pragma unroll
        for (int i = 0; i < Across; i++)
            z[k][i] = weigh(task.log, z[k][i], max[i], total[i]);
    team.template join<Sum>(total);

#pragma unroll
    for (int i = 0; i < Across; i++) {
        const Finish finish(task.log, meg_total_of(total[i]));
#pragma unroll
        for (int k = 0; k < Along; k++)
            z[k][i] = finish(z[k][i]);
    }
#pragma unroll
    for (int k = 0; k < Along; k++) {
        T *to = advanced(y, tiles.y_pitch, k);
        const auto pack = narrow_pack<T, Across>(z[k]);
        if (k < mine) store_pack(to, pack);
    }
}

/* Whether packs of `across` rows are aligned, given aligned operands. */
bool packs_across(const meg_rows &rows, int across) {
    if (!meg_rows_interleaved(&rows) || rows.extent[rows.rank - 1] % across) return false;
    for (int i = 0; i < rows.operands; i++) {
        int64_t strides = rows.operand[i].step;
        for (int d = 0; d < rows.rank - 1; d++)
            strides |= rows.operand[i].stride[d];
        if (strides % across) return false;
    }
    return true;
}

bool choose_tiles(const meg_handle *handle, const meg_rows &rows, int across, meg_plan *plan) {
    const int64_t inner = rows.extent[rows.rank - 1];
    const int64_t most_blocks = meg_max(meg_cuda_context_of(handle)->cluster_blocks, 1);
    const int64_t threads = meg_ceil_div(rows.length, thread_items / across);
    int64_t width = meg_min(ceil_pow2(inner / across), warp_lanes);
    while (width > 1 && width * threads > (width > 16 ? 512 : most_blocks * max_threads))
        width /= 2;
    const int64_t blocks = meg_min(ceil_pow2(meg_ceil_div(width * threads, 512)), most_blocks);
    const int64_t warps = meg_ceil_div(width * threads, blocks * warp_lanes);
    const int64_t depth = warps * warp_lanes / width;
    plan->param[WIDTH] = width;
    plan->param[DEPTH] = depth;
    plan->param[BLOCKS] = blocks;
    plan->param[ACROSS] = across;
    plan->param[USED] = meg_min(width * across, inner);
    for (int i = 0; i < rows.operands; i++)
        if (llabs(rows.operand[i].step) > INT32_MAX / (depth * blocks * 4)) return false;
    return warps * warp_lanes <= max_threads && rows.count <= INT32_MAX / blocks;
}

meg_fit plan_columns(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!Task::can_describe(rows) || !choose_tiles(handle, rows, 1, plan)) return MEG_FIT_NONE;
    meg_plan packed = *plan;
    if (meg_size_of(rows.operand[0].dtype) == 2 && packs_across(rows, 2) &&
        choose_tiles(handle, rows, 2, &packed))
        *plan = packed;
    plan->variant =
        int32_t(plan->param[ACROSS] + 10 * plan->param[WIDTH] + 1000 * plan->param[BLOCKS]);
    return MEG_FIT_BEST;
}

template <typename T, int Across, int... Along>
meg_status launch_columns(meg_handle *handle, const Task &task, const meg_plan &plan) {
    const int width = plan.param[WIDTH], depth = plan.param[DEPTH], blocks = plan.param[BLOCKS];
    const int pitch = depth * blocks, warps = width * depth / warp_lanes;
    const Tiles tiles{__builtin_ctz(width),
                      depth,
                      Divisor(blocks),
                      Divisor(pitch),
                      int(plan.param[USED]),
                      int(task.step.x * pitch * sizeof(T)),
                      int(task.step.y * pitch * sizeof(T)),
                      uint32_t(plan.param[AHEAD])};
    const int tiles_per_block = warps == 1 ? 4 : 1;
    const Launch shape{unsigned(meg_ceil_div(task.count, tiles.rows * tiles_per_block) * blocks),
                       unsigned(warps * warp_lanes * tiles_per_block),
                       warps == 1 ? 0 : Team<Across>::shared_bytes(width, warps, blocks),
                       unsigned(blocks)};
    return with_at_least<Along...>(meg_ceil_div(task.length, pitch), [&](auto along) {
        return launch<softmax_columns<T, Across, along()>>(handle, shape, task, tiles);
    });
}

meg_status run_columns(meg_handle *handle, const meg_problem *problem, const meg_plan *planned,
                       char *) {
    const Task task(*problem);
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        meg_plan plan = *planned;
        const int bytes = plan.param[ACROSS] * sizeof(T);
        if (!is_aligned(task.x, bytes) || !is_aligned(task.y, bytes))
            choose_tiles(handle, problem->rows, 1, &plan);
        if constexpr (sizeof(T) == 2)
            if (plan.param[ACROSS] == 2)
                return launch_columns<T, 2, 4, 8, 12, 16>(handle, task, plan);
        return launch_columns<T, 1, 4, 8, 16, 24, 32>(handle, task, plan);
    });
}

} // namespace

const meg_tier columns_tier = {"columns", plan_columns, run_columns};

} // namespace meg::softmax
