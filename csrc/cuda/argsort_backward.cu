/* Argsort's gradient: zeros, and dy scattered through the indices. It only moves bits, so kernels
 * go by the element's size.
 *
 * shared: a block zeroes a patch of dx in shared memory, scatters into it, and writes it out in
 * packs, so that no write to global memory is scattered. A long row is cut into windows, whose
 * blocks each read all of the row's indices and keep their own.
 *
 * global: for rows with too many windows and indices for that. One kernel zeroes dx, and a second
 * scatters straight into it. */
#include <limits>

#include "cuda/launch.cuh"
#include "cuda/patch_copy.cuh"

namespace meg::argsort_backward {
namespace {

/* Times are from an H100, for 2^23 elements of f32 with i32 indices unless stated. */

/* Short rows share a patch of this size. bf16: 25.6 us, 26.2 at 8 KiB and 27.6 at 16 KiB. */
constexpr int usual_patch_bytes = 4 << 10;
/* Fewer windows beat more blocks on a multiprocessor. Rows of 128256: 65 us, and 85 at half. */
constexpr int window_bytes = 224 << 10;
/* bf16: 26 us at 16 and 32, and 28 at 8. */
constexpr int items_per_thread = 16;
/* The run of memory that neighbouring rows of a patch cover. Columns of 8192: 63 us, 69 at 64. */
constexpr int width_bytes = 32;
/* A scattered write to global memory (18 ps) costs as much as reading an entry this many times. */
constexpr int rereads_per_write = 11;
/* One block reads this many entries in the time of a second launch. */
constexpr int entries_per_launch = 8192;
/* Entries are sparse when there are this many times more positions. */
constexpr int sparse_ratio = 8;
/* The entries for one block of the global scatter: 512 suits one pass, and 2048 several. */
constexpr int scatter_items = 1024;
/* The share of the L2 cache that a pass aims at. One row of 2^24: 509 us, 558 at half of this, and
 * 1042 in one pass. Each pass reads every entry, so beyond `most_passes` one does better. */
constexpr int cache_percent = 33;
constexpr int most_passes = 12;
constexpr int scatter_threads = 256;
constexpr int most_threads = 1024;

enum { operand_dy, operand_indices, operand_dx };

/* Calls place(row, offset of the row in dx, position, index - begin, value) for the entries of a
 * patch whose indices lie in [begin, begin + span). */
template <typename T, typename Index, typename Place>
__device__ __forceinline__ void for_own_entries(const PatchGrid &grid, const PatchCut &cut,
                                                const Patch &patch, int64_t begin, int64_t span,
                                                int *fault, Place place) {
    using Unsigned = std::make_unsigned_t<Index>;
    constexpr int batch = 8; /* entries in flight */
    /* Unsigned comparisons then refuse negative indices too. */
    const uint64_t end =
        std::min<uint64_t>(grid.rows.length, uint64_t{std::numeric_limits<Index>::max()} + 1);
    const Unsigned kept = uint64_t(begin) < end ? std::min<uint64_t>(span, end - begin) : 0;
    const int64_t dy_step = grid.rows.operand[operand_dy].step;
    const int64_t index_step = grid.rows.operand[operand_indices].step;
    bool faulty = false;
    for_own_rows<1>(
        grid, cut, patch, [&](int row, const int64_t *offset, int position, int stride) {
            const T *dy = grid.data<T>(operand_dy) + offset[operand_dy] + position * dy_step;
            const Index *indices =
                grid.data<Index>(operand_indices) + offset[operand_indices] + position * index_step;
#pragma unroll 1
            for (; position < patch.positions; position += batch * stride) {
                Unsigned index[batch];
                T value[batch] = {};
#pragma unroll
                for (int i = 0; i < batch;
                     i++, dy += stride * dy_step, indices += stride * index_step) {
                    index[i] = Unsigned(-1);
                    if (position + i * stride < patch.positions)
                        index[i] = *indices, value[i] = *dy;
                }
#pragma unroll
                for (int i = 0; i < batch; i++) {
                    faulty |= Unsigned(index[i] + 1) > Unsigned(end);
                    if (const Unsigned target = index[i] - Unsigned(begin); target < kept)
                        place(row, offset[operand_dx], position + i * stride, target, value[i]);
                }
            }
        });
    if (faulty) *fault = 1;
}

/* `input` has one piece, and the same rows in a patch as `output`. With `joined`, a patch's rows
 * follow each other in dy and the indices, so they are read as one. */
template <typename T, typename Index, Access access>
__global__ void __launch_bounds__(most_threads)
    scatter_shared(const __grid_constant__ PatchCut input, const __grid_constant__ PatchGrid output,
                   bool joined, int *fault) {
    extern __shared__ __align__(line_bytes) char shared[];
    T *const staged = reinterpret_cast<T *>(shared);
    const Patch patch = output.patch(blockIdx.x);
    const int slots = output.span.value << output.row_bits;
#pragma unroll 1
    for (int slot = threadIdx.x * pack_items<T>; slot < slots; slot += blockDim.x * pack_items<T>)
        store_pack(staged + slot, Pack<T>{});
    __syncthreads();
    const int k = int(input.length);
    const Patch entries{patch.first_row, 0, 0, joined ? 1 : patch.rows,
                        joined ? patch.rows * k : k};
    for_own_entries<T, Index>(output, input, entries, patch.first_position, patch.positions, fault,
                              [&](int row, int64_t, int position, int target, T value) {
                                  staged[output.slot(row + input.span.quotient(position), target)] =
                                      value;
                              });
    __syncthreads();
    store_patch<access, T>(output, patch, [&](auto items, int slot, int) {
        return load_slots<access, decltype(items)::value>(staged + slot);
    });
}

/* Pass blockIdx.y writes to one window of each row. */
template <typename T, typename Index>
__global__ void __launch_bounds__(scatter_threads)
    scatter_global(const __grid_constant__ PatchGrid input, int64_t window, int *fault) {
    const Patch patch = input.patch(blockIdx.x);
    const int64_t step = input.rows.operand[operand_dx].step, begin = blockIdx.y * window;
    T *const dx = input.data<T>(operand_dx) + (begin - patch.first_position) * step;
    for_own_entries<T, Index>(input, input, patch, begin, window, fault,
                              [&](int, int64_t offset, int, int64_t target, T value) {
                                  dx[offset + target * step] = value;
                              });
}

int element_bytes(const meg_rows &rows) { return meg_size_of(rows.operand[operand_dx].dtype); }

/* Patches of about `items` elements of rows of `length`, or of `least_span` positions if that is
 * more. */
Patching cut(const meg_rows &rows, int64_t length, int64_t items, int64_t least_span) {
    const bool across = lies_across(rows);

    const int row_bits = std::max(across ? coalescing_row_bits(rows, width_bytes) : 0,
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
        meg_min(window_bytes, meg_cuda_context_of(handle)->shared_per_block - 2 * line_bytes);
    const int64_t longest = room / size >> cut_zeros(rows).row_bits;
    const int64_t windows = meg_ceil_div(
        rows.length, std::clamp<int64_t>(sparse_ratio * meg_min(k, longest), 1, longest));
    const int64_t span = (meg_ceil_div(rows.length, windows) + pack_bytes - 1) & -pack_bytes;
    return cut(rows, rows.length, usual_patch_bytes / size, meg_min(span, longest));
}

/* Calls `body` with a value as large as an element, and one of the indices' type. */
template <typename Body>
meg_status with_types(const meg_rows &rows, Body body) {
    const auto with_index = [&](auto element) {
        return rows.operand[operand_indices].dtype == MEG_DTYPE_I32 ? body(element, int32_t{})
                                                                    : body(element, int64_t{});
    };
    const int size = element_bytes(rows);
    if (size == 1) return with_index(uint8_t{});
    if (size == 2) return with_index(uint16_t{});
    return size == 4 ? with_index(uint32_t{}) : with_index(uint64_t{});
}

bool reads_joined(const meg_rows &rows, const Patching &output, int64_t k) {
    bool joined = rows.rank == 1 && !output.across;
    for (const int i : {operand_dy, operand_indices})
        joined &= rows.operand[i].step == 1 && rows.operand[i].stride[0] == k;
    return joined;
}

meg_status launch_shared(meg_handle *handle, const meg_rows &rows, const Patching &output,
                         int64_t k) {
    const int64_t items = meg_max(output.span / 2, k) << output.row_bits;
    const int threads =
        1 << bits_to_hold(std::clamp<int64_t>(items / items_per_thread, warp_lanes, most_threads));
    const bool joined = reads_joined(rows, output, k);
    const int span = int(meg_max(k, 1));
    const Patching input(rows, span, output.across, joined ? 0 : output.row_bits, span);
    const PatchCut from(rows, k, input, threads);
    const PatchGrid to(rows, rows.length, output, threads, output.access_now(rows, operand_dx));
    const Launch shape{output.blocks(), unsigned(threads),
                       size_t(output.shared_bytes(element_bytes(rows)))};
    return with_types(rows, [&](auto element, auto index) {
        return with_access(to.access, [&](auto access) {
            return launch<
                scatter_shared<decltype(element), decltype(index), decltype(access)::value>>(
                handle, shape, from, to, joined, meg_cuda_context_of(handle)->index_fault);
        });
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
    /* Both tiers' costs count reads of an entry for each row. A last wave of few blocks takes as
     * long as a full one, and the global tier moves dx twice more. */
    const int multiprocessors = meg_cuda_context_of(handle)->multiprocessors;
    const int64_t blocks = meg_ceil_div(output.blocks(), multiprocessors) * multiprocessors;
    const bool cheaper = k << output.row_bits <= entries_per_launch ||
                         blocks * k / output.groups - rereads_per_write * k <= 2.0 * rows.length;
    return cheaper ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

meg_status run_shared(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    const int64_t k = problem->argsort_backward.k;
    return launch_shared(handle, problem->rows, cut_windows(handle, problem->rows, k), k);
}

Patching cut_entries(const meg_rows &rows, int64_t k) { return cut(rows, k, scatter_items, 1); }

/* Scattered writes are several times faster when what they aim at stays in the cache. */
int count_passes(const meg_handle *handle, const meg_rows &rows, int64_t k) {
    const int64_t bytes = rows.length * element_bytes(rows) << cut_zeros(rows).row_bits;
    const int64_t passes =
        meg_ceil_div(bytes, meg_cuda_context_of(handle)->l2_bytes / 100 * cache_percent + 1);
    return passes <= most_passes && k >= rows.length / sparse_ratio ? int(passes) : 1;
}

meg_fit plan_global(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t k = problem->argsort_backward.k;
    const Patching zeros = cut_zeros(rows);
    plan->variant = variant_of(rows, zeros) * 2 + (count_passes(handle, rows, k) > 1);
    return zeros.fits_grid() && (k == 0 || cut_entries(rows, k).fits_grid()) ? MEG_FIT_BEST
                                                                             : MEG_FIT_NONE;
}

meg_status run_global(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    const meg_rows &rows = problem->rows;
    const int64_t k = problem->argsort_backward.k;
    MEG_TRY(launch_shared(handle, rows, cut_zeros(rows), 0));
    if (k == 0) return MEG_OK;
    const Patching input = cut_entries(rows, k);
    const unsigned passes = count_passes(handle, rows, k);
    return with_types(rows, [&](auto element, auto index) {
        return launch<scatter_global<decltype(element), decltype(index)>>(
            handle, {{input.blocks(), passes}, scatter_threads},
            PatchGrid(rows, k, input, scatter_threads), meg_ceil_div(rows.length, passes),
            meg_cuda_context_of(handle)->index_fault);
    });
}

constexpr meg_tier shared_tier = {"shared", plan_shared, run_shared};
constexpr meg_tier global_tier = {"global", plan_global, run_global};

} // namespace
} // namespace meg::argsort_backward

const meg_tier *const meg_cuda_argsort_backward_tiers[] = {
    &meg::argsort_backward::shared_tier, &meg::argsort_backward::global_tier, nullptr};
