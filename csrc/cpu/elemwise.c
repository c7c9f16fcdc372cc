/* Elemwise on the CPU. Kernels take dense arrays, which the tiers provide:
 *
 *   direct  runs that are long and dense in every operand are used where they lie
 *   staged  any layout, a chunk at a time. An operand that is not dense over a chunk, or is f16 or
 *           bf16, passes through a buffer in the first-level cache; one that has not moved
 *           since the last chunk, like a scalar or a bias, is not fetched again. Short
 *           inner dimensions are taken together, so that vectors stay full.
 */
#include "cpu/elemwise.h"

#include "cpu/copy.h"

/* Thresholds, in elements unless they say otherwise. Times are for f32 on Sapphire Rapids. */
enum {
    /* Five buffers leave half of a 48 KiB first-level cache to the operands. */
    CHUNK_BYTES = 4096,
    /* Adding a bias takes 0.18 ns an element both in direct runs of 64 and in staged ones of 63. */
    SHORT_RUN = 64,
    /* Staging costs a call 50 ns, as much as a few direct runs. */
    FEW_POINTS = 16,
    /* A chunk of f32 then holds at least four cells. A column broadcast over runs of 64 takes
     * 0.38 ns an element run by run, and 0.25 ns in cells. */
    MAX_CELL = 256,
    /* The least for a thread: about 3 µs of add, or of gelu. Two threads then just break even. */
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
    meg_assume(last >= 0);
    if (widens(handle, problem)) return MEG_FIT_NONE;
    for (int i = 0; i < grid->operands; i++)
        if (grid->operand[i].stride[last] != 1) return MEG_FIT_NONE;
    plan->variant = last > 0 ? ROWS : 0;
    plan_tasks(handle, problem, plan);
    const bool short_runs = last > 0 && grid->extent[last] < SHORT_RUN;
    return short_runs && grid->count > FEW_POINTS ? MEG_FIT_ABLE : MEG_FIT_BEST;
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
    meg_assume(job->inputs > 0);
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
    for (int64_t cell = grid->extent[rank - 1]; rank > 1 && cell <= MAX_CELL; rank--)
        cell *= grid->extent[rank - 2];
    plan->param[RANK] = rank;
    plan->variant = (rank < grid->rank ? CELLS : 0) | (widens(handle, problem) ? HALVES : 0);
    plan_tasks(handle, problem, plan);
    return MEG_FIT_BEST;
}

/* A dimension of a chunk, with its distances in bytes. */
typedef struct axis {
    int64_t extent, in_tensor, in_buffer;
    bool counts_cells; /* the last chunk of a run has fewer */
} axis;

/* An operand's layout in any chunk. */
typedef struct layout {
    meg_dtype dtype;
    int size;
    bool dense, widened;
    /* Unless it is dense: how to copy it. A kernel takes the first two axes. */
    bool spreads;
    int axes;
    axis axis[MEG_MAX_RANK];
} layout;

typedef struct staged_job {
    const meg_cpu_kernels *kernels;
    meg_elemwise_fn kernel;
    int inputs;
    int64_t chunk, cell; /* the cells in a whole chunk, and the elements in a cell */
    layout operand[OPERANDS];
} staged_job;

typedef struct buffer {
    _Alignas(64) char bytes[CHUNK_BYTES + MEG_SPREAD_SLACK];
} buffer;

static void describe(const staged_job *job, const meg_grid *grid, int rank, int index,
                     layout *out) {
    const int64_t *stride = grid->operand[index].stride;
    const int last = grid->rank - 1;
    out->dense = true;
    for (int64_t d = last, run = 1; d >= rank - 1; run *= grid->extent[d--])
        out->dense &= stride[d] == run;
    if (out->dense) return;
    /* Spreading must follow the buffer's order. Otherwise the longest axes go first, after a line
     * that can be moved in vectors. */
    out->spreads = stride[last] == 0;
    const int fixed = out->spreads
                          ? MEG_MAX_RANK
                          : stride[last] == 1 && grid->extent[last] * out->size >= COPY_PIECE;
    out->axes = 0;
    out->axis[1] = (axis){.extent = 1};
    for (int64_t d = last, run = out->size; d >= rank - 1; run *= grid->extent[d--]) {
        const axis next = {d < rank ? job->chunk : grid->extent[d], stride[d] * out->size, run,
                           d < rank};
        int at = out->axes++;
        for (; at > fixed && out->axis[at - 1].extent < next.extent; at--)
            out->axis[at] = out->axis[at - 1];
        out->axis[at] = next;
    }
}

static int64_t extent_of(const axis *a, int64_t cells) {
    return a->counts_cells ? cells : a->extent;
}

/* Copies the first `axes` axes of a chunk to a buffer, or back. */
static void copy_chunk(const staged_job *job, const layout *operand, bool write, int axes,
                       char *tensor, char *staged, int64_t cells) {
    if (axes > 2) {
        const axis *outer = &operand->axis[axes - 1];
        for (int64_t i = 0; i < extent_of(outer, cells); i++)
            copy_chunk(job, operand, write, axes - 1, tensor + i * outer->in_tensor,
                       staged + i * outer->in_buffer, cells);
        return;
    }
    const axis *along = &operand->axis[0], *across = &operand->axis[1];
    meg_runs runs;
    runs.length = extent_of(along, cells);
    runs.rows = extent_of(across, cells);
    runs.data[write] = tensor;
    runs.step[write] = along->in_tensor;
    runs.pitch[write] = across->in_tensor;
    runs.data[!write] = staged;
    runs.step[!write] = along->in_buffer;
    runs.pitch[!write] = across->in_buffer;
    (operand->spreads ? job->kernels->elemwise->spread : job->kernels->copy->move)(&runs,
                                                                                   operand->size);
}

static void convert(const staged_job *job, const layout *operand, bool write, char *halves,
                    buffer *floats, int64_t cells) {
    const meg_span span = {halves, operand->dtype, 1, 0, cells * job->cell, 1};
    job->kernels->elemwise->move->copy[write](&span, (float *)floats->bytes, 0);
}

static void fetch(const staged_job *job, const layout *operand, char *data, int64_t cells,
                  buffer *to, buffer *spare) {
    if (!operand->dense) {
        char *staged = operand->widened ? spare->bytes : to->bytes;
        copy_chunk(job, operand, false, operand->axes, data, staged, cells);
        data = staged;
    }
    if (operand->widened) convert(job, operand, false, data, to, cells);
}

static void deliver(const staged_job *job, const layout *operand, char *data, int64_t cells,
                    buffer *from, buffer *spare) {
    if (operand->widened)
        convert(job, operand, true, operand->dense ? data : spare->bytes, from, cells);
    if (!operand->dense)
        copy_chunk(job, operand, true, operand->axes, data,
                   operand->widened ? spare->bytes : from->bytes, cells);
}

static void visit_staged(const void *context, const meg_runs *runs) {
    const staged_job *job = context;
    const int out = job->inputs;
    meg_assume(out > 0);
    buffer staged[OPERANDS], spare;
    struct {
        const char *data;
        int64_t cells;
    } held[OPERANDS] = {0};
    for (int64_t row = 0; row < runs->rows; row++) {
        for (int64_t start = 0; start < runs->length; start += job->chunk) {
            const int64_t cells = meg_min(job->chunk, runs->length - start);
            meg_assume(cells > 0);
            char *data = NULL, *dense[OPERANDS] = {0};
            for (int i = 0; i <= out; i++) {
                const layout *operand = &job->operand[i];
                const bool in_place = operand->dense && !operand->widened;
                data = runs->data[i] + row * runs->pitch[i] + start * runs->step[i];
                dense[i] = in_place ? data : staged[i].bytes;
                if (in_place || i == out || (held[i].cells >= cells && held[i].data == data))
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
    job.kernels = meg_cpu_kernels_of(handle);
    job.kernel = kernel_of(handle, problem);
    job.inputs = grid->operands - 1;
    job.cell = 1;
    for (int d = rank; d < grid->rank; d++)
        job.cell *= grid->extent[d];
    int widest = plan->variant & HALVES ? sizeof(float) : 1;
    for (int i = 0; i < grid->operands; i++) {
        layout *operand = &job.operand[i];
        operand->dtype = grid->operand[i].dtype;
        operand->size = meg_size_of(operand->dtype);
        operand->widened = (plan->variant & HALVES) && is_half(operand->dtype);
        widest = (int)meg_max(widest, operand->size);
    }
    job.chunk = meg_min(CHUNK_BYTES / (uint32_t)(widest * job.cell), grid->extent[rank - 1]);
    for (int i = 0; i < grid->operands; i++)
        describe(&job, grid, rank, i, &job.operand[i]);
    meg_walk(handle, grid, rank, (int)plan->param[TASKS], visit_staged, &job);
    return MEG_OK;
}

static const meg_tier direct = {"direct", plan_direct, run_direct};
static const meg_tier staged = {"staged", plan_staged, run_staged};

const meg_tier *const meg_cpu_elemwise_tiers[] = {&direct, &staged, NULL};
