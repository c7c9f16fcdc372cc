/* What argsort's tiers share: their thresholds, and the driver that hands them rows. */
#ifndef MEG_CPU_ARGSORT_H
#define MEG_CPU_ARGSORT_H

#include "cpu/cpu.h"
#include "cpu/sort.h"

enum {
    ARGSORT_RANKS_WORK = 300,
    ARGSORT_BATCH = 1024,
    ARGSORT_BUCKET = 1024,
    ARGSORT_FAN_OUT = 256,
    ARGSORT_KEYS_PER_BIN = 16,
    ARGSORT_COUNTING_8 = 256,
    ARGSORT_COUNTING_16 = 32768,
    ARGSORT_ROWS_GRAIN = 4096,
    ARGSORT_TEAM_GRAIN = 8192,
    ARGSORT_PANEL_ROWS = 16,
    ARGSORT_PANEL_ELEMENTS = 1 << 20,
    ARGSORT_DIGIT_BITS = 12,
    ARGSORT_INSERTION = 16,
};

/* One thread's view of a call. */
typedef struct meg_argsort_job {
    meg_handle *handle;
    const meg_argsort_kernels *kernels;
    int64_t length;
    int team;      /* how many threads share each row */
    char *scratch; /* the tier's own */
} meg_argsort_job;

/* Sorts `count` rows: one with any steps, or several dense ones. */
typedef void (*meg_argsort_fn)(const meg_argsort_job *job, meg_sort_row row, int64_t count);

/* How many threads should share each row: 1 if it is faster to give each thread its own rows. */
int meg_argsort_team(const meg_handle *handle, const meg_rows *rows);

/* Plans the threads, and the copying of rows that are not dense. Each job gets `scratch` bytes. */
void meg_argsort_plan(const meg_handle *handle, const meg_rows *rows, int team, size_t scratch,
                      meg_plan *plan);

meg_status meg_argsort_run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace, meg_argsort_fn sort);

/* Row `index` of a problem. */
meg_sort_row meg_argsort_row(const meg_problem *problem, int64_t index);

/* Moves on by `elements` in dense rows. */
static inline void meg_argsort_advance(meg_sort_row *row, int64_t elements) {
    row->x += elements * row->format.size;
    if (row->values) row->values += elements * row->format.size;
    row->indices += elements * row->format.index_size;
}

/* Fits the 64-bit keys of `range` to 32 bits. */
static inline void meg_argsort_cut(meg_sort_row *row, meg_sort_range range) {
    row->base = range.low;
    row->cut = meg_sort_excess(range, 32);
}

/* The key that orders 64-bit elements whose cut keys tie. */
static inline uint32_t meg_argsort_low_key(const meg_sort_row *row, int64_t index) {
    const uint64_t bits = meg_load_bits(row->x, 8, index * row->x_step);
    return (uint32_t)(meg_sort_key(&row->format, 8, bits) - row->base);
}

/* Puts right the `order` of a sorted block wherever cut keys tie. */
void meg_argsort_break_ties(const meg_argsort_kernels *kernels, const meg_sort_row *row,
                            meg_sort_block *block, int rows, int length);

extern const meg_tier meg_argsort_ranks, meg_argsort_network, meg_argsort_counting,
    meg_argsort_buckets;

#endif
