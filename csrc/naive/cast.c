/* Cast, one element at a time. */
#include "naive/naive.h"

static meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    const meg_grid *grid = &problem->grid;
    for (int64_t point = 0; point < grid->count; point++) {
        const uint64_t bits =
            meg_load_bits(meg_size_of(problem->from.dtype), meg_grid_element(grid, 0, point));
        meg_store_bits(meg_size_of(problem->to.dtype), meg_grid_element(grid, 1, point),
                       meg_cast_bits(problem->from, problem->to, bits));
    }
    return MEG_OK;
}

const meg_tier meg_naive_cast = {"loops", meg_naive_plan, run};
