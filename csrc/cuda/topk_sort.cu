/* Top-k as a prefix of argsort, for a k so near the length that selecting first saves nothing.
 *
 * With k equal to the length, argsort writes the outputs itself. */
#include "cuda/topk_sort.cuh"

extern "C" {
#include "core/dispatch.h"
}

namespace meg::topk {
namespace {

using argsort::INDICES, argsort::VALUES;

constexpr int threads = 256, thread_items = 4;

enum { COLUMNS, SORTING }; /* the plan's offsets */
enum { DIRECT, COPIED };   /* its variants */

/* A team of 2^team_bits threads takes a piece of a row, and each row has `pieces`. */
struct Pieces {
    int team_bits;
    int64_t pieces, blocks;

    explicit Pieces(const meg_problem *problem) {
        const int64_t wanted = meg_ceil_div(problem->topk.k, thread_items);
        team_bits = int(meg_min(bits_to_hold(wanted), bits_within(threads)));
        pieces = meg_ceil_div(wanted, 1 << team_bits);
        blocks = meg_ceil_div(problem->rows.count, threads >> team_bits);
    }
};

template <typename Bits>
__global__ void __launch_bounds__(threads)
    copy_columns(const __grid_constant__ Task<Bits> task, const uint32_t *columns,
                 const uint32_t pitch, const uint32_t *ordering, const int team_bits,
                 const Divisor pieces) {
    const uint32_t block = pieces.quotient(blockIdx.x), piece = blockIdx.x - block * pieces.value;
    const int64_t row = (int64_t{block} * threads + threadIdx.x) >> team_bits;
    const uint32_t first = piece * threads * thread_items + (threadIdx.x & ((1u << team_bits) - 1));
    const auto place = [&](int i) { return first + (i << team_bits); };
    follow_previous_kernel();
    if (row >= task.rows.count) return;
    const argsort::InputRow<Bits> input(task.rows, row);
    const Results<Bits> results(task, row);
    uint32_t column[thread_items];
    Bits value[thread_items];
#pragma unroll
    for (int i = 0; i < thread_items; i++)
        column[i] = ordering && place(i) < task.k ? ordering[row * pitch + place(i)] : place(i);
#pragma unroll
    for (int i = 0; i < thread_items; i++)
        column[i] = place(i) < task.k ? columns[row * pitch + column[i]] : no_column;
#pragma unroll
    for (int i = 0; i < thread_items; i++)
        value[i] = column[i] != no_column && results.output.has_values ? input.load(column[i]) : 0;
#pragma unroll
    for (int i = 0; i < thread_items; i++) {
        if (column[i] != no_column)
            results.store(place(i), value[i], column[i]);
        else if (place(i) < task.k)
            results.pad(place(i));
    }
}

int variant_of(const meg_problem *problem) {
    return problem->topk.k == problem->rows.length && !problem->topk.index_offset ? DIRECT : COPIED;
}

Sorting sorting_of_rows(const meg_handle *handle, const meg_problem *problem) {
    meg_rows rows = problem->rows;
    if (variant_of(problem) == COPIED) {
        rows.operand[VALUES] = {};
        rows.operand[INDICES] = {nullptr, MEG_DTYPE_I32, 1, {}};
        int64_t stride = rows.length;
        for (int d = rows.rank - 1; d >= 0; stride *= rows.extent[d--])
            rows.operand[INDICES].stride[d] = stride;
    }
    return Sorting(handle, rows, problem->topk.largest);
}

} // namespace

Sorting::Sorting(const meg_handle *handle, const meg_rows &rows, bool descending) {
    problem.op = MEG_OP_ARGSORT;
    problem.rows = rows;
    problem.argsort.descending = descending;
    meg_handle unforced = *handle; /* a forced tier is top-k's */
    unforced.forced_tier = nullptr;
    tier = meg_choose_tier(&unforced, meg_cuda_argsort_tiers, &problem, &plan);
}

meg_status Sorting::run(meg_handle *handle, void *x, void *indices, char *workspace) {
    problem.rows.operand[X].data = x;
    problem.rows.operand[INDICES].data = indices;
    return tier->run(handle, &problem, &plan, workspace);
}

bool can_write_results(const meg_problem *problem) {
    const Pieces cut(problem);
    return grid_holds(cut.blocks, cut.pieces);
}

meg_status write_results(meg_handle *handle, const meg_problem *problem, const uint32_t *columns,
                         uint32_t pitch, const uint32_t *ordering) {
    const Pieces cut(problem);
    const Launch shape{uint32_t(cut.blocks * cut.pieces), threads, 0, 1, true};
    return with_task(handle, problem, [&](const auto &task, auto zero) {
        return launch<copy_columns<decltype(zero)>>(handle, shape, task, columns, pitch, ordering,
                                                    cut.team_bits, Divisor(uint32_t(cut.pieces)));
    });
}

bool plan_sort(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    /* Below a quarter it is never chosen, and planning argsort would slow every call. */
    if (problem->topk.k < rows.length / 4 || problem->topk.by_index ||
        problem->side[MEG_SIDE_MASK].dtype || problem->side[MEG_SIDE_LENGTH].dtype ||
        !can_write_results(problem))
        return false;
    const Sorting sorting = sorting_of_rows(handle, problem);
    plan->variant = variant_of(problem);
    if (plan->variant == COPIED)
        plan->offset[COLUMNS] = meg_plan_reserve(plan, rows.count * rows.length, sizeof(uint32_t));
    plan->offset[SORTING] = meg_plan_reserve(plan, sorting.plan.workspace, 1);
    return sorting.tier;
}

meg_status run_sort(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                    char *workspace) {
    const meg_rows &rows = problem->rows;
    void *const columns =
        plan->variant == DIRECT ? rows.operand[INDICES].data : workspace + plan->offset[COLUMNS];
    MEG_TRY(sorting_of_rows(handle, problem)
                .run(handle, rows.operand[X].data, columns, workspace + plan->offset[SORTING]));
    if (plan->variant == DIRECT) return MEG_OK;
    return write_results(handle, problem, static_cast<uint32_t *>(columns), uint32_t(rows.length),
                         nullptr);
}

} // namespace meg::topk
