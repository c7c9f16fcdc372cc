/* How softmax and its gradient are cut into tiles and shared among threads, for f32, f16 and bf16.
 *
 *   split    a few long rows: each task takes a part of every row
 *   columns  vectors across rows: inner axes, and short rows, which are transposed
 *   rows     vectors along rows: everything else
 */
#include "cpu/softmax.h"

#include <stdlib.h>

enum {
    SHORT_LENGTH = 48,
    TILE_FLOATS = 4096,
    MAX_WIDTH = 256,
    TASK_ELEMENTS = 16384,
    LOOP_ELEMENTS = 8192,
    MIN_WIDTH = 32,
    BACKWARD_LENGTH = 32768,
    SPLIT_ELEMENTS = 8192,
    BAND_ELEMENTS_PER_TASK = 131072,
    PIECES_PER_TASK = 16,
    SHARED_WIDTH = 64,
};

enum { ACROSS, HEIGHT, LENGTH, TASKS, BAND, PIECE };
enum { VARIANT_ACROSS = 1, VARIANT_STAGED = 2, VARIANT_PARTS = 4, VARIANT_THREADS = 8 };

static bool is_f64(const meg_problem *problem) {
    return problem->rows.operand[0].dtype == MEG_DTYPE_F64;
}

static bool prefers_across(const meg_handle *handle, const meg_rows *rows) {
    const int lanes = meg_cpu_kernels_of(handle)->softmax->move->lanes;
    if (rows->count < lanes)
        return rows->count >= 4 && !meg_rows_contiguous(rows) && meg_rows_interleaved(rows);
    if (rows->length <= SHORT_LENGTH) return true;
    for (int i = 0; i < rows->operands; i++) {
        const meg_operand *operand = &rows->operand[i];
        if (llabs(operand->stride[rows->rank - 1]) < llabs(operand->step) &&
            operand->stride[rows->rank - 1] != 0)
            return true;
    }
    return false;
}

/* The floats that each input's tile may fill. */
static int64_t room_of(const meg_rows *rows) {
    return rows->operands == 2 ? MEG_SOFTMAX_BUFFER_FLOATS : MEG_SOFTMAX_BUFFER_FLOATS / 2;
}

static void tile_across(const meg_rows *rows, bool in_parts, meg_plan *plan) {
    const int64_t room = room_of(rows),
                  fitting = (room / rows->length - MEG_TILE_LINE) & -MEG_TILE_LINE;
    const int64_t wanted =
        meg_min(MEG_SOFTMAX_BAND, (rows->count + MEG_TILE_LINE - 1) & -MEG_TILE_LINE);
    plan->param[ACROSS] = true;
    plan->variant = VARIANT_ACROSS | VARIANT_STAGED;
    if (!in_parts && fitting >= meg_min(MIN_WIDTH, wanted)) {
        const int64_t best = meg_rows_contiguous(rows)
                                 ? meg_max(128, TILE_FLOATS / rows->length & -MEG_TILE_LINE)
                                 : MAX_WIDTH;
        plan->param[HEIGHT] = meg_min(fitting, best);
        plan->param[LENGTH] = rows->length;
    } else {
        plan->param[HEIGHT] = wanted;
        plan->param[LENGTH] = meg_power_of_two_within(room / meg_tile_pitch(wanted));
    }
}

static void tile_along(const meg_rows *rows, bool in_parts, meg_plan *plan) {
    if (rows->operand[0].dtype == MEG_DTYPE_F32 && meg_rows_contiguous(rows)) {
        const bool backward = rows->operands == 3;
        plan->param[HEIGHT] = rows->count;
        plan->param[LENGTH] = backward ? BACKWARD_LENGTH : rows->length;
        return;
    }
    plan->variant = VARIANT_STAGED;
    const int64_t pitch = meg_tile_pitch(meg_min(rows->length, MEG_SOFTMAX_BUFFER_FLOATS));
    const bool whole = !in_parts && pitch <= room_of(rows);
    plan->param[HEIGHT] = whole ? meg_max(1, TILE_FLOATS / pitch) : 1;
    plan->param[LENGTH] = whole ? rows->length : 2048;
}

/* Tasks take whole multiples of this many rows. */
static int64_t share_unit(const meg_rows *rows, const meg_plan *plan) {
    if (!plan->param[ACROSS]) return 1;
    return plan->param[LENGTH] < rows->length ? SHARED_WIDTH : MEG_TILE_LINE;
}

static void plan_whole_rows(const meg_handle *handle, const meg_rows *rows, bool across,
                            meg_plan *plan) {
    (across ? tile_across : tile_along)(rows, false, plan);
    int64_t tasks = meg_cpu_tasks(handle, rows->count * rows->length, TASK_ELEMENTS);
    if (tasks > 1) tasks = meg_min(tasks, meg_ceil_div(rows->count, share_unit(rows, plan)));
    plan->param[TASKS] = tasks;
    plan->param[BAND] = across ? plan->param[HEIGHT] : 1;
    if (plan->param[LENGTH] < rows->length) plan->variant |= VARIANT_PARTS;
    if (tasks > 1) plan->variant |= VARIANT_THREADS;
}

meg_fit meg_softmax_plan_rows(const meg_handle *handle, const meg_problem *problem,
                              meg_plan *plan) {
    if (is_f64(problem)) return MEG_FIT_NONE;
    plan_whole_rows(handle, &problem->rows, false, plan);
    return MEG_FIT_BEST;
}

meg_fit meg_softmax_plan_columns(const meg_handle *handle, const meg_problem *problem,
                                 meg_plan *plan) {
    if (is_f64(problem)) return MEG_FIT_NONE;
    plan_whole_rows(handle, &problem->rows, true, plan);
    return prefers_across(handle, &problem->rows) ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

/* Compares the elements that the busiest task gets, counting each extra parallel loop as some. */
static bool split_is_faster(const meg_handle *handle, const meg_rows *rows, const meg_plan *split) {
    meg_plan whole = {0};
    plan_whole_rows(handle, rows, split->param[ACROSS], &whole);
    const int64_t unit = share_unit(rows, &whole);
    const int64_t busiest =
        meg_ceil_div(meg_ceil_div(rows->count, unit), whole.param[TASKS]) * unit;
    const int64_t even = rows->count * rows->length / split->param[TASKS];
    const int64_t loops = 3 * meg_ceil_div(rows->count, split->param[BAND]) - 1;
    return meg_min(busiest, rows->count) * rows->length - even > even / 4 + loops * LOOP_ELEMENTS;
}

meg_fit meg_softmax_plan_split(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (is_f64(problem) || handle->threads == 1 || rows->length <= MEG_TILE_LINE)
        return MEG_FIT_NONE;
    const bool across = prefers_across(handle, rows);
    (across ? tile_across : tile_along)(rows, true, plan);
    int64_t band = meg_min(rows->count, MEG_SOFTMAX_BAND);
    if (!across)
        band = meg_min(
            band, meg_ceil_div((int64_t)handle->threads * BAND_ELEMENTS_PER_TASK, rows->length));
    const int64_t tasks = meg_max(2, meg_cpu_tasks(handle, band * rows->length, SPLIT_ELEMENTS));
    const int64_t piece = meg_power_of_two_within(
        meg_max(MEG_TILE_LINE, 2 * (rows->length / (tasks * PIECES_PER_TASK))));
    const int64_t pieces = meg_ceil_div(rows->length, piece);
    plan->param[TASKS] = meg_min(tasks, pieces);
    plan->param[BAND] = band;
    plan->param[PIECE] = piece;
    const uint64_t width = (uint64_t)meg_tile_pitch(band);
    if (problem->op == MEG_OP_SOFTMAX) {
        plan->offset[0] = meg_plan_reserve(plan, (uint64_t)tasks * width, sizeof(float));
        plan->offset[1] = meg_plan_reserve(plan, (uint64_t)tasks * width, sizeof(meg_total));
    } else {
        plan->offset[0] = meg_plan_reserve(plan, (uint64_t)pieces * width, sizeof(float));
    }
    return split_is_faster(handle, rows, plan) ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

meg_softmax_job meg_softmax_job_of(const meg_handle *handle, const meg_problem *problem,
                                   const meg_plan *plan) {
    const meg_cpu_kernels *kernels = meg_cpu_kernels_of(handle);
    const int64_t *param = plan->param;
    return (meg_softmax_job){
        .problem = problem,
        .kernels = kernels,
        .tiling = {&problem->rows, kernels->softmax->move, param[ACROSS], param[HEIGHT],
                   param[LENGTH]},
        .tasks = (int)param[TASKS],
        .unit = share_unit(&problem->rows, plan),
        .band = param[BAND],
        .piece = param[PIECE],
        .pieces = param[PIECE] ? meg_ceil_div(problem->rows.length, param[PIECE]) : 0};
}

meg_tile meg_softmax_share(const meg_softmax_job *job, int task) {
    const meg_rows *rows = &job->problem->rows;
    if (job->tasks == 1) return (meg_tile){0, rows->count, 0, rows->length};
    const int64_t units = meg_ceil_div(rows->count, job->unit);
    const int64_t first = meg_cpu_share(units, job->tasks, task) * job->unit;
    const int64_t last = meg_cpu_share(units, job->tasks, task + 1) * job->unit;
    return (meg_tile){first, meg_min(last, rows->count) - first, 0, rows->length};
}
