/* A stable sort of the rows of a block, through networks on 32-bit words.
 *
 * A word is a key's distance from the block's smallest, above the key's position. Words are unique,
 * so any sort of them is stable, and a vector holds twice as many as it would of 64-bit pairs. Low
 * bits of the key that do not fit are dropped. That seldom misplaces a key, and insertion puts it
 * right; when keys crowd together, the network runs again on the dropped bits. */
#ifndef MEG_CPU_KERNELS_SORT_BLOCK_H
#define MEG_CPU_KERNELS_SORT_BLOCK_H

#include "cpu/kernels/sort_network.h"

/* An insertion costs a mispredicted branch: about as much as a round of the network on 8 keys. */
enum { SORT_KEYS_PER_INSERTION = 8 };

typedef struct sort_layout {
    int rows, length;
    int slot;     /* from one row's words to the next's */
    int bits;     /* of a position */
    uint32_t low; /* the smallest key */
    int dropped;  /* low bits of the keys that the words leave out */
} sort_layout;

/* All ones, which sorts last, in the lanes from position `at` that are past the end of the row. */
MEG_INLINE ord_vec sort_padding(sort_layout s, ord_vec at) {
    return ord_exceeds(at, ord_splat((uint32_t)s.length - 1));
}

/* A vector may reach into the next rows, here and below: they are written later. */
MEG_INLINE void sort_pack(sort_layout s, const uint32_t *keys, uint32_t *words) {
    for (int r = 0; r < s.rows; r++, keys += s.length, words += s.slot) {
        ord_vec at = ord_lane_numbers();
        int i = 0;
        for (; i < s.length; i += ORD_LANES, at += ORD_LANES) {
            const ord_vec kept = (ord_load(keys + i) - s.low) >> s.dropped;
            ord_store(words + i, kept << s.bits | at | sort_padding(s, at));
        }
        for (; i < s.slot; i += ORD_LANES)
            ord_store(words + i, ord_splat(UINT32_MAX));
    }
}

/* Makes the words of a further round: the number of the run that tied, then the next bits of the
 * key, then the position. Returns how many bits are still left out. */
static int sort_repack(sort_layout s, const meg_sort_block *block, uint32_t *words) {
    const int taken = (int)meg_min(s.dropped, 32 - 2 * s.bits), dropped = s.dropped - taken;
    const uint32_t *sorted = block->sorted, *order = block->order;
    for (int r = 0; r < s.rows; r++, sorted += s.length, order += s.length, words += s.slot) {
        ord_vec at = ord_lane_numbers(), runs = ord_splat(0);
        int i = 0;
        for (; i < s.length; i += ORD_LANES, at += ORD_LANES) {
            const ord_vec key = ord_load(sorted + i) - s.low;
            const ord_vec change = (key ^ (ord_load(sorted + i + 1) - s.low)) >> s.dropped;
            const ord_vec run = ord_running_sum(ord_min(change, ord_splat(1)), &runs);
            const ord_vec kept = run << taken | (key >> dropped & ((1u << taken) - 1));
            ord_store(words + i, kept << s.bits | ord_load(order + i) | sort_padding(s, at));
        }
        for (; i < s.slot; i += ORD_LANES)
            ord_store(words + i, ord_splat(UINT32_MAX));
    }
    return dropped;
}

/* Reads the order from sorted words, and the keys too if the words hold them whole. */
MEG_INLINE void sort_unpack(sort_layout s, const uint32_t *words, meg_sort_block *block,
                            bool whole) {
    const int total = s.rows * s.length;
    for (int start = 0; start < total; start += s.length, words += s.slot)
        for (int i = 0; i < s.length; i += ORD_LANES) {
            const ord_vec word = ord_load(words + i), at = word & ((1u << s.bits) - 1);
            ord_store(block->order + start + i, at);
            ord_store(block->sorted + start + i,
                      whole ? (word >> s.bits) + s.low : at + (uint32_t)start);
        }
    if (whole) return;
#pragma GCC unroll 8
    for (int i = 0; i < total; i++)
        block->sorted[i] = block->keys[block->sorted[i]];
}

/* The lanes whose key is just above the next. Every key that the dropped bits put out of order is
 * among them; the drop from the end of one row to the start of the next seldom is. */
MEG_INLINE uint32_t sort_descents(sort_layout s, const uint32_t *sorted) {
    return ord_below(ord_load(sorted) - ord_load(sorted + 1) - 1, ord_splat(1u << s.dropped));
}

/* Finishes the sort by insertion, unless that would be slower than another round. */
static bool sort_repair(sort_layout s, meg_sort_block *block) {
    const int total = s.rows * s.length;
    uint16_t suspects[MEG_SORT_BLOCK / ORD_LANES + 1];
    int count = 0, descents = 0, moves = 0;
    ord_store(block->sorted + total, ord_splat(block->sorted[total - 1]));
    for (int i = 0; i < total; i += ORD_LANES) {
        const uint32_t lanes = sort_descents(s, block->sorted + i);
        suspects[count] = (uint16_t)i;
        count += lanes != 0;
        descents += __builtin_popcount(lanes);
    }
    if (descents * SORT_KEYS_PER_INSERTION > total) return false;
    for (int k = 0; k < count; k++) {
        const int i = suspects[k];
        for (uint32_t lanes = sort_descents(s, block->sorted + i); lanes; lanes &= lanes - 1) {
            const int above = i + __builtin_ctz(lanes), start = above - above % s.length;
            uint32_t *const sorted = block->sorted + start;
            for (int at = above - start + 1; at < s.length && sorted[at - 1] > sorted[at]; at++) {
                moves += meg_sort_insert(sorted, block->order + start, at);
                if (moves > total) return false;
            }
        }
    }
    return true;
}

static void sort_block(meg_sort_block *block, int rows, int length, meg_sort_range range) {
    _Alignas(64) uint32_t words[MEG_SORT_BLOCK + MEG_SORT_SLACK];
    const int bits = meg_bit_width((uint64_t)length - 1);
    sort_layout s = {.rows = rows,
                     .length = length,
                     .slot = sort_slot(length),
                     .bits = bits,
                     .low = (uint32_t)range.low,
                     .dropped = meg_sort_excess(range, 32 - bits)};
    sort_pack(s, block->keys, words);
    sort_words(words, rows, s.slot);
    if (s.dropped == 0) {
        sort_unpack(s, words, block, true);
        return;
    }
    for (;;) {
        sort_unpack(s, words, block, false);
        if (s.dropped == 0 || sort_repair(s, block)) return;
        s.dropped = sort_repack(s, block, words);
        sort_words(words, rows, s.slot);
    }
}

#endif
