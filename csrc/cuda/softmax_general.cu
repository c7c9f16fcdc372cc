/* Softmax of any type, length and layout, in three passes over memory: maximum, sum and result.
 *
 * It serves f64, and rows too long for registers. Lanes run along whichever of the axis and the
 * batch is closer in memory. When there are too few rows to fill the GPU, each is cut into pieces,
 * each pass is a launch, and the pieces' maxima and sums meet in the workspace. */
#include "cuda/launch.cuh"
#include "cuda/softmax_general.cuh"

namespace meg::softmax {
namespace {

using namespace general;

enum { WIDTH, WARPS, PIECE, PIECES }; /* the plan's parameters */
enum { MAXIMA, TOTALS };              /* the plan's offsets */
enum { FIND_MAX = 1, FIND_TOTAL = 2, WRITE = 4 };

template <typename Piece>
__global__ void __launch_bounds__(block_threads)
    softmax_general(const __grid_constant__ Job job, int passes) {
    using Math = typename Piece::Math;
    using Real = typename Math::Real;
    using Total = typename Math::Total;
    const meg_rows &rows = job.rows;
    const int threads = job.warps * warp_lanes, thread = threadIdx.x % threads;
    const Team team{job.width, job.warps, thread / job.width, threads / job.width};
    const int64_t tiles = meg_ceil_div(rows.count, job.width) * job.pieces;
    const int64_t per_block = block_threads / threads;
    const bool smooths = Piece::can_smooth && job.extras.smoothing != 0;
    const auto largest = [&](int64_t count, auto load) {
        Real max = -INFINITY;
        team.for_each(count, load, [&](int64_t, Real z) { max = Math::larger(max, z); });
        return team.reduce(max, [](Real a, Real b) { return Math::larger(a, b); });
    };

    for (int64_t turn = blockIdx.x * per_block + threadIdx.x / threads; turn < tiles;
         turn += gridDim.x * per_block) {
        /* The middle launch runs backwards, so that each starts on what the last left in L2. */
        const int64_t tile = passes == FIND_TOTAL ? tiles - 1 - turn : turn;
        const int64_t index = tile % job.pieces, start = index * job.piece;
        const int64_t wanted = tile / job.pieces * job.width + thread % job.width;
        /* Lanes without a row repeat the last one, and store nothing. */
        const int64_t row = meg_min(wanted, rows.count - 1);
        const int64_t count = meg_min(job.piece, rows.length - start);
        const bool leads = wanted == row && team.member == 0;
        const Piece piece(job, row, start);
        const auto z = [&](int64_t i) { return piece.z(i); };
        /* These two go over the piece in their own pass, and over all pieces' results after it. */
        const auto maximum = [&](int set, auto load) {
            Real *maxima = static_cast<Real *>(job.maxima) + (set * rows.count + row) * job.pieces;
            const Real max = passes & FIND_MAX
                                 ? largest(count, load)
                                 : largest(job.pieces, [&](int64_t i) { return maxima[i]; });
            if (passes == FIND_MAX && leads) maxima[index] = max;
            return max;
        };
        const auto sum = [&](int set, auto term) {
            Total *totals =
                static_cast<Total *>(job.totals) + (set * rows.count + row) * job.pieces;
            const Total total = passes & FIND_TOTAL
                                    ? Math::sum(team, count, z, term)
                                    : Math::sum(
                                          team, job.pieces, [&](int64_t i) { return totals[i]; },
                                          [](Total item) { return item; });
            if (passes == FIND_TOTAL && leads) totals[index] = total;
            return total;
        };

        Summary<Real, Total> found{};
        found.max = maximum(0, z);
        if (smooths) found.spread = found.max + maximum(1, [&](int64_t i) { return -z(i); });
        if (passes == FIND_MAX) continue;
        /* A row that is to be zeros gets a maximum of 0 and a total of 1. */
        const bool zeros = piece.gives_zeros(found.max);
        if (zeros) found.max = 0;
        found.total = sum(0, [&](Real item) { return Math::term(item, found.max); });
        if (zeros) found.total = Math::plus_one(found.total);
        if (smooths)
            found.gaps = sum(1, [&](Real item) {
                return Math::gap(item, found.max, found.spread, rows.length);
            });
        if (passes & WRITE) piece.write(team, wanted == row ? count : 0, found);
    }
}

/* Calls `body` with a tag for the kernel's `Piece`. */
template <typename Body>
auto with_piece(const meg_problem &problem, Body body) {
    const bool wide = widest_size(problem.rows) == sizeof(double);
    if (problem.op == MEG_OP_CROSS_ENTROPY)
        return wide ? body(Tag<CrossEntropyPiece<Ordered>>{})
                    : body(Tag<CrossEntropyPiece<Exact>>{});
    if (is_fused(problem))
        return wide ? body(Tag<MaskedPiece<Ordered>>{}) : body(Tag<MaskedPiece<Exact>>{});
    return with_float(problem.rows.operand[0].dtype,
                      [&](auto zero) { return body(Tag<PlainPiece<decltype(zero)>>{}); });
}

meg_fit plan_general(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t along = ceil_pow2(meg_min(meg_ceil_div(rows.length, batch), warp_lanes));
    const int64_t beside = ceil_pow2(meg_min(lanes_beside(rows, 1), warp_lanes));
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
    plan->variant =
        int32_t((pieces > 1) * 1000 + warps * 100 + width) + is_fused(*problem) * fused_variant;
    if (pieces > 1) {
        const int64_t sets = problem->op == MEG_OP_CROSS_ENTROPY ? 2 : 1;
        plan->offset[MAXIMA] = meg_plan_reserve(plan, sets * rows.count * pieces, sizeof(double));
        plan->offset[TOTALS] =
            meg_plan_reserve(plan, sets * rows.count * pieces, sizeof(meg_total));
    }
    return MEG_FIT_BEST;
}

meg_status run_general(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                       char *workspace) {
    const Job job{problem->rows,
                  scale_of(*problem),
                  is_log(*problem),
                  int(plan->param[WIDTH]),
                  int(plan->param[WARPS]),
                  plan->param[PIECE],
                  plan->param[PIECES],
                  workspace + plan->offset[MAXIMA],
                  workspace + plan->offset[TOTALS],
                  Extras(handle, *problem)};
    const int64_t tiles = meg_ceil_div(job.rows.count, job.width) * job.pieces;
    const Launch shape{unsigned(meg_min(meg_ceil_div(tiles, block_warps / job.warps), INT32_MAX)),
                       block_threads};
    return with_piece(*problem, [&](auto piece) {
        const auto pass = [&](int passes) {
            return launch<softmax_general<typename decltype(piece)::Type>>(handle, shape, job,
                                                                           passes);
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
