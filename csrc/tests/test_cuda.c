/* Streams, devices and graph capture. */
#include "tests/fixture.h"

#include <unistd.h>

#include "cuda/context.h"

typedef struct sort_call {
    meg_handle *handle;
    meg_tensor x, indices, workspace;
} sort_call;

static meg_status queue_sort(void *argument) {
    const sort_call *c = argument;
    return meg_argsort(c->handle, &c->x, NULL, &c->indices, NULL, c->workspace.data,
                       (size_t)c->workspace.shape[1]);
}

/* This test comes first, so that the kernel is also loaded and prepared during the capture. */
static void a_first_call_can_be_captured(meg_handle *h) {
    enum { ROWS = 501, N = 2049 };
    sort_call c = {
        h, matrix(h, MEG_DTYPE_F32, ROWS, N, NULL), matrix(h, MEG_DTYPE_I32, ROWS, N, NULL), {0}};
    const meg_tensor direct = matrix(h, MEG_DTYPE_I32, ROWS, N, NULL);
    size_t bytes;
    REQUIRE(meg_argsort_workspace_size(h, &c.x, NULL, &c.indices, NULL, &bytes) == MEG_OK);
    c.workspace = matrix(h, MEG_DTYPE_U8, 1, (int64_t)bytes, NULL);
    void *graph = graph_capture(h, queue_sort, &c);
    REQUIRE(graph);
    float *x = temporary(ROWS * N, sizeof *x);
    uint64_t random = 1;
    for (int replay = 0; replay < 2; replay++) {
        for (int i = 0; i < ROWS * N; i++)
            x[i] = (float)random_normal(&random);
        upload(h, c.x.data, x, sizeof *x * ROWS * N);
        graph_replay(h, graph);
        EXPECT(argsort(h, &c.x, NULL, &direct, false) == MEG_OK && !untouched(h, &direct));
        EXPECT(holds(h, &c.indices, fetch(h, &direct)));
    }
    graph_destroy(graph);
}

static void delay(void *unused) { usleep(50000); }

static meg_status borrow(int device, cudaStream_t stream, meg_handle **handle) {
    meg_handle_options options;
    meg_handle_options_init(&options, sizeof options);
    options.backend = MEG_BACKEND_CUDA;
    options.device_id = device;
    options.borrow_stream = 1;
    options.stream = stream;
    return meg_handle_create(&options, handle, NULL, 0);
}

static void expect_stream_order(int device, cudaStream_t stream) {
    meg_handle *h;
    int current = -1;
    REQUIRE(borrow(device, stream, &h) == MEG_OK);
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, 2, (float[]){9, 0});
    const meg_tensor y = matrix(h, MEG_DTYPE_F32, 1, 2, NULL);
    EXPECT(softmax(h, &x, &y, NULL) == MEG_OK); /* loading a kernel may wait for the device */
    EXPECT(cudaLaunchHostFunc(stream, delay, NULL) == cudaSuccess);
    EXPECT(cudaMemsetAsync(x.data, 0, 2 * sizeof(float), stream) == cudaSuccess);
    EXPECT(softmax(h, &x, &y, NULL) == MEG_OK && holds(h, &y, (float[]){0.5f, 0.5f}));
    fixture_release(h);
    meg_handle_destroy(h);
    EXPECT(cudaGetDevice(&current) == cudaSuccess && current == 0);
}

static void work_follows_the_callers_stream_and_device(meg_handle *unused) {
    expect_stream_order(0, NULL);
    for (int device = 0; device < meg_cuda_device_count() && device < 2; device++) {
        cudaStream_t stream;
        REQUIRE(cudaSetDevice(device) == cudaSuccess);
        REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
        REQUIRE(cudaSetDevice(0) == cudaSuccess);
        expect_stream_order(device, stream);
        EXPECT(cudaStreamDestroy(stream) == cudaSuccess);
    }
    if (meg_cuda_device_count() < 2) printf("SKIPPED the test of a second GPU: there is one\n");
}

int main(void) {
    static const test tests[] = {TEST(a_first_call_can_be_captured),
                                 TEST(work_follows_the_callers_stream_and_device)};
    subject subjects[MAX_SUBJECTS];
    const int count = add_cuda_subjects(subjects, 0);
    return count || failures ? run_tests(tests, COUNT_OF(tests), subjects, count) : EXIT_SKIPPED;
}
