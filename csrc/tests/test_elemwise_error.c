/* Measures the f32 error of each inexact elemwise mode on the CPU, against the platform's f64
 * functions, and holds it to the documented bound.
 *
 *   test_elemwise_error                  a stride through all bit patterns, and random pairs
 *   test_elemwise_error --all [MODE...]  every pattern, and more pairs, on every core
 */
#include "tests/support.h"

#include "core/modes.h"
#include "cpu/cpu.h"
#include "math/elemwise_f64.h"
#include "tests/elemwise_bounds.h"

enum { BATCH = 4096, ALL_BATCHES = 1 << 20, QUICK_BATCHES = 32, PAIR_BATCHES = 1 << 13 };

/* Over this many neighbouring floats, most functions are a parabola to well within SLACK ulps. */
enum { STRETCH = 128 };
#define SLACK 0.01

/* Beyond this, sin and cos are the reference itself, and slow. */
#define WAVE_LIMIT 0x1p17f

typedef struct worst {
    double ulps;
    float a, b;
} worst;

typedef struct batch {
    meg_elemwise_mode mode;
    float a[BATCH], b[BATCH], y[BATCH];
    worst worst;
} batch;

typedef enum sweep { STRIDE, EVERY, PAIRS } sweep;

typedef struct job {
    meg_elemwise_mode mode;
    sweep sweep;
    int64_t batches;
    int tasks;
    worst so_far, found[MEG_MAX_THREADS];
} job;

static double truth(const batch *b, int i) {
    return meg_elemwise_f64(b->mode, b->a[i], b->b[i], 0);
}

static bool same(float x, float y) { return x == y || (isnan(x) && isnan(y)); }

/* An overflow counts as the next power of two. */
static double capped(double x) { return fabs(x) > 0x1p128 ? copysign(0x1p128, x) : x; }

static void judge(batch *b, int i) {
    const double want = truth(b, i), unit = elemwise_error_unit(b->mode, b->a[i], b->b[i], want);
    if (isinf(unit) || (!isfinite(b->y[i]) && same(b->y[i], (float)want))) return;
    const double ulps = fabs(capped(b->y[i]) - want) / unit;
    if (!(ulps <= b->worst.ulps))
        b->worst = (worst){isnan(ulps) ? INFINITY : ulps, b->a[i], b->b[i]};
}

/* Neighbouring inputs, from `first`. Calling the reference for each would take minutes for a mode,
 * so a parabola through three of its values, tested at a fourth, clears the results that cannot be
 * the worst. */
static void judge_stretch(batch *b, int first) {
    const int middle = STRETCH / 2, last = STRETCH - 1, probe = STRETCH / 4;
    const double start = truth(b, first), end = truth(b, first + last);
    const double slope = (truth(b, first + middle) - start) / middle;
    const double bend = ((end - start) / last - slope) / (last - middle);
    const double unit = fmin(elemwise_error_unit(b->mode, b->a[first], 1, start),
                             elemwise_error_unit(b->mode, b->a[first + last], 1, end));
    const double miss = start + probe * (slope + (probe - middle) * bend) - truth(b, first + probe);
    const bool fits = start * end >= 0 && fabs(miss) < unit * SLACK / 2;
    const double clear = fits ? (b->worst.ulps - SLACK) * unit : 0;
    const bool saturated = !isfinite((float)start) && same((float)start, (float)end);
    int cleared = 0;
    for (int i = 0; i < STRETCH && !saturated; i++)
        cleared += fabs(start + i * (slope + (i - middle) * bend) - b->y[first + i]) < clear;
    for (int i = 0; i < STRETCH && cleared < STRETCH; i++)
        if (!saturated || !same(b->y[first + i], (float)start)) judge(b, first + i);
}

/* Any pattern, or a value of moderate size, or one near 1. */
static float random_input(uint64_t *state) {
    const uint64_t bits = random_bits(state);
    const float fraction = (float)(int32_t)bits * 0x1p-31f;
    const int kind = (int)(bits >> 62), scale = (int)(bits >> 32 & 15);
    if (kind == 0) return meg_f32_from_bits((uint32_t)bits);
    return kind == 1 ? 1 + ldexpf(fraction, -scale) : ldexpf(fraction, scale - 4);
}

static void fill(const job *j, int64_t number, batch *b) {
    const uint32_t stride = j->sweep == EVERY ? 1 : ALL_BATCHES / QUICK_BATCHES + 1;
    uint64_t state = (uint64_t)number;
    for (int i = 0; i < BATCH; i++) {
        b->a[i] = meg_f32_from_bits((uint32_t)(number * BATCH + i) * stride);
        b->b[i] = 1;
    }
    for (int i = 0; i < BATCH && j->sweep == PAIRS; i++) {
        b->a[i] = random_input(&state);
        b->b[i] = random_input(&state);
    }
}

static void run_task(void *argument, int32_t task) {
    job *j = argument;
    meg_handle *handle = open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, 1);
    const bool is_wave = j->mode == MEG_ELEMWISE_SIN || j->mode == MEG_ELEMWISE_COS;
    const int64_t length = BATCH;
    batch b = {.mode = j->mode, .worst = j->so_far};
    float *data[] = {b.a, b.b, b.y};
    meg_tensor tensor[3];
    for (int i = 0; i < 3; i++) {
        meg_tensor_init(&tensor[i], sizeof *tensor);
        REQUIRE(meg_tensor_dense(handle, data[i], MEG_DTYPE_F32, 1, &length, &tensor[i]) == MEG_OK);
    }
    const meg_tensor *inputs[] = {&tensor[0], &tensor[1]};
    for (int64_t number = task; number < j->batches; number += j->tasks) {
        fill(j, number, &b);
        if (j->sweep == EVERY && is_wave && fabsf(b.a[0]) > WAVE_LIMIT) continue;
        REQUIRE(meg_elemwise(handle, j->mode, inputs, meg_elemwise_info(j->mode)->inputs,
                             &tensor[2], NULL, NULL, 0) == MEG_OK);
        for (int i = 0; i < BATCH; i += j->sweep == EVERY ? STRETCH : 1)
            (j->sweep == EVERY ? judge_stretch : judge)(&b, i);
    }
    j->found[task] = b.worst;
    meg_handle_destroy(handle);
}

static worst measure(meg_handle *pool, meg_elemwise_mode mode, sweep kind, int64_t batches,
                     worst so_far) {
    job j = {
        .mode = mode, .sweep = kind, .batches = batches, .tasks = pool->threads, .so_far = so_far};
    meg_cpu_parallel(pool, j.tasks, run_task, &j);
    for (int task = 0; task < j.tasks; task++)
        if (j.found[task].ulps > so_far.ulps) so_far = j.found[task];
    return so_far;
}

static void check_mode(meg_handle *pool, meg_elemwise_mode mode, bool all) {
    const meg_mode_info *info = meg_elemwise_info(mode);
    const bool is_slope = mode == MEG_ELEMWISE_SILU_GRAD || mode == MEG_ELEMWISE_GELU_GRAD;
    worst w = measure(pool, mode, STRIDE, QUICK_BATCHES, (worst){0});
    w = measure(pool, mode, PAIRS, all && info->inputs > 1 ? PAIR_BATCHES : QUICK_BATCHES, w);
    if (all && (info->inputs == 1 || is_slope)) w = measure(pool, mode, EVERY, ALL_BATCHES, w);
    printf("%-13s %.3f ulps of %g, at %a", info->name, w.ulps, elemwise_ulps(mode), w.a);
    printf(info->inputs > 1 ? ", %a\n" : "\n", w.b);
    (void)fflush(stdout);
    if (w.ulps > elemwise_ulps(mode)) fail("%s is outside its bound", info->name);
}

int main(int argc, char **argv) {
    const bool all = argc > 1;
    REQUIRE(!all || strcmp(argv[1], "--all") == 0);
    meg_handle *pool = open_handle(MEG_BACKEND_CPU, MEG_ISA_AUTO, all ? 0 : 1);
    int checked = 0;
    for (meg_elemwise_mode mode = 1; mode < MEG_ELEMWISE_END; mode++) {
        bool chosen = argc <= 2;
        for (int i = 2; i < argc; i++)
            chosen |= strcmp(argv[i], meg_elemwise_info(mode)->name) == 0;
        if (!chosen || elemwise_ulps(mode) == 0) continue;
        check_mode(pool, mode, all);
        checked++;
    }
    if (checked < argc - 2) fail("a name is not that of an inexact mode");
    meg_handle_destroy(pool);
    return failures != 0;
}
