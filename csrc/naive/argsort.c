/* Argsort as a merge sort that compares the values themselves, so that it shares nothing with the
 * keys of the tuned kernels; and its gradient. */
#include "naive/naive.h"

#include "core/indices.h"

/* Whether a < b, with NaN above everything else. */
static bool less(meg_dtype dtype, const void *a, const void *b) {
    if (meg_kind_of(dtype) == MEG_KIND_FLOAT) {
        const double x = meg_load_float(dtype, a), y = meg_load_float(dtype, b);
        return x < y || (isnan(y) && !isnan(x));
    }
    switch (dtype) {
#define COMPARE(id, name, type, kind)                                                              \
    case MEG_DTYPE_##id:                                                                           \
        return *(const type *)a < *(const type *)b;
        MEG_DTYPES(COMPARE)
#undef COMPARE
    default:
        return false;
    }
}

static bool strictly_before(const meg_problem *problem, int64_t row, int64_t i, int64_t j) {
    const meg_dtype dtype = problem->rows.operand[0].dtype;
    const void *a = meg_element(&problem->rows, 0, row, i);
    const void *b = meg_element(&problem->rows, 0, row, j);
    return problem->argsort.descending ? less(dtype, b, a) : less(dtype, a, b);
}

/* Returns whichever of the two buffers ends up with the row's order. */
static const uint32_t *sort_row(const meg_problem *problem, int64_t row, uint32_t *from,
                                uint32_t *to) {
    const int64_t n = problem->rows.length;
    for (int64_t i = 0; i < n; i++)
        from[i] = (uint32_t)i;
    for (int64_t width = 1; width < n; width *= 2) {
        for (int64_t begin = 0; begin < n; begin += 2 * width) {
            const int64_t middle = meg_min(begin + width, n), end = meg_min(middle + width, n);
            int64_t left = begin, right = middle;
            for (int64_t i = begin; i < end; i++) {
                const bool take_right =
                    left == middle ||
                    (right < end && strictly_before(problem, row, from[right], from[left]));
                to[i] = from[take_right ? right++ : left++];
            }
        }
        uint32_t *const merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static meg_fit plan_forward(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    meg_plan_reserve(plan, (uint64_t)problem->rows.length, 2 * sizeof(uint32_t));
    return MEG_FIT_BEST;
}

static meg_status forward(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                          char *workspace) {
    const meg_rows *rows = &problem->rows;
    const size_t size = meg_dtype_size(rows->operand[0].dtype);
    uint32_t *const scratch = (uint32_t *)workspace;
    for (int64_t row = 0; row < rows->count; row++) {
        const uint32_t *order = sort_row(problem, row, scratch, scratch + rows->length);
        for (int64_t i = 0; i < rows->length; i++) {
            if (rows->operand[1].dtype)
                memcpy(meg_element(rows, 1, row, i), meg_element(rows, 0, row, order[i]), size);
            meg_store_index(rows->operand[2].dtype, meg_element(rows, 2, row, i), order[i]);
        }
    }
    return MEG_OK;
}

static meg_status backward(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    const meg_rows *rows = &problem->rows;
    const int64_t k = problem->argsort_backward.k;
    const size_t size = meg_dtype_size(rows->operand[0].dtype);
    MEG_TRY(meg_check_indices(handle, rows, 1, k, -1, rows->length));
    for (int64_t row = 0; row < rows->count; row++) {
        for (int64_t i = 0; i < rows->length; i++)
            memset(meg_element(rows, 2, row, i), 0, size);
        for (int64_t j = 0; j < k; j++) {
            const int64_t i = meg_load_index(rows->operand[1].dtype, meg_element(rows, 1, row, j));
            if (i >= 0) memcpy(meg_element(rows, 2, row, i), meg_element(rows, 0, row, j), size);
        }
    }
    return MEG_OK;
}

const meg_tier meg_naive_argsort = {"loops", plan_forward, forward};
const meg_tier meg_naive_argsort_backward = {"loops", meg_naive_plan, backward};
