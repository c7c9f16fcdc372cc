/* Top-k's tiers, and the sizes at which each is the fastest. Times are for f32 on an H100. */
#include "cuda/topk.cuh"

namespace meg::topk {
namespace {

using argsort::fit;

/* 16384 rows of 512: a warp takes 32 us to a block's 37 at k = 40, and 45 to 38 at k = 48. */
constexpr int64_t warp_max_k = 42, warp_any_k_length = 64;
/* 8192 rows of 1024: a sort takes 111 us to a block's 81 at k = 256, and 119 to 195 at k = 512.
 * Rows of 16 at k = 8 take 85 to a warp's 67; rows of 32 at k = 16 take 74 to 90. */
constexpr int64_t sort_max_ratio = 3, sort_min_k = 16;
/* Sorting pays from a smaller k where rows are short, or are many, up to the second length, and
 * 16-bit or strided. On an H200 with k at a third, 65536 rows of 256 take 108 us to a block's 204.
 */
constexpr int64_t cheap_sort_max_ratio = 4, cheap_sort_length = 512, cheap_sort_most_length = 4096;
/* So it does for a few rows whose k is beyond a block: one of 20000 takes 21 us to the radix tier's
 * 32. Longer ones are left to that tier, which needs far less workspace. */
constexpr int64_t lone_sort_length = 32768;
/* Rows of 4096 take 34 us with groups or without at k = 256, and 65 to 48 at k = 512. */
constexpr int64_t groups_min_ratio = 16;
/* Where each row has a multiprocessor: 16 rows of 4096 take 8.2 us with groups and 5.4 without. */
constexpr int64_t lone_groups_min_length = 4097;
/* One row of 8192 takes about 6 us fused or not. 32 rows of 32768 take 8.4 fused to 10.7, and 32 of
 * 50257 take 10.7 to 9.5. */
constexpr int64_t fused_any_count_length = 8192, fused_min_count = 32, fused_max_length = 40000;
/* 8 rows of 65536: blocks take 27 us to the radix tier's 39 at k = 6000, and 53 to 41 at k = 10000.
 * 64 rows take 63 to 110 there. */
constexpr int64_t block_max_k = 6144, block_any_k_count = 16;

bool suits_blocks(const meg_problem *problem) {
    return problem->topk.k <= block_max_k || problem->rows.count >= block_any_k_count;
}

bool suits_groups(const meg_handle *handle, const meg_problem *problem) {
    const meg_rows &rows = problem->rows;
    return suits_blocks(problem) && rows.length >= groups_min_ratio * problem->topk.k &&
           (rows.length >= lone_groups_min_length ||
            rows.count > meg_cuda_context_of(handle)->multiprocessors);
}

meg_fit fit_sort(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t length = rows.length, k = problem->topk.k;
    const bool favoured = rows.count > meg_cuda_context_of(handle)->multiprocessors &&
                          (meg_size_of(rows.operand[X].dtype) == 2 || lies_across(rows, X));
    const bool cheap = length <= (favoured ? cheap_sort_most_length : cheap_sort_length);
    const int64_t ratio = cheap ? cheap_sort_max_ratio : sort_max_ratio;
    return fit(plan_sort(handle, problem, plan),
               k == length || (k >= sort_min_k && ratio * k > length) ||
                   (!suits_blocks(problem) && length <= lone_sort_length));
}

meg_fit fit_warp(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return fit(plan_warp(handle, problem, plan),
               problem->topk.k <= warp_max_k || problem->rows.length <= warp_any_k_length);
}

meg_fit fit_fused(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t most = rows.count < fused_min_count ? fused_any_count_length : fused_max_length;
    return fit(plan_block(handle, problem, Grouping::in_block, plan),
               suits_groups(handle, problem) && rows.length <= most &&
                   (!lies_across(rows, X) || argsort::few_lie_across(rows)));
}

meg_fit fit_groups(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return fit(plan_block(handle, problem, Grouping::by_grid, plan), suits_groups(handle, problem));
}

meg_fit fit_block(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return fit(plan_block(handle, problem, Grouping::none, plan), suits_blocks(problem));
}

meg_fit fit_radix(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return fit(plan_radix(handle, problem, plan), true);
}

const meg_tier sort = {"sort", fit_sort, run_sort};
const meg_tier warp = {"warp", fit_warp, run_warp};
const meg_tier fused = {"fused", fit_fused, run_block};
const meg_tier groups = {"groups", fit_groups, run_block};
const meg_tier block = {"block", fit_block, run_block};
const meg_tier radix = {"radix", fit_radix, run_radix};

} // namespace
} // namespace meg::topk

const meg_tier *const meg_cuda_topk_tiers[] = {
    &meg::topk::sort,  &meg::topk::warp, &meg::topk::fused, &meg::topk::groups, &meg::topk::block,
    &meg::topk::radix, nullptr};
