/* Elemwise on the CPU. Kernels take dense arrays, which the tiers provide:
 *
 *   direct  runs that are long and dense in every operand are used where they lie
 *   staged  any layout, a chunk at a time. An operand that is not dense over a chunk, or is f16 or
 *           bf16, passes through a buffer in the first-level cache; one that has not moved since
 * the last chunk, like a scalar or a bias, is not fetched again. Short inner dimensions are taken
 * together, so that vectors stay full.
 */
#include "cpu/elemwise.h"

#include "cpu/walk.h"

enum {
    CHUNK_BYTES = 4096,
    MAX_LINES = 256,
    SHORT_RUN = 64,
    MAX_CELL = 256,
    FEW_POINTS = 16,
    CHEAP_GRAIN = 16384,
    COSTLY_GRAIN = 4096,
};

enum { TASKS, RANK };                                  /* parameters */
enum { THREADS = 1, CELLS = 2, HALVES = 4, ROWS = 8 }; /* the bits of a variant */

enum { OPERANDS = MEG_MAX_GRID_OPERANDS };

static bool is_half(meg_dtype dtype) { return dtype == MEG_DTYPE_F16 || dtype == MEG_DTYPE_BF16; }

/* Whether f16 or bf16 operands are widened for an f32 kernel. */
static bool widens(const meg_handle *handle, const meg_problem *problem) {
    const meg_dtype dtype = problem->grid.operand[0].dtype;
    return is_half(dtype) &&
           !meg_cpu_kernels_of(handle)->elemwise->apply[problem->elemwise.mode][dtype];
}

static meg_elemwise_fn kernel_of(const meg_handle *handle, const meg_problem *problem) {
    const meg_elemwise_kernels *kernels = meg_cpu_kernels_of(handle)->elemwise;
    const meg_elemwise_mode mode = problem->elemwise.mode;
    if (mode == MEG_ELEMWISE_WHERE)
        return kernels->where[meg_size_of(problem->grid.operand[1].dtype)];
    const meg_dtype dtype = problem->grid.operand[0].dtype;
    if (kernels->apply[mode][dtype]) return kernels->apply[mode][dtype];
    return kernels
        ->apply[mode][is_half(dtype) ? MEG_DTYPE_F32 : dtype - MEG_DTYPE_I8 + MEG_DTYPE_U8];
}

/* Whether arithmetic, and not memory, sets a mode's speed. */
static bool is_costly(meg_elemwise_mode mode) {
    const uint64_t costly = MEG_MODE_BIT(EXP) | MEG_MODE_BIT(LOG) | MEG_MODE_BIT(TANH) |
                            MEG_MODE_BIT(SIGMOID) | MEG_MODE_BIT(SILU) | MEG_MODE_BIT(GELU) |
                            MEG_MODE_BIT(ERF) | MEG_MODE_BIT(EXPM1) | MEG_MODE_BIT(LOG1P) |
                            MEG_MODE_BIT(SIN) | MEG_MODE_BIT(COS) | MEG_MODE_BIT(FLOOR_DIV) |
                            MEG_MODE_BIT(MOD) | MEG_MODE_BIT(LOG_SUM_EXP) | MEG_MODE_BIT(POW) |
                            MEG_MODE_BIT(ATAN2) | MEG_MODE_BIT(SILU_GRAD) | MEG_MODE_BIT(GELU_GRAD);
    return costly >> mode & 1;
}

static void plan_tasks(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    plan->param[TASKS] =
        meg_cpu_tasks(handle, problem->grid.count,
                      is_costly(problem->elemwise.mode) ? COSTLY_GRAIN : CHEAP_GRAIN);
    if (plan->param[TASKS] > 1) plan->variant |= THREADS;
}

/* ---- Direct ---- */

static meg_fit plan_direct(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    const int last = grid->rank - 1;
    if (widens(handle, problem)) return MEG_FIT_NONE;
    for (int i = 0; i < grid->operands; i++)
        if (grid->operand[i].stride[last] != 1) return MEG_FIT_NONE;
    plan->variant = last > 0 ? ROWS : 0;
    plan_tasks(handle, problem, plan);
    return last == 0 || grid->extent[last] >= SHORT_RUN || grid->count <= FEW_POINTS ? MEG_FIT_BEST
                                                                                     : MEG_FIT_ABLE;
}

typedef struct direct_job {
    meg_elemwise_fn kernel;
    int inputs;
} direct_job;

static void apply(meg_elemwise_fn kernel, int inputs, char *const *data, int64_t count) {
    kernel(data[inputs], data[0], data[inputs > 1], data[inputs - 1], count);
}

static void visit_direct(const void *context, const meg_runs *runs) {
    const direct_job *job = context;
    char *data[OPERANDS] = {0};
    for (int64_t row = 0; row < runs->rows; row++) {
        for (int i = 0; i <= job->inputs; i++)
            data[i] = runs->data[i] + row * runs->pitch[i];
        apply(job->kernel, job->inputs, data, runs->length);
    }
}

static meg_status run_direct(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    const meg_grid *grid = &problem->grid;
    const direct_job job = {kernel_of(handle, problem), grid->operands - 1};
    if (plan->variant & (ROWS | THREADS)) {
        meg_walk(handle, grid, grid->rank, (int)plan->param[TASKS], visit_direct, &job);
    } else {
        const meg_grid_operand *operand = grid->operand;
        job.kernel(operand[job.inputs].data, operand[0].data, operand[job.inputs > 1].data,
                   operand[job.inputs - 1].data, grid->count);
    }
    return MEG_OK;
}

/* ---- Staged ---- */

/* The walk covers the first RANK dimensions. Each of its points stands for a cell, which is the
 * rest of them, and a chunk is a run of cells. */
static meg_fit plan_staged(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    int rank = grid->rank;
    for (int64_t cell = 1; rank > 1 && grid->extent[rank - 1] <= MAX_CELL / cell; rank--)
        cell *= grid->extent[rank - 1];
    plan->param[RANK] = rank;
    plan->variant = (rank < grid->rank ? CELLS : 0) | (widens(handle, problem) ? HALVES : 0);
    plan_tasks(handle, problem, plan);
    return MEG_FIT_BEST;
}

/* An operand's layout in any chunk. */
typedef struct layout {
    meg_dtype dtype;
    int size;
    bool dense, widened;
    int64_t step;              /* along a line, in bytes */
    int64_t offset[MAX_LINES]; /* of each line, unless dense */
} layout;

typedef struct staged_job {
    const meg_elemwise_kernels *kernels;
    meg_elemwise_fn kernel;
    int inputs;
    int64_t chunk, cell;  /* the cells in a whole chunk, and the elements in a cell */
    int64_t lines, width; /* of a cell. With cells of one element, a chunk is one line. */
    layout operand[OPERANDS];
} staged_job;

typedef struct buffer {
    _Alignas(64) char bytes[CHUNK_BYTES + MEG_GATHER_SLACK];
} buffer;

static void describe(const staged_job *job, const meg_grid *grid, int rank, int index,
                     layout *out) {
    const int64_t *stride = grid->operand[index].stride;
    const int last = grid->rank - 1;
    out->step = stride[last] * out->size;
    out->dense = true;
    for (int64_t d = last, run = 1; d >= rank - 1; run *= grid->extent[d--])
        out->dense &= stride[d] == run;
    out->offset[0] = 0;
    if (out->dense) return;
    /* Each further dimension repeats the offsets so far. */
    for (int64_t d = last - 1, known = 1; d >= rank - 1; d--) {
        const int64_t total = known * (d >= rank ? grid->extent[d] : job->chunk);
        const int64_t distance = stride[d] * out->size;
        for (int64_t l = known; l < total; l++)
            out->offset[l] = out->offset[l - known] + distance;
        known = total;
    }
}

static meg_lines lines_of(const staged_job *job, const layout *operand, char *data, int64_t cells) {
    const bool one_line = job->cell == 1;
    return (meg_lines){data,
                       operand->offset,
                       one_line ? 1 : cells * job->lines,
                       one_line ? cells : job->width,
                       operand->step,
                       operand->size};
}

static void convert(const staged_job *job, const layout *operand, bool write, char *halves,
                    buffer *floats, int64_t cells) {
    const meg_span span = {halves, operand->dtype, 1, 0, cells * job->cell, 1};
    job->kernels->move->copy[write](&span, (float *)floats->bytes, 0);
}

static void fetch(const staged_job *job, const layout *operand, char *data, int64_t cells,
                  buffer *to, buffer *spare) {
    if (!operand->dense) {
        const meg_lines lines = lines_of(job, operand, data, cells);
        data = operand->widened ? spare->bytes : to->bytes;
        job->kernels->gather(&lines, data);
    }
    if (operand->widened) convert(job, operand, false, data, to, cells);
}

static void deliver(const staged_job *job, const layout *operand, char *data, int64_t cells,
                    buffer *from, buffer *spare) {
    if (operand->widened)
        convert(job, operand, true, operand->dense ? data : spare->bytes, from, cells);
    if (!operand->dense) {
        const meg_lines lines = lines_of(job, operand, data, cells);
        job->kernels->scatter(&lines, operand->widened ? spare->bytes : from->bytes);
    }
}

static void visit_staged(const void *context, const meg_runs *runs) {
    const staged_job *job = context;
    const int out = job->inputs;
    buffer staged[OPERANDS], spare;
    struct {
        const char *data;
        int64_t cells;
    } held[OPERANDS] = {0};
    for (int64_t row = 0; row < runs->rows; row++) {
        for (int64_t start = 0; start < runs->length; start += job->chunk) {
            const int64_t cells = meg_min(job->chunk, runs->length - start);
            char *data = NULL, *dense[OPERANDS] = {0};
            for (int i = 0; i <= out; i++) {
                const layout *operand = &job->operand[i];
                const bool in_place = operand->dense && !operand->widened;
                data = runs->data[i] + row * runs->pitch[i] + start * runs->step[i];
                dense[i] = in_place ? data : staged[i].bytes;
                if (in_place || i == out || (held[i].data == data && held[i].cells >= cells))
                    continue;
                fetch(job, operand, data, cells, &staged[i], &spare);
                held[i].data = data;
                held[i].cells = cells;
            }
            apply(job->kernel, job->inputs, dense, cells * job->cell);
            deliver(job, &job->operand[out], data, cells, &staged[out], &spare);
        }
    }
}

static meg_status run_staged(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    const meg_grid *grid = &problem->grid;
    const int rank = (int)plan->param[RANK];
    staged_job job;
    job.kernels = meg_cpu_kernels_of(handle)->elemwise;
    job.kernel = kernel_of(handle, problem);
    job.inputs = grid->operands - 1;
    job.width = rank < grid->rank ? grid->extent[grid->rank - 1] : 1;
    job.lines = 1;
    for (int d = rank; d < grid->rank - 1; d++)
        job.lines *= grid->extent[d];
    job.cell = job.lines * job.width;
    int widest = plan->variant & HALVES ? sizeof(float) : 1;
    for (int i = 0; i < grid->operands; i++) {
        layout *operand = &job.operand[i];
        operand->dtype = grid->operand[i].dtype;
        operand->size = meg_size_of(operand->dtype);
        operand->widened = (plan->variant & HALVES) && is_half(operand->dtype);
        widest = (int)meg_max(widest, operand->size);
    }
    job.chunk = meg_min(CHUNK_BYTES / (widest * job.cell), grid->extent[rank - 1]);
    if (job.cell > 1) job.chunk = meg_min(job.chunk, MAX_LINES / job.lines);
    for (int i = 0; i < grid->operands; i++)
        describe(&job, grid, rank, i, &job.operand[i]);
    meg_walk(handle, grid, rank, (int)plan->param[TASKS], visit_staged, &job);
    return MEG_OK;
}

static const meg_tier direct = {"direct", plan_direct, run_direct};
static const meg_tier staged = {"staged", plan_staged, run_staged};

const meg_tier *const meg_cpu_elemwise_tiers[] = {&direct, &staged, NULL};
