/* The kernels of softmax_blocks.cu, in which a team of blocks holds a row. */
#ifndef MEG_CUDA_SOFTMAX_BLOCKS_CUH
#define MEG_CUDA_SOFTMAX_BLOCKS_CUH

#include <cuda_pipeline_primitives.h>

#include "cuda/launch.cuh"
#include "cuda/softmax_fused.cuh"
#include "cuda/softmax_share.cuh"
#include "cuda/softmax_team.cuh"

namespace meg::softmax {

/* The packs of a thread's share from `first` on, in shared memory. Each has room to be widened. */
template <typename T>
class Stash {
  public:
    __device__ __forceinline__ Stash(const Places<T> &share, int first, int room, uint4 *shared)
        : share(share), first(first), count(min(room, share.count_in_warp() - first)) {
        const int lane = threadIdx.x % warp_lanes;
        slots = shared + (threadIdx.x - lane) * room * parts + lane;
    }

    __device__ __forceinline__ void start_loading() const {
        if (is_aligned(share.x_at(0))) {
#pragma unroll 1
            for (int k = 0; k < count; k++)
                __pipeline_memcpy_async(&slot(k), share.x_at(first + k), pack_bytes);
        } else {
#pragma unroll 1
            for (int k = 0; k < count; k++)
                slot(k) = bit_cast<uint4>(gather_pack(share.x_at(first + k)));
        }
        __pipeline_commit();
    }

    __device__ __forceinline__ float raise_max(const Task &task, float max) const {
        __pipeline_wait_prior(0);
#pragma unroll 1
        for (int k = 0; k < count; k++) {
            float of_pack;
            One{{bit_cast<Pack<T>>(uint4(slot(k)))}}.find_max(task, &of_pack);
            max = max_or_nan(max, of_pack);
        }
        return max;
    }

    template <typename Use>
    __device__ __forceinline__ void for_each(Use use) const {
#pragma unroll 1
        for (int k = 0; k < count; k++)
            One{{bit_cast<Pack<T>>(uint4(slot(k)))}}.for_each(0, use);
    }

    template <typename Options>
    __device__ __forceinline__ uint64_t weigh(const Options &task, float max) const {
        uint64_t total = 0;
#pragma unroll 1
        for (int k = 0; k < count; k++) {
            One held{{bit_cast<Pack<T>>(uint4(slot(k)))}};
            held.add_weights(task, &max, &total);
#pragma unroll
            for (int part = 0; part < parts; part++)
                slot(k, part) = bit_cast<uint4>(narrow_pack<float>(held.kept[0] + 4 * part));
        }
        return total;
    }

    template <typename Result>
    __device__ __forceinline__ void store(Result finish) const {
#pragma unroll 1
        for (int k = 0; k < count; k++) {
            One held;
#pragma unroll
            for (int part = 0; part < parts; part++)
                widen_pack(bit_cast<Pack<float>>(uint4(slot(k, part))), held.kept[0] + 4 * part);
            write_pack(share.y_at(first + k), held.output(0, &finish));
        }
    }

  private:
    using One = Held<T, pack_items<T>, 1>;
    static constexpr int parts = sizeof(float) / sizeof(T);
    const Places<T> share;
    int first, count;
    uint4 *slots;

    __device__ __forceinline__ uint4 &slot(int k, int part = 0) const {
        return slots[(k * parts + part) * warp_lanes];
    }
};

/* A thread's share of a row of one dtype: in registers, and perhaps in a stash. It also serves
 * cross-entropy in place of `RowScores`, with less work for each row. */
template <typename T, bool Stashing>
class Holding {
  public:
    static constexpr bool stores = true;

    __device__ __forceinline__ Holding(const Task &task, const Teams &teams, const Member &member,
                                       uint4 *shared)
        : row(task, member.row), packs(in_registers + (Stashing ? teams.stashed : 0)),
          share(row, member.number, member.first_pack(packs), warp_lanes),
          stash(share, in_registers, packs - in_registers, shared) {}

    /* Prefetches the block's part of another row. */
    __device__ __forceinline__ void prefetch_row(const Task &task, uint32_t index,
                                                 int block) const {
        prefetch(Row<T>(task, index), block * blockDim.x * packs, blockDim.x * packs);
    }

    __device__ __forceinline__ void fetch(const Task &task, const Place & = {}) {
        if (Stashing) stash.start_loading();
        share.fetch(task);
    }

    __device__ __forceinline__ float raise_max(const Task &task, float max) const {
        max = max_or_nan(max, share.find_max(task));
        return Stashing ? stash.raise_max(task, max) : max;
    }

    template <typename Options>
    __device__ __forceinline__ uint64_t weigh(const Options &options, float max) {
        const uint64_t total = Stashing ? stash.weigh(options, max) : 0;
        return total + share.weigh(options, max);
    }

    template <typename Result>
    __device__ __forceinline__ void store(Result result) const {
        share.store(result);
        if (Stashing) stash.store(result);
    }

    template <typename Use>
    __device__ __forceinline__ void for_each_part(Use use) {
        use(*this);
    }

    template <typename Use>
    __device__ __forceinline__ void for_each(Use use) {
        share.for_each(use);
        if (Stashing) stash.for_each(use);
    }

    __device__ __forceinline__ void widen(const Task &) {}
    __device__ __forceinline__ uint64_t weigh(bool, float max) { return weigh(Logits{}, max); }
    __device__ __forceinline__ bool owns(int i) const {
        return share.owns(row.x - row.head + i, packs);
    }

    template <typename Result>
    __device__ __forceinline__ void store(const Task &, const Place &, Result result) const {
        store(result);
    }

  private:
    struct Logits {
        static constexpr float scale = 1;
        static constexpr bool log = false;
    };

    static constexpr int in_registers = thread_items / pack_items<T>;
    const Row<T> row;
    const int packs;
    Share<T, in_registers> share;
    const Stash<T> stash;
};

template <typename T, bool Stashing>
__global__ void __launch_bounds__(max_threads, 1)
    softmax_blocks(const __grid_constant__ Task task, const Teams teams) {
    __shared__ TeamMemory<2> memory;
    extern __shared__ uint4 stashes[];
    const Member member(teams);
    const auto join = [&](auto op, auto value) {
        return join_team<false>(op, value, teams, memory, member.row, member.block);
    };
    if (teams.blocks.value > 1) memory.mailbox.open();
    Holding<T, Stashing> holding(task, teams, member, stashes);
    follow_previous_kernel();
    member.await_turn(teams);
    holding.fetch(task);
    float max = holding.raise_max(task, -INFINITY);
    if (member.prefetches(task, teams))
        holding.prefetch_row(task, member.row + teams.ahead, member.block);
    max = join(Max{}, max);
    holding.store(Finish(task.log, join(Sum{}, holding.weigh(task, max))));
}

template <typename T, bool Stashing>
__global__ void __launch_bounds__(max_threads, 1)
    cross_entropy_blocks(const __grid_constant__ FusedTask task, const Teams teams) {
    __shared__ TeamMemory<CrossEntropy::rounds> memory;
    extern __shared__ uint4 stashes[];
    const Member member(teams);
    if (teams.blocks.value > 1) memory.mailbox.open();
    Holding<T, Stashing> holding(task, teams, member, stashes);
    const CrossEntropy work(task, member.row);
    follow_previous_kernel();
    member.await_turn(teams);
    work.run(holding, [&](auto op, auto value) {
        if (op.round == 0 && member.prefetches(task, teams))
            holding.prefetch_row(task, member.row + teams.ahead, member.block);
        return join_team<false>(op, value, teams, memory, member.row, member.block);
    });
}

/* Prefetches a run of the elements that a fused kernel will read. */
template <typename Work>
__device__ __forceinline__ void prefetch(const FusedTask &task, const Work &work, int first,
                                         int count) {
    const int size = element_size(task.from);
    prefetch(static_cast<const char *>(task.x) + (work.at.start.x + first) * size,
             min(count, work.visible() - first) * size);
}

template <typename Work, typename Body, bool Cooperative>
__global__ void __launch_bounds__(max_threads, 1)
    fused_blocks(const __grid_constant__ FusedTask task, const Teams teams) {
    __shared__ TeamMemory<Work::rounds> memory;
    Member member(teams);
    const int of_block = blockDim.x * Body::packs * Body::items;
    const auto join = [&](auto op, auto value) {
        if (op.round == 0 && member.prefetches(task, teams))
            prefetch(task, Work(task, member.row + teams.ahead), member.block * of_block, of_block);
        return join_team<Cooperative>(op, value, teams, memory, member.row, member.block);
    };
    if (!Cooperative && teams.blocks.value > 1) memory.mailbox.open();
    if (!Cooperative) {
        follow_previous_kernel();
        member.await_turn(teams);
    }
    do {
        const Work work(task, member.row);
        RowScores<Body> share({task, work.at, task.length}, work.visible(), member.number,
                              member.first_pack(Body::packs), warp_lanes);
        work.run(share, join);
    } while (Cooperative && (member.row += teams.count) < task.count);
}

} // namespace meg::softmax

#endif
