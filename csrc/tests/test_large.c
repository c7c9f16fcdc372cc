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

int main(void) {
    static const test tests[] = {TEST(rows_past_two_to_the_31), TEST(rows_past_two_to_the_32),
                                 TEST(more_weights_than_64_bits_hold)};
    subject subjects[MAX_SUBJECTS] = {{"cpu", open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, 0)}};
    return run_tests(tests, COUNT_OF(tests), subjects, add_cuda_subjects(subjects, 1));
}
