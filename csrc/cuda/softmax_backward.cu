/* Softmax's gradient: the tiers, which differ in how they cut the rows into patches. */
#include "cuda/softmax_backward.cuh"

#include "cuda/launch.cuh"

namespace meg::softmax_backward {
namespace {

/* Sizes in bytes count y and dy together. */
constexpr int row_patch_bytes = 16 << 10;
constexpr int column_patch_bytes = 32 << 10;
constexpr int thread_cap = 1024;
constexpr int least_patch_bytes = 2 << 10;
constexpr int block_patch_bytes = 72 << 10;
constexpr int cluster_patch_bytes = 128 << 10;
constexpr int bytes_per_thread = 192;
constexpr int width_bytes = 128;
constexpr int cluster_blocks = 8;
constexpr int longest_element_sum = 4;
constexpr int least_split_span = 128;
constexpr int most_partials = 1024;
constexpr int lone_row_bytes = 1024;

constexpr int fold_threads = 128;

enum { param_row_bits, param_span };

int element_bytes(const meg_rows &rows) { return meg_size_of(rows.operand[0].dtype); }
int sum_bytes(const meg_rows &rows) { return std::max(element_bytes(rows), int(sizeof(float))); }

int64_t patch_bytes(const meg_rows &rows, const Patching &patching) {
    return (int64_t{patching.span} << patching.row_bits) * 2 * element_bytes(rows);
}

int sum_lane_bits(const meg_rows &rows, const Patching &patching) {
    if (patching.across || patching.span <= longest_element_sum) return -1;
    const int64_t packs = meg_ceil_div(patching.span, pack_bytes / element_bytes(rows));
    return bits_to_hold(meg_min(packs, warp_lanes));
}

/* The most partial sums of one row that a block adds. */
int partials_per_block(const Patching &patching) {
    return std::max(most_partials >> patching.row_bits, sum_radix);
}

int64_t shared_bytes(const meg_rows &rows, const Patching &patching) {
    const int lane_bits = sum_lane_bits(rows, patching);
    const int run = lane_bits < 0 ? sum_radix : pack_bytes / element_bytes(rows) << lane_bits;
    int64_t scratch = meg_ceil_div(patching.span, run);
    if (patching.pieces > 1)
        scratch =
            meg_max(scratch,
                    1 + block_sums_scratch(std::max(partials_per_block(patching), cluster_blocks)));
    return 2 * patching.shared_bytes(element_bytes(rows)) +
           (scratch << patching.row_bits) * sum_bytes(rows);
}

/* The elements for a patch: fewer than usual where that would leave multiprocessors idle. */
int64_t wanted_items(const meg_handle *handle, const meg_rows &rows, bool across) {
    const int64_t items = rows.count * rows.length / meg_cuda_context_of(handle)->multiprocessors;
    const int usual = across ? column_patch_bytes : row_patch_bytes;
    const int pair = 2 * element_bytes(rows);
    return std::clamp<int64_t>(items, least_patch_bytes / pair, usual / pair);
}

/* The rows that a patch needs for its accesses to coalesce. */
int least_row_bits(const meg_rows &rows, bool across) {
    const int64_t width = meg_min(width_bytes / element_bytes(rows), rows.extent[rows.rank - 1]);
    return across ? bits_to_hold(width) : 0;
}

Patching cut(const meg_handle *handle, const meg_rows &rows, bool across, Pass pass) {
    const int64_t wanted = wanted_items(handle, rows, across);
    int row_bits = least_row_bits(rows, across);
    int64_t span = rows.length;
    if (pass == Pass::block) {
        const bool lone = !across && meg_rows_contiguous(&rows) && !meg_rows_dense(&rows) &&
                          span * element_bytes(rows) >= lone_row_bytes;
        if (!lone) row_bits = std::max(row_bits, bits_within(meg_min(wanted / span, rows.count)));
    } else {
        const int64_t least =
            pass == Pass::cluster ? meg_ceil_div(span, cluster_blocks) : least_split_span;
        const int span_bits = std::max(bits_to_hold(least), bits_within(wanted >> row_bits));
        span = meg_min(span, int64_t{1} << span_bits);
    }
    /* No shared memory holds a patch near this limit. */
    return {rows, rows.length, across, row_bits, int(meg_min(span, 1 << 30))};
}

/* The patching of `count` partial sums for one launch of `fold`. */
Patching cut_partials(const meg_rows &rows, const Patching &patching, int64_t count) {
    return {rows, count, true, patching.row_bits, partials_per_block(patching)};
}

template <bool Across, Pass pass>
meg_fit plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_cuda_context *context = meg_cuda_context_of(handle);
    const meg_rows &rows = problem->rows;
    const Patching patching = cut(handle, rows, Across, pass);
    if (!patching.fits_grid() || shared_bytes(rows, patching) > context->shared_per_block ||
        (pass == Pass::cluster && (context->arch < 90 || patching.pieces == 1)))
        return MEG_FIT_NONE;
    plan->param[param_row_bits] = patching.row_bits;
    plan->param[param_span] = patching.span;

    int folds = 0;
    if (pass == Pass::sum) {
        int64_t count = patching.pieces, total = count;
        for (; count > partials_per_block(patching); folds++)
            total += count = cut_partials(rows, patching, count).pieces;
        meg_plan_reserve(plan, total * rows.count, sum_bytes(rows));
    }
    plan->variant =
        folds * 100 + int(patching.access(rows, 0)) * 10 + sum_lane_bits(rows, patching) + 1;

    const int64_t bytes = patch_bytes(rows, patching);
    const bool suits = pass == Pass::block     ? bytes <= block_patch_bytes
                       : pass == Pass::cluster ? bytes <= cluster_patch_bytes
                                               : true;
    return suits && Across == lies_across(rows) ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

template <typename T>
meg_status launch_patches(meg_handle *handle, const Launch &shape, const Job<T> &job, bool log) {
    return with_access(job.grid.access, [&](auto constant) {
        constexpr Access access = decltype(constant)::value;
        return log ? launch<patches<T, true, access>>(handle, shape, job)
                   : launch<patches<T, false, access>>(handle, shape, job);
    });
}

template <typename T>
meg_status run_passes(meg_handle *handle, const meg_problem &problem, const Patching &patching,
                      Pass pass, Wide<T> *partial) {
    const meg_rows &rows = problem.rows;
    const int threads = std::clamp(
        1 << bits_to_hold(patch_bytes(rows, patching) / bytes_per_thread), warp_lanes, thread_cap);
    const bool pieces_adjacent = pass == Pass::cluster || !patching.across;
    Job<T> job{PatchGrid(rows, rows.length, patching, threads, patching.access_now(rows, 0),
                         pieces_adjacent),
               pass == Pass::block && rows.length == 1 ? Pass::single : pass,
               Wide<T>(problem.softmax.scale),
               int(patching.shared_bytes(sizeof(T))),
               sum_lane_bits(rows, patching),
               partial,
               int(patching.pieces)};
    Launch shape{patching.blocks(), unsigned(threads), size_t(shared_bytes(rows, patching))};
    if (pass == Pass::cluster) shape.cluster = patching.pieces;
    MEG_TRY(launch_patches(handle, shape, job, problem.softmax.log));
    if (pass != Pass::sum) return MEG_OK;

    while (job.partials > partials_per_block(patching)) {
        const Patching folding = cut_partials(rows, patching, job.partials);
        const size_t shared = sizeof *partial * block_sums_scratch(folding.span)
                              << folding.row_bits;
        const Wide<T> *from = job.partial;
        job.partial += job.partials * rows.count;
        MEG_TRY(launch<fold<Wide<T>>>(handle, {folding.blocks(), fold_threads, shared, 1, true},
                                      PatchGrid(rows, job.partials, folding, fold_threads), from,
                                      job.partial));
        job.partials = folding.pieces;
    }
    job.pass = Pass::finish;
    shape.overlap = true;
    return launch_patches(handle, shape, job, problem.softmax.log);
}

template <bool Across, Pass pass>
meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
               char *workspace) {
    const meg_rows &rows = problem->rows;
    const Patching patching(rows, rows.length, Across, plan->param[param_row_bits],
                            plan->param[param_span]);
    return with_float(rows.operand[0].dtype, [&](auto type) {
        using T = decltype(type);
        return run_passes<T>(handle, *problem, patching, pass,
                             reinterpret_cast<Wide<T> *>(workspace));
    });
}

template <bool Across, Pass pass>
constexpr meg_tier tier(const char *name) {
    return {name, plan<Across, pass>, run<Across, pass>};
}

constexpr meg_tier tiers[] = {
    tier<false, Pass::block>("rows"),
    tier<false, Pass::cluster>("rows_cluster"),
    tier<false, Pass::sum>("rows_split"),
    tier<true, Pass::block>("columns"),
    tier<true, Pass::cluster>("columns_cluster"),
    tier<true, Pass::sum>("columns_split"),
};

} // namespace
} // namespace meg::softmax_backward

using meg::softmax_backward::tiers;

const meg_tier *const meg_cuda_softmax_backward_tiers[] = {
    &tiers[0], &tiers[1], &tiers[2], &tiers[3], &tiers[4], &tiers[5], nullptr};
