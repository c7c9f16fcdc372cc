/* What the test programs share: expectations, random numbers, handles and guarded memory. */
#ifndef MEG_TESTS_SUPPORT_H
#define MEG_TESTS_SUPPORT_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/element.h"
#include "core/handle.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

extern int failures;

__attribute__((format(printf, 1, 2))) void fail(const char *format, ...);

/* Counts a failure and goes on. */
#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))

/* For what the test itself needs: ends the program. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

/* Zeroed, and never NULL. */
void *allocate(int64_t count, size_t size);

/* SplitMix64. */
static inline uint64_t random_bits(uint64_t *state) {
    uint64_t z = *state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

static inline int64_t random_below(uint64_t *state, int64_t end) {
    REQUIRE(end > 0);
    return (int64_t)(random_bits(state) % (uint64_t)end);
}

static inline bool one_in(uint64_t *state, int64_t n) { return random_below(state, n) == 0; }

/* Close to normal, with mean 0 and deviation 1. */
double random_normal(uint64_t *state);

/* A handle under test. */
typedef struct subject {
    char name[32];
    meg_handle *handle;
} subject;

enum { MAX_SUBJECTS = 12 };

meg_handle *open_handle(meg_backend backend, meg_isa isa, int32_t threads);

/* Calls with subnormals flushed and rounding towards zero, which must change nothing. */
meg_status call_in_odd_mode(meg_status (*call)(void *), void *argument);

/* What main returns, for CTest, when it could run nothing. */
enum { EXIT_SKIPPED = 77 };

/* Says so; under MEG_REQUIRE_CUDA=1, that is a failure. */
void skip_gpu_tests(const char *reason);

/* Whether there is a GPU. If not, skips its tests. */
bool have_cuda(void);

/* Each of these appends to `subjects` and returns the new count. */
int add_cpu_subjects(subject *subjects, int count);
int add_cuda_subjects(subject *subjects, int count);

static inline bool on_gpu(const meg_handle *handle) {
    return handle->device_type == MEG_DEVICE_CUDA;
}

static inline const meg_tier *const *tiers_of(const meg_handle *handle, meg_op op) {
    return handle->backend->engine[MEG_ENGINE_NATIVE]->tiers[op];
}

/* Memory on the handle's device, with a page that faults on each side. It is never freed. */
typedef struct arena {
    char *begin, *end;
} arena;

arena arena_make(const meg_handle *handle, size_t bytes);

void upload(meg_handle *handle, void *to, const void *from, size_t bytes);
void download(meg_handle *handle, void *to, const void *from, size_t bytes);

/* Captures what `call` queues on a CUDA handle as a graph, where any allocation, synchronisation or
 * use of another stream is an error. Returns NULL if that or the call fails. */
void *graph_capture(meg_handle *handle, meg_status (*call)(void *), void *argument);
void graph_replay(meg_handle *handle, void *graph);
void graph_destroy(void *graph);

/* The CUDA halves of the above. */
arena cuda_arena_make(size_t bytes);
void cuda_pretend_turing(meg_handle *handle);
void cuda_keep_clusters_portable(meg_handle *handle);

#endif
