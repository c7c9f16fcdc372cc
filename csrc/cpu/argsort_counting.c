/* Argsort of 8- and 16-bit elements in rows long enough to pay for a counter for every key: count,
 * then write each index and value straight to its place. That is two passes over the row, with no
 * copy of it. The threads of a team each count and place a part of the row. */
#include "cpu/argsort.h"

#include "core/dtype.h"

typedef struct counting {
    const meg_argsort_job *job;
    meg_sort_row row;
} counting;

static int64_t keys_of(int size) { return (int64_t)1 << (8 * size); }

static uint32_t *counts_of(const counting *c, int task) {
    return (uint32_t *)c->job->scratch + task * keys_of(c->row.format.size);
}

/* Counts the keys of a task's part, or with `place`, uses the counts as cursors. */
MEG_INLINE void visit_part(const counting *c, int task, bool place) {
    const meg_sort_row row = c->row;
    const int64_t end = meg_cpu_share(c->job->length, c->job->team, task + 1);
    uint32_t *const counts = counts_of(c, task);
    uint32_t keys[MEG_SORT_BLOCK + MEG_SORT_SLACK];
    for (int64_t at = meg_cpu_share(c->job->length, c->job->team, task); at < end;
         at += MEG_SORT_BLOCK) {
        const int64_t count = meg_min(MEG_SORT_BLOCK, end - at);
        c->job->kernels->encode(&row, at, count, keys);
        if (!place) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                counts[keys[i]]++;
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            const int64_t to = counts[keys[i]]++;
            if (row.format.index_size == 4)
                meg_store_bits(row.indices, 4, to * row.indices_step, (uint64_t)(at + i));
            else
                meg_store_bits(row.indices, 8, to * row.indices_step, (uint64_t)(at + i));
            if (!row.values) continue;
            if (row.format.size == 1)
                meg_store_bits(row.values, 1, to * row.values_step,
                               meg_load_bits(row.x, 1, (at + i) * row.x_step));
            else
                meg_store_bits(row.values, 2, to * row.values_step,
                               meg_load_bits(row.x, 2, (at + i) * row.x_step));
        }
    }
}

static void count_part(void *argument, int32_t task) {
    const counting *c = argument;
    memset(counts_of(c, task), 0, (size_t)keys_of(c->row.format.size) * sizeof(uint32_t));
    visit_part(c, task, false);
}

static void place_part(void *argument, int32_t task) { visit_part(argument, task, true); }

static void sort_rows(const meg_argsort_job *job, meg_sort_row row, int64_t count) {
    counting c = {job, row};
    const int64_t keys = keys_of(row.format.size);
    const int team = job->team;
    uint32_t *const counts = counts_of(&c, 0);
    for (int64_t r = 0; r < count; r++, meg_argsort_advance(&c.row, job->length)) {
        meg_cpu_parallel(job->handle, team, count_part, &c);
        uint32_t start = 0;
        for (int64_t key = 0; key < keys; key++)
            for (int t = 0; t < team; t++) {
                const uint32_t here = counts[t * keys + key];
                counts[t * keys + key] = start;
                start += here;
            }
        meg_cpu_parallel(job->handle, team, place_part, &c);
    }
}

static meg_fit plan_counting(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const int size = meg_size_of(rows->operand[0].dtype);
    if (size > 2) return MEG_FIT_NONE;
    const int team = meg_argsort_team(handle, rows);
    meg_argsort_plan(handle, rows, team, (size_t)(team * keys_of(size)) * sizeof(uint32_t), plan);
    const int64_t least = size == 1 ? ARGSORT_COUNTING_8 : ARGSORT_COUNTING_16;
    return rows->length >= least * team ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

static meg_status run_counting(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                               char *workspace) {
    return meg_argsort_run(handle, problem, plan, workspace, sort_rows);
}

const meg_tier meg_argsort_counting = {"counting", plan_counting, run_counting};
