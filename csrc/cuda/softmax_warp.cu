/* Softmax of contiguous rows of up to 1024 elements.
 *
 * A warp, or part of one, reads a row into registers, 16 bytes at a time, and writes it once. It
 * needs neither shared memory nor a barrier. */
#include "cuda/launch.cuh"
#include "cuda/softmax_exchange.cuh"
#include "cuda/softmax_share.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { LANES }; /* the plan's parameter */

/* 2^lane_bits lanes take a row. */
template <typename T, int Packs>
__global__ void __launch_bounds__(small_block, max_threads / small_block)
    softmax_warp(const __grid_constant__ Task task, int lane_bits) {
    const int lanes = 1 << lane_bits, member = threadIdx.x & (lanes - 1);
    const uint32_t index = blockIdx.x * (small_block >> lane_bits) + (threadIdx.x >> lane_bits);
    Row<T> row(task, index);
    if (index >= task.count) row.head = row.packs = row.tail = 0;
    Share<T, Packs> share(row, member, member, lanes);
    const auto join = [&](auto op, auto value) {
        return lanes == warp_lanes ? join_warp(op, value) : join_lanes(op, value, lanes);
    };
    follow_previous_kernel();
    const float max = join(Max{}, share.load(task));
    share.store(Finish(task.log, join(Sum{}, share.weigh(task, max))));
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

/* Whether no row has a head or a tail, given an aligned output. */
bool whole_packs(const meg_rows &rows, int items) {
    int64_t sizes = rows.length;
    for (int d = 0; d < rows.rank; d++)
        sizes |= rows.operand[1].stride[d];
    return sizes % items == 0;
}

meg_fit plan_warp(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!Task::can_describe(*problem) || !meg_rows_contiguous(&rows) ||
        rows.length > warp_lanes * thread_items)
        return MEG_FIT_NONE;
    return with_narrow_float(rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        const int64_t packs = rows.length / pack_items<T>;
        const bool whole = whole_packs(rows, pack_items<T>);
        const int64_t per_lane = packs <= two_packs_until ? 2 : packs <= three_packs_until ? 3 : 4;
        /* Each element of a head or a tail needs a lane. */
        const int64_t lanes = std::clamp<int64_t>(ceil_pow2(meg_ceil_div(packs, per_lane)),
                                                  whole ? 1 : pack_items<T>, warp_lanes);
        plan->param[LANES] = lanes;
        plan->variant = with_packs<T>(rows.length, lanes,
                                      [&](auto held) { return int32_t(100 * held + lanes); });
        const bool fills_lanes = whole && (packs == 2 || packs % 4 == 0);
        const bool stage = meg_rows_dense(&rows) && packs < staged_packs_below && !fills_lanes;
        return stage ? MEG_FIT_ABLE : MEG_FIT_BEST;
    });
}

meg_status run_warp(meg_handle *handle, const meg_problem *problem, const meg_plan *plan, char *) {
    const Task task(*problem);
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        /* An output that is not aligned gives every row a head. */
        const int lanes = int(meg_max(plan->param[LANES], is_aligned(task.y) ? 1 : pack_items<T>));
        const Launch shape{unsigned(meg_ceil_div(task.count, small_block / lanes)), small_block, 0,
                           1, true};
        return with_packs<T>(task.length, lanes, [&](auto packs) {
            return launch<softmax_warp<T, packs()>>(handle, shape, task, __builtin_ctz(lanes));
        });
    });
}

} // namespace

const meg_tier warp_tier = {"warp", plan_warp, run_warp};

} // namespace meg::softmax
