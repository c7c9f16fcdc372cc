/* Handles, layouts, and structs of other sizes. */
#include "tests/fixture.h"

#include <fenv.h>

static void layouts_are_dense(meg_handle *h) {
    meg_tensor x, values, indices;
    meg_tensor_init(&x, sizeof x);
    values = indices = x;
    EXPECT(meg_tensor_dense(h, NULL, MEG_DTYPE_BF16, 3, (int64_t[]){2, 3, 4}, &x) == MEG_OK);
    x.strides[0] = 0;
    x.strides[2] = -5;
    EXPECT(meg_argsort_layout(h, &x, NULL, &values, &indices) == MEG_OK);
    EXPECT(values.dtype == MEG_DTYPE_BF16 && indices.dtype == MEG_DTYPE_I64 && !indices.data);
    EXPECT(indices.device_type == h->device_type && indices.rank == 3);
    EXPECT(memcmp(indices.strides, (int64_t[]){12, 4, 1}, 3 * sizeof(int64_t)) == 0);
    EXPECT(meg_argsort_backward_layout(h, &x, &indices, 9, NULL, &values) == MEG_OK);
    EXPECT(memcmp(values.shape, (int64_t[]){2, 3, 9}, 3 * sizeof(int64_t)) == 0);
    EXPECT(meg_softmax_backward_layout(h, &x, &x, NULL, &values) == MEG_OK);
    EXPECT(values.shape[2] == 4 && values.strides[0] == 12);
}

static void empty_tensors_succeed(meg_handle *h) {
    for (int rows = 0; rows < 2; rows++) {
        const meg_tensor x = matrix(h, MEG_DTYPE_F32, rows, 1 - rows, NULL);
        const meg_tensor indices = matrix(h, MEG_DTYPE_I64, rows, 1 - rows, NULL);
        EXPECT(!x.data && softmax(h, &x, &x, NULL) == MEG_OK);
        EXPECT(softmax_backward(h, &x, &x, &x, NULL) == MEG_OK);
        EXPECT(argsort(h, &x, &x, &indices, false) == MEG_OK);
        EXPECT(argsort_backward(h, &x, &indices, &x) == MEG_OK);
        EXPECT(strcmp(meg_handle_last_kernel(h), "") == 0);
    }
    const meg_tensor dy = matrix(h, MEG_DTYPE_F32, 1, 0, NULL),
                     at = matrix(h, MEG_DTYPE_I32, 1, 0, NULL);
    const meg_tensor dx = matrix(h, MEG_DTYPE_F32, 1, 2, NULL);
    EXPECT(argsort_backward(h, &dy, &at, &dx) == MEG_OK && holds(h, &dx, (float[]){0, 0}));
    EXPECT(strstr(meg_handle_last_kernel(h), "/argsort_backward/") != NULL);
}

/* Eight axes that cannot merge, because the output has them in the opposite order. */
static void the_highest_rank_works(meg_handle *h) {
    int32_t input[256], expected[256] = {0};
    for (int i = 0; i < 256; i++)
        input[i] = i * 89 % 251;
    const meg_tensor flat = matrix(h, MEG_DTYPE_I32, 1, 256, NULL);
    meg_tensor x = matrix(h, MEG_DTYPE_I32, 1, 256, input), indices = flat;
    x.rank = indices.rank = MEG_MAX_RANK;
    for (int d = 0; d < MEG_MAX_RANK; d++) {
        x.shape[d] = indices.shape[d] = 2;
        x.strides[d] = 128 >> d;
        indices.strides[d] = 1 << d;
    }
    for (int i = 0; i < 256; i++) {
        int mirrored = 0;
        for (int d = 0; d < MEG_MAX_RANK; d++)
            mirrored |= (i >> d & 1) << (7 - d);
        expected[mirrored] = (i & 1) ^ (input[i | 1] < input[i & ~1]);
    }
    EXPECT(argsort(h, &x, NULL, &indices, false) == MEG_OK && holds(h, &flat, expected));
}

static void structs_of_other_sizes_work(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 2, 1, (float[]){3, 3});
    const meg_tensor y = matrix(h, MEG_DTYPE_F32, 2, 1, NULL);
    struct {
        meg_softmax_options known;
        int64_t later;
    } o;
    memset(&o, 0x55, sizeof o);
    meg_softmax_options_init(&o.known, offsetof(meg_softmax_options, log));
    EXPECT(o.known.axis == -1 && o.known.log == 0x55555555);
    o.known.axis = 0;
    EXPECT(softmax(h, &x, &y, &o.known) == MEG_OK && holds(h, &y, (float[]){0.5f, 0.5f}));
    meg_softmax_options_init(&o.known, sizeof o);
    EXPECT(softmax(h, &x, &y, &o.known) == MEG_OK && holds(h, &y, (float[]){1, 1}));
    o.later = 1;
    REFUSED(h, softmax(h, &x, &y, &o.known), MEG_ERR_UNSUPPORTED, "newer library");
    o.known.struct_size = offsetof(meg_softmax_options, scale) + 4;
    REFUSED(h, softmax(h, &x, &y, &o.known), MEG_ERR_INVALID_ARGUMENT, "struct_size 20");
}

/* With y = -inf and dy = 1, the gradient of log-softmax is exactly the scale. */
static void scale_rounds_to_nearest_in_any_mode(meg_handle *h) {
    static const double scales[] = {0.1,      -0.1,     1 + 0x1p-24, 1 + 0x3p-24,
                                    0x3p-150, 0x1p-150, 0x1.8p-150,  1e-300};
    static const float rounded[] = {0.1f, -0.1f, 1, 1 + 0x1p-22f, 0x1p-148f, 0, 0x1p-149f, 0};
    const meg_tensor y = matrix(h, MEG_DTYPE_F32, 1, 1, (float[]){-INFINITY});
    const meg_tensor dy = matrix(h, MEG_DTYPE_F32, 1, 1, (float[]){1});
    const meg_tensor dx = matrix(h, MEG_DTYPE_F32, 1, 1, NULL);
    meg_softmax_backward_options o;
    meg_softmax_backward_options_init(&o, sizeof o);
    o.log = 1;
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        o.scale = scales[i];
        fesetround(FE_UPWARD);
        EXPECT(softmax_backward(h, &y, &dy, &dx, &o) == MEG_OK);
        EXPECT(fegetround() == FE_UPWARD);
        fesetround(FE_TONEAREST);
        EXPECT(holds(h, &dx, &rounded[i]));
    }
}

static void memory_round_trips(meg_handle *h) {
    const meg_tensor a = matrix(h, MEG_DTYPE_U8, 1, 4, "abcd"),
                     b = matrix(h, MEG_DTYPE_U8, 1, 4, NULL);
    EXPECT((uintptr_t)a.data % 64 == 0);
    EXPECT(meg_memcpy(h, b.data, a.data, 4, MEG_MEMCPY_DEVICE_TO_DEVICE) == MEG_OK);
    EXPECT(meg_memset(h, (char *)b.data + 1, 'x', 2) == MEG_OK && holds(h, &b, "axxd"));
    EXPECT(meg_handle_warm_up(h, MEG_ENGINE_NATIVE) == MEG_OK);
    EXPECT((meg_handle_stream(h) != NULL) == on_gpu(h));
}

static void expect_no_handle(meg_handle_options options, meg_status status, const char *text) {
    char message[MEG_MESSAGE_SIZE], tiny[4];
    meg_handle *handle = (meg_handle *)message;
    options.struct_size = sizeof options;
    const meg_status got = meg_handle_create(&options, &handle, message, sizeof message);
    if (got != status || handle || !strstr(message, text))
        fail("wanted \"%s\", got %s with \"%s\"", text, meg_status_name(got), message);
    EXPECT(meg_handle_create(&options, &handle, tiny, sizeof tiny) == status && strlen(tiny) == 3);
    EXPECT(meg_handle_create(&options, &handle, NULL, 0) == status);
}

static void check_creation(void) {
    const meg_isa foreign = meg_isa_available(MEG_ISA_NEON) ? MEG_ISA_AVX2 : MEG_ISA_NEON;
    expect_no_handle((meg_handle_options){.backend = 3}, MEG_ERR_INVALID_ARGUMENT, "back end 3");
    expect_no_handle((meg_handle_options){.threads = -1}, MEG_ERR_INVALID_ARGUMENT,
                     "threads is -1");
    expect_no_handle((meg_handle_options){.threads = 1025}, MEG_ERR_INVALID_ARGUMENT, "1025");
    expect_no_handle((meg_handle_options){.isa = 77}, MEG_ERR_INVALID_ARGUMENT, "77");
    expect_no_handle((meg_handle_options){.isa = foreign}, MEG_ERR_UNAVAILABLE,
                     meg_isa_name(foreign));
    expect_no_handle(
        (meg_handle_options){.backend = MEG_BACKEND_CUDA, .device_id = meg_cuda_device_count()},
        MEG_ERR_UNAVAILABLE, "no CUDA");
    meg_handle *handle;
    EXPECT(meg_handle_create(NULL, NULL, NULL, 0) == MEG_ERR_INVALID_ARGUMENT);
    EXPECT(meg_handle_create(NULL, &handle, NULL, 0) == MEG_OK);
    EXPECT(meg_handle_threads(handle) >= 1 && meg_handle_isa(handle) != MEG_ISA_AUTO);
    EXPECT(strcmp(meg_handle_last_error(handle), "") == 0);
    meg_handle_destroy(handle);
    meg_handle_destroy(NULL);
    EXPECT(!meg_status_name(-1) && !meg_dtype_name(0) && !meg_isa_name(5) && !meg_dtype_size(17));
    EXPECT(strcmp(meg_dtype_name(MEG_DTYPE_BOOL), "bool") == 0);
}

int main(void) {
    static const test tests[] = {TEST(layouts_are_dense),
                                 TEST(empty_tensors_succeed),
                                 TEST(the_highest_rank_works),
                                 TEST(structs_of_other_sizes_work),
                                 TEST(scale_rounds_to_nearest_in_any_mode),
                                 TEST(memory_round_trips)};
    subject subjects[MAX_SUBJECTS];
    check_creation();
    return run_tests(tests, COUNT_OF(tests), subjects, open_all_subjects(subjects));
}
