/* The argument of the fused kernels: softmax with a mask or a second dtype, and cross-entropy.
 * Dtypes are run-time values here, so that one kernel serves every combination. */
#ifndef MEG_CUDA_SOFTMAX_FUSED_TASK_CUH
#define MEG_CUDA_SOFTMAX_FUSED_TASK_CUH

#include "cuda/softmax_task.cuh"
#include "math/cross_entropy.h"

namespace meg::softmax {

/* Calls `body` with a value of the type that `dtype` names: f16, bf16, or f32 if it is `Possible`.
 */
template <bool Possible = true, typename Body>
__device__ __forceinline__ void with_element(meg_dtype dtype, Body body) {
    if constexpr (Possible)
        if (dtype == MEG_DTYPE_F32) return body(float{});
    return dtype == MEG_DTYPE_BF16 ? body(bf16{}) : body(f16{});
}

/* One element of any float dtype, rounded once. */
template <typename Real>
__device__ __forceinline__ Real load_real(meg_dtype dtype, const void *from, int64_t i = 0) {
    if (dtype == MEG_DTYPE_F64) return Real(static_cast<const double *>(from)[i]);
    float value;
    with_element(dtype,
                 [&](auto zero) { value = widen(static_cast<const decltype(zero) *>(from)[i]); });
    return value;
}

template <typename Real>
__device__ __forceinline__ void store_real(meg_dtype dtype, void *to, int64_t i, Real value) {
    const auto store = [&](auto zero) {
        static_cast<decltype(zero) *>(to)[i] = static_cast<decltype(zero)>(value);
    };
    return dtype == MEG_DTYPE_F64 ? store(double{}) : with_element(dtype, store);
}

/* Cross-entropy's loss is found like the problem's two sides. */
enum { SIDE_LOSS = 2, SIDES };

/* What the fused work needs besides x and y. */
struct Extras {
    struct Side {
        meg_dtype dtype;
        int64_t origin;                     /* the first row's address, or its causal reach */
        int64_t stride[MEG_MAX_BATCH_RANK]; /* in the same unit */
    };

    meg_dtype from, to; /* `to` is 0 without a gradient */
    Side side[SIDES];
    int64_t mask_step;
    bool zero_masked_rows;
    int64_t ignore_index;
    double smoothing;
    float narrow_smoothing, target[2]; /* for other classes, and for the label */
    int *index_fault;

    Extras(const meg_handle *handle, const meg_problem &problem) {
        memset(static_cast<void *>(this), 0, sizeof *this);
        const meg_rows &rows = problem.rows;
        from = rows.operand[0].dtype;
        to = rows.operand[1].dtype;
        for (int i = 0; i < SIDE_LOSS; i++)
            side[i] = side_of(rows, problem.side[i]);
        if (problem.op == MEG_OP_CROSS_ENTROPY) {
            side[SIDE_LOSS] = side_of(rows, rows.operand[2]);
            ignore_index = problem.cross_entropy.ignore_index;
            smoothing = problem.cross_entropy.smoothing;
            narrow_smoothing = float(smoothing);
            for (const bool is_label : {false, true})
                target[is_label] = meg_cross_entropy_target(is_label, smoothing, rows.length);
            index_fault = meg_cuda_context_of(handle)->index_fault;
            return;
        }
        zero_masked_rows = problem.softmax.zero_masked_rows;
        if (side[MEG_SIDE_MASK].dtype) mask_step = problem.side[MEG_SIDE_MASK].step;
        Side &reach = side[MEG_SIDE_NUMBER];
        reach.origin = reach.dtype ? problem.softmax.causal_reach : rows.length;
    }

  private:
    static Side side_of(const meg_rows &rows, const meg_operand &operand) {
        if (!operand.dtype) return {};
        Side side{operand.dtype, reinterpret_cast<int64_t>(operand.data), {}};
        for (int d = 0; d < rows.rank; d++)
            side.stride[d] = operand.stride[d] * (operand.data ? meg_size_of(operand.dtype) : 1);
        return side;
    }
};

/* Where a row is. */
struct Place {
    Offsets start;
    int64_t side[SIDES];

    template <typename T = void>
    __device__ __forceinline__ T *address(int of_side) const {
        T *address = reinterpret_cast<T *>(side[of_side]);
        __builtin_assume(__isGlobal(address));
        return address;
    }
};

struct FusedTask : Task, Extras {
    uint32_t y_phase; /* the low bits of y's address, in elements */

    FusedTask(const meg_handle *handle, const meg_problem &problem)
        : Task(problem), Extras(handle, problem),
          y_phase(reinterpret_cast<uintptr_t>(y) / meg_size_of(output_of(problem.rows).dtype)) {
        if (mask_of(problem) && is_contiguous(problem)) share_mask(problem.rows);
    }

    __device__ __forceinline__ Place place(uint32_t row) const {
        Place at{{0, 0}, {side[0].origin, side[1].origin, side[2].origin}};
        for_each_index(row, [&](int d, uint32_t index) {
            at.start = {at.start.x + index * stride[d].x, at.start.y + index * stride[d].y};
#pragma unroll
            for (int i = 0; i < SIDES; i++)
                at.side[i] += index * side[i].stride[d];
        });
        return at;
    }

  private:
    /* L2 loses a large mask before its next use. So the last batch dimension is cut into runs,
     * and each run goes through a dimension that shares the mask before the next one starts. */
    void share_mask(const meg_rows &rows) {
        const int last = rank - 1;
        const int64_t row_bytes = rows.length * meg_size_of(from),
                      extent_of_last = rows.extent[last];
        int64_t between = row_bytes; /* of x, from one use to the next */
        int sharing = last;
        for (; sharing >= 0 && side[MEG_SIDE_MASK].stride[sharing]; sharing--)
            between *= rows.extent[sharing];
        const int64_t run = meg_min(extent_of_last & -extent_of_last,
                                    ceil_pow2(mask_run_bytes / 2 / row_bytes + 1));
        if (sharing < 0 || sharing == last || between < kept_mask_bytes ||
            rank == MEG_MAX_BATCH_RANK)
            return;
        /* (sharing, ..., last) becomes (runs, ..., sharing, rows of a run). */
        const auto reorder = [&](auto *strides, auto of_run) {
            strides[rank] = strides[last];
            strides[last] = strides[sharing];
            strides[sharing] = of_run;
        };
        reorder(stride, Offsets{stride[last].x * run, stride[last].y * run});
        for (Side &each : side)
            reorder(each.stride, each.stride[last] * run);
        extent[last] = Divisor(uint32_t(rows.extent[sharing]));
        extent[sharing] = Divisor(uint32_t(extent_of_last / run));
        extent[rank++] = Divisor(uint32_t(run));
    }
};

} // namespace meg::softmax

#endif
