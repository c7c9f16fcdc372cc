/* A copy whose source and destination run along different dimensions.
 *
 * A block reads a patch along the source's runs and writes it along the destination's, through
 * shared memory. The patch is made of square cells, which a thread transposes in registers, so both
 * sides move whole packs; where extents or addresses forbid that, a cell is one element. A patch is
 * square unless one extent is short, and then grows along the other. */
#include "cuda/copy.cuh"
#include "cuda/grid.cuh"

namespace meg {
namespace {

constexpr int threads = 256;
/* Below these, the plain copy finds its neighbours in the cache. */
constexpr int min_destination_run = 16, min_matrix = 1024;

template <int Size, int Side>
struct Cells {
    static constexpr int per_thread = Side > 1 ? (Size == 8 ? 2 : 1) : Size == 8 ? 8 : 16;
    static constexpr int per_patch = threads * per_thread;
    static constexpr int square = per_thread >= 16 ? 64 : per_thread > 1 ? 32 : 16;
};

/* One of the two dimensions that trade places. Lengths are in cells. */
struct Direction {
    Divisor patch, patches;
    uint32_t cells;
    int32_t x_stride, y_stride;
};

struct Transposition {
    Direction across, down; /* along x's runs, and along y's */
    Walk<MEG_MAX_GRID_RANK> x, y;
};

template <int Size, int Side>
__global__ void __launch_bounds__(threads) transpose(const __grid_constant__ Transposition t) {
    using Row = Items<Size, Side>;
    using Item = Unsigned<Size>;
    using Shape = Cells<Size, Side>;
    __shared__ Row held[Side][Shape::per_patch + Shape::square];
    const uint32_t pitch = t.down.patch.value | 1; /* odd, against bank conflicts */

    const uint32_t strip = t.down.patches.quotient(blockIdx.x);
    const uint32_t matrix = t.across.patches.quotient(strip);
    const uint32_t left = (strip - matrix * t.across.patches.value) * t.across.patch.value;
    const uint32_t top = (blockIdx.x - strip * t.down.patches.value) * t.down.patch.value;
    const uint32_t width = min(t.across.patch.value, t.across.cells - left);
    const uint32_t height = min(t.down.patch.value, t.down.cells - top);
    const Item *x = t.x.address<Item>(matrix);
    Item *y = t.y.address<Item>(matrix);

    Row rows[Shape::per_thread][Side];
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++) {
        const uint32_t cell = k * threads + threadIdx.x, down = t.across.patch.quotient(cell);
        const uint32_t across = cell - down * t.across.patch.value;
        if (across >= width || down >= height) continue;
#pragma unroll
        for (int i = 0; i < Side; i++)
            rows[k][i] = Row::load(x + (int32_t(left + across) * Side * t.across.x_stride +
                                        (int32_t(top + down) * Side + i) * t.down.x_stride));
    }
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++) {
        const uint32_t cell = k * threads + threadIdx.x, down = t.across.patch.quotient(cell);
        const uint32_t across = cell - down * t.across.patch.value;
        if (across >= width || down >= height) continue;
#pragma unroll
        for (int j = 0; j < Side; j++)
            Row::from([&](int i) {
                return rows[k][i][j];
            }).store(reinterpret_cast<Item *>(&held[j][across * pitch + down]));
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Shape::per_thread; k++) {
        const uint32_t cell = k * threads + threadIdx.x, across = t.down.patch.quotient(cell);
        const uint32_t down = cell - across * t.down.patch.value;
        if (across >= width || down >= height) continue;
#pragma unroll
        for (int j = 0; j < Side; j++)
            held[j][across * pitch + down].store(
                y + ((int32_t(left + across) * Side + j) * t.across.y_stride +
                     int32_t(top + down) * Side * t.down.y_stride));
    }
}

/* The grid's last two dimensions are across and down. */
template <int Size, int Side>
meg_status launch_cells(meg_handle *handle, const meg_grid &grid) {
    using Shape = Cells<Size, Side>;
    const int outer = grid.rank - 2;
    const int64_t columns = grid.extent[outer] / Side, rows = grid.extent[outer + 1] / Side;
    int64_t width = meg_min(columns, Shape::square), height = Shape::per_patch / width;
    if (height > rows) {
        height = rows;
        width = meg_min(columns, meg_max(width, Shape::per_patch / (height | 1)));
    }
    const auto direction = [&](int d, int64_t cells, int64_t patch) {
        return Direction{Divisor(uint32_t(patch)), Divisor(uint32_t(meg_ceil_div(cells, patch))),
                         uint32_t(cells), int32_t(grid.operand[0].stride[d]),
                         int32_t(grid.operand[1].stride[d])};
    };
    const Transposition t{direction(outer, columns, width),
                          direction(outer + 1, rows, height),
                          {grid, 0, outer},
                          {grid, 1, outer}};
    const auto matrices = uint32_t(grid.count / (columns * rows * Side * Side));
    return launch<transpose<Size, Side>>(
        handle, {matrices * t.across.patches.value * t.down.patches.value, threads}, t);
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
                   grid.extent[last] >= min_destination_run &&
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
