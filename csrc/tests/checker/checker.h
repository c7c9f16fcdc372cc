/* The kernel checker.
 *
 * A trial is one shape with random options, values and layouts. Its expected bits come from a
 * scalar model, which is itself held to the naive back end; then every instruction set, thread
 * count and tier, and CUDA, must give those bits and touch nothing else. The tensor's rows are
 * drawn from a few distinct ones, which keeps large trials cheap and shows that a row's place does
 * not matter. */
#ifndef MEG_TESTS_CHECKER_H
#define MEG_TESTS_CHECKER_H

#include "tests/support.h"

/* Tensors are [planes, outer, length, inner], and the operator works along the third axis. */
enum { PLANES, OUTER, AXIS, INNER, RANK };

typedef struct shape {
    meg_dtype dtype;
    int64_t extent[RANK];
    const meg_tier *tier; /* the tier whose threshold this is, or NULL to try them all */
} shape;

static inline int64_t shape_elements(const shape *s) {
    return s->extent[PLANES] * s->extent[OUTER] * s->extent[AXIS] * s->extent[INNER];
}

typedef struct trial_operand {
    meg_dtype dtype; /* 0 if absent */
    bool output;
    int64_t length;
    bool constant; /* an input whose rows each repeat one value, and so can have a step of 0 */
    char *rows;    /* the distinct rows, dense: an input's values or an output's expected ones */
} trial_operand;

typedef struct trial {
    shape shape;
    uint64_t random;
    int64_t distinct; /* rows */
    int pattern;
    meg_problem problem; /* the options */
    int operands;
    trial_operand operand[MEG_MAX_OPERANDS];
    /* f64 transcendentals are the platform's, so they get an absolute tolerance for each element,
     * and must give equal bits only on one device. NULL otherwise. */
    double *tolerance;
} trial;

typedef struct checked_op {
    const char *name;
    meg_op op;
    int kinds;
    bool in_place;
    /* Draws the options, and describes the operands. */
    void (*draw)(trial *t);
    /* Fills every operand's rows, and holds the expected ones to the naive back end. */
    void (*prepare)(trial *t, meg_handle *naive);
    /* Calls the public function: the size query if `workspace` is NULL, otherwise the operator. */
    meg_status (*call)(meg_handle *handle, const meg_problem *options, const meg_tensor *tensors,
                       void *workspace, size_t *bytes);
} checked_op;

extern const checked_op checked_softmax, checked_softmax_backward, checked_argsort,
    checked_argsort_backward;

/* Runs `op` on the naive back end over dense rows, which need not be the trial's own. */
void run_naive(const checked_op *op, meg_handle *naive, const meg_problem *options, int64_t rows,
               const trial_operand *operands, int count);

typedef struct shape_list {
    shape *items;
    size_t count;
    size_t too_large; /* thresholds left out */
} shape_list;

/* The shapes on both sides of each size at which a tier's plan changes, then `extra` random ones.
 */
shape_list find_shapes(const checked_op *op, const subject *subjects, int subject_count,
                       int64_t max_elements, int extra, uint64_t seed);

typedef struct bench {
    const subject *subjects;
    int subject_count;
    meg_handle *naive;
    const char *only_tier; /* NULL for all */
    bool always_capture;
    bool verbose;
    arena arenas[2][MEG_MAX_OPERANDS + 1]; /* host and GPU; operands and workspace */
} bench;

void bench_open(bench *b, int64_t max_elements);

/* Draws and runs one trial, adding to runs[tier's position] for each kernel that ran. */
void run_trial(bench *b, const checked_op *op, const shape *s, uint64_t seed, const char *label,
               int64_t runs[][MAX_SUBJECTS]);

enum { MAX_TIERS = 24 };

static inline const meg_tier *const *tiers_of(const meg_handle *handle, meg_op op) {
    return handle->backend->engine[MEG_ENGINE_NATIVE]->tiers[op];
}

/* An operand laid out in memory. */
typedef struct image {
    meg_tensor tensor; /* without data or device */
    int64_t origin;    /* bytes from the lowest element to element 0 */
    size_t bytes;
    char *content; /* the span, with POISON in its gaps */
} image;

enum { POISON = 0xCD };

/* Draws a layout for each operand and writes the trial's rows into it. With `alias` at 0 or above,
 * the output has that input's layout. Returns the distinct row that each row of the tensor is. */
uint8_t *make_images(trial *t, int alias, image *images);

/* Compares an operand's span with its image, and describes the first difference. */
bool image_matches(const trial *t, const image *expected, const uint8_t *row_of, const char *got,
                   const double *tolerance, char *report, size_t report_size);

#endif
