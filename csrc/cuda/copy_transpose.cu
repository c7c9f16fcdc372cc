/* A copy whose source and destination run along different dimensions.
 *
 * A block reads a patch along the source's runs and writes it along the destination's, through
 * shared memory. The patch is made of square cells, which a thread transposes in registers, so both
 * sides move whole packs; where extents or addresses forbid that, a cell is one element. A patch is
 * about square unless one extent is short, and then grows along the other. */
#include <algorithm>

#include "cuda/copy.cuh"
#include "cuda/grid.cuh"

namespace meg {
namespace {

constexpr int threads = 256;

/* Below these sizes, in elements, the copy in packs finds neighbours in the cache. On an H100 in
 * f32, it is 6% behind at a destination run of 17, 1.8 times behind at a source run of 6, and ahead
 * on matrices of 33 by 33 but not on those of 49 by 49. */
constexpr int min_destination_run = 16, min_source_run = 5, min_matrix = 2048;

template <int Size, int Side>
struct Cells {
    static constexpr int per_thread = Side == 1 ? 8 : Side == 2 ? 2 : 1;
    static constexpr int per_patch = threads * per_thread;
    static constexpr int usual_width = per_thread > 1 ? 32 : 16;
    /* No line of a patch is longer than a block, and padding adds a quarter at most. */
    static constexpr int min_width = per_thread, min_height = std::max(per_thread, 4);
};

/* One of the two dimensions that trade places. Lengths are in cells, and strides in elements. */
struct Direction {
    Divisor patches;
    uint32_t cells;
    uint32_t patch_bits; /* the logarithm of a patch's length */
    uint32_t x_stride, y_stride;
};

struct Transposition {
    Direction across, down; /* along x's runs, and along y's */
    Walk<MEG_MAX_GRID_RANK> x, y;
};

/* A thread's cells, when a block covers a patch in lines of 2^bits: one place in several lines. */
struct Place {
    int32_t along, line, line_step;
    int32_t lines_left; /* in the matrix, from its first line on */

    __device__ __forceinline__ Place(uint32_t bits, int32_t length, int32_t lines)
        : along(threadIdx.x & ((1u << bits) - 1)), line(threadIdx.x >> bits),
          line_step(threads >> bits), lines_left(along < length ? lines - line : 0) {}

    __device__ __forceinline__ bool has(int cell) const { return cell * line_step < lines_left; }
};

template <int Size, int Side>
__global__ void __launch_bounds__(threads) transpose(const __grid_constant__ Transposition t) {
    using Row = Items<Size, Side>;
    using Item = Unsigned<Size>;
    using Shape = Cells<Size, Side>;
    /* Whole words and an odd pitch avoid bank conflicts. */
    struct alignas(std::max(sizeof(Row), sizeof(uint32_t))) Slot {
        Row row;
    };
    __shared__ Slot held[Side][Shape::per_patch + Shape::per_patch / Shape::min_height];
    const int32_t pitch = (1 << t.down.patch_bits) + 1;

    const uint32_t strip = t.down.patches.quotient(blockIdx.x);
    const uint32_t matrix = t.across.patches.quotient(strip);
    const uint32_t left = (strip - matrix * t.across.patches.value) << t.across.patch_bits;
    const uint32_t top = (blockIdx.x - strip * t.down.patches.value) << t.down.patch_bits;
    const int32_t width = t.across.cells - left, height = t.down.cells - top;
    const Place in(t.across.patch_bits, width, height), out(t.down.patch_bits, height, width);
    /* These wrap, outside the matrix. */
    uint32_t x = t.x.offset(matrix) +
                 Side * ((left + in.along) * t.across.x_stride + (top + in.line) * t.down.x_stride);
    uint32_t y = t.y.offset(matrix) + Side * ((left + out.line) * t.across.y_stride +
                                              (top + out.along) * t.down.y_stride);

    Row rows[Shape::per_thread][Side] = {};
    await_previous_kernel();
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++, x += in.line_step * Side * t.down.x_stride) {
#pragma unroll
        for (int i = 0; i < Side; i++)
            if (in.has(k)) rows[k][i] = Row::load(t.x.at<Item>(x + i * t.down.x_stride));
    }
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++) {
#pragma unroll
        for (int j = 0; j < Side; j++)
            held[j][in.along * pitch + in.line + k * in.line_step].row =
                Row::from([&](int i) { return rows[k][i][j]; });
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++, y += out.line_step * Side * t.across.y_stride) {
#pragma unroll
        for (int j = 0; j < Side; j++) {
            const Row row = held[j][(out.line + k * out.line_step) * pitch + out.along].row;
            if (out.has(k)) row.store(t.y.at<Item>(y + j * t.across.y_stride));
        }
    }
}

/* The logarithm, rounded up. */
uint32_t bits_for(int64_t length) { return length > 1 ? 64 - __builtin_clzll(length - 1) : 0; }

/* The grid's last two dimensions are across and down. */
template <int Size, int Side>
meg_status launch_cells(meg_handle *handle, const meg_grid &grid) {
    using Shape = Cells<Size, Side>;
    const int outer = grid.rank - 2;
    const int64_t columns = grid.extent[outer] / Side, rows = grid.extent[outer + 1] / Side;
    const uint32_t area = bits_for(Shape::per_patch);
    const uint32_t across =
        bits_for(std::clamp<int64_t>(columns, Shape::min_width, Shape::usual_width));
    const uint32_t down = std::min(area - across, bits_for(meg_max(rows, Shape::min_height)));
    const auto direction = [&](int d, int64_t cells, uint32_t bits) {
        return Direction{Divisor(uint32_t(((cells - 1) >> bits) + 1)), uint32_t(cells), bits,
                         uint32_t(grid.operand[0].stride[d]), uint32_t(grid.operand[1].stride[d])};
    };
    const Transposition t{direction(outer, columns, area - down),
                          direction(outer + 1, rows, down),
                          {grid, 0, outer},
                          {grid, 1, outer}};
    const auto matrices = uint32_t(grid.count / (columns * rows * Side * Side));
    const uint32_t blocks = matrices * t.across.patches.value * t.down.patches.value;
    return launch<transpose<Size, Side>>(handle, {blocks, threads, 0, 1, true}, t);
}

/* Whether an operand, whose runs lie along dimension `run`, is made of aligned packs. */
bool in_packs(const meg_grid &grid, int operand, int run, int items) {
    const meg_grid_operand &own = grid.operand[operand];
    bool fits =
        grid.extent[run] % items == 0 && is_aligned(own.data, items * meg_size_of(own.dtype));
    for (int d = 0; d < grid.rank; d++)
        fits &= d == run ? own.stride[d] == 1 : own.stride[d] % items == 0;
    return fits;
}

/* The dimension other than the last in which x's elements lie closest, or -1. */
int source_run(const meg_grid &grid) {
    const int64_t *stride = grid.operand[0].stride;
    int run = -1;
    for (int d = 0; d < grid.rank - 1; d++)
        if (stride[d] && (run < 0 || std::abs(stride[d]) < std::abs(stride[run]))) run = d;
    return run;
}

meg_status run_piece(meg_handle *handle, meg_grid grid) {
    const int run = source_run(grid);
    /* Cutting a grid into pieces can leave one with nothing to transpose. */
    if (run < 0) return copy_in_packs(handle, grid);
    const int across = grid.rank - 2, down = grid.rank - 1;
    std::swap(grid.extent[run], grid.extent[across]);
    for (int i = 0; i < grid.operands; i++)
        std::swap(grid.operand[i].stride[run], grid.operand[i].stride[across]);
    return with_size(grid.operand[0].dtype, [&](auto item) {
        constexpr int size = sizeof item, side = size == 1 ? 8 : pack_bytes / size;
        return in_packs(grid, 0, across, side) && in_packs(grid, 1, down, side)
                   ? launch_cells<size, side>(handle, grid)
                   : launch_cells<size, 1>(handle, grid);
    });
}

meg_fit plan(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_grid &grid = problem->grid;
    const int run = source_run(grid), last = grid.rank - 1;
    if (run < 0) return MEG_FIT_NONE;
    plan->variant = meg_size_of(grid.operand[0].dtype);
    const int64_t *stride = grid.operand[0].stride;
    return std::abs(stride[run]) < std::abs(stride[last]) &&
                   grid.extent[last] >= min_destination_run && grid.extent[run] >= min_source_run &&
                   grid.extent[run] * grid.extent[last] >= min_matrix
               ? MEG_FIT_BEST
               : MEG_FIT_ABLE;
}

meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    return for_each_piece(problem->grid,
                          [&](const meg_grid &piece) { return run_piece(handle, piece); });
}

} // namespace

const meg_tier transpose_tier = {"transpose", plan, run};

} // namespace meg
