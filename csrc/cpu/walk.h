/* Cuts a grid into runs of its innermost dimension, and shares them among threads. */
#ifndef MEG_CPU_WALK_H
#define MEG_CPU_WALK_H

#include "cpu/cpu.h"

/* States an invariant of grids, for the compiler and the static analyser. */
MEG_INLINE void meg_assume(bool fact) {
    if (!fact) __builtin_unreachable();
}

/* `rows` runs of `length` points each. Distances are in bytes. */
typedef struct meg_runs {
    int64_t rows, length;
    char *data[MEG_MAX_GRID_OPERANDS];
    int64_t pitch[MEG_MAX_GRID_OPERANDS]; /* from one run to the next */
    int64_t step[MEG_MAX_GRID_OPERANDS];  /* from one point to the next */
} meg_runs;

typedef void (*meg_runs_fn)(const void *context, const meg_runs *runs);

/* Visits each point of the grid's first `rank` dimensions once; any further ones are the visitor's
 * to cover. Each task takes an equal stretch of the points in row-major order, and gets it in as
 * few visits as can be. */
void meg_walk(meg_handle *handle, const meg_grid *grid, int rank, int tasks, meg_runs_fn visit,
              const void *context);

#endif
