/* How softmax, its gradient and cross-entropy are cut into chunks and shared among threads, for
 * f32, f16 and bf16.
 *
 *   rows     vectors along rows
 *   thin     no staging, for softmax with no mask on a short inner axis
 *   slabs    no staging, for softmax with no mask on a narrow inner dimension, for its gradient on
 *            any, and for both on long 16-bit rows
 *   panels   no staging, for softmax with no mask on a long inner dimension in f32
 *   columns  vectors across staged rows: other inner axes, and most short rows, transposed
 *   split    a few long rows, of which each task takes a part
 */
#include "cpu/softmax.h"

#include <stdlib.h>

/* Measured in f32 with AVX-512 on a Sapphire Rapids Xeon with 16 virtual cores. */
enum {
    /* Rows up to this long are transposed. At 33 that takes 0.64 ns an element against 0.80, and at
     * 48, 0.51 against 0.42. The gradient's times meet at 16. */
    SHORT_LENGTH = 44,
    SHORT_BACKWARD_LENGTH = 15,
    /* Fewer short rows are not, as they do not fill a vector: 8 x 10 takes 510 ns transposed, and
     * 7 x 10 takes 300 along rows. */
    FEW_ROWS = 16,
    /* A chunk of transposed rows. 262144 x 8 takes 1.38 ms, and 2.5 ms with a quarter of this. */
    TRANSPOSED_FLOATS = 2048,
    /* A chunk of staged rows. 4096 x 1024 in bf16 takes 2.3 ms: 3.2 with half, and 2.4 with twice.
     */
    STAGED_FLOATS = 4096,
    /* A chunk of f32 rows that are masked, or of cross-entropy's. */
    PREVIEWED_FLOATS = 4096,
    /* A staged row that fits no buffer is taken in parts of this length, a power of two. */
    PART_LENGTH = 2048,
    /* The gradient keeps five rows in the cache, so it takes longer ones in parts, a power of two:
     * 100 x 128256 takes 19 ms so, and 23 ms whole. */
    BACKWARD_LENGTH = 65536,

    /* The fewest rows side by side on an inner axis: in lines of 16, memory takes half as long
       again. */
    MIN_WIDTH = 64,
    /* A panel. 8 x 21 x 4096 takes 0.28 ms: 0.31 with half, and 0.34 with twice. */
    PANEL_WIDTH = 128,
    /* The shortest inner dimension for panels, which are 8% faster than staging there. */
    PANEL_RUN = 128,
    /* A task with this much output, most of its second-level cache, streams it: 450 x 1024 then
     * takes 132 µs against 164. Rows that are not long gain nothing. */
    STREAM_ELEMENTS = 3 << 17,

    /* The narrowest thin slab: 5 x 6 takes 1.0 ns an element against 1.3 staged, and 5 x 4 as long.
     */
    THIN_WIDTH = 6,
    /* From this width, f32 takes panels: 21 x 4096 then takes 0.41 ns an element against 0.50, and
       21 x 300 would take 0.78 against 0.57. */
    THIN_F32_WIDTH = 1024,
    /* The least elements in a slab of softmax: 100 x 2 takes 1.2 ns an element against 1.7 staged.
     */
    SLAB_ELEMENTS = 120,
    /* And of its gradient. On Skylake, 3 x 4 takes 7.5 ns an element against 4.0 staged, and 8 x 4
     * takes 3.2 against 4.2. */
    SLAB_BACKWARD_ELEMENTS = 32,
    /* The shortest 16-bit row that the gradient takes as a slab. */
    SLAB_BACKWARD_LENGTH = 129,
    /* The gradient's panels have about this many elements, which stay in the second-level cache. */
    SLAB_PANEL_ELEMENTS = 1 << 16,
    SLAB_PANEL_WIDTH = 512,

    /* A task's buffer in the workspace stays in the second-level cache, and all of them together
     * under 2% of the input. */
    WORKSPACE_FLOATS = 1 << 18,
    WORKSPACE_SHARE = 52,

    /* The least work for a task. Two tasks take 5.0 µs for twice this, against 6.4 for one. */
    TASK_ELEMENTS = 8192,
    /* What a parallel loop costs for each of its tasks: 1 x 32768 is faster split (7.8 µs against
     * 16), and 4 x 32768 is not (23 against 16). */
    LOOP_ELEMENTS = 1024,
    /* A task's part of a band stays in the second-level cache from one pass to the next. */
    BAND_ELEMENTS_PER_TASK = 1 << 17,
    /* About how many pieces a task gets, so that shares differ by little. */
    PIECES_PER_TASK = 16,
};

_Static_assert(STAGED_FLOATS / MEG_CHUNK_LINE <= MEG_SOFTMAX_BAND &&
                   PREVIEWED_FLOATS / MEG_CHUNK_LINE <= MEG_SOFTMAX_BAND,
               "a chunk's rows fit a band");

enum { HEIGHT, LENGTH, TASKS, BAND, PIECE, BUFFER }; /* parameters */
enum { BUFFERS, PARTIAL_FLOATS, PARTIAL_TOTALS };    /* offsets */
/* The bits of any variant but MEG_SOFTMAX_ONE_BLOCK. */
enum {
    ACROSS = 2,
    STAGED = 4,
    PARTS = 8,
    THREADS = 16,
    IN_WORKSPACE = 32,
    STREAM = 64,
    LONG = 128,
    PREVIEWED = 256,
    PANELS = 512,
    PACKED = 1024,
    UNCACHED = 2048
};

static bool is_forward(const meg_rows *rows) { return rows->operands == 2; }

/* Cross-entropy may have no second operand. */
static bool is_f32(const meg_rows *rows) {
    const meg_dtype second = rows->operand[1].dtype;
    return rows->operand[0].dtype == MEG_DTYPE_F32 && (second == MEG_DTYPE_F32 || !second);
}

static bool is_previewed(const meg_problem *problem) {
    return problem->op == MEG_OP_CROSS_ENTROPY || meg_softmax_is_masked(problem);
}

static bool has_gaps(const meg_problem *problem) {
    return problem->op == MEG_OP_CROSS_ENTROPY && problem->cross_entropy.smoothing != 0;
}

static int64_t elements_of(const meg_rows *rows) { return rows->count * rows->length; }

static bool prefers_across(const meg_rows *rows) {
    if (rows->count < 4) return false;
    if (rows->length <= (is_forward(rows) ? SHORT_LENGTH : SHORT_BACKWARD_LENGTH) &&
        rows->count >= FEW_ROWS)
        return true;
    for (int i = 0; i < rows->operands; i++) {
        const int64_t stride = rows->operand[i].stride[rows->rank - 1];
        if (stride != 0 && llabs(stride) < llabs(rows->operand[i].step)) return true;
    }
    return false;
}

/* Short rows that are faster where they lie than transposed. */
static bool is_packed(const meg_handle *handle, const meg_problem *problem) {
    const meg_rows *rows = &problem->rows;
    return problem->op == MEG_OP_SOFTMAX && !is_previewed(problem) && is_f32(rows) &&
           meg_rows_dense(rows) &&
           meg_softmax_packs(rows->length, rows->length, rows->length,
                             meg_cpu_kernels_of(handle)->softmax->move->lanes);
}

/* ---- Chunks ---- */

/* The floats that each input's chunk may fill on the stack. */
static int64_t stack_room(const meg_rows *rows) {
    return is_forward(rows) ? MEG_SOFTMAX_STACK_FLOATS : MEG_SOFTMAX_STACK_FLOATS / 2;
}

/* The floats that a task may fill: on the stack if that has `least`, or else in the workspace. */
static int64_t room_for(const meg_rows *rows, const meg_plan *plan, int64_t least) {
    if (least <= stack_room(rows) || !is_forward(rows)) return stack_room(rows);
    const int64_t floats = elements_of(rows) / 4 * meg_size_of(rows->operand[0].dtype);
    return meg_min(WORKSPACE_FLOATS, floats / WORKSPACE_SHARE / plan->param[TASKS]);
}

static void take_room(const meg_rows *rows, int64_t floats, meg_plan *plan) {
    if (floats <= stack_room(rows)) return;
    plan->variant |= IN_WORKSPACE;
    plan->param[BUFFER] = floats;
    plan->offset[BUFFERS] =
        meg_plan_reserve(plan, (uint64_t)(plan->param[TASKS] * floats), sizeof(float));
}

/* How many rows of `pitch` make about so many floats, in whole quads if there are enough. */
static int64_t height_for(int64_t floats, int64_t pitch) {
    const int64_t rows = floats / pitch;
    return rows >= 2 * MEG_SOFTMAX_QUAD ? rows & -MEG_SOFTMAX_QUAD : meg_max(1, rows);
}

static void chunk_along(const meg_rows *rows, bool split, meg_plan *plan) {
    plan->param[BAND] = 1;
    if (is_f32(rows) && meg_rows_contiguous(rows)) {
        plan->param[HEIGHT] = rows->count;
        plan->param[LENGTH] = is_forward(rows) ? rows->length : BACKWARD_LENGTH;
        if (plan->param[LENGTH] < rows->length) plan->variant = PARTS;
        return;
    }
    const int64_t pitch = meg_chunk_pitch(meg_min(rows->length, WORKSPACE_FLOATS + 1));
    const bool whole = !split && pitch <= room_for(rows, plan, pitch);
    plan->variant = whole ? STAGED : STAGED | PARTS;
    plan->param[HEIGHT] = whole ? height_for(STAGED_FLOATS, pitch) : 1;
    plan->param[LENGTH] = whole ? rows->length : PART_LENGTH;
    if (whole) take_room(rows, pitch, plan);
    /* Rows that share their cache lines go through each pass together. */
    if (meg_rows_interleaved(rows)) plan->param[BAND] = meg_min(rows->count, MEG_CHUNK_LINE);
}

/* The most whole rows, in whole cache lines, that a staged chunk should have; 0 if too few fit. */
static int64_t whole_columns(const meg_rows *rows, const meg_plan *plan) {
    if (rows->length > MEG_SOFTMAX_ACROSS_LENGTH) return 0;
    const bool transposed = meg_rows_contiguous(rows);
    const int64_t least = meg_min(transposed ? MEG_CHUNK_LINE : MIN_WIDTH, rows->count);
    const int64_t floats = meg_chunk_pitch(least) * rows->length,
                  room = room_for(rows, plan, floats);
    if (floats > room) return 0;
    int64_t width =
        transposed ? meg_max(TRANSPOSED_FLOATS / rows->length, MEG_CHUNK_LINE) : MEG_SOFTMAX_BAND;
    width = meg_min(meg_min(width, MEG_SOFTMAX_BAND), room / rows->length) & -MEG_CHUNK_LINE;
    return meg_chunk_pitch(width) * rows->length <= room ? width : width - MEG_CHUNK_LINE;
}

/* Columns that are staged in parts are moved once for each pass, which is slow if only a few lie
 * side by side. On Skylake, masked 4096 x 3 takes 20 ns an element so, and 4 along rows. Without a
 * mask, these are slabs. */
static bool columns_are_sparse(const meg_problem *problem, const meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    return is_previewed(problem) && rows->extent[rows->rank - 1] < MEG_CHUNK_LINE &&
           whole_columns(rows, plan) == 0;
}

static void chunk_across(const meg_rows *rows, bool split, meg_plan *plan) {
    const int64_t whole = split ? 0 : whole_columns(rows, plan);
    const int64_t width = meg_min(whole ? whole : MEG_SOFTMAX_BAND, rows->count);
    plan->variant = whole ? ACROSS | STAGED : ACROSS | STAGED | PARTS;
    plan->param[HEIGHT] = plan->param[BAND] = width;
    plan->param[LENGTH] =
        whole ? rows->length : meg_power_of_two_within(stack_room(rows) / meg_chunk_pitch(width));
    if (whole) take_room(rows, meg_chunk_pitch(width) * rows->length, plan);
}

static bool chunk_panels(const meg_rows *rows, meg_plan *plan) {
    if (rows->length > MEG_SOFTMAX_ACROSS_LENGTH) return false;
    const int64_t floats = 2 * rows->length, room = room_for(rows, plan, floats * MIN_WIDTH);
    const int64_t width = meg_min(PANEL_WIDTH, room / floats) & -MIN_WIDTH;
    if (width == 0) return false;
    plan->variant =
        elements_of(rows) / plan->param[TASKS] >= STREAM_ELEMENTS ? ACROSS | STREAM : ACROSS;
    plan->param[HEIGHT] = rows->count;
    plan->param[LENGTH] = rows->length;
    plan->param[BAND] = width;
    take_room(rows, floats * width, plan);
    return true;
}

static bool streams_along(const meg_problem *problem, const meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    return is_forward(rows) && !(plan->variant & (STAGED | PREVIEWED)) &&
           rows->operand[1].stride[rows->rank - 1] == rows->length &&
           rows->length >= MEG_SOFTMAX_LONG_ROW && rows->length < MEG_SOFTMAX_STACK_FLOATS &&
           meg_softmax_streamed_floats(rows->length) <= MEG_SOFTMAX_STACK_FLOATS &&
           elements_of(rows) / plan->param[TASKS] >= STREAM_ELEMENTS;
}

/* ---- Threads ---- */

/* Tasks take whole multiples of this many rows. */
static int64_t share_unit(bool across, bool in_parts) {
    return !across ? 1 : in_parts ? MIN_WIDTH : MEG_CHUNK_LINE;
}

static void plan_split(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const bool across = prefers_across(rows);
    (across ? chunk_across : chunk_along)(rows, true, plan);
    int64_t band = meg_min(rows->count, MEG_SOFTMAX_BAND);
    if (!across)
        band = meg_min(
            band, meg_ceil_div((int64_t)handle->threads * BAND_ELEMENTS_PER_TASK, rows->length));
    const int64_t tasks = meg_max(2, meg_cpu_tasks(handle, band * rows->length, TASK_ELEMENTS));
    const int64_t piece = meg_power_of_two_within(
        meg_max(MEG_CHUNK_LINE, 2 * (rows->length / (tasks * PIECES_PER_TASK))));
    const int64_t pieces = meg_ceil_div(rows->length, piece);
    plan->param[TASKS] = meg_min(tasks, pieces);
    plan->param[BAND] = band;
    plan->param[PIECE] = piece;
    const int64_t sets = !is_forward(rows) ? pieces : has_gaps(problem) ? 2 * tasks : tasks;
    const uint64_t partials = (uint64_t)(sets * meg_chunk_pitch(band));
    plan->offset[PARTIAL_FLOATS] = meg_plan_reserve(plan, partials, sizeof(float));
    if (is_forward(rows))
        plan->offset[PARTIAL_TOTALS] = meg_plan_reserve(plan, partials, sizeof(meg_total));
}

static bool can_split(const meg_handle *handle, const meg_rows *rows) {
    return handle->threads > 1 && rows->length > MEG_CHUNK_LINE;
}

/* Compares the elements that the busiest task gets. Splitting costs half as much again, since its
 * passes do not overlap, and its extra parallel loops. */
static bool split_is_faster(const meg_handle *handle, const meg_problem *problem, int64_t tasks,
                            int64_t unit) {
    const meg_rows *rows = &problem->rows;
    if (!can_split(handle, rows) || elements_of(rows) < 2 * TASK_ELEMENTS) return false;
    meg_plan split = {0};
    plan_split(handle, problem, &split);
    const int64_t busiest = meg_ceil_div(meg_ceil_div(rows->count, unit), tasks) * unit;
    const int64_t even = elements_of(rows) / split.param[TASKS];
    const int64_t loops = 3 * meg_ceil_div(rows->count, split.param[BAND]) - 1;
    return meg_min(busiest, rows->count) * rows->length - even >
           even / 2 + loops * split.param[TASKS] * LOOP_ELEMENTS;
}

/* The room for chunks depends on the tasks, and the tasks on the chunks: so first a bound. */
static void bound_tasks(const meg_handle *handle, const meg_rows *rows, meg_plan *plan) {
    plan->param[TASKS] =
        meg_min(rows->count, meg_cpu_tasks(handle, elements_of(rows), TASK_ELEMENTS));
}

static meg_fit settle_tasks(const meg_handle *handle, const meg_problem *problem, bool preferred,
                            meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const int64_t unit = share_unit(plan->variant & ACROSS, plan->variant & PARTS);
    int64_t *tasks = &plan->param[TASKS];
    if (*tasks > 1) *tasks = meg_min(*tasks, meg_ceil_div(rows->count, unit));
    if (*tasks > 1) plan->variant |= THREADS;
    return preferred && !split_is_faster(handle, problem, *tasks, unit) ? MEG_FIT_BEST
                                                                        : MEG_FIT_ABLE;
}

/* ---- Slabs ---- */

/* The columns of a slab, or 0 if the problem has no slabs that a kernel takes. */
static int64_t slab_width(const meg_problem *problem) {
    const meg_rows *rows = &problem->rows;
    const meg_operand *x = &rows->operand[0], *y = &rows->operand[1];
    const bool forward = problem->op == MEG_OP_SOFTMAX;
    if (forward ? is_previewed(problem) : problem->op != MEG_OP_SOFTMAX_BACKWARD) return 0;
    if (x->dtype != y->dtype || x->dtype == MEG_DTYPE_F64) return 0;
    const int64_t width = meg_rows_interleaved(rows) ? rows->extent[rows->rank - 1] : 1;
    if (width == 1 && !meg_rows_contiguous(rows)) return 0;
    const bool dense = x->step == width && y->step == width;
    return !forward || (dense && width <= MEG_SOFTMAX_BAND) ? width : 0;
}

/* Whether a problem of dense rows is better taken as slabs than staged as the plan says. */
static bool prefers_slabs(const meg_problem *problem, const meg_plan *staged) {
    const meg_rows *rows = &problem->rows;
    if (!(staged->variant & STAGED) || slab_width(problem) != 1) return false;
    return is_forward(rows) ? staged->variant & PARTS : rows->length >= SLAB_BACKWARD_LENGTH;
}

static int64_t gradient_panel(const meg_handle *handle, const meg_rows *rows, int64_t width) {
    const int64_t levels = 64 - __builtin_clzll((uint64_t)rows->length);
    const int64_t room = MEG_SOFTMAX_STACK_FLOATS / levels - 2 * MEG_CHUNK_LINE;
    const int64_t cached = meg_max(SLAB_PANEL_ELEMENTS / rows->length, PANEL_WIDTH);
    const int64_t most = meg_min(meg_min(room, cached), SLAB_PANEL_WIDTH) & -MEG_CHUNK_LINE;
    const int64_t tasks = meg_cpu_tasks(handle, elements_of(rows), TASK_ELEMENTS);
    const int64_t shared = meg_min(meg_ceil_div(tasks, rows->count / width), width / MIN_WIDTH);
    const int64_t panels = meg_max(meg_ceil_div(width, most), meg_max(shared, 1));
    return meg_min(width, meg_chunk_padded(meg_ceil_div(width, panels)));
}

/* ---- Tiers ---- */

static bool is_one_block(const meg_problem *problem) {
    const meg_rows *rows = &problem->rows;
    if (rows->count >= FEW_ROWS || rows->length >= MEG_SOFTMAX_LONG_ROW || rows->rank != 1 ||
        !is_f32(rows) || !meg_rows_contiguous(rows))
        return false;
    if (problem->op != MEG_OP_SOFTMAX) return problem->op == MEG_OP_SOFTMAX_BACKWARD;
    return problem->side[MEG_SIDE_MASK].step == 1 && !problem->side[MEG_SIDE_NUMBER].dtype;
}

meg_fit meg_softmax_plan_rows(const meg_handle *handle, const meg_problem *problem,
                              meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (is_one_block(problem)) {
        plan->variant = MEG_SOFTMAX_ONE_BLOCK;
        return MEG_FIT_BEST;
    }
    if (meg_softmax_in_f64(problem)) return MEG_FIT_NONE;
    bound_tasks(handle, rows, plan);
    chunk_along(rows, false, plan);
    if (is_previewed(problem) && !(plan->variant & STAGED)) {
        plan->variant |= PREVIEWED;
        plan->param[HEIGHT] = height_for(PREVIEWED_FLOATS, meg_chunk_padded(rows->length));
    }
    if (is_forward(rows) && rows->length >= MEG_SOFTMAX_LONG_ROW) plan->variant |= LONG;
    if (is_forward(rows) &&
        meg_softmax_goes_to_and_fro(rows->count / plan->param[TASKS], rows->length))
        plan->variant |= UNCACHED;
    if (streams_along(problem, plan)) plan->variant |= STREAM;
    if (is_packed(handle, problem)) plan->variant |= PACKED;
    const bool along =
        (plan->variant & PACKED) || !prefers_across(rows) || columns_are_sparse(problem, plan);
    return settle_tasks(handle, problem, along && !prefers_slabs(problem, plan), plan);
}

/* It comes after the tier of rows, which gives way to it. */
meg_fit meg_softmax_plan_slabs(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const int64_t width = slab_width(problem);
    if (width == 0) return MEG_FIT_NONE;
    const int64_t panel = is_forward(rows) ? width : gradient_panel(handle, rows, width);
    const int64_t tasks = meg_min(rows->count / width * meg_ceil_div(width, panel),
                                  meg_cpu_tasks(handle, elements_of(rows), TASK_ELEMENTS));
    plan->param[MEG_SLABS_TASKS] = tasks;
    plan->param[MEG_SLABS_WIDTH] = width;
    plan->param[MEG_SLABS_PANEL] = panel;
    plan->variant =
        (width > 1 ? ACROSS : 0) | (panel < width ? PANELS : 0) | (tasks > 1 ? THREADS : 0);
    const int64_t least = is_forward(rows) ? SLAB_ELEMENTS : SLAB_BACKWARD_ELEMENTS;
    const bool preferred = width == 1 ? !prefers_across(rows) : rows->length * width >= least;
    return preferred && !split_is_faster(handle, problem, tasks, panel) ? MEG_FIT_BEST
                                                                        : MEG_FIT_ABLE;
}

meg_fit meg_softmax_plan_thin(const meg_handle *handle, const meg_problem *problem,
                              meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    const meg_dtype dtype = rows->operand[0].dtype;
    if (rows->length > MEG_SOFTMAX_THIN_LENGTH || !meg_rows_interleaved(rows) ||
        is_previewed(problem) || dtype != rows->operand[1].dtype || dtype == MEG_DTYPE_F64)
        return MEG_FIT_NONE;
    const int64_t width = rows->extent[rows->rank - 1], slabs = rows->count / width;
    const int64_t most = meg_cpu_tasks(handle, elements_of(rows), TASK_ELEMENTS);
    /* Slabs are cut only where whole ones would share out badly. */
    const int64_t panels = slabs >= most * PIECES_PER_TASK || slabs % most == 0 ? 1 : most;
    const int64_t panel = meg_max(PANEL_WIDTH, meg_chunk_padded(meg_ceil_div(width, panels)));
    const int64_t tasks = meg_min(most, slabs * meg_ceil_div(width, panel));
    plan->param[MEG_SLABS_TASKS] = tasks;
    plan->param[MEG_SLABS_WIDTH] = width;
    plan->param[MEG_SLABS_PANEL] = panel;
    plan->param[MEG_SLABS_THIN] = true;
    plan->variant = (panel < width ? PANELS : 0) | (tasks > 1 ? THREADS : 0);
    return width >= THIN_WIDTH && (dtype != MEG_DTYPE_F32 || width < THIN_F32_WIDTH) ? MEG_FIT_BEST
                                                                                     : MEG_FIT_ABLE;
}

meg_fit meg_softmax_plan_panels(const meg_handle *handle, const meg_problem *problem,
                                meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (!is_f32(rows) || !meg_rows_interleaved(rows) || is_previewed(problem)) return MEG_FIT_NONE;
    bound_tasks(handle, rows, plan);
    if (!chunk_panels(rows, plan)) return MEG_FIT_NONE;
    return settle_tasks(handle, problem, rows->extent[rows->rank - 1] >= PANEL_RUN, plan);
}

meg_fit meg_softmax_plan_columns(const meg_handle *handle, const meg_problem *problem,
                                 meg_plan *plan) {
    const meg_rows *rows = &problem->rows;
    if (meg_softmax_in_f64(problem)) return MEG_FIT_NONE;
    bound_tasks(handle, rows, plan);
    chunk_across(rows, false, plan);
    return settle_tasks(handle, problem, prefers_across(rows), plan);
}

/* The tiers before this one give way wherever it is faster. */
meg_fit meg_softmax_plan_split(const meg_handle *handle, const meg_problem *problem,
                               meg_plan *plan) {
    if (meg_softmax_in_f64(problem) || !can_split(handle, &problem->rows)) return MEG_FIT_NONE;
    plan_split(handle, problem, plan);
    return MEG_FIT_BEST;
}

meg_softmax_job meg_softmax_job_of(const meg_handle *handle, const meg_problem *problem,
                                   const meg_plan *plan, char *workspace) {
    const meg_cpu_kernels *kernels = meg_cpu_kernels_of(handle);
    const meg_rows *rows = &problem->rows;
    const int64_t *param = plan->param, piece = param[PIECE];
    const bool has_options = problem->op != MEG_OP_CROSS_ENTROPY;
    return (meg_softmax_job){
        .problem = problem,
        .kernels = kernels,
        .chunking = {rows,
                     kernels->softmax->move,
                     plan->variant & ACROSS,
                     plan->variant & STAGED,
                     param[HEIGHT],
                     param[LENGTH],
                     {&problem->from, &problem->to},
                     plan->variant & PREVIEWED},
        .scale = has_options ? (float)problem->softmax.scale : 1,
        .lowest = has_options ? meg_softmax_lowest(problem) : -INFINITY,
        .log = has_options && problem->softmax.log,
        .gaps = has_gaps(problem),
        .tasks = (int)param[TASKS],
        .in_parts = plan->variant & PARTS,
        /* In place, the output is in the cache already. */
        .stream = (plan->variant & STREAM) && rows->operand[0].data != rows->operand[1].data,
        .band = param[BAND],
        .buffers = param[BUFFER] ? (float *)(workspace + plan->offset[BUFFERS]) : NULL,
        .buffer_floats = param[BUFFER],
        .piece = piece,
        .pieces = piece ? meg_ceil_div(rows->length, piece) : 0,
        .partial_floats = piece ? (float *)(workspace + plan->offset[PARTIAL_FLOATS]) : NULL,
        .partial_totals = piece ? (meg_total *)(workspace + plan->offset[PARTIAL_TOTALS]) : NULL};
}

/* Where a task's share of `total` begins, in multiples of `unit`. */
static int64_t share_start(const meg_softmax_job *job, int64_t total, int64_t unit, int task) {
    return meg_min(total, meg_cpu_share(meg_ceil_div(total, unit), job->tasks, task) * unit);
}

meg_chunk meg_softmax_share(const meg_softmax_job *job, int task) {
    const meg_rows *rows = &job->problem->rows;
    if (job->tasks == 1) return (meg_chunk){0, rows->count, 0, rows->length};
    const int64_t unit = share_unit(job->chunking.across, job->in_parts);
    const int64_t row = share_start(job, rows->count, unit, task);
    return (meg_chunk){row, share_start(job, rows->count, unit, task + 1) - row, 0, rows->length};
}

meg_chunk meg_softmax_pieces(const meg_softmax_job *job, meg_chunk band, int task) {
    const int64_t start = share_start(job, band.length, job->piece, task);
    return (meg_chunk){band.row, band.rows, start,
                       share_start(job, band.length, job->piece, task + 1) - start};
}
