/* Argmax and argmin: the least pair of key and index in each row.
 *
 * A team of threads, from one to a block, takes a row. Where the rows are too few to fill the GPU,
 * several teams share each, and their cluster or a second kernel joins their results. Adjacent
 * elements are loaded 16 bytes at a time and compared as a run; only the best run is searched for
 * its element. Interleaved rows have teams of one, so that a warp reads across them. */
#include "cuda/argsort.cuh"
#include "cuda/least_key.cuh"

namespace meg::argmax {
namespace {

using argsort::fit, argsort::Row;

enum { X, INDICES };       /* the operands */
enum { TEAM_BITS, PARTS }; /* the plan's parameters */

constexpr int block_bits = 8, threads = 1 << block_bits;
constexpr int cluster_max_threads = 512;
constexpr int runs_in_flight = 4, elements_in_flight = 8;
/* The threads that a multiprocessor should be given before rows are left whole. */
constexpr int64_t filling_threads = 2048;
/* The rounds of loads that a thread makes, where there are threads enough. */
constexpr int64_t usual_rounds = 2;
/* A row that a block reads in this many rounds is not worth a second kernel. */
constexpr int64_t whole_max_rounds = 4;
/* Shorter rows are mostly the ends that runs do not cover. */
constexpr int64_t runs_min_bytes = 64;

/* The order, but with NaN first in both directions. */
template <typename Bits>
struct NanFirst : Order<Bits> {
    using Key = KeyOf<Bits>;
    Key rotation = 0; /* takes NaN's key from the greatest round to 0 */

    NanFirst(meg_dtype dtype, bool largest) : Order<Bits>(Order<Bits>::of(dtype, largest)) {
        if (this->infinity && !largest)
            rotation = sizeof(Bits) == 8 ? ~(this->sign + this->infinity) : 1;
    }

    template <int N>
    __device__ void keys(const Bits (&element)[N], Key (&key)[N]) const {
        spread_keys(*this, element, key);
#pragma unroll
        for (Key &each : key)
            each += rotation;
    }
};

template <typename Key>
struct alignas(16) Best {
    Key key = ~Key{0};
    uint64_t index = UINT64_MAX;

    __device__ void offer(const Best &other) {
        if (other.key < key || (other.key == key && other.index < index)) *this = other;
    }

    __device__ void join_lanes(uint32_t lanes) {
        if (lanes == warp_lanes) {
            const Key least = least_in_warp(key);
            index = key == least ? index : UINT64_MAX;
            const uint32_t high = least_in_warp(uint32_t(index >> 32));
            const uint32_t low = least_in_warp(index >> 32 == high ? uint32_t(index) : ~0u);
            *this = {least, uint64_t{high} << 32 | low};
            return;
        }
        for (uint32_t bit = 1; bit < lanes; bit *= 2)
            offer({__shfl_xor_sync(all_lanes, key, bit), __shfl_xor_sync(all_lanes, index, bit)});
    }

    /* The whole block calls it. */
    __device__ void join_team(uint32_t team) {
        __shared__ uint4 memory[warp_lanes];
        Best *const of_warp = reinterpret_cast<Best *>(memory);
        join_lanes(min(team, warp_lanes));
        if (team <= warp_lanes) return;
        const uint32_t warp = threadIdx.x / warp_lanes, warps = team / warp_lanes;
        if (threadIdx.x % warp_lanes == 0) of_warp[warp] = *this;
        __syncthreads();
        *this = of_warp[(warp & -warps) + (threadIdx.x & (warps - 1))];
        join_lanes(warp_lanes);
    }
};

/* The teams of a grid. Those for one part of every row come together. */
struct Teams {
    int bits;
    uint32_t parts;
    Divisor rows; /* set only if there are several parts */
};

/* A thread's place. It takes every `stride`-th unit of its row, from `first`. */
struct Seat {
    int64_t row;
    uint32_t part = 0, first, stride;
    bool idle = false, leads = false;

    __device__ Seat(int64_t own_row, uint32_t member, uint32_t members)
        : row(own_row), first(member), stride(members) {}

    __device__ Seat(const meg_rows &rows, const Teams &teams)
        : row((int64_t{blockIdx.x} * threads + threadIdx.x) >> teams.bits),
          stride(teams.parts << teams.bits) {
        if (teams.parts > 1) {
            part = teams.rows.quotient(uint32_t(row));
            row -= part * teams.rows.value;
        }
        const uint32_t member = threadIdx.x & ((1u << teams.bits) - 1);
        first = (part << teams.bits) + member;
        idle = row >= rows.count || part >= teams.parts;
        leads = !idle && member == 0;
    }
};

/* The first of the seat's units, below `count`, that has their least key. */
template <int InFlight, typename Key, typename Unit, typename KeysOf>
__device__ __forceinline__ Best<Key> scan(const Seat &seat, const char *start, int64_t step,
                                          int64_t count, Unit &winner, KeysOf keys_of) {
    Best<Key> best;
    if (seat.first >= count) return best;
    const int64_t hop = seat.stride * step;
    const char *at = start + seat.first * step;
    best.index = seat.first;
#pragma unroll 1
    for (int64_t first = seat.first; first < count; first += InFlight * seat.stride) {
        const uint32_t left = uint32_t(meg_min(count - first, UINT32_MAX));
        Unit loaded[InFlight] = {};
#pragma unroll
        for (int i = 0; i < InFlight; i++, at += hop)
            if (i * seat.stride < left) loaded[i] = *reinterpret_cast<const Unit *>(at);
        if (first == seat.first) winner = loaded[0];
        Key key[InFlight];
        keys_of(loaded, key);
        int improved = -1;
#pragma unroll
        for (int i = 0; i < InFlight; i++)
            if (i * seat.stride < left && key[i] < best.key)
                best.key = key[i], winner = loaded[i], improved = i;
        if (improved >= 0) best.index = first + improved * seat.stride;
    }
    return best;
}

template <typename Bits, typename Key = KeyOf<Bits>>
__device__ Best<Key> scan_elements(const Seat &seat, const Row &x, int64_t length,
                                   const NanFirst<Bits> &order) {
    Bits winner;
    return scan<elements_in_flight, Key>(
        seat, x.start, x.step, length, winner,
        [&](auto &element, auto &key) { order.keys(element, key); });
}

template <typename Bits, typename Key = KeyOf<Bits>>
__device__ Best<Key> scan_runs(const Seat &seat, const Row &x, int64_t length,
                               const NanFirst<Bits> &order) {
    constexpr int items = run_items<Bits>;
    const uint32_t head =
        uint32_t(meg_min(items_before_pack(&x.at<const Bits>(0)) % items, length));
    const int64_t runs = uint64_t(length - head) / items;
    Run<Bits> winner{};
    Best<Key> best = scan<runs_in_flight, Key>(
        seat, x.start + head * sizeof(Bits), sizeof winner, runs, winner,
        [&](auto &run, auto &key) { least_keys<Extreme::least_or_nan, Bits>(order, run, key); });
    if (seat.first < runs) {
        Key key[items];
        keys_of_run<Bits>(order, winner, key);
        int place = items - 1;
#pragma unroll
        for (int i = items - 2; i >= 0; i--)
            if (key[i] == best.key) place = i;
        best.index = head + best.index * items + place;
    }
    const uint32_t loose = uint32_t(length - runs * items);
#pragma unroll 1
    for (uint32_t i = seat.first; i < loose; i += seat.stride) {
        const uint64_t index = i < head ? i : runs * items + i;
        Key key[1];
        order.keys({x.at<const Bits, true>(index)}, key);
        best.offer({key[0], index});
    }
    return best;
}

__device__ void store_index(const meg_rows &rows, int64_t row, uint64_t index) {
    if (rows.operand[INDICES].dtype == MEG_DTYPE_I64)
        Row(rows, INDICES, row, 8).at<uint64_t>(0) = index;
    else
        Row(rows, INDICES, row, 4).at<uint32_t>(0) = uint32_t(index);
}

template <typename Bits, bool Runs, typename Key = KeyOf<Bits>>
__global__ void __launch_bounds__(threads)
    search_parts(const __grid_constant__ meg_rows rows, const NanFirst<Bits> order,
                 const Teams teams, Best<Key> *partial) {
    const Seat seat(rows, teams);
    const Row x(rows, X, seat.idle ? 0 : seat.row, sizeof(Bits));
    const int64_t length = seat.idle ? 0 : rows.length;
    follow_previous_kernel();
    Best<Key> best =
        Runs ? scan_runs(seat, x, length, order) : scan_elements(seat, x, length, order);
    best.join_team(1u << teams.bits);
    if (!seat.leads) return;
    if (teams.parts > 1)
        partial[seat.row * teams.parts + seat.part] = best;
    else
        store_index(rows, seat.row, best.index);
}

template <typename Key>
__global__ void __launch_bounds__(threads)
    join_parts(const __grid_constant__ meg_rows rows, const Teams teams, const Best<Key> *partial,
               const uint32_t parts) {
    const Seat seat(rows, teams);
    follow_previous_kernel();
    Best<Key> best;
#pragma unroll 4
    for (uint32_t part = seat.first; part < (seat.idle ? 0 : parts); part += seat.stride)
        best.offer(Best<Key>(partial[seat.row * parts + part]));
    best.join_team(1u << teams.bits);
    if (seat.leads) store_index(rows, seat.row, best.index);
}

/* A cluster of 2^cluster_bits blocks takes a row, and each leaves its result with the first. */
template <typename Bits, typename Key = KeyOf<Bits>>
__global__ void __launch_bounds__(cluster_max_threads)
    search_in_cluster(const __grid_constant__ meg_rows rows, const NanFirst<Bits> order,
                      const int cluster_bits) {
#if __CUDA_ARCH__ >= 900
    __shared__ uint4 memory[warp_lanes];
    Best<Key> *const of_block = reinterpret_cast<Best<Key> *>(memory);
    const uint32_t blocks = 1u << cluster_bits, block = blockIdx.x & (blocks - 1);
    const Seat seat(blockIdx.x >> cluster_bits, block * blockDim.x + threadIdx.x,
                    blockDim.x << cluster_bits);
    const Row x(rows, X, seat.row, sizeof(Bits));
    /* The first block must have started before its memory is written. */
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
    follow_previous_kernel();
    Best<Key> best = scan_runs(seat, x, rows.length, order);
    best.join_team(blockDim.x);
    if (threadIdx.x == 0)
        *static_cast<Best<Key> *>(__cluster_map_shared_rank(of_block + block, 0)) = best;
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    if (seat.first >= warp_lanes) return;
    best = of_block[threadIdx.x & (blocks - 1)];
    best.join_lanes(warp_lanes);
    if (threadIdx.x == 0) store_index(rows, seat.row, best.index);
#endif
}

meg_status run_cluster(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                       char *) {
    const meg_rows &rows = problem->rows;
    const uint32_t blocks = uint32_t(plan->param[PARTS]);
    const Launch shape{uint32_t(rows.count * blocks), 1u << plan->param[TEAM_BITS], 0, blocks,
                       true};
    return with_bits_of(rows.operand[X].dtype, [&](auto zero) {
        using Bits = decltype(zero);
        const NanFirst<Bits> order(rows.operand[X].dtype, problem->argmax.largest);
        return launch<search_in_cluster<Bits>>(handle, shape, rows, order, bits_within(blocks));
    });
}

Launch shape_of(const meg_rows &rows, const Teams &teams) {
    return {uint32_t(meg_ceil_div(rows.count * teams.parts, threads >> teams.bits)), threads, 0, 1,
            true};
}

template <bool Runs>
meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
               char *workspace) {
    const meg_rows &rows = problem->rows;
    const uint32_t parts = uint32_t(plan->param[PARTS]);
    const Teams teams{int(plan->param[TEAM_BITS]), parts,
                      Divisor(parts > 1 ? uint32_t(rows.count) : 1)};
    return with_bits_of(rows.operand[X].dtype, [&](auto zero) -> meg_status {
        using Bits = decltype(zero);
        using Key = KeyOf<Bits>;
        const NanFirst<Bits> order(rows.operand[X].dtype, problem->argmax.largest);
        Best<Key> *const partial = reinterpret_cast<Best<Key> *>(workspace);
        MEG_TRY((launch<search_parts<Bits, Runs>>(handle, shape_of(rows, teams), rows, order, teams,
                                                  partial)));
        if (parts == 1) return MEG_OK;
        const Teams joiners{int(meg_min(bits_to_hold(parts), block_bits)), 1, teams.rows};
        return launch<join_parts<Key>>(handle, shape_of(rows, joiners), rows, joiners, partial,
                                       parts);
    });
}

/* One thread would read a row in `rounds` rounds of loads. */
bool plan_teams(const meg_handle *handle, const meg_rows &rows, int64_t rounds, int least_bits,
                int most_bits, meg_plan *plan) {
    const int64_t to_fill =
        meg_max(filling_threads * meg_cuda_context_of(handle)->multiprocessors / rows.count, 1);
    const int wanted = int(meg_max(bits_to_hold(rounds / usual_rounds),
                                   meg_min(bits_to_hold(rounds), bits_within(to_fill))));
    const int bits = int(meg_min(meg_max(wanted, least_bits), most_bits));
    const int64_t left = meg_ceil_div(rounds, 1 << bits);
    const int64_t parts = left <= whole_max_rounds ? 1 : meg_min(meg_max(to_fill >> bits, 1), left);
    plan->param[TEAM_BITS] = bits;
    plan->param[PARTS] = parts;
    plan->variant = 100 * int(meg_min(bits_to_hold(parts), block_bits + 1)) + bits;
    if (parts > 1) meg_plan_reserve(plan, rows.count * parts, sizeof(Best<uint64_t>));
    return argsort::grid_holds(meg_ceil_div(rows.count, threads >> bits), parts);
}

int64_t rounds_of_runs(const meg_rows &rows) {
    const int64_t items =
        with_bits_of(rows.operand[X].dtype, [](auto zero) { return run_items<decltype(zero)>; });
    return meg_ceil_div(rows.length, items * runs_in_flight);
}

meg_fit fit_cluster(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const meg_cuda_context &context = *meg_cuda_context_of(handle);
    if (rows.operand[X].step != 1 || context.cluster_blocks < 2 ||
        rows.count > context.multiprocessors / 2)
        return MEG_FIT_NONE;
    const int64_t rounds = rounds_of_runs(rows);
    const int cluster_bits =
        bits_within(meg_min(context.cluster_blocks, context.multiprocessors / rows.count));
    plan->param[PARTS] = 1 << cluster_bits;
    plan->param[TEAM_BITS] =
        meg_min(meg_max(bits_to_hold(rounds) - cluster_bits, 5), bits_within(cluster_max_threads));
    plan->variant = 100 * cluster_bits + int(plan->param[TEAM_BITS]);
    return fit(true, rounds > threads && rounds <= cluster_max_threads << cluster_bits);
}

meg_fit fit_runs(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    if (rows.operand[X].step != 1) return MEG_FIT_NONE;
    const int64_t rounds = rounds_of_runs(rows);
    return fit(plan_teams(handle, rows, rounds, 1, block_bits, plan),
               rows.length >= runs_min_bytes / meg_size_of(rows.operand[X].dtype));
}

meg_fit fit_across(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t rounds = meg_ceil_div(rows.length, elements_in_flight);
    return fit(plan_teams(handle, rows, rounds, 0, 0, plan),
               argsort::lies_across(rows, X) && !argsort::few_lie_across(rows));
}

meg_fit fit_along(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_rows &rows = problem->rows;
    const int64_t rounds = meg_ceil_div(rows.length, elements_in_flight);
    return fit(plan_teams(handle, rows, rounds, 0, block_bits, plan), true);
}

const meg_tier cluster = {"cluster", fit_cluster, run_cluster};
const meg_tier runs = {"runs", fit_runs, run<true>};
const meg_tier across = {"across", fit_across, run<false>};
const meg_tier along = {"along", fit_along, run<false>};

} // namespace
} // namespace meg::argmax

const meg_tier *const meg_cuda_argmax_tiers[] = {
    &meg::argmax::cluster, &meg::argmax::runs, &meg::argmax::across, &meg::argmax::along, nullptr};
