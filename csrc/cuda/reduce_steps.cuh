/* What both reduce kernels share: loading elements, the rules of math/reduce.h, and storing
 * results.
 *
 * Only the accumulator, the rule and, for f32 accumulators, the element's size are compiled in. All
 * else is decided by uniform branches, which cost nothing while a kernel waits for memory. */
#ifndef MEG_CUDA_REDUCE_STEPS_CUH
#define MEG_CUDA_REDUCE_STEPS_CUH

#include "cuda/reduce.cuh"
#include "cuda/softmax_steps.cuh"
#include "cuda/sum.cuh"
#include "math/reduce.h"

namespace meg::reduce {

template <typename T, int N>
struct alignas(pack_bytes) Array {
    T at[N];
};

/* Groups. Each takes `loads` loads, of which the first `present` exist, and widens to `width`
 * numbers. */

/* Of f32 if Bits has 4 bytes, and else of f16 or bf16. */
template <typename Bits>
struct PackedGroup {
    using Number = float;
    static constexpr int size = sizeof(Bits), loads = 1, width = pack_items<Bits>;
    uint4 pack;

    template <typename Address>
    __device__ __forceinline__ void load(const Pass &pass, int present, Address address) {
        const uint32_t padding = uint32_t(pass.padding);
        pack = {padding, padding, padding, padding};
        if (present > 0) pack = *reinterpret_cast<const uint4 *>(address(0));
    }

    __device__ __forceinline__ void widen(const Pass &pass, float *numbers) const {
        if constexpr (size == sizeof(float))
            widen_pack(bit_cast<Pack<float>>(pack), numbers);
        else if (pass.x_dtype == MEG_DTYPE_F16)
            widen_pack(bit_cast<Pack<f16>>(pack), numbers);
        else
            widen_pack(bit_cast<Pack<bf16>>(pack), numbers);
    }
};

template <typename Bits, typename Word, int N, typename Address>
__device__ __forceinline__ void load_each(Word (&bits)[N], const Pass &pass, int present,
                                          Address address) {
#pragma unroll
    for (int i = 0; i < N; i++)
        bits[i] = i < present ? *reinterpret_cast<const Bits *>(address(i)) : Word(pass.padding);
}

template <typename Bits>
struct LooseGroup {
    using Number = float;
    static constexpr int size = sizeof(Bits), loads = group_elements, width = group_elements;
    uint32_t bits[width];

    template <typename Address>
    __device__ __forceinline__ void load(const Pass &pass, int present, Address address) {
        load_each<Bits>(bits, pass, present, address);
    }

    __device__ __forceinline__ void widen(const Pass &pass, float *numbers) const {
#pragma unroll
        for (int i = 0; i < width; i++)
            numbers[i] = size == sizeof(float)           ? __uint_as_float(bits[i])
                         : pass.x_dtype == MEG_DTYPE_F16 ? __half2float(__ushort_as_half(bits[i]))
                                                         : meg_bf16_to_f32(bits[i]);
    }
};

/* Reads the aligned words that hold the elements, and shifts them into a pack. That takes a third
 * of LooseGroup's instructions. At the ends of x, where a word may stick out, it reads elements. */
struct ShiftedGroup {
    using Number = float;
    static constexpr int size = 2, loads = pack_items<f16>, width = loads, words = width / 2;
    uint32_t word[words + 1];
    int shift, count;

    template <typename Address>
    __device__ __forceinline__ void load(const Pass &pass, int present, Address address) {
        const char *const from = address(0);
        count = present;
        if (present > 0 && (from == pass.lowest || from + pack_bytes > pass.highest)) {
            uint32_t bits[width];
            load_each<uint16_t>(bits, pass, present, address);
            shift = word[words] = 0;
#pragma unroll
            for (int i = 0; i < words; i++)
                word[i] = __byte_perm(bits[2 * i], bits[2 * i + 1], 0x5410);
        } else {
            const int odd = reinterpret_cast<uintptr_t>(from) / size % 2;
            const int halves = present > 0 ? odd + min(present, width) : 0;
            shift = 16 * odd;
            load_each<uint32_t>(word, pass, (halves + 1) / 2,
                                [&](int i) { return from - odd * size + i * sizeof(uint32_t); });
        }
    }

    __device__ __forceinline__ void widen(const Pass &pass, float *numbers) const {
        Pack<uint32_t> pack;
#pragma unroll
        for (int i = 0; i < words; i++)
            pack.word[i] = __funnelshift_r(word[i], word[i + 1], shift);
        if (count < width) {
#pragma unroll
            for (int i = 0; i < words; i++)
                pack.word[i] = __byte_perm(pack.word[i], uint32_t(pass.padding),
                                           count > 2 * i + 1 ? 0x3210
                                           : count > 2 * i   ? 0x7610
                                                             : 0x7654);
        }
        PackedGroup<uint16_t>{bit_cast<uint4>(pack)}.widen(pass, numbers);
    }
};

/* Of any float as double, or of any integer as uint64_t. */
template <typename Accumulator>
struct AnyGroup {
    using Number = Accumulator;
    static constexpr int size = 0, loads = group_elements, width = group_elements;
    uint64_t bits[width];

    template <typename Address>
    __device__ __forceinline__ void load(const Pass &pass, int present, Address address) {
        if (pass.x_size == 8)
            load_each<uint64_t>(bits, pass, present, address);
        else if (pass.x_size == 4)
            load_each<uint32_t>(bits, pass, present, address);
        else if (pass.x_size == 2 || !std::is_integral_v<Number>)
            load_each<uint16_t>(bits, pass, present, address);
        else
            load_each<uint8_t>(bits, pass, present, address);
    }

    __device__ __forceinline__ void widen(const Pass &pass, Number *numbers) const {
#pragma unroll
        for (int i = 0; i < width; i++) {
            if constexpr (std::is_integral_v<Number>) {
                numbers[i] = (bits[i] ^ pass.sign) - pass.sign;
            } else {
                const float narrow = pass.x_dtype == MEG_DTYPE_F16
                                         ? __half2float(__ushort_as_half(bits[i]))
                                         : __uint_as_float(bits[i] << (32 - 8 * pass.x_size & 31));
                numbers[i] = pass.x_size == 8 ? meg_f64_from_bits(bits[i]) : narrow;
            }
        }
    }
};

/* Rules. `term` makes a Value of an element, `join` combines two, and `result` gives an
 * accumulator. `max` is the output's largest element in a rule that is `shifted`, and otherwise
 * unused. */

template <typename Number>
struct Sum : Addition {
    using Value = Number;
    static constexpr bool ordered = !std::is_integral_v<Number>, shifted = false;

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
    static constexpr bool ordered = !std::is_integral_v<Number>, shifted = false;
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
    static constexpr bool ordered = false, shifted = false;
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
    static constexpr bool ordered = std::is_same_v<Number, double>, shifted = true;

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

/* Waits for the pass before, lets the next one start, and finds this block's work. */
__device__ __forceinline__ Place begin(const Pass &pass) {
    await_previous_kernel();
    if (pass.team.pieces > 1) let_next_kernel_start();
    const int64_t block = pass.first_block + blockIdx.x;
    if (pass.team.pieces == 1) return {block, 0};
    const int64_t piece = pass.tiles.quotient(block);
    return {block - piece * pass.team.tiles, piece};
}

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
    if (pass.accumulator == MEG_DTYPE_I64)
        store_any<MEG_DTYPE_I64>(pass, to, result);
    else
        store_any<MEG_DTYPE_U64>(pass, to, result);
}

template <typename Rule, typename Number>
__device__ __forceinline__ void finish(const Pass &pass, int64_t output, int64_t piece,
                                       typename Rule::Value value, Number max) {
    char *const to = pass.y + pass.y_at.offset(output) + piece * pass.piece_step;
    if (Rule::shifted && pass.team.pieces > 1)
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
    if (pass.operation == Operation::product) return body(Group{}, Product<Number>{});
    if (pass.operation == Operation::extreme) return body(Group{}, Extreme<Number>{});
    return body(Group{}, Sum<Number>{});
}

/* The same with the pass's group, which is not shifted. */
template <typename Body>
meg_status with_group_and_rule(const Pass &pass, Body body) {
    if (pass.accumulator == MEG_DTYPE_F64) return with_rule<AnyGroup<double>>(pass, body);
    if (pass.accumulator != MEG_DTYPE_F32) return with_rule<AnyGroup<uint64_t>>(pass, body);
    const bool packed = pass.access == Access::packed;
    if (pass.x_dtype == MEG_DTYPE_F32)
        return packed ? with_rule<PackedGroup<uint32_t>>(pass, body)
                      : with_rule<LooseGroup<uint32_t>>(pass, body);
    return packed ? with_rule<PackedGroup<uint16_t>>(pass, body)
                  : with_rule<LooseGroup<uint16_t>>(pass, body);
}

/* `follows` says that the launch before was an earlier pass of this call. */
template <auto Kernel>
meg_status launch_pass(meg_handle *handle, Pass &pass, bool follows) {
    const int64_t blocks = pass.team.tiles * pass.team.pieces;
    for (pass.first_block = 0; pass.first_block < blocks; pass.first_block += INT32_MAX) {
        Launch shape{unsigned(meg_min(blocks - pass.first_block, INT32_MAX)), block_threads};
        shape.overlap = follows;
        MEG_TRY(launch<Kernel>(handle, shape, pass));
    }
    return MEG_OK;
}

} // namespace meg::reduce

#endif
