/* Argsort's gradient: zeros, and dy scattered through the indices. It only moves bits, so kernels
 * go by the element's size.
 *
 * shared: a block zeroes a patch of dx in shared memory, scatters into it, and writes it out in
 * packs, so that no write to global memory is scattered. A long row is cut into windows, whose
 * blocks each read all of the row's indices and keep their own.
 *
 * global: for rows with too many windows and indices for that. One kernel zeroes dx, and a second
 * scatters straight into it. */
#include "cuda/launch.cuh"
#include "cuda/patch.cuh"

namespace meg::argsort_backward {
namespace {

constexpr int usual_patch_bytes = 8 << 10;
constexpr int whole_row_bytes = 100 << 10;
constexpr int bytes_per_thread = 64;
constexpr int width_bytes = 64;
constexpr int most_rereads = 6;
constexpr int scatter_items = 1024;
constexpr int scatter_threads = 256;
constexpr int most_threads = 1024;

enum { operand_dy, operand_indices, operand_dx };
enum { param_row_bits, param_span };

struct Entry {
    int row;
    int64_t index, dx_offset;
};

/* Calls place(row, index, offset of the row in dx, value) for each valid index of a patch. */
template <typename T, typename Place>
__device__ __forceinline__ void for_own_entries(const PatchGrid &grid, const Patch &patch,
                                                int *fault, Place place) {
    constexpr int batch = 4; /* loads in flight */
    const meg_operand &dy = grid.rows.operand[operand_dy];
    const meg_operand &indices = grid.rows.operand[operand_indices];
    const int count = grid.across ? patch.positions << grid.row_bits : patch.positions * patch.rows;
    bool faulty = false;
    int64_t offset[MEG_MAX_OPERANDS];
    int located = -1;
#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += batch * blockDim.x) {
        int row[batch];
        int64_t index[batch], target[batch];
        T value[batch];
#pragma unroll
        for (int i = 0; i < batch; i++) {
            const int slot = first + i * blockDim.x;
            row[i] = grid.across ? slot & ((1 << grid.row_bits) - 1) : grid.span.quotient(slot);
            const int position =
                grid.across ? slot >> grid.row_bits : slot - row[i] * grid.row_pitch;
            index[i] = -1;
            if (slot >= count || row[i] >= patch.rows) continue;
            if (row[i] != located) grid.locate(patch, located = row[i], offset);
            const int64_t at = offset[operand_indices] + position * indices.step;
            index[i] = indices.dtype == MEG_DTYPE_I32 ? grid.data<int32_t>(operand_indices)[at]
                                                      : grid.data<int64_t>(operand_indices)[at];
            value[i] = grid.data<T>(operand_dy)[offset[operand_dy] + position * dy.step];
            target[i] = offset[operand_dx];
        }
#pragma unroll
        for (int i = 0; i < batch; i++) {
            if (uint64_t(index[i]) < uint64_t(grid.rows.length))
                place(row[i], index[i], target[i], value[i]);
            else
                faulty |= index[i] != -1;
        }
    }
    if (faulty) *fault = 1;
}

/* `input` has one piece, and the same rows in a patch as `output`. */
template <typename T>
__global__ void __launch_bounds__(most_threads)
    scatter_shared(const __grid_constant__ PatchGrid input,
                   const __grid_constant__ PatchGrid output, int *fault) {
    extern __shared__ __align__(line_bytes) char shared[];
    T *const staged = reinterpret_cast<T *>(shared);
    const Patch patch = output.patch(blockIdx.x);
    const int slots = output.span.value << output.row_bits;
#pragma unroll 1
    for (int slot = threadIdx.x * pack_items<T>; slot < slots; slot += blockDim.x * pack_items<T>)
        store_pack(staged + slot, Pack<T>{});
    __syncthreads();
    for_own_entries<T>(input, {patch.first_row, 0, 0, patch.rows, int(input.length)}, fault,
                       [&](int row, int64_t index, int64_t, T value) {
                           const uint64_t position = index - patch.first_position;
                           if (position < uint64_t(patch.positions))
                               staged[output.slot(row, int(position))] = value;
                       });
    __syncthreads();
    store_patch<T>(output, patch, [&](auto items, int slot, int) {
        return load_slots<decltype(items)::value>(staged + slot);
    });
}

template <typename T>
__global__ void __launch_bounds__(scatter_threads)
    scatter_global(const __grid_constant__ PatchGrid input, int *fault) {
    const Patch patch = input.patch(blockIdx.x);
    const int64_t step = input.rows.operand[operand_dx].step;
    for_own_entries<T>(input, patch, fault, [&](int, int64_t index, int64_t offset, T value) {
        input.data<T>(operand_dx)[offset + (index - patch.first_position) * step] = value;
    });
}

int element_bytes(const meg_rows &rows) { return meg_size_of(rows.operand[operand_dx].dtype); }

/* Patches of about `items` elements of rows of `length`, or of `least_span` positions if that is
 * more. */
Patching cut(const meg_rows &rows, int64_t length, int64_t items, int64_t least_span) {
    const bool across = lies_across(rows);
    const int64_t width = meg_min(width_bytes / element_bytes(rows), rows.extent[rows.rank - 1]);
    const int row_bits = std::max(across ? bits_to_hold(width) : 0,
                                  bits_within(meg_min(items / length, rows.count)));
    return {rows, length, across, row_bits,
            int(meg_min(meg_max(items >> row_bits, least_span), length))};
}

Patching cut_zeros(const meg_rows &rows) {
    return cut(rows, rows.length, usual_patch_bytes / element_bytes(rows), 1);
}

/* Windows as small as the indices, which each of them reads, allow. */
Patching cut_windows(const meg_handle *handle, const meg_rows &rows, int64_t k) {
    const int size = element_bytes(rows);
    const int64_t room =
        meg_min(whole_row_bytes, meg_cuda_context_of(handle)->shared_per_block - 2 * line_bytes);
    const int64_t longest = room / size >> cut_zeros(rows).row_bits;
    const int64_t windows = meg_ceil_div(rows.length, std::clamp<int64_t>(8 * k, 1, longest));
    const int64_t span = (meg_ceil_div(rows.length, windows) + pack_bytes - 1) & -pack_bytes;
    return cut(rows, rows.length, usual_patch_bytes / size, meg_min(span, longest));
}

template <typename Body>
meg_status with_size(int size, Body body) {
    if (size == 1) return body(uint8_t{});
    if (size == 2) return body(uint16_t{});
    return size == 4 ? body(uint32_t{}) : body(uint64_t{});
}

meg_status launch_shared(meg_handle *handle, const meg_rows &rows, const Patching &output,
                         int64_t k) {
    const int size = element_bytes(rows);
    const int64_t items = meg_max(output.span, k) << output.row_bits;
    const int threads = 1 << bits_to_hold(std::clamp<int64_t>(items * 4 / bytes_per_thread,
                                                              warp_lanes, most_threads));
    const int64_t span = meg_max(k, 1);
    const Patching input(rows, span, output.across, output.row_bits, int(span));
    const Launch shape{output.blocks(), unsigned(threads), size_t(output.shared_bytes(size))};
    return with_size(size, [&](auto type) {
        return launch<scatter_shared<decltype(type)>>(
            handle, shape, PatchGrid(rows, k, input, operand_dx, threads, true),
            PatchGrid(rows, rows.length, output, operand_dx, threads, true),
            meg_cuda_context_of(handle)->index_fault);
    });
}

int variant_of(const meg_rows &rows, const Patching &output) {
    return int(output.access(rows, operand_dx)) * 4 + output.across * 2 + (output.pieces > 1);
}

meg_fit plan_shared(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t k = problem->argsort_backward.k;
    const Patching output = cut_windows(handle, rows, k);
    if (!output.fits_grid() || k > INT32_MAX / 2 >> output.row_bits) return MEG_FIT_NONE;
    plan->variant = variant_of(rows, output);
    return k <= int64_t{most_rereads} * output.span ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

meg_status run_shared(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    const int64_t k = problem->argsort_backward.k;
    return launch_shared(handle, problem->rows, cut_windows(handle, problem->rows, k), k);
}

Patching cut_entries(const meg_rows &rows, int64_t k) { return cut(rows, k, scatter_items, 1); }

meg_fit plan_global(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t k = problem->argsort_backward.k;
    const Patching zeros = cut_zeros(rows);
    plan->variant = variant_of(rows, zeros);
    return zeros.fits_grid() && (k == 0 || cut_entries(rows, k).fits_grid()) ? MEG_FIT_BEST
                                                                             : MEG_FIT_NONE;
}

meg_status run_global(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    const meg_rows &rows = problem->rows;
    const int64_t k = problem->argsort_backward.k;
    MEG_TRY(launch_shared(handle, rows, cut_zeros(rows), 0));
    if (k == 0) return MEG_OK;
    const Patching input = cut_entries(rows, k);
    return with_size(element_bytes(rows), [&](auto type) {
        return launch<scatter_global<decltype(type)>>(
            handle, {input.blocks(), scatter_threads},
            PatchGrid(rows, k, input, operand_dx, scatter_threads, true),
            meg_cuda_context_of(handle)->index_fault);
    });
}

constexpr meg_tier shared_tier = {"shared", plan_shared, run_shared};
constexpr meg_tier global_tier = {"global", plan_global, run_global};

} // namespace
} // namespace meg::argsort_backward

const meg_tier *const meg_cuda_argsort_backward_tiers[] = {
    &meg::argsort_backward::shared_tier, &meg::argsort_backward::global_tier, nullptr};
