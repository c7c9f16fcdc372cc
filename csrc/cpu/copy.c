/* Copy, tile and repeat: the list of tiers, and those that hand runs straight to a kernel. */
#include "cpu/copy.h"

/* Bits of a variant. */
enum { THREADED = 1, FOLDED = 2, STREAMED = 4 };

typedef struct job {
    const meg_copy_kernels *kernels;
    int64_t size;
} job;

static void move(const void *context, const meg_runs *runs) {
    const job *j = context;
    j->kernels->move(runs, j->size);
}

static void stream(const void *context, const meg_runs *runs) {
    const job *j = context;
    j->kernels->stream(runs, j->size);
}

static void stream_and_fence(const void *context, const meg_runs *runs) {
    const job *j = context;
    if (runs->rows * runs->length * j->size < COPY_FENCED_VISIT) {
        move(context, runs);
        return;
    }
    stream(context, runs);
    j->kernels->fence();
}

static void fill(const void *context, const meg_runs *runs) {
    const job *j = context;
    j->kernels->fill(runs, j->size);
}

static int variant_of(const meg_handle *handle, const meg_grid *grid, meg_items items) {
    return (meg_copy_tasks(handle, grid) > 1 ? THREADED : 0) |
           (items.rank < grid->rank ? FOLDED : 0);
}

/* Whether a task's share of x and y is too much for its own core's cache. */
static bool overflows_caches(const meg_handle *handle, const meg_grid *grid) {
    return meg_output_bytes(grid) >= (int64_t)COPY_STREAMED_SHARE * meg_copy_tasks(handle, grid);
}

static meg_status walk(meg_handle *handle, const meg_grid *grid, meg_runs_fn visit) {
    const meg_items items = meg_items_of(grid, COPY_LONGEST_ITEM);
    const job j = {meg_cpu_kernels_of(handle)->copy, items.size};
    meg_walk(handle, grid, items.rank, meg_copy_tasks(handle, grid), visit, &j);
    return MEG_OK;
}

/* ---- Any layout, in y's order ---- */

/* The bytes of y, and twice those of x, whose reads compete with y's for the way to memory. */
static double footprint(const meg_grid *grid) {
    int64_t distinct = 1;
    for (int d = 0; d < grid->rank; d++)
        if (grid->operand[0].stride[d] != 0) distinct *= grid->extent[d];
    return (2 * (double)distinct + (double)grid->count) * meg_size_of(grid->operand[0].dtype);
}

static meg_fit plan_runs(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    plan->variant = variant_of(handle, grid, meg_items_of(grid, COPY_LONGEST_ITEM));
    if (overflows_caches(handle, grid) && footprint(grid) >= COPY_STREAMED_FOOTPRINT &&
        meg_items_of(grid, COPY_STREAMED_RUN - 1).rank == grid->rank)
        plan->variant |= STREAMED;
    return MEG_FIT_BEST;
}

static meg_status run_runs(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    return walk(handle, &problem->grid, plan->variant & STREAMED ? stream_and_fence : move);
}

/* ---- A few elements, for which choosing and starting a kernel would take longer ---- */

static meg_fit plan_few(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return problem->grid.count <= COPY_FEW_ELEMENTS ? MEG_FIT_BEST : MEG_FIT_NONE;
}

MEG_INLINE void copy_few_of(int size, const meg_grid *grid) {
    const int64_t *x_stride = grid->operand[0].stride, *y_stride = grid->operand[1].stride;
    const char *x = grid->operand[0].data;
    char *y = grid->operand[1].data;
    /* Each dimension repeats, further on, the points of those inside it. */
    int64_t from[COPY_FEW_ELEMENTS], to[COPY_FEW_ELEMENTS], points = 1;
    from[0] = to[0] = 0;
    memcpy(y, x, (size_t)size);
    for (int d = grid->rank - 1; d >= 0; d--) {
        const int64_t inside = points, end = points * grid->extent[d];
        const int64_t x_step = x_stride[d], y_step = y_stride[d];
        for (; points < end; points++) {
            from[points] = from[points - inside] + x_step;
            to[points] = to[points - inside] + y_step;
            memcpy(y + to[points] * size, x + from[points] * size, (size_t)size);
        }
    }
}

static meg_status run_few(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                          char *workspace) {
    const meg_grid *grid = &problem->grid;
    const int size = meg_size_of(grid->operand[0].dtype);
    if (grid->rank == 1 && grid->operand[0].stride[0] == 1 && grid->operand[1].stride[0] == 1)
        memcpy(grid->operand[1].data, grid->operand[0].data, (size_t)(grid->count * size));
    else if (size == 1)
        copy_few_of(1, grid);
    else if (size == 2)
        copy_few_of(2, grid);
    else if (size == 4)
        copy_few_of(4, grid);
    else
        copy_few_of(8, grid);
    return MEG_OK;
}

/* ---- One item, many times over ---- */

static meg_fit plan_fill(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    const meg_items items = meg_items_of(grid, COPY_LONGEST_ITEM);
    const int last = items.rank - 1;
    if (grid->operand[0].stride[last] != 0 ||
        grid->operand[1].stride[last] != (items.rank < grid->rank ? grid->extent[last + 1] : 1))
        return MEG_FIT_NONE;
    plan->variant = variant_of(handle, grid, items);
    const int64_t shortest =
        meg_fills_words(items.size) ? COPY_SHORTEST_FILL : COPY_SHORTEST_DOUBLING;
    return items.size < COPY_LINE && grid->extent[last] * items.size >= shortest ? MEG_FIT_BEST
                                                                                 : MEG_FIT_ABLE;
}

static meg_status run_fill(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    return walk(handle, &problem->grid, fill);
}

/* ---- Transposing, in patches ---- */

static meg_fit plan_transpose(const meg_handle *handle, const meg_problem *problem,
                              meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    const meg_items items = meg_items_of(grid, COPY_LINE);
    const bool streamed = overflows_caches(handle, grid);
    const bool crowded = streamed && meg_copy_tasks(handle, grid) >= COPY_CROWD;
    const meg_fit fit =
        meg_plan_patches(grid, items, crowded ? COPY_CROWDED_PATCH_WIDTH : COPY_PATCH_WIDTH, plan);
    if (fit == MEG_FIT_NONE) return fit;
    plan->variant = variant_of(handle, grid, items);
    if (streamed) plan->variant |= STREAMED;
    return fit;
}

static meg_status run_transpose(meg_handle *handle, const meg_problem *problem,
                                const meg_plan *plan, char *workspace) {
    const meg_grid *grid = &problem->grid;
    const meg_items items = meg_items_of(grid, COPY_LINE);
    const job j = {meg_cpu_kernels_of(handle)->copy, items.size};
    meg_walk_patches(handle, grid, items.size, plan, meg_copy_tasks(handle, grid),
                     plan->variant & STREAMED ? stream : move, &j);
    return MEG_OK;
}

static const meg_tier few_tier = {"few", plan_few, run_few},
                      fill_tier = {"fill", plan_fill, run_fill},
                      transpose_tier = {"transpose", plan_transpose, run_transpose},
                      runs_tier = {"runs", plan_runs, run_runs};

const meg_tier *const meg_cpu_copy_tiers[] = {&few_tier,       &fill_tier, &meg_cpu_copy_shuffle,
                                              &transpose_tier, &runs_tier, NULL};
