/* Task i is posted to worker i, so that successive loops find their data in the same core's cache.
 * The caller runs task 0 and then takes back whatever no worker has claimed: a worker that is
 * asleep, descheduled or missing delays nothing. Idle workers spin briefly, then sleep. */
#include "cpu/pool.h"

#include <stdatomic.h>
#include <string.h>

#include "core/os.h"

/* Longer than the gap between an engine's successive calls, and than a wake-up (tens of µs). */
enum { SPIN_NANOSECONDS = 200000, SPINS_PER_CLOCK_READ = 64 };

enum { IDLE, POSTED, QUIT };

typedef struct worker {
    _Alignas(64) atomic_int state;
    atomic_bool asleep;
    bool started;
    meg_os_thread thread;
    meg_os_gate gate;
    meg_pool *pool;
} worker;

struct meg_pool {
    int64_t process; /* threads do not survive fork, so a child must start its own */
    int threads;
    meg_task_fn task;
    void *argument;
    _Alignas(64) atomic_int unfinished;
    atomic_bool caller_asleep;
    meg_os_gate finished;
    worker workers[]; /* the first stands for the caller */
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The waker makes `ready` hold and then reads `asleep`; both sides are sequentially consistent, so
 * one of them sees the other. */
static void await(bool (*ready)(void *), void *argument, atomic_bool *asleep, meg_os_gate *gate) {
    int64_t deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (ready(argument)) return;
            relax();
        }
        const int64_t now = meg_os_nanoseconds();
        if (deadline == 0) deadline = now + SPIN_NANOSECONDS;
        if (now >= deadline) break;
        meg_os_yield();
    }
    atomic_store(asleep, true);
    meg_os_gate_wait(gate, ready, argument);
    atomic_store(asleep, false);
}

static bool has_mail(void *self) { return atomic_load(&((worker *)self)->state) != IDLE; }
static bool all_finished(void *pool) { return atomic_load(&((meg_pool *)pool)->unfinished) == 0; }

static void post(worker *to, int state) {
    atomic_store(&to->state, state);
    if (atomic_load(&to->asleep)) meg_os_gate_wake(&to->gate);
}

static void run_if_unclaimed(meg_pool *pool, int index) {
    atomic_int *state = &pool->workers[index].state;
    int expected = POSTED;
    if (atomic_load(state) != POSTED || !atomic_compare_exchange_strong(state, &expected, IDLE))
        return;
    pool->task(pool->argument, index);
    if (atomic_fetch_sub(&pool->unfinished, 1) == 1 && atomic_load(&pool->caller_asleep))
        meg_os_gate_wake(&pool->finished);
}

static void *work(void *argument) {
    worker *self = argument;
    for (;;) {
        await(has_mail, self, &self->asleep, &self->gate);
        if (atomic_load(&self->state) == QUIT) return NULL;
        run_if_unclaimed(self->pool, (int)(self - self->pool->workers));
    }
}

meg_pool *meg_pool_acquire(meg_pool *pool, int threads) {
    const int64_t process = meg_os_process_id();
    if (pool && pool->process == process) return pool;
    meg_pool_destroy(pool);
    const size_t bytes = sizeof *pool + (size_t)threads * sizeof(worker);
    pool = meg_os_alloc(bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->process = process;
    pool->threads = threads;
    meg_os_gate_init(&pool->finished);
    for (worker *w = pool->workers + 1; w < pool->workers + threads; w++) {
        w->pool = pool;
        meg_os_gate_init(&w->gate);
        w->started = meg_os_thread_start(&w->thread, work, w);
    }
    return pool;
}

void meg_pool_destroy(meg_pool *pool) {
    /* After a fork the locks may be held by threads that no longer exist: leave them alone. */
    if (pool && pool->process == meg_os_process_id()) {
        for (worker *w = pool->workers + 1; w < pool->workers + pool->threads; w++)
            post(w, QUIT);
        for (worker *w = pool->workers + 1; w < pool->workers + pool->threads; w++) {
            if (w->started) meg_os_thread_join(w->thread);
            meg_os_gate_destroy(&w->gate);
        }
        meg_os_gate_destroy(&pool->finished);
    }
    meg_os_free(pool);
}

void meg_pool_run(meg_pool *pool, int count, meg_task_fn task, void *argument) {
    pool->task = task;
    pool->argument = argument;
    atomic_store(&pool->unfinished, count - 1);
    for (int i = 1; i < count; i++)
        post(&pool->workers[i], POSTED);
    task(argument, 0);
    for (int i = count - 1; i > 0; i--)
        run_if_unclaimed(pool, i);
    await(all_finished, pool, &pool->caller_asleep, &pool->finished);
}
