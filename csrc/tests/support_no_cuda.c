/* A build without CUDA has no CUDA handle, so nothing reaches these. */
#include "tests/support.h"

#define NEEDS_CUDA give_up(__FILE__, __LINE__, "a CUDA build")

arena cuda_arena_make(size_t bytes) { NEEDS_CUDA; }
void cuda_pretend_turing(meg_handle *handle) { NEEDS_CUDA; }
void cuda_keep_clusters_portable(meg_handle *handle) { NEEDS_CUDA; }
void *graph_capture(meg_handle *handle, meg_status (*call)(void *), void *argument) { NEEDS_CUDA; }
void graph_replay(meg_handle *handle, void *graph) { NEEDS_CUDA; }
void graph_destroy(void *graph) { NEEDS_CUDA; }
