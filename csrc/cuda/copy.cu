/* Strided copy, tile and repeat, at any size, in packs of 16 bytes however short the source's runs.
 *
 * Where the source is repeated at long distances, a thread loads its packs once and stores several
 * copies. When a small source makes an output larger than the cache, the source is fetched in one
 * burst at the start, and the output is streamed so that it does not evict it. On an H100, this
 * saves 5 to 8%. */
#include "cuda/copy.cuh"
#include "cuda/grid_map.cuh"

namespace meg {
namespace {

/* Two and eight are within 2% of this on large outputs. */
constexpr int copies_per_block = 4;
/* A repeated dimension becomes a loop if its runs fill a warp's store, and if one copy is still
 * work for several blocks. */
constexpr int min_repeated_bytes = 512, min_copy_bytes = 32 << 10;
/* One sector. Steps of 64 bytes are 2% slower. */
constexpr int prefetch_bytes = 32;

template <int Size>
struct Copy {
    static constexpr int items = pack_bytes / Size;
    Cover<items> cover;
    Divisor groups; /* the blocks that share the copies of the same points */
    uint32_t copy_count;
    uint32_t prefetches; /* each by one of the first threads */
    bool streams;
    MapOperand<MEG_MAX_GRID_RANK> x, y; /* within one copy */
    Walk<MEG_MAX_GRID_RANK> copies;     /* where each starts in y */
};

template <int Size>
__global__ void __launch_bounds__(map_threads) copy(const __grid_constant__ Copy<Size> c) {
    using Item = Unsigned<Size>;
    constexpr int items = Copy<Size>::items;
    const uint32_t block = c.groups.quotient(blockIdx.x);
    const uint32_t first = (blockIdx.x - block * c.groups.value) * copies_per_block;
    const uint32_t end = min(first + copies_per_block, c.copy_count);
    const ThreadPoints points(c.cover, block);
    await_previous_kernel();
    if (const uint32_t sector = blockIdx.x * map_threads + threadIdx.x; sector < c.prefetches)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(c.x.walk.data + sector * prefetch_bytes));
    const Loaded<Size, items> x(c.x, points);
#pragma unroll
    for (int p = 0; p < map_packs; p++) {
        if (!points.has(p)) return;
        int32_t offset[items];
        if (points.spread) {
            points.locate(c.y.walk, p, offset);
#pragma unroll 1
            for (uint32_t i = first; i < end; i++)
                points.scatter(c.copies.template at<Item>(c.copies.offset(i)), p, offset,
                               x.pack[p]);
            continue;
        }
        Item *const y = c.y.walk.template at<Item>(c.y.walk.offset(points.at(p)));
#pragma unroll 1
        for (uint32_t i = first; i < end; i++) {
            Item *const to = y + c.copies.offset(i);
            if (c.streams)
                __stcs(reinterpret_cast<uint4 *>(to), bit_cast<uint4>(x.pack[p]));
            else
                x.pack[p].store(to);
        }
    }
}

/* Moves the dimensions that are worth a loop out of `grid`, and returns them. */
meg_grid take_copies(meg_grid &grid) {
    const int size = meg_size_of(grid.operand[0].dtype);
    meg_grid copies{1, 0, grid.operands};
    copies.operand[1].data = grid.operand[1].data;
    int64_t run = grid.count;
    for (int d = 0; d < grid.rank; d++) {
        const int64_t extent = grid.extent[d], stride = grid.operand[1].stride[d];
        run /= extent;
        if (grid.operand[0].stride[d] != 0 || stride % (pack_bytes / size) ||
            run < min_repeated_bytes / size ||
            grid.count / (copies.count * extent) < min_copy_bytes / size)
            continue;
        meg_grid_append(&copies, extent, 0, stride);
        copies.count *= extent;
        grid.extent[d] = 1;
    }
    if (copies.rank) meg_grid_simplify(&grid, false);
    return copies;
}

/* The elements of the source if they fill their span from its first on, or else 0. */
int64_t dense_source(const meg_grid &grid) {
    int64_t elements = 1;
    for (int d = grid.rank - 1; d >= 0; d--) {
        const int64_t stride = grid.operand[0].stride[d];
        if (stride == 0) continue;
        if (stride != elements) return 0;
        elements *= grid.extent[d];
    }
    return elements;
}

template <int Size>
meg_status copy_piece(meg_handle *handle, meg_grid piece) {
    Copy<Size> c{};
    const int64_t cache = meg_cuda_context_of(handle)->l2_bytes;
    const int64_t source = dense_source(piece) * Size;
    c.streams = source > 0 && source <= cache / 3 && piece.count * Size > cache;
    c.prefetches = c.streams ? uint32_t(source / prefetch_bytes) : 0;
    const meg_grid copies = take_copies(piece);
    c.copies = {copies, 1, copies.rank};
    c.copy_count = uint32_t(copies.count);
    c.groups = Divisor(uint32_t(meg_ceil_div(copies.count, copies_per_block)));
    c.x = {piece, 0, c.items};
    c.y = {piece, 1, c.items};
    c.cover = {piece, c.y.access};
    return launch<copy<Size>>(handle, map_launch(c.cover.blocks * c.groups.value), c);
}

/* Treats each two neighbours as one element if both operands allow it, which halves the work of
 * finding them. */
bool pair_elements(meg_grid &grid) {
    const int size = meg_size_of(grid.operand[0].dtype), inner = grid.rank - 1;
    if (size == sizeof(uint64_t) || grid.extent[inner] % 2) return false;
    for (int i = 0; i < grid.operands; i++) {
        const meg_grid_operand &operand = grid.operand[i];
        if (operand.stride[inner] != 1 || !is_aligned(operand.data, 2 * size)) return false;
        for (int d = 0; d < inner; d++)
            if (operand.stride[d] % 2) return false;
    }
    for (int i = 0; i < grid.operands; i++) {
        meg_grid_operand &operand = grid.operand[i];
        operand.dtype = size == 1 ? MEG_DTYPE_U16 : size == 2 ? MEG_DTYPE_U32 : MEG_DTYPE_U64;
        for (int d = 0; d < inner; d++)
            operand.stride[d] /= 2;
    }
    grid.extent[inner] /= 2;
    meg_grid_simplify(&grid, false);
    return true;
}

meg_fit plan(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    meg_grid grid = problem->grid;
    plan->variant = 2 * meg_size_of(grid.operand[0].dtype) + (take_copies(grid).count > 1);
    return MEG_FIT_BEST;
}

meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    return copy_in_packs(handle, problem->grid);
}

const meg_tier packs_tier = {"packs", plan, run};

} // namespace

meg_status copy_in_packs(meg_handle *handle, meg_grid grid) {
    while (pair_elements(grid)) {
    }
    return for_each_piece(grid, [&](const meg_grid &piece) {
        return with_size(piece.operand[0].dtype,
                         [&](auto item) { return copy_piece<sizeof item>(handle, piece); });
    });
}

} // namespace meg

const meg_tier *const meg_cuda_copy_tiers[] = {&meg::transpose_tier, &meg::packs_tier, nullptr};
