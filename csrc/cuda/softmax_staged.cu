/* Softmax of short rows in a dense tensor, on the last axis or above a narrow inner one.
 *
 * Such rows start anywhere within a 16-byte pack. A block copies many of them to shared memory as
 * one flat run of packs, works on them there with a few lanes for each row, and copies them out the
 * same way. So global memory sees a plain copy, whatever the length. */
#include <cuda_pipeline_primitives.h>

#include "cuda/launch.cuh"
#include "cuda/softmax_exchange.cuh"
#include "cuda/softmax_tiers.h"

namespace meg::softmax {
namespace {

enum { LANES, SLABS, THREADS, INNER }; /* the plan's parameters */

/* The tensor is slabs x length x inner. */
struct Tiles {
    Divisor inner;
    int rows; /* in a tile, which is a whole number of slabs and of packs */
    int lane_bits;
};

template <typename T>
__device__ __forceinline__ void copy_in(T *tile, const T *x, int count) {
    const int packed = is_aligned(x) ? count & -pack_items<T> : 0;
    for (int i = threadIdx.x * pack_items<T>; i < packed; i += blockDim.x * pack_items<T>)
        __pipeline_memcpy_async(tile + i, x + i, pack_bytes);
    __pipeline_commit();
    for (int i = packed + threadIdx.x; i < count; i += blockDim.x)
        tile[i] = x[i];
    __pipeline_wait_prior(0);
}

template <typename T>
__device__ __forceinline__ void copy_out(T *y, const T *tile, int count) {
    const int packed = is_aligned(y) ? count & -pack_items<T> : 0;
#pragma unroll 1
    for (int i = threadIdx.x * pack_items<T>; i < packed; i += blockDim.x * pack_items<T>)
        store_pack(y + i, load_pack(tile + i));
#pragma unroll 1
    for (int i = packed + threadIdx.x; i < count; i += blockDim.x)
        y[i] = tile[i];
}

/* The next smaller instance's size: every lane has at least this many elements. */
constexpr int sure_items(int items) {
    return items <= 4 ? items - 1 : items <= 12 ? items - 2 : items - 4;
}

template <typename Body>
auto with_items(int64_t items, Body body) {
    return with_at_least<1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32>(items, body);
}

template <typename T, int Items>
__global__ void __launch_bounds__(256, 4)
    softmax_staged(const __grid_constant__ Task task, const Tiles tiles) {
    extern __shared__ uint4 shared[];
    T *tile = reinterpret_cast<T *>(shared);
    const uint32_t first_row = blockIdx.x * tiles.rows;
    const int rows = min(task.count - first_row, uint32_t(tiles.rows));
    const int64_t start = int64_t{first_row} * task.length;
    copy_in(tile, static_cast<const T *>(task.x) + start, rows * task.length);
    __syncthreads();

    const int lanes = 1 << tiles.lane_bits, member = threadIdx.x & (lanes - 1);
    const int inner = tiles.inner.value, pitch = lanes * inner;
    const int mine = (task.length - member + lanes - 1) >> tiles.lane_bits;
#pragma unroll 1
    for (int next = threadIdx.x >> tiles.lane_bits; __any_sync(all_lanes, next < rows);
         next += blockDim.x >> tiles.lane_bits) {
        /* Lanes without a row keep their warp company on its last one, and store nothing. */
        const int row = min(next, rows - 1);
        T *at = tile + row + (tiles.inner.quotient(row) * (task.length - 1) + member) * inner;
        float z[Items], max = Max::identity;
#pragma unroll
        for (int k = 0; k < Items; k++) {
            const bool present = k < sure_items(Items) || k < mine;
            z[k] = logit(task, present ? widen(at[k * pitch]) : 0.0f, present);
            max = k ? max_or_nan(max, z[k]) : z[k];
        }
        max = join_lanes<Max>(max, 1, lanes);
        uint64_t total = 0;
#pragma unroll
        for (int k = 0; k < Items; k++)
            z[k] = weigh(task.log, z[k], max, total);
        const Finish finish(task.log, meg_total_of(join_lanes<Sum>(total, 1, lanes)));
        __syncwarp();
        if (next >= rows) continue;
#pragma unroll
        for (int k = 0; k < Items; k++)
            if (k < sure_items(Items) || k < mine) at[k * pitch] = narrow<T>(finish(z[k]));
    }
    __syncthreads();
    copy_out(static_cast<T *>(task.y) + start, tile, rows * task.length);
}

/* The inner extent, if both operands are dense slabs x length x inner tensors, or else 0. */
int64_t dense_inner(const meg_rows &rows) {
    if (meg_rows_dense(&rows)) return 1;
    if (rows.rank > 2 || !meg_rows_interleaved(&rows)) return 0;
    const int64_t inner = rows.extent[rows.rank - 1];
    for (int i = 0; i < rows.operands; i++) {
        const meg_operand &operand = rows.operand[i];
        if (operand.step != inner || (rows.rank == 2 && operand.stride[0] != inner * rows.length))
            return 0;
    }
    return inner;
}

meg_fit plan_staged(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (!Task::can_describe(rows) || rows.length > warp_lanes * thread_items) return MEG_FIT_NONE;
    const int64_t inner = dense_inner(rows), size = meg_size_of(rows.operand[0].dtype);
    if (!inner) return MEG_FIT_NONE;
    const int64_t slab_bytes = inner * rows.length * size;
    const int64_t lanes = ceil_pow2(meg_ceil_div(rows.length, thread_items));
    const int64_t threads = 128;
    /* The fewest slabs that make whole packs. */
    const int64_t unit = pack_bytes / meg_min(slab_bytes & -slab_bytes, pack_bytes);
    if (unit * slab_bytes > 32768) return MEG_FIT_NONE;
    const int64_t passes = meg_max(8192 / (threads / lanes * rows.length * size), 1);
    plan->param[LANES] = lanes;
    plan->param[THREADS] = threads;
    plan->param[INNER] = inner;
    plan->param[SLABS] = meg_max(passes * threads / lanes / inner / unit, 1) * unit;
    plan->variant = with_items(meg_ceil_div(rows.length, lanes),
                               [&](auto items) { return int32_t(items() * 100 + lanes); });
    return (inner == 1 ? rows.length < 64 : inner < 32) ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

meg_status run_staged(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *) {
    const Task task(*problem);
    const int64_t lanes = plan->param[LANES], inner = plan->param[INNER];
    const Tiles tiles{Divisor(inner), int(plan->param[SLABS] * inner), __builtin_ctzll(lanes)};
    return with_narrow_float(problem->rows.operand[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        const Launch shape{unsigned(meg_ceil_div(task.count, tiles.rows)),
                           unsigned(plan->param[THREADS]), sizeof(T) * tiles.rows * task.length};
        return with_items(meg_ceil_div(task.length, lanes), [&](auto items) {
            return launch<softmax_staged<T, items()>>(handle, shape, task, tiles);
        });
    });
}

} // namespace

const meg_tier staged_tier = {"staged", plan_staged, run_staged};

} // namespace meg::softmax
