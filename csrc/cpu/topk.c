/* Top-k's list of tiers, the writing of its outputs, and the tiers that order whole short rows or
 * take one element. topk_lanes.c and topk_select.c have the others. */
#include "cpu/topk.h"

#include "core/element.h"
#include "cpu/argmax.h"
#include "cpu/argsort.h"
#include "cpu/lone.h"

enum { X, VALUES, INDICES };
enum { TASKS }; /* the plan's parameter */

MEG_INLINE void write_as(int size, const meg_problem *problem, int64_t row, const char *x,
                         int64_t x_step, meg_topk_choice chosen, int64_t begin, int64_t end) {
    const meg_rows *rows = &problem->rows;
    const meg_operand *values = &rows->operand[VALUES], *indices = &rows->operand[INDICES];
    const int index_size = indices->dtype == MEG_DTYPE_I32 ? 4 : 8;
    const int64_t values_step = values->step, indices_step = indices->step;
    const int64_t offset = problem->topk.index_offset;
    char *const to_values =
        values->dtype ? (char *)values->data + meg_row_offset(rows, VALUES, row) * size : NULL;
    char *const to_indices =
        (char *)indices->data + meg_row_offset(rows, INDICES, row) * index_size;
    int64_t i = begin;
    for (; i < meg_min(end, chosen.count); i++) {
        const int64_t at = chosen.order ? chosen.order[i] : i;
        const int64_t index = chosen.indices ? chosen.indices[at] : at;
        meg_store_at(to_indices, index_size, i * indices_step, (uint64_t)(index + offset));
        if (to_values)
            meg_store_at(to_values, size, i * values_step, meg_load_at(x, size, index * x_step));
    }
    for (; i < end; i++) {
        meg_store_at(to_indices, index_size, i * indices_step, UINT64_MAX);
        if (to_values) meg_store_at(to_values, size, i * values_step, problem->topk.padding);
    }
}

void meg_topk_write(const meg_problem *problem, int64_t row, const char *x, int64_t x_step,
                    meg_topk_choice chosen, int64_t begin, int64_t end) {
    const int size = meg_size_of(problem->rows.operand[X].dtype);
    MEG_WITH_SIZE(size, write_as, problem, row, x, x_step, chosen, begin, end);
}

/* Rows that are neighbours on the last batch dimension. */
MEG_INLINE void write_run(int size, int index_size, const meg_problem *problem, meg_window w,
                          const char *x, meg_topk_orders orders) {
    const meg_rows *rows = &problem->rows;
    const meg_operand *values = &rows->operand[VALUES], *indices = &rows->operand[INDICES];
    const int64_t k = problem->topk.k, offset = problem->topk.index_offset;
    const int64_t values_step = values->step, values_stride = values->stride[rows->rank - 1];
    const int64_t indices_step = indices->step, indices_stride = indices->stride[rows->rank - 1];
    char *const to_indices = meg_element(rows, INDICES, w.first, 0);
    char *const to_values = values->dtype ? meg_element(rows, VALUES, w.first, 0) : NULL;
    for (int64_t r = 0; r < w.count; r++, x += w.length * size, orders.at += orders.stride)
        for (int64_t j = 0; j < k; j++) {
            const int64_t index = orders.at[j * orders.step];
            meg_store_at(to_indices, index_size, r * indices_stride + j * indices_step,
                         (uint64_t)(index + offset));
            if (to_values)
                meg_store_at(to_values, size, r * values_stride + j * values_step,
                             meg_load_at(x, size, index));
        }
}

void meg_topk_write_rows(const meg_problem *problem, meg_window w, const char *x,
                         meg_topk_orders orders) {
    const meg_rows *rows = &problem->rows;
    const int size = meg_size_of(rows->operand[X].dtype);
    const int64_t end = w.first + w.count, extent = rows->extent[rows->rank - 1];
    for (; w.first < end; w.first += w.count) {
        w.count = meg_min(end - w.first, extent - w.first % extent);
        if (rows->operand[INDICES].dtype == MEG_DTYPE_I32)
            MEG_WITH_SIZE(size, write_run, 4, problem, w, x, orders);
        else
            MEG_WITH_SIZE(size, write_run, 8, problem, w, x, orders);
        x += w.count * w.length * size;
        orders.at += w.count * orders.stride;
    }
}

const char *meg_topk_dense_rows(const meg_rows *rows, meg_window w, char *panel) {
    if (meg_topk_is_dense(rows)) return meg_element(rows, X, w.first, 0);
    meg_panel_load(rows, &rows->operand[X], w, panel);
    return panel;
}

int meg_topk_tasks(const meg_handle *handle, const meg_problem *problem) {
    const meg_rows *rows = &problem->rows;
    const int64_t work = rows->length + TOPK_OUTPUT_COST * problem->topk.k;
    const int64_t count = meg_min(rows->count, (int64_t)handle->threads * TOPK_ROWS_GRAIN);
    return (int)meg_min(meg_cpu_tasks(handle, count * work, TOPK_ROWS_GRAIN), count);
}

/* ---- A few dozen elements in all, with nothing to set up ---- */

/* A word is a score above its position. Each pass finds the word that follows the last found. */
MEG_INLINE void pass_over_row(int size, const meg_problem *problem, const meg_scoring *scoring,
                              int64_t row) {
    const meg_rows *rows = &problem->rows;
    const char *const x = meg_element(rows, X, row, 0);
    const int64_t n = rows->length, step = rows->operand[X].step, k = problem->topk.k;
    uint64_t words[TOPK_PASSES_LENGTH], from = UINT64_C(1) << 63;
    uint32_t order[TOPK_PASSES_LENGTH];
#pragma GCC unroll 1
    for (int64_t i = 0; i < n; i++)
        words[i] = (uint64_t)meg_score_at(scoring, size, x, i * step) << 32 | (uint64_t)i;
    for (int64_t j = 0; j < k; j++, from++) {
        uint64_t nearest = UINT64_MAX;
#pragma GCC unroll 1
        for (int64_t i = 0; i < n; i++)
            nearest = words[i] - from < nearest ? words[i] - from : nearest;
        from += nearest;
        order[j] = (uint32_t)from;
    }
    write_as(size, problem, row, x, step, (meg_topk_choice){NULL, order, k}, 0, k);
}

static meg_fit plan_passes(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (!meg_topk_is_plain(problem) || rows->length > TOPK_PASSES_LENGTH ||
        meg_size_of(rows->operand[X].dtype) == 8)
        return MEG_FIT_NONE;
    const int64_t work = (rows->length + 2) * (problem->topk.k + 3);
    return meg_min(rows->count, TOPK_PASSES_WORK) * work <= TOPK_PASSES_WORK ? MEG_FIT_BEST
                                                                             : MEG_FIT_ABLE;
}

static meg_status run_passes(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    const meg_scoring scoring = meg_topk_scoring(problem);
    for (int64_t row = 0; row < problem->rows.count; row++) {
        if (scoring.size == 1) pass_over_row(1, problem, &scoring, row);
        if (scoring.size == 2) pass_over_row(2, problem, &scoring, row);
        if (scoring.size == 4) pass_over_row(4, problem, &scoring, row);
    }
    return MEG_OK;
}

/* ---- Short rows, which go through argsort's network together ---- */

typedef struct call {
    meg_handle *handle;
    const meg_problem *problem;
    int tasks;
} call;

static void sort_short_share(void *argument, int32_t task) {
    const call *c = argument;
    const meg_rows *rows = &c->problem->rows;
    const int tasks = c->tasks;
    const int64_t n = rows->length;
    const int64_t end = meg_cpu_share(rows->count, tasks, task + 1);
    const meg_argsort_job job = {c->handle, meg_cpu_kernels_of(c->handle)->argsort, n, 1, NULL};
    uint64_t panel[ARGSORT_BATCH];
    uint32_t order[ARGSORT_BATCH];
    meg_sort_row sorted = {.format = meg_topk_format(c->problem),
                           .indices = (char *)order,
                           .x_step = 1,
                           .indices_step = 1};
    meg_window w = {.first = meg_cpu_share(rows->count, tasks, task), .length = n};
    for (; w.first < end; w.first += w.count) {
        w.count = meg_min(ARGSORT_BATCH >> meg_bit_width((uint64_t)n - 1), end - w.first);
        sorted.x = meg_topk_dense_rows(rows, w, (char *)panel);
        meg_argsort_by_network(&job, sorted, w.count);
        meg_topk_write_rows(c->problem, w, sorted.x, (meg_topk_orders){order, n, 1});
    }
}

static meg_fit plan_network(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (!meg_topk_is_plain(problem) || rows->length > ARGSORT_BATCH) return MEG_FIT_NONE;
    plan->param[TASKS] = meg_topk_tasks(handle, problem);
    plan->variant = plan->param[TASKS] > 1;
    const bool suits =
        rows->length <= meg_max(TOPK_NETWORK_LENGTH, TOPK_NETWORK_SHARE * problem->topk.k);
    return suits ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

static meg_status run_network(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                              char *workspace) {
    call c = {handle, problem, (int)plan->param[TASKS]};
    meg_cpu_parallel(handle, c.tasks, sort_short_share, &c);
    return MEG_OK;
}

/* ---- Dense rows of one element, which are only copied ---- */

static void copy_share(void *argument, int32_t task) {
    const call *c = argument;
    const meg_rows *rows = &c->problem->rows;
    const int64_t first = meg_cpu_share(rows->count, c->tasks, task);
    const int64_t count = meg_cpu_share(rows->count, c->tasks, task + 1) - first;
    const meg_sort_row share = {
        .format = {.size = meg_size_of(rows->operand[X].dtype),
                   .index_size = meg_size_of(rows->operand[INDICES].dtype)},
        .x = meg_element(rows, X, first, 0),
        .values = rows->operand[VALUES].dtype ? meg_element(rows, VALUES, first, 0) : NULL,
        .indices = meg_element(rows, INDICES, first, 0)};
    meg_lone_write(c->handle, share, count, c->problem->topk.index_offset);
}

static meg_fit plan_copy(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (rows->length > 1 || meg_topk_has_sides(problem) || !meg_rows_dense(rows))
        return MEG_FIT_NONE;
    plan->param[TASKS] = meg_cpu_tasks(handle, rows->count, TOPK_ROWS_GRAIN);
    const int64_t share = rows->count / plan->param[TASKS];
    plan->variant =
        (plan->param[TASKS] > 1) + 2 * meg_lone_streams(share, meg_size_of(rows->operand[X].dtype));
    return MEG_FIT_BEST;
}

static meg_status run_copy(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    call c = {handle, problem, (int)plan->param[TASKS]};
    meg_cpu_parallel(handle, c.tasks, copy_share, &c);
    return MEG_OK;
}

/* ---- k = 1 ---- */

static meg_fit plan_argmax(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    if (problem->topk.k > 1 || meg_topk_has_sides(problem)) return MEG_FIT_NONE;
    return meg_argmax_plan(handle, problem, plan);
}

static const meg_tier passes_tier = {"passes", plan_passes, run_passes};
static const meg_tier copy_tier = {"copy", plan_copy, run_copy};
static const meg_tier argmax_tier = {"argmax", plan_argmax, meg_argmax_run};
static const meg_tier network_tier = {"network", plan_network, run_network};

const meg_tier *const meg_cpu_topk_tiers[] = {
    &passes_tier, &copy_tier, &argmax_tier, &meg_topk_lanes, &network_tier, &meg_topk_select, NULL};
