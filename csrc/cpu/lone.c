#include "cpu/lone.h"

MEG_INLINE void fill_indices(int size, char *to, int64_t count, int64_t index) {
    for (int64_t i = 0; i < count; i++)
        meg_store_at(to, size, i, (uint64_t)index);
}

static void write_cached(const meg_sort_row *rows, int64_t first, int64_t count, int64_t index) {
    const int size = rows->format.size, index_size = rows->format.index_size;
    char *const indices = rows->indices + first * index_size;
    if (rows->values)
        memcpy(rows->values + first * size, rows->x + first * size, (size_t)(count * size));
    if (index == 0)
        memset(indices, 0, (size_t)(count * index_size));
    else
        MEG_WITH_SIZE(index_size, fill_indices, indices, count, index);
}

/* A core's streamed and cached stores are limited apart, so it is fastest with both at once. On
 * Emerald Rapids, 2^20 rows of f32 take 400 us so, and 575 with a copy and then a fill. */
void meg_lone_write(const meg_handle *handle, meg_sort_row rows, int64_t count, int64_t index) {
    const int size = rows.format.size, index_size = rows.format.index_size;
    int64_t done = 0;
    if (rows.values && meg_lone_streams(count, size)) {
        /* A turn has COPY_LINE rows. Each output skips fewer, to start a line of its own. */
        const uintptr_t skipped = -(uintptr_t)rows.values % COPY_LINE;
        const meg_copy_pair pair = {
            .x = rows.x + skipped,
            .y = rows.values + skipped,
            .filled = rows.indices + -(uintptr_t)rows.indices % COPY_LINE,
            .word = index_size == 8 ? (uint64_t)index : (uint32_t)index * UINT64_C(0x100000001),
            .turns = count / COPY_LINE - 1,
            .copied_lines = size,
            .filled_lines = index_size};
        write_cached(&rows, 0, COPY_LINE, index);
        meg_cpu_kernels_of(handle)->copy->stream_and_fill(pair);
        done = pair.turns * COPY_LINE;
    }
    write_cached(&rows, done, count - done, index);
}
