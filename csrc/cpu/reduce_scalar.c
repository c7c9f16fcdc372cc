/* Reductions with too little work to be worth planning: tiny ones, and those over nothing. */
#include "cpu/reduce.h"

#include "core/element.h"
#include "math/reduce.h"

/* The folds take about 350 ns however small the call. This tier takes 70 ns and then 2.5 ns for
 * each element from f32 to f32, or about twice that for other dtypes. */
enum { MOST_TERMS = 64, BEST_F32_ELEMENTS = 80, BEST_ELEMENTS = 48 };

static bool is_all_f32(const meg_grid *grid) {
    return grid->operand[0].dtype == MEG_DTYPE_F32 && grid->operand[1].dtype == MEG_DTYPE_F32;
}

static meg_fit plan_scalar(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    const int64_t terms = problem->reduce.over.count;
    if (terms == 0) return MEG_FIT_BEST;
    if (terms > MOST_TERMS || problem->reduce.mode == MEG_REDUCE_LOGSUMEXP) return MEG_FIT_NONE;
    plan->variant = is_all_f32(grid);
    const int64_t best = plan->variant ? BEST_F32_ELEMENTS : BEST_ELEMENTS;
    return grid->count * terms <= best ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

MEG_INLINE uint64_t combine(meg_reduce_mode mode, meg_dtype accumulator, uint64_t a, uint64_t b) {
    const bool extreme = mode == MEG_REDUCE_MIN || mode == MEG_REDUCE_MAX;
    bool below = accumulator == MEG_DTYPE_I64 ? (int64_t)a < (int64_t)b : a < b;
    if (meg_kind_of(accumulator) == MEG_KIND_FLOAT) {
        const meg_format format = meg_plain(accumulator);
        const double x = meg_decode(format, a), y = meg_decode(format, b);
        /* Rounding a sum or product of two f32 to f64 first does not change its rounding to f32. */
        if (!extreme) return meg_encode(format, mode == MEG_REDUCE_PRODUCT ? x * y : x + y);
        if (isunordered(x, y)) return isnan(x) ? a : b;
        below = x == y ? a > b : x < y;
    }
    if (!extreme) return mode == MEG_REDUCE_PRODUCT ? a * b : a + b;
    return below == (mode == MEG_REDUCE_MIN) ? a : b;
}

MEG_INLINE void reduce_all(const meg_problem *problem, meg_dtype x, meg_dtype accumulator,
                           meg_dtype y) {
    const meg_grid *grid = &problem->grid, *over = &problem->reduce.over;
    const meg_reduce_mode mode = problem->reduce.mode;
    const int count = (int)over->count, size = meg_size_of(x);
    uint64_t term[MOST_TERMS];
    for (int64_t point = 0; point < grid->count; point++) {
        const char *first = (char *)grid->operand[0].data + meg_grid_offset(grid, 0, point) * size;
        int i = 0;
        do {
            const uint64_t bits = meg_load_bits(size, first + meg_grid_offset(over, 0, i) * size);
            term[i] =
                x == accumulator ? bits : meg_cast_bits(meg_plain(x), meg_plain(accumulator), bits);
            if (mode == MEG_REDUCE_SUM_SQR)
                term[i] = combine(MEG_REDUCE_PRODUCT, accumulator, term[i], term[i]);
        } while (++i < count);
        for (int apart = 1; apart < count; apart *= 2)
            for (i = 0; i + apart < count; i += 2 * apart)
                term[i] = combine(mode, accumulator, term[i], term[i + apart]);
        if (mode == MEG_REDUCE_SUM || mode == MEG_REDUCE_MEAN)
            term[0] = combine(mode, accumulator, term[0], 0);
        meg_store_bits(meg_size_of(y), meg_grid_element(grid, 1, point),
                       meg_reduce_finish(mode, accumulator, y, term[0], count));
    }
}

static void fill_with_identity(const meg_problem *problem, meg_dtype x, meg_dtype y) {
    const meg_reduce_mode mode = problem->reduce.mode;
    const uint64_t bits =
        meg_reduce_finish(mode, meg_accumulator(x, y), y, meg_reduce_identity(mode, x, y), 0);
    for (int64_t point = 0; point < problem->grid.count; point++)
        meg_store_bits(meg_size_of(y), meg_grid_element(&problem->grid, 1, point), bits);
}

static meg_status run_scalar(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    const meg_dtype x = problem->grid.operand[0].dtype, y = problem->grid.operand[1].dtype;
    if (problem->reduce.over.count == 0)
        fill_with_identity(problem, x, y);
    else if (is_all_f32(&problem->grid))
        reduce_all(problem, MEG_DTYPE_F32, MEG_DTYPE_F32, MEG_DTYPE_F32);
    else
        reduce_all(problem, x, meg_accumulator(x, y), y);
    return MEG_OK;
}

const meg_tier meg_cpu_reduce_scalar = {"scalar", plan_scalar, run_scalar};
