/* The passes that split a long row into buckets by the top digit of its keys. */
#ifndef MEG_CPU_KERNELS_SORT_SPLIT_H
#define MEG_CPU_KERNELS_SORT_SPLIT_H

#include "cpu/kernels/sort_vector.h"

/* Hardware prefetchers follow far fewer streams than there are buckets. */
enum { SORT_PREFETCH_ITEMS = 8 };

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

MEG_INLINE meg_sort_item sort_item_at(meg_sort_source source, int64_t i) {
    return source.items ? source.items[i] : (meg_sort_item){source.keys[i], (uint32_t)i};
}

static void sort_count(meg_sort_source source, int64_t begin, int64_t end, meg_sort_digit digit,
                       uint32_t *counts) {
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++)
        counts[(sort_item_at(source, i).key - digit.low) >> digit.shift]++;
}

static void sort_scatter(meg_sort_source source, int64_t begin, int64_t end, meg_sort_digit digit,
                         const uint16_t *bucket_of, uint32_t *cursors, meg_sort_item *to) {
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        const meg_sort_item item = sort_item_at(source, i);
        meg_sort_item *const at = to + cursors[bucket_of[(item.key - digit.low) >> digit.shift]]++;
        __builtin_prefetch(at + SORT_PREFETCH_ITEMS, 1);
        *at = item;
    }
}

#endif
