/* Argsort of a few rows of up to some thousands of elements, by counting for each element those
 * that go before it.
 *
 * The work grows with the square of the length, but it is one kernel with no chain of steps, and
 * even a single row spreads over the whole GPU. A block ranks 32 elements, one for each lane, and
 * its warps divide the row among them. */
#include "cuda/argsort.cuh"

namespace meg::argsort {
namespace {

constexpr int max_threads = 512;

/* A warp's worth of keys, aligned so that they are read 16 bytes at a time. */
template <typename Key>
struct alignas(16) Group {
    Key key[32];
};

/* The keys of a group for which `before(key, place in the group)` holds. */
template <typename Key, typename Before>
__device__ uint32_t count_in(const Group<Key> &group, Before before) {
    uint32_t count = 0;
#pragma unroll
    for (uint32_t i = 0; i < 32; i++)
        if (before(group.key[i], i)) count++;
    return count;
}

template <typename Bits>
__global__ void __launch_bounds__(max_threads)
    rank_elements(const __grid_constant__ meg_rows rows, const Order<Bits> order) {
    using Key = typename Order<Bits>::Key;
    extern __shared__ uint4 memory[];
    uint32_t *const ranks = reinterpret_cast<uint32_t *>(memory);
    Group<Key> *const group = reinterpret_cast<Group<Key> *>(ranks + 32);
    const uint32_t length = uint32_t(rows.length), groups = (length + 31) / 32;
    const uint32_t row = blockIdx.x / groups, own = blockIdx.x % groups;
    const uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const uint32_t column = 32 * own + lane;
    const InputRow<Bits> input(rows, row);
    const auto load = [&](uint32_t at) { return at < length ? input.load(at) : order.last; };
    follow_previous_kernel();

    const Bits element = load(column);
    constexpr int batch = 8; /* loads in flight */
    for (uint32_t first = warp; first < groups; first += batch * warps) {
        Bits loaded[batch];
#pragma unroll
        for (int i = 0; i < batch; i++)
            loaded[i] = load(32 * (first + i * warps) + lane);
#pragma unroll
        for (int i = 0; i < batch; i++)
            if (first + i * warps < groups)
                group[first + i * warps].key[lane] = order.key(loaded[i]);
    }
    if (warp == 0) ranks[lane] = 0;
    __syncthreads();

    const Key key = order.key(element);
    uint32_t rank = 0;
    for (uint32_t g = warp; g < groups; g += warps) {
        if (g < own)
            rank += count_in(group[g], [&](Key other, uint32_t) { return other <= key; });
        else if (g > own)
            rank += count_in(group[g], [&](Key other, uint32_t) { return other < key; });
        else
            rank += count_in(group[g], [&](Key other, uint32_t place) {
                return place < lane ? other <= key : other < key;
            });
    }
    atomicAdd(&ranks[lane], rank);
    __syncthreads();
    if (warp == 0 && column < length)
        OutputRow<Bits>(rows, row).store(ranks[lane], element, column);
}

size_t shared_bytes(const meg_rows &rows) {
    const size_t group_bytes = with_bits_of(rows.operand[X].dtype, [](auto zero) {
        return sizeof(Group<typename Order<decltype(zero)>::Key>);
    });
    return 32 * sizeof(uint32_t) + meg_ceil_div(rows.length, 32) * group_bytes;
}

} // namespace

bool plan_rank(const meg_handle *handle, const meg_rows &rows, meg_plan *plan) {
    const int64_t groups = meg_ceil_div(rows.length, 32);
    plan->variant = (groups > 1) + (32 * groups > max_threads);
    return grid_holds(rows.count, groups) &&
           shared_bytes(rows) <= size_t(meg_cuda_context_of(handle)->shared_per_block);
}

meg_status run_rank(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    const meg_rows &rows = problem->rows;
    const int64_t groups = meg_ceil_div(rows.length, 32);
    const Launch shape{uint32_t(rows.count * groups), uint32_t(meg_min(32 * groups, max_threads)),
                       shared_bytes(rows), 1, true};
    return with_bits_of(rows.operand[X].dtype, [&](auto zero) {
        using Bits = decltype(zero);
        return launch<rank_elements<Bits>>(handle, shape, rows, order_of<Bits>(problem));
    });
}

} // namespace meg::argsort
