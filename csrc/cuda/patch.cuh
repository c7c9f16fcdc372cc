/* Patches: rectangles of rows and positions that a block holds in shared memory.
 *
 * Moving a patch in or out follows the operands' layout, so that it coalesces and goes 16 bytes at
 * a time wherever it can. The work in between follows the algorithm, and sees one layout
 * whatever the strides and alignment were. This file has the geometry; patch_copy.cuh has the
 * moves. */
#ifndef MEG_CUDA_PATCH_CUH
#define MEG_CUDA_PATCH_CUH

#include <algorithm>
#include <cstdlib>

#include "cuda/vector.cuh"

namespace meg {

constexpr int line_bytes = 128; /* of the caches */
/* Shorter strips lose more at their ends than packs gain. On an H100, f32 strips of 32 took 1.3
 * times as long as element access, and bf16 strips of 256 took 0.75 times. */
constexpr int least_strip_items = 256;
constexpr int output_operand = MEG_MAX_OPERANDS - 1;

enum class Access {
    flat,    /* a patch is one run of memory, of any alignment */
    packs,   /* a patch is made of aligned packs, at any strides */
    strips,  /* each position of a patch is a run of memory across the rows, of any alignment */
    elements /* any layout */
};

/* How the rows of a problem are cut into patches, one for each block. */
struct Patching {
    bool across;            /* neighbouring threads take neighbouring rows, rather than positions */
    int row_bits;           /* a patch has 2^row_bits rows */
    int span;               /* and this many positions */
    int64_t groups, pieces; /* the patches that cover the batch, and that cover one row */
    int padding = 0;        /* elements in shared memory between strips; 0 for any other access */

    Patching(const meg_rows &rows, int64_t length, bool across, int row_bits, int span)
        : across(across), row_bits(row_bits), span(span),
          groups(meg_ceil_div(rows.count, int64_t{1} << row_bits)),
          pieces(meg_ceil_div(length, span)) {}

    /* A grid's limit, which takes terabytes to reach. */
    bool fits_grid() const { return groups <= INT32_MAX / pieces; }
    unsigned blocks() const { return unsigned(groups * pieces); }

    /* The shared memory for one operand's patch, with room to shift it and to read past its end. */
    int64_t shared_bytes(int size) const {
        return (meg_ceil_div(((int64_t{1} << row_bits) + padding) * span * size + pack_bytes,
                             line_bytes) +
                1) *
               line_bytes;
    }

    /* The best access that operands `first` to the last allow, if their addresses are aligned. */
    Access access(const meg_rows &rows, int first) const {
        const int last = rows.rank - 1;
        const int items = pack_bytes / meg_size_of(rows.operand[first].dtype);
        bool flat = !across;
        bool packs = across ? (rows.extent[last] | 1 << row_bits) % items == 0
                            : (rows.length | span) % items == 0;
        for (int i = first; i < rows.operands; i++) {
            const meg_operand &operand = rows.operand[i];
            const bool dense = last == 0 && pieces == 1 && operand.stride[0] == rows.length;
            flat &= operand.step == 1 && (row_bits == 0 || dense);
            packs &= across ? operand.stride[last] == 1 && operand.step % items == 0
                            : operand.step == 1 && operand.stride[last] % items == 0;
            for (int d = 0; d < last; d++)
                packs &= operand.stride[d] % items == 0;
        }
        if (padding) return Access::strips;
        return flat ? Access::flat : packs ? Access::packs : Access::elements;
    }

    /* Turns element access into strips where the inputs allow it, and where few patches lie at an
     * end of the last batch dimension. Padding gives each strip its source's alignment. */
    void try_strips(const meg_rows &rows) {
        const int items = pack_bytes / meg_size_of(rows.operand[0].dtype);
        const int64_t width = int64_t{1} << row_bits, skew = rows.operand[0].step & (items - 1);
        if (across && access(rows, 0) == Access::elements && meg_rows_interleaved(&rows) &&
            (rows.operand[1].step & (items - 1)) == skew && width >= least_strip_items &&
            rows.extent[rows.rank - 1] >= 4 * width)
            padding = items + int(skew);
    }

    /* Like `access`, once the addresses are known. */
    Access access_now(const meg_rows &rows, int first) const {
        const Access best = access(rows, first);
        for (int i = first; i < rows.operands; i++)
            if (best == Access::packs && !is_aligned(rows.operand[i].data)) return Access::elements;
        return best;
    }
};

/* Whether the output's rows lie closer to each other than their own elements do. */
inline bool lies_across(const meg_rows &rows) {
    const meg_operand &output = rows.operand[output_operand];
    return std::abs(output.stride[rows.rank - 1]) < std::abs(output.step) && rows.count > 1;
}

/* The row_bits with which a patch across the rows covers runs of `bytes`, or all there is. */
inline int coalescing_row_bits(const meg_rows &rows, int bytes) {
    const int items = bytes / meg_size_of(rows.operand[output_operand].dtype);
    return bits_to_hold(meg_min(items, rows.extent[rows.rank - 1]));
}

struct Patch {
    int64_t first_row, first_position;
    int piece, rows, positions;
};

/* A Patching as a kernel needs it. */
struct PatchCut {
    int64_t length;
    Access access;
    bool across;
    bool pieces_adjacent; /* a row's patches go to neighbouring blocks */
    int row_bits;
    int lane_bits;                 /* the bits of a thread's index that run along memory */
    int row_pitch, position_pitch; /* in shared memory */
    Divisor span, minor;

    /* `threads` is a power of two. */
    PatchCut(const meg_rows &rows, int64_t length, const Patching &patching, int threads,
             Access access = Access::elements, bool pieces_adjacent = true)
        : length(length), access(access), across(patching.across), pieces_adjacent(pieces_adjacent),
          row_bits(patching.row_bits), row_pitch(across ? 1 : patching.span),
          position_pitch(across ? (1 << row_bits) + patching.padding : 1), span(patching.span),
          minor(pieces_adjacent ? patching.pieces : patching.groups) {
        const int size = meg_size_of(rows.operand[output_operand].dtype);
        const int item_bits = access == Access::packs ? bits_within(pack_bytes / size) : 0;
        const int thread_bits = bits_within(threads);
        /* Along a row, few lanes leave each of them several items for one row's offset. */
        const int along_bits =
            std::min(bits_within(line_bytes / 2 / size), bits_to_hold(span.value));
        lane_bits = across ? row_bits - item_bits
                           : std::max(along_bits - item_bits, thread_bits - row_bits);
        lane_bits = std::clamp(lane_bits, 0, thread_bits);
    }
};

/* A cut, with its rows. It is large: pass it as a __grid_constant__. */
struct PatchGrid : PatchCut {
    meg_rows rows;

    template <typename... Cut>
    explicit PatchGrid(const meg_rows &rows, Cut... cut) : PatchCut(rows, cut...), rows(rows) {}

    __device__ Patch patch(uint32_t block) const {
        const uint32_t high = minor.quotient(block), low = block - high * minor.value;
        const uint32_t piece = pieces_adjacent ? low : high;
        const int64_t row = int64_t{pieces_adjacent ? high : low} << row_bits;
        const int64_t position = int64_t{piece} * span.value;
        return {row, position, int(piece), int(meg_min(rows.count - row, 1 << row_bits)),
                int(meg_min(length - position, span.value))};
    }

    /* An element's index in shared memory. */
    __device__ int slot(int row, int position) const {
        return row * row_pitch + position * position_pitch;
    }

    /* Sets the distance in elements from each operand's data to the patch's part of one of its
     * rows. Returns how many rows, from that one on, lie along the last batch dimension. */
    __device__ int locate(const Patch &patch, int row, int64_t (&offset)[MEG_MAX_OPERANDS]) const {
        int even_rows = INT32_MAX;
        uint64_t rest = patch.first_row + row;
        for (int i = 0; i < MEG_MAX_OPERANDS; i++)
            offset[i] = patch.first_position * rows.operand[i].step;
#pragma unroll 1
        for (int d = rows.rank - 1; d > 0; d--) {
            const uint64_t outer = rest / rows.extent[d], inner = rest - outer * rows.extent[d];
            for (int i = 0; i < MEG_MAX_OPERANDS; i++)
                offset[i] += inner * rows.operand[i].stride[d];
            if (d == rows.rank - 1) even_rows = meg_min(rows.extent[d] - inner, INT32_MAX);
            rest = outer;
        }
        for (int i = 0; i < MEG_MAX_OPERANDS; i++)
            offset[i] += rest * rows.operand[i].stride[0];
        return even_rows;
    }

    template <typename T>
    __device__ T *data(int operand) const {
        return static_cast<T *>(rows.operand[operand].data);
    }
};

/* Shares a patch's items of N elements among the block. Calls body(row, offsets, position, stride)
 * for each row of this thread, which then takes that position and every stride-th after it.
 * `cut` may be another cut of the grid's rows. */
template <int N, typename Body>
__device__ __forceinline__ void for_own_rows(const PatchGrid &grid, const PatchCut &cut,
                                             const Patch &patch, Body body) {
    const int lane = (threadIdx.x & ((1 << cut.lane_bits) - 1)) * N, lanes = N << cut.lane_bits;
    const int team = threadIdx.x >> cut.lane_bits, teams = blockDim.x >> cut.lane_bits;
    const int advance = cut.across ? lanes : teams;
    int64_t offset[MEG_MAX_OPERANDS];
    int even_rows = 0;
#pragma unroll 1
    for (int row = cut.across ? lane : team; row < patch.rows; row += advance) {
        /* Locating a row takes divisions, which would outweigh a short one. */
        if ((even_rows -= advance) > 0)
            for (int i = 0; i < MEG_MAX_OPERANDS; i++)
                offset[i] += advance * grid.rows.operand[i].stride[grid.rows.rank - 1];
        else
            even_rows = grid.locate(patch, row, offset);
        body(row, offset, cut.across ? team : lane, cut.across ? teams : lanes);
    }
}

template <int N, typename Body>
__device__ __forceinline__ void for_own_rows(const PatchGrid &grid, const Patch &patch, Body body) {
    for_own_rows<N>(grid, grid, patch, body);
}

/* Calls `body` with `access`, which is not `strips`, as a constant. */
template <typename Body>
auto with_access(Access access, Body body) {
    if (access == Access::flat) return body(std::integral_constant<Access, Access::flat>{});
    if (access == Access::packs) return body(std::integral_constant<Access, Access::packs>{});
    return body(std::integral_constant<Access, Access::elements>{});
}

} // namespace meg

#endif
