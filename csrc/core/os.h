/* Every call to the operating system, so that a port touches one file. */
#ifndef MEG_CORE_OS_H
#define MEG_CORE_OS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Aligned to 64 bytes; NULL on failure. */
void *meg_os_alloc(size_t bytes);
void meg_os_free(void *pointer);

/* The cores that the affinity mask and the container's CPU limit allow; at least 1. */
int meg_os_usable_cores(void);
int64_t meg_os_process_id(void);
int64_t meg_os_nanoseconds(void);
void meg_os_yield(void);

typedef pthread_t meg_os_thread;

/* The thread has every signal blocked, so that the host's handlers stay on the host's threads. */
bool meg_os_thread_start(meg_os_thread *thread, void *(*body)(void *), void *argument);
void meg_os_thread_join(meg_os_thread thread);

/* A place for threads to sleep. */
typedef struct meg_os_gate {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
} meg_os_gate;

void meg_os_gate_init(meg_os_gate *gate);
void meg_os_gate_destroy(meg_os_gate *gate);
/* Sleeps until `ready` holds. Whoever makes it hold then calls meg_os_gate_wake. */
void meg_os_gate_wait(meg_os_gate *gate, bool (*ready)(void *), void *argument);
void meg_os_gate_wake(meg_os_gate *gate);

/* Loads a shared library for the life of the process. On failure, gives NULL and the reason. */
void *meg_os_library(const char *name, const char **reason);
typedef void (*meg_os_function)(void);
meg_os_function meg_os_symbol(void *library, const char *name);

#endif
