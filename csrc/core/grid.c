#include "core/grid.h"

#include <inttypes.h>

static void move_dimension(meg_grid *grid, int to, int from) {
    grid->extent[to] = grid->extent[from];
    for (int i = 0; i < grid->operands; i++)
        grid->operand[i].stride[to] = grid->operand[i].stride[from];
}

static void swap(int64_t *pair) {
    const int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

static void sort_dimensions(meg_grid *grid) {
    const int64_t *key = grid->operand[grid->operands - 1].stride;
    for (int next = 1; next < grid->rank; next++)
        for (int d = next - 1; d >= 0 && imaxabs(key[d]) < imaxabs(key[d + 1]); d--) {
            swap(&grid->extent[d]);
            for (int i = 0; i < grid->operands; i++)
                swap(&grid->operand[i].stride[d]);
        }
}

/* Whether one step along `outer` is a whole run of `inner`, in every operand. */
static bool continues(const meg_grid *grid, int outer, int inner) {
    for (int i = 0; i < grid->operands; i++) {
        const int64_t *stride = grid->operand[i].stride;
        int64_t run;
        if (__builtin_mul_overflow(stride[inner], grid->extent[inner], &run) ||
            run != stride[outer])
            return false;
    }
    return true;
}

void meg_grid_simplify(meg_grid *grid, bool reorder) {
    int kept = 0;
    grid->count = 1;
    for (int d = 0; d < grid->rank; d++) {
        grid->count *= grid->extent[d];
        if (grid->extent[d] != 1) move_dimension(grid, kept++, d);
    }
    if (grid->count <= 1) {
        grid->rank = 1;
        grid->extent[0] = grid->count;
        for (int i = 0; i < grid->operands; i++)
            grid->operand[i].stride[0] = 1;
        return;
    }
    grid->rank = kept;
    if (reorder) sort_dimensions(grid);
    int last = 0;
    for (int d = 1; d < kept; d++) {
        const int64_t merged = continues(grid, last, d) ? grid->extent[last] : 0;
        if (!merged) last++;
        move_dimension(grid, last, d);
        if (merged) grid->extent[last] *= merged;
    }
    grid->rank = last + 1;
}
