/* The default thread pool. The caller works too, so a pool of n threads starts n - 1. */
#ifndef MEG_CPU_POOL_H
#define MEG_CPU_POOL_H

#include "megenginelite.h"

typedef struct meg_pool meg_pool;

/* Returns `pool` if it is usable in this process, and otherwise a new one in its place. NULL if
 * memory ran out. Threads that fail to start are done without. */
meg_pool *meg_pool_acquire(meg_pool *pool, int threads);
void meg_pool_destroy(meg_pool *pool);

/* Runs task(argument, i) for each i below `count`, which is at most the pool's threads. */
void meg_pool_run(meg_pool *pool, int count, meg_task_fn task, void *argument);

#endif
