/* Reduce, one element after another: floats in double precision, integers in 64 bits. */
#include "naive/naive.h"

#include "math/reduce.h"

static uint64_t load(const meg_problem *problem, int64_t point, int64_t i) {
    const int size = meg_size_of(problem->grid.operand[0].dtype);
    return meg_load_bits(size, meg_grid_element(&problem->grid, 0, point) +
                                   meg_grid_offset(&problem->reduce.over, 0, i) * size);
}

static double over_floats(const meg_problem *problem, meg_reduce_mode mode, int64_t point) {
    const meg_format format = meg_plain(problem->grid.operand[0].dtype);
    const bool shifted = mode == MEG_REDUCE_LOGSUMEXP;
    const double max = shifted ? over_floats(problem, MEG_REDUCE_MAX, point) : 0;
    if (!isfinite(max)) return max;
    double total =
        shifted ? 0 : meg_f64_from_bits(meg_reduce_identity(mode, MEG_DTYPE_F64, MEG_DTYPE_F64));
    for (int64_t i = 0; i < problem->reduce.over.count; i++) {
        const double x = meg_decode(format, load(problem, point, i));
        if (mode == MEG_REDUCE_MIN || mode == MEG_REDUCE_MAX)
            total = meg_naive_extreme(total, x, mode == MEG_REDUCE_MAX);
        else if (mode == MEG_REDUCE_PRODUCT)
            total *= x;
        else
            total += shifted ? exp(x - max) : mode == MEG_REDUCE_SUM_SQR ? x * x : x;
    }
    return shifted ? max + log(total) : total;
}

static uint64_t over_integers(const meg_problem *problem, meg_reduce_mode mode, int64_t point) {
    const meg_dtype dtype = problem->grid.operand[0].dtype;
    uint64_t total = meg_reduce_identity(mode, dtype, dtype);
    for (int64_t i = 0; i < problem->reduce.over.count; i++) {
        const uint64_t x = meg_widen(dtype, load(problem, point, i));
        const bool below = meg_is_signed(dtype) ? (int64_t)x < (int64_t)total : x < total;
        if (mode == MEG_REDUCE_MIN || mode == MEG_REDUCE_MAX)
            total = below == (mode == MEG_REDUCE_MIN) ? x : total;
        else if (mode == MEG_REDUCE_PRODUCT)
            total *= x;
        else
            total += mode == MEG_REDUCE_SUM_SQR ? x * x : x;
    }
    return total;
}

static meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    const meg_grid *grid = &problem->grid;
    const meg_reduce_mode mode = problem->reduce.mode;
    const meg_dtype y = grid->operand[1].dtype;
    const meg_dtype accumulator = meg_accumulator(grid->operand[0].dtype, MEG_DTYPE_F64);
    for (int64_t point = 0; point < grid->count; point++) {
        const uint64_t total = accumulator == MEG_DTYPE_F64
                                   ? meg_f64_bits(over_floats(problem, mode, point))
                                   : over_integers(problem, mode, point);
        meg_store_bits(meg_size_of(y), meg_grid_element(grid, 1, point),
                       meg_reduce_finish(mode, accumulator, y, total, problem->reduce.over.count));
    }
    return MEG_OK;
}

const meg_tier meg_naive_reduce = {"loops", meg_naive_plan, run};
