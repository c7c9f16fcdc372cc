/* Transposing copies and casts. A patch spans a few cache lines along y's innermost dimension and
 * along x's. It is transposed into a buffer in the first-level cache and written from there, so
 * that each line of either tensor is visited once, whatever the strides do to the cache's sets. */
#include "cpu/copy.h"

#include <inttypes.h>

enum { FEWEST_ITEMS = 64 };

/* The slot of the plan that names the dimension in which x is closest packed. */
enum { ACROSS };

meg_fit meg_plan_patches(const meg_grid *grid, meg_items items, meg_plan *plan) {
    const int64_t *stride = grid->operand[0].stride;
    const int along = items.rank - 1;
    int across = along;
    for (int d = 0; d < along; d++)
        if (stride[d] != 0 && imaxabs(stride[d]) < imaxabs(stride[across])) across = d;
    if (across == along) return MEG_FIT_NONE;
    plan->param[ACROSS] = across;
    return grid->extent[across] * grid->extent[along] > FEWEST_ITEMS ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

typedef struct job {
    const meg_copy_kernels *kernels;
    const meg_grid *grid;
    int64_t size;
    int across, along, tasks;
    int64_t side[MEG_MAX_GRID_RANK];    /* of a whole patch */
    int64_t patches[MEG_MAX_GRID_RANK]; /* in each dimension */
    int64_t count;                      /* of patches */
    int64_t skew; /* what the first patch of a row lacks, so that the others begin a line of y */
    meg_runs_fn visit;
    const void *context;
} job;

/* A patch as runs along y's innermost dimension. */
static void locate(const job *j, int64_t patch, meg_runs *runs) {
    const meg_grid *grid = j->grid;
    int64_t offset[2] = {0, 0};
    for (int d = j->along; d >= 0; d--) {
        const int64_t start = patch % j->patches[d] * j->side[d] - (d == j->along ? j->skew : 0);
        const int64_t first = meg_max(start, 0), end = meg_min(start + j->side[d], grid->extent[d]);
        patch /= j->patches[d];
        if (d == j->along) runs->length = end - first;
        if (d == j->across) runs->rows = end - first;
        for (int i = 0; i < 2; i++)
            offset[i] += first * grid->operand[i].stride[d];
    }
    for (int i = 0; i < 2; i++) {
        const meg_grid_operand *operand = &grid->operand[i];
        const int size = meg_size_of(operand->dtype);
        runs->data[i] = (char *)operand->data + offset[i] * size;
        runs->pitch[i] = operand->stride[j->across] * size;
        runs->step[i] = operand->stride[j->along] * size;
    }
}

/* Makes x's part of `runs` dense in `buffer`. */
static void gather(const job *j, const meg_runs *runs, const char *next, char *buffer) {
    const int64_t size = j->size, pitch = runs->length * size;
    const char *x = runs->data[0];
    if (meg_fills_words(size) && runs->pitch[0] == size &&
        meg_min(runs->rows, runs->length) * size >= COPY_PIECE) {
        const meg_copy_patch patch = {x, runs->length, runs->rows, runs->step[0], next - x};
        j->kernels->transpose(&patch, (int)size, buffer, pitch);
        return;
    }
    /* Along x's order, unless that makes very short loops. */
    const int64_t count[2] = {runs->length, runs->rows};
    const int64_t from[2] = {runs->step[0], runs->pitch[0]}, to[2] = {size, pitch};
    const int inner = runs->rows >= meg_min(runs->length, COPY_PIECE), outer = !inner;
    const meg_runs items = {count[outer],
                            count[inner],
                            {runs->data[0], buffer},
                            {from[outer], to[outer]},
                            {from[inner], to[inner]}};
    j->kernels->move(&items, size);
}

static void run_task(void *argument, int32_t task) {
    const job *j = argument;
    _Alignas(COPY_LINE) char buffer[COPY_TILE_BYTES];
    const int64_t first = meg_cpu_share(j->count, j->tasks, task);
    const int64_t end = meg_cpu_share(j->count, j->tasks, task + 1);
    meg_runs next;
    locate(j, first, &next);
    for (int64_t patch = first; patch < end; patch++) {
        meg_runs runs = next;
        if (patch + 1 < end) locate(j, patch + 1, &next);
        gather(j, &runs, next.data[0], buffer);
        runs.data[0] = buffer;
        runs.step[0] = j->size;
        runs.pitch[0] = runs.length * j->size;
        j->visit(j->context, &runs);
    }
    j->kernels->fence();
}

/* Where one side is short, the other takes up the room. */
static void choose_sides(job *j) {
    const meg_grid *grid = j->grid;
    const int64_t room = COPY_TILE_BYTES / j->size, width = grid->extent[j->along];
    const int64_t usual = meg_max(COPY_TILE_WIDTH / meg_max(j->size, 2), COPY_PIECE);
    const int64_t widest = meg_max(usual, room / grid->extent[j->across] & -COPY_LINE);
    j->side[j->along] = meg_min(widest, width);
    j->side[j->across] = room / j->side[j->along];
    if (j->side[j->across] < grid->extent[j->across]) j->side[j->across] &= -COPY_PIECE;
    const meg_grid_operand *y = &grid->operand[1];
    const int64_t step = y->stride[j->along] * meg_size_of(y->dtype);
    const bool worth = width >= 4 * j->side[j->along] && step > 0 && meg_fills_words(step);
    j->skew = worth ? (int64_t)((uintptr_t)y->data % COPY_LINE) / step : 0;
}

void meg_walk_patches(meg_handle *handle, const meg_grid *grid, meg_items items,
                      const meg_plan *plan, int tasks, meg_runs_fn visit, const void *context) {
    job j = {.kernels = meg_cpu_kernels_of(handle)->copy,
             .grid = grid,
             .size = items.size,
             .across = (int)plan->param[ACROSS],
             .along = items.rank - 1,
             .count = 1,
             .visit = visit,
             .context = context};
    for (int d = 0; d < items.rank; d++)
        j.side[d] = 1;
    choose_sides(&j);
    for (int d = 0; d < items.rank; d++) {
        j.patches[d] = meg_ceil_div(grid->extent[d] + (d == j.along ? j.skew : 0), j.side[d]);
        j.count *= j.patches[d];
    }
    j.tasks = (int)meg_min(tasks, j.count);
    meg_cpu_parallel(handle, j.tasks, run_task, &j);
}
