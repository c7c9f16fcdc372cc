/* Reductions with too little work to be worth planning: those over nothing, and tiny ones in f32.
 */
#include "cpu/reduce.h"

#include "core/element.h"
#include "math/reduce.h"

enum { MOST_TERMS = 64, BEST_ELEMENTS = 64 };

static meg_fit plan_scalar(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    const int64_t terms = problem->reduce.over.count;
    if (terms == 0) return MEG_FIT_BEST;
    if (terms > MOST_TERMS || problem->reduce.mode == MEG_REDUCE_LOGSUMEXP ||
        grid->operand[0].dtype != MEG_DTYPE_F32 || grid->operand[1].dtype != MEG_DTYPE_F32)
        return MEG_FIT_NONE;
    plan->variant = 1;
    return grid->count * terms <= BEST_ELEMENTS ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

MEG_INLINE float combine(meg_reduce_mode mode, float a, float b) {
    if (mode == MEG_REDUCE_PRODUCT) return a * b;
    if (mode != MEG_REDUCE_MIN && mode != MEG_REDUCE_MAX) return a + b;
    if (isunordered(a, b)) return NAN;
    const bool below = a == b ? signbit(a) != 0 : a < b;
    return below == (mode == MEG_REDUCE_MIN) ? a : b;
}

static float reduce_one(meg_reduce_mode mode, const float *x, const meg_grid *over) {
    float term[MOST_TERMS];
    const int count = (int)over->count;
    int i = 0;
    do {
        const float value = x[meg_grid_offset(over, 0, i)];
        term[i] = mode == MEG_REDUCE_SUM_SQR ? value * value : value;
    } while (++i < count);
    for (int apart = 1; apart < count; apart *= 2)
        for (i = 0; i + apart < count; i += 2 * apart)
            term[i] = combine(mode, term[i], term[i + apart]);
    if (mode == MEG_REDUCE_MEAN) return (term[0] + 0) / (float)count;
    return mode == MEG_REDUCE_SUM ? term[0] + 0 : term[0];
}

static void fill_with_identity(const meg_problem *problem) {
    const meg_grid *grid = &problem->grid;
    const meg_dtype x = grid->operand[0].dtype, y = grid->operand[1].dtype;
    const meg_reduce_mode mode = problem->reduce.mode;
    const uint64_t bits =
        meg_reduce_finish(mode, meg_accumulator(x, y), y, meg_reduce_identity(mode, x, y), 0);
    for (int64_t point = 0; point < grid->count; point++)
        meg_store_bits(meg_size_of(y), meg_grid_element(grid, 1, point), bits);
}

static meg_status run_scalar(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    const meg_grid *grid = &problem->grid;
    if (problem->reduce.over.count == 0) {
        fill_with_identity(problem);
        return MEG_OK;
    }
    const float *x = grid->operand[0].data;
    float *y = grid->operand[1].data;
    for (int64_t point = 0; point < grid->count; point++)
        y[meg_grid_offset(grid, 1, point)] = reduce_one(
            problem->reduce.mode, x + meg_grid_offset(grid, 0, point), &problem->reduce.over);
    return MEG_OK;
}

const meg_tier meg_cpu_reduce_scalar = {"scalar", plan_scalar, run_scalar};
