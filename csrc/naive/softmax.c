/* Softmax and its gradient, as their definitions read. */
#include "naive/naive.h"

static double load(const meg_rows *rows, int operand, int64_t row, int64_t i) {
    return meg_load_float(rows->operand[operand].dtype, meg_element(rows, operand, row, i));
}

static void store(const meg_rows *rows, int operand, int64_t row, int64_t i, double value) {
    meg_store_float(rows->operand[operand].dtype, meg_element(rows, operand, row, i), value);
}

/* The contract rounds the scaled input to f32 for every type but f64. */
static double scaled(const meg_problem *problem, int64_t row, int64_t i) {
    const double z = problem->softmax.scale * load(&problem->rows, 0, row, i);
    return problem->rows.operand[0].dtype == MEG_DTYPE_F64 ? z : (float)z;
}

static meg_status forward(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                          char *workspace) {
    const meg_rows *rows = &problem->rows;
    for (int64_t row = 0; row < rows->count; row++) {
        double max = -INFINITY, total = 0;
        for (int64_t i = 0; i < rows->length; i++)
            max = fmax(max, scaled(problem, row, i));
        for (int64_t i = 0; i < rows->length; i++)
            total += exp(scaled(problem, row, i) - max);
        const double log_total = log(total);
        for (int64_t i = 0; i < rows->length; i++) {
            const double d = scaled(problem, row, i) - max;
            store(rows, 1, row, i, problem->softmax.log ? d - log_total : exp(d) / total);
        }
    }
    return MEG_OK;
}

static meg_status backward(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    const meg_rows *rows = &problem->rows;
    const bool is_log = problem->softmax.log;
    for (int64_t row = 0; row < rows->count; row++) {
        double sum = 0;
        for (int64_t i = 0; i < rows->length; i++)
            sum += (is_log ? 1 : load(rows, 0, row, i)) * load(rows, 1, row, i);
        for (int64_t i = 0; i < rows->length; i++) {
            const double y = load(rows, 0, row, i), dy = load(rows, 1, row, i);
            const double dz = is_log ? dy - exp(y) * sum : y * (dy - sum);
            store(rows, 2, row, i, dz * problem->softmax.scale);
        }
    }
    return MEG_OK;
}

const meg_tier meg_naive_softmax = {"loops", meg_naive_plan, forward};
const meg_tier meg_naive_softmax_backward = {"loops", meg_naive_plan, backward};
