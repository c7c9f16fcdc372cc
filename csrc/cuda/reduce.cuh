/* One pass of a reduction: what the planner tells the kernels of reduce_rows.cu and
 * reduce_columns.cu.
 *
 * A pass cuts each output's elements into pieces whose length is a power of two, so that each is a
 * subtree of math/sum.h. If there are several, it writes their results for a second pass. */
#ifndef MEG_CUDA_REDUCE_CUH
#define MEG_CUDA_REDUCE_CUH

#include "cuda/launch.cuh"
#include "cuda/vector.cuh"

namespace meg::reduce {

constexpr int block_bits = 8, block_threads = 1 << block_bits;
/* A thread loads a group, which is one pack or this many separate elements, */
constexpr int group_elements = 4;
/* and this many groups in one step, before it uses any. */
constexpr int step_groups = 4;
/* A thread of a first pass takes at most 2^this steps, whose subtrees fit its registers. */
constexpr int max_step_bits = 3;

/* A Divisor for numbers below 2^63. */
struct LongDivisor {
    uint64_t multiplier;
    uint32_t shift;

    LongDivisor() = default;
    explicit LongDivisor(uint64_t divisor) : shift(0) {
        while (uint64_t{1} << shift < divisor)
            shift++;
        const unsigned __int128 excess = (uint64_t{1} << shift) - divisor;
        multiplier = uint64_t((excess << 64) / divisor + 1);
    }

    __device__ __forceinline__ uint64_t quotient(uint64_t n) const {
        return (__umul64hi(n, multiplier) + n) >> shift;
    }
};

/* The byte offsets of a grid's points, by row-major number. Each point lies `step` past the one
 * before, and a `jump` further for each dimension that wraps there. */
struct Path {
    int64_t count, step;
    /* Innermost first. Each extent is held as the parts of a Divisor, if `near`, or else of a
     * LongDivisor, because each byte of a kernel's parameters adds about 1 ns to its launch. */
    int64_t jump[MEG_MAX_RANK - 1];
    uint64_t multiplier[MEG_MAX_RANK - 1];
    uint8_t shift[MEG_MAX_RANK - 1];
    bool near; /* whether every number and offset fits 32 bits */
    int wraps;

    template <typename Extent>
    void add_wrap(const Extent &extent, int64_t bytes) {
        multiplier[wraps] = extent.multiplier;
        shift[wraps] = uint8_t(extent.shift);
        jump[wraps++] = bytes;
    }

    /* The offsets of N points, `apart` from each other. Those past the last are meaningless. */
    template <int N>
    __device__ __forceinline__ void offsets(int64_t first, int apart, int64_t (&offset)[N]) const {
        if (near)
            offsets_in<Divisor>(uint32_t(first), apart, offset);
        else
            offsets_in<LongDivisor>(uint64_t(first), apart, offset);
    }

    __device__ __forceinline__ int64_t offset(int64_t point) const {
        int64_t one[1];
        offsets(point, 0, one);
        return one[0];
    }

  private:
    template <typename Extent, typename Index, int N>
    __device__ __forceinline__ void offsets_in(Index first, int apart, int64_t (&offset)[N]) const {
        Index index[N], sum[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            index[i] = first + i * apart;
            sum[i] = index[i] * Index(step);
        }
#pragma unroll 1
        for (int d = 0; d < wraps; d++) {
            Extent extent;
            extent.multiplier = Index(multiplier[d]);
            extent.shift = shift[d];
#pragma unroll
            for (int i = 0; i < N; i++) {
                index[i] = extent.quotient(index[i]);
                sum[i] += index[i] * Index(jump[d]);
            }
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            offset[i] = std::make_signed_t<Index>(sum[i]);
    }
};

enum class Operation {
    sum,
    product,
    extreme,
    weigh,    /* logsumexp, or its pieces' totals if the maxima are given */
    log_total /* logsumexp from those totals */
};

/* How a group is read. Only f32 accumulators and bytes have more than the first. */
enum class Access {
    loose,  /* element by element, from anywhere */
    packed, /* as an aligned pack; `over` then counts packs in rows, and `x_at` in columns */
    shifted /* a pack's worth of adjacent bytes at any address; in rows, 16-bit elements too */
};

/* How a block's threads share the work. The rows kernel gives each output `lanes` in each of
 * `slices` warps. The columns kernel has `slices` threads along the reduced elements, for each of
 * `lanes` groups of outputs. */
struct Team {
    int lane_bits, slice_bits;
    int steps;
    int64_t tiles; /* the blocks that cover the outputs once */
    int64_t pieces;
};

struct Pass {
    Operation operation;
    Access access;
    bool adjacent; /* in rows, whether the elements of a loose group are neighbours */
    bool square, mean;
    meg_dtype x_dtype, accumulator, y_dtype;
    int x_size;
    int wraps_to;     /* y's size if it takes just the low bytes of an integer result, or else 0 */
    uint64_t sign;    /* of a signed integer x, its highest bit */
    uint64_t flip;    /* the bits to invert so that the wanted extreme is the largest */
    uint64_t padding; /* elements that change no result */
    int64_t count;    /* what a mean divides by */
    const char *x;
    const char *lowest, *highest; /* x's first and last elements in memory */
    char *y;
    int64_t piece_step; /* bytes from the result of one piece to the next */
    const void *maxima; /* optional: an accumulator for each output */
    Team team;
    LongDivisor tiles;   /* the team's, if it has several pieces */
    int64_t first_block; /* of this launch */
    Path over;           /* from an output's start to its elements */
    Path x_at, y_at;     /* to each output's start in x, and its place in y */
};

meg_status launch_rows(meg_handle *handle, Pass &pass);
meg_status launch_columns(meg_handle *handle, Pass &pass);

} // namespace meg::reduce

#endif
