/* What both reduce kernels share: joining steps, storing results, and choosing an instance.
 *
 * Only the accumulator, the rule and, for narrow accumulators, the element's size are compiled in.
 * The rest is left to uniform branches, which keeps the instances few. */
#ifndef MEG_CUDA_REDUCE_STEPS_CUH
#define MEG_CUDA_REDUCE_STEPS_CUH

#include "cuda/reduce_groups.cuh"
#include "cuda/reduce_rules.cuh"
#include "math/reduce.h"

namespace meg::reduce {

template <typename T, int N>
struct alignas(pack_bytes) Array {
    T at[N];
};

/* Applies a rule to N values side by side. */
template <typename Rule>
struct Each {
    template <typename Value, int N>
    static __device__ __forceinline__ Array<Value, N> join(Array<Value, N> a,
                                                           const Array<Value, N> &b) {
#pragma unroll
        for (int i = 0; i < N; i++)
            a.at[i] = Rule::join(a.at[i], b.at[i]);
        return a;
    }
};

/* Joins `total`, which is the identity, with step(0) to step(steps - 1). There is always a first
 * step, whose padding gives the result over no elements. */
template <int StepBits, typename Rule, bool Ordered, typename Value, typename Step>
__device__ __forceinline__ Value join_steps(Value total, int steps, Step step) {
    steps = max(steps, 1);
    if constexpr (Ordered) {
        total = stream_sum<max_step_bits, StepBits, Rule>(step, steps);
    } else {
#pragma unroll 1
        for (int i = 0; i < steps; i++)
            total = Rule::join(total, step(i));
    }
    return total;
}

/* Hides where a value came from. The compiler would otherwise give each load of a step a running
 * address of its own, which takes over 100 registers. */
__device__ __forceinline__ int64_t opaque(int64_t value) {
    asm volatile("" : "+l"(value));
    return value;
}

/* How many of the `wanted` from `first` on lie before `end`; 0 if none. */
__device__ __forceinline__ int count_before(int64_t end, int64_t first, int wanted) {
    return int(meg_max(0, meg_min(end - first, wanted)));
}

struct Place {
    int64_t tile, piece;
};

/* Waits for the kernel before, lets the next one start, and finds this block's work. */
__device__ __forceinline__ Place begin(const Pass &pass) {
    follow_previous_kernel();
    const int64_t block = pass.first_block + blockIdx.x;
    if (pass.team.pieces == 1) return {block, 0};
    const int64_t piece = pass.tiles.quotient(block);
    return {block - piece * pass.team.tiles, piece};
}

/* Not inlined: the cast to a dtype that is known only at run time is long. */
template <meg_dtype Accumulator>
__device__ __noinline__ void store_any(const Pass &pass, char *to, uint64_t bits) {
    const meg_reduce_mode mode = pass.mean ? MEG_REDUCE_MEAN : MEG_REDUCE_SUM;
    meg_store_bits(meg_size_of(pass.y_dtype), to,
                   meg_reduce_finish(mode, Accumulator, pass.y_dtype, bits, pass.count));
}

__device__ __forceinline__ float mean_or_self(const Pass &pass, float result) {
    return pass.mean ? result / float(pass.count) : result;
}

__device__ __forceinline__ void store(const Pass &pass, char *to, float result) {
    const float y = mean_or_self(pass, result);
    if (pass.y_dtype == MEG_DTYPE_F32)
        *reinterpret_cast<float *>(to) = y;
    else if (pass.y_dtype == MEG_DTYPE_BF16)
        *reinterpret_cast<bf16 *>(to) = narrow<bf16>(y);
    else if (pass.y_dtype == MEG_DTYPE_F16)
        *reinterpret_cast<f16 *>(to) = narrow<f16>(y);
    else
        store_any<MEG_DTYPE_F32>(pass, to, meg_f32_bits(result));
}

__device__ __forceinline__ void store(const Pass &pass, char *to, double result) {
    if (pass.y_dtype == MEG_DTYPE_F64 && !pass.mean)
        *reinterpret_cast<double *>(to) = result;
    else
        store_any<MEG_DTYPE_F64>(pass, to, meg_f64_bits(result));
}

__device__ __forceinline__ void store(const Pass &pass, char *to, uint64_t result) {
    if (pass.wraps_to)
        meg_store_bits(pass.wraps_to, to, result);
    else if (pass.accumulator == MEG_DTYPE_I64)
        store_any<MEG_DTYPE_I64>(pass, to, result);
    else
        store_any<MEG_DTYPE_U64>(pass, to, result);
}

__device__ __forceinline__ void store(const Pass &pass, char *to, uint32_t result) {
    store(pass, to, pass.sign ? uint64_t(int32_t(result)) : uint64_t{result});
}

/* Stores an output's result, or that of one of its pieces. */
template <typename Rule, typename Number>
__device__ __forceinline__ void finish(const Pass &pass, int64_t output, int64_t piece,
                                       typename Rule::Value value, Number max) {
    char *const to = pass.y + pass.y_at.offset(output) + piece * pass.piece_step;
    if (Rule::needs_max && pass.team.pieces > 1)
        *reinterpret_cast<typename Rule::Value *>(to) = value;
    else
        store(pass, to, Rule::result(pass, value, max));
}

/* Calls `body` with the group and the pass's rule. */
template <typename Group, typename Body>
meg_status with_rule(const Pass &pass, Body body) {
    using Number = typename Group::Number;
    if constexpr (!std::is_integral_v<Number>)
        if (pass.operation == Operation::weigh) return body(Group{}, Weigh<Number>{});
    if constexpr (Group::size != 1)
        if (pass.operation == Operation::product) return body(Group{}, Product<Number>{});
    if (pass.operation == Operation::extreme) return body(Group{}, Extreme<Number>{});
    return body(Group{}, Sum<Number>{});
}

/* The same with the pass's group, unless it is of shifted 16-bit elements. */
template <typename Body>
meg_status with_group_and_rule(const Pass &pass, Body body) {
    if (pass.accumulator == MEG_DTYPE_F64) return with_rule<AnyGroup<double>>(pass, body);
    if (pass.access == Access::shifted) return with_rule<ShiftedGroup<uint8_t>>(pass, body);
    const bool packed = pass.access == Access::packed;
    if (pass.accumulator != MEG_DTYPE_F32)
        return packed ? with_rule<PackedGroup<uint8_t>>(pass, body)
                      : with_rule<AnyGroup<uint64_t>>(pass, body);
    if (pass.x_dtype == MEG_DTYPE_F32)
        return packed ? with_rule<PackedGroup<uint32_t>>(pass, body)
                      : with_rule<LooseGroup<uint32_t>>(pass, body);
    return packed ? with_rule<PackedGroup<uint16_t>>(pass, body)
                  : with_rule<LooseGroup<uint16_t>>(pass, body);
}

template <auto Kernel>
meg_status launch_pass(meg_handle *handle, Pass &pass) {
    const int64_t blocks = pass.team.tiles * pass.team.pieces;
    for (pass.first_block = 0; pass.first_block < blocks; pass.first_block += INT32_MAX) {
        const Launch shape{unsigned(meg_min(blocks - pass.first_block, INT32_MAX)), block_threads,
                           0, 1, true};
        MEG_TRY(launch<Kernel>(handle, shape, pass));
    }
    return MEG_OK;
}

} // namespace meg::reduce

#endif
