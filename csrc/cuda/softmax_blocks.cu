/* Softmax of long contiguous rows that fit on chip: up to 4 million elements on an H100.
 *
 * A team of blocks reads its row once and writes it once. The team is one block, a cluster, or,
 * beyond those, any blocks of a cooperative grid. Rows are held in registers; a long one keeps
 * a part in shared memory, its stash, rather than take larger blocks. Small blocks let a
 * multiprocessor work on several rows, each at a different step, and a prefetch into L2 keeps
 * memory busy while they compute or wait. The deep tier gives each thread twice the share. */
#include "cuda/softmax_blocks.cuh"
#include "cuda/softmax_deep.cuh"

namespace meg::softmax {
namespace {

enum { THREADS, BLOCKS, STASHED, AHEAD, TEAMS, PACE }; /* the plan's parameters */

bool suits(const meg_problem &problem) {
    return Task::can_describe(problem) && is_contiguous(problem) && !has_slivers(problem);
}

/* Whether the rows are cross-entropy's, with no gradient, and stay in 16 bits. */
bool stays_packed(const meg_rows &rows) { return !rows.operand[1].dtype && widest_size(rows) == 2; }

/* The elements in a thread's registers. */
int held_items(const meg_problem &problem) {
    return stays_packed(problem.rows) ? packed_items : held_packs(problem) * items_of(problem);
}

/* Whether the kernel knows the dtype, and so can have a stash. */
bool has_one_dtype(const meg_problem &problem) {
    if (problem.op != MEG_OP_CROSS_ENTROPY) return !is_fused(problem);
    return widest_size(problem.rows) == 2 && !stays_packed(problem.rows);
}

size_t stash_bytes(const meg_problem &problem, const meg_plan &plan) {
    return plan.param[THREADS] * plan.param[STASHED] * items_of(problem) * sizeof(float);
}

/* Shares each row evenly between `blocks` blocks of at most `threads`. */
void share_out(const meg_problem &problem, int64_t blocks, int64_t threads, meg_plan *plan) {
    const int64_t items = items_of(problem), in_registers = held_items(problem) / items;
    const int64_t of_block = meg_max(meg_ceil_div(problem.rows.length / items, blocks), 1);
    const int64_t of_thread = meg_max(meg_ceil_div(of_block, threads), in_registers);
    plan->param[THREADS] = meg_ceil_div(of_block, of_thread * warp_lanes) * warp_lanes;
    plan->param[BLOCKS] = blocks;
    plan->param[STASHED] = of_thread - in_registers;
}

/* Whether the GPU could hold all the rows at once, so that latency decides. */
bool few(const meg_cuda_context &context, const meg_rows &rows, int items = few_rows_items) {
    return rows.count <= int64_t{context.multiprocessors} * items / rows.length;
}

/* The blocks of `threads` whose registers would hold a row, up to the largest cluster. */
int64_t blocks_for(const meg_cuda_context &context, const meg_problem &problem, int threads) {
    const int64_t wanted =
        ceil_pow2(meg_ceil_div(problem.rows.length, threads * held_items(problem)));
    return meg_min(wanted, meg_max(context.cluster_blocks, 1));
}

/* Plans when rows are prefetched and started, with `resident` threads on a multiprocessor. Returns
 * whether the grid can be launched. */
bool schedule(const meg_cuda_context &context, const meg_problem &problem, int resident,
              meg_plan *plan) {
    const meg_rows &rows = problem.rows;
    const int64_t blocks = plan->param[BLOCKS];
    const int64_t row_bytes = rows.length * meg_size_of(rows.operand[0].dtype);
    plan->param[AHEAD] = meg_ceil_div(prefetch_bytes(context), row_bytes);
    if (blocks == context.cluster_blocks) {
        plan->param[TEAMS] = context.clusters * (resident / plan->param[THREADS]);
        if (rows.count > plan->param[TEAMS])
            plan->param[PACE] = row_bytes / (context.multiprocessors * paced_bytes);
        else
            plan->param[AHEAD] = rows.count; /* no row waits, so none is prefetched */
    }
    plan->variant = int32_t(blocks) + (plan->param[PACE] > 0) * paced_variant +
                    is_fused(problem) * fused_variant;
    return rows.count <= INT32_MAX / blocks;
}

bool plan_team(const meg_cuda_context &context, const meg_problem &problem, int64_t blocks,
               int threads, meg_plan *plan) {
    share_out(problem, blocks, threads, plan);
    return schedule(context, problem, max_threads, plan);
}

/* Shares a row out with a stash, unless too few such blocks would fit a multiprocessor to fill its
 * registers. */
bool plan_stashing(const meg_cuda_context &context, const meg_problem &problem, int64_t blocks,
                   int threads, meg_plan *plan) {
    return plan_team(context, problem, blocks, threads, plan) && plan->param[STASHED] &&
           stash_bytes(problem, *plan) + shared_overhead <=
               size_t(context.shared_per_block / (max_threads / threads));
}

/* A stash pays in three cases. */
meg_fit plan_stash(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || !has_one_dtype(*problem)) return MEG_FIT_NONE;
    const auto fit = [](bool pays) { return pays ? MEG_FIT_BEST : MEG_FIT_ABLE; };
    /* It leaves a 16-bit row, which needs twice the arithmetic per byte, to a single warp. */
    if (rows.length <= one_warp_until)
        return plan_stashing(context, *problem, 1, warp_lanes, plan)
                   ? fit(widest_size(rows) == 2 && !few(context, rows))
                   : MEG_FIT_NONE;
    const int64_t most = meg_max(context.cluster_blocks, 1);
    const int64_t blocks = meg_min(meg_ceil_div(rows.length, small_block * 2 * thread_items), most);
    /* The row overflows the registers of a cluster of small blocks. */
    const bool overflows = rows.length > most * team_block * thread_items;
    /* Cross-entropy's threads have more to do for each row, and there are many rows. */
    const bool amortises =
        problem->op == MEG_OP_CROSS_ENTROPY && blocks > 1 && !few(context, rows, many_rows_items);
    /* Softmax of such a row is slower in the smallest blocks, which would stash most of it. */
    const int least = overflows && problem->op != MEG_OP_CROSS_ENTROPY ? team_block : small_block;
    for (int threads = least; threads <= 2 * team_block; threads *= 2)
        if (plan_stashing(context, *problem, blocks, threads, plan))
            return fit((overflows && !few(context, rows)) || amortises);
    return MEG_FIT_NONE;
}

/* A deep share pays while the rows take a few rounds. Fewer wait on latency, unless the usual
 * shares would crowd a cluster, and more wait on memory. */
bool deep_pays(const meg_cuda_context &context, const meg_problem &problem, int64_t threads) {
    const meg_rows &rows = problem.rows;
    const bool narrow = widest_size(rows) == 2;
    const int64_t usual_threads = threads * deep_items / thread_items;
    if (few(context, rows))
        return rows.count > context.clusters ? usual_threads > grid_block
                                             : narrow && usual_threads > max_threads;
    const bool fills_registers = deep_threads % threads <= small_block;
    if (threads >= team_block) return fills_registers && few(context, rows, 3 * few_rows_items);
    const bool untested = narrow && !problem.softmax.log && problem.softmax.scale == 1;
    return untested && rows.length > deep_beyond && few(context, rows, 2 * few_rows_items);
}

meg_fit plan_deep(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    const int64_t items = items_of(*problem), held = rows.length & -items;
    if (!suits(*problem) || is_fused(*problem) || context.cluster_blocks < 2 || held < 2 * items)
        return MEG_FIT_NONE;
    const int64_t blocks =
        meg_min(meg_ceil_div(held, small_block * deep_items), context.cluster_blocks);
    const int64_t threads = meg_ceil_div(held, blocks * warp_lanes * deep_items) * warp_lanes;
    if (threads > deep_threads) return MEG_FIT_NONE;
    plan->param[THREADS] = threads;
    plan->param[BLOCKS] = blocks;
    if (!schedule(context, *problem, deep_threads, plan)) return MEG_FIT_NONE;
    return deep_pays(context, *problem, threads) ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

meg_fit plan_block(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    if (!suits(*problem) || !plan_team(context, *problem, 1, max_threads, plan) ||
        plan->param[STASHED])
        return MEG_FIT_NONE;
    return blocks_for(context, *problem, team_block) > 1 ? MEG_FIT_ABLE : MEG_FIT_BEST;
}

meg_fit plan_cluster(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    if (!suits(*problem) || context.cluster_blocks < 2) return MEG_FIT_NONE;
    const bool latency = few(context, rows);
    const int64_t blocks =
        meg_max(blocks_for(context, *problem, latency ? small_block : team_block), 2);
    if (!plan_team(context, *problem, blocks, max_threads, plan) || plan->param[STASHED])
        return MEG_FIT_NONE;
    const bool crowded = plan->param[THREADS] > grid_block && rows.count > context.clusters;
    return latency && crowded ? MEG_FIT_ABLE : MEG_FIT_BEST;
}

meg_fit plan_grid(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t resident =
        meg_cuda_context_of(handle)->multiprocessors * (max_threads / grid_block);
    const int64_t blocks = meg_max(meg_ceil_div(rows.length, grid_block * held_items(*problem)), 2);
    if (!suits(*problem) || blocks > resident) return MEG_FIT_NONE;
    share_out(*problem, blocks, grid_block, plan);
    plan->param[AHEAD] = plan->param[TEAMS] = meg_min(rows.count, resident / blocks);
    const int rounds = with_work(*problem, [](auto work) { return decltype(work)::Type::rounds; });
    meg_plan_reserve(plan, rows.count * rounds * blocks, sizeof(uint64_t));
    /* For plain softmax, the stream tier is faster unless the grid holds every row at once. */
    return is_fused(*problem) || rows.count == plan->param[TEAMS] ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

Teams teams_of(const meg_plan &plan, char *workspace) {
    return {Divisor(uint32_t(plan.param[BLOCKS])),
            int(plan.param[STASHED]),
            uint32_t(plan.param[AHEAD]),
            uint32_t(plan.param[TEAMS]),
            uint32_t(plan.param[PACE]),
            reinterpret_cast<uint64_t *>(workspace)};
}

/* The launch of a tier whose teams are blocks or clusters. */
Launch launch_of(const meg_problem &problem, const meg_plan &plan) {
    return {unsigned(problem.rows.count * plan.param[BLOCKS]), unsigned(plan.param[THREADS]),
            stash_bytes(problem, plan), unsigned(plan.param[BLOCKS]), true};
}

template <auto Function>
struct Kernel {
    static constexpr auto value = Function;
};

/* Calls `body` with the fused kernel for a problem. */
template <bool Cooperative, typename Body>
meg_status with_fused(const meg_problem &problem, Body body) {
    const auto with = [&](auto work, auto scores) {
        return body(Kernel<fused_blocks<typename decltype(work)::Type,
                                        typename decltype(scores)::Type, Cooperative>>{});
    };
    const bool narrow = items_of(problem) == pack_items<bf16>;
    using Narrow = Tag<Scores<pack_items<bf16>, thread_items / pack_items<bf16>>>;
    using Wide = Tag<Scores<pack_items<float>, thread_items / pack_items<float>>>;
    if (problem.op != MEG_OP_CROSS_ENTROPY) {
        const Tag<MaskedSoftmax> work;
        if (narrow) return with(work, Narrow{});
        return mask_of(problem) ? with(work, Tag<Scores<pack_items<float>, masked_packs>>{})
                                : with(work, Wide{});
    }
    const Tag<CrossEntropy> work;
    if (!narrow) return with(work, Wide{});
    if constexpr (Cooperative)
        if (!stays_packed(problem.rows)) return with(work, Narrow{});
    return problem.rows.operand[0].dtype == MEG_DTYPE_F16 ? with(work, Tag<PackedScores<f16>>{})
                                                          : with(work, Tag<PackedScores<bf16>>{});
}

meg_status run_blocks(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *) {
    const Teams teams = teams_of(*plan, nullptr);
    const Launch shape = launch_of(*problem, *plan);
    if (!has_one_dtype(*problem))
        return with_fused<false>(*problem, [&](auto kernel) {
            return launch<decltype(kernel)::value>(handle, shape, FusedTask(handle, *problem),
                                                   teams);
        });
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto run = [&](auto stashing) {
            if constexpr (sizeof(T) == 2)
                if (problem->op == MEG_OP_CROSS_ENTROPY)
                    return launch<cross_entropy_blocks<T, stashing()>>(
                        handle, shape, FusedTask(handle, *problem), teams);
            return launch<softmax_blocks<T, stashing()>>(handle, shape, Task(*problem), teams);
        };
        if (teams.stashed) return run(std::true_type{});
        return run(std::false_type{});
    });
}

meg_status run_deep(meg_handle *handle, const meg_problem *problem, const meg_plan *plan, char *) {
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        return launch<softmax_deep<decltype(zero)>>(handle, launch_of(*problem, *plan),
                                                    Task(*problem), teams_of(*plan, nullptr));
    });
}

/* Blocks wait for each other, so the launch is cooperative: it fails unless all can be resident. */
meg_status run_grid(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                    char *workspace) {
    FusedTask task(handle, *problem);
    Teams teams = teams_of(*plan, workspace);
    void *arguments[] = {&task, &teams};
    const cudaStream_t stream = meg_cuda_stream(handle);
    return with_fused<true>(*problem, [&](auto kernel) {
        cudaError_t error = cudaMemsetAsync(workspace, 0, plan->workspace, stream);
        if (!error)
            error =
                cudaLaunchCooperativeKernel(kernel.value, teams.count * teams.blocks.value,
                                            unsigned(plan->param[THREADS]), arguments, 0, stream);
        return meg_cuda_check(handle, error, "launching a kernel");
    });
}

} // namespace

const meg_tier deep_tier = {"deep", plan_deep, run_deep};
const meg_tier stash_tier = {"stash", plan_stash, run_blocks};
const meg_tier block_tier = {"block", plan_block, run_blocks};
const meg_tier cluster_tier = {"cluster", plan_cluster, run_blocks};
const meg_tier grid_tier = {"grid", plan_grid, run_grid};

} // namespace meg::softmax
