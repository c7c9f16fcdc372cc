/* Argsort of rows that fit a block. Several short rows go through the network together, so that
 * every lane is busy at any length, and nothing leaves the L1 cache between input and output. */
#include "cpu/argsort.h"

/* Sorts the indices of a run of 64-bit elements whose cut keys tie. */
static void sort_tied(const meg_argsort_kernels *kernels, const meg_sort_row *row, uint32_t *order,
                      int count) {
    meg_sort_block run;
    bool ordered = true;
    for (int i = 0; i < count; i++) {
        run.keys[i] = meg_argsort_low_key(row, order[i]);
        ordered &= i == 0 || run.keys[i - 1] <= run.keys[i];
    }
    if (ordered) return;
    if (count <= ARGSORT_INSERTION) {
        for (int i = 1; i < count; i++)
            meg_sort_insert(run.keys, order, i);
        return;
    }
    meg_sort_range range = {UINT32_MAX, 0};
    for (int i = 0; i < count; i++)
        range = meg_sort_union(range, (meg_sort_range){run.keys[i], run.keys[i]});
    kernels->sort(&run, 1, count, range);
    for (int i = 0; i < count; i++)
        run.order[i] = order[run.order[i]];
    memcpy(order, run.order, (size_t)count * sizeof *order);
}

void meg_argsort_break_ties(const meg_argsort_kernels *kernels, const meg_sort_row *row,
                            meg_sort_block *block, int rows, int length) {
    meg_sort_row each = *row;
    for (int start = 0; start < rows * length; start += length) {
        const uint32_t *const sorted = block->sorted + start;
        each.x = row->x + start * sizeof(uint64_t);
        for (int i = 1; i < length; i++) {
            if (sorted[i] != sorted[i - 1]) continue;
            const int first = i - 1;
            while (i < length && sorted[i] == sorted[first])
                i++;
            sort_tied(kernels, &each, block->order + start + first, i - first);
        }
    }
}

static void sort_rows(const meg_argsort_job *job, meg_sort_row row, int64_t count) {
    const meg_argsort_kernels *kernels = job->kernels;
    const int length = (int)job->length;
    const int64_t batch = meg_max(ARGSORT_BATCH >> meg_bit_width((uint64_t)length - 1), 1);
    meg_sort_block block;
    for (int64_t done = 0; done < count; done += batch) {
        const int rows = (int)meg_min(batch, count - done), total = rows * length;
        if (row.format.size == 8) meg_argsort_cut(&row, kernels->measure_wide(&row, 0, total));
        kernels->sort(&block, rows, length, kernels->encode(&row, 0, total, block.keys));
        if (row.cut) meg_argsort_break_ties(kernels, &row, &block, rows, length);
        kernels->emit(&row, 0, &block, rows, length);
        meg_argsort_advance(&row, total);
    }
}

static meg_fit plan_network(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    if (problem->rows.length > MEG_SORT_BLOCK) return MEG_FIT_NONE;
    meg_argsort_plan(handle, &problem->rows, 1, 0, plan);
    /* Each power of two adds a level to the network. */
    plan->variant += 8 * meg_bit_width((uint64_t)problem->rows.length - 1);
    return MEG_FIT_BEST;
}

static meg_status run_network(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                              char *workspace) {
    return meg_argsort_run(handle, problem, plan, workspace, sort_rows);
}

const meg_tier meg_argsort_network = {"network", plan_network, run_network};
