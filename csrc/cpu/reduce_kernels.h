/* What reduce asks of an instruction set.
 *
 * A fold combines up to MEG_FOLD_WAYS neighbours by the tree of math/sum.h, so each of its results
 * is a subtree. Folding the results again, as often as it takes, gives the whole tree. */
#ifndef MEG_CPU_REDUCE_KERNELS_H
#define MEG_CPU_REDUCE_KERNELS_H

#include "core/dtype.h"

enum { MEG_FOLD_WAYS = 8 };

#define MEG_F32_FRACTION UINT32_C(0x7FFFFF)
#define MEG_F64_FRACTION UINT64_C(0xFFFFFFFFFFFFF)

typedef enum meg_fold_kind {
    MEG_FOLD_SUM,
    MEG_FOLD_SQUARES,
    MEG_FOLD_PRODUCT,
    /* The greatest key. An integer's key is its bits ^ flip, read as signed. A float's is made from
     * its bits ^ flip, and rises from -inf through -0 and +0 to +inf and then every NaN. So `flip`
     * turns max into min, and signed into unsigned. It is repeated to fill 64 bits. */
    MEG_FOLD_GREATEST,
    MEG_FOLD_KINDS
} meg_fold_kind;

/* X(kind, dtype that it reads). Results are of that dtype, or of f32 for f16 and bf16. */
/* clang-format off */
#define MEG_FOLDS(X) \
    X(SUM, F32) X(SUM, F16) X(SUM, BF16) X(SUM, F64) X(SUM, I64) \
    X(SQUARES, F32) X(SQUARES, F64) X(SQUARES, I64) \
    X(PRODUCT, F32) X(PRODUCT, F64) X(PRODUCT, I64) \
    X(GREATEST, F32) X(GREATEST, F64) X(GREATEST, I32) X(GREATEST, I64)
/* clang-format on */

/* Distances here are in elements, but `ahead`, which is how many bytes past each load to prefetch.
 * Kernels write whole vectors in rising order, and so may write past their last result. */
typedef struct meg_fold_rows {
    const char *x;
    int64_t rows, stride, length, ahead;
    uint64_t flip;
    char *out;
    bool twice; /* folds the results once more, for rows that are padded to a multiple of 64 */
    /* If not 0, the bytes from one row's results to the next's. Each row is then padded to whole
     * groups of MEG_FOLD_WAYS vectors. */
    int64_t pitch;
} meg_fold_rows;

/* A group of vectors in each row. Vector k has count[k] lanes of the vector at first[k], and the
 * other lanes of the one at second[k]. */
typedef struct meg_fold_splice {
    int64_t first[MEG_FOLD_WAYS], second[MEG_FOLD_WAYS];
    int count[MEG_FOLD_WAYS];
} meg_fold_splice;

/* Item i of line k of group g is at origin[g] + offset[k] + i, and its result at g * pitch + i. */
typedef struct meg_fold_lines {
    const char *x;
    const int64_t *origin, *offset;
    int64_t groups, lines, items, ahead;
    uint64_t flip;
    char *out;
    int64_t pitch;
    /* If not NULL, there are MEG_FOLD_WAYS whole groups and no `ahead`, and their results are
     * folded into this line while the last is read. A separate call would leave memory idle. */
    char *all;
} meg_fold_lines;

typedef struct meg_fold {
    /* Pads each row to meg_fold_padded elements, and gives dense rows of an eighth as many. It
     * reads whole vectors, and whole groups of as many rows as fit in MEG_FOLD_WAYS vectors. */
    void (*along)(const meg_fold_rows *job);
    /* The same for one group that is not adjacent in memory. It needs a `pitch`. */
    void (*spliced)(const meg_fold_rows *job, const meg_fold_splice *splice);
    /* Folds the pairs of a single row, which it reads in whole pairs of vectors. */
    void (*halve)(const meg_fold_rows *job);
    /* Folds the lines of each group into one. Of a line shorter than a vector, it reads a vector.
     */
    void (*across)(const meg_fold_lines *job);
    bool can_twice;
} meg_fold;

/* For value > 0. */
MEG_INLINE int64_t meg_power_of_two_holding(int64_t value) {
    return value == 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll((uint64_t)value - 1));
}

MEG_INLINE int64_t meg_fold_padded(int64_t length, int64_t lanes) {
    const int64_t group = MEG_FOLD_WAYS * lanes;
    if (length >= group) return (length + group - 1) & -group;
    return meg_power_of_two_holding(meg_max(length, meg_max(lanes, MEG_FOLD_WAYS)));
}

typedef struct meg_reduce_kernels {
    int vector_bytes;
    /* Indexed by kind and dtype. Those that MEG_FOLDS lacks have no functions. */
    meg_fold fold[MEG_FOLD_KINDS][MEG_DTYPE_I64 + 1];
    /* to[i] = from[i * step] */
    void (*pick)(const uint32_t *from, int64_t step, int64_t count, uint32_t *to);
    /* For logsumexp, on buffers with room for four more vectors: weights[i] = meg_weight(d[i]),
     * rounded; and totals[i] = max[i] + the log of that total of weights, or max[i] if not finite.
     */
    void (*weigh)(const float *d, int64_t count, uint64_t *weights);
    void (*add_logs)(const float *max, int64_t count, float *totals);
} meg_reduce_kernels;

#endif
