/* Softmax of any type, length and layout, in three passes over memory: maximum, sum and result.
 *
 * It serves f64, and rows too long for registers. Lanes run along whichever of the axis and the
 * batch is closer in memory. When there are too few rows to fill the GPU, each is cut into pieces,
 * each pass is a launch, and the pieces' maxima and sums meet in the workspace. */
#include "cuda/launch.cuh"
#include "cuda/softmax_steps.cuh"
#include "cuda/softmax_tiers.h"
#include "math/sum.h"

namespace meg::softmax {
namespace {

enum { WIDTH, WARPS, PIECE, PIECES }; /* the plan's parameters */
enum { MAXIMA, TOTALS };              /* the plan's offsets */
enum { FIND_MAX = 1, FIND_TOTAL = 2, WRITE = 4 };

constexpr int block_warps = 8, block_threads = block_warps * warp_lanes;
constexpr int batch = 8; /* loads that a thread has in flight */

/* A tile is `width` rows by one piece, and is taken by one warp or by a whole block. */
struct Job {
    meg_rows rows;
    double scale;
    bool log;
    int width, warps;
    int64_t piece, pieces; /* a piece's length is a power of two */
    void *maxima, *totals; /* rows x pieces */
};

/* The threads that share a row. */
struct Team {
    int width, warps, member, size;

    /* Joins in the order of math/sum.h. */
    template <typename Value, typename Join>
    __device__ Value reduce(Value value, Join join) const {
        __shared__ Value of_warp[block_warps][warp_lanes];
        for (int bit = width; bit < warp_lanes; bit *= 2)
            value = join(value, __shfl_xor_sync(all_lanes, value, bit));
        if (warps == 1) return value;
        const int lane = threadIdx.x % warp_lanes;
        __syncthreads();
        of_warp[threadIdx.x / warp_lanes][lane] = value;
        __syncthreads();
        return tree<block_warps>([&](int warp) { return of_warp[warp][lane]; }, join);
    }

    template <int Count, typename Item, typename Join>
    static __device__ __forceinline__ auto tree(Item item, Join join, int first = 0) {
        if constexpr (Count == 1)
            return item(first);
        else
            return join(tree<Count / 2>(item, join, first),
                        tree<Count / 2>(item, join, first + Count / 2));
    }

    /* Calls use(i, load(i)) for this thread's share of 0 to count - 1. */
    template <typename Load, typename Use>
    __device__ __forceinline__ void for_each(int64_t count, Load load, Use use) const {
        int64_t i = member;
#pragma unroll 1
        for (; i + (batch - 1) * size < count; i += batch * size) {
            decltype(load(i)) loaded[batch];
#pragma unroll
            for (int k = 0; k < batch; k++)
                loaded[k] = load(i + k * size);
#pragma unroll
            for (int k = 0; k < batch; k++)
                use(i + k * size, loaded[k]);
        }
#pragma unroll 1
        for (; i < count; i += size)
            use(i, load(i));
    }
};

struct Plus {
    template <typename Value>
    __device__ Value operator()(Value a, Value b) const {
        return a + b;
    }
};

/* The arithmetic of f32, f16 and bf16. */
struct Exact {
    using Real = float;
    using Total = meg_total;

    static __device__ float larger(float a, float b) { return max_or_nan(a, b); }
    static __device__ Total term(float z, float max) {
        return meg_total_of(__float2ull_rn(meg_weight(z - max)));
    }

    template <typename Load, typename Term>
    static __device__ Total sum(const Team &team, int64_t count, Load load, Term term) {
        Total total = {0, 0};
        team.for_each(count, load,
                      [&](int64_t, auto item) { total = meg_total_add(total, term(item)); });
        return {team.reduce(total.high, Plus{}), team.reduce(total.low, Plus{})};
    }

    static __device__ auto result(bool log, float max, Total total) {
        return [=, finish = Finish(log, total)](float z) {
            uint64_t unused = 0;
            return finish(weigh(log, z, max, unused));
        };
    }
};

/* The arithmetic of f64. A NaN, or a maximum that is not finite, makes the total NaN. */
struct Ordered {
    using Real = double;
    using Total = double;

    static __device__ double larger(double a, double b) { return fmax(a, b); }
    static __device__ Total term(double z, double max) { return exp(z - max); }

    template <typename Load, typename Term>
    static __device__ Total sum(const Team &team, int64_t count, Load load, Term term) {
        constexpr int run = 4;
        meg_sum_f64 total;
        total.count = 0;
        for (int64_t start = 0; start < count; start += run * team.size) {
            const int64_t first = start + run * team.member;
            const auto item = [&](int k) {
                return first + k < count ? term(load(first + k)) : 0.0;
            };
            meg_sum_f64_add(&total, team.reduce(Team::tree<run>(item, Plus{}), Plus{}));
        }
        return meg_sum_f64_result(&total);
    }

    static __device__ auto result(bool log, double max, Total total) {
        return [=, log_total = log ? ::log(total) : 0.0](double z) {
            return log ? z - max - log_total : exp(z - max) / total;
        };
    }
};

template <typename T>
__global__ void __launch_bounds__(block_threads)
    softmax_general(const __grid_constant__ Job job, int passes) {
    using Math = std::conditional_t<std::is_same_v<T, double>, Ordered, Exact>;
    using Real = typename Math::Real;
    using Total = typename Math::Total;
    const meg_rows &rows = job.rows;
    const int threads = job.warps * warp_lanes, thread = threadIdx.x % threads;
    const Team team{job.width, job.warps, thread / job.width, threads / job.width};
    const int64_t tiles = meg_ceil_div(rows.count, job.width) * job.pieces;
    const int64_t per_block = block_threads / threads;
    const auto largest = [&](int64_t count, auto load) {
        Real max = -INFINITY;
        team.for_each(count, load, [&](int64_t, Real z) { max = Math::larger(max, z); });
        return team.reduce(max, [](Real a, Real b) { return Math::larger(a, b); });
    };

    for (int64_t turn = blockIdx.x * per_block + threadIdx.x / threads; turn < tiles;
         turn += gridDim.x * per_block) {
        /* The middle launch runs backwards, so that each starts on what the last left in L2. */
        const int64_t tile = passes == FIND_TOTAL ? tiles - 1 - turn : turn;
        const int64_t piece = tile % job.pieces, start = piece * job.piece;
        const int64_t wanted = tile / job.pieces * job.width + thread % job.width;
        /* Lanes without a row repeat the last one, and store nothing. */
        const int64_t row = meg_min(wanted, rows.count - 1);
        const int64_t count = meg_min(job.piece, rows.length - start);
        const int64_t x_step = rows.operand[0].step, y_step = rows.operand[1].step;
        const T *x = static_cast<const T *>(rows.operand[0].data) + meg_row_offset(&rows, 0, row) +
                     start * x_step;
        T *y =
            static_cast<T *>(rows.operand[1].data) + meg_row_offset(&rows, 1, row) + start * y_step;
        Real *maxima = static_cast<Real *>(job.maxima) + row * job.pieces;
        Total *totals = static_cast<Total *>(job.totals) + row * job.pieces;
        const bool leads = wanted == row && team.member == 0;
        const auto z = [=, scale = Real(job.scale)](int64_t i) {
            return widen(x[i * x_step]) * scale;
        };

        const Real max = passes & FIND_MAX
                             ? largest(count, z)
                             : largest(job.pieces, [&](int64_t i) { return maxima[i]; });
        if (passes == FIND_MAX) {
            if (leads) maxima[piece] = max;
            continue;
        }
        const Total total =
            passes & FIND_TOTAL
                ? Math::sum(team, count, z, [&](Real item) { return Math::term(item, max); })
                : Math::sum(
                      team, job.pieces, [&](int64_t i) { return totals[i]; },
                      [](Total item) { return item; });
        if (passes == FIND_TOTAL) {
            if (leads) totals[piece] = total;
            continue;
        }
        const auto result = Math::result(job.log, max, total);
        team.for_each(wanted == row ? count : 0, z,
                      [&](int64_t i, Real item) { y[i * y_step] = narrow<T>(result(item)); });
    }
}

meg_fit plan_general(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t along = ceil_pow2(meg_min(meg_ceil_div(rows.length, batch), warp_lanes));
    const int64_t beside =
        lanes_run_across(rows) ? ceil_pow2(meg_min(rows.extent[rows.rank - 1], warp_lanes)) : 1;
    const int64_t width = meg_max(beside, warp_lanes / along);
    const int64_t warps = rows.length > block_threads * batch / width ? block_warps : 1;
    const int64_t depth = warps * warp_lanes / width, tiles = meg_ceil_div(rows.count, width);
    const int64_t wanted = meg_ceil_div(meg_cuda_context_of(handle)->multiprocessors * 16, tiles);
    /* Every piece reads its row's partial results, so a piece is longer than their number. */
    int64_t piece = meg_max(depth * 32, 1024);
    while (piece < rows.length / wanted || piece < rows.length / piece * 8)
        piece *= 2;
    const int64_t pieces = meg_ceil_div(rows.length, piece);
    plan->param[WIDTH] = width;
    plan->param[WARPS] = warps;
    plan->param[PIECE] = piece;
    plan->param[PIECES] = pieces;
    plan->variant = int32_t((pieces > 1) * 1000 + warps * 100 + width);
    if (pieces > 1) {
        plan->offset[MAXIMA] = meg_plan_reserve(plan, rows.count * pieces, sizeof(double));
        plan->offset[TOTALS] = meg_plan_reserve(plan, rows.count * pieces, sizeof(meg_total));
    }
    return MEG_FIT_BEST;
}

meg_status run_general(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                       char *workspace) {
    const Job job{problem->rows,
                  problem->softmax.scale,
                  problem->softmax.log,
                  int(plan->param[WIDTH]),
                  int(plan->param[WARPS]),
                  plan->param[PIECE],
                  plan->param[PIECES],
                  workspace + plan->offset[MAXIMA],
                  workspace + plan->offset[TOTALS]};
    const int64_t tiles = meg_ceil_div(job.rows.count, job.width) * job.pieces;
    const Launch shape{unsigned(meg_min(meg_ceil_div(tiles, block_warps / job.warps), INT32_MAX)),
                       block_threads};
    return with_float(job.rows.operand[0].dtype, [&](auto zero) {
        const auto pass = [&](int passes) {
            return launch<softmax_general<decltype(zero)>>(handle, shape, job, passes);
        };
        if (job.pieces == 1) return pass(FIND_MAX | FIND_TOTAL | WRITE);
        MEG_TRY(pass(FIND_MAX));
        MEG_TRY(pass(FIND_TOTAL));
        return pass(WRITE);
    });
}

} // namespace

const meg_tier general_tier = {"general", plan_general, run_general};

} // namespace meg::softmax
