/* Top-k, argmax, gather and cumsum: results spelled out, and bad input. */
#include "tests/fixture.h"

#include <float.h>

static void expect_topk(meg_handle *h, const meg_tensor *x, const meg_topk_options *options,
                        int64_t k, const void *values, const int64_t *indices) {
    const meg_tensor v = matrix(h, x->dtype, x->shape[0], k, NULL),
                     i = matrix(h, MEG_DTYPE_I64, x->shape[0], k, NULL);
    EXPECT(EXECUTE(meg_topk, h, x, &v, &i, options) == MEG_OK && holds(h, &v, values) &&
           holds(h, &i, indices));
}

static void ties_do_not_depend_on_k(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 4, (float[]){7, 3, 7, 7});
    for (int k = 1; k <= 4; k++)
        expect_topk(h, &x, NULL, k, (float[]){7, 7, 7, 3}, (int64_t[]){0, 2, 3, 1});
}

static void k_runs_from_none_to_all(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 3, (float[]){5, 1, 3});
    meg_tensor four = matrix(h, MEG_DTYPE_I64, 1, 4, NULL), described = x;
    OPTIONS(topk, o);
    o.largest = 0;
    EXPECT(meg_topk_layout(h, &x, 0, &o, NULL, &described) == MEG_OK && described.shape[1] == 0);
    EXPECT(EXECUTE(meg_topk, h, &x, NULL, &described, &o) == MEG_OK);
    expect_topk(h, &x, &o, 3, (float[]){1, 3, 5}, (int64_t[]){1, 2, 0});
    INVALID(EXECUTE(meg_topk, h, &x, NULL, &four, &o), "topk: k is 4, outside 0 to 3");
    INVALID(meg_topk_layout(h, &x, -1, &o, NULL, &described), "k is -1");
    EXPECT(untouched(h, &four));
}

/* Enough rows to bypass the CPU's caches. The outputs skip a few elements, and differently, so that
 * they start anywhere in a cache line. */
static void expect_lone_rows(meg_handle *h, meg_dtype dtype, meg_dtype index_dtype, int skip) {
    const int size = meg_size_of(dtype), index_size = meg_size_of(index_dtype);
    const int64_t room = (1 << 20) / size + 100 + skip, rows = room - 20, offset = 7;
    char *values = temporary(room, (size_t)size), *indices = temporary(room, (size_t)index_size);
    for (int64_t r = 0; r < room; r++) {
        const bool has_value = r >= skip && r < skip + rows, has_index = r >= 3 && r < 3 + rows;
        meg_store_bits(size, values + r * size, has_value ? (uint64_t)r % 251 : UINT64_MAX);
        meg_store_bits(index_size, indices + r * index_size, has_index ? offset : UINT64_MAX);
    }
    const meg_tensor x = matrix(h, dtype, rows, 1, values + (int64_t)skip * size),
                     all_values = matrix(h, dtype, room, 1, NULL),
                     all_indices = matrix(h, index_dtype, room, 1, NULL);
    meg_tensor v = all_values, i = all_indices;
    v.shape[0] = i.shape[0] = rows;
    v.data = (char *)v.data + (int64_t)skip * size;
    i.data = (char *)i.data + (int64_t)3 * index_size;
    OPTIONS(topk, o);
    o.index_offset = offset;
    EXPECT(EXECUTE(meg_topk, h, &x, &v, &i, &o) == MEG_OK && holds(h, &all_values, values) &&
           holds(h, &all_indices, indices));
    fixture_release(h);
}

static void many_rows_of_one_element(meg_handle *h) {
    expect_lone_rows(h, MEG_DTYPE_U8, MEG_DTYPE_I32, 1);
    expect_lone_rows(h, MEG_DTYPE_I16, MEG_DTYPE_I64, 0);
    expect_lone_rows(h, MEG_DTYPE_I32, MEG_DTYPE_I32, 15);
    expect_lone_rows(h, MEG_DTYPE_I64, MEG_DTYPE_I32, 5);
}

static void filters_pad_and_offset(meg_handle *h) {
    const meg_tensor x =
        matrix(h, MEG_DTYPE_I32, 2, 4, (int32_t[]){1, 9, 5, 7, INT32_MIN, 2, 3, 4});
    const meg_tensor mask = vector(h, MEG_DTYPE_BOOL, 4, (uint8_t[]){1, 0, 2, 1});
    const meg_tensor lengths = vector(h, MEG_DTYPE_I32, 2, (int32_t[]){4, 2});
    OPTIONS(topk, o);
    o.mask = &mask;
    o.lengths = &lengths;
    o.index_offset = 100;
    expect_topk(h, &x, &o, 2, (int32_t[]){7, 5, INT32_MIN, INT32_MIN},
                (int64_t[]){103, 102, 100, -1});
    o.order = MEG_TOPK_BY_INDEX;
    expect_topk(h, &x, &o, 2, (int32_t[]){5, 7, INT32_MIN, INT32_MIN},
                (int64_t[]){102, 103, 100, -1});
}

static void bad_topk_options(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 2, 4, NULL),
                     indices = matrix(h, MEG_DTYPE_I32, 2, 1, NULL);
    const meg_tensor three = vector(h, MEG_DTYPE_BOOL, 3, NULL),
                     two = vector(h, MEG_DTYPE_F32, 2, NULL);
    meg_topk_options o;
#define WITH(change, refusal, text)                                                                \
    meg_topk_options_init(&o, sizeof o);                                                           \
    change;                                                                                        \
    refusal(EXECUTE(meg_topk, h, &x, NULL, &indices, &o), text)
    WITH(o.order = 2, INVALID, "order 2 is unknown");
    WITH(o.index_offset = -1, INVALID, "index_offset -1 is negative");
    WITH(o.index_offset = INT32_MAX - 2, INVALID, "from index_offset 2147483645; use i64");
    WITH(o.index_offset = INT64_MAX, INVALID, "i32 indices cannot count");
    WITH(o.mask = &three, INVALID, "mask has shape [3], which does not broadcast to [2, 4]");
    WITH(o.mask = &x, UNSUPPORTED, "mask has unsupported dtype f32");
    WITH(o.lengths = &three, INVALID, "lengths has shape [3], which does not broadcast to [2]");
    WITH(o.lengths = &two, UNSUPPORTED, "lengths has unsupported dtype f32");
    WITH(o.lengths = &indices, INVALID, "overlaps indices");
    WITH(o.reserved = 1, UNSUPPORTED, "reserved");
#undef WITH
    EXPECT(untouched(h, &indices));
}

static void a_bad_length_spares_its_neighbours(meg_handle *h) {
    for (int64_t n = 3; n < 400000; n *= 47) {
        const meg_tensor x = matrix(h, MEG_DTYPE_F32, 4, n, temporary(4 * n, sizeof(float)));
        const meg_tensor lengths =
            vector(h, MEG_DTYPE_I64, 4, (int64_t[]){n, -1, 1, INT64_C(1) << 32});
        const meg_tensor indices = matrix(h, MEG_DTYPE_I32, 4, 2, NULL);
        OPTIONS(topk, o);
        o.lengths = &lengths;
        expect_index_fault(h, EXECUTE(meg_topk, h, &x, NULL, &indices, &o),
                           "length -1 is out of range");
        EXPECT(on_gpu(h) ? holds(h, &indices, (int32_t[]){0, 1, -1, -1, 0, -1, -1, -1})
                         : untouched(h, &indices));
    }
}

static void argmax_stays_in_range(meg_handle *h) {
    const meg_tensor x =
        matrix(h, MEG_DTYPE_F32, 4, 3,
               (float[]){5, NAN, -NAN, -INFINITY, -INFINITY, -INFINITY, -0.0f, 0, -0.0f, 3, 8, -1});
    const meg_tensor indices = vector(h, MEG_DTYPE_I32, 4, NULL),
                     empty = vector(h, MEG_DTYPE_F32, 0, NULL);
    meg_tensor described = indices;
    EXPECT(EXECUTE(meg_argmax, h, &x, &indices, NULL) == MEG_OK &&
           holds(h, &indices, (int32_t[]){1, 0, 0, 1}));
    EXPECT(EXECUTE(meg_argmin, h, &x, &indices, NULL) == MEG_OK &&
           holds(h, &indices, (int32_t[]){1, 0, 0, 2}));
    INVALID(meg_argmax_layout(h, &empty, NULL, &described),
            "argmax: axis 0 of x with shape [0] is empty");
    OPTIONS(argmax, o);
    o.axis = -3;
    INVALID(EXECUTE(meg_argmin, h, &x, &indices, &o), "argmin: axis -3 is out of range");
    o.axis = 2;
    INVALID(EXECUTE(meg_argmax, h, &x, &indices, &o), "axis 2 is out of range");
    o.axis = 1;
    o.keepdims = 1;
    INVALID(EXECUTE(meg_argmax, h, &x, &indices, &o), "must have shape [4, 1]");
}

/* Row r is all `usual` but for two of `odd`, the first of which is at a place of its own. */
static void expect_lone_value(meg_handle *h, bool largest, float usual, float odd, bool wins) {
    enum { ROWS = 24, N = 6007 };
    float *values = temporary(ROWS * N, sizeof *values);
    int32_t expected[ROWS];
    for (int r = 0; r < ROWS; r++) {
        const int place = r * (N - 1) / (ROWS - 1);
        for (int i = 0; i < N; i++)
            values[r * N + i] = i == place || i == place + 1500 ? odd : usual;
        expected[r] = wins ? place : 0;
    }
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, ROWS, N, values);
    const meg_tensor indices = vector(h, MEG_DTYPE_I32, ROWS, NULL);
    EXPECT((largest ? EXECUTE(meg_argmax, h, &x, &indices, NULL)
                    : EXECUTE(meg_argmin, h, &x, &indices, NULL)) == MEG_OK &&
           holds(h, &indices, expected));
}

static void argmax_misses_no_lone_value(meg_handle *h) {
    static const float bases[] = {-INFINITY, -3, -0x1p-149f, -0.0f, 0, 3, FLT_MAX};
    for (int largest = 0; largest < 2; largest++) {
        const float sign = largest ? 1 : -1;
        for (size_t i = 0; i < COUNT_OF(bases); i++)
            expect_lone_value(h, largest, sign * bases[i], sign * nextafterf(bases[i], INFINITY),
                              true);
        expect_lone_value(h, largest, sign * INFINITY, NAN, true);
        expect_lone_value(h, largest, sign * INFINITY, -NAN, true);
        expect_lone_value(h, largest, sign * -0.0f, sign * 0.0f, false);
    }
}

static void gather_counts_from_the_end_or_pads(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 2, 3, (float[]){1, 2, 3, 4, 5, 6}),
                     y = matrix(h, MEG_DTYPE_F32, 2, 3, NULL);
    const meg_tensor shared = matrix(h, MEG_DTYPE_I32, 1, 3, (int32_t[]){-1, 1, -3}),
                     lines = matrix(h, MEG_DTYPE_I64, 2, 1, (int64_t[]){1, 0});
    const meg_tensor flat = vector(h, MEG_DTYPE_I32, 3, NULL);
    OPTIONS(gather, o);
    EXPECT(EXECUTE(meg_gather, h, &x, &shared, &y, &o) == MEG_OK &&
           holds(h, &y, (float[]){3, 2, 1, 6, 5, 4}));
    o.padding = 1;
    o.fill = 0.1;
    EXPECT(EXECUTE(meg_gather, h, &x, &shared, &y, &o) == MEG_OK &&
           holds(h, &y, (float[]){0.1f, 2, 1, 0.1f, 5, 4}));
    o.axis = 0;
    EXPECT(EXECUTE(meg_gather, h, &x, &lines, &y, &o) == MEG_OK &&
           holds(h, &y, (float[]){4, 5, 6, 1, 2, 3}));
    INVALID(EXECUTE(meg_gather, h, &x, &flat, &y, NULL), "must have one rank");
}

static void gathers_fill_must_fit_an_integer(meg_handle *h) {
    const meg_tensor x = vector(h, MEG_DTYPE_U64, 1, (uint64_t[]){10}),
                     at = vector(h, MEG_DTYPE_I32, 1, (int32_t[]){-1}),
                     y = vector(h, MEG_DTYPE_U64, 1, NULL);
    const double misfits[] = {-1, 0.5, 0x1p65, NAN, INFINITY};
    OPTIONS(gather, o);
    o.padding = 1;
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        o.fill = misfits[i];
        INVALID(EXECUTE(meg_gather, h, &x, &at, &y, &o), "does not fit dtype u64");
    }
    EXPECT(untouched(h, &y) && meg_memset(h, y.data, 0, sizeof(uint64_t)) == MEG_OK);
    o.fill = (double)UINT64_MAX;
    EXPECT(EXECUTE(meg_gather, h, &x, &at, &y, &o) == MEG_OK &&
           holds(h, &y, (uint64_t[]){UINT64_MAX}));
}

static void gather_reads_nothing_out_of_range(meg_handle *h) {
    static const int64_t lengths[] = {0, 3, 100003};
    for (const int64_t *n = lengths; n < lengths + COUNT_OF(lengths); n++) {
        const int64_t bad[] = {*n, -*n - 2, INT64_MIN, INT64_C(1) << 32}, k = *n + 1;
        for (size_t i = 0; i < COUNT_OF(bad); i++) {
            int64_t *at = temporary(k, sizeof *at);
            uint8_t *expected = temporary(k, 1);
            at[k - 1] = bad[i];
            expected[k - 1] = 7;
            const meg_tensor x = vector(h, MEG_DTYPE_U8, *n, expected),
                             indices = vector(h, MEG_DTYPE_I64, k, at),
                             y = vector(h, MEG_DTYPE_U8, k, NULL);
            OPTIONS(gather, o);
            o.fill = 7;
            expect_index_fault(h, EXECUTE(meg_gather, h, &x, &indices, &y, &o),
                               "is out of range for an axis");
            EXPECT(on_gpu(h) ? holds(h, &y, expected) : untouched(h, &y));
        }
    }
}

static void cumsum_runs_both_ways_and_wraps(meg_handle *h) {
    static const int8_t expected[][4] = {
        {1, 3, 103, -53}, {0, 1, 3, 103}, {-53, -54, -56, 100}, {-54, -56, 100, 0}};
    for (int way = 0; way < 4; way++) {
        const meg_tensor x = vector(h, MEG_DTYPE_I8, 4, (int8_t[]){1, 2, 100, 100});
        OPTIONS(cumsum, o);
        o.exclusive = way & 1;
        o.reverse = way & 2;
        EXPECT(EXECUTE(meg_cumsum, h, &x, &x, &o) == MEG_OK && holds(h, &x, expected[way]));
    }
}

static void a_long_cumsum_is_accurate_and_repeats(meg_handle *h) {
    enum { N = 1 << 22 };
    meg_tensor tenth = vector(h, MEG_DTYPE_F32, 1, (float[]){0.1f});
    const meg_tensor x = vector(h, MEG_DTYPE_F32, N, NULL), y = vector(h, MEG_DTYPE_F32, N, NULL);
    tenth.shape[0] = N;
    tenth.strides[0] = 0;
    EXPECT(EXECUTE(meg_copy, h, &tenth, &x, NULL) == MEG_OK &&
           EXECUTE(meg_cumsum, h, &x, &y, NULL) == MEG_OK);
    const float *first = fetch(h, &y);
    float *again = temporary(N, sizeof *again);
    bool accurate = true;
    for (int i = 0; i < N; i++)
        accurate = accurate && fabs(first[i] / ((i + 1.0) * 0.1f) - 1) <= 0x1p-17;
    EXPECT(accurate);
    void *workspace = fixture_workspace(h);
    for (int run = 0; run < (on_gpu(h) ? 100 : 1); run++) {
        EXPECT(meg_cumsum(h, &x, &y, NULL, workspace, fixture_workspace_bytes) == MEG_OK);
        download(h, again, y.data, N * sizeof *again);
        EXPECT(memcmp((const void *)first, (const void *)again, N * sizeof *again) == 0);
    }
}

int main(void) {
    static const test tests[] = {TEST(ties_do_not_depend_on_k),
                                 TEST(k_runs_from_none_to_all),
                                 TEST(many_rows_of_one_element),
                                 TEST(filters_pad_and_offset),
                                 TEST(bad_topk_options),
                                 TEST(a_bad_length_spares_its_neighbours),
                                 TEST(argmax_stays_in_range),
                                 TEST(argmax_misses_no_lone_value),
                                 TEST(gather_counts_from_the_end_or_pads),
                                 TEST(gathers_fill_must_fit_an_integer),
                                 TEST(gather_reads_nothing_out_of_range),
                                 TEST(cumsum_runs_both_ways_and_wraps),
                                 TEST(a_long_cumsum_is_accurate_and_repeats)};
    subject subjects[MAX_SUBJECTS];
    return run_tests(tests, COUNT_OF(tests), subjects, open_all_subjects(subjects));
}
