/* Softmax's drivers. Rows that fit a chunk take one kernel call. Longer ones take three passes over
 * their chunks, and rows that are split among threads take one parallel loop for each pass. */
#include "cpu/softmax.h"

/* `band` is for the region's rows, unless the pass is MEG_SOFTMAX_WHOLE. */
static void run_pass(const meg_softmax_job *job, int task, meg_softmax_pass pass,
                     const meg_chunk *region, const meg_softmax_stats *band) {
    _Alignas(64) float stack[MEG_SOFTMAX_STACK_FLOATS];
    float *buffer = job->buffers ? job->buffers + task * job->buffer_floats : stack;
    const struct meg_softmax_kernels *kernels = job->kernels->softmax;
    const meg_chunking *chunking = &job->chunking;
    const bool writes = pass == MEG_SOFTMAX_WHOLE || pass == MEG_SOFTMAX_FINISH;
    meg_softmax_block block;
    block.scratch = buffer;
    block.panel = job->band;
    block.stream = job->stream;
    for (meg_chunk chunk = meg_chunk_first(chunking, region), next; chunk.rows > 0; chunk = next) {
        const int64_t at = chunk.row - region->row;
        next = meg_chunk_next(chunking, region, &chunk);
        meg_softmax_block_of(job, &chunk, &block);
        meg_chunk_read(chunking, 0, &chunk, &next, buffer, &block.operand[0]);
        meg_chunk_output(chunking, &chunk, buffer, &block.operand[1]);
        if (!writes) block.operand[1].ahead.strips = 0;
        if (pass == MEG_SOFTMAX_WHOLE)
            kernels->whole(&block);
        else
            kernels->pass(&block, pass,
                          (meg_softmax_stats){band->max + at, band->factor + at, band->total + at});
        if (writes) meg_chunk_write(chunking, &chunk, &block.operand[1]);
    }
}

static int64_t padded(int64_t rows) { return (rows + MEG_CHUNK_LINE - 1) & -MEG_CHUNK_LINE; }

static void clear(const meg_softmax_stats *band, int64_t rows) {
    for (int64_t r = 0; r < padded(rows); r++) {
        band->max[r] = r < rows ? -INFINITY : 0;
        band->total[r] = (meg_total){0, 0};
    }
}

/* Runs a pass over the whole length of a band's rows. */
typedef void (*pass_fn)(void *context, meg_softmax_pass pass, const meg_chunk *region,
                        const meg_softmax_stats *band);

static void run_in_parts(const meg_softmax_job *job, meg_chunk rows, pass_fn run, void *context) {
    float max[MEG_SOFTMAX_BAND], factor[MEG_SOFTMAX_BAND];
    meg_total total[MEG_SOFTMAX_BAND];
    const meg_softmax_stats band = {max, factor, total};
    for (int64_t done = 0; done < rows.rows; done += job->band) {
        const meg_chunk region = meg_softmax_band(job, rows, done);
        clear(&band, region.rows);
        run(context, MEG_SOFTMAX_FIND_MAX, &region, &band);
        run(context, MEG_SOFTMAX_WEIGH, &region, &band);
        for (int64_t r = 0; r < padded(region.rows); r++)
            factor[r] = r >= region.rows || isnan(max[r])
                            ? NAN
                            : meg_softmax_factor(total[r], job->problem->softmax.log);
        run(context, MEG_SOFTMAX_FINISH, &region, &band);
    }
}

/* ---- Whole rows for each task ---- */

typedef struct alone {
    const meg_softmax_job *job;
    int task;
} alone;

static void pass_alone(void *context, meg_softmax_pass pass, const meg_chunk *region,
                       const meg_softmax_stats *band) {
    const alone *a = context;
    run_pass(a->job, a->task, pass, region, band);
}

static void run_share(void *argument, int32_t task) {
    const meg_softmax_job *job = argument;
    const meg_chunk share = meg_softmax_share(job, task);
    if (job->in_parts)
        run_in_parts(job, share, pass_alone, &(alone){job, task});
    else
        run_pass(job, task, MEG_SOFTMAX_WHOLE, &share, NULL);
}

static meg_status run_shares(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                             char *workspace) {
    if (plan->variant == MEG_SOFTMAX_ONE_BLOCK) {
        meg_softmax_block block;
        meg_softmax_only_block(problem, &block);
        meg_cpu_kernels_of(handle)->softmax->whole(&block);
        return MEG_OK;
    }
    meg_softmax_job job = meg_softmax_job_of(handle, problem, plan, workspace);
    meg_cpu_parallel(handle, job.tasks, run_share, &job);
    return MEG_OK;
}

/* ---- A part of every row for each task ---- */

typedef struct split {
    meg_handle *handle;
    meg_softmax_job job;
    meg_softmax_pass pass;
    meg_chunk region;
    meg_softmax_stats band;
} split;

static meg_softmax_stats partial_of(const split *s, int task) {
    const int64_t at = task * meg_chunk_pitch(s->job.band);
    return (meg_softmax_stats){s->job.partial_floats + at, s->band.factor,
                               s->job.partial_totals + at};
}

static void run_part(void *argument, int32_t task) {
    const split *s = argument;
    const meg_chunk part = meg_softmax_pieces(&s->job, s->region, task);
    const meg_softmax_stats own = partial_of(s, task);
    if (s->pass == MEG_SOFTMAX_FIND_MAX) clear(&own, part.rows);
    if (s->pass == MEG_SOFTMAX_WEIGH)
        memcpy(own.max, s->band.max, (size_t)part.rows * sizeof(float));
    run_pass(&s->job, task, s->pass, &part, s->pass == MEG_SOFTMAX_FINISH ? &s->band : &own);
}

/* Merges what the tasks found. A NaN wins the maximum. */
static void pass_split(void *context, meg_softmax_pass pass, const meg_chunk *region,
                       const meg_softmax_stats *band) {
    split *s = context;
    s->pass = pass;
    s->region = *region;
    s->band = *band;
    meg_cpu_parallel(s->handle, s->job.tasks, run_part, s);
    for (int task = 0; task < s->job.tasks && pass != MEG_SOFTMAX_FINISH; task++) {
        const meg_softmax_stats part = partial_of(s, task);
        for (int64_t r = 0; r < region->rows; r++) {
            if (part.max[r] > band->max[r] || isnan(part.max[r])) band->max[r] = part.max[r];
            if (pass == MEG_SOFTMAX_WEIGH)
                band->total[r] = meg_total_add(band->total[r], part.total[r]);
        }
    }
}

static meg_status run_split(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                            char *workspace) {
    split s = {.handle = handle, .job = meg_softmax_job_of(handle, problem, plan, workspace)};
    run_in_parts(&s.job, (meg_chunk){0, problem->rows.count, 0, problem->rows.length}, pass_split,
                 &s);
    return MEG_OK;
}

static const meg_tier rows_tier = {"rows", meg_softmax_plan_rows, run_shares};
static const meg_tier panels_tier = {"panels", meg_softmax_plan_panels, run_shares};
static const meg_tier columns_tier = {"columns", meg_softmax_plan_columns, run_shares};
static const meg_tier split_tier = {"split", meg_softmax_plan_split, run_split};

const meg_tier *const meg_cpu_softmax_tiers[] = {&rows_tier,  &panels_tier,         &columns_tier,
                                                 &split_tier, &meg_cpu_softmax_f64, NULL};
const meg_tier *const meg_cpu_softmax_quantised_tiers[] = {&rows_tier, &columns_tier, &split_tier,
                                                           NULL};
