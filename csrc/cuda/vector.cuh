/* Moving elements 16 bytes at a time, converting them for arithmetic, and dividing indices. */
#ifndef MEG_CUDA_VECTOR_CUH
#define MEG_CUDA_VECTOR_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "cuda/context.h"

namespace meg {

using f16 = __half;
using bf16 = __nv_bfloat16;

constexpr int warp_lanes = 32;
constexpr unsigned all_lanes = 0xFFFFFFFF;
constexpr int pack_bytes = 16; /* the widest load or store */

/* The type in which arithmetic on T is done. */
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <typename T>
__device__ __forceinline__ Wide<T> widen(T value) {
    return static_cast<Wide<T>>(value);
}

/* Rounds to nearest even, and keeps subnormal numbers and NaN. */
template <typename T>
__device__ __forceinline__ T narrow(Wide<T> value) {
    return static_cast<T>(value);
}

template <typename To, typename From>
__host__ __device__ __forceinline__ To bit_cast(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

template <typename T>
constexpr int pack_items = pack_bytes / sizeof(T);

/* N adjacent elements that one instruction moves. They are kept as whole words, because the
 * compiler would give each 16-bit element a register of its own. */
template <typename T, int N = pack_items<T>>
struct alignas(sizeof(T) * N) Pack {
    using Word = std::conditional_t<sizeof(T) == 2 && N % 2 == 0, uint32_t, T>;
    static constexpr int words = sizeof(T) * N / sizeof(Word);
    Word word[words];
};

/* The address must be aligned to the size of the pack. */
template <typename T, int N = pack_items<T>>
__device__ __forceinline__ Pack<T, N> load_pack(const T *from) {
    return *reinterpret_cast<const Pack<T, N> *>(from);
}

template <typename T, int N>
__device__ __forceinline__ void store_pack(T *to, const Pack<T, N> &pack) {
    /* Assigning the struct itself can compile to one store for each word. */
    if constexpr (sizeof pack == sizeof(uint4))
        *reinterpret_cast<uint4 *>(to) = bit_cast<uint4>(pack);
    else if constexpr (sizeof pack == sizeof(uint2))
        *reinterpret_cast<uint2 *>(to) = bit_cast<uint2>(pack);
    else
        *reinterpret_cast<Pack<T, N> *>(to) = pack;
}

/* Writes values[0] to values[N - 1]. */
template <typename T, int N>
__device__ __forceinline__ void widen_pack(const Pack<T, N> &pack, Wide<T> *values) {
#pragma unroll
    for (int i = 0; i < pack.words; i++) {
        if constexpr (Pack<T, N>::words == N) {
            values[i] = widen(pack.word[i]);
        } else if constexpr (std::is_same_v<T, bf16>) {
            values[2 * i] = __uint_as_float(pack.word[i] << 16);
            values[2 * i + 1] = __uint_as_float(pack.word[i] & 0xFFFF0000);
        } else {
            const float2 pair = __half22float2(bit_cast<__half2>(pack.word[i]));
            values[2 * i] = pair.x;
            values[2 * i + 1] = pair.y;
        }
    }
}

template <typename T, int N = pack_items<T>>
__device__ __forceinline__ Pack<T, N> narrow_pack(const Wide<T> *values) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < pack.words; i++) {
        if constexpr (Pack<T, N>::words == N)
            pack.word[i] = narrow<T>(values[i]);
        else if constexpr (std::is_same_v<T, bf16>)
            pack.word[i] =
                bit_cast<uint32_t>(__floats2bfloat162_rn(values[2 * i], values[2 * i + 1]));
        else
            pack.word[i] = bit_cast<uint32_t>(__floats2half2_rn(values[2 * i], values[2 * i + 1]));
    }
    return pack;
}

__host__ __device__ __forceinline__ bool is_aligned(const void *address, int bytes = pack_bytes) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/* The elements from an address up to the next that is aligned to a pack. */
template <typename T>
__device__ __forceinline__ int items_before_pack(const T *address) {
    return -uint32_t(reinterpret_cast<uintptr_t>(address)) % pack_bytes / uint32_t(sizeof(T));
}

/* Calls `body` with a value of the type that `dtype` names, which is f32, f16 or bf16. */
template <typename Body>
auto with_narrow_float(meg_dtype dtype, Body body) {
    if (dtype == MEG_DTYPE_F16) return body(f16{});
    if (dtype == MEG_DTYPE_BF16) return body(bf16{});
    return body(float{});
}

/* The same, for f64 too. */
template <typename Body>
auto with_float(meg_dtype dtype, Body body) {
    return dtype == MEG_DTYPE_F64 ? body(double{}) : with_narrow_float(dtype, body);
}

/* The least b with 2^b >= n, and the greatest with 2^b <= n; both are 0 for n < 2. */
inline int bits_to_hold(int64_t n) { return n < 2 ? 0 : 64 - __builtin_clzll(n - 1); }
inline int bits_within(int64_t n) { return n < 2 ? 0 : 63 - __builtin_clzll(n); }

/* Divides numbers below 2^31 by one from 1 to 2^31, with a multiplication and a shift. */
struct Divisor {
    uint32_t value, multiplier, shift;

    Divisor() = default;
    explicit Divisor(uint32_t divisor) : value(divisor), shift(0) {
        while (uint64_t{1} << shift < divisor)
            shift++;
        multiplier = uint32_t((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
    }

    __device__ __forceinline__ uint32_t quotient(uint32_t n) const {
        return (__umulhi(n, multiplier) + n) >> shift;
    }
};

} // namespace meg

#endif
