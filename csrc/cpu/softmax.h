/* What the drivers of softmax, its gradient and cross-entropy share with each other and with the
 * kernels. */
#ifndef MEG_CPU_SOFTMAX_H
#define MEG_CPU_SOFTMAX_H

#include <float.h>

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
    /* The longest axis of a thin slab. */
    MEG_SOFTMAX_THIN_LENGTH = 60,
    /* Along rows, how many that are not long are taken together. */
    MEG_SOFTMAX_QUAD = 4,
    /* The length from which rows are taken one by one, with aligned stores. Shorter ones fit one
     * tally (kernels/tally.h) at any width of vector. */
    MEG_SOFTMAX_LONG_ROW = 496,
    /* And from which a row and its output crowd a second-level cache of 2 MiB. On a Xeon, going to
     * and fro takes 4 x 262144 from 622 us to 489. */
    MEG_SOFTMAX_UNCACHED_ROW = 3 << 16,
    /* Larger blocks come from memory, which only one sweep for all passes keeps busy: 32 x 524288
     * takes 14.4 ms so, and 17.3 to and fro. */
    MEG_SOFTMAX_CACHED_BLOCK = 1 << 22
};

/* ---- Kernels ---- */

/* A chunk of each operand. The output's view may be an input's. */
typedef struct meg_softmax_block {
    int64_t rows, length;
    float scale;
    /* Where the search for a maximum starts. -FLT_MAX gives a row of only -inf a total of 0, and
     * changes no other row. */
    float lowest;
    bool log, across, staged;
    bool discard; /* whether weighing leaves the output alone; only along rows, with no options */
    meg_view operand[MEG_MAX_OPERANDS];
    /* For rows that are not staged. Across them: room for two panels of `panel` rows. Along them,
     * if the output should bypass the caches: room for two rows. */
    float *scratch;
    int64_t panel;
    bool stream;
} meg_softmax_block;

/* The scratch of kernels/softmax_streamed.h: two rows of weights, with a line of padding round
 * each. */
static inline int64_t meg_softmax_streamed_pitch(int64_t length) {
    return meg_chunk_padded(length) + MEG_CHUNK_LINE;
}

static inline int64_t meg_softmax_streamed_floats(int64_t length) {
    return 2 * meg_softmax_streamed_pitch(length) + MEG_CHUNK_LINE;
}

/* Whether a block's rows are too long for the second-level cache, and too few to come from memory.
 */
static inline bool meg_softmax_goes_to_and_fro(int64_t rows, int64_t length) {
    return length >= MEG_SOFTMAX_UNCACHED_ROW && rows * length <= MEG_SOFTMAX_CACHED_BLOCK;
}

/* Whether rows at these pitches in x and y suit kernels/softmax_packed.h. */
static inline bool meg_softmax_packs(int64_t length, int64_t x, int64_t y, int64_t lanes) {
    return length > 1 && length <= lanes && !(length & (length - 1)) && x == length && y == length;
}

/* Matrices of `length` lines, as they lie in operands of one dtype. Each column is a row of the
 * problem, and neighbouring ones are adjacent. */
typedef struct meg_softmax_slabs {
    meg_dtype dtype;
    int64_t count, length, width;
    char *data[3];
    int64_t pitch[3], stride[3]; /* the bytes from line to line, and from slab to slab */
    float scale, lowest;
    bool log;
} meg_softmax_slabs;

/* What a kernel does with a block. */
typedef enum meg_softmax_pass {
    /* Everything, on whole rows. */
    MEG_SOFTMAX_WHOLE,
    /* Raises `max`. */
    MEG_SOFTMAX_FIND_MAX,
    /* Adds to `total`, makes `max` NaN for a row that is, and leaves its work in the output. */
    MEG_SOFTMAX_WEIGH,
    /* Only leaves that work again, for a staged output that has lost it. */
    MEG_SOFTMAX_REWEIGH,
    /* Applies `factor` to the output. */
    MEG_SOFTMAX_FINISH
} meg_softmax_pass;

/* Arrays with an entry for each row, padded to whole strips. */
typedef struct meg_softmax_stats {
    float *max, *factor;
    meg_total *total;
    /* For cross-entropy: minus the least element, and the rest as in math/cross_entropy.h. */
    float *depth, *dy;
    meg_total *gaps;
    int64_t *label;
} meg_softmax_stats;

/* Room for the statistics of a band. */
typedef struct meg_softmax_room {
    _Alignas(64) float max[MEG_SOFTMAX_BAND];
    float factor[MEG_SOFTMAX_BAND], depth[MEG_SOFTMAX_BAND], dy[MEG_SOFTMAX_BAND];
    meg_total total[MEG_SOFTMAX_BAND], gaps[MEG_SOFTMAX_BAND];
    int64_t label[MEG_SOFTMAX_BAND];
} meg_softmax_room;

static inline meg_softmax_stats meg_softmax_stats_in(meg_softmax_room *room) {
    return (meg_softmax_stats){room->max, room->factor, room->total, room->depth,
                               room->dy,  room->gaps,   room->label};
}

/* Any finite factor serves a row that weighs nothing. */
static inline float meg_softmax_factor(meg_total total, bool log) {
    if (total.high == 0) return 1;
    return log ? meg_total_log(total) : meg_total_reciprocal(total);
}

struct meg_softmax_kernels {
    const meg_move_kernels *move;
    void (*whole)(const meg_softmax_block *block);
    /* Across rows, only for a staged block. */
    void (*pass)(const meg_softmax_block *block, meg_softmax_pass pass,
                 const meg_softmax_stats *stats);
    /* Makes the output -inf past the first kept[r] elements of each row r. */
    void (*bar)(const meg_softmax_block *block, const int64_t *kept);
    /* Along rows: repeats the last element of each of the output's rows, up to `length`. */
    void (*extend)(const meg_softmax_block *block, int64_t length);
    /* For dense lines and no more than a band of columns. */
    void (*slabs)(const meg_softmax_slabs *slabs);
    /* For up to MEG_SOFTMAX_THIN_LENGTH lines. */
    void (*thin)(const meg_softmax_slabs *slabs);
};

struct meg_softmax_backward_kernels {
    /* With neither array, computes whole rows. With `wanted`, only writes there the sum over each
     * row's part, and reads no view that the sum does not need. With `given`, computes the parts
     * from those sums. Across rows, only for a staged block. */
    void (*block)(const meg_softmax_block *block, const float *given, float *wanted);
    /* The stack must have room for a line of each level of the sums. */
    void (*slabs)(const meg_softmax_slabs *slabs);
};

/* ---- Plans ---- */

/* Whether the work is in f64, and so is left to scalar code. */
static inline bool meg_softmax_in_f64(const meg_problem *problem) {
    const meg_operand *operand = problem->rows.operand;
    return problem->op != MEG_OP_SOFTMAX_QUANTISED &&
           (operand[0].dtype == MEG_DTYPE_F64 || operand[1].dtype == MEG_DTYPE_F64);
}

static inline bool meg_softmax_is_masked(const meg_problem *problem) {
    return (problem->op == MEG_OP_SOFTMAX || problem->op == MEG_OP_SOFTMAX_QUANTISED) &&
           (problem->side[MEG_SIDE_MASK].dtype || problem->side[MEG_SIDE_NUMBER].dtype);
}

static inline float meg_softmax_lowest(const meg_problem *problem) {
    return problem->softmax.zero_masked_rows ? -FLT_MAX : -INFINITY;
}

meg_fit meg_softmax_plan_rows(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);
meg_fit meg_softmax_plan_panels(const meg_handle *handle, const meg_problem *problem,
                                meg_plan *plan);
meg_fit meg_softmax_plan_columns(const meg_handle *handle, const meg_problem *problem,
                                 meg_plan *plan);
meg_fit meg_softmax_plan_split(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan);

meg_fit meg_softmax_plan_slabs(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan);

meg_fit meg_softmax_plan_thin(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);

/* The parameters of those two plans. */
enum { MEG_SLABS_TASKS, MEG_SLABS_WIDTH, MEG_SLABS_PANEL, MEG_SLABS_THIN };

meg_status meg_softmax_run_slabs(meg_handle *handle, const meg_problem *problem,
                                 const meg_plan *plan, char *workspace);

extern const meg_tier meg_cpu_softmax_f64;

/* The variant of a small f32 matrix, which goes straight to a kernel to keep a tiny call cheap. */
enum { MEG_SOFTMAX_ONE_BLOCK = 1 };

static inline void meg_softmax_only_block(const meg_problem *problem, int operands,
                                          meg_softmax_block *block) {
    const meg_rows *rows = &problem->rows;
    block->rows = rows->count;
    block->length = rows->length;
    block->scale = (float)problem->softmax.scale;
    block->lowest = meg_softmax_lowest(problem);
    block->log = problem->softmax.log;
    block->across = block->staged = block->discard = block->stream = false;
    for (int i = 0; i < operands; i++)
        block->operand[i] =
            (meg_view){.data = rows->operand[i].data, .pitch = rows->operand[i].stride[0]};
}

/* A plan, unpacked. */
typedef struct meg_softmax_job {
    const meg_problem *problem;
    const meg_cpu_kernels *kernels;
    meg_chunking chunking;
    float scale, lowest; /* these three are those of each block */
    bool log;
    bool gaps; /* whether the statistics include `depth` and `gaps` */
    int tasks;
    bool in_parts; /* whether a row may be longer than a chunk */
    bool stream;
    int64_t band;   /* the rows that are taken in parts together, or those of a panel */
    float *buffers; /* `buffer_floats` for each task; NULL if its stack is enough */
    int64_t buffer_floats;
    /* Split rows are cut into `pieces` of `piece` elements, a power of two. The partial results
     * for a band lie meg_chunk_pitch(band) apart; with `gaps`, a task has two of each. */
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
    block->scale = job->scale;
    block->lowest = job->lowest;
    block->log = job->log;
    block->across = job->chunking.across;
    block->staged = job->chunking.staged;
}

/* ---- The forward drivers ---- */

/* What an operator does within them. */
typedef struct meg_softmax_method {
    /* Runs a pass on a block whose views are open. MEG_SOFTMAX_WHOLE has no statistics. */
    void (*compute)(const meg_softmax_job *job, meg_softmax_pass pass, const meg_chunk *chunk,
                    meg_softmax_block *block, const meg_softmax_stats *stats);
    /* For rows that are taken in parts. The first is optional and comes before any pass; the second
     * sets `factor` once they are weighed. */
    void (*begin)(const meg_softmax_job *job, const meg_chunk *band,
                  const meg_softmax_stats *stats);
    void (*settle)(const meg_softmax_job *job, const meg_chunk *band,
                   const meg_softmax_stats *stats);
} meg_softmax_method;

/* Runs a job of any forward plan but MEG_SOFTMAX_ONE_BLOCK. */
void meg_softmax_drive(meg_handle *handle, const meg_softmax_job *job,
                       const meg_softmax_method *method);

/* Readies the statistics of so many rows for the first pass. */
void meg_softmax_clear(const meg_softmax_job *job, const meg_softmax_stats *stats, int64_t rows);

/* For value > 0. */
static inline int64_t meg_power_of_two_within(int64_t value) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
}

#endif
