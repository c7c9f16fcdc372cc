/* The steps of math/softmax.h on the elements that a thread holds. A kernel decides only where they
 * come from and go to, and how threads join their maxima and totals. */
#ifndef MEG_CUDA_SOFTMAX_STEPS_CUH
#define MEG_CUDA_SOFTMAX_STEPS_CUH

#include "cuda/softmax_task.cuh"

namespace meg::softmax {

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

/* The same for each element of a pack's word, or the smaller if `Least`. */
template <typename T, bool Least, typename Word>
__device__ __forceinline__ Word extreme(Word a, Word b) {
    if constexpr (std::is_same_v<T, float>) {
        return Least ? -max_or_nan(-a, -b) : max_or_nan(a, b);
    } else {
        using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;
        using Elements = std::conditional_t<std::is_same_v<Word, T>, T, Pair>;
        const auto p = bit_cast<Elements>(a), q = bit_cast<Elements>(b);
        if constexpr (std::is_same_v<Word, T>)
            return Least ? __hmin_nan(p, q) : __hmax_nan(p, q);
        else
            return bit_cast<Word>(Least ? __hmin2_nan(p, q) : __hmax2_nan(p, q));
    }
}

/* Adds z's weight to `total`, and returns what `Finish` needs of it: the weight, or d for log.
 * Converting to 64 bits beats splitting the weight with magic constants: 353 against 412 us on bf16
 * 8192 x 32768. */
__device__ __forceinline__ float weigh(bool log, float z, float max, uint64_t &total) {
    const float d = z - max, weight = meg_weight(d);
    total += __float2ull_rn(weight);
    return log ? d : weight;
}

/* Turns what `weigh` returned into the result, with one FMA for either kind of softmax. */
struct Finish {
    float factor, addend;

    Finish() = default;

    /* The total is 0 exactly when the maximum is NaN or infinite: every d is then NaN or -inf. */
    __device__ __forceinline__ Finish(bool log, meg_total total) {
        if (log) {
            factor = total.high | total.low ? 1.0f : NAN;
            addend = -meg_total_log(total);
        } else {
            factor = meg_total_reciprocal(total);
            addend = 0.0f;
        }
    }

    __device__ __forceinline__ Finish(bool log, uint64_t total)
        : Finish(log, meg_total_of(total)) {}

    __device__ __forceinline__ float operator()(float kept) const {
        return fmaf(kept, factor, addend);
    }
};

/* A lone element's probability is 1, unless z is not finite. */
template <typename T>
__device__ __forceinline__ T of_one_element(const Task &task, T x) {
    const float z = widen(x) * task.scale;
    return narrow<T>(z - z + (task.log ? 0.0f : 1.0f));
}

/* `Count` packs of N elements. They all belong to one row, or to N rows, one for each place in a
 * pack; the arrays that the functions take have an entry for each row. */
template <typename T, int N, int Count, int Rows = 1>
struct Held {
    using Input = Pack<T, N>;
    Input input[Count];
    float kept[Count][N];

    /* What stands in for a pack beyond the row's end. It has no weight. */
    static __device__ __forceinline__ Input padding(const Task &task) {
        const uint32_t words[4] = {task.padding, task.padding, task.padding, task.padding};
        Input pack;
        memcpy(static_cast<void *>(&pack), words, sizeof pack);
        return pack;
    }

    /* The largest z. Rounding keeps order, so it comes from the largest x, or for a negative scale
     * the smallest, and 16-bit elements can be compared in pairs as they are. */
    __device__ __forceinline__ void find_max(const Task &task, float *max) const {
        constexpr int items = Rows == 1 ? N / Input::words : N;
        const Pack<T, items> found =
            task.scale < 0 ? extremes<true, items>() : extremes<false, items>();
        float x[items];
        widen_pack(found, x);
#pragma unroll
        for (int i = 0; i < items; i++)
            max[i % Rows] = i < Rows ? x[i] * task.scale : max_or_nan(max[0], x[i] * task.scale);
    }

    /* The smallest x of one row, or NaN if any is. */
    __device__ __forceinline__ float least() const {
        constexpr int items = N / Input::words;
        float x[items];
        widen_pack(extremes<true, items>(), x);
        return extreme<float, true>(x[0], x[items - 1]);
    }

    /* `Options` has the scale and `log`. */
    template <typename Options>
    __device__ __forceinline__ void add_weights(const Options &task, const float *max,
                                                uint64_t *total) {
#pragma unroll
        for (int k = 0; k < Count; k++)
            widen_pack(input[k], kept[k]);
        if (task.scale != 1) {
#pragma unroll
            for (int i = 0; i < Count * N; i++)
                kept[i / N][i % N] *= task.scale;
        }
#pragma unroll
        for (int i = 0; i < Count * N; i++)
            kept[i / N][i % N] =
                weigh(task.log, kept[i / N][i % N], max[i % Rows], total[i % Rows]);
    }

    /* Calls use(x) for the elements of pack k. */
    template <typename Use>
    __device__ __forceinline__ void for_each(int k, Use use) {
        if constexpr (Input::words < N)
#pragma unroll
            for (uint32_t &word : input[k].word)
                asm volatile("" : "+r"(word)); /* or the widened values would be kept */
        float x[N];
        widen_pack(input[k], x);
#pragma unroll
        for (const float value : x)
            use(value);
    }

    template <typename Result>
    __device__ __forceinline__ Pack<T, N> output(int k, const Result *finish) const {
        float y[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            y[i] = finish[i % Rows](kept[k][i]);
        return narrow_pack<T, N>(y);
    }

  private:
    template <bool Least, int Items>
    __device__ __forceinline__ Pack<T, Items> extremes() const {
        Pack<T, Items> found;
#pragma unroll
        for (int i = 0; i < Count * Input::words; i++) {
            auto &best = found.word[i % found.words];
            const auto word = input[i / Input::words].word[i % Input::words];
            best = i < found.words ? word : extreme<T, Least>(best, word);
        }
        return found;
    }
};

} // namespace meg::softmax

#endif
