/* The kernel checker.
 *
 * A trial is one shape with random options, values and layouts. Its expected bits come from a
 * scalar model, which is itself held to the naive back end; then every instruction set, thread
 * count and tier, and CUDA, must give those bits and touch nothing else. Where rows are
 * independent, they are drawn from a few distinct ones, which keeps large trials cheap and shows
 * that a row's place does not matter. */
#ifndef MEG_TESTS_CHECKER_H
#define MEG_TESTS_CHECKER_H

#include "tests/support.h"

/* Tensors are [planes, outer, length, inner], and rows lie along the third axis. */
enum { PLANES, OUTER, AXIS, INNER, RANK };

enum { MAX_OPERANDS = MEG_MAX_OPERANDS + MEG_MAX_SIDES };

typedef struct shape {
    meg_dtype dtype;
    int64_t extent[RANK];
    int form;       /* which of the operator's forms: a broadcast, a set of axes... */
    int64_t serial; /* counts the random shapes of this dtype, so that each mode gets its turn */
    const meg_tier *tier; /* the tier whose threshold this is, or NULL to try them all */
} shape;

static inline int64_t shape_elements(const shape *s) {
    return s->extent[PLANES] * s->extent[OUTER] * s->extent[AXIS] * s->extent[INNER];
}

/* The dimensions that the tensors really have: the four above, split into factors or dropped where
 * their extent is 1, in the same order. The axis is never split. */
typedef struct frame {
    int32_t rank;
    int32_t axis;       /* -1 if dropped */
    int32_t given_axis; /* the same, perhaps counted from the end */
    int source[MEG_MAX_RANK];
    int64_t extent[MEG_MAX_RANK];
} frame;

frame plain_frame(const shape *s);

typedef struct trial_operand {
    meg_dtype dtype; /* 0 if absent */
    bool output;
    bool side; /* a mask or a per-row input, which no output may share */
    int64_t length;
    bool constant; /* an input whose rows each repeat one value, and so can have a step of 0 */
    char *rows;    /* the distinct rows, dense: an input's values or an output's expected ones */
    unsigned repeated;  /* a bit for each dimension whose stride must be 0 */
    bool transposed;    /* in its dense layout, rows and the inner dimension change places */
    int32_t zero_point; /* these two for quantised types */
    double scale;
} trial_operand;

static inline meg_format operand_format(const trial_operand *operand) {
    const bool quantised = meg_kind_of(operand->dtype) == MEG_KIND_QUANTISED;
    return quantised ? (meg_format){operand->dtype, operand->zero_point, operand->scale}
                     : meg_plain(operand->dtype);
}

typedef struct trial {
    shape shape;
    frame frame;
    uint64_t random;
    int64_t distinct; /* rows */
    bool placed;      /* a row's result depends on where it is, so all are distinct */
    int pattern;
    meg_problem problem; /* the options; reduce keeps its axes, as bits, in `over.count` */
    int operands;
    trial_operand operand[MAX_OPERANDS];
    bool moves_bits; /* so that NaNs must keep theirs; otherwise all count as equal */
    bool unpromised; /* outside the same-bits promise even on one device */
    /* f64 transcendentals are the platform's, so they get an absolute tolerance for each element,
     * and must give equal bits only on one device. NULL otherwise. */
    double *tolerance;
} trial;

typedef struct checked_op {
    const char *name;
    meg_op op;
    int kinds;
    bool in_place; /* whether the last operand may be exactly an input */
    /* Draws the options, and describes the operands. */
    void (*draw)(trial *t);
    /* Fills every operand's rows, and holds the expected ones to the naive back end. */
    void (*prepare)(trial *t, meg_handle *naive);
    /* Calls the public function: the size query if `workspace` is NULL, otherwise the operator. */
    meg_status (*call)(meg_handle *handle, const meg_problem *options, const frame *dimensions,
                       const meg_tensor *tensors, void *workspace, size_t *bytes);
    int forms; /* 0 stands for one */
} checked_op;

#define DECLARE(id, name) extern const checked_op checked_##name;
MEG_OPS(DECLARE)
#undef DECLARE
extern const checked_op checked_softmax_masked;

static inline void place_rows(trial *t) {
    t->placed = true;
    t->distinct = shape_elements(&t->shape) / t->shape.extent[AXIS];
}

/* Whether to draw a choice that may change the plan. A threshold's shape has it only by its form.
 */
static inline bool chance(trial *t, int64_t n) { return !t->shape.tier && one_in(&t->random, n); }

static inline meg_dtype draw_index_dtype(trial *t) {
    return one_in(&t->random, 2) ? MEG_DTYPE_I32 : MEG_DTYPE_I64;
}

static inline const meg_tensor *optional(const meg_tensor *tensor) {
    return tensor->dtype ? tensor : NULL;
}

meg_tensor without_axis(const frame *dimensions, const meg_tensor *tensor);

/* The smallest tensor that broadcasts to the same. */
meg_tensor before_broadcast(meg_tensor tensor);

/* An element of an operand's rows, as its bits. */
uint64_t get_bits(const trial_operand *operand, int64_t i);
void put_bits(trial_operand *operand, int64_t i, uint64_t bits);

/* The same, as its value. */
double get_real(const trial_operand *operand, int64_t i);
void put_real(trial_operand *operand, int64_t i, double value);

/* Zeros, extremes, infinities and NaNs with payloads, of both signs. */
uint64_t draw_special(uint64_t *random, meg_dtype dtype);

/* Sets the dtype, and for a quantised one a random scale and zero point. */
void draw_format(uint64_t *random, meg_dtype dtype, trial_operand *operand);

/* The dtype at `position`, counting round and round among those of `kinds`. */
meg_dtype dtype_at(int kinds, uint64_t position);

/* For operators on a grid, and others that take any values. The first makes the operands, all of
 * the trial's dtype and with the last as the output; the second fills an input, repeating values
 * along its `repeated` dimensions.
 */
void draw_grid_operands(trial *t, int count);
void fill_grid_input(trial *t, int operand);

/* The first place that holds the same element, where the operand repeats values. */
int64_t first_place(const trial *t, const trial_operand *operand, int64_t place);

typedef enum logits_pattern {
    LOGITS_NORMAL,
    LOGITS_FLAT,
    LOGITS_WIDE,
    LOGITS_MASKED,
    LOGITS_OFFSET,
    LOGITS_PEAKED,
    LOGITS_TIES,
    LOGITS_UNDERFLOWING,
    LOGITS_TINY,
    LOGITS_SPECIAL,
    LOGITS_CONSTANT,
    LOGITS_PATTERNS
} logits_pattern;

/* The first draws the pattern and makes operand 0. */
void draw_logits(trial *t);
void fill_logits(trial *t, trial_operand *operand, int pattern);

/* Softmax of operand 0, which has no mask, into operand 1 of the same dtype. */
void draw_softmax(trial *t, int operands);
void expect_softmax(trial *t, meg_handle *naive);

/* A mask of `dtype`, which may be 0, that repeats along random dimensions; and its values. */
void draw_mask(trial *t, int operand, meg_dtype dtype);
meg_dtype draw_mask_dtype(trial *t);
void fill_mask(trial *t, int operand);
/* `z` after the mask's element at `place`: in f64 if `wide`, or else in f32. */
double apply_mask(const trial_operand *mask, int64_t place, double z, bool wide);

/* Values in patterns that stress ordering. The first draws the pattern and makes operand 0. */
void draw_ordered(trial *t);
void fill_ordered(trial *t);

typedef struct keyed {
    uint64_t key;
    int64_t index;
} keyed;

/* A stable sort on the low `bytes` of each key. Returns whichever buffer holds the result. */
keyed *sort_keys(keyed *from, keyed *to, int64_t n, int bytes);

/* Splits a place in an operand's rows into coordinates, and puts them together again. */
void coordinates_of(const shape *s, int64_t place, int64_t *at);
int64_t place_of(const shape *s, const int64_t *at);

/* Whether `got` is `want`, give or take `bound`. */
static inline bool within(double got, double want, double bound) {
    return got == want || (isnan(got) && isnan(want)) || fabs(got - want) <= bound;
}

/* The order of math/sum.h, straight from its definition: in f64 if `wide`, or else in f32. */
double pairwise(const double *terms, int64_t n, bool multiply, bool wide);

/* Runs `op` on the naive back end over dense rows, which need not be the trial's own. */
void run_naive(const checked_op *op, meg_handle *naive, const meg_problem *options, int64_t rows,
               const trial_operand *operands, int count);

/* The naive back end must give the expected bits. It is slow, so it vouches only for the first
 * rows, and for none that are very long. */
void hold_to_naive(const checked_op *op, const trial *t, meg_handle *naive);

typedef struct shape_list {
    shape *items;
    size_t count;
    size_t too_large; /* thresholds left out */
} shape_list;

/* The shapes on both sides of each size at which a tier's plan changes, along one line of shapes in
 * `scan_every`, and then `extra` random ones. */
shape_list find_shapes(const checked_op *op, const subject *subjects, int subject_count,
                       int64_t max_elements, int64_t scan_every, int extra, uint64_t seed);

typedef struct bench {
    const subject *subjects;
    int subject_count;
    meg_handle *naive;
    const char *only_tier; /* NULL for all */
    bool always_capture;
    bool tight; /* allocations in place of the arenas */
    bool verbose;
    int64_t trials;                    /* so far */
    arena arenas[2][MAX_OPERANDS + 1]; /* host and GPU; operands and workspace */
} bench;

void bench_open(bench *b, int64_t max_elements);

/* Draws and runs one trial, adding to runs[tier's position] for each kernel that ran. */
void run_trial(bench *b, const checked_op *op, const shape *s, uint64_t seed, const char *label,
               int64_t runs[][MAX_SUBJECTS]);

enum { MAX_TIERS = 24 };

/* An operand laid out in memory. */
typedef struct image {
    meg_tensor tensor;    /* without data or device */
    int64_t length, step; /* of a row */
    int64_t origin;       /* bytes from the lowest element to element 0 */
    size_t bytes;
    char *content; /* the span, with POISON in its gaps */
} image;

enum { POISON = 0xCD };

/* Gives the trial a frame of any rank. */
void draw_frame(trial *t);

/* An operand's tensor in the dense layout of its form. */
meg_tensor dense_tensor(trial *t, int operand);

/* Draws a layout for each operand and writes the trial's rows into it. With `alias` at 0 or above,
 * the output has that input's layout. Returns the distinct row that each row of the tensor is. */
int32_t *make_images(trial *t, int alias, image *images);

/* Compares an operand's span with its image, and describes the first difference. */
bool image_matches(const trial *t, const image *expected, const int32_t *row_of, const char *got,
                   const double *tolerance, char *report, size_t report_size);

#endif
