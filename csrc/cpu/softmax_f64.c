/* Softmax and its gradient in f64, for any layout: scalar steps, with whole rows on each thread. */
#include "cpu/softmax.h"
#include "math/sum.h"

/* About 10 µs of calls to exp. */
enum { TASK_ELEMENTS = 2048 };

typedef struct job {
    const meg_problem *problem;
    void (*compute)(const meg_problem *problem, int64_t row);
    int tasks;
} job;

static double *row_of(const meg_rows *rows, int operand, int64_t row) {
    return (double *)rows->operand[operand].data + meg_row_offset(rows, operand, row);
}

static void forward(const meg_problem *problem, int64_t row) {
    const meg_rows *rows = &problem->rows;
    const int64_t x_step = rows->operand[0].step, y_step = rows->operand[1].step;
    const double *x = row_of(rows, 0, row), scale = problem->softmax.scale;
    const bool is_log = problem->softmax.log;
    double *y = row_of(rows, 1, row), max = -INFINITY;
    for (int64_t i = 0; i < rows->length; i++) {
        const double z = scale * x[i * x_step];
        max = z > max ? z : max;
    }
    meg_sum_f64 sum;
    sum.count = 0;
    for (int64_t i = 0; i < rows->length; i++) {
        const double d = scale * x[i * x_step] - max, weight = exp(d);
        meg_sum_f64_add(&sum, weight);
        y[i * y_step] = is_log ? d : weight;
    }
    const double total = meg_sum_f64_result(&sum), log_total = is_log ? log(total) : 0;
    for (int64_t i = 0; i < rows->length; i++)
        y[i * y_step] = is_log ? y[i * y_step] - log_total : y[i * y_step] / total;
}

static void backward(const meg_problem *problem, int64_t row) {
    const meg_rows *rows = &problem->rows;
    const int64_t y_step = rows->operand[0].step, dy_step = rows->operand[1].step;
    const double *y = row_of(rows, 0, row), *dy = row_of(rows, 1, row);
    const bool is_log = problem->softmax.log;
    double *dx = row_of(rows, 2, row);
    meg_sum_f64 terms;
    terms.count = 0;
    for (int64_t i = 0; i < rows->length; i++)
        meg_sum_f64_add(&terms, is_log ? dy[i * dy_step] : y[i * y_step] * dy[i * dy_step]);
    const double sum = meg_sum_f64_result(&terms);
    for (int64_t i = 0; i < rows->length; i++) {
        const double y_i = y[i * y_step], dy_i = dy[i * dy_step];
        const double dz = is_log ? fma(-exp(y_i), sum, dy_i) : y_i * (dy_i - sum);
        dx[i * rows->operand[2].step] = dz * problem->softmax.scale;
    }
}

static meg_fit plan_rows(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (rows->operand[0].dtype != MEG_DTYPE_F64) return MEG_FIT_NONE;
    plan->param[0] =
        meg_min(rows->count, meg_cpu_tasks(handle, rows->count * rows->length, TASK_ELEMENTS));
    plan->variant = plan->param[0] > 1;
    return MEG_FIT_BEST;
}

static void run_share(void *argument, int32_t task) {
    const job *j = argument;
    const int64_t count = j->problem->rows.count, last = meg_cpu_share(count, j->tasks, task + 1);
    for (int64_t row = meg_cpu_share(count, j->tasks, task); row < last; row++)
        j->compute(j->problem, row);
}

static meg_status run_rows(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    job j = {problem, problem->op == MEG_OP_SOFTMAX ? forward : backward, (int)plan->param[0]};
    meg_cpu_parallel(handle, j.tasks, run_share, &j);
    return MEG_OK;
}

const meg_tier meg_cpu_softmax_f64 = {"f64", plan_rows, run_rows};
