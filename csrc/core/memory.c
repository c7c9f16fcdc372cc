/* The public memory helpers, and their implementation for host memory. */
#include "core/handle.h"
#include "core/os.h"

static meg_status host_alloc(meg_handle *handle, size_t bytes, void **pointer) {
    *pointer = meg_os_alloc(bytes);
    if (*pointer) return MEG_OK;
    return MEG_FAIL(handle, MEG_ERR_OUT_OF_MEMORY, "cannot get %zu bytes of host memory", bytes);
}

static meg_status host_free(meg_handle *handle, void *pointer) {
    meg_os_free(pointer);
    return MEG_OK;
}

static meg_status host_copy(meg_handle *handle, void *to, const void *from, size_t bytes,
                            meg_memcpy_kind kind) {
    memcpy(to, from, bytes);
    return MEG_OK;
}

static meg_status host_set(meg_handle *handle, void *to, uint8_t value, size_t bytes) {
    memset(to, value, bytes);
    return MEG_OK;
}

static meg_status host_synchronize(meg_handle *handle) { return MEG_OK; }

const meg_memory_table meg_host_memory = {host_alloc, host_free, host_copy, host_set,
                                          host_synchronize};

static meg_status check_pointer(meg_handle *handle, const char *name, const void *pointer) {
    return pointer ? MEG_OK : MEG_FAIL(handle, MEG_ERR_INVALID_ARGUMENT, "%s is NULL", name);
}

meg_status meg_alloc(meg_handle *handle, size_t bytes, void **pointer) {
    MEG_TRY(meg_enter(handle, "alloc"));
    MEG_TRY(check_pointer(handle, "pointer", (const void *)pointer));
    *pointer = NULL;
    if (bytes > PTRDIFF_MAX)
        return MEG_FAIL(handle, MEG_ERR_OUT_OF_MEMORY, "%zu bytes exceed the address space", bytes);
    return bytes ? handle->backend->memory->alloc(handle, bytes, pointer) : MEG_OK;
}

meg_status meg_free(meg_handle *handle, void *pointer) {
    if (!handle) return MEG_ERR_INVALID_ARGUMENT;
    return pointer ? handle->backend->memory->free(handle, pointer) : MEG_OK;
}

meg_status meg_memcpy(meg_handle *handle, void *destination, const void *source, size_t bytes,
                      meg_memcpy_kind kind) {
    MEG_TRY(meg_enter(handle, "memcpy"));
    if (kind < MEG_MEMCPY_HOST_TO_DEVICE || kind > MEG_MEMCPY_DEVICE_TO_DEVICE)
        return MEG_FAIL(handle, MEG_ERR_INVALID_ARGUMENT, "kind %d is unknown", kind);
    if (bytes == 0) return MEG_OK;
    MEG_TRY(check_pointer(handle, "destination", destination));
    MEG_TRY(check_pointer(handle, "source", source));
    const uintptr_t to = (uintptr_t)destination, from = (uintptr_t)source;
    if ((to > from ? to - from : from - to) < bytes)
        return MEG_FAIL(handle, MEG_ERR_INVALID_ARGUMENT, "the %zu bytes at %p and %p overlap",
                        bytes, destination, source);
    return handle->backend->memory->copy(handle, destination, source, bytes, kind);
}

meg_status meg_memset(meg_handle *handle, void *destination, uint8_t value, size_t bytes) {
    MEG_TRY(meg_enter(handle, "memset"));
    if (bytes == 0) return MEG_OK;
    MEG_TRY(check_pointer(handle, "destination", destination));
    return handle->backend->memory->set(handle, destination, value, bytes);
}

meg_status meg_synchronize(meg_handle *handle) {
    MEG_TRY(meg_enter(handle, "synchronize"));
    return handle->backend->memory->synchronize(handle);
}
