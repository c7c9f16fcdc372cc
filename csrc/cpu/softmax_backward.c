/* The drivers of softmax's gradient. Rows that fit a tile take one kernel call. Longer ones are
 * summed tile by tile, and then finished. Tiles and pieces are powers of two long, so their sums
 * are subtrees of the order in math/sum.h. */
#include "cpu/softmax.h"

/* The arrays are those of the kernel, with an entry for each row of the region. */
static void run_pass(const meg_softmax_job *job, const meg_tile *region, const float *given,
                     float *wanted) {
    _Alignas(64) float buffer[2][MEG_SOFTMAX_BUFFER_FLOATS / 2];
    const meg_tiling *tiling = &job->tiling;
    meg_softmax_block block;
    for (meg_tile tile = meg_tile_first(tiling, region), next; tile.rows > 0; tile = next) {
        const int64_t at = tile.row - region->row;
        next = meg_tile_next(tiling, region, &tile);
        meg_softmax_block_of(job, &tile, &block);
        if (!(wanted && block.log))
            meg_tile_read(tiling, 0, &tile, &next, buffer[0], &block.operand[0]);
        meg_tile_read(tiling, 1, &tile, &next, buffer[1], &block.operand[1]);
        if (!wanted) meg_tile_output(tiling, &tile, buffer[1], &block.operand[2]);
        job->kernels->softmax_backward->block(&block, given ? given + at : NULL,
                                              wanted ? wanted + at : NULL);
        if (!wanted) meg_tile_write(tiling, &tile, &block.operand[2]);
    }
}

/* Each level of the recursion halves the length. */
static void sum_region(const meg_softmax_job *job, meg_tile left, float *sum) {
    if (left.length <= job->tiling.length) {
        run_pass(job, &left, NULL, sum);
        return;
    }
    const int64_t half = meg_power_of_two_within(left.length - 1);
    const meg_tile right = {left.row, left.rows, left.start + half, left.length - half};
    float right_sum[MEG_SOFTMAX_BAND];
    left.length = half;
    sum_region(job, left, sum);
    sum_region(job, right, right_sum);
    for (int64_t r = 0; r < left.rows; r++)
        sum[r] += right_sum[r];
}

static void run_share(void *argument, int32_t task) {
    const meg_softmax_job *job = argument;
    const meg_tile share = meg_softmax_share(job, task);
    if (share.length <= job->tiling.length) {
        run_pass(job, &share, NULL, NULL);
        return;
    }
    float sum[MEG_SOFTMAX_BAND];
    for (int64_t done = 0; done < share.rows; done += job->band) {
        const meg_tile region = {share.row + done, meg_min(job->band, share.rows - done), 0,
                                 share.length};
        sum_region(job, region, sum);
        run_pass(job, &region, sum, NULL);
    }
}

static meg_status run_rows(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                           char *workspace) {
    meg_softmax_job job = meg_softmax_job_of(handle, problem, plan);
    meg_cpu_parallel(handle, job.tasks, run_share, &job);
    return MEG_OK;
}

typedef struct split {
    meg_softmax_job job;
    meg_tile region;
    float *sums; /* of each piece; in the end the first are those of the rows */
} split;

static void sum_pieces(void *argument, int32_t task) {
    const split *s = argument;
    const meg_softmax_job *job = &s->job;
    const int64_t last = meg_cpu_share(job->pieces, job->tasks, task + 1);
    for (int64_t p = meg_cpu_share(job->pieces, job->tasks, task); p < last; p++)
        sum_region(job, meg_softmax_pieces(job, s->region, p, p + 1),
                   s->sums + p * meg_tile_pitch(job->band));
}

static void join_pieces(const split *s) {
    const int64_t pitch = meg_tile_pitch(s->job.band);
    for (int64_t apart = 1; apart < s->job.pieces; apart *= 2)
        for (int64_t p = 0; p + apart < s->job.pieces; p += 2 * apart)
            for (int64_t r = 0; r < s->region.rows; r++)
                s->sums[p * pitch + r] += s->sums[(p + apart) * pitch + r];
}

static void finish_pieces(void *argument, int32_t task) {
    const split *s = argument;
    const meg_softmax_job *job = &s->job;
    const meg_tile part =
        meg_softmax_pieces(job, s->region, meg_cpu_share(job->pieces, job->tasks, task),
                           meg_cpu_share(job->pieces, job->tasks, task + 1));
    run_pass(job, &part, s->sums, NULL);
}

static meg_status run_split(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                            char *workspace) {
    const meg_rows *rows = &problem->rows;
    split s = {.job = meg_softmax_job_of(handle, problem, plan),
               .sums = (float *)(workspace + plan->offset[0])};
    for (int64_t row = 0; row < rows->count; row += s.job.band) {
        s.region = (meg_tile){row, meg_min(s.job.band, rows->count - row), 0, rows->length};
        meg_cpu_parallel(handle, s.job.tasks, sum_pieces, &s);
        join_pieces(&s);
        meg_cpu_parallel(handle, s.job.tasks, finish_pieces, &s);
    }
    return MEG_OK;
}

static const meg_tier split_tier = {"split", meg_softmax_plan_split, run_split};
static const meg_tier columns_tier = {"columns", meg_softmax_plan_columns, run_rows};
static const meg_tier rows_tier = {"rows", meg_softmax_plan_rows, run_rows};

const meg_tier *const meg_cpu_softmax_backward_tiers[] = {&split_tier, &columns_tier, &rows_tier,
                                                          &meg_cpu_softmax_f64, NULL};
