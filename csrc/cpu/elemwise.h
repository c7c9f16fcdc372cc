/* What the elemwise driver asks of an instruction set. Arithmetic sees only dense arrays, so each
 * mode has one loop for each dtype; every other layout is staged. */
#ifndef MEG_CPU_ELEMWISE_H
#define MEG_CPU_ELEMWISE_H

#include "core/modes.h"
#include "cpu/chunk.h"
#include "cpu/walk.h"

/* `y` may be an input. Those that the mode lacks must repeat one that it has. */
typedef void (*meg_elemwise_fn)(void *y, const void *a, const void *b, const void *c,
                                int64_t count);

/* For sets of modes. */
#define MEG_MODE_BIT(id) (UINT64_C(1) << MEG_ELEMWISE_##id)

enum { MEG_ELEMWISE_DTYPES = MEG_DTYPE_BOOL + 1, MEG_SPREAD_SLACK = 64 };

typedef struct meg_elemwise_kernels {
    /* By mode and the inputs' dtype. Most modes have none for f16 and bf16, and a signed dtype has
     * none where the unsigned one gives the same bits. */
    meg_elemwise_fn apply[MEG_ELEMWISE_END][MEG_ELEMWISE_DTYPES];
    meg_elemwise_fn where[sizeof(uint64_t) + 1]; /* by the values' size */
    /* As copy's `fill`, into adjacent runs, but twice as fast on short ones: it stores whole
     * vectors, and so up to MEG_SPREAD_SLACK bytes past the end. */
    void (*spread)(const meg_runs *runs, int64_t size);
    const meg_move_kernels *move;
} meg_elemwise_kernels;

#endif
