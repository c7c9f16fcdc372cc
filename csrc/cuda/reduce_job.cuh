/* A reduction as the planner sees it, and how it is written out as a Pass. */
#ifndef MEG_CUDA_REDUCE_JOB_CUH
#define MEG_CUDA_REDUCE_JOB_CUH

#include <algorithm>

#include "cuda/reduce.cuh"
#include "math/reduce.h"

namespace meg::reduce {

/* The points of one operand in row-major order. */
struct Layout {
    int64_t count;
    int rank;
    int64_t extent[MEG_MAX_RANK], stride[MEG_MAX_RANK];

    Layout() = default;

    Layout(int64_t points, int64_t step) : count(points), rank(1) {
        extent[0] = points;
        stride[0] = step;
    }

    /* Merges the dimensions of a simplified grid that only the other operand kept apart. */
    Layout(const meg_grid &both, int operand, bool reorder) {
        if (both.rank == 1) {
            *this = Layout(both.count, both.operand[operand].stride[0]);
            return;
        }
        meg_grid grid;
        grid.rank = 0;
        grid.operands = 1;
        for (int d = 0; d < both.rank; d++)
            meg_grid_append(&grid, both.extent[d], both.operand[operand].stride[d], 0);
        meg_grid_simplify(&grid, reorder);
        count = grid.count;
        rank = grid.rank;
        std::copy_n(grid.extent, rank, extent);
        std::copy_n(grid.operand[0].stride, rank, stride);
    }

    int64_t run() const { return extent[rank - 1]; }
    int64_t step() const { return stride[rank - 1]; }

    /* Whether every aligned group of `width` points is adjacent in memory. */
    bool has_groups(int width) const { return step() == 1 && (rank == 1 || run() % width == 0); }

    /* Whether the outermost `dimensions` keep a pack aligned. */
    bool keeps_aligned(int dimensions, int width) const {
        const auto aligned = [&](int64_t apart) { return (apart & (width - 1)) == 0; };
        return count <= 1 || std::all_of(stride, stride + dimensions, aligned);
    }

    /* The sum of the offsets that the dimensions reach in a direction, 1 or -1. */
    int64_t reach(int direction) const {
        int64_t sum = 0;
        for (int d = 0; d < rank && count > 0; d++)
            sum += meg_max(0, direction * stride[d]) * (extent[d] - 1);
        return sum;
    }

    /* For elements of `size` bytes, `width` at a time. */
    Path path(int size, int width = 1) const {
        const bool near = count <= INT32_MAX && (reach(1) + reach(-1)) * size <= INT32_MAX;
        Path path{count >> bits_within(width), step() * size * width, {}, {}, {}, near, 0};
        for (int d = rank - 1; d > 0; d--) {
            const int64_t points = d == rank - 1 ? extent[d] / width : extent[d];
            const auto jump = int64_t((stride[d - 1] - uint64_t(extent[d]) * stride[d]) * size);
            if (near)
                path.add_wrap(Divisor(uint32_t(points)), jump);
            else
                path.add_wrap(LongDivisor(points), jump);
        }
        return path;
    }
};

enum class Kernel { rows, columns };

/* A problem, or the second pass over the results of its pieces. */
struct Job {
    meg_reduce_mode mode;
    meg_dtype x_dtype, accumulator, y_dtype;
    int64_t count; /* the problem's elements for each output */
    Layout over, x_at, y_at;

    explicit Job(const meg_problem &problem)
        : mode(problem.reduce.mode), x_dtype(problem.grid.operand[0].dtype),
          y_dtype(problem.grid.operand[1].dtype), count(problem.reduce.over.count) {
        accumulator = meg_accumulator(x_dtype, is_extreme() ? x_dtype : y_dtype);
        const bool any_order =
            is_extreme() || meg_kind_of(x_dtype) != MEG_KIND_FLOAT || adds_weights();
        over = Layout(problem.reduce.over, 0, any_order);

        /* More is read than written, so the outputs go in the order of x. */
        const meg_grid &grid = problem.grid;
        meg_grid outputs;
        outputs.rank = 0;
        outputs.operands = 2;
        for (int d = 0; d < grid.rank; d++)
            meg_grid_append(&outputs, grid.extent[d], grid.operand[1].stride[d],
                            grid.operand[0].stride[d]);
        meg_grid_simplify(&outputs, true);
        y_at = Layout(outputs, 0, false);
        x_at = Layout(outputs, 1, false);
    }

    int x_size() const { return meg_size_of(x_dtype); }
    bool is_extreme() const { return mode == MEG_REDUCE_MIN || mode == MEG_REDUCE_MAX; }
    bool adds_weights() const {
        return mode == MEG_REDUCE_LOGSUMEXP && accumulator == MEG_DTYPE_F32;
    }
    bool widens_halves() const { return accumulator == MEG_DTYPE_F32 && x_size() == 2; }
    bool packs_bytes() const { return x_size() == 1 && mode != MEG_REDUCE_PRODUCT; }
    meg_dtype piece_dtype() const { return adds_weights() ? MEG_DTYPE_U64 : accumulator; }

    /* `aligned` says whether x starts at a pack's boundary. */
    Access access(Kernel kernel, bool aligned) const {
        const Layout &along = kernel == Kernel::rows ? over : x_at;
        const Layout &across = kernel == Kernel::rows ? x_at : over;
        const int width = pack_bytes / x_size();
        const bool floats = accumulator == MEG_DTYPE_F32 && x_dtype != MEG_DTYPE_U64;
        if (!(floats || packs_bytes()) || !along.has_groups(width)) return Access::loose;
        if (aligned && along.run() % width == 0 && along.keeps_aligned(along.rank - 1, width) &&
            across.keeps_aligned(across.rank, width))
            return Access::packed;
        return x_size() <= (kernel == Kernel::rows ? 2 : 1) ? Access::shifted : Access::loose;
    }

    int group_width(Access access) const {
        return access == Access::loose ? group_elements : pack_bytes / x_size();
    }

    Pass pass(Kernel kernel, Access access, const Team &team, const void *x, void *y) const {
        const int size = x_size(), width = access == Access::packed ? pack_bytes / size : 1;
        Pass pass{};
        pass.operation = operation();
        pass.access = access;
        pass.adjacent = over.has_groups(group_elements);
        pass.square = mode == MEG_REDUCE_SUM_SQR;
        pass.mean = mode == MEG_REDUCE_MEAN;
        pass.x_dtype = x_dtype;
        pass.accumulator = accumulator;
        pass.y_dtype = y_dtype;
        pass.x_size = size;
        pass.sign = meg_is_signed(x_dtype) ? meg_highest(x_dtype) + 1 : 0;
        pass.wraps_to =
            meg_kind_of(y_dtype) & MEG_KIND_INTEGER && !pass.mean ? meg_size_of(y_dtype) : 0;
        const bool packed_bytes = size == 1 && access != Access::loose;
        pass.flip = flip(accumulator == MEG_DTYPE_F32 || packed_bytes ? 32 : 64);
        pass.padding = packed_bytes ? padding() * 0x01010101 : padding();
        pass.count = count;
        pass.x = static_cast<const char *>(x);
        pass.lowest = pass.x - (over.reach(-1) + x_at.reach(-1)) * size;
        pass.highest = pass.x + (over.reach(1) + x_at.reach(1)) * size;
        pass.y = static_cast<char *>(y);
        pass.piece_step = meg_size_of(y_dtype);
        pass.team = team;
        if (team.pieces > 1) pass.tiles = LongDivisor(team.tiles);
        pass.over = over.path(size, kernel == Kernel::rows ? width : 1);
        pass.x_at = x_at.path(size, kernel == Kernel::rows ? 1 : width);
        pass.y_at = y_at.path(meg_size_of(y_dtype));
        return pass;
    }

  private:
    Operation operation() const {
        if (is_extreme()) return Operation::extreme;
        if (mode == MEG_REDUCE_LOGSUMEXP) return Operation::weigh;
        return mode == MEG_REDUCE_PRODUCT ? Operation::product : Operation::sum;
    }

    uint64_t flip(int bits) const {
        const uint64_t top = uint64_t{1} << (bits - 1);
        const bool least = mode == MEG_REDUCE_MIN;
        if (meg_kind_of(accumulator) == MEG_KIND_FLOAT) return least ? top : 0;
        return (meg_is_signed(accumulator) ? top : 0) ^ (least ? UINT64_MAX : 0);
    }

    uint64_t padding() const {
        const uint64_t bits =
            meg_cast_bits(meg_plain(meg_accumulator(x_dtype, x_dtype)), meg_plain(x_dtype),
                          meg_reduce_identity(mode, x_dtype, x_dtype));
        return widens_halves() ? bits << 16 | bits : bits;
    }
};

} // namespace meg::reduce

#endif
