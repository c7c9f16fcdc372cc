/* Reduce on CUDA: chooses the kernel, shares the work among threads, and runs the passes.
 *
 * Times are from an H100, for 256 MiB of f32 unless stated; reading that takes 86 us. */
#include "cuda/reduce_job.cuh"

namespace meg::reduce {
namespace {

/* Threads take several steps only while this many remain for each multiprocessor: 16384 x 4096 on
 * axis 0 takes 89.6 us, against 91.3 with half as many. */
constexpr int threads_per_multiprocessor = 4096;
/* A second pass costs about 2 us, which is more than this many steps. */
constexpr int unsplit_steps = 4;
/* Logsumexp reads twice, and with few steps the cache keeps up: 16 x 21 x 262144 on axis 1 takes
 * 194 us, against 223 with 8. */
constexpr int reread_steps = 2;

/* Lanes along the outputs. Few make long pieces: 16384 x 4096 on axis 0 takes 89.8 us with 8 packs,
 * and 91.8 with 32. Loose reads want more: 1300 x 50257 takes 94 us with 32 lanes, and 98 with 16.
 */
constexpr int packed_lane_bits = 3;
constexpr int loose_lane_bits = 5;
/* In narrow columns a warp spans several slices, which steps move apart. One step is allowed for
 * each of these bytes in a row: 22000000 x 3 on axis 0 takes 125 us with 1 step, and 216 with 4. */
constexpr int row_bytes_per_step = 16;
/* Rows is faster where the outputs' elements take fewer bytes, whatever the strides: for 5 of bf16
 * it takes 166 us and columns 252; for 7, 248 and 190. */
constexpr int fewest_column_bytes = 14;
/* So it is for many such slabs, if they are this long. On an H200, bf16 1365 x 4096 x 3 on axis 1
 * takes 22 us and columns 37; 5084 x 1100 x 3 takes 37 and 25. */
constexpr int shortest_narrow_slab = 4096;

/* The shortest reductions for rows. With 9 elements it takes 111 us and columns 99; with 12, 96 and
 * 109. */
constexpr int shortest_row = 12;
/* For 17 of bf16 it takes 164 us and columns 105; for 25, 112 and 128. */
constexpr int shortest_unaligned_half_row = 24;
/* Below this, a run of loose elements is a small part of a sector for each lane of rows. */
constexpr int shortest_run = 8;
/* Short, odd runs of 16-bit elements cost rows a division for each element. Columns reads them best
 * as it reads packs, in few steps: bf16 1336 x 2048 x 7 x 7 takes 125 us, and 161 in rows; with
 * 17 x 17, 134 and 165. */
constexpr int longest_odd_run = 320;
constexpr int odd_run_steps = 2;

constexpr int warp_bits = 5;
constexpr int max_steps = 1 << max_step_bits;

/* The squares of a piece's bytes must add up within 32 bits. */
constexpr int byte_steps = 4;
static_assert(unsplit_steps <= byte_steps &&
              int64_t{block_threads} * step_groups * pack_bytes * byte_steps * 255 * 255 <=
                  UINT32_MAX);

bool has_odd_runs(const Job &job) {
    const Layout &over = job.over;
    return job.widens_halves() && over.step() == 1 && !over.has_groups(group_elements) &&
           over.run() >= shortest_run && over.run() <= longest_odd_run;
}

Kernel best_kernel(const Job &job) {
    if (job.x_at.count < meg_ceil_div(fewest_column_bytes, job.x_size())) return Kernel::rows;
    if (std::abs(job.over.step()) > 1 &&
        std::abs(job.over.step()) * job.x_size() < fewest_column_bytes &&
        job.over.run() >= shortest_narrow_slab)
        return Kernel::rows;
    if (std::abs(job.over.step()) >= std::abs(job.x_at.step()) || has_odd_runs(job))
        return Kernel::columns;
    const bool packed = job.access(Kernel::rows, true) == Access::packed;
    const int shortest =
        job.widens_halves() && !packed ? shortest_unaligned_half_row : shortest_row;
    return job.over.count >= shortest && (packed || job.over.run() >= shortest_run)
               ? Kernel::rows
               : Kernel::columns;
}

/* The most steps, a power of two, that leave enough threads for `total` steps in all. */
int affordable_steps(const meg_handle *handle, double total, int64_t limit) {
    const int threads = meg_cuda_context_of(handle)->multiprocessors * threads_per_multiprocessor;
    int steps = 1;
    while (steps < meg_min(limit, max_steps) && total >= 2.0 * steps * threads)
        steps *= 2;
    return steps;
}

/* Shares an output's `length` steps among slices that would like `steps` each, and cuts them into
 * pieces where the slices run out. Only the rows kernel can take any number of steps instead. */
Team share(const Job &job, int64_t length, int steps, int max_slice_bits, bool may_split = true) {
    const int wanted = job.mode == MEG_REDUCE_LOGSUMEXP ? std::min(steps, reread_steps) : steps;
    Team team{};
    team.slice_bits = std::min(max_slice_bits, bits_to_hold(meg_ceil_div(length, wanted)));
    const int64_t whole = int64_t{1} << bits_to_hold(meg_ceil_div(length, 1 << team.slice_bits));
    const bool split = may_split && whole > std::max(steps, unsplit_steps);
    team.steps = split ? steps : int(whole);
    team.pieces = split ? meg_ceil_div(length, steps << team.slice_bits) : 1;
    return team;
}

Team rows_team(const meg_handle *handle, const Job &job, Access access, bool may_split) {
    const int64_t lane_steps = meg_ceil_div(job.over.count, step_groups * job.group_width(access));
    const int lane_bits = std::min(warp_bits, bits_to_hold(lane_steps));
    const int steps = affordable_steps(handle, double(job.x_at.count) * double(lane_steps),
                                       job.packs_bytes() ? byte_steps : max_steps);
    Team team = share(job, meg_ceil_div(lane_steps, 1 << lane_bits), steps, block_bits - warp_bits,
                      may_split);
    team.lane_bits = lane_bits;
    team.tiles = meg_ceil_div(job.x_at.count, block_threads >> (lane_bits + team.slice_bits));
    return team;
}

Team columns_team(const meg_handle *handle, const Job &job, Access access) {
    const int64_t groups = meg_ceil_div(job.x_at.count, job.group_width(access));
    const int64_t length = meg_ceil_div(job.over.count, step_groups);
    const bool odd_runs = has_odd_runs(job);
    const int64_t limit =
        odd_runs ? odd_run_steps : job.x_at.run() * job.x_size() / row_bytes_per_step;
    const int steps = affordable_steps(handle, double(groups) * double(length), limit);
    const int lane_bits = access == Access::packed || odd_runs ? packed_lane_bits : loose_lane_bits;
    Team team = share(job, length, steps, block_bits - std::min(lane_bits, bits_to_hold(groups)));
    team.lane_bits = block_bits - team.slice_bits;
    team.tiles = meg_ceil_div(groups, 1 << team.lane_bits);
    return team;
}

/* How x is read. */
struct FirstPass {
    Kernel kernel;
    Access access;
    Team team;

    FirstPass(const meg_handle *handle, const Job &job, Kernel chosen, bool aligned)
        : kernel(chosen), access(job.access(kernel, aligned)),
          team(kernel == Kernel::rows ? rows_team(handle, job, access, true)
                                      : columns_team(handle, job, access)) {}

    meg_status run(meg_handle *handle, const Job &job, const void *x, void *y,
                   const void *maxima) const {
        Pass pass = job.pass(kernel, access, team, x, y);
        pass.maxima = maxima;
        return (kernel == Kernel::rows ? launch_rows : launch_columns)(handle, pass);
    }
};

/* Reduces x to `pieces`, and those to y. Logsumexp needs its `maxima`. */
meg_status run_split(meg_handle *handle, const FirstPass &first, const Job &job, const void *x,
                     void *pieces, void *y, const void *maxima = nullptr) {
    Job head = job;
    if (job.mode == MEG_REDUCE_MEAN) head.mode = MEG_REDUCE_SUM;
    head.y_dtype = job.piece_dtype();
    head.y_at = Layout(job.y_at.count, first.team.pieces);
    MEG_TRY(first.run(handle, head, x, pieces, maxima));

    Job tail = job;
    if (job.mode == MEG_REDUCE_SUM_SQR || maxima) tail.mode = MEG_REDUCE_SUM;
    tail.x_dtype = head.y_dtype;
    tail.x_at = head.y_at;
    tail.over = Layout(first.team.pieces, 1);
    const Access access = tail.access(Kernel::rows, true);
    Pass pass = tail.pass(Kernel::rows, access, rows_team(handle, tail, access, false), pieces, y);
    if (maxima) pass.operation = Operation::log_total;
    pass.maxima = maxima;
    return launch_rows(handle, pass);
}

enum { PIECES, MAXIMA };

template <Kernel Chosen>
meg_fit plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const Job job(*problem);
    const FirstPass aligned(handle, job, Chosen, true);
    const Team &team = aligned.team;
    const int64_t pieces =
        aligned.access == Access::packed
            ? meg_max(team.pieces, FirstPass(handle, job, Chosen, false).team.pieces)
            : team.pieces;
    if (pieces > 1) {
        const int size = meg_size_of(job.piece_dtype());
        plan->offset[PIECES] = meg_plan_reserve(plan, job.y_at.count, pieces * size);
        if (job.mode == MEG_REDUCE_LOGSUMEXP)
            plan->offset[MAXIMA] = meg_plan_reserve(plan, job.y_at.count, size);
    }
    /* In decimal digits, for the reader of a log. */
    for (int digit :
         {int(aligned.access), team.lane_bits, team.slice_bits, team.steps, int(team.pieces > 1)})
        plan->variant = 10 * plan->variant + digit;
    return best_kernel(job) == Chosen ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

template <Kernel Chosen>
meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
               char *workspace) {
    const Job job(*problem);
    const void *const x = problem->grid.operand[0].data;
    void *const y = problem->grid.operand[1].data;
    const FirstPass first(handle, job, Chosen, is_aligned(x));
    if (first.team.pieces == 1) return first.run(handle, job, x, y, nullptr);
    void *const pieces = workspace + plan->offset[PIECES];
    if (job.mode != MEG_REDUCE_LOGSUMEXP) return run_split(handle, first, job, x, pieces, y);

    Job largest = job;
    largest.mode = MEG_REDUCE_MAX;
    largest.y_dtype = job.accumulator;
    largest.y_at = Layout(job.y_at.count, 1);
    void *const maxima = workspace + plan->offset[MAXIMA];
    MEG_TRY(run_split(handle, first, largest, x, pieces, maxima));
    return run_split(handle, first, job, x, pieces, y, maxima);
}

const meg_tier rows = {"rows", plan<Kernel::rows>, run<Kernel::rows>};
const meg_tier columns = {"columns", plan<Kernel::columns>, run<Kernel::columns>};

} // namespace
} // namespace meg::reduce

const meg_tier *const meg_cuda_reduce_tiers[] = {&meg::reduce::rows, &meg::reduce::columns, NULL};
