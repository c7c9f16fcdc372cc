/* Argsort of rows that fit in a block's shared memory: up to 32768 elements.
 *
 * A block takes a tile of rows, each padded to a power of two. It sorts by 16 bits of the key at a
 * time, lowest first, with the element's current position in the other half of a 32-bit word. That
 * makes each round stable, and a comparison one min and one max, where a whole key with its index
 * would take six instructions. Global memory is read once and written once. */
#include "cuda/argsort.cuh"
#include "cuda/sort_network.cuh"
#include "cuda/vector.cuh"

namespace meg::argsort {
namespace {

/* The elements that a thread holds, for each goal. */
constexpr int latency_items = 8, throughput_items = 32;
/* The threads of a block of short rows; 64 were no faster. */
constexpr int usual_threads = 128;
constexpr int max_threads = 1024;
/* Several rounds of 32 items spill at the 64 registers that the largest block allows, so smaller
 * blocks have a kernel of their own: f32 262144x32 takes 40 us with it and 48 without (H100). */
constexpr int roomy_threads = 256, roomy_blocks = 3;
/* Eight interleaved rows of 4-byte elements fill a sector of global memory. */
constexpr int across_row_bits = 3;
/* The widest spacing of rows that keeps the offsets in a tile within 32 bits. */
constexpr int64_t max_pitch = UINT32_MAX / (usual_threads * throughput_items);

/* How a block's threads walk global memory. */
enum class Walk {
    flat,  /* a row's elements are adjacent, and the rows are evenly spaced */
    along, /* neighbouring threads take neighbouring elements of a row */
    across /* neighbouring threads take neighbouring rows */
};

struct Tiling {
    int span_bits; /* a row is padded to 2^span_bits */
    int row_bits;  /* a tile has 2^row_bits rows */
    Walk load, store;
};

/* The rows that a block sorts. */
struct Tile {
    int64_t first_row;
    uint32_t rows, columns;

    __device__ Tile(const meg_rows &all, const Tiling &tiling)
        : first_row(int64_t{blockIdx.x} << tiling.row_bits),
          rows(uint32_t(meg_min(all.count - first_row, 1 << tiling.row_bits))),
          columns(uint32_t(all.length)) {}
};

/* A thread's share of a tile that is not flat. */
struct Share {
    uint32_t row, row_step, column, column_step;

    __device__ Share(const Tiling &tiling, Walk walk) {
        const bool along = walk == Walk::along;
        const uint32_t fewest = along ? min(8, 1 << tiling.span_bits) : 1; /* to fill a sector */
        column_step = max(blockDim.x >> tiling.row_bits, fewest);
        row_step = blockDim.x / column_step;
        row = along ? threadIdx.x / column_step : threadIdx.x % row_step;
        column = along ? threadIdx.x % column_step : threadIdx.x / row_step;
    }
};

/* Where a position of the tile is in shared memory. Skipping every 33rd slot keeps the order, and
 * spreads both a warp's neighbouring positions and its threads' first positions over the banks. */
__host__ __device__ constexpr uint32_t slot_of(uint32_t position) {
    return position + position / 32;
}
__device__ uint32_t position_of(uint32_t slot) {
    return slot - __umulhi(slot, UINT32_MAX / 33 + 1);
}

/* A thread's share of a flat tile is every 32nd position from this one. */
template <int Items>
__device__ uint32_t first_position() {
    return threadIdx.x / 32 * (32 * Items) + threadIdx.x % 32;
}

/* Calls `visit(i, offset, present)` for a thread's share of a flat tile, where `offset` counts from
 * the tile's first element. A warp that meets no padding has constant offsets and no tests. */
template <int Items, typename Visit>
__device__ void walk_flat(const Tiling &tiling, const Tile &tile, uint32_t pitch, Visit visit) {
    const uint32_t span = 1u << tiling.span_bits, first = first_position<Items>();
    const uint32_t unpadded =
        tile.columns == span && pitch == span ? tile.rows * span : tile.columns;
    if ((threadIdx.x / 32 + 1) * (32 * Items) <= unpadded) {
#pragma unroll
        for (int i = 0; i < Items; i++)
            visit(i, uint64_t{first} + 32 * i, true);
    } else {
#pragma unroll
        for (int i = 0; i < Items; i++) {
            const uint32_t row = (first + 32 * i) >> tiling.span_bits;
            const uint32_t column = (first + 32 * i) & (span - 1);
            visit(i, row * pitch + column, row < tile.rows && column < tile.columns);
        }
    }
}

template <int Items, typename Bits>
__device__ void load_flat(const meg_rows &rows, const Tiling &tiling, const Tile &tile,
                          Bits padding, Bits *elements) {
    const InputRow<Bits> input(rows, tile.first_row);
    const uint32_t pitch = uint32_t(rows.operand[X].stride[0]);
    Bits loaded[Items];
    walk_flat<Items>(tiling, tile, pitch, [&](int i, uint64_t offset, bool present) {
        loaded[i] = present ? input.template load<true>(offset) : padding;
    });
#pragma unroll
    for (int i = 0; i < Items; i++)
        elements[slot_of(first_position<Items>()) + slot_of(32 * i)] = loaded[i];
}

template <int Items, typename Bits>
__device__ void load_strided(const meg_rows &rows, const Tiling &tiling, const Tile &tile,
                             Bits padding, Bits *elements) {
    constexpr int batch = 8; /* loads in flight */
    const Share share(tiling, tiling.load);
    const uint32_t span = min(1u << tiling.span_bits, blockDim.x * Items);
    for (uint32_t row = share.row; row < tile.rows; row += share.row_step) {
        const InputRow<Bits> input(rows, tile.first_row + row);
#pragma unroll 1
        for (uint32_t first = share.column; first < span; first += batch * share.column_step) {
            Bits loaded[batch];
#pragma unroll
            for (int i = 0; i < batch; i++) {
                const uint32_t column = first + i * share.column_step;
                loaded[i] = column < tile.columns ? input.load(column) : padding;
            }
#pragma unroll
            for (int i = 0; i < batch; i++) {
                const uint32_t column = first + i * share.column_step;
                if (column < span) elements[slot_of(row * span + column)] = loaded[i];
            }
        }
    }
}

/* Leaves in each slot of `source` the slot of the element that belongs there. The network borrows
 * `source` meanwhile, so between rounds the permutation waits in registers, two slots to each. */
template <int Items, typename Bits>
__device__ void sort_tile(const Bits *elements, const Order<Bits> &order, uint32_t span,
                          uint16_t *source) {
    const uint32_t home = slot_of(threadIdx.x * Items);
    uint32_t word[Items], held[Items / 2];
#pragma unroll
    for (int i = 0; i < Items; i++)
        word[i] = home + i;
#pragma unroll 1
    for (int shift = 0; shift < 8 * int(sizeof(Bits)); shift += 16) {
#pragma unroll
        for (int i = 0; i < Items / 2; i++)
            held[i] = __byte_perm(word[2 * i], word[2 * i + 1], 0x5410);
#pragma unroll
        for (int i = 0; i < Items; i++)
            word[i] = (uint32_t(order.key(elements[word[i]]) >> shift) << 16) + home + i;
        sort_words(word, span, reinterpret_cast<uint4 *>(source));
#pragma unroll
        for (int i = 0; i < Items; i++)
            word[i] &= 0xFFFF;
        if (shift == 0) continue;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Items; i++)
            source[home + i] = uint16_t(held[i / 2] >> i % 2 * 16);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Items; i++)
            word[i] = source[word[i]];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Items; i++)
        source[home + i] = uint16_t(word[i]);
}

template <int Items, typename Bits>
__device__ void store_flat(const meg_rows &rows, const Tiling &tiling, const Tile &tile,
                           const Bits *elements, const uint16_t *source) {
    const OutputRow<Bits> output(rows, tile.first_row);
    const uint32_t pitch = uint32_t(rows.operand[INDICES].stride[0]);
    walk_flat<Items>(tiling, tile, pitch, [&](int i, uint64_t offset, bool present) {
        const uint32_t slot = source[slot_of(first_position<Items>()) + slot_of(32 * i)];
        const uint32_t index = position_of(slot) & ((1u << tiling.span_bits) - 1);
        if (present) output.template store<true>(offset, elements[slot], index);
    });
}

template <typename Bits>
__device__ void store_strided(const meg_rows &rows, const Tiling &tiling, const Tile &tile,
                              const Bits *elements, const uint16_t *source) {
    const Share share(tiling, tiling.store);
    for (uint32_t row = share.row; row < tile.rows; row += share.row_step) {
        const OutputRow<Bits> output(rows, tile.first_row + row);
        const uint32_t start = row << tiling.span_bits;
#pragma unroll 1
        for (uint32_t column = share.column; column < tile.columns; column += share.column_step) {
            const uint32_t slot = source[slot_of(start + column)];
            output.store(column, elements[slot], position_of(slot) - start);
        }
    }
}

template <int Items, typename Bits, bool Roomy>
__global__ void __launch_bounds__(Roomy ? roomy_threads : max_threads, Roomy ? roomy_blocks : 1)
    sort_tiles(const __grid_constant__ meg_rows rows, const Tiling tiling,
               const Order<Bits> order) {
    extern __shared__ uint4 shared[];
    uint16_t *const source = reinterpret_cast<uint16_t *>(shared);
    Bits *const elements = reinterpret_cast<Bits *>(source + slot_of(blockDim.x * Items));
    const Tile tile(rows, tiling);
    follow_previous_kernel();
    if (tiling.load == Walk::flat)
        load_flat<Items>(rows, tiling, tile, order.last, elements);
    else
        load_strided<Items>(rows, tiling, tile, order.last, elements);
    __syncthreads();
    sort_tile<Items>(elements, order, 1u << tiling.span_bits, source);
    __syncthreads();
    if (tiling.store == Walk::flat)
        store_flat<Items>(rows, tiling, tile, elements, source);
    else
        store_strided(rows, tiling, tile, elements, source);
}

/* How a problem is cut into blocks. */
struct Blocks {
    const meg_cuda_context &context;
    const meg_rows &rows;
    int items;
    Tiling tiling;

    Blocks(const meg_handle *handle, const meg_rows &all, int thread_items)
        : context(*meg_cuda_context_of(handle)), rows(all), items(thread_items) {
        tiling.span_bits = bits_to_hold(rows.length);
        tiling.row_bits = int(meg_max(bits_to_hold(usual_threads * items) - tiling.span_bits, 0));
        if (any_lies_across(rows))
            for (int bits = tiling.row_bits + 1; bits <= across_row_bits; bits++)
                if (fit(bits) && 4 * count(bits) >= 3 * context.multiprocessors)
                    tiling.row_bits = bits;
        tiling.load = walk(X);
        tiling.store = walk(INDICES);
        if (tiling.store == Walk::flat && !values_follow_indices()) tiling.store = Walk::along;
    }

    int64_t count(int row_bits) const { return meg_ceil_div(rows.count, 1 << row_bits); }

    /* A tile of one row needs no warp for the padding alone. */
    int64_t threads(int row_bits) const {
        return row_bits ? (int64_t{1} << (row_bits + tiling.span_bits)) / items
                        : 32 * meg_ceil_div(rows.length, 32 * items);
    }

    size_t shared(int row_bits) const {
        return slot_of(uint32_t(threads(row_bits) * items)) *
               (sizeof(uint16_t) + meg_size_of(rows.operand[X].dtype));
    }

    bool fit(int row_bits) const {
        return threads(row_bits) <= max_threads && grid_holds(count(row_bits), 1) &&
               shared(row_bits) <= size_t(context.shared_per_block);
    }

    /* Whether the offsets of a flat tile's indices also serve for its values. */
    bool values_follow_indices() const {
        const meg_operand &values = rows.operand[VALUES];
        return !values.dtype ||
               (values.step == 1 &&
                (tiling.row_bits == 0 || values.stride[0] == rows.operand[INDICES].stride[0]));
    }

    Walk walk(int operand) const {
        const meg_operand &tensor = rows.operand[operand];
        const bool even = rows.rank == 1 && tensor.stride[0] >= 0 && tensor.stride[0] <= max_pitch;
        if (tensor.step == 1 && (even || tiling.row_bits == 0)) return Walk::flat;
        return lies_across(rows, operand) ? Walk::across : Walk::along;
    }
};

template <int Items, typename Bits>
meg_status launch_tiles(meg_handle *handle, const meg_problem *problem) {
    constexpr bool may_spill = Items == throughput_items && sizeof(Bits) > 2;
    const Blocks blocks(handle, problem->rows, Items);
    const int row_bits = blocks.tiling.row_bits;
    const Launch shape{uint32_t(blocks.count(row_bits)), uint32_t(blocks.threads(row_bits)),
                       blocks.shared(row_bits), 1, true};
    const Order<Bits> order = order_of<Bits>(problem);
    if (shape.block.x <= roomy_threads)
        return launch<sort_tiles<Items, Bits, may_spill>>(handle, shape, problem->rows,
                                                          blocks.tiling, order);
    return launch<sort_tiles<Items, Bits, false>>(handle, shape, problem->rows, blocks.tiling,
                                                  order);
}

} // namespace

bool plan_network(const meg_handle *handle, const meg_rows &rows, Goal goal, meg_plan *plan) {
    const Blocks blocks(handle, rows, goal == Goal::latency ? latency_items : throughput_items);
    const Tiling &tiling = blocks.tiling;
    plan->param[0] = blocks.items;
    plan->variant = 10000 * int(tiling.load) + 1000 * int(tiling.store) +
                    100 * int(meg_min(tiling.row_bits, across_row_bits)) + tiling.span_bits;
    return blocks.fit(tiling.row_bits);
}

meg_status run_network(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                       char *) {
    return with_bits_of(problem->rows.operand[X].dtype, [&](auto zero) {
        using Bits = decltype(zero);
        return plan->param[0] == latency_items
                   ? launch_tiles<latency_items, Bits>(handle, problem)
                   : launch_tiles<throughput_items, Bits>(handle, problem);
    });
}

} // namespace meg::argsort
