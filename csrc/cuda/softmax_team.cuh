/* A team of blocks that shares a row: a thread's place in it, and how its values are joined. */
#ifndef MEG_CUDA_SOFTMAX_TEAM_CUH
#define MEG_CUDA_SOFTMAX_TEAM_CUH

#include "cuda/softmax_exchange.cuh"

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

} // namespace meg::softmax

#endif
