/* What the argsort tiers share. Top-k and argmax address their rows in the same way. */
#ifndef MEG_CUDA_ARGSORT_CUH
#define MEG_CUDA_ARGSORT_CUH

#include "cuda/launch.cuh"
#include "cuda/sort_key.cuh"
#include "cuda/vector.cuh"

namespace meg::argsort {

enum { X, VALUES, INDICES }; /* the operands */

/* The network and the radix sort each have two sizes of tile. */
enum class Goal {
    latency,   /* few elements to a thread, so that a small problem reaches more of the GPU */
    throughput /* many, which takes less work for each */
};

/* A `plan_` function returns whether its algorithm can compute the problem. */
bool plan_rank(const meg_handle *handle, const meg_rows &rows, meg_plan *plan);
meg_status run_rank(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                    char *workspace);

bool plan_network(const meg_handle *handle, const meg_rows &rows, Goal goal, meg_plan *plan);
meg_status run_network(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                       char *workspace);

bool plan_radix(const meg_handle *handle, const meg_rows &rows, Goal goal, meg_plan *plan);
meg_status run_radix(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                     char *workspace);

/* The same two, on dense copies of interleaved rows. */
bool plan_transposed_network(const meg_handle *handle, const meg_rows &rows, meg_plan *plan);
meg_status run_transposed_network(meg_handle *handle, const meg_problem *problem,
                                  const meg_plan *plan, char *workspace);

bool plan_transposed_radix(const meg_handle *handle, const meg_rows &rows, meg_plan *plan);
meg_status run_transposed_radix(meg_handle *handle, const meg_problem *problem,
                                const meg_plan *plan, char *workspace);

/* Whether an operand's neighbouring rows are closer together than a row's elements. */
inline bool lies_across(const meg_rows &rows, int operand) {
    const meg_operand &tensor = rows.operand[operand];
    return llabs(tensor.stride[rows.rank - 1]) < llabs(tensor.step);
}

/* Whether long rows lie across in groups so small that the cache serves a team for each row. On an
 * H200, argmax of bf16 1365 x 4096 x 3 on axis 1 takes 27 us so, and 54 with a lane for each. */
inline bool few_lie_across(const meg_rows &rows) {
    constexpr int64_t most_rows = 6, least_length = 1024;
    return llabs(rows.operand[X].step) <= most_rows && rows.length >= least_length;
}

inline bool any_lies_across(const meg_rows &rows) {
    return lies_across(rows, X) || lies_across(rows, INDICES);
}

template <typename Bits>
Order<Bits> order_of(const meg_problem *problem) {
    return Order<Bits>::of(problem->rows.operand[X].dtype, problem->argsort.descending);
}

/* Whether a grid can have `each` blocks for each of `count` rows. Outputs that need more would not
 * fit in any device's memory. */
inline bool grid_holds(int64_t count, int64_t each) { return count <= INT32_MAX / each; }

inline meg_fit fit(bool able, bool best) {
    return !able ? MEG_FIT_NONE : best ? MEG_FIT_BEST : MEG_FIT_ABLE;
}

static __device__ __noinline__ int64_t nested_row_offset(const meg_rows &rows,
                                                         const meg_operand &tensor, int64_t row) {
    return meg_side_offset(&rows, &tensor, row);
}

/* Keeps the divisions that few layouts need out of line. */
__device__ inline int64_t row_offset(const meg_rows &rows, const meg_operand &tensor, int64_t row) {
    return rows.rank == 1 ? row * tensor.stride[0] : nested_row_offset(rows, tensor, row);
}

/* A row's number, for kernels that visit too many to afford a division for each. */
struct NestedRow {
    int64_t number;
    Divisor inner; /* from `inner_of` */

    /* The last of two batch dimensions, if 31 bits count the rows; otherwise 1. */
    static Divisor inner_of(const meg_rows &rows) {
        return Divisor(rows.rank == 2 && rows.count <= INT32_MAX ? uint32_t(rows.extent[1]) : 1);
    }

    __device__ int64_t offset(const meg_rows &rows, const meg_operand &tensor) const {
        if (inner.value == 1) return row_offset(rows, tensor, number);
        const uint32_t outer = inner.quotient(uint32_t(number));
        return outer * tensor.stride[0] +
               (uint32_t(number) - outer * inner.value) * tensor.stride[1];
    }
};

/* One row of an operand. Counting in bytes makes an address one multiply-add. */
struct Row {
    char *start;
    int64_t step;

    __device__ Row(const meg_operand &tensor, int64_t offset, int size)
        : start(static_cast<char *>(tensor.data) + offset * size), step(tensor.step * size) {}
    __device__ Row(const meg_rows &rows, const meg_operand &tensor, int64_t row, int size)
        : Row(tensor, row_offset(rows, tensor, row), size) {}
    __device__ Row(const meg_rows &rows, int operand, int64_t row, int size)
        : Row(rows, rows.operand[operand], row, size) {}

    __device__ Row(const meg_rows &rows, int operand, const NestedRow &row, int size)
        : Row(rows.operand[operand], row.offset(rows, rows.operand[operand]), size) {}

    /* `Adjacent` promises a step of one element. */
    template <typename T, bool Adjacent = false>
    __device__ T &at(uint64_t column) const {
        return *reinterpret_cast<T *>(start + column * (Adjacent ? sizeof(T) : step));
    }
};

template <typename Bits>
struct InputRow {
    Row x;

    template <typename Number>
    __device__ InputRow(const meg_rows &rows, Number row) : x(rows, X, row, sizeof(Bits)) {}

    template <bool Adjacent = false>
    __device__ Bits load(uint64_t column) const {
        return x.at<const Bits, Adjacent>(column);
    }
};

template <typename Bits>
struct OutputRow {
    bool has_values, wide;
    Row values, indices;

    template <typename Number>
    __device__ OutputRow(const meg_rows &rows, Number row)
        : has_values(rows.operand[VALUES].dtype),
          wide(rows.operand[INDICES].dtype == MEG_DTYPE_I64),
          values(rows, VALUES, row, sizeof(Bits)), indices(rows, INDICES, row, wide ? 8 : 4) {}

    template <bool Adjacent = false>
    __device__ void store(uint64_t column, Bits value, uint64_t index) const {
        if (has_values) values.at<Bits, Adjacent>(column) = value;
        if (wide)
            indices.at<uint64_t, Adjacent>(column) = index;
        else
            indices.at<uint32_t, Adjacent>(column) = uint32_t(index);
    }
};

} // namespace meg::argsort

#endif
