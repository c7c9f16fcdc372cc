/* Task i is posted to worker i, so that successive loops find their data in the same core's cache.
 * The caller runs task 0 and then takes back whatever no worker has claimed: a worker that is
 * asleep, descheduled or missing delays nothing. Idle workers spin briefly, then sleep. */
#include "cpu/pool.h"

#include <stdatomic.h>
#include <string.h>

#include "core/os.h"

/* Longer than the gap between an engine's successive calls, and than a wake-up (tens of µs). */
enum { SPIN_NANOSECONDS = 200000, SPINS_PER_CLOCK_READ = 64 };

/* Yielding makes room for a thread that shares the core, but is a system call, during which mail
 * waits. So it begins only after the usual gap between the loops of one call. */
enum { YIELD_NANOSECONDS = 10000 };

enum { IDLE, POSTED, RUNNING, QUIT };

/* A task goes out and comes back in one cache line, which only its worker and the caller touch. */
typedef struct worker {
    _Alignas(64) atomic_int state;
    atomic_bool asleep;
    meg_task_fn task;
    void *argument;
    meg_pool *pool;
    bool started;
    meg_os_thread thread;
    meg_os_gate gate;
} worker;

struct meg_pool {
    int64_t process; /* threads do not survive fork, so a child must start its own */
    int threads;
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
    int64_t start = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (ready(argument)) return;
            relax();
        }
        const int64_t now = meg_os_nanoseconds();
        if (start == 0) start = now;
        if (now - start >= SPIN_NANOSECONDS) break;
        if (now - start >= YIELD_NANOSECONDS) meg_os_yield();
    }
    atomic_store(asleep, true);
    meg_os_gate_wait(gate, ready, argument);
    atomic_store(asleep, false);
}

static bool has_mail(void *self) {
    const int state = atomic_load(&((worker *)self)->state);
    return state == POSTED || state == QUIT;
}

/* Workers `first` to `last`, which is left out. */
typedef struct range {
    worker *first, *last;
} range;

static bool all_idle(void *workers) {
    const range *r = workers;
    bool idle = true;
    for (worker *w = r->first; w < r->last; w++)
        idle &= atomic_load(&w->state) == IDLE;
    return idle;
}

/* One fence for all the stores lets their cache misses overlap. */
static void post(range workers, int state, meg_task_fn task, void *argument) {
    for (worker *w = workers.first; w < workers.last; w++) {
        w->task = task;
        w->argument = argument;
        atomic_store_explicit(&w->state, state, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);
    for (worker *w = workers.first; w < workers.last; w++)
        if (atomic_load(&w->asleep)) meg_os_gate_wake(&w->gate);
}

static void run_if_unclaimed(worker *w) {
    meg_pool *pool = w->pool;
    int expected = POSTED;
    if (atomic_load(&w->state) != POSTED ||
        !atomic_compare_exchange_strong(&w->state, &expected, RUNNING))
        return;
    w->task(w->argument, (int32_t)(w - pool->workers));
    atomic_store(&w->state, IDLE);
    if (atomic_load(&pool->caller_asleep)) meg_os_gate_wake(&pool->finished);
}

static void *work(void *argument) {
    worker *self = argument;
    for (;;) {
        await(has_mail, self, &self->asleep, &self->gate);
        if (atomic_load(&self->state) == QUIT) return NULL;
        run_if_unclaimed(self);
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
        post((range){pool->workers + 1, pool->workers + pool->threads}, QUIT, NULL, NULL);
        for (worker *w = pool->workers + 1; w < pool->workers + pool->threads; w++) {
            if (w->started) meg_os_thread_join(w->thread);
            meg_os_gate_destroy(&w->gate);
        }
        meg_os_gate_destroy(&pool->finished);
    }
    meg_os_free(pool);
}

void meg_pool_run(meg_pool *pool, int count, meg_task_fn task, void *argument) {
    range workers = {pool->workers + 1, pool->workers + count};
    post(workers, POSTED, task, argument);
    task(argument, 0);
    for (int i = count - 1; i > 0; i--)
        run_if_unclaimed(&pool->workers[i]);
    await(all_idle, &workers, &pool->caller_asleep, &pool->finished);
}
