/* Sizes at which a 32-bit offset or a 64-bit total would overflow. It needs 9 GiB of memory. */
#include "tests/fixture.h"

enum { PIECE = 1 << 24 };

static bool all_halves_are(meg_handle *h, const meg_tensor *tensor, uint16_t bits) {
    const int64_t count = tensor->shape[0] * tensor->shape[1];
    uint16_t *piece = temporary(PIECE, sizeof *piece), difference = 0;
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t length = meg_min(PIECE, count - done);
        download(h, piece, (uint16_t *)tensor->data + done, (size_t)length * sizeof *piece);
        for (int64_t i = 0; i < length; i++)
            difference |= piece[i] ^ bits;
    }
    return difference == 0;
}

/* Each row is constant, so its softmax is 1 / columns. In place, an unwritten element stays 0. */
static void expect_uniform(meg_handle *h, meg_dtype dtype, int64_t rows, int64_t columns) {
    const meg_tensor x = matrix(h, dtype, rows, columns, NULL);
    const uint16_t expected = (uint16_t)meg_encode(meg_plain(dtype), 1.0 / (double)columns);
    EXPECT(meg_memset(h, x.data, 0, (size_t)(rows * columns) * sizeof expected) == MEG_OK);
    EXPECT(softmax(h, &x, &x, NULL) == MEG_OK && all_halves_are(h, &x, expected));
    fixture_release(h);
}

static void rows_past_two_to_the_31(meg_handle *h) {
    expect_uniform(h, MEG_DTYPE_F16, (1 << 21) + 1, 1024);
}

static void rows_past_two_to_the_32(meg_handle *h) {
    expect_uniform(h, MEG_DTYPE_F16, (1 << 22) + 1, 1024);
}

static void more_weights_than_64_bits_hold(meg_handle *h) {
    expect_uniform(h, MEG_DTYPE_BF16, 2, 1 << 25);
    expect_uniform(h, MEG_DTYPE_BF16, 1, (INT64_C(1) << 31) + 1);
}

static bool sums_to(meg_handle *h, const meg_tensor *x, int64_t expected) {
    const meg_tensor sum = matrix(h, MEG_DTYPE_I64, 1, 1, NULL);
    const meg_reduce_options options = {sizeof options, -1, .keepdims = 1};
    return EXECUTE(meg_reduce, h, MEG_REDUCE_SUM, x, &sum, &options) == MEG_OK &&
           holds(h, &sum, &expected);
}

/* Each step changes every element, so one that is left out changes the sum. */
static void grids_past_two_to_the_32(meg_handle *h) {
    const int64_t copies = (INT64_C(1) << 32) / 3 + 100;
    const meg_tensor x = matrix(h, MEG_DTYPE_U8, 1, 3, (uint8_t[]){1, 2, 4});
    const meg_tensor y = matrix(h, MEG_DTYPE_U8, 1, 3 * copies, NULL);
    const meg_tensor z = matrix(h, MEG_DTYPE_I8, 1, 3 * copies, NULL);
    const meg_tile_options times = {sizeof times, 1, {copies}};
    const meg_tensor *const both[] = {&y, &y};
    EXPECT(EXECUTE(meg_tile, h, &x, &y, &times) == MEG_OK && sums_to(h, &y, 7 * copies));
    EXPECT(EXECUTE(meg_elemwise, h, MEG_ELEMWISE_ADD, both, 2, &y, NULL) == MEG_OK);
    EXPECT(EXECUTE(meg_cast, h, &y, &z, NULL) == MEG_OK && sums_to(h, &z, 14 * copies));
}

/* Bytes that repeat with a prime period, so that an offset wrong by a power of two shows. */
enum { PERIOD = 251, SEED_BYTES = PERIOD * 512, SEED_COPIES = 33500 /* past 2^32 in all */ };

static bool is_periodic(meg_handle *h, const meg_tensor *tensor, const uint8_t *seed) {
    uint8_t *piece = temporary(SEED_BYTES, 1);
    bool same = true;
    for (int64_t done = 0; same && done < tensor->shape[1]; done += SEED_BYTES) {
        download(h, piece, (uint8_t *)tensor->data + done, SEED_BYTES);
        same = memcmp(piece, seed, SEED_BYTES) == 0;
    }
    return same;
}

/* Reads a transposed view whose columns lie far apart. */
static void expect_distant_columns(meg_handle *h, meg_tensor x, meg_dtype dtype) {
    enum { ROWS = 40, COLUMNS = 72 };
    const int64_t distance = x.shape[1] / COLUMNS;
    x.shape[0] = ROWS;
    x.shape[1] = COLUMNS;
    x.strides[0] = 1;
    x.strides[1] = distance;
    const meg_tensor y = matrix(h, dtype, ROWS, COLUMNS, NULL);
    const int size = meg_size_of(dtype);
    char *expected = temporary((int64_t)ROWS * COLUMNS, (size_t)size);
    for (int64_t i = 0; i < (int64_t)ROWS * COLUMNS; i++) {
        const int64_t value = (i / COLUMNS + i % COLUMNS * distance) % PERIOD;
        meg_store_bits(size, expected + i * size, meg_encode(meg_plain(dtype), (double)value));
    }
    EXPECT(meg_cast(h, &x, &y, NULL, NULL, 0) == MEG_OK && holds(h, &y, expected));
}

static void distant_elements_keep_their_places(meg_handle *h) {
    uint8_t *seed = temporary(SEED_BYTES, 1);
    for (int i = 0; i < SEED_BYTES; i++)
        seed[i] = (uint8_t)(i % PERIOD);
    const meg_tensor x = matrix(h, MEG_DTYPE_U8, 1, SEED_BYTES, seed);
    const meg_tensor y = matrix(h, MEG_DTYPE_U8, 1, (int64_t)SEED_BYTES * SEED_COPIES, NULL);
    const meg_tile_options tile = {sizeof tile, 1, {SEED_COPIES}};
    EXPECT(meg_tile(h, &x, &y, &tile, NULL, 0) == MEG_OK && is_periodic(h, &y, seed));
    expect_distant_columns(h, y, MEG_DTYPE_U8);
    expect_distant_columns(h, y, MEG_DTYPE_F32);
    expect_distant_columns(h, y, MEG_DTYPE_I16);

    const meg_tensor *inputs[] = {&y};
    for (int i = 0; i < SEED_BYTES; i++)
        seed[i] = (uint8_t)~seed[i];
    EXPECT(meg_elemwise(h, MEG_ELEMWISE_NOT, inputs, 1, &y, NULL, NULL, 0) == MEG_OK &&
           is_periodic(h, &y, seed));
    fixture_release(h);
}

static void logsumexp_of_more_weights_than_64_bits_hold(meg_handle *h) {
    meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 1, (float[]){0}),
               y = matrix(h, MEG_DTYPE_F32, 1, 1, NULL);
    x.shape[1] = 40960000;
    x.strides[1] = 0;
    y.rank = 0;
    EXPECT(EXECUTE(meg_reduce, h, MEG_REDUCE_LOGSUMEXP, &x, &y, NULL) == MEG_OK);
    EXPECT(fabs(*(float *)fetch(h, &y) - log(40960000)) < 52 * 0x1p-23);
}

int main(void) {
    static const test tests[] = {
        TEST(rows_past_two_to_the_31),        TEST(rows_past_two_to_the_32),
        TEST(more_weights_than_64_bits_hold), TEST(logsumexp_of_more_weights_than_64_bits_hold),
        TEST(grids_past_two_to_the_32),       TEST(distant_elements_keep_their_places)};
    subject subjects[MAX_SUBJECTS] = {{"cpu", open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, 0)}};
    return run_tests(tests, COUNT_OF(tests), subjects, add_cuda_subjects(subjects, 1));
}
