/* What softmax's drivers, forward and backward, share with each other and with the kernels. */
#ifndef MEG_CPU_SOFTMAX_H
#define MEG_CPU_SOFTMAX_H

#include "cpu/cpu.h"
#include "cpu/tile.h"
#include "math/softmax.h"

enum {
    /* The stack that a task stages its tiles in: 48 KiB. */
    MEG_SOFTMAX_BUFFER_FLOATS = 12288,
    /* The most rows that are taken in parts together. */
    MEG_SOFTMAX_BAND = 256
};

/* A tile of each operand. The output's view may be an input's. */
typedef struct meg_softmax_block {
    int64_t rows, length;
    float scale;
    bool log, across;
    meg_view operand[MEG_MAX_OPERANDS];
} meg_softmax_block;

/* `whole` computes rows that a block holds entirely; the others are passes over a part of each row.
 * Their arrays have an entry for each row, padded to whole strips. Across rows, a block is at most
 * 2047 long. */
struct meg_softmax_kernels {
    const meg_move_kernels *move;
    void (*whole)(const meg_softmax_block *block);
    /* Raises `max`. */
    void (*find_max)(const meg_softmax_block *block, float *max);
    /* Adds to `total`, and makes `max` NaN for a row that is. */
    void (*weigh)(const meg_softmax_block *block, float *max, meg_total *total);
    /* `factor` is the total's reciprocal, or its log. */
    void (*finish)(const meg_softmax_block *block, const float *max, const float *factor);
};

struct meg_softmax_backward_kernels {
    /* With neither array, computes whole rows. With `wanted`, only writes there the sums of the
     * rows' parts, and touches no other operand than the sum needs. With `given`, computes the
     * parts from those sums. */
    void (*block)(const meg_softmax_block *block, const float *given, float *wanted);
};

/* Whether `weigh` leaves the weights in the output, from where `finish` then takes them. */
static inline bool meg_softmax_keeps(const meg_softmax_block *block) {
    return !block->log && !block->operand[1].staged;
}

/* For value > 0. */
static inline int64_t meg_power_of_two_within(int64_t value) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
}

/* A plan, unpacked. */
typedef struct meg_softmax_job {
    const meg_problem *problem;
    const meg_cpu_kernels *kernels;
    meg_tiling tiling;
    int tasks;
    int64_t unit; /* tasks take whole multiples of this many rows */
    /* Split rows are taken `band` at a time, each in `pieces` of `piece` elements, a power of two.
     * Partial results lie meg_tile_pitch(band) apart in the workspace. */
    int64_t band, piece, pieces;
} meg_softmax_job;

meg_fit meg_softmax_plan_split(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan);
meg_fit meg_softmax_plan_columns(const meg_handle *handle, const meg_problem *problem,
                                 meg_plan *plan);
meg_fit meg_softmax_plan_rows(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);

meg_softmax_job meg_softmax_job_of(const meg_handle *handle, const meg_problem *problem,
                                   const meg_plan *plan);

/* A task's whole rows. */
meg_tile meg_softmax_share(const meg_softmax_job *job, int task);

/* Pieces `first` to `last`, which is left out, of a band of split rows. */
static inline meg_tile meg_softmax_pieces(const meg_softmax_job *job, meg_tile band, int64_t first,
                                          int64_t last) {
    const int64_t start = first * job->piece;
    return (meg_tile){band.row, band.rows, start, meg_min(last * job->piece, band.length) - start};
}

static inline void meg_softmax_block_of(const meg_softmax_job *job, const meg_tile *tile,
                                        meg_softmax_block *block) {
    block->rows = tile->rows;
    block->length = tile->length;
    block->scale = (float)job->problem->softmax.scale;
    block->log = job->problem->softmax.log;
    block->across = job->tiling.across;
}

extern const meg_tier meg_cpu_softmax_f64;

#endif
