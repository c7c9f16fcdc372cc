/* One pass of the radix sort, after Adinets and Merrill's Onesweep.
 *
 * A block orders a tile by one byte of the key in shared memory, and learns where each digit's run
 * goes by looking back at the counts that the row's earlier tiles have published. So a pass reads
 * and writes the data once. */
#ifndef MEG_CUDA_ARGSORT_SWEEP_CUH
#define MEG_CUDA_ARGSORT_SWEEP_CUH

#include "cuda/argsort.cuh"

namespace meg::argsort {

constexpr int digits = 256;
/* Earlier tiles read at once. On an H100, f32 1x1048576 takes 60 us with 4, 66 with 1, 62 with 8.
 */
constexpr int look_back_batch = 4;

/* A block of at least `digits` threads, and the blocks that should share a multiprocessor. */
template <int Threads, int Items, int Resident>
struct SweepShape {
    static constexpr int threads = Threads, items = Items, resident = Resident;
    static constexpr int warps = Threads / 32;
    static constexpr uint32_t length = Threads * Items;
};

/* The workspace, less the entries. The counting kernel leaves the statuses zero. */
struct Ledger {
    uint32_t *tickets;    /* [pass]: the next tile to take */
    uint32_t *histograms; /* [row][pass][digit] */
    uint64_t *statuses;   /* [ticket][digit] */
    uint32_t tiles, row_tiles;
    /* The tickets from one tile of a row to its next. Interleaved rows take turns, so that they
     * share cache lines; other rows are taken one after another. */
    uint32_t turn;
};

/* What a tile has published about one digit. The stage rises with the pass, so one clearing serves
 * them all, and the count has 32 bits to itself. */
struct Status {
    uint32_t count, stage;

    /* `count` is the tile's own. */
    __device__ static uint32_t counted(int pass) { return 2 * pass + 1; }
    /* `count` is the position in the row at which the tile's run ends. */
    __device__ static uint32_t placed(int pass) { return 2 * pass + 2; }

    __device__ static Status load(const volatile uint64_t *from) {
        const uint64_t word = *from;
        return {uint32_t(word), uint32_t(word >> 32)};
    }
    __device__ void store(volatile uint64_t *to) const { *to = uint64_t{stage} << 32 | count; }
};

template <typename Shape, typename Bits>
struct SweepMemory {
    EntryOf<Bits> staged[Shape::length];
    /* A warp's count of a digit; then where it stages the next entry that has it. */
    uint32_t cursor[Shape::warps][digits];
    uint32_t shift[digits]; /* from a position in `staged` to one in the row */
    uint64_t warp_sum[digits / 32];
    uint32_t ticket;
};

/* The part of a row that a block moves. */
struct SweepTile {
    uint32_t row, earlier, first, length; /* `earlier` counts the row's tiles before this one */

    __device__ SweepTile(const meg_rows &rows, const Ledger &ledger, uint32_t ticket,
                         uint32_t full_length, int pass) {
        row = ledger.turn > 1 ? ticket % ledger.turn : ticket / ledger.row_tiles;
        earlier = ledger.turn > 1 ? ticket / ledger.turn : ticket % ledger.row_tiles;
        /* A pass starts with the rows that the one before left in the cache. */
        if (pass % 2) row = uint32_t(rows.count) - 1 - row;
        first = earlier * full_length;
        length = min(uint32_t(rows.length) - first, full_length);
    }
};

__device__ inline uint32_t digit_of(uint32_t key, int pass) {
    return __byte_perm(key, 0, 0x4440 + pass);
}
__device__ inline uint32_t digit_of(uint64_t key, int pass) {
    return uint32_t(key >> 8 * pass) % digits;
}

/* The lanes of the warp that have the same digit. The time does not depend on the digits. Written
 * in C++, a vote takes eight instructions, not three. */
__device__ inline uint32_t lanes_with(uint32_t digit) {
    uint32_t lanes = ~0u;
#pragma unroll
    for (int bit = 1; bit < digits; bit *= 2) {
        uint32_t agreeing;
        asm volatile("{ .reg .pred set;\n"
                     "  setp.ne.u32 set, %1, 0;\n"
                     "  vote.sync.ballot.b32 %0, set, 0xffffffff;\n"
                     "  @!set not.b32 %0, %0; }"
                     : "=r"(agreeing)
                     : "r"(digit & bit));
        lanes &= agreeing;
    }
    return lanes;
}

/* The sum of `value` over the lower threads, for the first `digits` threads. All must call it. */
__device__ inline uint64_t sum_below(uint64_t value, uint64_t *warp_sum) {
    const uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint64_t sum = value;
    if (threadIdx.x < digits) {
#pragma unroll
        for (int gap = 1; gap < 32; gap *= 2) {
            const uint64_t lower = __shfl_up_sync(~0u, sum, gap);
            if (lane >= gap) sum += lower;
        }
        if (lane == 31) warp_sum[warp] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int lower = 0; lower < digits / 32 - 1; lower++)
        if (lower < warp) sum += warp_sum[lower];
    return sum - value;
}

/* Where a tile's run of one digit starts in its row, from the `earlier` statuses that lie `stride`
 * apart before `status`. Tiles are taken by ticket, so each of those has a running block, which
 * publishes its count without waiting. A row's first tile is placed from the start. */
__device__ inline uint32_t look_back(const uint64_t *status, size_t stride, uint32_t earlier,
                                     int pass) {
    uint32_t start = 0;
    for (uint32_t back = 1;;) {
        Status seen[look_back_batch];
#pragma unroll
        for (int i = 0; i < look_back_batch; i++)
            seen[i] = Status::load(status - min(back + i, earlier) * stride);
#pragma unroll
        for (int i = 0; i < look_back_batch; i++, back++) {
            if (seen[i].stage < Status::counted(pass)) break;
            start += seen[i].count;
            if (seen[i].stage == Status::placed(pass)) return start;
        }
    }
}

/* Gives each warp a range of the tile. What lies past the row's end gets the last digit, so that it
 * is staged last; no later tile reads the count that it spoils. */
template <bool First, typename Bits, int Items>
__device__ void load_tile(const meg_rows &rows, const Order<Bits> &order, const SweepTile &tile,
                          const EntryOf<Bits> *from, EntryOf<Bits> (&entry)[Items]) {
    using Key = typename Order<Bits>::Key;
    const uint32_t offset = threadIdx.x / 32 * (32 * Items) + threadIdx.x % 32;
    const uint32_t first = tile.first + offset;
    const int left = int(tile.length) - int(offset);
    if constexpr (First) {
        const InputRow<Bits> input(rows, tile.row);
        Bits loaded[Items];
#pragma unroll
        for (int i = 0; i < Items; i++)
            loaded[i] = 32 * i < left ? input.load(first + 32 * i) : 0;
#pragma unroll
        for (int i = 0; i < Items; i++)
            entry[i] = EntryOf<Bits>::of(order.key(loaded[i]) | (32 * i < left ? 0 : digits - 1),
                                         first + 32 * i);
    } else {
        from += tile.row * rows.length + first;
#pragma unroll
        for (int i = 0; i < Items; i++)
            entry[i] = 32 * i < left ? from[32 * i] : EntryOf<Bits>::of(~Key{0}, 0);
    }
}

/* Moves a warp's entries to their places in the tile, keeping the order of equal digits. */
template <typename Entry, int Items>
__device__ void stage(const Entry (&entry)[Items], int pass, uint32_t *cursor, Entry *staged) {
    const uint32_t lower_lanes = (1u << threadIdx.x % 32) - 1, higher_lanes = ~lower_lanes << 1;
#pragma unroll
    for (int i = 0; i < Items; i++) {
        const uint32_t digit = digit_of(entry[i].key(), pass), lanes = lanes_with(digit);
        const uint32_t place = cursor[digit] + __popc(lanes & lower_lanes);
        __syncwarp();
        if (!(lanes & higher_lanes)) cursor[digit] = place + 1;
        __syncwarp();
        staged[place] = entry[i];
    }
}

/* Calls `store(position in the row, entry)` for a thread's share of the staged tile. */
template <typename Shape, typename Bits, typename Store>
__device__ void unstage(const SweepMemory<Shape, Bits> &shared, uint32_t length, int pass,
                        Store store) {
    const auto move = [&](uint32_t place) {
        const auto entry = shared.staged[place];
        store(place + shared.shift[digit_of(entry.key(), pass)], entry);
    };
    if (length == Shape::length) {
#pragma unroll
        for (int i = 0; i < Shape::items; i++)
            move(i * Shape::threads + threadIdx.x);
    } else {
#pragma unroll 2
        for (uint32_t place = threadIdx.x; place < length; place += Shape::threads)
            move(place);
    }
}

/* The first pass reads x in place of `from`, and the last writes the outputs in place of `to`. */
template <typename Shape, typename Bits, bool First, bool Last>
__global__ void __launch_bounds__(Shape::threads, Shape::resident)
    sweep(const __grid_constant__ meg_rows rows, const Order<Bits> order, const Ledger ledger,
          int pass, const EntryOf<Bits> *from, EntryOf<Bits> *to) {
    extern __shared__ uint4 memory[];
    auto &shared = *reinterpret_cast<SweepMemory<Shape, Bits> *>(memory);
    uint32_t *const cursor = shared.cursor[threadIdx.x / 32];
    follow_previous_kernel();
    if (threadIdx.x == 0) shared.ticket = atomicAdd(&ledger.tickets[pass], 1);
#pragma unroll
    for (int i = 0; i < digits; i += 32)
        cursor[i + threadIdx.x % 32] = 0;
    __syncthreads();

    const uint32_t ticket = shared.ticket;
    const SweepTile tile(rows, ledger, ticket, Shape::length, pass);
    const bool warp_has_entries = threadIdx.x / 32 * (32 * Shape::items) < tile.length;
    EntryOf<Bits> entry[Shape::items];
    load_tile<First>(rows, order, tile, from, entry);
    if (warp_has_entries) {
#pragma unroll
        for (int i = 0; i < Shape::items; i++)
            atomicAdd(&cursor[digit_of(entry[i].key(), pass)], 1);
    }
    __syncthreads();

    /* The first threads each take a digit. One sum finds where its run starts in the tile and, in
     * the upper half, in a row that this tile opens. */
    const uint32_t digit = threadIdx.x;
    uint64_t *const status = ledger.statuses + size_t{ticket} * digits + digit;
    uint32_t count = 0, row_count = 0;
    if (digit < digits) {
#pragma unroll
        for (int warp = 0; warp < Shape::warps; warp++)
            count += shared.cursor[warp][digit];
        if (tile.earlier)
            Status{count, Status::counted(pass)}.store(status);
        else
            row_count = ledger.histograms[(tile.row * sizeof(Bits) + pass) * digits + digit];
    }
    const uint64_t starts = sum_below(uint64_t{row_count} << 32 | count, shared.warp_sum);
    const uint32_t start_in_tile = uint32_t(starts);
    uint32_t start_in_row = uint32_t(starts >> 32);
    if (digit < digits) {
        if (!tile.earlier) Status{start_in_row + count, Status::placed(pass)}.store(status);
        uint32_t place = start_in_tile;
#pragma unroll
        for (int warp = 0; warp < Shape::warps; warp++) {
            const uint32_t warp_count = shared.cursor[warp][digit];
            shared.cursor[warp][digit] = place;
            place += warp_count;
        }
    }
    __syncthreads();

    /* Staging first gives the earlier tiles time to publish. */
    if (warp_has_entries) stage(entry, pass, cursor, shared.staged);
    if (digit < digits) {
        if (tile.earlier) {
            start_in_row = look_back(status, size_t{ledger.turn} * digits, tile.earlier, pass);
            Status{start_in_row + count, Status::placed(pass)}.store(status);
        }
        shared.shift[digit] = start_in_row - start_in_tile;
    }
    __syncthreads();

    if constexpr (Last) {
        const InputRow<Bits> input(rows, tile.row);
        const OutputRow<Bits> output(rows, tile.row);
        unstage(shared, tile.length, pass, [&](uint32_t position, EntryOf<Bits> moved) {
            Bits value = order.element(moved.key());
            if (output.has_values && order.ambiguous(moved.key())) value = input.load(moved.index);
            output.store(position, value, moved.index);
        });
    } else {
        to += tile.row * rows.length;
        unstage(shared, tile.length, pass,
                [&](uint32_t position, EntryOf<Bits> moved) { to[position] = moved; });
    }
}

} // namespace meg::argsort

#endif
