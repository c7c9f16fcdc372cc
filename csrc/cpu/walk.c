#include "cpu/walk.h"

/* Long stretches begin at a multiple of this, so that dense outputs share no cache line. */
enum { BOUNDARY = 64, LONG_STRETCH = 32 * BOUNDARY };

typedef struct walk {
    const meg_grid *grid;
    int rank, tasks;
    int64_t points;
    meg_runs_fn visit;
    const void *context;
} walk;

static int64_t stretch_start(const walk *w, int task) {
    const int64_t start = meg_cpu_share(w->points, w->tasks, task);
    const bool rounded = task < w->tasks && w->points >= (int64_t)w->tasks * LONG_STRETCH;
    return rounded ? start & -BOUNDARY : start;
}

static void walk_stretch(void *argument, int32_t task) {
    const walk *w = argument;
    const meg_grid *grid = w->grid;
    const int last = w->rank - 1;
    meg_assume(last >= 0 && last < MEG_MAX_GRID_RANK);
    const int64_t width = grid->extent[last];
    int64_t start = stretch_start(w, task), left = stretch_start(w, task + 1) - start;
    int64_t index[MEG_MAX_GRID_RANK], size[MEG_MAX_GRID_OPERANDS];
    meg_runs runs;
    for (int d = last; d >= 0; d--) {
        index[d] = start ? start % grid->extent[d] : 0;
        if (start) start /= grid->extent[d];
    }
    for (int i = 0; i < grid->operands; i++) {
        size[i] = meg_size_of(grid->operand[i].dtype);
        runs.step[i] = grid->operand[i].stride[last] * size[i];
        runs.pitch[i] = last > 0 ? grid->operand[i].stride[last - 1] * size[i] : 0;
    }
    while (left > 0) {
        for (int i = 0; i < grid->operands; i++) {
            int64_t offset = 0;
            for (int d = 0; d <= last; d++)
                offset += index[d] * grid->operand[i].stride[d];
            runs.data[i] = (char *)grid->operand[i].data + offset * size[i];
        }
        runs.length = meg_min(left, width - index[last]);
        runs.rows = last > 0 && runs.length == width
                        ? meg_min(left / width, grid->extent[last - 1] - index[last - 1])
                        : 1;
        w->visit(w->context, &runs);
        left -= runs.rows * runs.length;
        index[last] = 0;
        if (last > 0) index[last - 1] += runs.rows;
        for (int d = last - 1; d > 0 && index[d] == grid->extent[d]; d--) {
            index[d] = 0;
            index[d - 1]++;
        }
    }
}

void meg_walk(meg_handle *handle, const meg_grid *grid, int rank, int tasks, meg_runs_fn visit,
              const void *context) {
    walk w = {grid, rank, tasks, 1, visit, context};
    for (int d = 0; d < rank; d++)
        w.points *= grid->extent[d];
    if (tasks == 1)
        walk_stretch(&w, 0);
    else
        meg_cpu_parallel(handle, tasks, walk_stretch, &w);
}
