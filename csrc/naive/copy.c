/* Copy, one element at a time. */
#include "naive/naive.h"

static meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    const meg_grid *grid = &problem->grid;
    for (int64_t point = 0; point < grid->count; point++)
        memcpy(meg_grid_element(grid, 1, point), meg_grid_element(grid, 0, point),
               meg_dtype_size(grid->operand[0].dtype));
    return MEG_OK;
}

const meg_tier meg_naive_copy = {"loops", meg_naive_plan, run};
