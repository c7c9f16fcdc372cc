/* Argsort of rows that fit a block. Several short rows go through the network together, so that
 * every lane is busy at any length, and nothing leaves the cache between input and output. */
#include "cpu/argsort.h"
#include "cpu/lone.h"

/* Of a block for one row that is too long for the stack. */
static int64_t capacity(int64_t length) {
    return meg_ceil_div(length, MEG_SORT_UNIT) * MEG_SORT_UNIT;
}

/* Rows of one element. */
static void copy_rows(const meg_argsort_job *job, meg_sort_row row, int64_t count) {
    meg_lone_write(job->handle, row, count, 0);
}

void meg_argsort_by_network(const meg_argsort_job *job, meg_sort_row row, int64_t count) {
    const meg_argsort_kernels *kernels = job->kernels;
    const int length = (int)job->length;
    const int64_t batch = meg_max(ARGSORT_BATCH >> meg_bit_width((uint64_t)length - 1), 1);
    meg_sort_room room;
    meg_sort_block block = length > MEG_SORT_BLOCK
                               ? meg_sort_block_in((uint32_t *)job->scratch, capacity(length))
                               : meg_sort_block_in(room.arrays, MEG_SORT_BLOCK);
    for (int64_t done = 0; done < count; done += batch) {
        const int rows = (int)meg_min(batch, count - done), total = rows * length;
        if (done + rows < count) {
            const meg_sort_stream next = {row.x + total * row.format.size, row.format.size};
            meg_argsort_look_ahead(&block, next, &row, total);
        }
        const meg_sort_range exact =
            row.format.size == 8
                ? meg_argsort_cut(&row, kernels->measure_wide(&row, 0, total), total)
                : MEG_ARGSORT_ALL_KEYS;
        const meg_sort_range range = kernels->encode(&row, 0, total, block.keys);
        kernels->sort(&block, rows, length, range);
        if (!meg_argsort_within(range, exact))
            meg_argsort_break_ties(kernels, &row, exact, &block, rows, length);
        kernels->emit(&row, 0, &block, rows, length);
        meg_argsort_advance(&row, total);
    }
}

static meg_fit plan_network(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const int size = meg_size_of(rows->operand[0].dtype);
    if (rows->length > (size == 8 ? MEG_SORT_BLOCK : MEG_SORT_LONGEST)) return MEG_FIT_NONE;
    const int64_t words =
        rows->length > MEG_SORT_BLOCK ? 4 * (capacity(rows->length) + MEG_SORT_SLACK) : 0;
    meg_argsort_plan(handle, rows, 1, (size_t)words * sizeof(uint32_t), plan);
    /* Each power of two adds a level to the network. */
    plan->variant += 16 * meg_bit_width((uint64_t)rows->length - 1);
    if (rows->length == 1 && meg_lone_streams(rows->count / handle->threads, size))
        plan->variant += 8;
    return rows->length <= (size == 4 ? ARGSORT_NETWORK_32 : ARGSORT_NETWORK_16) ? MEG_FIT_BEST
                                                                                 : MEG_FIT_ABLE;
}

static meg_status run_network(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                              char *workspace) {
    return meg_argsort_run(handle, problem, plan, workspace,
                           problem->rows.length == 1 ? copy_rows : meg_argsort_by_network);
}

const meg_tier meg_argsort_network = {"network", plan_network, run_network};
