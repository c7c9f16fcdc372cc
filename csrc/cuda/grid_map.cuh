/* The kernel under copy, cast and elemwise: it applies a function at every point of a grid.
 *
 * A thread takes a few packs of consecutive points, and loads them all before it computes. Packs
 * run on across the ends of rows, so a dense operand moves up to 16 bytes at a time however short
 * or odd the rows are. How each operand is read is decided on the host, and costs a branch that the
 * whole grid takes together: one instance serves every layout.
 *
 * If the output cannot be stored in packs, a thread's points lie a block apart instead, so that
 * a warp's single accesses are adjacent. */
#ifndef MEG_CUDA_GRID_MAP_CUH
#define MEG_CUDA_GRID_MAP_CUH

#include <utility>

#include "cuda/grid.cuh"

namespace meg {

constexpr int map_threads = 256;

/* The base of a function for `map`, which takes Items of each input's size and gives the output's.
 */
template <int PackItems, int Packs, int Inputs, int InputSize, int OutputSize>
struct Mapping {
    static constexpr int items = PackItems, packs = Packs, inputs = Inputs;
    static constexpr int max_rank = MEG_MAX_RANK;
    static constexpr bool unrolled = true; /* whether its code is repeated for each pack */
    static constexpr int input_size(int) { return InputSize; }
    using Output = Items<OutputSize, PackItems>;
};

enum class Access {
    absent,   /* the function ignores this input */
    pack,     /* a pack's items are adjacent and aligned */
    repeated, /* they are one element */
    single    /* each is found alone */
};

template <int MaxRank>
struct MapOperand {
    Walk<MaxRank> walk;
    Access access;

    MapOperand() = default;
    MapOperand(const meg_grid &piece, int operand, int items)
        : walk(piece, operand, piece.rank), access(Access::single) {
        if (walk.rank > 1 && walk.extent[0].value % items) return;
        bool aligned = is_aligned(walk.data, items * meg_size_of(piece.operand[operand].dtype));
        for (int d = 1; d < walk.rank; d++)
            aligned &= walk.stride[d] % items == 0;
        if (walk.stride[0] == 0) access = Access::repeated;
        if (walk.stride[0] == 1 && aligned) access = Access::pack;
    }
};

template <typename Function>
struct MapArguments {
    uint32_t last;          /* point */
    uint32_t packed_blocks; /* those from here on spread their points */
    MapOperand<Function::max_rank> input[Function::inputs], output;
};

/* A thread's points. Those past the last are loaded from a point before it, and not stored. */
template <int N>
struct ThreadPoints {
    uint32_t first, last;
    bool spread;

    __device__ __forceinline__ uint32_t at(int pack, int item = 0) const {
        return first + pack * N * map_threads + item * (spread ? map_threads : 1);
    }

    template <int MaxRank>
    __device__ __forceinline__ void locate(const Walk<MaxRank> &walk, int pack,
                                           int32_t (&offset)[N]) const {
        uint32_t point[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            point[i] = min(at(pack, i), last);
        walk.locate(point, offset);
    }
};

/* A thread's packs of one input. */
template <int Size, int N, int Packs>
struct Loaded {
    using One = Items<Size, N>;
    One pack[Packs];

    template <int MaxRank>
    __device__ __forceinline__ Loaded(const MapOperand<MaxRank> &input,
                                      const ThreadPoints<N> &points)
        : pack{} {
        const auto *data = reinterpret_cast<const Unsigned<Size> *>(input.walk.data);
        if (input.access == Access::absent) return;
        if (input.access == Access::single || points.spread) {
#pragma unroll
            for (int p = 0; p < Packs; p++) {
                int32_t offset[N];
                points.locate(input.walk, p, offset);
                pack[p] = One::from([&](int i) { return data[offset[i]]; });
            }
            return;
        }
        uint32_t point[Packs];
        int32_t offset[Packs];
#pragma unroll
        for (int p = 0; p < Packs; p++)
            point[p] = min(points.at(p), points.last - (N - 1));
        input.walk.locate(point, offset);
        if (input.access == Access::pack) {
#pragma unroll
            for (int p = 0; p < Packs; p++)
                pack[p] = One::load(data + offset[p]);
        } else {
#pragma unroll
            for (int p = 0; p < Packs; p++)
                pack[p] = One::from([item = data[offset[p]]](int) { return item; });
        }
    }

    /* Shifts rather than indexes, which keeps the packs in registers in a rolled loop. */
    __device__ __forceinline__ One next() {
        const One front = pack[0];
#pragma unroll
        for (int p = 1; p < Packs; p++)
            pack[p - 1] = pack[p];
        return front;
    }
};

template <typename Function, typename... Inputs>
__device__ __forceinline__ void
apply_and_store(const Function &function, const Walk<Function::max_rank> &output,
                const ThreadPoints<Function::items> &points, Inputs... inputs) {
    using Item = typename Function::Output::Item;
#pragma unroll(Function::unrolled ? Function::packs : 1)
    for (int p = 0; p < Function::packs; p++) {
        if (points.at(p) > points.last) return;
        const typename Function::Output result = function(inputs.next()...);
        if (!points.spread) {
            result.store(output.template address<Item>(points.at(p)));
            continue;
        }
        int32_t offset[Function::items];
        points.locate(output, p, offset);
#pragma unroll
        for (int i = 0; i < Function::items; i++)
            if (points.at(p, i) <= points.last)
                reinterpret_cast<Item *>(output.data)[offset[i]] = result[i];
    }
}

template <typename Function, int... Input>
__global__ void __launch_bounds__(map_threads)
    map_kernel(const Function function, const __grid_constant__ MapArguments<Function> arguments) {
    constexpr int items = Function::items, packs = Function::packs;
    const bool spread = blockIdx.x >= arguments.packed_blocks;
    const ThreadPoints<items> points{blockIdx.x * (map_threads * packs * items) +
                                         threadIdx.x * (spread ? 1 : items),
                                     arguments.last, spread};
    apply_and_store(
        function, arguments.output.walk, points,
        Loaded<Function::input_size(Input), items, packs>(arguments.input[Input], points)...);
}

template <typename Function, int... Input>
meg_status map_piece(meg_handle *handle, const meg_grid &piece, const Function &function,
                     std::integer_sequence<int, Input...>) {
    constexpr int items = Function::items;
    const auto blocks = uint32_t(meg_ceil_div(piece.count, map_threads * Function::packs * items));
    MapArguments<Function> arguments{};
    for (int i = 0; i < piece.operands - 1; i++)
        arguments.input[i] = {piece, i, items};
    arguments.output = {piece, piece.operands - 1, items};
    arguments.last = uint32_t(piece.count - 1);
    if (arguments.output.access == Access::pack)
        arguments.packed_blocks = blocks - (piece.count % items != 0);
    return launch<map_kernel<Function, Input...>>(handle, {blocks, map_threads}, function,
                                                  arguments);
}

/* The grid may have fewer inputs than the function. */
template <typename Function>
meg_status map(meg_handle *handle, const meg_grid &grid, const Function &function) {
    return for_each_piece(grid, [&](const meg_grid &piece) {
        return map_piece(handle, piece, function,
                         std::make_integer_sequence<int, Function::inputs>{});
    });
}

} // namespace meg

#endif
