/* Reduce on CUDA: chooses the kernel, shares the work among threads, and runs the passes. */
#include <algorithm>

#include "cuda/reduce.cuh"
#include "math/reduce.h"

namespace meg::reduce {
namespace {

constexpr int threads_per_multiprocessor = 4096;
constexpr int row_steps = 2;
constexpr int row_piece_steps = 8;
constexpr int column_steps = 16;
constexpr int unsplit_steps = 4;
constexpr int column_lane_bits = 5;
constexpr int row_groups = 4;
constexpr int loose_lane_outputs = 4;
constexpr int shortest_row_run = 8;

enum class Kernel { rows, columns };

/* For n >= 0. */
int ceil_log2(int64_t n) { return n > 1 ? 64 - __builtin_clzll(n - 1) : 0; }

meg_grid line(int64_t extent, int64_t stride) {
    meg_grid grid;
    grid.rank = 0;
    grid.operands = 1;
    grid.count = extent;
    meg_grid_append(&grid, extent, stride, 0);
    return grid;
}

int64_t inner_extent(const meg_grid &grid) { return grid.extent[grid.rank - 1]; }
int64_t inner_stride(const meg_grid &grid) { return grid.operand[0].stride[grid.rank - 1]; }

/* A grid over one operand of another, in the same order. */
meg_grid operand_grid(const meg_grid &both, int operand) {
    meg_grid grid = line(1, 1);
    for (int d = 0; d < both.rank; d++)
        meg_grid_append(&grid, both.extent[d], both.operand[operand].stride[d], 0);
    meg_grid_simplify(&grid, false);
    return grid;
}

/* Takes the innermost dimension `width` elements at a time. */
Walk walk(const meg_grid &grid, int size, int width = 1) {
    Walk walk{grid.count / width, inner_stride(grid) * size * width, grid.rank - 1, false, {}};
    const int64_t *stride = grid.operand[0].stride;
    int64_t reach = 0;
    for (int d = 0; d < grid.rank; d++)
        reach += std::abs(stride[d]) * (grid.extent[d] - 1);
    walk.near = grid.count <= INT32_MAX && reach <= INT32_MAX / size;
    for (int i = 0, d = grid.rank - 1; d > 0; i++, d--) {
        const int64_t extent = i == 0 ? grid.extent[d] / width : grid.extent[d];
        const uint64_t jump = stride[d - 1] - uint64_t(grid.extent[d]) * stride[d];
        walk.wrap[i] = {Divisor(uint32_t(meg_min(extent, INT32_MAX))), LongDivisor(extent),
                        int64_t(jump * size)};
    }
    return walk;
}

bool strides_divide(const meg_grid &grid, int rank, int width) {
    const int64_t *stride = grid.operand[0].stride;
    return grid.count <= 1 ||
           std::all_of(stride, stride + rank, [&](int64_t s) { return s % width == 0; });
}

/* A problem, or a later pass over the results of its pieces. */
struct Job {
    meg_reduce_mode mode;
    meg_dtype x_dtype, accumulator, y_dtype;
    int64_t count;
    meg_grid over, x_at, y_at;

    explicit Job(const meg_problem &problem)
        : mode(problem.reduce.mode), x_dtype(problem.grid.operand[0].dtype),
          y_dtype(problem.grid.operand[1].dtype), count(problem.reduce.over.count),
          over(problem.reduce.over) {
        accumulator = meg_accumulator(x_dtype, is_extreme() ? x_dtype : y_dtype);
        const bool any_order = is_extreme() || meg_kind_of(x_dtype) != MEG_KIND_FLOAT ||
                               (mode == MEG_REDUCE_LOGSUMEXP && accumulator == MEG_DTYPE_F32);
        if (any_order) meg_grid_simplify(&over, true);
        /* More is read than written, so outputs go in the order of x. */
        meg_grid outputs = problem.grid;
        std::swap(outputs.operand[0], outputs.operand[1]);
        meg_grid_simplify(&outputs, true);
        x_at = operand_grid(outputs, 1);
        y_at = operand_grid(outputs, 0);
    }

    bool is_extreme() const { return mode == MEG_REDUCE_MIN || mode == MEG_REDUCE_MAX; }

    /* The elements in a pack, or 1 if the layout has no packs for this kernel. */
    int pack_width(Kernel kernel) const {
        const meg_grid &along = kernel == Kernel::rows ? over : x_at;
        const meg_grid &across = kernel == Kernel::rows ? x_at : over;
        const int width = pack_bytes / meg_size_of(x_dtype);
        const bool packs = accumulator == MEG_DTYPE_F32 && inner_stride(along) == 1 &&
                           inner_extent(along) % width == 0 &&
                           strides_divide(along, along.rank - 1, width) &&
                           strides_divide(across, across.rank, width);
        return packs ? width : 1;
    }

    Kernel best_kernel() const {
        if (x_at.count == 1) return Kernel::rows;
        const bool nearer = std::abs(inner_stride(over)) < std::abs(inner_stride(x_at));
        const bool long_runs =
            inner_extent(over) >= shortest_row_run || pack_width(Kernel::rows) > 1;
        return nearer && long_runs ? Kernel::rows : Kernel::columns;
    }
};

/* The most steps, a power of two up to `limit`, that leave the device enough threads. */
int affordable_steps(const meg_handle *handle, double thread_steps, int limit) {
    const int threads = meg_cuda_context_of(handle)->multiprocessors * threads_per_multiprocessor;
    int steps = 1;
    while (steps < limit && thread_steps >= 2.0 * steps * threads)
        steps *= 2;
    return steps;
}

/* Shares `length` steps among a team's slices, and cuts pieces if each would get many over `steps`.
 */
void share_steps(Team &team, int64_t length, int64_t steps) {
    const int64_t whole = int64_t{1} << ceil_log2(meg_ceil_div(length, 1 << team.slice_bits));
    team.steps = int(whole <= meg_max(steps, unsplit_steps) ? whole : steps);
    team.pieces = meg_max(1, meg_ceil_div(length, int64_t{team.steps} << team.slice_bits));
}

Team rows_team(const meg_handle *handle, const Job &job, int width, bool may_split) {
    constexpr int warp_bits = 5;
    const int64_t groups = meg_ceil_div(job.over.count, width > 1 ? width : group_elements);
    Team team;
    team.lane_bits = std::min(warp_bits, ceil_log2(meg_ceil_div(groups, row_groups)));
    const int64_t length = meg_ceil_div(groups, step_groups << team.lane_bits);
    const double thread_steps = double(job.x_at.count) * double(length << team.lane_bits);
    const int steps = affordable_steps(handle, thread_steps, row_piece_steps);
    team.slice_bits = std::min(block_bits - warp_bits,
                               ceil_log2(meg_ceil_div(length, std::min(steps, row_steps))));
    share_steps(team, length, may_split ? steps : INT32_MAX);
    team.tiles = meg_ceil_div(job.x_at.count, block_threads >> (team.lane_bits + team.slice_bits));
    return team;
}

Team columns_team(const meg_handle *handle, const Job &job, int width) {
    const int64_t groups = meg_ceil_div(job.x_at.count, width > 1 ? width : group_elements);
    const int64_t length = meg_ceil_div(job.over.count, step_groups);
    const int steps = affordable_steps(handle, double(groups) * double(length), column_steps);
    const int64_t lanes = width > 1 ? groups : meg_ceil_div(job.x_at.count, loose_lane_outputs);
    Team team;
    team.slice_bits = std::min(block_bits - std::min(column_lane_bits, ceil_log2(lanes)),
                               ceil_log2(meg_ceil_div(length, steps)));
    team.lane_bits = block_bits - team.slice_bits;
    share_steps(team, length, steps);
    team.tiles = meg_ceil_div(groups, 1 << team.lane_bits);
    return team;
}

Team first_team(const meg_handle *handle, const Job &job, Kernel kernel, int width) {
    return kernel == Kernel::rows ? rows_team(handle, job, width, true)
                                  : columns_team(handle, job, width);
}

Operation operation_of(const Job &job) {
    if (job.is_extreme()) return Operation::extreme;
    if (job.mode == MEG_REDUCE_LOGSUMEXP) return Operation::weigh;
    return job.mode == MEG_REDUCE_PRODUCT ? Operation::product : Operation::sum;
}

uint64_t flip_of(const Job &job) {
    const uint64_t top = uint64_t{1} << (8 * meg_size_of(job.accumulator) - 1);
    const bool min = job.mode == MEG_REDUCE_MIN;
    if (meg_kind_of(job.accumulator) == MEG_KIND_FLOAT) return min ? top : 0;
    return (meg_is_signed(job.accumulator) ? top : 0) ^ (min ? UINT64_MAX : 0);
}

uint64_t padding_of(const Job &job) {
    const uint64_t bits =
        meg_cast_bits(meg_plain(meg_accumulator(job.x_dtype, job.x_dtype)), meg_plain(job.x_dtype),
                      meg_reduce_identity(job.mode, job.x_dtype, job.x_dtype));
    const bool pairs = job.accumulator == MEG_DTYPE_F32 && meg_size_of(job.x_dtype) == 2;
    return pairs ? bits << 16 | bits : bits;
}

/* A pass that writes the job's results. */
Pass make_pass(const Job &job, Kernel kernel, int width, const Team &team, const void *x, void *y) {
    Pass pass{};
    pass.operation = operation_of(job);
    pass.packed = width > 1;
    pass.square = job.mode == MEG_REDUCE_SUM_SQR;
    pass.mean = job.mode == MEG_REDUCE_MEAN;
    pass.x_dtype = job.x_dtype;
    pass.accumulator = job.accumulator;
    pass.y_dtype = job.y_dtype;
    pass.x_size = meg_size_of(job.x_dtype);
    pass.sign = meg_is_signed(job.x_dtype) ? meg_highest(job.x_dtype) + 1 : 0;
    pass.flip = flip_of(job);
    pass.padding = padding_of(job);
    pass.count = job.count;
    pass.x = static_cast<const char *>(x);
    pass.y = static_cast<char *>(y);
    pass.team = team;
    if (team.pieces > 1) pass.tiles = LongDivisor(team.tiles);
    pass.over = walk(job.over, pass.x_size, kernel == Kernel::rows ? width : 1);
    pass.x_at = walk(job.x_at, pass.x_size, kernel == Kernel::rows ? 1 : width);
    pass.y_at = walk(job.y_at, meg_size_of(job.y_dtype));
    return pass;
}

/* What a piece's result is. */
meg_dtype piece_dtype(const Job &job) {
    const bool weights = job.mode == MEG_REDUCE_LOGSUMEXP && job.accumulator == MEG_DTYPE_F32;
    return weights ? MEG_DTYPE_U64 : job.accumulator;
}

struct Call {
    meg_handle *handle;
    Kernel kernel;
    int width;
    Team team;
    const void *x;
    void *pieces;

    meg_status first_pass(Pass &pass, bool follows) const {
        return (kernel == Kernel::rows ? launch_rows : launch_columns)(handle, pass, follows);
    }

    meg_status run_whole(const Job &job, void *y) const {
        Pass pass = make_pass(job, kernel, width, team, x, y);
        return first_pass(pass, false);
    }

    /* Logsumexp needs the maxima. */
    meg_status run_split(Job job, void *y, const void *maxima) const {
        const meg_grid starts = line(job.x_at.count, team.pieces);
        Pass first = make_pass(job, kernel, width, team, x, pieces);
        first.mean = false;
        first.maxima = maxima;
        first.y_dtype = piece_dtype(job);
        first.y_at = walk(starts, meg_size_of(first.y_dtype));
        first.piece_shift = ceil_log2(meg_size_of(first.y_dtype));
        MEG_TRY(first_pass(first, maxima));

        job.x_dtype = first.y_dtype;
        job.over = line(team.pieces, 1);
        job.x_at = starts;
        if (maxima || job.mode == MEG_REDUCE_SUM_SQR) job.mode = MEG_REDUCE_SUM;
        const int packs = maxima ? 1 : job.pack_width(Kernel::rows);
        Pass second =
            make_pass(job, Kernel::rows, packs, rows_team(handle, job, packs, false), pieces, y);
        if (maxima) second.operation = Operation::log_total;
        second.maxima = maxima;
        return launch_rows(handle, second, true);
    }
};

enum { PIECES, MAXIMA };

template <Kernel kernel>
meg_fit plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const Job job(*problem);
    const int width = job.pack_width(kernel);
    const Team team = first_team(handle, job, kernel, width);
    /* If x turns out to be misaligned, it is read without packs. */
    const int64_t pieces = meg_max(team.pieces, first_team(handle, job, kernel, 1).pieces);
    if (pieces > 1) {
        const int size = meg_size_of(piece_dtype(job));
        plan->offset[PIECES] = meg_plan_reserve(plan, job.x_at.count, pieces * size);
        if (job.mode == MEG_REDUCE_LOGSUMEXP)
            plan->offset[MAXIMA] = meg_plan_reserve(plan, job.x_at.count, size);
    }
    plan->variant = (width > 1) + 2 * (team.pieces > 1) + 4 * (team.steps > 1) +
                    8 * team.slice_bits + 128 * team.lane_bits;
    return job.best_kernel() == kernel ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

template <Kernel kernel>
meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
               char *workspace) {
    const Job job(*problem);
    const void *const x = problem->grid.operand[0].data;
    void *const y = problem->grid.operand[1].data;
    const int width = is_aligned(x) ? job.pack_width(kernel) : 1;
    const Call call{handle, kernel,
                    width,  first_team(handle, job, kernel, width),
                    x,      workspace + plan->offset[PIECES]};
    if (call.team.pieces == 1) return call.run_whole(job, y);
    if (job.mode != MEG_REDUCE_LOGSUMEXP) return call.run_split(job, y, nullptr);

    Job largest = job;
    largest.mode = MEG_REDUCE_MAX;
    largest.y_dtype = job.accumulator;
    largest.y_at = line(job.y_at.count, 1);
    void *const maxima = workspace + plan->offset[MAXIMA];
    MEG_TRY(call.run_split(largest, maxima, nullptr));
    return call.run_split(job, y, maxima);
}

const meg_tier rows = {"rows", plan<Kernel::rows>, run<Kernel::rows>};
const meg_tier columns = {"columns", plan<Kernel::columns>, run<Kernel::columns>};

} // namespace
} // namespace meg::reduce

const meg_tier *const meg_cuda_reduce_tiers[] = {&meg::reduce::rows, &meg::reduce::columns, NULL};
