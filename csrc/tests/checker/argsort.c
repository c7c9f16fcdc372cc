/* Argsort and its gradient in the checker: their inputs and models. */
#include "tests/checker/checker.h"

#include "math/key.h"

/* The naive sort is slow, so it vouches for the model only up to this many elements. */
enum { NAIVE_ELEMENTS = 1 << 13 };

enum { NORMAL, BITS, FEW, SPECIAL, CLUSTERED, RISING, FALLING, PEAKED, SPARSE, CONSTANT, PATTERNS };

static uint64_t bits_of(meg_dtype dtype, double value) {
    uint64_t bits = 0;
    if (meg_kind_of(dtype) != MEG_KIND_FLOAT) return (uint64_t)(int64_t)value;
    meg_store_float(dtype, &bits, value);
    return bits;
}

static uint64_t draw_bits(trial *t, const uint64_t *few, int64_t i) {
    const meg_dtype dtype = t->shape.dtype;
    const int64_t n = t->shape.extent[AXIS];
    uint64_t *random = &t->random;
    switch (t->pattern) {
    case BITS:
        return random_bits(random);
    case FEW:
        return few[random_below(random, 4)];
    case SPECIAL:
        return one_in(random, 2) ? draw_special(random, dtype)
                                 : bits_of(dtype, random_normal(random));
    case CLUSTERED: /* close keys and far outliers, which defeat a sort on the top bits alone */
        return one_in(random, 50)
                   ? random_bits(random)
                   : few[random_below(random, 2)] ^ random_bits(random) >> (63 - few[3] % 12);
    case RISING:
        return bits_of(dtype, (double)(i - (n >> 1)));
    case FALLING:
        return bits_of(dtype, (double)((n - i) >> (few[0] & 1)));
    case PEAKED:
        return bits_of(dtype, (double)meg_min(i, n - i));
    case SPARSE:
        return one_in(random, 20) ? random_bits(random) : few[0];
    case CONSTANT:
        return few[0];
    default:
        return bits_of(dtype,
                       random_normal(random) * (meg_kind_of(dtype) == MEG_KIND_FLOAT ? 3 : 1e4));
    }
}

static meg_dtype draw_index_dtype(trial *t) {
    return one_in(&t->random, 2) ? MEG_DTYPE_I32 : MEG_DTYPE_I64;
}

static void draw_forward(trial *t) {
    const int64_t n = t->shape.extent[AXIS];
    t->problem.argsort.descending = one_in(&t->random, 2);
    t->pattern = one_in(&t->random, 4) ? NORMAL : (int)random_below(&t->random, PATTERNS);
    t->moves_bits = true;
    t->operands = 3;
    t->operand[0] =
        (trial_operand){.dtype = t->shape.dtype, .length = n, .constant = t->pattern == CONSTANT};
    t->operand[1] = (trial_operand){
        .dtype = one_in(&t->random, 4) ? 0 : t->shape.dtype, .output = true, .length = n};
    t->operand[2] = (trial_operand){.dtype = draw_index_dtype(t), .output = true, .length = n};
}

typedef struct keyed {
    uint64_t key;
    int64_t index;
} keyed;

/* A radix sort by bytes. Returns whichever buffer holds the result. */
static keyed *sort_keys(keyed *from, keyed *to, int64_t n, int bytes) {
    for (int shift = 0; shift < 8 * bytes; shift += 8) {
        int64_t start[257] = {0};
        for (int64_t i = 0; i < n; i++)
            start[(from[i].key >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            start[digit + 1] += start[digit];
        for (int64_t i = 0; i < n; i++)
            to[start[from[i].key >> shift & 255]++] = from[i];
        keyed *const sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

static void hold_to_naive(const trial *t, meg_handle *naive) {
    const int64_t n = t->shape.extent[AXIS], rows = meg_min(t->distinct, NAIVE_ELEMENTS / n);
    trial_operand again[3] = {t->operand[0], t->operand[1], t->operand[2]};
    for (int i = 1; i < 3; i++)
        again[i].rows = allocate(rows * n, 8);
    run_naive(&checked_argsort, naive, &t->problem, rows, again, 3);
    for (int i = 1; i < 3; i++) {
        const size_t bytes = (size_t)(rows * n) * meg_dtype_size(again[i].dtype);
        if (memcmp(again[i].rows, t->operand[i].rows, bytes) != 0)
            fail("the model and the naive back end differ on operand %d", i);
        free(again[i].rows);
    }
}

static void prepare_forward(trial *t, meg_handle *naive) {
    const meg_dtype dtype = t->shape.dtype;
    const int64_t n = t->shape.extent[AXIS];
    keyed *keys = allocate(2 * n, sizeof *keys);
    for (int64_t first = 0; first < t->distinct * n; first += n) {
        uint64_t few[4];
        for (int i = 0; i < 4; i++)
            few[i] =
                one_in(&t->random, 3) ? draw_special(&t->random, dtype) : random_bits(&t->random);
        for (int64_t i = 0; i < n; i++) {
            put_bits(&t->operand[0], first + i, draw_bits(t, few, i));
            const uint64_t key = meg_key(dtype, get_bits(&t->operand[0], first + i));
            keys[i] = (keyed){t->problem.argsort.descending ? ~key : key, i};
        }
        const keyed *sorted = sort_keys(keys, keys + n, n, meg_size_of(dtype));
        for (int64_t i = 0; i < n; i++) {
            put_bits(&t->operand[1], first + i, get_bits(&t->operand[0], first + sorted[i].index));
            put_bits(&t->operand[2], first + i, (uint64_t)sorted[i].index);
        }
    }
    free(keys);
    hold_to_naive(t, naive);
}

static meg_status call_forward(meg_handle *handle, const meg_problem *problem,
                               const meg_tensor *tensors, void *workspace, size_t *bytes) {
    const meg_tensor *x = &tensors[0], *values = tensors[1].dtype ? &tensors[1] : NULL;
    meg_argsort_options options;
    meg_argsort_options_init(&options, sizeof options);
    options.axis = AXIS;
    options.descending = problem->argsort.descending;
    return workspace ? meg_argsort(handle, x, values, &tensors[2], &options, workspace, *bytes)
                     : meg_argsort_workspace_size(handle, x, values, &tensors[2], &options, bytes);
}

const checked_op checked_argsort = {"argsort",    MEG_OP_ARGSORT,  MEG_KIND_NUMBER, false,
                                    draw_forward, prepare_forward, call_forward,    0};

static void draw_backward(trial *t) {
    const int64_t n = t->shape.extent[AXIS];
    const int64_t choices[] = {n, n, n, random_below(&t->random, n + 1), meg_min(n, 5), 0};
    const int64_t k = choices[random_below(&t->random, t->shape.tier ? 1 : COUNT_OF(choices))];
    t->problem.argsort_backward.k = k;
    t->pattern = one_in(&t->random, 8) ? CONSTANT : BITS;
    t->moves_bits = true;
    t->operands = 3;
    t->operand[0] =
        (trial_operand){.dtype = t->shape.dtype, .length = k, .constant = t->pattern == CONSTANT};
    t->operand[1] = (trial_operand){.dtype = draw_index_dtype(t), .length = k};
    t->operand[2] = (trial_operand){.dtype = t->shape.dtype, .output = true, .length = n};
}

static void prepare_backward(trial *t, meg_handle *naive) {
    const int64_t n = t->shape.extent[AXIS], k = t->problem.argsort_backward.k;
    int64_t *unused = allocate(n, sizeof *unused);
    for (int64_t row = 0; row < t->distinct; row++) {
        const uint64_t few[4] = {random_bits(&t->random)};
        const bool padded = one_in(&t->random, 3);
        for (int64_t i = 0; i < n; i++)
            unused[i] = i;
        for (int64_t j = 0; j < k; j++) {
            int64_t *drawn = &unused[j + random_below(&t->random, n - j)];
            const int64_t index = padded && one_in(&t->random, 4) ? -1 : *drawn;
            *drawn = unused[j];
            put_bits(&t->operand[0], row * k + j, draw_bits(t, few, j));
            put_bits(&t->operand[1], row * k + j, (uint64_t)index);
        }
    }
    free(unused);
    run_naive(&checked_argsort_backward, naive, &t->problem, t->distinct, t->operand, 3);
}

static meg_status call_backward(meg_handle *handle, const meg_problem *problem,
                                const meg_tensor *tensors, void *workspace, size_t *bytes) {
    const meg_tensor *dy = &tensors[0], *indices = &tensors[1], *dx = &tensors[2];
    meg_argsort_backward_options options;
    meg_argsort_backward_options_init(&options, sizeof options);
    options.axis = AXIS;
    return workspace
               ? meg_argsort_backward(handle, dy, indices, dx, &options, workspace, *bytes)
               : meg_argsort_backward_workspace_size(handle, dy, indices, dx, &options, bytes);
}

const checked_op checked_argsort_backward = {
    "argsort_backward", MEG_OP_ARGSORT_BACKWARD, MEG_KIND_NUMBER, false,
    draw_backward,      prepare_backward,        call_backward,   0};
