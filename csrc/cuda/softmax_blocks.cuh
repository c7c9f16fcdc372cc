/* The kernels of softmax_blocks.cu, in which a team of blocks holds a row. */
#ifndef MEG_CUDA_SOFTMAX_BLOCKS_CUH
#define MEG_CUDA_SOFTMAX_BLOCKS_CUH

#include <cuda_pipeline_primitives.h>

#include "cuda/launch.cuh"
#include "cuda/softmax_fused.cuh"
#include "cuda/softmax_share.cuh"

namespace meg::softmax {

struct Teams {
    Divisor blocks;  /* in a team */
    int stashed;     /* packs that each thread keeps in shared memory */
    uint32_t ahead;  /* how many rows further on to prefetch */
    uint32_t count;  /* of teams that run at once; a cooperative one takes every count-th row */
    uint32_t pace;   /* clocks from one of those teams' start to the next one's */
    uint64_t *words; /* a cooperative grid's: one for each block, round and row */
};

template <int Rounds>
struct TeamMemory {
    Mailboxes<Rounds> mailbox;
    uint64_t of_warp[Rounds][warp_lanes], of_block[Rounds][warp_lanes];
};

/* Gives every thread of a team the joined value: warps first, then blocks. */
template <bool Cooperative, typename Op, int Rounds>
__device__ __forceinline__ auto join_team(Op op, typename Op::Value value, const Teams &teams,
                                          TeamMemory<Rounds> &memory, uint32_t row, int block) {
    const int lane = threadIdx.x % warp_lanes, warp = threadIdx.x / warp_lanes;
    const int blocks = teams.blocks.value;
    uint64_t *of_warp = memory.of_warp[op.round], *of_block = memory.of_block[op.round];
    const auto own = [&](const uint64_t *words, int count) {
        return lane < count ? op.from_word(words[lane]) : Op::identity;
    };
    value = join_warp(op, value);
    if (lane == 0) of_warp[warp] = op.to_word(value);
    __syncthreads();
    if (blocks == 1 || warp == 0) value = join_warp(op, own(of_warp, blockDim.x / warp_lanes));
    if (blocks == 1) return value;
    if constexpr (Cooperative) {
        uint64_t *words = teams.words + (uint64_t{row} * Rounds + op.round) * blocks;
        if (warp == 0) value = join_through_memory(op, value, words, block, blocks);
        if (threadIdx.x == 0) of_block[0] = op.to_word(value);
        __syncthreads();
        return op.from_word(of_block[0]);
    } else {
        if (op.round == 0) memory.mailbox.await_open();
        if (threadIdx.x == 0) memory.mailbox.expect(op.round, blocks);
        if (threadIdx.x < blocks)
            memory.mailbox.send(op.round, lane, &of_block[block], op.to_word(value));
        memory.mailbox.wait(op.round);
        return join_warp<64>(op, own(of_block, blocks));
    }
}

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

/* Where a thread is in its team. A warp takes adjacent packs. */
struct Member {
    uint32_t row; /* the first, in a cooperative grid */
    int block, number;

    __device__ __forceinline__ explicit Member(const Teams &teams)
        : row(teams.blocks.quotient(blockIdx.x)), block(blockIdx.x - row * teams.blocks.value),
          number(block * blockDim.x + threadIdx.x) {}

    __device__ __forceinline__ int first_pack(int packs) const {
        const int lane = threadIdx.x % warp_lanes;
        return (number - lane) * packs + lane;
    }

    /* Teams that load together all get their rows late, and then leave memory idle while they
     * compute. So the first teams take turns, and those that replace them stay out of step. */
    __device__ __forceinline__ void await_turn(const Teams &teams) const {
        if (!teams.pace || row >= teams.count) return;
        if (threadIdx.x == 0) {
            const uint32_t start = clock();
            while (uint32_t(clock()) - start < row * teams.pace)
                continue;
        }
        __syncthreads();
    }

    __device__ __forceinline__ bool prefetches(const Task &task, const Teams &teams) const {
        return threadIdx.x == blockDim.x - 1 && teams.ahead < task.count - row;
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
