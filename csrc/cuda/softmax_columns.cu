/* Softmax along a strided axis that fits in the registers of a block or a cluster.
 *
 * Lanes run across neighbouring rows, which on an inner axis are neighbours in memory, so accesses
 * are coalesced. A thread holds up to 32 elements, which are read once and written once. A short
 * axis stays within one warp and needs no barrier. Tiny fused rows come here too. */
#include "cuda/launch.cuh"
#include "cuda/softmax_fused.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { WIDTH, DEPTH, BLOCKS, ACROSS, AHEAD }; /* the plan's parameters */

/* A tile is `width` lanes across the rows by `depth` threads along the axis, in each of `blocks`
 * blocks. If that is one warp, a block takes several tiles. */
struct Tiles {
    int width_bits, depth, warps;
    Divisor blocks;
    Divisor pitch;  /* between a thread's elements, along the axis */
    Offsets apart;  /* the same in memory */
    int rows;       /* in a tile; lanes beyond them are idle */
    uint32_t ahead; /* how many rows further on to prefetch, or 0 */
};

/* Joins the threads of a tile that share rows. A tile of several warps has a thread for each row.
 */
template <int Across, int Rounds = 2>
struct Team {
    const Tiles &tiles;
    Mailboxes<Rounds> &mailbox;
    uint64_t *words; /* for each row: one for each warp, then one for each block and round */
    int block;

    static size_t shared_bytes(const Tiles &tiles) {
        if (tiles.warps == 1) return 0;
        return sizeof(uint64_t) * (Across << tiles.width_bits) *
               (tiles.warps + Rounds * tiles.blocks.value);
    }

    /* Gives convert(the joined value) for each row. Across warps, one thread does that for all. */
    template <typename Op, typename Result, typename Convert>
    __device__ __forceinline__ void join(Op op, typename Op::Value *values, Result *results,
                                         Convert convert) const {
        const int width = 1 << tiles.width_bits, rows = width * Across;
#pragma unroll 1
        for (int bit = width; bit < warp_lanes; bit *= 2)
#pragma unroll
            for (int i = 0; i < Across; i++)
                values[i] = op(values[i], __shfl_xor_sync(all_lanes, values[i], bit));
        if (tiles.warps == 1) {
#pragma unroll
            for (int i = 0; i < Across; i++)
                results[i] = convert(values[i]);
            return;
        }

        const int first = (threadIdx.x & (width - 1)) * Across, blocks = tiles.blocks.value;
        if (threadIdx.x % warp_lanes < width)
#pragma unroll
            for (int i = 0; i < Across; i++)
                words[threadIdx.x / warp_lanes * rows + first + i] = op.to_word(values[i]);
        __syncthreads();
        if (blocks > 1 && op.round == 0) mailbox.await_open();
        uint64_t *of_block = words + (tiles.warps + op.round * blocks) * rows;
        if (const int row = threadIdx.x; row < rows) {
            auto value = fold(op, words + row, tiles.warps, rows);
            if (blocks > 1) {
                if (row == 0) mailbox.expect(op.round, blocks * rows);
#pragma unroll 1
                for (int other = 0; other < blocks; other++)
                    mailbox.send(op.round, other, &of_block[block * rows + row], op.to_word(value));
                mailbox.wait(op.round);
                value = fold(op, of_block + row, blocks, rows);
            }
            const Result result = convert(value);
            memcpy(&of_block[row], &result, sizeof result);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Across; i++) {
            const uint64_t word = of_block[first + i];
            memcpy(&results[i], &word, sizeof(Result));
        }
    }

    template <typename Op>
    static __device__ __forceinline__ auto fold(Op op, const uint64_t *from, int count, int pitch) {
        auto value = Op::identity;
#pragma unroll 4
        for (int i = 0; i < count; i++)
            value = op(value, op.from_word(from[i * pitch]));
        return value;
    }
};

/* Asks L2 for what a later tile's thread will load. The lanes that share a sector take turns. */
template <typename T, int Across>
__device__ __forceinline__ void prefetch(const Task &task, const Tiles &tiles, uint32_t row,
                                         int first, int mine) {
    constexpr int sharing = sector_bytes / sizeof(Pack<T, Across>);
    if (row + tiles.ahead >= task.count) return;
    const T *x =
        static_cast<const T *>(task.x) + task.offsets(row + tiles.ahead).x + first * task.step.x;
#pragma unroll 1
    for (int k = threadIdx.x % sharing; k < mine; k += sharing)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(x + k * tiles.apart.x));
}

/* Where a thread is in its tile, which has `across` rows for each lane. */
struct Seat {
    int block;
    uint32_t row, first; /* its first row, and its first element of each */
    bool idle;

    __device__ __forceinline__ Seat(const Task &task, const Tiles &tiles, int across) {
        uint32_t tile = tiles.blocks.quotient(blockIdx.x), thread = threadIdx.x;
        block = blockIdx.x - tile * tiles.blocks.value;
        if (tiles.warps == 1) {
            tile = tile * (small_block / warp_lanes) + thread / warp_lanes;
            thread %= warp_lanes;
        }
        const int column = (thread & ((1 << tiles.width_bits) - 1)) * across;
        row = tile * tiles.rows + column;
        first = block * tiles.depth + (thread >> tiles.width_bits);
        idle = column >= tiles.rows || row >= task.count;
    }
};

/* A thread holds `Along` elements of each of `Across` adjacent rows. */
template <typename T, int Across, int Along>
__global__ void __launch_bounds__(max_threads, 1)
    softmax_columns(const __grid_constant__ Task task, const __grid_constant__ Tiles tiles) {
    __shared__ Mailbox mailbox;
    extern __shared__ uint64_t words[];
    if (tiles.blocks.value > 1) mailbox.open();
    const auto [block, row, first, idle] = Seat(task, tiles, Across);
    const int mine = idle ? 0 : tiles.pitch.quotient(task.length - first + tiles.pitch.value - 1);
    const Offsets at = task.offsets(row);
    const T *x = pinned(static_cast<const T *>(task.x) + at.x + first * task.step.x);
    T *y = pinned(static_cast<T *>(task.y) + at.y + first * task.step.y);

    Held<T, Across, Along, Across> held;
    follow_previous_kernel();
#pragma unroll
    for (int k = 0; k < Along; k++, x = pinned(x + tiles.apart.x))
        held.input[k] = k < mine ? load_pack<T, Across>(x) : held.padding(task);
    float max[Across];
    held.find_max(task, max);
    if (tiles.ahead) prefetch<T, Across>(task, tiles, row, first, mine);

    const Team<Across> team{tiles, mailbox, words, block};
    uint64_t total[Across] = {};
    Finish finish[Across];
    team.join(Max{}, max, max, [](float joined) { return joined; });
    held.add_weights(task, max, total);
    team.join(Sum{}, total, finish, [&](uint64_t joined) { return Finish(task.log, joined); });
#pragma unroll
    for (int k = 0; k < Along; k++, y = pinned(y + tiles.apart.y)) {
        const auto pack = held.output(k, finish);
        if (k < mine) store_pack(y, pack);
    }
}

/* Each row has its own mask or label, so a thread keeps to one. */
template <typename Work, int Along>
__global__ void __launch_bounds__(max_threads, 1)
    fused_columns(const __grid_constant__ FusedTask task, const __grid_constant__ Tiles tiles) {
    __shared__ Mailboxes<Work::rounds> mailbox;
    extern __shared__ uint64_t words[];
    if (tiles.blocks.value > 1) mailbox.open();
    const Seat seat(task, tiles, 1);
    const Team<1, Work::rounds> team{tiles, mailbox, words, seat.block};
    follow_previous_kernel();
    const Work work(task, min(seat.row, task.count - 1));
    ColumnScores<Along> share(seat.idle ? 0 : task.length, work.visible(), seat.first, tiles.pitch);
    work.run(share, [&](auto op, auto value) {
        team.join(op, &value, &value, [](auto joined) { return joined; });
        return value;
    });
}

/* Whether packs of `across` rows are aligned, given aligned operands. */
bool packs_across(const meg_rows &rows, int across) {
    int64_t sizes = rows.extent[rows.rank - 1];
    for (int i = 0; i < rows.operands; i++) {
        sizes |= rows.operand[i].step;
        for (int d = 0; d < rows.rank - 1; d++)
            sizes |= rows.operand[i].stride[d];
    }
    return meg_rows_interleaved(&rows) && sizes % across == 0;
}

/* Returns whether a cluster can hold a tile. */
bool choose_tiles(const meg_handle *handle, const meg_rows &rows, int across, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const int64_t size = meg_size_of(rows.operand[0].dtype);
    const int64_t most_blocks = meg_max(context.cluster_blocks, 1);
    int64_t along = meg_ceil_div(rows.length, thread_items / across); /* threads */
    const int64_t bytes = across * size;                              /* of a lane */

    /* A tile of several warps needs a thread for each row; two threads along fit one warp. */
    if (along > 2) along = meg_max(along, across);
    const int64_t widest = across == 1  ? warp_lanes
                           : along == 2 ? warp_lanes / 2
                                        : std::clamp<int64_t>(team_block / ceil_pow2(along),
                                                              narrowest_packed_tile, warp_lanes);
    int64_t width = meg_min(ceil_pow2(lanes_beside(rows, across)), widest);
    /* A long axis first narrows the tile to two sectors, then takes larger blocks, then narrows it
     * further. */
    while (width * bytes > 2 * sector_bytes && width * along > most_blocks * team_block)
        width /= 2;
    while (width > 1 && width * along > most_blocks * max_threads)
        width /= 2;
    width = meg_max(width, warp_lanes / ceil_pow2(along));
    const int64_t threads = width * along;
    const int64_t blocks = meg_min(ceil_pow2(meg_ceil_div(threads, team_block)), most_blocks);
    const int64_t warps = meg_ceil_div(threads, blocks * warp_lanes);
    if (warps * warp_lanes > max_threads || rows.count > INT32_MAX / blocks) return false;
    plan->param[WIDTH] = width;
    plan->param[DEPTH] = warps * warp_lanes / width;
    plan->param[BLOCKS] = blocks;
    plan->param[ACROSS] = across;
    plan->param[AHEAD] = warps > 1 && width * bytes > sector_bytes
                             ? meg_ceil_div(prefetch_bytes(context), rows.length * size)
                             : 0;
    return true;
}

int64_t along_of(const meg_rows &rows, const meg_plan &plan) {
    return meg_ceil_div(rows.length, plan.param[DEPTH] * plan.param[BLOCKS]);
}

/* Calls `body` with a fused kernel's `Along`. */
template <typename Body>
auto with_fused_along(const meg_rows &rows, const meg_plan &plan, Body body) {
    return with_at_least<4, 12, 24, 32>(along_of(rows, plan), body);
}

/* Calls `body` with a plain kernel's `Across` and `Along`. */
template <typename Body>
auto with_instance(const meg_rows &rows, const meg_plan &plan, Body body) {
    const int64_t along = along_of(rows, plan);
    if (plan.param[ACROSS] == 1)
        return with_at_least<4, 8, 16, 24, 32>(
            along, [&](auto held) { return body(Constant<1>{}, held); });
    return with_at_least<2, 4, 6, 8>(
        along, [&](auto held) { return body(Constant<packed_rows>{}, held); });
}

meg_fit plan_columns(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!Task::can_describe(*problem)) return MEG_FIT_NONE;
    /* The run falls back on single rows if the addresses are not aligned, so those must fit. */
    if (!choose_tiles(handle, rows, 1, plan)) return MEG_FIT_NONE;
    const bool fused = is_fused(*problem);
    const int64_t width = plan->param[WIDTH] * (fused ? fused_sector_waste : 1);
    const bool uses_sectors = width >= lanes_beside(rows, 1) ||
                              width * meg_size_of(rows.operand[0].dtype) >= sector_bytes;
    if (!fused && packs_across(rows, packed_rows)) choose_tiles(handle, rows, packed_rows, plan);
    const auto variant = [&](int across, int along) {
        const int team =
            plan->param[BLOCKS] > 1 ? 2 : plan->param[WIDTH] * plan->param[DEPTH] > warp_lanes;
        return int32_t(1000 * team + 100 * across + along);
    };
    plan->variant =
        fused ? fused_variant +
                    with_fused_along(rows, *plan, [&](int along) { return variant(1, along); })
              : with_instance(rows, *plan, variant);
    return uses_sectors ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

Tiles tiles_of(const meg_rows &rows, const meg_plan &plan) {
    const int64_t width = plan.param[WIDTH], depth = plan.param[DEPTH], blocks = plan.param[BLOCKS];
    const int64_t pitch = depth * blocks, inner = rows.extent[rows.rank - 1],
                  room = width * plan.param[ACROSS];
    /* A step beyond the row's end is never followed, and could overflow. */
    const int64_t steps = pitch < rows.length ? pitch : 0;
    /* Where the inner dimension is narrow, a tile takes whole runs of it. */
    const int64_t used = inner < room ? room - room % inner : room;
    return {__builtin_ctzll(width),
            int(depth),
            int(width * depth / warp_lanes),
            Divisor(uint32_t(blocks)),
            Divisor(uint32_t(pitch)),
            {rows.operand[0].step * steps, output_of(rows).step * steps},
            int(used),
            uint32_t(meg_ceil_div(plan.param[AHEAD], used) * used)};
}

meg_status run_columns(meg_handle *handle, const meg_problem *problem, const meg_plan *planned,
                       char *) {
    const meg_rows &rows = problem->rows;
    meg_plan plan = *planned;
    const int bytes = int(plan.param[ACROSS]) * meg_size_of(rows.operand[0].dtype);
    if (!is_aligned(rows.operand[0].data, bytes) || !is_aligned(output_of(rows).data, bytes))
        choose_tiles(handle, rows, 1, &plan);
    const Tiles tiles = tiles_of(rows, plan);
    const unsigned threads = tiles.warps == 1 ? small_block : tiles.warps * warp_lanes;
    const int64_t rows_in_block = tiles.rows * (threads / (tiles.warps * warp_lanes));
    const unsigned grid = unsigned(meg_ceil_div(rows.count, rows_in_block)) * tiles.blocks.value;
    const auto shape = [&](size_t shared) {
        return Launch{grid, threads, shared, tiles.blocks.value, true};
    };
    if (is_fused(*problem))
        return with_work(*problem, [&](auto work) {
            using Work = typename decltype(work)::Type;
            return with_fused_along(rows, plan, [&](auto along) {
                return launch<fused_columns<Work, along()>>(
                    handle, shape(Team<1, Work::rounds>::shared_bytes(tiles)),
                    FusedTask(handle, *problem), tiles);
            });
        });
    return with_narrow_float(rows.operand[0].dtype, [&](auto zero) {
        return with_instance(rows, plan, [&](auto across, auto along) {
            return launch<softmax_columns<decltype(zero), across(), along()>>(
                handle, shape(Team<across()>::shared_bytes(tiles)), Task(*problem), tiles);
        });
    });
}

} // namespace

const meg_tier columns_tier = {"columns", plan_columns, run_columns};

} // namespace meg::softmax
