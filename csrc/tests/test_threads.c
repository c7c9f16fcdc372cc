/* The thread pool, a host's own pool, and fork. */
#include "tests/fixture.h"

#include <sys/wait.h>
#include <unistd.h>

#include "cpu/cpu.h"

enum { LENGTH = 1 << 22, THREADS = 4 };

static bool uniform_softmax_is_right(meg_handle *h) {
    const meg_tensor x = matrix(h, MEG_DTYPE_F32, 1, LENGTH, temporary(LENGTH, sizeof(float)));
    bool right = softmax(h, &x, &x, NULL) == MEG_OK;
    const float *y = fetch(h, &x);
    for (int i = 0; i < LENGTH; i++)
        right = right && y[i] == 1.0f / LENGTH;
    return right;
}

static void count_visit(void *visits, int32_t index) { ((int *)visits)[index]++; }

static void each_task_runs_once(meg_handle *h) {
    int visits[THREADS] = {0}, expected[THREADS] = {0};
    for (int round = 0; round < 20000; round++) {
        const int count = 1 + round % THREADS;
        if (round % 1000 == 3) usleep(1000); /* long enough for the workers to fall asleep */
        meg_cpu_parallel(h, count, count_visit, visits);
        for (int i = 0; i < count; i++)
            expected[i]++;
        REQUIRE(memcmp(visits, expected, sizeof visits) == 0);
    }
}

static void a_forked_child_keeps_working(meg_handle *h) {
    EXPECT(uniform_softmax_is_right(h));
    for (int use = 0; use < 2; use++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            const bool right = !use || uniform_softmax_is_right(h);
            meg_handle_destroy(h);
            _exit(!right);
        }
        int status = -1;
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    EXPECT(uniform_softmax_is_right(h));
}

/* With y = 1 and dy[0] = 0, dx[0] is minus the sum of dy, whose true value here is 2^21 - 0.5. */
static void sums_ignore_the_thread_count(meg_handle *unused) {
    static const int threads[] = {1, 2, 3, 7};
    float *ones = allocate(LENGTH, sizeof *ones), *ramp = allocate(LENGTH, sizeof *ramp), first = 0;
    for (int i = 0; i < LENGTH; i++) {
        ones[i] = 1;
        ramp[i] = i ? (float)(i - (LENGTH >> 1)) + 0.5f : 0;
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        meg_handle *h = open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, threads[i]);
        const meg_tensor y = matrix(h, MEG_DTYPE_F32, 1, LENGTH, ones),
                         dy = matrix(h, MEG_DTYPE_F32, 1, LENGTH, ramp);
        EXPECT(softmax_backward(h, &y, &dy, &dy, NULL) == MEG_OK);
        const float sum = -*(float *)fetch(h, &dy);
        if (i == 0) first = sum;
        EXPECT(sum == first && fabs(sum - 0x1p21) <= 0x1p42 * 0x1p-17);
        fixture_release(h);
        meg_handle_destroy(h);
    }
    free(ones);
    free(ramp);
}

/* Large transposes take wider patches on more threads than the checker uses. */
static void many_threads_transpose(meg_handle *unused) {
    meg_handle *h = open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, 9);
    uint64_t random = 1;
    for (meg_dtype dtype = MEG_DTYPE_U8; dtype <= MEG_DTYPE_U64; dtype++) {
        const int64_t size = meg_size_of(dtype), rows = 5003, columns = 2000 / meg_max(size, 1) + 1;
        char *values = temporary(rows * columns, 8), *expected = temporary(rows * columns, 8);
        for (int64_t i = 0; i < rows * columns; i++) {
            const uint64_t bits = random_bits(&random);
            meg_store_bits((int)size, values + i * size, bits);
            meg_store_bits((int)size, expected + (i % columns * rows + i / columns) * size, bits);
        }
        const meg_tensor y = matrix(h, dtype, columns, rows, NULL);
        meg_tensor x = matrix(h, dtype, columns, rows, values);
        x.strides[0] = 1;
        x.strides[1] = columns;
        EXPECT(meg_copy(h, &x, &y, NULL, NULL, 0) == MEG_OK && holds(h, &y, expected));
        fixture_release(h);
    }
    meg_handle_destroy(h);
}

/* A host may run the tasks one by one, in any order. */
static void backwards(void *most, int32_t count, meg_task_fn task, void *argument) {
    *(int *)most = (int)meg_max(*(int *)most, count);
    while (count--)
        task(argument, count);
}

static void a_host_pool_is_used(meg_handle *unused) {
    int most = 0;
    meg_handle *h;
    meg_handle_options options;
    meg_handle_options_init(&options, sizeof options);
    options.threads = 5;
    options.parallel_for = backwards;
    options.parallel_for_context = &most;
    REQUIRE(meg_handle_create(&options, &h, NULL, 0) == MEG_OK);
    EXPECT(uniform_softmax_is_right(h) && most == 5);
    fixture_release(h);
    meg_handle_destroy(h);
}

int main(void) {
    static const test tests[] = {TEST(each_task_runs_once), TEST(a_forked_child_keeps_working),
                                 TEST(sums_ignore_the_thread_count), TEST(a_host_pool_is_used),
                                 TEST(many_threads_transpose)};
    subject cpu = {"cpu", open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, THREADS)};
    return run_tests(tests, COUNT_OF(tests), &cpu, 1);
}
