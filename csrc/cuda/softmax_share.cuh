/* A contiguous row, shared out between threads in packs of 16 bytes.
 *
 * Packs are aligned to the output. The few elements before the first and after the last go to
 * single threads, so an odd length costs almost nothing. */
#ifndef MEG_CUDA_SOFTMAX_SHARE_CUH
#define MEG_CUDA_SOFTMAX_SHARE_CUH

#include "cuda/softmax_steps.cuh"

namespace meg::softmax {

/* A row, cut into a head, whole packs and a tail. */
template <typename T>
struct Row {
    static constexpr unsigned items = pack_items<T>;
    const T *x; /* at the first whole pack */
    T *y;
    unsigned head, packs, tail;

    __device__ __forceinline__ Row(const Task &task, uint32_t index) {
        const Offsets at = task.offsets(index);
        y = static_cast<T *>(task.y) + at.y;
        head = min(items_before_pack(y), task.length);
        packs = (task.length - head) / items;
        tail = (task.length - head) % items;
        x = static_cast<const T *>(task.x) + at.x + head;
        y += head;
    }
};

/* Asks for the packs that lie wholly within a run of bytes to be brought into L2. */
__device__ __forceinline__ void prefetch(const void *from, int bytes) {
#if __CUDA_ARCH__ >= 900
    const int skipped = items_before_pack(static_cast<const char *>(from));
    bytes = (bytes - skipped) & -pack_bytes;
    if (bytes > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                         static_cast<const char *>(from) + skipped),
                     "r"(bytes));
#endif
}

/* The same for a run of a row's packs. */
template <typename T>
__device__ __forceinline__ void prefetch(const Row<T> &row, int first, int count) {
    prefetch(row.x + first * row.items, min(count, int(row.packs) - first) * pack_bytes);
}

/* Loads a pack from an input that is not aligned like the output. */
template <typename T>
__device__ __forceinline__ Pack<T> gather_pack(const T *from) {
    T elements[pack_items<T>];
#pragma unroll
    for (int i = 0; i < pack_items<T>; i++)
        elements[i] = from[i];
    return bit_cast<Pack<T>>(elements);
}

/* Stores to global memory with one instruction. Where addresses are a run-time pitch apart, the
 * compiler turns store_pack into one store for each word. */
template <typename T>
__device__ __forceinline__ void write_pack(T *to, const Pack<T> &pack) {
    const uint4 words = bit_cast<uint4>(pack);
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)),
                 "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
                 : "memory");
}

/* Where a thread's packs are: those of first, first + pitch, ... that the row has. */
template <typename T>
class Places {
  public:
    __device__ __forceinline__ Places(const Row<T> &row, int first, int pitch)
        : x(pinned(row.x + first * items)), y(pinned(row.y + first * items)), pitch(pitch),
          left(int(row.packs) - first) {}

    __device__ __forceinline__ bool has(int k) const { return k * pitch < left; }
    /* How many it has, for a pitch of one warp. */
    __device__ __forceinline__ int count_in_warp() const {
        return (left + warp_lanes - 1) / warp_lanes;
    }
    __device__ __forceinline__ const T *x_at(int k) const { return x + k * pitch * items; }
    /* For a row that has a pack. */
    __device__ __forceinline__ const T *x_at_or_last(int k) const {
        return x + min(k * pitch, left - 1) * items;
    }
    __device__ __forceinline__ T *y_at(int k) const { return y + k * pitch * items; }

  protected:
    static constexpr int items = pack_items<T>;
    const T *x; /* at the first pack */
    T *y;
    int pitch, left;
};

/* One thread's share of a row: its first `Packs`, and element `member` of the head and of the tail.
 */
template <typename T, int Packs>
class Share : public Places<T> {
    using Base = Places<T>;
    using Base::items, Base::left, Base::pitch, Base::x, Base::y;

  public:
    using Base::has, Base::x_at, Base::y_at;

    __device__ __forceinline__ Share(const Row<T> &row, int member, int first, int pitch)
        : Base(row, first, pitch), has_head(member < row.head), has_tail(member < row.tail),
          head_at(member - int(row.head) - first * items), tail_at(left * items + member) {}

    /* Whether an element is in the share's first `count` packs or in its ends. */
    __device__ __forceinline__ bool owns(const T *element, int count) const {
        const int at = int(element - x);
        return (at >= 0 && at < min(left, count * pitch) * items && at % (pitch * items) < items) ||
               (has_head && at == head_at) || (has_tail && at == tail_at);
    }

    /* Starts the loads. read(k) gives a pack that is aligned. */
    template <typename Read>
    __device__ __forceinline__ void fetch(const Task &task, Read read) {
#pragma unroll
        for (int k = 0; k < Packs; k++)
            body.input[k] = body.padding(task);
        if (is_aligned(x)) {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) body.input[k] = read(k);
        } else {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) body.input[k] = gather_pack(x_at(k));
        }
        ends.input[0] = has_head ? load_pack<T, 1>(x + head_at) : ends.padding(task);
        ends.input[1] = has_tail ? load_pack<T, 1>(x + tail_at) : ends.padding(task);
    }

    __device__ __forceinline__ void fetch(const Task &task) {
        fetch(task, [&](int k) { return load_pack(x_at(k)); });
    }

    /* Returns the largest z. */
    __device__ __forceinline__ float find_max(const Task &task) const {
        float of_ends = -INFINITY, of_body;
        if (has_head || has_tail) ends.find_max(task, &of_ends);
        body.find_max(task, &of_body);
        return max_or_nan(of_ends, of_body);
    }

    /* Calls use(x) for each element. */
    template <typename Use>
    __device__ __forceinline__ void for_each(Use use) {
#pragma unroll
        for (int k = 0; k < Packs; k++)
            if (has(k)) body.for_each(k, use);
        if (has_head) ends.for_each(0, use);
        if (has_tail) ends.for_each(1, use);
    }

    /* Returns the sum of the weights. */
    template <typename Options>
    __device__ __forceinline__ uint64_t weigh(const Options &options, float max) {
        uint64_t total = 0;
        body.add_weights(options, &max, &total);
        if (has_head || has_tail) ends.add_weights(options, &max, &total);
        return total;
    }

    /* write(address, pack) stores a pack. */
    template <typename Result, typename Write>
    __device__ __forceinline__ void store(Result result, Write write) const {
#pragma unroll
        for (int k = 0; k < Packs; k++) {
            const Pack<T> pack = body.output(k, &result);
            if (has(k)) write(y_at(k), pack);
        }
        if (has_head) store_pack(y + head_at, ends.output(0, &result));
        if (has_tail) store_pack(y + tail_at, ends.output(1, &result));
    }

    template <typename Result>
    __device__ __forceinline__ void store(Result result) const {
        store(result, [](T *to, const Pack<T> &pack) { write_pack(to, pack); });
    }

  private:
    bool has_head, has_tail;
    int head_at, tail_at;
    Held<T, items, Packs> body;
    Held<T, 1, 2> ends;
};

} // namespace meg::softmax

#endif
