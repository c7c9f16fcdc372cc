/* Small tensors whose rows lie 2^31 elements apart, on every tier: an offset that is cut to 32 bits
 * gives other results than the dense copy does. It reserves 8 GiB, and touches little of it. */
#include "tests/fixture.h"

enum { ROWS = 3, LONGEST = 40000 };
static const int64_t apart = (INT64_C(1) << 31) + 64;

typedef struct call {
    meg_op op;
    int32_t axis;
    meg_tensor order; /* a permutation along the axis */
} call;

/* Every operator here takes 16-bit elements to 16-bit elements. */
static meg_status apply(meg_handle *h, const call *c, meg_tensor x, meg_tensor y) {
    const meg_softmax_options forward = {sizeof forward, c->axis, .scale = 1};
    const meg_softmax_backward_options backward = {sizeof backward, c->axis, .scale = 1};
    const meg_argsort_options sort = {sizeof sort, c->axis, .index_dtype = MEG_DTYPE_I32};
    const meg_argsort_backward_options scatter = {sizeof scatter, c->axis};
    const meg_reduce_options sum = {sizeof sum, 1, {c->axis}, .keepdims = 1};
    const meg_tensor *const both[] = {&x, &x};
    switch (c->op) {
    case MEG_OP_SOFTMAX:
        return softmax(h, &x, &y, &forward);
    case MEG_OP_SOFTMAX_BACKWARD:
        return softmax_backward(h, &x, &x, &y, &backward);
    case MEG_OP_ARGSORT:
        return EXECUTE(meg_argsort, h, &x, &y, &c->order, &sort);
    case MEG_OP_ARGSORT_BACKWARD:
        return EXECUTE(meg_argsort_backward, h, &x, &c->order, &y, &scatter);
    case MEG_OP_COPY:
        return EXECUTE(meg_copy, h, &x, &y, NULL);
    case MEG_OP_CAST:
        y.dtype = MEG_DTYPE_BF16;
        return EXECUTE(meg_cast, h, &x, &y, NULL);
    case MEG_OP_ELEMWISE:
        return EXECUTE(meg_elemwise, h, MEG_ELEMWISE_MUL, both, 2, &y, NULL);
    default:
        y.shape[c->axis] = 1;
        return EXECUTE(meg_reduce, h, MEG_REDUCE_SUM, &x, &y, &sum);
    }
}

/* Without the operators under test. */
static void copy_rows(meg_handle *h, const meg_tensor *to, const meg_tensor *from) {
    for (int row = 0; row < ROWS; row++)
        REQUIRE(meg_memcpy(h, (uint16_t *)to->data + row * to->strides[0],
                           (uint16_t *)from->data + row * from->strides[0],
                           (size_t)to->shape[1] * sizeof(uint16_t),
                           MEG_MEMCPY_DEVICE_TO_DEVICE) == MEG_OK);
}

/* Has `far` stand in for the input, and then for the output. Returns how many calls ran. */
static int check_tiers(meg_handle *h, const call *c, const meg_tensor *x, const meg_tensor *far) {
    const meg_tensor y = matrix(h, MEG_DTYPE_F16, ROWS, x->shape[1], NULL);
    const meg_tensor blank = matrix(h, MEG_DTYPE_F16, ROWS, x->shape[1], NULL);
    REQUIRE(apply(h, c, *x, y) == MEG_OK);
    const void *expected = fetch(h, &y);
    int ran = 0;
    for (const meg_tier *const *tier = tiers_of(h, c->op); *tier; tier++)
        for (int output = 0; output < 2; output++) {
            copy_rows(h, &y, &blank);
            copy_rows(h, far, output ? &blank : x);
            h->forced_tier = *tier;
            const meg_status status = output ? apply(h, c, *x, *far) : apply(h, c, *far, y);
            h->forced_tier = NULL;
            if (status == MEG_ERR_UNSUPPORTED) continue;
            if (output) copy_rows(h, &y, far);
            if (status != MEG_OK || !holds(h, &y, expected))
                fail("%s, axis %d, %" PRId64 " columns, %s stride %" PRId64 ": status %d",
                     meg_handle_last_kernel(h), c->axis, x->shape[1], output ? "output" : "input",
                     far->strides[0], status);
            ran++;
        }
    return ran;
}

static void check_operators(meg_handle *h, uint16_t *memory, int64_t columns, int64_t stride) {
    uint16_t *values = temporary(ROWS * columns, sizeof *values);
    uint64_t random = 1;
    for (int64_t i = 0; i < ROWS * columns; i++)
        values[i] = meg_f32_to_f16((float)random_normal(&random) / 4);
    const meg_tensor x = matrix(h, MEG_DTYPE_F16, ROWS, columns, values);
    meg_tensor far = x;
    far.data = stride < 0 ? memory - (ROWS - 1) * stride : memory;
    far.strides[0] = stride;
    call c = {.order = matrix(h, MEG_DTYPE_I32, ROWS, columns, NULL)};
    /* Argsort leaves the order that its gradient then takes. A forced counting sort is too slow on
     * the most columns. */
    for (c.axis = columns == LONGEST; c.axis < 2; c.axis++)
        for (c.op = 0; c.op < MEG_OP_COUNT; c.op++)
            if (c.op != MEG_OP_SOFTMAX_QUANTISED) EXPECT(check_tiers(h, &c, &x, &far) >= 2);
    fixture_release(h);
}

static void far_rows_give_what_dense_ones_do(meg_handle *h) {
    void *memory;
    REQUIRE(meg_alloc(h, (size_t)((ROWS - 1) * apart + LONGEST) * sizeof(uint16_t), &memory) ==
            MEG_OK);
    check_operators(h, memory, 8, apart);
    check_operators(h, memory, 1001, -apart);
    check_operators(h, memory, 2048, apart);
    check_operators(h, memory, LONGEST, apart - 1);
    EXPECT(meg_free(h, memory) == MEG_OK);
}

int main(void) {
    static const test tests[] = {TEST(far_rows_give_what_dense_ones_do)};
    subject subjects[MAX_SUBJECTS];
    return run_tests(tests, COUNT_OF(tests), subjects, open_all_subjects(subjects));
}
