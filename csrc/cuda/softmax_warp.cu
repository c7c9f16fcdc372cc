/* Softmax of contiguous rows of up to 1024 elements.
 *
 * A warp, or part of one, reads a row into registers, 16 bytes at a time, and writes it once. It
 * needs neither shared memory nor a barrier. */
#include "cuda/launch.cuh"
#include "cuda/softmax_fused.cuh"
#include "cuda/softmax_share.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { LANES }; /* the plan's parameter */

/* 2^lane_bits lanes take a row. */
struct Team {
    int lanes, member;
    uint32_t row;

    __device__ __forceinline__ explicit Team(int lane_bits)
        : lanes(1 << lane_bits), member(threadIdx.x & (lanes - 1)),
          row(blockIdx.x * (small_block >> lane_bits) + (threadIdx.x >> lane_bits)) {}

    template <typename Op>
    __device__ __forceinline__ auto join(Op op, typename Op::Value value) const {
        return lanes == warp_lanes ? join_warp(op, value) : join_lanes(op, value, lanes);
    }
};

template <typename T, int Packs>
__global__ void __launch_bounds__(small_block, max_threads / small_block)
    softmax_warp(const __grid_constant__ Task task, int lane_bits) {
    const Team team(lane_bits);
    Row<T> row(task, team.row);
    if (team.row >= task.count) row.head = row.packs = row.tail = 0;
    Share<T, Packs> share(row, team.member, team.member, team.lanes);
    follow_previous_kernel();
    share.fetch(task);
    const float max = team.join(Max{}, share.find_max(task));
    share.store(Finish(task.log, team.join(Sum{}, share.weigh(task, max))));
}

template <typename Work, typename Body>
__global__ void __launch_bounds__(small_block, max_threads / small_block)
    fused_warp(const __grid_constant__ FusedTask task, int lane_bits) {
    const Team team(lane_bits);
    follow_previous_kernel();
    const Work work(task, min(team.row, task.count - 1));
    RowScores<Body> share({task, work.at, team.row < task.count ? task.length : 0}, work.visible(),
                          team.member, team.member, team.lanes);
    work.run(share, [&](auto op, auto value) { return team.join(op, value); });
}

/* Calls `body` with the packs that each lane holds. */
template <typename T, typename Body>
auto with_packs(int64_t length, int64_t lanes, Body body) {
    const int64_t packs = meg_ceil_div(length / pack_items<T>, lanes);
    if constexpr (sizeof(T) == 2)
        return with_at_least<1, 2, 3, 4>(packs, body);
    else
        return with_at_least<1, 2, 3, 4, 6, 8>(packs, body);
}

/* The same for a fused kernel, with the elements in a pack first. It skips packs that it lacks, so
 * it needs fewer sizes. */
template <typename Body>
auto with_fused_packs(const meg_problem &problem, int64_t lanes, Body body) {
    return with_at_least<pack_items<float>, pack_items<bf16>>(items_of(problem), [&](auto items) {
        const int64_t packs = meg_ceil_div(problem.rows.length / items, lanes);
        return with_at_least<thread_items / 2 / items, thread_items / items>(
            packs, [&](auto held) { return body(items, held); });
    });
}

/* Whether no row has a head or a tail, given an aligned output. */
bool whole_packs(const meg_rows &rows, int items) {
    int64_t sizes = rows.length;
    for (int d = 0; d < rows.rank; d++)
        sizes |= output_of(rows).stride[d];
    return sizes % items == 0;
}

meg_fit plan_warp(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!Task::can_describe(*problem) || !is_contiguous(*problem) ||
        rows.length > warp_lanes * held_packs(*problem) * items_of(*problem))
        return MEG_FIT_NONE;
    const int items = items_of(*problem);
    const int64_t packs = rows.length / items;
    const bool whole = whole_packs(rows, items);
    const int64_t per_lane = packs <= two_packs_until ? 2 : packs <= three_packs_until ? 3 : 4;
    /* Each element of a head or a tail needs a lane. */
    const int64_t lanes = std::clamp<int64_t>(ceil_pow2(meg_ceil_div(packs, per_lane)),
                                              whole ? 1 : items, warp_lanes);
    const auto variant = [&](int held) { return int32_t(100 * held + lanes); };
    plan->param[LANES] = lanes;
    if (is_fused(*problem)) {
        plan->variant = with_fused_packs(
            *problem, lanes, [&](auto, auto held) { return fused_variant + variant(held); });
        return has_slivers(*problem) ? MEG_FIT_ABLE : MEG_FIT_BEST;
    }
    plan->variant = with_narrow_float(rows.operand[0].dtype, [&](auto zero) {
        return with_packs<decltype(zero)>(rows.length, lanes, variant);
    });
    const bool fills_lanes = whole && (packs == 2 || packs % 4 == 0);
    const bool stage = meg_rows_dense(&rows) && packs < staged_packs_below && !fills_lanes;
    return stage ? MEG_FIT_ABLE : MEG_FIT_BEST;
}

meg_status run_warp(meg_handle *handle, const meg_problem *problem, const meg_plan *plan, char *) {
    const meg_rows &rows = problem->rows;
    /* An output that is not aligned gives every row a head. */
    const int lanes =
        int(meg_max(plan->param[LANES], is_aligned(output_of(rows).data) ? 1 : items_of(*problem)));
    const int lane_bits = __builtin_ctz(lanes);
    const Launch shape{unsigned(meg_ceil_div(rows.count, small_block / lanes)), small_block, 0, 1,
                       true};
    if (is_fused(*problem))
        return with_work(*problem, [&](auto work) {
            return with_fused_packs(*problem, lanes, [&](auto items, auto packs) {
                return launch<fused_warp<typename decltype(work)::Type, Scores<items(), packs()>>>(
                    handle, shape, FusedTask(handle, *problem), lane_bits);
            });
        });
    return with_narrow_float(rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        return with_packs<T>(rows.length, lanes, [&](auto packs) {
            return launch<softmax_warp<T, packs()>>(handle, shape, Task(*problem), lane_bits);
        });
    });
}

} // namespace

const meg_tier warp_tier = {"warp", plan_warp, run_warp};

} // namespace meg::softmax
