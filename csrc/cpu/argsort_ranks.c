/* Argsort of a few dozen elements in all: each goes to the number of keys that precede its own.
 * That takes no branch on the data and nothing to set up, where a network must fill a whole tile.
 */
#include "cpu/argsort.h"

enum { LONGEST = 32 };

MEG_INLINE void rank_row(int size, const meg_sort_row *row, int length) {
    uint64_t keys[LONGEST];
    for (int i = 0; i < length; i++)
        keys[i] = meg_sort_key(&row->format, size, meg_load_at(row->x, size, i * row->x_step));
    for (int i = 0; i < length; i++) {
        int64_t rank = 0;
        for (int j = 0; j < i; j++)
            rank += keys[j] <= keys[i];
        for (int j = i + 1; j < length; j++)
            rank += keys[j] < keys[i];
        meg_store_at(row->indices, row->format.index_size, rank * row->indices_step, (uint64_t)i);
        if (row->values)
            meg_store_at(row->values, size, rank * row->values_step,
                         meg_load_at(row->x, size, i * row->x_step));
    }
}

static meg_fit plan_ranks(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const int64_t length = problem->rows.length;
    if (length > LONGEST) return MEG_FIT_NONE;
    const int64_t work = meg_min(problem->rows.count, ARGSORT_RANKS_WORK) * (length * length + 32);
    return work <= ARGSORT_RANKS_WORK ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

static meg_status run_ranks(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                            char *workspace) {
    for (int64_t r = 0; r < problem->rows.count; r++) {
        const meg_sort_row row = meg_argsort_row(problem, r);
        MEG_WITH_SIZE(row.format.size, rank_row, &row, (int)problem->rows.length);
    }
    return MEG_OK;
}

const meg_tier meg_argsort_ranks = {"ranks", plan_ranks, run_ranks};
