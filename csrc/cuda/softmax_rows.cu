/* Softmax of contiguous rows that fit in registers: up to about 4 million elements on an H100.
 *
 * A team of threads reads its row once, 16 bytes at a time, and writes it once. The team is part
 * of a warp, a block, a cluster, or any number of resident blocks. Packs are aligned to the output,
 * and the few elements before the first and after the last go to single threads, so an odd length
 * costs almost nothing. */
#include "cuda/launch.cuh"
#include "cuda/softmax_exchange.cuh"
#include "cuda/softmax_tiers.h"
#include <cuda_pipeline_primitives.h>

namespace meg::softmax {
namespace {

enum { PACKS, THREADS, BLOCKS, AHEAD, TEAMS, FLAGS }; /* the plan's parameters */

/* Makes the compiler keep an address, which it would otherwise work out again for each use. */
template <typename T>
__device__ __forceinline__ T *pinned(T *address) {
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
}

template <typename T>
__device__ __forceinline__ Pack<T> negated(Pack<T> pack) {
#pragma unroll
    for (auto &word : pack.word)
        if constexpr (sizeof(T) == 2)
            word ^= 0x80008000;
        else
            word = -word;
    return pack;
}

template <typename T>
using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;

template <typename T, typename Word>
__device__ __forceinline__ Word max_of_words(Word a, Word b) {
    if constexpr (sizeof(T) == 2)
        return bit_cast<Word>(__hmax2_nan(bit_cast<Pair<T>>(a), bit_cast<Pair<T>>(b)));
    else
        return max_or_nan(a, b);
}

template <typename T, typename Word>
__device__ __forceinline__ float max_in_word(Word word) {
    if constexpr (sizeof(T) == 2) {
        float values[2];
        widen_pack(Pack<T, 2>{word}, values);
        return max_or_nan(values[0], values[1]);
    } else {
        return word;
    }
}

/* A row, cut at the output's 16-byte boundaries into a head, whole packs and a tail. */
template <typename T>
struct Row {
    static constexpr unsigned items = pack_items<T>;
    const T *x; /* at the first whole pack */
    T *y;
    unsigned head, packs, tail;

    __device__ __forceinline__ Row(const Task &task, uint32_t index) {
        const Offsets at = task.offsets(index);
        y = static_cast<T *>(task.y) + at.y;
        head = min(-uint32_t(reinterpret_cast<uintptr_t>(y)) % pack_bytes / uint32_t(sizeof(T)),
                   task.length);
        packs = (task.length - head) / items;
        tail = (task.length - head) % items;
        x = static_cast<const T *>(task.x) + at.x + head;
        y += head;
    }
};

/* One thread's share of a row: those of the packs first, first + pitch, ... that the row has, and
 * element `member` of its head and of its tail. */
template <typename T, int Packs>
class Share {
  public:
    __device__ __forceinline__ Share(const Row<T> &row, int member, int first, int pitch)
        : x(pinned(row.x + first * items)), y(pinned(row.y + first * items)), first(first),
          pitch(pitch), packs(row.packs), has_head(member < row.head), has_tail(member < row.tail),
          head_at(member - int(row.head) - first * items),
          tail_at((int(row.packs) - first) * items + member) {}

    __device__ __forceinline__ void fetch(Pack<T> *stage) {
        if (is_aligned(x))
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) __pipeline_memcpy_async(stage + k * 32, x + k * pitch * items, 16);
    }

    /* Returns the largest z. */
    __device__ __forceinline__ float load(const Task &task, const Pack<T> *stage = nullptr) {
#pragma unroll
        for (int k = 0; k < Packs; k++)
            raw[k] =
                bit_cast<Pack<T>>(uint4{task.padding, task.padding, task.padding, task.padding});
        if (is_aligned(x)) {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) raw[k] = stage ? stage[k * 32] : load_pack(x + k * pitch * items);
        } else {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) raw[k] = gather(x + k * pitch * items);
        }
        float largest = -INFINITY;
        if (has_head || has_tail) {
            const float head = has_head ? widen(x[head_at]) : 0,
                        tail = has_tail ? widen(x[tail_at]) : 0;
            edge[0] = logit(task, head, has_head);
            edge[1] = logit(task, tail, has_tail);
            largest = max_or_nan(edge[0], edge[1]);
        }
        if (task.scale < 0)
#pragma unroll
            for (int k = 0; k < Packs; k++)
                raw[k] = negated(raw[k]);
        auto word = raw[0].word[0];
#pragma unroll
        for (int i = 1; i < Packs * 4; i++)
            word = max_of_words<T>(word, raw[i / 4].word[i % 4]);
        return max_or_nan(largest, max_in_word<T>(word) * fabsf(task.scale));
    }

    /* Returns the sum of the weights. */
    __device__ __forceinline__ uint64_t weigh_all(const Task &task, float max) {
#pragma unroll
        for (int k = 0; k < Packs; k++)
            widen_pack(raw[k], body + k * items);
        if (fabsf(task.scale) != 1)
#pragma unroll
            for (int i = 0; i < Packs * items; i++)
                body[i] *= fabsf(task.scale);
        uint64_t total = 0;
#pragma unroll
        for (int i = 0; i < Packs * items; i++)
            body[i] = weigh(task.log, body[i], max, total);
        if (has_head || has_tail) {
            edge[0] = weigh(task.log, edge[0], max, total);
            edge[1] = weigh(task.log, edge[1], max, total);
        }
        return total;
    }

    __device__ __forceinline__ void store(Finish finish) {
#pragma unroll
        for (int i = 0; i < Packs * items; i++)
            body[i] = finish(body[i]);
#pragma unroll
        for (int k = 0; k < Packs; k++) {
            const Pack<T> pack = narrow_pack<T>(body + k * items);
            if (has(k)) store_pack(y + k * pitch * items, pack);
        }
        if (has_head) y[head_at] = narrow<T>(finish(edge[0]));
        if (has_tail) y[tail_at] = narrow<T>(finish(edge[1]));
    }

  private:
    static constexpr int items = pack_items<T>;
    const T *x; /* at the first pack */
    T *y;
    int first, pitch;
    unsigned packs;
    bool has_head, has_tail;
    int head_at, tail_at;
    Pack<T> raw[Packs];
    float body[Packs * items], edge[2];

    __device__ __forceinline__ bool has(int k) const { return unsigned(first + k * pitch) < packs; }

    /* For an input that is not aligned like the output. */
    static __device__ __forceinline__ Pack<T> gather(const T *from) {
        T elements[items];
#pragma unroll
        for (int i = 0; i < items; i++)
            elements[i] = from[i];
        return bit_cast<Pack<T>>(elements);
    }
};

/* 2^lane_bits lanes take a row. */
template <typename T, int Packs>
__global__ void __launch_bounds__(256, 4)
    softmax_warp(const __grid_constant__ Task task, int lane_bits) {
    const int lanes = 1 << lane_bits, member = threadIdx.x & (lanes - 1);
    const uint32_t index = blockIdx.x * (blockDim.x >> lane_bits) + (threadIdx.x >> lane_bits);
    Row<T> row(task, index);
    if (index >= task.count) row.head = row.packs = row.tail = 0;
    Share<T, Packs> share(row, member, member, lanes);
    const auto join = [&](auto op, auto value) {
        return lanes == warp_lanes ? join_warp(op, value)
                                   : join_lanes<decltype(op)>(value, 1, lanes);
    };
    const uint64_t total = share.weigh_all(task, join(Max{}, share.load(task)));
    share.store(Finish(task.log, meg_total_of(join(Sum{}, total))));
}

struct Teams {
    Divisor blocks;  /* in a team */
    uint32_t count;  /* of teams in the grid; each takes every count-th row */
    uint32_t ahead;  /* how many rows further on to prefetch, or 0 */
    uint64_t *words; /* two for each block of each row, or NULL if a team is a cluster */
    int flags, early;
};

struct TeamMemory {
    Mailbox mailbox;
    uint64_t of_warp[2][warp_lanes], of_block[2][max_cluster];
};

template <typename Op, int Mode>
__device__ __forceinline__ typename Op::Value join_team(typename Op::Value value,
                                                        const Teams &teams, TeamMemory &memory,
                                                        uint32_t row, int block, uint32_t turn) {
    const int lane = threadIdx.x % warp_lanes, warp = threadIdx.x / warp_lanes;
    const int blocks = teams.blocks.value;
    uint64_t *of_warp = memory.of_warp[Op::round], *of_block = memory.of_block[Op::round];
    const auto join_words = [&](const uint64_t *words, int count) {
        return join_warp(Op{}, lane < count ? from_word(Op{}, words[lane]) : Op::identity);
    };
    value = join_warp(Op{}, value);
    if (lane == 0) of_warp[warp] = to_word(value);
    __syncthreads();
    if (blocks == 1 || warp == 0) value = join_words(of_warp, blockDim.x / warp_lanes);
    if (blocks == 1) return value;
    if (Mode && teams.words) {
        if (warp == 0) {
            uint64_t *words = teams.words + (uint64_t{row} * 2 + Op::round) * blocks;
            of_block[0] = to_word(join_through_memory<Op>(value, words, block, blocks));
        }
        __syncthreads();
        return from_word(Op{}, of_block[0]);
    }
    if (Op::round == 0 && turn == 0) memory.mailbox.await_open();
    if (threadIdx.x == 0) memory.mailbox.expect(Op::round, blocks);
    if (threadIdx.x < blocks)
        memory.mailbox.send(Op::round, lane, &of_block[block], to_word(value));
    memory.mailbox.wait(Op::round, turn);
    return join_warp<64>(Op{}, lane < blocks ? from_word(Op{}, of_block[lane]) : Op::identity);
}

/* Asks for a run of a row's packs to be brought into L2. */
template <typename T>
__device__ __forceinline__ void prefetch(const Row<T> &row, int first, int count) {
#if __CUDA_ARCH__ >= 900
    count = min(count, int(row.packs) - first);
    if (count > 0 && is_aligned(row.x))
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(row.x + first * row.items),
                     "r"(count * pack_bytes));
#endif
}

template <typename T, int Packs, int Mode>
__global__ void __launch_bounds__(Packs *pack_items<T> > 32 ? 512 : max_threads, 1)
    softmax_blocks(const __grid_constant__ Task task, const Teams teams) {
    __shared__ TeamMemory memory;
    extern __shared__ uint4 stage_memory[];
    constexpr bool Staged = Mode == 2;
    const uint32_t team = teams.blocks.quotient(blockIdx.x);
    const int block = blockIdx.x - team * teams.blocks.value;
    const int member = block * blockDim.x + threadIdx.x, lane = threadIdx.x % warp_lanes;
    if (teams.blocks.value > 1 && !teams.words) memory.mailbox.open();
    Pack<T> *stage =
        Staged ? (Pack<T> *)stage_memory + (threadIdx.x - lane) * Packs + lane : nullptr;
    const auto share_of = [&](const Row<T> &row) {
        /* Starting early puts each warp's stores on whole 128-byte lines. */
        const int early = uint32_t(reinterpret_cast<uintptr_t>(row.y)) / pack_bytes & teams.early;
        return Share<T, Packs>(row, member, (member - lane) * Packs + lane - early, warp_lanes);
    };
    const auto fetch = [&](uint32_t index) {
        if (index < task.count) share_of(Row<T>(task, index)).fetch(stage);
        __pipeline_commit();
    };
    if (Staged) fetch(team);
    for (uint32_t index = team, turn = 0; Mode == 0 || index < task.count;
         index += teams.count, turn++) {
        const Row<T> row(task, index);
        auto share = share_of(row);
        const auto ahead = [&] {
            if (threadIdx.x == blockDim.x - 1 && teams.ahead && index + teams.ahead < task.count)
                prefetch(Row<T>(task, index + teams.ahead), block * blockDim.x * Packs,
                         blockDim.x * Packs);
        };
        if (Staged) __pipeline_wait_prior(0);
        float max = share.load(task, stage);
        if (Staged) fetch(index + teams.count);
        ahead();
        max = join_team<Max, Mode>(max, teams, memory, index, block, turn);
        uint64_t total = share.weigh_all(task, max);
        total = join_team<Sum, Mode>(total, teams, memory, index, block, turn);
        share.store(Finish(task.log, meg_total_of(total)));
        if (Mode == 0) break;
    }
}

int items_of(const meg_rows &rows) { return pack_bytes / meg_size_of(rows.operand[0].dtype); }

/* The padding needs a scale that keeps it infinite. */
bool suits(const meg_problem &problem) {
    return Task::can_describe(problem.rows) && meg_rows_contiguous(&problem.rows) &&
           problem.softmax.scale != 0;
}

template <typename T, typename Body>
auto with_packs(int64_t packs, Body body) {
    if constexpr (sizeof(T) == 2)
        return with_at_least<1, 2, 3, 4>(packs, body);
    else
        return with_at_least<1, 2, 3, 4, 6, 8>(packs, body);
}

meg_fit plan_warp(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || rows.length > warp_lanes * thread_items) return MEG_FIT_NONE;
    const int items = items_of(rows);
    const int64_t packs = meg_max(rows.length / items, 1);
    /* Each element of a head or a tail needs a lane. */
    const int64_t lanes = meg_min(meg_max(ceil_pow2(meg_ceil_div(packs, 4)), items), warp_lanes);
    plan->param[THREADS] = 128;
    plan->param[BLOCKS] = lanes;
    plan->param[PACKS] = meg_ceil_div(packs, lanes);
    plan->variant = int32_t(plan->param[PACKS] * 100 + lanes);
    return MEG_FIT_BEST;
}

meg_status run_warp(meg_handle *handle, const meg_problem *problem, const meg_plan *plan, char *) {
    const Task task(*problem);
    const unsigned threads = plan->param[THREADS], lanes = plan->param[BLOCKS];
    const Launch shape{unsigned(meg_ceil_div(task.count, threads / lanes)), threads};
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        return with_packs<T>(plan->param[PACKS], [&](auto packs) {
            return launch<softmax_warp<T, packs()>>(handle, shape, task, __builtin_ctz(lanes));
        });
    });
}

/* Shares each row evenly between `blocks` blocks. */
bool plan_team(const meg_rows &rows, int64_t blocks, meg_plan *plan) {
    const int items = items_of(rows), per_thread = thread_items / items;
    const int64_t packs = meg_max(rows.length / items, 1);
    const int64_t warps = meg_ceil_div(packs, blocks * warp_lanes * per_thread);
    plan->param[PACKS] = per_thread;
    plan->param[THREADS] = warps * warp_lanes;
    plan->param[BLOCKS] = blocks;
    plan->param[TEAMS] = meg_min(rows.count, INT32_MAX / blocks);
    plan->variant = int32_t(blocks);
    return warps * warp_lanes <= max_threads;
}

meg_fit plan_block(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    if (!suits(*problem) || !plan_team(problem->rows, 1, plan)) return MEG_FIT_NONE;
    return MEG_FIT_BEST;
}

meg_fit plan_cluster(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || meg_cuda_context_of(handle)->cluster_blocks < 2) return MEG_FIT_NONE;
    const int64_t blocks = ceil_pow2(meg_ceil_div(rows.length, 512 * thread_items));
    if (!plan_team(rows, meg_min(meg_max(blocks, 2), meg_cuda_context_of(handle)->cluster_blocks),
                   plan))
        return MEG_FIT_NONE;
    return MEG_FIT_BEST;
}

meg_fit plan_grid(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!suits(*problem)) return MEG_FIT_NONE;
    const int64_t resident = meg_cuda_context_of(handle)->multiprocessors * 2;
    const int64_t blocks = meg_max(meg_ceil_div(rows.length, 512 * thread_items), 2);
    if (blocks > resident || !plan_team(rows, blocks, plan)) return MEG_FIT_NONE;
    plan->param[TEAMS] = meg_min(rows.count, resident / blocks);
    plan->variant = 0;
    meg_plan_reserve(plan, rows.count * 2 * blocks, sizeof(uint64_t));
    return MEG_FIT_BEST;
}

meg_status run_blocks(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    Task task(*problem);
    Teams teams{Divisor(plan->param[BLOCKS]),
                uint32_t(plan->param[TEAMS]),
                uint32_t(plan->param[AHEAD]),
                plan->workspace ? reinterpret_cast<uint64_t *>(workspace) : nullptr,
                int(plan->param[FLAGS]),
                !(plan->param[FLAGS] & 1) &&
                        plan->param[PACKS] * plan->param[THREADS] * plan->param[BLOCKS] >=
                            task.length / items_of(problem->rows) + 7
                    ? 7
                    : 0};
    Launch shape{teams.count * teams.blocks.value, unsigned(plan->param[THREADS]),
                 size_t(teams.flags & 4 ? plan->param[THREADS] * plan->param[PACKS] * 16 : 0),
                 teams.blocks.value};
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto go = [&](auto packs, auto staged) {
            constexpr auto kernel = softmax_blocks<T, packs(), staged()>;
            if (!teams.words) return launch<kernel>(handle, shape, task, teams);
            void *arguments[] = {&task, &teams};
            const cudaStream_t stream = meg_cuda_stream(handle);
            cudaError_t error = lift_limits<kernel>(handle);
            if (!error) error = cudaMemsetAsync(workspace, 0, plan->workspace, stream);
            if (!error)
                error = cudaLaunchCooperativeKernel(kernel, shape.grid, shape.block, arguments,
                                                    shape.shared, stream);
            return meg_cuda_check(handle, error, "launching a kernel");
        };
        constexpr int full = thread_items / pack_items<T>;
        return go(std::integral_constant<int, full>{}, std::integral_constant<int, 1>{});
    });
}

} // namespace

const meg_tier warp_tier = {"warp", plan_warp, run_warp};
const meg_tier block_tier = {"block", plan_block, run_blocks};
const meg_tier cluster_tier = {"cluster", plan_cluster, run_blocks};
const meg_tier grid_tier = {"grid", plan_grid, run_blocks};

} // namespace meg::softmax
