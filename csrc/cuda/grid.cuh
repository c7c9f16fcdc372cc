/* Finding a grid's points in its operands. Kernels count in 32 bits and divide by multiplying; a
 * grid too large for that is launched in pieces. */
#ifndef MEG_CUDA_GRID_CUH
#define MEG_CUDA_GRID_CUH

#include <cstdlib>

#include "cuda/launch.cuh"
#include "cuda/vector.cuh"

namespace meg {

/* Where a grid's points lie in one operand. A point's offset is its number times the innermost
 * stride, corrected for each run that has ended before it. A dimension that continues the one
 * inside it needs no correction, so a dense operand costs no division, whatever the others are
 * like. The sums wrap. */
template <int MaxRank>
struct Walk {
    char *data;
    int32_t stride;
    int seams;
    struct {
        Divisor run; /* in points */
        uint32_t jump;
    } seam[MaxRank - 1];

    Walk() = default;

    /* Over the first `dimensions` of a piece. */
    Walk(const meg_grid &piece, int operand, int dimensions)
        : data(static_cast<char *>(piece.operand[operand].data)), stride(0), seams(0), seam{} {
        const int64_t *strides = piece.operand[operand].stride;
        if (dimensions > 0) stride = int32_t(strides[dimensions - 1]);
        int64_t run = 1;
        for (int d = dimensions - 1; d > 0; d--) {
            run *= piece.extent[d];
            const int64_t jump = strides[d - 1] - piece.extent[d] * strides[d];
            if (jump) seam[seams++] = {Divisor(uint32_t(run)), uint32_t(jump)};
        }
    }

    /* Gives the offsets, in elements, of points of the piece. */
    template <int N>
    __device__ __forceinline__ void locate(const uint32_t (&point)[N], int32_t *offset) const {
        uint32_t sum[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            sum[i] = point[i] * stride;
#pragma unroll 1
        for (int s = 0; s < seams; s++) {
#pragma unroll
            for (int i = 0; i < N; i++)
                sum[i] += seam[s].run.quotient(point[i]) * seam[s].jump;
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            offset[i] = int32_t(sum[i]);
    }

    __device__ __forceinline__ int32_t offset(uint32_t point) const {
        int32_t found;
        locate({point}, &found);
        return found;
    }

    template <typename T>
    __device__ __forceinline__ T *at(int32_t offset) const {
        return reinterpret_cast<T *>(data) + offset;
    }
};

/* The dimension to halve so that points and offsets come to fit 31 bits, or -1 if they do. */
inline int dimension_to_halve(const meg_grid &grid) {
    if (grid.count > INT32_MAX) return 0;
    for (int i = 0; i < grid.operands; i++) {
        int64_t span = 0, longest = 0;
        int dimension = 0;
        for (int d = 0; d < grid.rank; d++) {
            const int64_t reach = (grid.extent[d] - 1) * std::abs(grid.operand[i].stride[d]);
            span += reach;
            if (reach > longest) longest = reach, dimension = d;
        }
        if (span > INT32_MAX) return dimension;
    }
    return -1;
}

/* Calls `body` on simplified grids that fit 31 bits and together make up `grid`. */
template <typename Body>
meg_status for_each_piece(const meg_grid &grid, const Body &body) {
    const int d = dimension_to_halve(grid);
    if (d < 0) return body(grid);
    int64_t half = grid.extent[d] / 2;
    if (half > pack_bytes) half -= half % pack_bytes; /* keeps the second half aligned */
    for (const int64_t start : {int64_t{0}, half}) {
        meg_grid piece = grid;
        piece.extent[d] = start ? grid.extent[d] - half : half;
        for (int i = 0; i < grid.operands; i++) {
            meg_grid_operand &operand = piece.operand[i];
            operand.data = static_cast<char *>(operand.data) +
                           start * operand.stride[d] * meg_size_of(operand.dtype);
        }
        meg_grid_simplify(&piece, false);
        MEG_TRY(for_each_piece(piece, body));
    }
    return MEG_OK;
}

template <int Size>
using Unsigned = std::conditional_t<
    Size == 1, uint8_t,
    std::conditional_t<Size == 2, uint16_t, std::conditional_t<Size == 4, uint32_t, uint64_t>>>;

/* Calls `body` with a value of the unsigned type that is as large as `dtype`. */
#pragma nv_exec_check_disable
template <typename Body>
__host__ __device__ __forceinline__ auto with_size(meg_dtype dtype, Body body) {
    const int size = meg_size_of(dtype);
    if (size == 1) return body(uint8_t{});
    if (size == 2) return body(uint16_t{});
    return size == 4 ? body(uint32_t{}) : body(uint64_t{});
}

/* The bits of N elements of any type, in as few registers as hold them. */
template <int Size, int N>
struct Items {
    using Item = Unsigned<Size>;
    using Word = Unsigned<Size == 8 ? 8 : Size * N < 4 ? Size * N : 4>;
    static constexpr int per_word = sizeof(Word) / Size, words = N / per_word;
    Pack<Word, words> pack;

    __device__ __forceinline__ Item operator[](int i) const {
        return Item(pack.word[i / per_word] >> i % per_word * 8 * Size);
    }

    /* From item(0) to item(N - 1). */
    template <typename Function>
    static __device__ __forceinline__ Items from(Function item) {
        Items items{};
#pragma unroll
        for (int i = 0; i < N; i++)
            items.pack.word[i / per_word] |= Word(Item(item(i))) << i % per_word * 8 * Size;
        return items;
    }

    /* The address must be aligned to the size of all N. */
    static __device__ __forceinline__ Items load(const Item *from) {
        return {load_pack<Word, words>(reinterpret_cast<const Word *>(from))};
    }

    /* To global memory. The compiler may split a plain assignment, but not this instruction. */
    __device__ __forceinline__ void store(Item *to) const {
        using Whole = std::conditional_t<Size * N == pack_bytes, uint4, Unsigned<Size * N>>;
        __stwb(reinterpret_cast<Whole *>(to), bit_cast<Whole>(pack));
    }
};

} // namespace meg

#endif
