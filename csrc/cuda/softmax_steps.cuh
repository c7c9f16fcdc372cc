/* What every forward softmax kernel shares: its argument, and the steps of math/softmax.h for one
 * element and for one row. */
#ifndef MEG_CUDA_SOFTMAX_STEPS_CUH
#define MEG_CUDA_SOFTMAX_STEPS_CUH

#include "cuda/vector.cuh"
#include "math/softmax.h"

namespace meg::softmax {

struct Offsets {
    int64_t x, y;
};

/* A problem of f32, f16 or bf16 with fewer than 2^31 rows, each shorter than 2^31. */
struct Task {
    const void *x;
    void *y;
    float scale;
    uint32_t padding; /* a word of elements that the scale takes to -inf */
    bool log;
    int length;
    uint32_t count;
    int rank;
    Offsets step;
    Offsets stride[MEG_MAX_BATCH_RANK];
    Divisor extent[MEG_MAX_BATCH_RANK];

    static bool can_describe(const meg_rows &rows) {
        return rows.operand[0].dtype != MEG_DTYPE_F64 && rows.count <= INT32_MAX &&
               rows.length <= INT32_MAX;
    }

    explicit Task(const meg_problem &problem) : stride{}, extent{} {
        const meg_rows &rows = problem.rows;
        const meg_operand &input = rows.operand[0], &output = rows.operand[1];
        x = input.data;
        y = output.data;
        scale = float(problem.softmax.scale);
        const uint32_t infinite = input.dtype == MEG_DTYPE_F32   ? 0x7F800000
                                  : input.dtype == MEG_DTYPE_F16 ? 0x7C007C00
                                                                 : 0x7F807F80;
        padding = infinite | (scale < 0                      ? 0
                              : input.dtype == MEG_DTYPE_F32 ? 0x80000000
                                                             : 0x80008000);
        log = problem.softmax.log;
        length = int(rows.length);
        count = uint32_t(rows.count);
        rank = rows.rank;
        step = {input.step, output.step};
        for (int d = 0; d < rank; d++) {
            stride[d] = {input.stride[d], output.stride[d]};
            if (d > 0) extent[d] = Divisor(uint32_t(rows.extent[d]));
        }
    }

    __device__ __forceinline__ Offsets offsets(uint32_t row) const {
        if (rank == 1) return {row * stride[0].x, row * stride[0].y};
        Offsets at = {0, 0};
#pragma unroll 1
        for (int d = rank - 1; d > 0; d--) {
            const uint32_t outer = extent[d].quotient(row), index = row - outer * extent[d].value;
            at = {at.x + index * stride[d].x, at.y + index * stride[d].y};
            row = outer;
        }
        return {at.x + row * stride[0].x, at.y + row * stride[0].y};
    }
};

/* Gives z for an element, or -inf, which has no weight, for a slot beyond the row's end. Such a
 * slot must hold a finite x. Adding -0 changes nothing, so one FMA serves both. */
__device__ __forceinline__ float logit(const Task &task, float x, bool present) {
    return fmaf(x, task.scale, present ? -0.0f : -INFINITY);
}

/* The larger of two numbers, or a NaN with a clear sign bit if either is NaN. */
__device__ __forceinline__ float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    float larger;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
    return larger;
#else
    return a != a || b != b ? __int_as_float(0x7FFFFFFF) : fmaxf(a, b);
#endif
}

/* Adds z's weight to `total`, and returns what `Finish` needs of it: the weight, or d for log. */
__device__ __forceinline__ float weigh(bool log, float z, float max, uint64_t &total) {
    const float d = z - max, weight = meg_weight(d);
    total += __float2ull_rn(weight);
    return log ? d : weight;
}

/* Turns what `weigh` returned into the result, with one FMA for either kind of softmax. */
struct Finish {
    float factor, addend;

    Finish() = default;

    /* The total is 0 exactly when the maximum is NaN or infinite, as every d is then NaN or -inf.
     */
    __device__ __forceinline__ Finish(bool log, meg_total total) {
        if (log) {
            factor = total.high | total.low ? 1.0f : NAN;
            addend = -meg_total_log(total);
        } else {
            factor = meg_total_reciprocal(total);
            addend = 0.0f;
        }
    }

    __device__ __forceinline__ float operator()(float kept) const {
        return fmaf(kept, factor, addend);
    }
};

/* The two reductions over a row. */
struct Max {
    using Value = float;
    static constexpr Value identity = -INFINITY;
    static constexpr int round = 0;
    static __device__ __forceinline__ Value join(Value a, Value b) { return max_or_nan(a, b); }
};

struct Sum {
    using Value = uint64_t;
    static constexpr Value identity = 0;
    static constexpr int round = 1;
    static __device__ __forceinline__ Value join(Value a, Value b) { return a + b; }
};

} // namespace meg::softmax

#endif
