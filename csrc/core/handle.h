/* The inside of a handle, and how failures are recorded on it. */
#ifndef MEG_CORE_HANDLE_H
#define MEG_CORE_HANDLE_H

#include "core/backend.h"

struct meg_handle {
    const meg_backend_table *backend;
    const char *label; /* "naive", "cuda" or the instruction set */
    meg_device_type device_type;
    int32_t device_id;
    int32_t threads;
    meg_isa isa;
    void *stream;
    void *state; /* the back end's own */
    bool verbose;
    const meg_tier *forced_tier; /* set by tests: the only tier to consider */
    const char *call;            /* the public function or operator that messages name */
    const char *mode;            /* of that operator, or NULL */
    const char *last_op;
    const meg_tier *last_tier;
    char kernel[96];
    char message[MEG_MESSAGE_SIZE];
};

/* Leaves "CALL: formatted text" on the handle. */
__attribute__((cold, format(printf, 2, 3))) void meg_set_message(meg_handle *handle,
                                                                 const char *format, ...);

/* Records a failure, and evaluates to its status. */
#define MEG_FAIL(handle, status, ...) (meg_set_message(handle, __VA_ARGS__), (meg_status)(status))

#define MEG_TRY(call)                                                                              \
    do {                                                                                           \
        const meg_status meg_try_status = (call);                                                  \
        if (meg_try_status != MEG_OK) return meg_try_status;                                       \
    } while (0)

/* Opens a public function: refuses a NULL handle, and names the call for messages. */
static inline meg_status meg_enter(meg_handle *handle, const char *call) {
    if (!handle) return MEG_ERR_INVALID_ARGUMENT;
    handle->call = call;
    handle->mode = NULL;
    return MEG_OK;
}

/* Finds the handle's table for an engine, or says why there is none. */
meg_status meg_find_engine(meg_handle *handle, meg_engine engine, const meg_engine_table **table);

#endif
