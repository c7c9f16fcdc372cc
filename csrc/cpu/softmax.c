/* Softmax's drivers. Rows that fit a tile take one kernel call. Longer ones take three passes over
 * their tiles, and rows that are split among threads take one parallel loop for each pass. */
#include "cpu/softmax.h"

typedef enum pass { WHOLE, FIND_MAX, WEIGH, FINISH } pass;

/* An entry for each row of a band. */
typedef struct stats {
    float *max, *factor;
    meg_total *total;
} stats;

static void run_pass(const meg_softmax_job *job, pass which, const meg_tile *region, stats band) {
    _Alignas(64) float buffer[MEG_SOFTMAX_BUFFER_FLOATS];
    const struct meg_softmax_kernels *kernels = job->kernels->softmax;
    const meg_tiling *tiling = &job->tiling;
    meg_softmax_block block;
    meg_view *x = &block.operand[0], *y = &block.operand[1];
    for (meg_tile tile = meg_tile_first(tiling, region), next; tile.rows > 0; tile = next) {
        const int64_t at = tile.row - region->row;
        next = meg_tile_next(tiling, region, &tile);
        meg_softmax_block_of(job, &tile, &block);
        meg_tile_output(tiling, &tile, buffer, y);
        if (which == FINISH && meg_softmax_keeps(&block))
            *x = *y;
        else
            meg_tile_read(tiling, 0, &tile, &next, buffer, x);
        if (which == WHOLE) kernels->whole(&block);
        if (which == FIND_MAX) kernels->find_max(&block, band.max + at);
        if (which == WEIGH) {
            y->ahead.strips = 0;
            kernels->weigh(&block, band.max + at, band.total + at);
        }
        if (which == FINISH) kernels->finish(&block, band.max + at, band.factor + at);
        if (which == WHOLE || which == FINISH) meg_tile_write(tiling, &tile, y);
    }
}

static int64_t padded(int64_t rows) { return (rows + MEG_TILE_LINE - 1) & -MEG_TILE_LINE; }

static void clear(stats band, int64_t rows) {
    for (int64_t r = 0; r < padded(rows); r++) {
        band.max[r] = -INFINITY;
        band.total[r] = (meg_total){0, 0};
    }
}

static void find_factors(const meg_softmax_job *job, stats band, int64_t rows) {
    for (int64_t r = 0; r < padded(rows); r++) {
        if (r >= rows || isnan(band.max[r]))
            band.factor[r] = NAN;
        else if (job->problem->softmax.log)
            band.factor[r] = meg_total_log(band.total[r]);
        else
            band.factor[r] = meg_total_reciprocal(band.total[r]);
    }
}

static void run_long_rows(const meg_softmax_job *job, const meg_tile *share) {
    float max[MEG_SOFTMAX_BAND], factor[MEG_SOFTMAX_BAND];
    meg_total total[MEG_SOFTMAX_BAND];
    const stats band = {max, factor, total};
    for (int64_t done = 0; done < share->rows; done += job->band) {
        const meg_tile region = {share->row + done, meg_min(job->band, share->rows - done), 0,
                                 share->length};
        clear(band, region.rows);
        run_pass(job, FIND_MAX, &region, band);
        run_pass(job, WEIGH, &region, band);
        find_factors(job, band, region.rows);
        run_pass(job, FINISH, &region, band);
    }
}

static void run_share(void *argument, int32_t task) {
    const meg_softmax_job *job = argument;
    const meg_tile share = meg_softmax_share(job, task);
    if (share.length <= job->tiling.length)
        run_pass(job, WHOLE, &share, (stats){0});
    else
        run_long_rows(job, &share);
}

static meg_status run_rows(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    meg_softmax_job job = meg_softmax_job_of(handle, problem, plan);
    meg_cpu_parallel(handle, job.tasks, run_share, &job);
    return MEG_OK;
}

typedef struct split {
    meg_softmax_job job;
    pass which;
    meg_tile region;
    stats band, partial;
} split;

static stats partial_of(const split *s, int task) {
    const int64_t at = task * meg_tile_pitch(s->job.band);
    return (stats){s->partial.max + at, NULL, s->partial.total + at};
}

static void run_part(void *argument, int32_t task) {
    const split *s = argument;
    const meg_softmax_job *job = &s->job;
    const meg_tile part =
        meg_softmax_pieces(job, s->region, meg_cpu_share(job->pieces, job->tasks, task),
                           meg_cpu_share(job->pieces, job->tasks, task + 1));
    const stats own = partial_of(s, task);
    if (s->which == FIND_MAX) clear(own, part.rows);
    if (s->which == WEIGH) memcpy(own.max, s->band.max, (size_t)padded(part.rows) * sizeof(float));
    run_pass(job, s->which, &part, s->which == FINISH ? s->band : own);
}

/* Runs a pass, and merges what the tasks found. A NaN wins the maximum. */
static void run_parts(meg_handle *handle, split *s, pass which) {
    s->which = which;
    meg_cpu_parallel(handle, s->job.tasks, run_part, s);
    if (which == FINISH) return;
    for (int task = 0; task < s->job.tasks; task++) {
        const stats part = partial_of(s, task);
        for (int64_t r = 0; r < s->region.rows; r++) {
            if (part.max[r] > s->band.max[r] || isnan(part.max[r])) s->band.max[r] = part.max[r];
            if (which == WEIGH) s->band.total[r] = meg_total_add(s->band.total[r], part.total[r]);
        }
    }
}

static meg_status run_split(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                            char *workspace) {
    const meg_rows *rows = &problem->rows;
    float max[MEG_SOFTMAX_BAND], factor[MEG_SOFTMAX_BAND];
    meg_total total[MEG_SOFTMAX_BAND];
    split s = {.job = meg_softmax_job_of(handle, problem, plan),
               .band = {max, factor, total},
               .partial = {(float *)(workspace + plan->offset[0]), NULL,
                           (meg_total *)(workspace + plan->offset[1])}};
    for (int64_t row = 0; row < rows->count; row += s.job.band) {
        s.region = (meg_tile){row, meg_min(s.job.band, rows->count - row), 0, rows->length};
        clear(s.band, s.region.rows);
        run_parts(handle, &s, FIND_MAX);
        run_parts(handle, &s, WEIGH);
        find_factors(&s.job, s.band, s.region.rows);
        run_parts(handle, &s, FINISH);
    }
    return MEG_OK;
}

static const meg_tier split_tier = {"split", meg_softmax_plan_split, run_split};
static const meg_tier columns_tier = {"columns", meg_softmax_plan_columns, run_rows};
static const meg_tier rows_tier = {"rows", meg_softmax_plan_rows, run_rows};

const meg_tier *const meg_cpu_softmax_tiers[] = {&split_tier, &columns_tier, &rows_tier,
                                                 &meg_cpu_softmax_f64, NULL};
