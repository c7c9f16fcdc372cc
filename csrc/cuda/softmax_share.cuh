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

/* Loads a pack from an input that is not aligned like the output. */
template <typename T>
__device__ __forceinline__ Pack<T> gather_pack(const T *from) {
    T elements[pack_items<T>];
#pragma unroll
    for (int i = 0; i < pack_items<T>; i++)
        elements[i] = from[i];
    return bit_cast<Pack<T>>(elements);
}

/* One thread's share of a row: those of the packs first, first + pitch, ... that the row has, and
 * element `member` of its head and of its tail. */
template <typename T, int Packs>
class Share {
  public:
    __device__ __forceinline__ Share(const Row<T> &row, int member, int first, int pitch)
        : x(pinned(row.x + first * items)), y(pinned(row.y + first * items)), pitch(pitch),
          left(int(row.packs) - first), has_head(member < row.head), has_tail(member < row.tail),
          head_at(member - int(row.head) - first * items), tail_at(left * items + member) {}

    /* Pack k of the share, where k may be beyond `Packs` for a kernel that keeps more elsewhere. */
    __device__ __forceinline__ bool has(int k) const { return k * pitch < left; }
    __device__ __forceinline__ const T *x_at(int k) const { return x + k * pitch * items; }
    __device__ __forceinline__ T *y_at(int k) const { return y + k * pitch * items; }

    /* Returns the largest z. */
    __device__ __forceinline__ float load(const Task &task) {
#pragma unroll
        for (int k = 0; k < Packs; k++)
            body.input[k] = body.padding(task);
        if (is_aligned(x)) {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) body.input[k] = load_pack(x_at(k));
        } else {
#pragma unroll
            for (int k = 0; k < Packs; k++)
                if (has(k)) body.input[k] = gather_pack(x_at(k));
        }
        float of_ends = -INFINITY, of_body;
        if (has_head || has_tail) {
            ends.input[0] = has_head ? load_pack<T, 1>(x + head_at) : ends.padding(task);
            ends.input[1] = has_tail ? load_pack<T, 1>(x + tail_at) : ends.padding(task);
            ends.find_max(task, &of_ends);
        }
        body.find_max(task, &of_body);
        return max_or_nan(of_ends, of_body);
    }

    /* Returns the sum of the weights. */
    __device__ __forceinline__ uint64_t weigh(const Task &task, float max) {
        uint64_t total = 0;
        body.add_weights(task, &max, &total);
        if (has_head || has_tail) ends.add_weights(task, &max, &total);
        return total;
    }

    __device__ __forceinline__ void store(Finish finish) const {
#pragma unroll
        for (int k = 0; k < Packs; k++) {
            const Pack<T> pack = body.output(k, &finish);
            if (has(k)) store_pack(y_at(k), pack);
        }
        if (has_head) store_pack(y + head_at, ends.output(0, &finish));
        if (has_tail) store_pack(y + tail_at, ends.output(1, &finish));
    }

  private:
    static constexpr int items = pack_items<T>;
    const T *x; /* at the first pack */
    T *y;
    int pitch, left;
    bool has_head, has_tail;
    int head_at, tail_at;
    Held<T, items, Packs> body;
    Held<T, 1, 2> ends;
};

} // namespace meg::softmax

#endif
