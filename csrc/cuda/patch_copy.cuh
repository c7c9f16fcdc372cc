/* Moving patches between global and shared memory, for each kind of Access. */
#ifndef MEG_CUDA_PATCH_COPY_CUH
#define MEG_CUDA_PATCH_COPY_CUH

#include <cuda_pipeline_primitives.h>

#include "cuda/patch.cuh"

namespace meg {

template <int N>
using Items = std::integral_constant<int, N>;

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

/* Whether a patch's strips are unbroken, with a pack of their tensor on either side; such a patch
 * has all its rows. The few others are moved element by element. */
template <typename T>
__device__ __forceinline__ bool has_strips(const PatchGrid &grid, const Patch &patch) {
    const int64_t extent = grid.rows.extent[grid.rows.rank - 1], inner = patch.first_row % extent;
    return inner >= pack_items<T> && inner + patch.rows + pack_items<T> <= extent;
}

/* Shares `2^task_bits` tasks for each strip among the block, and calls body(position, task). */
template <typename Body>
__device__ __forceinline__ void for_own_strip_tasks(const Patch &patch, int task_bits, Body body) {
#pragma unroll 1
    for (int task = threadIdx.x; task < patch.positions << task_bits; task += blockDim.x)
        body(task >> task_bits, task & ((1 << task_bits) - 1));
}

template <typename T>
constexpr int pack_item_bits = sizeof(T) == 8   ? 1
                               : sizeof(T) == 4 ? 2
                               : sizeof(T) == 2 ? 3
                                                : 4;

/* Copies every pack that a strip touches: what is not the strip's falls into the padding. */
template <typename T, int Inputs>
__device__ __forceinline__ void copy_strips(const PatchGrid &grid, const Patch &patch,
                                            T *(&staged)[Inputs]) {
    int64_t offset[MEG_MAX_OPERANDS];
    grid.locate(patch, 0, offset);
    for (int i = 0; i < Inputs; i++) {
        const T *corner = grid.data<T>(i) + offset[i];
        staged[i] += items_past(corner, pack_bytes);
        for_own_strip_tasks(patch, grid.row_bits - pack_item_bits<T>, [&](int position, int pack) {
            const T *strip = corner + position * grid.rows.operand[i].step;
#pragma unroll 1
            for (int row = pack * pack_items<T> - items_past(strip, pack_bytes); row < patch.rows;
                 row += patch.rows)
                __pipeline_memcpy_async(staged[i] + grid.slot(row, position), strip + row,
                                        pack_bytes);
        });
    }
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
    else if (access == Access::strips && has_strips<T>(grid, patch))
        copy_strips(grid, patch, staged);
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
    if constexpr (N > 1 && access != Access::packs)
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

template <typename T, typename Produce>
__device__ __forceinline__ void store_strips(const PatchGrid &grid, const Patch &patch,
                                             Produce produce) {
    constexpr int items = pack_items<T>;
    int64_t offset[MEG_MAX_OPERANDS];
    grid.locate(patch, 0, offset);
    const auto strip_at = [&](int position) {
        return grid.data<T>(output_operand) + offset[output_operand] +
               position * grid.rows.operand[output_operand].step;
    };
    for_own_strip_tasks(patch, grid.row_bits - pack_item_bits<T>, [&](int position, int pack) {
        T *const strip = strip_at(position);
        if (const int row = pack * items - items_past(strip, pack_bytes); row >= 0)
            store_pack(strip + row, produce(Items<items>{}, grid.slot(row, position), row));
    });
    /* What that leaves at the two ends of a strip is one pack's worth, or nothing. */
    for_own_strip_tasks(patch, pack_item_bits<T>, [&](int position, int item) {
        T *const strip = strip_at(position);
        const int past = items_past(strip, pack_bytes), row = (item - past) & (patch.rows - 1);
        if (past) store_pack(strip + row, produce(Items<1>{}, grid.slot(row, position), row));
    });
}

/* Writes the output's patch. produce(Items<N>, slot, the slot's row) gives the Pack<T, N> for N
 * slots: one, or a whole pack. */
template <Access access, typename T, typename Produce>
__device__ __forceinline__ void store_patch(const PatchGrid &grid, const Patch &patch,
                                            Produce produce) {
    if constexpr (access == Access::flat)
        store_run<T>(grid, patch, produce);
    else if (access == Access::strips && has_strips<T>(grid, patch))
        store_strips<T>(grid, patch, produce);
    else
        store_items<access == Access::packs ? pack_items<T> : 1, T>(grid, patch, produce);
}

} // namespace meg

#endif
