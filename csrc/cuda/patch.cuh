/* Patches: rectangles of rows and positions that a block holds in shared memory.
 *
 * Moving a patch in or out follows the operands' layout, so that it coalesces and goes 16 bytes at
 * a time wherever it can. The work in between follows the algorithm, and sees one dense layout
 * whatever the strides and alignment were. */
#ifndef MEG_CUDA_PATCH_CUH
#define MEG_CUDA_PATCH_CUH

#include <cuda_pipeline_primitives.h>

#include <algorithm>
#include <cstdlib>

#include "cuda/vector.cuh"

namespace meg {

constexpr int line_bytes = 128; /* of the caches */
constexpr int output_operand = MEG_MAX_OPERANDS - 1;

/* The least b with 2^b >= n, and the greatest with 2^b <= n; both are 0 for n < 2. */
inline int bits_to_hold(int64_t n) { return n < 2 ? 0 : 64 - __builtin_clzll(n - 1); }
inline int bits_within(int64_t n) { return n < 2 ? 0 : 63 - __builtin_clzll(n); }

enum class Access {
    flat,    /* a patch is one run of memory, of any alignment */
    packs,   /* a patch is made of aligned packs, at any strides */
    elements /* any layout */
};

/* How the rows of a problem are cut into patches, one for each block. */
struct Patching {
    bool across;            /* neighbouring threads take neighbouring rows, rather than positions */
    int row_bits;           /* a patch has 2^row_bits rows */
    int span;               /* and this many positions */
    int64_t groups, pieces; /* the patches that cover the batch, and that cover one row */

    Patching(const meg_rows &rows, int64_t length, bool across, int row_bits, int span)
        : across(across), row_bits(row_bits), span(span),
          groups(meg_ceil_div(rows.count, int64_t{1} << row_bits)),
          pieces(meg_ceil_div(length, span)) {}

    /* A grid's limit, which takes terabytes to reach. */
    bool fits_grid() const { return groups <= INT32_MAX / pieces; }
    unsigned blocks() const { return unsigned(groups * pieces); }

    /* The shared memory for one operand's patch, with room to shift it and to read past its end. */
    int64_t shared_bytes(int size) const {
        return (meg_ceil_div((int64_t{span} << row_bits) * size + pack_bytes, line_bytes) + 1) *
               line_bytes;
    }

    /* The best access that operands `first` to the last allow, if their addresses are aligned. */
    Access access(const meg_rows &rows, int first) const {
        const int last = rows.rank - 1;
        const int items = pack_bytes / meg_size_of(rows.operand[first].dtype);
        bool flat = !across;
        bool packs = across ? (rows.extent[last] | 1 << row_bits) % items == 0
                            : (rows.length | span) % items == 0;
        for (int i = first; i < rows.operands; i++) {
            const meg_operand &operand = rows.operand[i];
            const bool dense = last == 0 && pieces == 1 && operand.stride[0] == rows.length;
            flat &= operand.step == 1 && (row_bits == 0 || dense);
            packs &= across ? operand.stride[last] == 1 && operand.step % items == 0
                            : operand.step == 1 && operand.stride[last] % items == 0;
            for (int d = 0; d < last; d++)
                packs &= operand.stride[d] % items == 0;
        }
        return flat ? Access::flat : packs ? Access::packs : Access::elements;
    }

    /* The same, once the addresses are known. */
    Access access_now(const meg_rows &rows, int first) const {
        const Access best = access(rows, first);
        for (int i = first; i < rows.operands; i++)
            if (best == Access::packs && !is_aligned(rows.operand[i].data)) return Access::elements;
        return best;
    }
};

/* Whether the output's rows lie closer to each other than their own elements do. */
inline bool lies_across(const meg_rows &rows) {
    const meg_operand &output = rows.operand[output_operand];
    return std::abs(output.stride[rows.rank - 1]) < std::abs(output.step) && rows.count > 1;
}

/* The row_bits with which a patch across the rows covers runs of `bytes`, or all there is. */
inline int coalescing_row_bits(const meg_rows &rows, int bytes) {
    const int items = bytes / meg_size_of(rows.operand[output_operand].dtype);
    return bits_to_hold(meg_min(items, rows.extent[rows.rank - 1]));
}

struct Patch {
    int64_t first_row, first_position;
    int piece, rows, positions;
};

/* A Patching as a kernel needs it. It is large: pass it as a __grid_constant__. */
struct PatchGrid {
    meg_rows rows;
    int64_t length;
    Access access;
    bool across;
    bool pieces_adjacent; /* a row's patches go to neighbouring blocks */
    int row_bits;
    int lane_bits;                 /* the bits of a thread's index that run along memory */
    int row_pitch, position_pitch; /* in shared memory */
    Divisor span, minor;

    /* `threads` is a power of two. */
    PatchGrid(const meg_rows &rows, int64_t length, const Patching &patching, int threads,
              Access access = Access::elements, bool pieces_adjacent = true)
        : rows(rows), length(length), access(access), across(patching.across),
          pieces_adjacent(pieces_adjacent), row_bits(patching.row_bits),
          row_pitch(across ? 1 : patching.span), position_pitch(across ? 1 << row_bits : 1),
          span(patching.span), minor(pieces_adjacent ? patching.pieces : patching.groups) {
        const int size = meg_size_of(rows.operand[output_operand].dtype);
        const int item_bits = access == Access::packs ? bits_within(pack_bytes / size) : 0;
        const int thread_bits = bits_within(threads);
        /* Along a row, few lanes leave each of them several items for one row's offset. */
        const int along_bits =
            std::min(bits_within(line_bytes / 2 / size), bits_to_hold(span.value));
        lane_bits = across ? row_bits - item_bits
                           : std::max(along_bits - item_bits, thread_bits - row_bits);
        lane_bits = std::clamp(lane_bits, 0, thread_bits);
    }

    __device__ Patch patch(uint32_t block) const {
        const uint32_t high = minor.quotient(block), low = block - high * minor.value;
        const uint32_t piece = pieces_adjacent ? low : high;
        const int64_t row = int64_t{pieces_adjacent ? high : low} << row_bits;
        const int64_t position = int64_t{piece} * span.value;
        return {row, position, int(piece), int(meg_min(rows.count - row, 1 << row_bits)),
                int(meg_min(length - position, span.value))};
    }

    /* An element's index in shared memory. */
    __device__ int slot(int row, int position) const {
        return row * row_pitch + position * position_pitch;
    }

    /* Sets the distance in elements from each operand's data to the patch's part of one of its
     * rows. Returns how many rows, from that one on, lie along the last batch dimension. */
    __device__ int locate(const Patch &patch, int row, int64_t (&offset)[MEG_MAX_OPERANDS]) const {
        int even_rows = INT32_MAX;
        uint64_t rest = patch.first_row + row;
        for (int i = 0; i < MEG_MAX_OPERANDS; i++)
            offset[i] = patch.first_position * rows.operand[i].step;
#pragma unroll 1
        for (int d = rows.rank - 1; d > 0; d--) {
            const uint64_t outer = rest / rows.extent[d], inner = rest - outer * rows.extent[d];
            for (int i = 0; i < MEG_MAX_OPERANDS; i++)
                offset[i] += inner * rows.operand[i].stride[d];
            if (d == rows.rank - 1) even_rows = meg_min(rows.extent[d] - inner, INT32_MAX);
            rest = outer;
        }
        for (int i = 0; i < MEG_MAX_OPERANDS; i++)
            offset[i] += rest * rows.operand[i].stride[0];
        return even_rows;
    }

    template <typename T>
    __device__ T *data(int operand) const {
        return static_cast<T *>(rows.operand[operand].data);
    }
};

template <int N>
using Items = std::integral_constant<int, N>;

/* Shares a patch's items of N elements among the block. Calls body(row, offsets, position, stride)
 * for each row of this thread, which then takes that position and every stride-th after it. */
template <int N, typename Body>
__device__ __forceinline__ void for_own_rows(const PatchGrid &grid, const Patch &patch, Body body) {
    const int lane = (threadIdx.x & ((1 << grid.lane_bits) - 1)) * N, lanes = N << grid.lane_bits;
    const int team = threadIdx.x >> grid.lane_bits, teams = blockDim.x >> grid.lane_bits;
    const int advance = grid.across ? lanes : teams;
    int64_t offset[MEG_MAX_OPERANDS];
    int even_rows = 0;
#pragma unroll 1
    for (int row = grid.across ? lane : team; row < patch.rows; row += advance) {
        /* Locating a row takes divisions, which would outweigh a short one. */
        if ((even_rows -= advance) > 0)
            for (int i = 0; i < MEG_MAX_OPERANDS; i++)
                offset[i] += advance * grid.rows.operand[i].stride[grid.rows.rank - 1];
        else
            even_rows = grid.locate(patch, row, offset);
        body(row, offset, grid.across ? team : lane, grid.across ? teams : lanes);
    }
}

template <typename T>
__device__ __forceinline__ int items_past(const T *address, int boundary_bytes) {
    return uint32_t(reinterpret_cast<uintptr_t>(address)) % boundary_bytes / sizeof(T);
}

/* Shares the aligned packs within run[0, count) among the block, each warp taking whole cache
 * lines, and calls body(index of the pack's first element). */
template <typename T, typename Body>
__device__ __forceinline__ void for_own_packs(const T *run, int count, Body body) {
    const int stride = blockDim.x * pack_items<T>;
    int index = threadIdx.x * pack_items<T> - items_past(run, line_bytes);
    if (index < 0) index += stride;
#pragma unroll 1
    for (; index <= count - pack_items<T>; index += stride)
        body(index);
}

/* The index of this thread's element among those outside the run's packs, or -1. */
template <typename T>
__device__ __forceinline__ int own_edge(const T *run, int count) {
    constexpr int items = pack_items<T>;
    const int thread = threadIdx.x;
    const int head = min(-items_past(run, pack_bytes) & (items - 1), count);
    const int tail = head + ((count - head) & -items) + thread - items;
    return thread < head ? thread : thread >= items && tail < count ? tail : -1;
}

/* Loads a pack from shared memory at any element, reading up to a pack's bytes on either side. */
template <typename T>
__device__ __forceinline__ Pack<T> load_shifted(const T *from) {
    const uint32_t shift = uint32_t(__cvta_generic_to_shared(from)) % pack_bytes;
    const uint4 *aligned =
        reinterpret_cast<const uint4 *>(reinterpret_cast<const char *>(from) - shift);
    uint4 low = aligned[0];
    if (shift) {
        uint4 high = aligned[1];
        if (shift & 8) low = {low.z, low.w, high.x, high.y}, high.x = high.z, high.y = high.w;
        if (shift & 4) low = {low.y, low.z, low.w, high.x}, high.x = high.y;
        if constexpr (sizeof(T) < 4)
            low = {__funnelshift_r(low.x, low.y, shift * 8),
                   __funnelshift_r(low.y, low.z, shift * 8),
                   __funnelshift_r(low.z, low.w, shift * 8),
                   __funnelshift_r(low.w, high.x, shift * 8)};
    }
    return bit_cast<Pack<T>>(low);
}

/* Starts copying a patch's items of N elements without holding them in registers. */
template <int N, typename T, int Inputs>
__device__ __forceinline__ void copy_items(const PatchGrid &grid, const Patch &patch,
                                           T *const (&staged)[Inputs]) {
    for_own_rows<N>(grid, patch, [&](int row, const int64_t *offset, int first, int stride) {
        for (int i = 0; i < Inputs; i++) {
            const int64_t step = grid.rows.operand[i].step;
            const T *from = grid.data<T>(i) + offset[i] + first * step;
#pragma unroll 1
            for (int position = first; position < patch.positions;
                 position += stride, from += stride * step)
                __pipeline_memcpy_async(staged[i] + grid.slot(row, position), from, N * sizeof(T));
        }
    });
}

/* Elements too small for an asynchronous copy go through registers, Batch at a time. */
template <int Batch, typename T, int Inputs>
__device__ __forceinline__ void copy_small_elements(const PatchGrid &grid, const Patch &patch,
                                                    T *const (&staged)[Inputs]) {

    for_own_rows<1>(grid, patch, [&](int row, const int64_t *offset, int first, int stride) {
        const T *from[Inputs];
        for (int i = 0; i < Inputs; i++)
            from[i] = grid.data<T>(i) + offset[i] + first * grid.rows.operand[i].step;
        int slot = grid.slot(row, first);
#pragma unroll 1
        for (int left = patch.positions - first; left > 0; left -= Batch * stride) {
            T value[Batch][Inputs] = {};
            for (int j = 0; j < Batch; j++)
                for (int i = 0; i < Inputs; i++) {
                    if (j * stride < left) value[j][i] = *from[i];
                    from[i] += stride * grid.rows.operand[i].step;
                }
            for (int j = 0; j < Batch; j++, slot += stride * grid.position_pitch)
                for (int i = 0; i < Inputs; i++)
                    if (j * stride < left) staged[i][slot] = value[j][i];
        }
    });
}

/* Each copy is moved up to match its source's place in a cache line, so that packs stay packs. */
template <typename T, int Inputs>
__device__ __forceinline__ void copy_runs(const PatchGrid &grid, const Patch &patch,
                                          T *(&staged)[Inputs]) {
    const int count = patch.rows * patch.positions;
    int64_t offset[MEG_MAX_OPERANDS];
    grid.locate(patch, 0, offset);
    int edge[Inputs];
    T value[Inputs];
    for (int i = 0; i < Inputs; i++) {
        const T *run = grid.data<T>(i) + offset[i];
        staged[i] += items_past(run, line_bytes);
        for_own_packs(run, count, [&](int index) {
            __pipeline_memcpy_async(staged[i] + index, run + index, pack_bytes);
        });
        edge[i] = own_edge(run, count);
        if (edge[i] >= 0) value[i] = run[edge[i]];
    }
    for (int i = 0; i < Inputs; i++)
        if (edge[i] >= 0) staged[i][edge[i]] = value[i];
}

/* Starts copying the patch of the first operands into shared memory. Each of `staged`
 * starts at Patching::shared_bytes of room, aligned to a line, and ends at the copy's slot 0. */
template <Access access, typename T, int Inputs>
__device__ __forceinline__ void start_loading_patch(const PatchGrid &grid, const Patch &patch,
                                                    T *(&staged)[Inputs]) {
    if constexpr (access == Access::flat)
        copy_runs(grid, patch, staged);
    else if constexpr (access == Access::packs)
        copy_items<pack_items<T>>(grid, patch, staged);
    else if constexpr (sizeof(T) >= 4)
        copy_items<1>(grid, patch, staged);
    else if (patch.positions <= 4)
        copy_small_elements<2>(grid, patch, staged);
    else
        copy_small_elements<8>(grid, patch, staged);
    __pipeline_commit();
}

__device__ __forceinline__ void await_patch() {
    __pipeline_wait_prior(0);
    __syncthreads();
}

/* The N elements from a slot of a patch on. */
template <Access access, int N, typename T>
__device__ __forceinline__ Pack<T, N> load_slots(const T *from) {
    if constexpr (N > 1 && access == Access::flat)
        return load_shifted(from);
    else
        return load_pack<T, N>(from);
}

template <int N, typename T, typename Produce>
__device__ __forceinline__ void store_items(const PatchGrid &grid, const Patch &patch,
                                            Produce produce) {
    for_own_rows<N>(grid, patch, [&](int row, const int64_t *offset, int first, int stride) {
        const int64_t step = grid.rows.operand[output_operand].step;
        T *to = grid.data<T>(output_operand) + offset[output_operand] + first * step;
#pragma unroll 1
        for (int position = first; position < patch.positions;
             position += stride, to += stride * step)
            store_pack(to, produce(Items<N>{}, grid.slot(row, position), row));
    });
}

template <typename T, typename Produce>
__device__ __forceinline__ void store_run(const PatchGrid &grid, const Patch &patch,
                                          Produce produce) {
    const int count = patch.rows * patch.positions;
    int64_t offset[MEG_MAX_OPERANDS];
    grid.locate(patch, 0, offset);
    T *const run = grid.data<T>(output_operand) + offset[output_operand];
    const auto store = [&](auto items, int slot) {
        store_pack(run + slot, produce(items, slot, grid.span.quotient(slot)));
    };
    for_own_packs(run, count, [&](int slot) { store(Items<pack_items<T>>{}, slot); });
    if (const int slot = own_edge(run, count); slot >= 0) store(Items<1>{}, slot);
}

/* Writes the output's patch. produce(Items<N>, slot, the slot's row) gives the Pack<T, N> for N
 * slots: one, or a whole pack. */
template <Access access, typename T, typename Produce>
__device__ __forceinline__ void store_patch(const PatchGrid &grid, const Patch &patch,
                                            Produce produce) {
    if constexpr (access == Access::flat)
        store_run<T>(grid, patch, produce);
    else
        store_items<access == Access::packs ? pack_items<T> : 1, T>(grid, patch, produce);
}

/* Calls `body` with `access` as a constant. */
template <typename Body>
auto with_access(Access access, Body body) {
    if (access == Access::flat) return body(std::integral_constant<Access, Access::flat>{});
    if (access == Access::packs) return body(std::integral_constant<Access, Access::packs>{});
    return body(std::integral_constant<Access, Access::elements>{});
}

} // namespace meg

#endif
