/* Small inputs for the kinds of fault that users have met in other libraries. */
#include "tests/fixture.h"

static void rows_without_a_finite_maximum(meg_handle *h) {
    const float x[][2] = {
        {-INFINITY, -INFINITY}, {0, 0}, {-INFINITY, NAN}, {-1e30f, -1e30f}, {-INFINITY, 7}};
    const meg_tensor in = matrix(h, MEG_DTYPE_F32, 5, 2, x),
                     out = matrix(h, MEG_DTYPE_F32, 5, 2, x);
    EXPECT(softmax(h, &in, &out, NULL) == MEG_OK);
    const float *y = fetch(h, &out);
    EXPECT(isnan(y[0]) && isnan(y[1]) && isnan(y[4]) && isnan(y[5]));
    EXPECT(y[2] == 0.5f && y[3] == 0.5f && y[6] == 0.5f && y[7] == 0.5f && y[8] == 0 && y[9] == 1);
}

static void an_infinite_logit_spoils_its_row(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 3, (float[]){1, INFINITY, 2});
    EXPECT(softmax(h, &x, &x, NULL) == MEG_OK);
    const float *y = fetch(h, &x);
    EXPECT(isnan(y[0]) && isnan(y[1]) && isnan(y[2]));
}

static void short_rows_that_share_a_vector_match_each_alone(meg_handle *h) {
    const float odd[] = {-INFINITY, INFINITY, NAN, -200};
    enum { ROWS = 75, LONGEST = 16 };
    float x[ROWS * LONGEST];
    uint64_t seed = 1;
    OPTIONS(softmax, o);
    for (int64_t n = 2; n <= LONGEST; n *= 2) {
        for (int64_t i = 0; i < ROWS * n; i++)
            x[i] = i / n % 7 == 3         ? -INFINITY
                   : one_in(&seed, 4 * n) ? odd[random_below(&seed, COUNT_OF(odd))]
                                          : (float)(3 * random_normal(&seed));
        for (int choice = 0; choice < 8; choice++) {
            const meg_tensor all = matrix(h, MEG_DTYPE_F32, ROWS, n, x),
                             each = matrix(h, MEG_DTYPE_F32, ROWS, n, x);
            o.log = choice & 1;
            o.zero_masked_rows = choice >> 1 & 1;
            o.scale = choice & 4 ? 0.3 : 1;
            EXPECT(softmax(h, &all, &all, &o) == MEG_OK);
            meg_tensor row = each;
            row.shape[0] = 1;
            for (int64_t r = 0; r < ROWS; r++) {
                row.data = (float *)each.data + r * n;
                EXPECT(softmax(h, &row, &row, &o) == MEG_OK);
            }
            const float *got = fetch(h, &all), *alone = fetch(h, &each);
            int64_t equal = 0;
            for (int64_t i = 0; i < ROWS * n; i++)
                equal += isnan(alone[i]) ? isnan(got[i]) != 0
                                         : meg_f32_bits(got[i]) == meg_f32_bits(alone[i]);
            EXPECT(equal == ROWS * n);
            fixture_release(h);
        }
    }
}

/* A CPU takes these rows from both ends, and a GPU cannot hold them all at once. */
static void long_rows_match_their_strided_twins(meg_handle *h) {
    const int64_t rows = on_gpu(h) ? 33 : 3, n = 200003;
    float *x = temporary(rows * n, sizeof *x), *transposed = temporary(rows * n, sizeof *x);
    uint64_t seed = 1;
    for (int64_t i = 0; i < rows * n; i++)
        x[i] = transposed[i % n * rows + i / n] =
            i == n + n / 2 ? NAN : (float)random_below(&seed, 4096) / 256;
    OPTIONS(softmax, o);
    for (int choice = 0; choice < 3; choice++) {
        const meg_tensor dense = matrix(h, MEG_DTYPE_F32, rows, n, x),
                         strided = matrix(h, MEG_DTYPE_F32, n, rows, transposed);
        o.log = choice == 1;
        o.zero_masked_rows = choice == 2;
        o.axis = 1;
        EXPECT(softmax(h, &dense, &dense, &o) == MEG_OK);
        o.axis = 0;
        EXPECT(softmax(h, &strided, &strided, &o) == MEG_OK);
        const float *got = fetch(h, &dense), *twin = fetch(h, &strided);
        int64_t equal = 0;
        for (int64_t i = 0; i < rows * n; i++)
            equal += i / n == 1 ? isnan(got[i]) != 0
                                : meg_f32_bits(got[i]) == meg_f32_bits(twin[i % n * rows + i / n]);
        EXPECT(equal == rows * n);
    }
}

typedef struct in_place {
    meg_handle *handle;
    meg_tensor x;
} in_place;

static meg_status scale_by_a_subnormal(void *argument) {
    const in_place *c = argument;
    const meg_softmax_options options = {sizeof options, -1, .scale = 0x1p-127};
    return softmax(c->handle, &c->x, &c->x, &options);
}

static void a_subnormal_scale_is_not_flushed(meg_handle *h) {
    const float x[] = {0, 0x1p127f, 0};
    in_place usual = {h, matrix(h, MEG_DTYPE_F32, 1, 3, x)};
    in_place odd = {h, matrix(h, MEG_DTYPE_F32, 1, 3, x)};
    EXPECT(scale_by_a_subnormal(&usual) == MEG_OK);
    EXPECT(call_in_odd_mode(scale_by_a_subnormal, &odd) == MEG_OK);
    const float *y = fetch(h, &usual.x);
    EXPECT(fabs(y[1] - M_E / (2 + M_E)) < 1e-6 && holds(h, &odd.x, y));
}

static void a_short_row_at_the_end_of_a_page(meg_handle *h) {
    meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 3, NULL);
    x.data = arena_make(h, 12).end - 12;
    upload(h, x.data, (float[]){0, 0, 0}, 12);
    EXPECT(softmax(h, &x, &x, NULL) == MEG_OK &&
           holds(h, &x, (float[]){1 / 3.f, 1 / 3.f, 1 / 3.f}));
}

static void a_gradient_of_stride_zero(meg_handle *h) {
    const meg_tensor y = matrix(h, MEG_DTYPE_F32, 2, 2, (float[]){0.5f, 0.25f, 1, 0});
    const meg_tensor dx = matrix(h, MEG_DTYPE_F32, 2, 2, NULL);
    meg_tensor dy = matrix(h, MEG_DTYPE_F32, 2, 2, (float[]){4, NAN, NAN, NAN});
    dy.strides[0] = dy.strides[1] = 0;
    EXPECT(softmax_backward(h, &y, &dy, &dx, NULL) == MEG_OK);
    EXPECT(holds(h, &dx, (float[]){0.5f, 0.25f, 0, 0}));
}

static void expect_order(meg_handle *h, meg_dtype dtype, int64_t rows, int64_t n, const void *x,
                         bool descending, const int32_t *order) {
    const meg_tensor in = matrix(h, dtype, rows, n, x), values = matrix(h, dtype, rows, n, NULL);
    const meg_tensor indices = matrix(h, MEG_DTYPE_I32, rows, n, NULL);
    uint32_t *moved = temporary(rows * n, sizeof *moved);
    for (int64_t i = 0; i < rows * n; i++)
        memcpy(&moved[i], (const uint32_t *)x + (i / n * n + order[i]), sizeof *moved);
    EXPECT(argsort(h, &in, &values, &indices, descending) == MEG_OK);
    EXPECT(holds(h, &indices, order) && holds(h, &values, moved));
}

static void a_negative_nan_sorts_last(meg_handle *h) {
    static const int lengths[] = {32, 33, 128, 129, 9000};
    for (const int *n = lengths; n < lengths + COUNT_OF(lengths); n++) {
        float *x = temporary(*n, sizeof *x);
        int32_t *order = temporary(*n, sizeof *order);
        for (int i = 0; i < *n; i++) {
            x[i] = i == 7 ? meg_f32_from_bits(0xFFC00000) : (float)i;
            order[i] = i == *n - 1 ? 7 : i + (i >= 7);
        }
        expect_order(h, MEG_DTYPE_F32, 1, *n, x, false, order);
    }
}

static void zeros_tie_and_keep_their_signs(meg_handle *h) {
    for (int n = 3; n <= 30000; n *= 100) {
        float *x = temporary(n, sizeof *x);
        int32_t *order = temporary(n, sizeof *order);
        for (int i = 0; i < n; i++) {
            x[i] = i % 3 == 1 ? -0.0f : 0.0f;
            order[i] = i;
        }
        expect_order(h, MEG_DTYPE_F32, 1, n, x, false, order);
        expect_order(h, MEG_DTYPE_F32, 1, n, x, true, order);
    }
}

static void descending_ties_keep_their_order(meg_handle *h) {
    expect_order(h, MEG_DTYPE_I32, 1, 3, (int32_t[]){4, 4, 9}, true, (int32_t[]){2, 0, 1});
    expect_order(h, MEG_DTYPE_F32, 1, 4, (float[]){7, 3, 7, 7}, true, (int32_t[]){0, 2, 3, 1});
}

static void expect_reversal(meg_handle *h, int64_t rows, int64_t n) {
    float *x = temporary(rows * n, sizeof *x);
    int32_t *order = temporary(rows * n, sizeof *order);
    for (int64_t i = 0; i < rows * n; i++) {
        x[i] = (float)-(i % n);
        order[i] = (int32_t)(n - 1 - i % n);
    }
    expect_order(h, MEG_DTYPE_F32, rows, n, x, false, order);
}

/* One far value leaves the others in a single bucket, which must then be split again. */
static void an_outlier_beside_close_keys(meg_handle *h) {
    enum { N = 40000 };
    int64_t *x = temporary(N, sizeof *x);
    int32_t *order = temporary(N, sizeof *order);
    for (int i = 0; i < N; i++) {
        x[i] = i ? i * 7919 % N : INT64_MIN;
        order[i * 7919 % N] = i;
    }
    const meg_tensor in = matrix(h, MEG_DTYPE_I64, 1, N, x),
                     indices = matrix(h, MEG_DTYPE_I32, 1, N, NULL);
    EXPECT(argsort(h, &in, NULL, &indices, false) == MEG_OK && holds(h, &indices, order));
}

static void launch_limits_are_not_shape_limits(meg_handle *h) {
    expect_reversal(h, 65536, 2);
    expect_reversal(h, 1, 1025);
    expect_reversal(h, 1, 8193);
    expect_reversal(h, 1, 131073);
}

static void gradients_scatter(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 3, (float[]){20, 30, 10});
    const meg_tensor dx = matrix(h, MEG_DTYPE_F32, 1, 3, NULL);
    meg_tensor dy = matrix(h, MEG_DTYPE_F32, 1, 3, (float[]){1, 2, 3});
    meg_tensor indices = matrix(h, MEG_DTYPE_I64, 1, 3, NULL);
    EXPECT(argsort(h, &x, NULL, &indices, false) == MEG_OK);
    EXPECT(argsort_backward(h, &dy, &indices, &dx) == MEG_OK && holds(h, &dx, (float[]){2, 3, 1}));
    EXPECT(argsort(h, &x, NULL, &indices, true) == MEG_OK);
    dy.shape[1] = indices.shape[1] = 2;
    EXPECT(argsort_backward(h, &dy, &indices, &dx) == MEG_OK && holds(h, &dx, (float[]){2, 1, 0}));
}

static void sorting_in_place_is_refused(meg_handle *h) {
    const int64_t n = 1 << 21;
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, n, NULL),
                     indices = matrix(h, MEG_DTYPE_I32, 1, n, NULL);
    REFUSED(h, argsort(h, &x, &x, &indices, false), MEG_ERR_INVALID_ARGUMENT, "overlaps x");
    EXPECT(untouched(h, &indices));
}

int main(void) {
    static const test tests[] = {TEST(rows_without_a_finite_maximum),
                                 TEST(an_infinite_logit_spoils_its_row),
                                 TEST(a_subnormal_scale_is_not_flushed),
                                 TEST(a_short_row_at_the_end_of_a_page),
                                 TEST(a_gradient_of_stride_zero),
                                 TEST(a_negative_nan_sorts_last),
                                 TEST(zeros_tie_and_keep_their_signs),
                                 TEST(descending_ties_keep_their_order),
                                 TEST(launch_limits_are_not_shape_limits),
                                 TEST(gradients_scatter),
                                 TEST(an_outlier_beside_close_keys),
                                 TEST(sorting_in_place_is_refused),
                                 TEST(short_rows_that_share_a_vector_match_each_alone),
                                 TEST(long_rows_match_their_strided_twins)};
    subject subjects[MAX_SUBJECTS];
    return run_tests(tests, COUNT_OF(tests), subjects, open_all_subjects(subjects));
}
