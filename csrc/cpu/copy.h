/* What the tiers of copy share with each other, with cast and with their kernels.
 *
 * Copy moves items: an element, or a short innermost run that is contiguous in both x and y. */
#ifndef MEG_CPU_COPY_H
#define MEG_CPU_COPY_H

#include "cpu/walk.h"

enum { COPY_LINE = 64 };

/* Thresholds, in bytes unless they say otherwise. Measured on one core of Sapphire Rapids. */
enum {
    /* In elements. Repeating 6 into 24 takes 155 ns a call by itself, and 230 by a kernel. */
    COPY_FEW_ELEMENTS = 48,
    /* Output for each task. 128 KiB takes 4.2 µs on one thread, 3.5 on two and 2.8 on four. */
    COPY_GRAIN = 1 << 15,
    /* Writing 16 MiB: 7.8 GB/s with no prefetch, 16.7 at 1 KiB ahead, 18.7 at 4 KiB. */
    COPY_AHEAD = 4096,
    /* Streaming takes a copy of 16 MiB from 1.5 ms to 1.2, but only ties on a tile of 32 MiB, which
     * reads little. So runs stream when y and twice x have this much, */
    COPY_STREAMED_FOOTPRINT = 40 << 20,
    /* and each task writes this much, which is also enough for patches: they tie at 0.5 MiB, and
     * gain a tenth at 1 and a fifth at 4. */
    COPY_STREAMED_SHARE = 1 << 20,
    /* A run's first and last line are not streamed, and a fence waits for memory. */
    COPY_STREAMED_RUN = 512,
    COPY_FENCED_VISIT = 16384,
    /* A longer run is not made an item, so that threads can share it. */
    COPY_LONGEST_ITEM = 4096,
    /* Fills pass shuffles from here on: u8 repeated 100 times, 21 GB/s against 12. */
    COPY_SHORTEST_FILL = 64,
    COPY_SHORTEST_DOUBLING = 512,
    /* In y. Transposing f32 4096 x 1024 takes 1.9 ms at this or half of it, and longer at twice. */
    COPY_PATCH_WIDTH = 256,
    /* Many tasks that stream are held up by memory, which prefers longer runs: the same transpose
     * on 16 threads takes 145 µs so, against 190. */
    COPY_CROWDED_PATCH_WIDTH = 1024,
    COPY_CROWD = 8,
    COPY_PATCH_BYTES = 16384,
    /* Up to this many items, a patch costs more to set up (50 ns) than to move as runs. */
    COPY_FEW_IN_PATCH = 64,
    /* Shuffles: a contiguous run this long moves as fast without, */
    COPY_LONG_RUN = 32,
    /* a period grows to this, if it can, to keep its loop busy, */
    COPY_SHORT_PERIOD = 128,
    /* a larger block seldom fits the table, */
    COPY_LARGEST_BLOCK = 512,
    /* the table takes as long to make as this many periods take to move as runs, */
    COPY_FEWEST_PERIODS = 48,
    /* and u8 moves at 3.9 GB/s with 7 windows, against 2.8 an element at a time. */
    COPY_MOST_WINDOWS = 10,
};

/* A piece is 16 bytes of y, put together from windows of 16 bytes on x. */
enum { COPY_PIECE = 16, COPY_TABLE_WINDOWS = 256 };

typedef struct meg_shuffle_window {
    int64_t offset;            /* from the period's point in x */
    uint8_t index[COPY_PIECE]; /* for vb_look_up */
} meg_shuffle_window;

/* How to make one period of a pattern that goes on along a dense y. */
typedef struct meg_shuffle_table {
    meg_shuffle_window window[COPY_TABLE_WINDOWS];
    int64_t advance;     /* in x, from one period to the next */
    int pieces, windows; /* in a period, and in each piece */
} meg_shuffle_table;

/* `lines` runs of `items` adjacent items in x, `stride` bytes apart. */
typedef struct meg_copy_patch {
    const char *data;
    int64_t lines, items, stride;
    int64_t ahead; /* the distance to the next patch */
} meg_copy_patch;

/* A copy and a fill that take turns, at so many cache lines each. Both outputs start a line. */
typedef struct meg_copy_pair {
    const char *x;
    char *y, *filled;
    uint64_t word;
    int64_t turns;
    int copied_lines, filled_lines;
} meg_copy_pair;

/* In `runs`, x is operand 0, y is operand 1, and a point is an item of `size` bytes. */
typedef struct meg_copy_kernels {
    void (*move)(const meg_runs *runs, int64_t size);
    /* The same, but whole cache lines of y bypass the caches. Other threads see them after `fence`.
     */
    void (*stream)(const meg_runs *runs, int64_t size);
    void (*fence)(void);
    /* For runs that are dense in y and have a step of 0 in x. */
    void (*fill)(const meg_runs *runs, int64_t size);
    /* Only the copy bypasses the caches. It ends with a fence. */
    void (*stream_and_fill)(meg_copy_pair pair);
    void (*shuffle)(const meg_shuffle_table *table, const char *x, char *y, int64_t periods);
    /* Makes the patch's columns into rows `pitch` bytes apart. `size` is 1, 2, 4 or 8, and each
     * side has at least a piece's worth of items. */
    void (*transpose)(const meg_copy_patch *patch, int size, char *y, int64_t pitch);
} meg_copy_kernels;

/* A grid's first `rank` dimensions, whose points are items of `size` bytes in x. */
typedef struct meg_items {
    int rank;
    int64_t size;
} meg_items;

static inline meg_items meg_elements_of(const meg_grid *grid) {
    return (meg_items){grid->rank, meg_size_of(grid->operand[0].dtype)};
}

/* Takes the innermost run as the item, if it is contiguous and has at most `most` bytes. */
static inline meg_items meg_items_of(const meg_grid *grid, int64_t most) {
    const meg_items elements = meg_elements_of(grid);
    const int last = grid->rank - 1;
    const int64_t run = grid->extent[last] * elements.size;
    const bool contiguous =
        grid->operand[0].stride[last] == 1 && grid->operand[1].stride[last] == 1;
    return last > 0 && contiguous && run <= most ? (meg_items){last, run} : elements;
}

/* Whether items of this size pack a 64-bit word. */
static inline bool meg_fills_words(int64_t size) { return size <= 8 && !(size & (size - 1)); }

static inline int64_t meg_output_bytes(const meg_grid *grid) {
    return grid->count * meg_size_of(grid->operand[1].dtype);
}

static inline int meg_copy_tasks(const meg_handle *handle, const meg_grid *grid) {
    return meg_cpu_tasks(handle, meg_output_bytes(grid), COPY_GRAIN);
}

/* Plans a walk in patches, for an x that is closer packed along another dimension than y is. */
meg_fit meg_plan_patches(const meg_grid *grid, meg_items items, int64_t width, meg_plan *plan);

/* As meg_walk, but each visit is to a patch, and finds its x transposed into dense runs. Each
 * task ends with a fence, so that visits may stream. */
void meg_walk_patches(meg_handle *handle, const meg_grid *grid, int64_t size, const meg_plan *plan,
                      int tasks, meg_runs_fn visit, const void *context);

extern const meg_tier meg_cpu_copy_shuffle;

#endif
