/* Argsort of 8- and 16-bit elements in rows long enough to pay for a counter for every key: count,
 * write each index straight to its place, then fetch the values in order. No copy of the row is
 * made. The threads of a team each take a part of the row in each step. */
#include "cpu/argsort.h"

#include "core/dtype.h"

/* Hardware prefetchers follow far fewer streams than there are keys. */
enum { PREFETCH_BYTES = 32 };

typedef struct counting {
    const meg_argsort_job *job;
    meg_sort_row row;
} counting;

static int64_t keys_of(int size) { return (int64_t)1 << (8 * size); }

static uint32_t *counts_of(const counting *c, int task) {
    return (uint32_t *)c->job->scratch + task * keys_of(c->row.format.size);
}

/* Writes indices from `first` to the places that their keys' cursors give. */
MEG_INLINE void place(int index_size, meg_sort_row row, int64_t first, int64_t count,
                      const uint32_t *keys, uint32_t *cursors) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; i++) {
        char *const to = row.indices + cursors[keys[i]]++ * row.indices_step * index_size;
        __builtin_prefetch(to + PREFETCH_BYTES, 1);
        meg_store_at(to, index_size, 0, (uint64_t)(first + i));
    }
}

/* Counts the keys of a task's part, or with `placing`, uses the counts as cursors. */
MEG_INLINE void visit_part(const counting *c, int task, bool placing) {
    const meg_sort_row row = c->row;
    const int64_t end = meg_cpu_share(c->job->length, c->job->team, task + 1);
    uint32_t *const counts = counts_of(c, task);
    uint32_t keys[MEG_SORT_BLOCK + MEG_SORT_SLACK];
    for (int64_t at = meg_cpu_share(c->job->length, c->job->team, task); at < end;
         at += MEG_SORT_BLOCK) {
        const int64_t count = meg_min(MEG_SORT_BLOCK, end - at);
        c->job->kernels->encode(&row, at, count, keys);
        if (!placing)
            c->job->kernels->count((meg_sort_source){.keys = keys}, 0, count, (meg_sort_digit){0},
                                   counts);
        else if (row.format.index_size == 4)
            place(4, row, at, count, keys, counts);
        else
            place(8, row, at, count, keys, counts);
    }
}

MEG_INLINE void fetch(int size, meg_sort_row row, int64_t begin, int64_t end) {
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        const int64_t index =
            (int64_t)meg_load_at(row.indices, row.format.index_size, i * row.indices_step);
        meg_store_at(row.values, size, i * row.values_step,
                     meg_load_at(row.x, size, index * row.x_step));
    }
}

static void fetch_part(void *argument, int32_t task) {
    const counting *c = argument;
    const int64_t begin = meg_cpu_share(c->job->length, c->job->team, task);
    const int64_t end = meg_cpu_share(c->job->length, c->job->team, task + 1);
    if (c->row.format.size == 1)
        fetch(1, c->row, begin, end);
    else
        fetch(2, c->row, begin, end);
}

static void count_part(void *argument, int32_t task) {
    const counting *c = argument;
    memset(counts_of(c, task), 0, (size_t)keys_of(c->row.format.size) * sizeof(uint32_t));
    visit_part(c, task, false);
}

static void place_part(void *argument, int32_t task) { visit_part(argument, task, true); }

/* Turns each count into the place of the first element that it counts. */
static void make_cursors(uint32_t *counts, int64_t keys, int team) {
    uint32_t start = 0;
    for (int64_t key = 0; key < keys; key++)
        for (int t = 0; t < team; t++) {
            const uint32_t here = counts[t * keys + key];
            counts[t * keys + key] = start;
            start += here;
        }
}

static void sort_rows(const meg_argsort_job *job, meg_sort_row row, int64_t count) {
    counting c = {job, row};
    for (int64_t r = 0; r < count; r++, meg_argsort_advance(&c.row, job->length)) {
        meg_cpu_parallel(job->handle, job->team, count_part, &c);
        make_cursors(counts_of(&c, 0), keys_of(row.format.size), job->team);
        meg_cpu_parallel(job->handle, job->team, place_part, &c);
        if (row.values) meg_cpu_parallel(job->handle, job->team, fetch_part, &c);
    }
}

static meg_fit plan_counting(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const int size = meg_size_of(rows->operand[0].dtype);
    /* Clearing and adding the counters would be nearly all the work of a shorter row. */
    if (size > 2 || rows->length < keys_of(size) / 256) return MEG_FIT_NONE;
    const int team = meg_argsort_team(handle, rows);
    meg_argsort_plan(handle, rows, team, (size_t)(team * keys_of(size)) * sizeof(uint32_t), plan);
    /* A team has more counters, and one thread adds them up while the others wait. */
    const int64_t least = size == 1 ? ARGSORT_COUNTING_8 : ARGSORT_COUNTING_16;
    return rows->length >= least * team * team ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

static meg_status run_counting(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                               char *workspace) {
    return meg_argsort_run(handle, problem, plan, workspace, sort_rows);
}

const meg_tier meg_argsort_counting = {"counting", plan_counting, run_counting};
