/* The passes that split a long row into buckets by the top digit of its keys. */
#ifndef MEG_CPU_KERNELS_SORT_SPLIT_H
#define MEG_CPU_KERNELS_SORT_SPLIT_H

#include "cpu/kernels/sort_vector.h"

/* Hardware prefetchers follow far fewer streams than there are buckets. */
enum { SORT_PREFETCH_ITEMS = 8 };

/* As many as stay in registers: 12% faster than one at a time. */
enum { SORT_GROUP = 8 };

static meg_sort_range sort_measure(const meg_sort_item *items, int64_t count, uint32_t *keys) {
    if (count < ORD_LANES) {
        meg_sort_range range = {UINT32_MAX, 0};
        for (int64_t i = 0; i < count; i++) {
            if (keys) keys[i] = items[i].key;
            range = meg_sort_union(range, (meg_sort_range){items[i].key, items[i].key});
        }
        return range;
    }
    ord_vec low = ord_splat(UINT32_MAX), high = ord_splat(0);
    for (int64_t next = 0; next < count; next += ORD_LANES) {
        const int64_t i = meg_min(next, count - ORD_LANES);
        const ord_vec key = ord_evens(ord_load(items + i), ord_load(items + i + ORD_LANES / 2));
        if (keys) ord_store(keys + i, key);
        low = ord_min(low, key);
        high = ord_max(high, key);
    }
    return ord_range(low, high);
}

MEG_INLINE uint32_t sort_bin(meg_sort_source source, bool bare, int64_t i, meg_sort_digit digit) {
    return ((bare ? source.keys[i] : source.items[i].key) - digit.low) >> digit.shift;
}

static void sort_count(meg_sort_source source, int64_t begin, int64_t end, meg_sort_digit digit,
                       uint32_t *counts) {
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++)
        counts[sort_bin(source, !source.items, i, digit)]++;
}

/* Takes each step for all `count` items in turn, so that fewer loads follow a store whose address
 * is not yet known. */
MEG_INLINE void sort_scatter_group(meg_sort_source source, bool bare, int64_t first, int count,
                                   meg_sort_digit digit, const uint16_t *bucket_of,
                                   uint32_t *cursors, meg_sort_item *to) {
    uint32_t at[SORT_GROUP];
    SORT_UNROLL
    for (int i = 0; i < count; i++)
        at[i] = bucket_of[sort_bin(source, bare, first + i, digit)];
    SORT_UNROLL
    for (int i = 0; i < count; i++)
        at[i] = cursors[at[i]]++;
    SORT_UNROLL
    for (int i = 0; i < count; i++) {
        __builtin_prefetch(to + at[i] + SORT_PREFETCH_ITEMS, 1);
        to[at[i]] = bare ? (meg_sort_item){source.keys[first + i], (uint32_t)(first + i)}
                         : source.items[first + i];
    }
}

static void sort_scatter(meg_sort_source source, int64_t begin, int64_t end, meg_sort_digit digit,
                         const uint16_t *bucket_of, uint32_t *cursors, meg_sort_item *to) {
    int64_t i = begin;
    if (source.items)
        for (; i + SORT_GROUP <= end; i += SORT_GROUP)
            sort_scatter_group(source, false, i, SORT_GROUP, digit, bucket_of, cursors, to);
    else
        for (; i + SORT_GROUP <= end; i += SORT_GROUP)
            sort_scatter_group(source, true, i, SORT_GROUP, digit, bucket_of, cursors, to);
    for (; i < end; i++)
        sort_scatter_group(source, !source.items, i, 1, digit, bucket_of, cursors, to);
}

#endif
