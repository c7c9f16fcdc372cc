/* Softmax of long contiguous rows that fit on chip: up to 4 million elements on an H100.
 *
 * A team of blocks reads its row once and writes it once. The team is one block, a cluster, or,
 * beyond those, any blocks of a cooperative grid. Rows are held in registers; a 16-bit row, which
 * needs twice the arithmetic per byte, keeps a part in shared memory rather than take larger
 * blocks. Small blocks let a multiprocessor work on several rows, each at a different step, and a
 * prefetch into L2 keeps memory busy while they compute or wait. */
#include <cuda_pipeline_primitives.h>

#include "cuda/launch.cuh"
#include "cuda/softmax_exchange.cuh"
#include "cuda/softmax_share.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { THREADS, BLOCKS, STASHED, AHEAD, TEAMS }; /* the plan's parameters */

struct Teams {
    Divisor blocks;  /* in a team */
    int stashed;     /* packs that each thread keeps in shared memory */
    uint32_t ahead;  /* how many rows further on to prefetch */
    uint32_t count;  /* of teams in a cooperative grid; each takes every count-th row */
    uint64_t *words; /* a cooperative grid's: two for each block of each row */
};

/* The packs of a thread's share from `first` on, in shared memory. Each has room to be widened. */
template <typename T, typename Share>
class Stash {
  public:
    __device__ __forceinline__ Stash(const Share &share, int first, int count, uint4 *shared)
        : share(share), first(first), count(count) {
        const int lane = threadIdx.x % warp_lanes;
        slots = shared + (threadIdx.x - lane) * count * parts + lane;
    }

    __device__ __forceinline__ void start_loading() const {
#pragma unroll 1
        for (int k = 0; holds(k); k++) {
            const T *from = share.x_at(first + k);
            if (is_aligned(from))
                __pipeline_memcpy_async(&slot(k), from, pack_bytes);
            else
                slot(k) = bit_cast<uint4>(gather_pack(from));
        }
        __pipeline_commit();
    }

    __device__ __forceinline__ float raise_max(const Task &task, float max) const {
        __pipeline_wait_prior(0);
#pragma unroll 1
        for (int k = 0; holds(k); k++) {
            float of_pack;
            One{{bit_cast<Pack<T>>(uint4(slot(k)))}}.find_max(task, &of_pack);
            max = max_or_nan(max, of_pack);
        }
        return max;
    }

    __device__ __forceinline__ uint64_t weigh(const Task &task, float max) const {
        uint64_t total = 0;
#pragma unroll 1
        for (int k = 0; holds(k); k++) {
            One held{{bit_cast<Pack<T>>(uint4(slot(k)))}};
            held.add_weights(task, &max, &total);
#pragma unroll
            for (int part = 0; part < parts; part++)
                slot(k, part) = bit_cast<uint4>(narrow_pack<float>(held.kept[0] + 4 * part));
        }
        return total;
    }

    __device__ __forceinline__ void store(Finish finish) const {
#pragma unroll 1
        for (int k = 0; holds(k); k++) {
            One held;
#pragma unroll
            for (int part = 0; part < parts; part++)
                widen_pack(bit_cast<Pack<float>>(uint4(slot(k, part))), held.kept[0] + 4 * part);
            store_pack(share.y_at(first + k), held.output(0, &finish));
        }
    }

  private:
    using One = Held<T, pack_items<T>, 1>;
    static constexpr int parts = sizeof(float) / sizeof(T);
    const Share &share;
    int first, count;
    uint4 *slots;

    __device__ __forceinline__ bool holds(int k) const { return k < count && share.has(first + k); }
    __device__ __forceinline__ uint4 &slot(int k, int part = 0) const {
        return slots[(k * parts + part) * warp_lanes];
    }
};

struct TeamMemory {
    Mailbox mailbox;
    uint64_t of_warp[2][warp_lanes], of_block[2][warp_lanes];
};

/* Gives every thread of a team the joined value: warps first, then blocks. */
template <bool Cooperative, typename Op>
__device__ __forceinline__ auto join_team(Op op, typename Op::Value value, const Teams &teams,
                                          TeamMemory &memory, uint32_t row, int block) {
    const int lane = threadIdx.x % warp_lanes, warp = threadIdx.x / warp_lanes;
    const int blocks = teams.blocks.value;
    uint64_t *of_warp = memory.of_warp[op.round], *of_block = memory.of_block[op.round];
    const auto own = [&](const uint64_t *words, int count) {
        return lane < count ? op.from_word(words[lane]) : Op::identity;
    };
    value = join_warp(op, value);
    if (lane == 0) of_warp[warp] = op.to_word(value);
    __syncthreads();
    if (blocks == 1 || warp == 0) value = join_warp(op, own(of_warp, blockDim.x / warp_lanes));
    if (blocks == 1) return value;
    if constexpr (Cooperative) {
        uint64_t *words = teams.words + (uint64_t{row} * 2 + op.round) * blocks;
        if (warp == 0) value = join_through_memory(op, value, words, block, blocks);
        if (threadIdx.x == 0) of_block[0] = op.to_word(value);
        __syncthreads();
        return op.from_word(of_block[0]);
    } else {
        if (op.round == 0) memory.mailbox.await_open();
        if (threadIdx.x == 0) memory.mailbox.expect(op.round, blocks);
        if (threadIdx.x < blocks)
            memory.mailbox.send(op.round, lane, &of_block[block], op.to_word(value));
        memory.mailbox.wait(op.round);
        return join_warp<64>(op, own(of_block, blocks));
    }
}

/* Asks for a run of a row's packs to be brought into L2. */
template <typename T>
__device__ __forceinline__ void prefetch(const Row<T> &row, int first, int count) {
#if __CUDA_ARCH__ >= 900
    const T *from = row.x + first * row.items;
    const int skipped = items_before_pack(from);
    count = min(count, int(row.packs) - first) - (skipped > 0);
    if (count > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from + skipped),
                     "r"(count * pack_bytes));
#endif
}

enum class Kind { plain, stashing, cooperative };

template <typename T, Kind K>
__global__ void __launch_bounds__(max_threads, 1)
    softmax_blocks(const __grid_constant__ Task task, const Teams teams) {
    constexpr bool cooperative = K == Kind::cooperative, stashing = K == Kind::stashing;
    constexpr int in_registers = thread_items / pack_items<T>;
    __shared__ TeamMemory memory;
    extern __shared__ uint4 stashes[];
    uint32_t index = teams.blocks.quotient(blockIdx.x);
    const int block = blockIdx.x - index * teams.blocks.value;
    const int member = block * blockDim.x + threadIdx.x, lane = threadIdx.x % warp_lanes;
    const int stashed = stashing ? teams.stashed : 0, packs = in_registers + stashed;
    const auto join = [&](auto op, auto value) {
        return join_team<cooperative>(op, value, teams, memory, index, block);
    };
    if (!cooperative && teams.blocks.value > 1) memory.mailbox.open();
    do {
        Share<T, in_registers> share(Row<T>(task, index), member, (member - lane) * packs + lane,
                                     warp_lanes);
        const Stash<T, decltype(share)> stash(share, in_registers, stashed, stashes);
        if (!cooperative) follow_previous_kernel();
        if (stashing) stash.start_loading();
        float max = share.load(task);
        if (stashing) max = stash.raise_max(task, max);
        if (threadIdx.x == blockDim.x - 1 && teams.ahead < task.count - index)
            prefetch(Row<T>(task, index + teams.ahead), block * blockDim.x * packs,
                     blockDim.x * packs);
        max = join(Max{}, max);
        uint64_t total = stashing ? stash.weigh(task, max) : 0;
        total += share.weigh(task, max);
        const Finish finish(task.log, join(Sum{}, total));
        share.store(finish);
        if (stashing) stash.store(finish);
    } while (cooperative && (index += teams.count) < task.count);
}

bool suits(const meg_problem &problem) {
    return Task::can_describe(problem) && meg_rows_contiguous(&problem.rows);
}

int items_of(const meg_rows &rows) { return pack_bytes / meg_size_of(rows.operand[0].dtype); }

size_t stash_bytes(const meg_rows &rows, int64_t threads, int64_t stashed) {
    return threads * stashed * items_of(rows) * sizeof(float);
}

/* Shares each row evenly between `blocks` blocks of at most `threads`. */
void share_out(const meg_rows &rows, int64_t blocks, int64_t threads, meg_plan *plan) {
    const int64_t in_registers = thread_items / items_of(rows);
    const int64_t of_block = meg_max(meg_ceil_div(rows.length / items_of(rows), blocks), 1);
    const int64_t of_thread = meg_max(meg_ceil_div(of_block, threads), in_registers);
    plan->param[THREADS] = meg_ceil_div(of_block, of_thread * warp_lanes) * warp_lanes;
    plan->param[BLOCKS] = blocks;
    plan->param[STASHED] = of_thread - in_registers;
}

/* Whether the GPU could hold all the rows at once, so that latency decides. */
bool few(const meg_cuda_context &context, const meg_rows &rows) {
    return rows.count <= int64_t{context.multiprocessors} * few_rows_items / rows.length;
}

/* The blocks of `threads` whose registers would hold a row, up to the largest cluster. */
int64_t blocks_for(const meg_cuda_context &context, const meg_rows &rows, int threads) {
    const int64_t wanted = ceil_pow2(meg_ceil_div(rows.length, threads * thread_items));
    return meg_min(wanted, meg_max(context.cluster_blocks, 1));
}

/* Returns whether the grid can be launched. */
bool plan_team(const meg_cuda_context &context, const meg_rows &rows, int64_t blocks, int threads,
               meg_plan *plan) {
    share_out(rows, blocks, threads, plan);
    plan->param[AHEAD] =
        meg_ceil_div(prefetch_bytes(context), rows.length * meg_size_of(rows.operand[0].dtype));
    plan->variant = int32_t(blocks);
    return rows.count <= INT32_MAX / blocks;
}

/* Rows that overflow the registers of small blocks get a stash. Shorter ones can have one by giving
 * up a third of their threads, which pays only where that leaves a single warp. */
meg_fit plan_stash(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || rows.operand[0].dtype == MEG_DTYPE_F32) return MEG_FIT_NONE;
    const int64_t blocks = blocks_for(context, rows, team_block);
    const bool overflows = rows.length > blocks * team_block * thread_items;
    const int smallest = overflows
                             ? team_block
                             : int(meg_max(rows.length / blocks / one_warp_until, 1)) * warp_lanes;
    for (const int threads : {smallest, 2 * team_block}) {
        if (!plan_team(context, rows, blocks, threads, plan) || !plan->param[STASHED]) break;
        /* Enough blocks must fit a multiprocessor to fill its registers. */
        const size_t bytes = stash_bytes(rows, plan->param[THREADS], plan->param[STASHED]);
        if (bytes + shared_overhead > size_t(context.shared_per_block / (max_threads / threads)))
            continue;
        const bool pays = (overflows || rows.length <= one_warp_until) && !few(context, rows);
        return pays ? MEG_FIT_BEST : MEG_FIT_ABLE;
    }
    return MEG_FIT_NONE;
}

meg_fit plan_block(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || !plan_team(context, rows, 1, max_threads, plan) || plan->param[STASHED])
        return MEG_FIT_NONE;
    return blocks_for(context, rows, team_block) > 1 ? MEG_FIT_ABLE : MEG_FIT_BEST;
}

meg_fit plan_cluster(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || context.cluster_blocks < 2) return MEG_FIT_NONE;
    const bool latency = few(context, rows);
    const int64_t blocks =
        meg_max(blocks_for(context, rows, latency ? small_block : team_block), 2);
    if (!plan_team(context, rows, blocks, max_threads, plan) || plan->param[STASHED])
        return MEG_FIT_NONE;
    return latency && plan->param[THREADS] > grid_block ? MEG_FIT_ABLE : MEG_FIT_BEST;
}

meg_fit plan_grid(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t resident =
        meg_cuda_context_of(handle)->multiprocessors * (max_threads / grid_block);
    const int64_t blocks = meg_max(meg_ceil_div(rows.length, grid_block * thread_items), 2);
    if (!suits(*problem) || blocks > resident) return MEG_FIT_NONE;
    share_out(rows, blocks, grid_block, plan);
    plan->param[AHEAD] = plan->param[TEAMS] = meg_min(rows.count, resident / blocks);
    meg_plan_reserve(plan, rows.count * 2 * blocks, sizeof(uint64_t));
    return MEG_FIT_BEST;
}

Teams teams_of(const meg_plan &plan, char *workspace) {
    return {Divisor(uint32_t(plan.param[BLOCKS])), int(plan.param[STASHED]),
            uint32_t(plan.param[AHEAD]), uint32_t(plan.param[TEAMS]),
            reinterpret_cast<uint64_t *>(workspace)};
}

meg_status run_blocks(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *) {
    const Task task(*problem);
    const Teams teams = teams_of(*plan, nullptr);
    const unsigned threads = unsigned(plan->param[THREADS]), blocks = teams.blocks.value;
    const Launch shape{task.count * blocks, threads,
                       stash_bytes(problem->rows, threads, teams.stashed), blocks, true};
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        if constexpr (sizeof(T) == 2)
            if (teams.stashed)
                return launch<softmax_blocks<T, Kind::stashing>>(handle, shape, task, teams);
        return launch<softmax_blocks<T, Kind::plain>>(handle, shape, task, teams);
    });
}

/* Blocks wait for each other, so the launch is cooperative: it fails unless all can be resident. */
meg_status run_grid(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                    char *workspace) {
    Task task(*problem);
    Teams teams = teams_of(*plan, workspace);
    void *arguments[] = {&task, &teams};
    const cudaStream_t stream = meg_cuda_stream(handle);
    const auto kernel = with_narrow_float(problem->rows.operand[0].dtype, [](auto zero) {
        return &softmax_blocks<decltype(zero), Kind::cooperative>;
    });
    cudaError_t error = cudaMemsetAsync(workspace, 0, plan->workspace, stream);
    if (!error)
        error = cudaLaunchCooperativeKernel(kernel, teams.count * teams.blocks.value,
                                            unsigned(plan->param[THREADS]), arguments, 0, stream);
    return meg_cuda_check(handle, error, "launching a kernel");
}

} // namespace

const meg_tier stash_tier = {"stash", plan_stash, run_blocks};
const meg_tier block_tier = {"block", plan_block, run_blocks};
const meg_tier cluster_tier = {"cluster", plan_cluster, run_blocks};
const meg_tier grid_tier = {"grid", plan_grid, run_grid};

} // namespace meg::softmax
