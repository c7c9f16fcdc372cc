/* Transposing copies and casts. A patch spans a few cache lines `along` y's innermost dimension,
 * and more `across` it, where x is closest packed. It is transposed into a buffer in the
 * first-level cache and written from there, so that each line of either tensor is visited once,
 * whatever the strides do to the cache's sets. Patches follow x's order, which makes its lines long
 * streams. */
#include "cpu/copy.h"

#include <inttypes.h>

/* Slots of the plan. */
enum { ACROSS, ALONG, WIDTH };

meg_fit meg_plan_patches(const meg_grid *grid, meg_items items, int64_t width, meg_plan *plan) {
    const int64_t *stride = grid->operand[0].stride;
    const int along = items.rank - 1;
    int across = along;
    for (int d = 0; d < along; d++)
        if (stride[d] != 0 && imaxabs(stride[d]) < imaxabs(stride[across])) across = d;
    if (across == along) return MEG_FIT_NONE;
    plan->param[ACROSS] = across;
    plan->param[ALONG] = along;
    plan->param[WIDTH] = width;
    return grid->extent[across] * grid->extent[along] > COPY_FEW_IN_PATCH ? MEG_FIT_BEST
                                                                          : MEG_FIT_ABLE;
}

/* How one of the two dimensions is cut. */
typedef struct cut {
    int dimension;
    int64_t side;  /* of a whole patch */
    int64_t skew;  /* what the first patch lacks of that */
    int64_t count; /* of patches */
} cut;

typedef struct job {
    const meg_copy_kernels *kernels;
    const meg_grid *grid;
    int64_t size, patches;
    cut across, along;
    int tasks;
    meg_runs_fn visit;
    const void *context;
} job;

static int64_t byte_stride(const meg_grid *grid, int operand, int dimension) {
    return grid->operand[operand].stride[dimension] * meg_size_of(grid->operand[operand].dtype);
}

static void advance(const meg_grid *grid, int dimension, int64_t steps, meg_runs *runs) {
    for (int i = 0; i < 2; i++)
        runs->data[i] += steps * byte_stride(grid, i, dimension);
}

/* Moves `runs` to a patch along one cut, and returns the patch's side there. */
static int64_t enter(const meg_grid *grid, const cut *c, int64_t index, meg_runs *runs) {
    const int64_t start = index * c->side - c->skew, first = meg_max(start, 0);
    advance(grid, c->dimension, first, runs);
    return meg_min(start + c->side, grid->extent[c->dimension]) - first;
}

/* A patch as runs along y's innermost dimension. */
static void locate(const job *j, int64_t patch, meg_runs *runs) {
    const meg_grid *grid = j->grid;
    for (int i = 0; i < 2; i++) {
        runs->data[i] = grid->operand[i].data;
        runs->pitch[i] = byte_stride(grid, i, j->across.dimension);
        runs->step[i] = byte_stride(grid, i, j->along.dimension);
    }
    runs->rows = enter(grid, &j->across, patch % j->across.count, runs);
    patch /= j->across.count;
    runs->length = enter(grid, &j->along, patch % j->along.count, runs);
    patch /= j->along.count;
    for (int d = j->along.dimension - 1; d >= 0; d--) {
        if (d == j->across.dimension) continue;
        advance(grid, d, patch % grid->extent[d], runs);
        patch /= grid->extent[d];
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
    /* In x's order, unless that makes very short loops. */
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
    _Alignas(COPY_LINE) char buffer[COPY_PATCH_BYTES];
    const int64_t first = meg_cpu_share(j->patches, j->tasks, task);
    const int64_t end = meg_cpu_share(j->patches, j->tasks, task + 1);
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

/* Short rows of y stay whole, and where either side is short, the other takes up the room. */
static void choose_sides(job *j, int64_t usual_bytes) {
    const int64_t width = j->grid->extent[j->along.dimension],
                  height = j->grid->extent[j->across.dimension];
    const int64_t room = COPY_PATCH_BYTES / j->size;
    const int64_t usual = meg_fills_words(j->size) ? usual_bytes / j->size : COPY_PIECE;
    const int64_t wide = meg_max(usual, room / height & -COPY_LINE);
    j->along.side = width <= meg_min(4 * usual, room / COPY_PIECE) ? width : meg_min(wide, width);
    j->across.side = room / j->along.side;
    if (j->across.side < height) j->across.side &= -COPY_PIECE;
}

/* The skew that makes every patch of a row but the first begin a cache line of y. */
static int64_t skew_to_lines(const job *j) {
    const int64_t step = byte_stride(j->grid, 1, j->along.dimension);
    if (step <= 0 || j->grid->extent[j->along.dimension] < 4 * j->along.side) return 0;
    return (int64_t)((uintptr_t)j->grid->operand[1].data % COPY_LINE) / step % j->along.side;
}

void meg_walk_patches(meg_handle *handle, const meg_grid *grid, int64_t size, const meg_plan *plan,
                      int tasks, meg_runs_fn visit, const void *context) {
    const int across = (int)plan->param[ACROSS], along = (int)plan->param[ALONG];
    job j = {meg_cpu_kernels_of(handle)->copy,
             grid,
             size,
             1,
             {across, 0, 0, 0},
             {along, 0, 0, 0},
             tasks,
             visit,
             context};
    choose_sides(&j, plan->param[WIDTH]);
    j.along.skew = skew_to_lines(&j);
    j.across.count = meg_ceil_div(grid->extent[across], j.across.side);
    j.along.count = meg_ceil_div(grid->extent[along] + j.along.skew, j.along.side);
    j.patches = j.along.count;
    for (int d = 0; d < along; d++)
        j.patches *= d == across ? j.across.count : grid->extent[d];
    j.tasks = (int)meg_min(tasks, j.patches);
    meg_cpu_parallel(handle, j.tasks, run_task, &j);
}
