/* The kernel of softmax's deep tier, in which a thread holds twice the usual share of a row.
 *
 * A 16-bit row keeps a multiprocessor almost as busy as its memory, and with the usual share two
 * instructions in five go to addresses and joins. This halves those, and leaves out the tests of
 * each weight where none can fail. The share takes 64 of a thread's 80 registers, so a row's ends
 * wait in shared memory. */
#ifndef MEG_CUDA_SOFTMAX_DEEP_CUH
#define MEG_CUDA_SOFTMAX_DEEP_CUH

#include "cuda/launch.cuh"
#include "cuda/softmax_share.cuh"
#include "cuda/softmax_team.cuh"

namespace meg::softmax {

/* A thread's packs, a warp apart, and at most one element of the row's head or tail. */
template <typename T>
class DeepShare {
  public:
    static constexpr int items = pack_items<T>, packs = deep_items / items;

    __device__ __forceinline__ DeepShare(const Task &task, const Member &member)
        : task(task), row(task, member.row), places(row, member.first_pack(packs), warp_lanes),
          has_end(member.number < row.head + row.tail) {}

    /* Loads the share, and returns its largest z. Beyond its end the row's last pack is repeated.
     * Padding of -inf would need the tests, and one such warp in a row can add a fifth to a call.
     */
    __device__ __forceinline__ float fetch() {
        const auto fill = [&](auto read) {
#pragma unroll
            for (int k = 0; k < packs; k++)
                body.input[k] = read(k);
        };
        if (!is_aligned(row.x))
            fill([&](int k) { return gather_pack(places.x_at_or_last(k)); });
        else if (__all_sync(all_lanes, places.has(packs - 1)))
            fill([&](int k) { return load_pack(places.x_at(k)); });
        else
            fill([&](int k) { return load_pack(places.x_at_or_last(k)); });
        const float of_end = has_end ? fetch_end() : -INFINITY;
        float of_body;
        body.find_max(task, &of_body);
        return max_or_nan(of_end, of_body);
    }

    /* Returns the sum of the weights. The whole warp calls it. */
    __device__ __forceinline__ uint64_t weigh(float max) {
        uint64_t total = 0;
        const auto tested = [&](float x) {
            return softmax::weigh(task.log, x * task.scale, max, total);
        };
        /* The total starts by owing the weights of the repeated packs. */
        if (!places.has(packs - 1)) {
            body.for_each(packs - 1, tested);
            total *= ::max(places.count_in_warp(), 0) - packs;
        }
        if (has_end) end().value = softmax::weigh(task.log, end().value, max, total);
        const bool above_floor = __all_sync(all_lanes, body.least() - max >= MEG_EXP_FLOOR);
        if (above_floor && !task.log && task.scale == 1)
            keep([&](float x) {
                const float weight = meg_exp_times(x - max, MEG_WEIGHT_UNIT);
                total += __float2ull_rn(weight);
                return weight;
            });
        else
            keep(tested);
        return total;
    }

    __device__ __forceinline__ void store(Finish finish) const {
#pragma unroll
        for (int k = 0; k < packs; k++) {
            const Pack<T> pack = body.output(k, &finish);
            if (places.has(k)) write_pack(places.y_at(k), pack);
        }
        if (has_end) *end().y = narrow<T>(finish(end().value));
    }

  private:
    const Task &task;
    const Row<T> row;
    const Places<T> places;
    const bool has_end;
    Held<T, items, packs> body;

    struct End {
        T *y;
        float value; /* z, and then what `Finish` needs */
    };

    static __device__ __forceinline__ End &end() {
        __shared__ End ends[2 * items];
        return ends[threadIdx.x];
    }

    /* The first threads take the head, and the next the tail. Returns z. */
    __device__ __forceinline__ float fetch_end() const {
        int at = int(threadIdx.x - row.head);
        if (at >= 0) at += int(row.packs) * items;
        const float z = widen(row.x[at]) * task.scale;
        end() = {row.y + at, z};
        return z;
    }

    /* Keeps step(x) for each element of the packs. */
    template <typename Step>
    __device__ __forceinline__ void keep(Step step) {
#pragma unroll
        for (int k = 0; k < packs; k++) {
            float *kept = body.kept[k];
            body.for_each(k, [&](float x) { *kept++ = step(x); });
        }
    }
};

template <typename T>
__global__ void __launch_bounds__(deep_threads, 1)
    softmax_deep(const __grid_constant__ Task task, const Teams teams) {
    __shared__ TeamMemory<2> memory;
    const Member member(teams);
    const auto join = [&](auto op, auto value) {
        return join_team<false>(op, value, teams, memory, member.row, member.block);
    };
    if (teams.blocks.value > 1) memory.mailbox.open();
    DeepShare<T> share(task, member);
    follow_previous_kernel();
    member.await_turn(teams);
    const float max = join(Max{}, share.fetch());
    if (member.prefetches(task, teams)) {
        const int packs = blockDim.x * share.packs;
        prefetch(Row<T>(task, member.row + teams.ahead), member.block * packs, packs);
    }
    share.store(Finish(task.log, join(Sum{}, share.weigh(max))));
}

} // namespace meg::softmax

#endif
