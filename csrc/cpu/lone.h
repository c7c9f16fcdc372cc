/* Argsort and top-k of dense rows of one element: the values are a copy, and every index is the
 * same. */
#ifndef MEG_CPU_LONE_H
#define MEG_CPU_LONE_H

#include "cpu/copy.h"
#include "cpu/sort.h"

/* Whether a task with `count` rows streams their values past the caches. */
static inline bool meg_lone_streams(int64_t count, int64_t size) {
    return count * size >= COPY_STREAMED_SHARE;
}

void meg_lone_write(const meg_handle *handle, meg_sort_row rows, int64_t count, int64_t index);

#endif
