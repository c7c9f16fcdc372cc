/* The modes of math/reduce.h, as rules for sum.cuh.
 *
 * `term` makes a Value of an element, `join` combines two, and `result` gives an accumulator. Their
 * last argument is the output's largest element in a rule that `needs_max`. A rule that is not
 * `ordered` gives the same bits in any order. */
#ifndef MEG_CUDA_REDUCE_RULES_CUH
#define MEG_CUDA_REDUCE_RULES_CUH

#include "cuda/reduce.cuh"
#include "cuda/softmax_steps.cuh"
#include "cuda/sum.cuh"
#include "math/softmax.h"

namespace meg::reduce {

template <typename Number>
struct Sum : Addition {
    using Value = Number;
    static constexpr bool ordered = !std::is_integral_v<Number>, needs_max = false;

    static __device__ __forceinline__ Value term(const Pass &pass, Number x, Number) {
        return pass.square ? x * x : x;
    }
    static __device__ __forceinline__ Number result(const Pass &, Value sum, Number) {
        return sum + Number(0);
    }
};

template <typename Number>
struct Product {
    using Value = Number;
    static constexpr bool ordered = !std::is_integral_v<Number>, needs_max = false;
    static constexpr Value identity = 1;

    static __device__ __forceinline__ Value join(Value a, Value b) { return a * b; }
    static __device__ __forceinline__ Value term(const Pass &, Number x, Number) { return x; }
    static __device__ __forceinline__ Number result(const Pass &, Value product, Number) {
        return product;
    }
};

template <typename Number>
struct Extreme {
    using Value = Number;
    static constexpr bool ordered = false, needs_max = false;
    static constexpr Value identity = std::is_integral_v<Number> ? 0 : -INFINITY;

    static __device__ __forceinline__ Value join(Value a, Value b) {
        if constexpr (std::is_same_v<Number, float>)
            return softmax::max_or_nan(a, b);
        else if constexpr (std::is_same_v<Number, double>)
            return a != a || b != b ? NAN : fmax(a, b);
        else
            return a > b ? a : b;
    }
    static __device__ __forceinline__ Value term(const Pass &pass, Number x, Number) {
        using Bits = std::conditional_t<sizeof x == sizeof(uint32_t), uint32_t, uint64_t>;
        return bit_cast<Number>(bit_cast<Bits>(x) ^ Bits(pass.flip));
    }
    static __device__ __forceinline__ Number result(const Pass &pass, Value largest, Number) {
        const Number x = term(pass, largest, 0);
        return std::is_integral_v<Number> && pass.x_dtype == MEG_DTYPE_BOOL ? x != 0 : x;
    }
};

/* What logsumexp needs of Extreme. */
template <typename Number>
struct Largest : Extreme<Number> {
    static __device__ __forceinline__ Number term(const Pass &, Number x, Number) { return x; }
};

/* The total of the weights: in f32 an integer, which a piece is too short to overflow. */
template <typename Number,
          typename Total = std::conditional_t<sizeof(Number) == 4, uint64_t, double>>
struct Weigh : Addition {
    using Value = Total;
    static constexpr bool ordered = std::is_same_v<Number, double>, needs_max = true;

    static __device__ __forceinline__ Value term(const Pass &, Number x, Number max) {
        if constexpr (ordered)
            return exp(x - max);
        else /* The weight at the floor rounds to 0 too, and this takes one instruction less. */
            return __float2ull_rn(meg_exp_times(fmaxf(x - max, MEG_EXP_FLOOR), MEG_WEIGHT_UNIT));
    }
    static __device__ __forceinline__ Number result(const Pass &, Value total, Number max) {
        if (!isfinite(max)) return max;
        if constexpr (ordered)
            return max + log(total);
        else
            return max + meg_total_log({int64_t(total >> MEG_TOTAL_LOW_BITS),
                                        int64_t(total & MEG_TOTAL_LOW_MASK)});
    }
};

static_assert(int64_t{block_threads} * step_groups * pack_items<f16> << max_step_bits <=
              MEG_WEIGHTS_PER_U64);

} // namespace meg::reduce

#endif
