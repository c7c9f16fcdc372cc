/* What softmax's drivers, forward and backward, share with each other and with the kernels. */
#ifndef MEG_CPU_SOFTMAX_H
#define MEG_CPU_SOFTMAX_H

#include "cpu/chunk.h"
#include "cpu/cpu.h"
#include "math/softmax.h"

enum {
    /* The stack that a task stages its chunks in: 48 KiB. */
    MEG_SOFTMAX_STACK_FLOATS = 12288,
    /* The most rows that lie side by side, or that are taken in parts together. */
    MEG_SOFTMAX_BAND = 256,
    /* Across rows, the longest block whose totals fit 32-bit lanes. */
    MEG_SOFTMAX_ACROSS_LENGTH = 2047,
    /* Along rows, the length from which the kernel aligns its stores. Shorter rows fit one tally
     * (kernels/total.h) at any width of vector. */
    MEG_SOFTMAX_LONG_ROW = 496
};

/* ---- Kernels ---- */

/* A chunk of each operand. The output's view may be an input's. */
typedef struct meg_softmax_block {
    int64_t rows, length;
    float scale;
    bool log, across, staged;
    meg_view operand[MEG_MAX_OPERANDS];
    /* Across rows that are not staged: room for two panels of `panel` rows, and whether the output
     * should bypass the caches. */
    float *scratch;
    int64_t panel;
    bool stream;
} meg_softmax_block;

/* What a kernel does with a block. */
typedef enum meg_softmax_pass {
    /* Everything, on whole rows. */
    MEG_SOFTMAX_WHOLE,
    /* Raises `max`. */
    MEG_SOFTMAX_FIND_MAX,
    /* Adds to `total`, makes `max` NaN for a row that is, and leaves its work in the output. */
    MEG_SOFTMAX_WEIGH,
    /* Applies `factor`. A staged output has lost that work, so the block is weighed again. */
    MEG_SOFTMAX_FINISH
} meg_softmax_pass;

/* Arrays with an entry for each row, padded to whole strips. */
typedef struct meg_softmax_stats {
    float *max, *factor;
    meg_total *total;
} meg_softmax_stats;

static inline float meg_softmax_factor(meg_total total, bool log) {
    return log ? meg_total_log(total) : meg_total_reciprocal(total);
}

struct meg_softmax_kernels {
    const meg_move_kernels *move;
    void (*whole)(const meg_softmax_block *block);
    /* Across rows, only for a staged block. */
    void (*pass)(const meg_softmax_block *block, meg_softmax_pass pass, meg_softmax_stats stats);
};

struct meg_softmax_backward_kernels {
    /* With neither array, computes whole rows. With `wanted`, only writes there the sum over each
     * row's part, and reads no view that the sum does not need. With `given`, computes the parts
     * from those sums. Across rows, only for a staged block. */
    void (*block)(const meg_softmax_block *block, const float *given, float *wanted);
};

/* ---- Plans, for both directions ---- */

meg_fit meg_softmax_plan_rows(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);
meg_fit meg_softmax_plan_panels(const meg_handle *handle, const meg_problem *problem,
                                meg_plan *plan);
meg_fit meg_softmax_plan_columns(const meg_handle *handle, const meg_problem *problem,
                                 meg_plan *plan);
meg_fit meg_softmax_plan_split(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan);

extern const meg_tier meg_cpu_softmax_f64;

/* The variant of a small f32 matrix, which goes straight to a kernel to keep a tiny call cheap. */
enum { MEG_SOFTMAX_ONE_BLOCK = 1 };

static inline void meg_softmax_only_block(const meg_problem *problem, meg_softmax_block *block) {
    const meg_rows *rows = &problem->rows;
    block->rows = rows->count;
    block->length = rows->length;
    block->scale = (float)problem->softmax.scale;
    block->log = problem->softmax.log;
    block->across = block->staged = false;
    for (int i = 0; i < rows->operands; i++)
        block->operand[i] =
            (meg_view){.data = rows->operand[i].data, .pitch = rows->operand[i].stride[0]};
}

/* A plan, unpacked. */
typedef struct meg_softmax_job {
    const meg_problem *problem;
    const meg_cpu_kernels *kernels;
    meg_chunking chunking;
    int tasks;
    bool in_parts; /* whether a row may be longer than a chunk */
    bool stream;
    int64_t band;   /* the rows that are taken in parts together, or those of a panel */
    float *buffers; /* `buffer_floats` for each task; NULL if its stack is enough */
    int64_t buffer_floats;
    /* Split rows are cut into `pieces` of `piece` elements, a power of two. The partial results
     * for a band lie meg_chunk_pitch(band) apart. */
    int64_t piece, pieces;
    float *partial_floats;
    meg_total *partial_totals;
} meg_softmax_job;

meg_softmax_job meg_softmax_job_of(const meg_handle *handle, const meg_problem *problem,
                                   const meg_plan *plan, char *workspace);

/* A task's whole rows. */
meg_chunk meg_softmax_share(const meg_softmax_job *job, int task);

/* A task's pieces of a band of split rows. */
meg_chunk meg_softmax_pieces(const meg_softmax_job *job, meg_chunk band, int task);

/* The band of a region that begins `done` rows into it. */
static inline meg_chunk meg_softmax_band(const meg_softmax_job *job, meg_chunk region,
                                         int64_t done) {
    return (meg_chunk){region.row + done, meg_min(job->band, region.rows - done), region.start,
                       region.length};
}

/* Fills in what every block has, but for its views. */
static inline void meg_softmax_block_of(const meg_softmax_job *job, const meg_chunk *chunk,
                                        meg_softmax_block *block) {
    block->rows = chunk->rows;
    block->length = chunk->length;
    block->scale = (float)job->problem->softmax.scale;
    block->log = job->problem->softmax.log;
    block->across = job->chunking.across;
    block->staged = job->chunking.staged;
}

/* For value > 0. */
static inline int64_t meg_power_of_two_within(int64_t value) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
}

#endif
