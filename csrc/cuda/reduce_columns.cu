/* Reduce with lanes along the outputs, for outer axes and for very short runs of reduced elements.
 *
 * A thread owns a group of outputs: a pack's worth, or four that are a row of lanes apart and may
 * lie anywhere. It joins a subtree of their elements in registers, four rows at a step, and finds
 * each row's offset once for all of them. The block's slices meet in shared memory, from where the
 * results are stored in order. */
#include "cuda/reduce_steps.cuh"

namespace meg::reduce {
namespace {

/* A thread's outputs. */
template <typename Group>
struct Columns {
    static constexpr bool loose = Group::points == group_elements;
    static constexpr int starts = loose ? Group::points : 1;
    int lane, width_bits;
    int present;               /* the points to load from each row */
    const char *start[starts]; /* the first output's, for those that do not exist */

    __device__ __forceinline__ Columns(const Pass &pass, int64_t tile) {
        const int lanes = 1 << pass.team.lane_bits;
        lane = threadIdx.x & (lanes - 1);
        width_bits = pass.team.lane_bits + __ffs(Group::width) - 1;
        const int64_t first = tile * lanes * Group::points + lane * (loose ? 1 : Group::points);
        const int left = count_before(pass.x_at.count, first, lanes * Group::points);
        int64_t offset[starts];
        pass.x_at.offsets(first, lanes, offset);
        present = min(left, Group::points);
#pragma unroll
        for (int k = 0; k < starts; k++)
            start[k] = pass.x + (k * lanes < left ? offset[k] : offset[0]);
    }

    __device__ __forceinline__ void load(const Pass &pass, Group &group, bool exists,
                                         int64_t row) const {
        const int points = starts == Group::points ? Group::points : present;
        group.load(pass, exists ? points : 0,
                   [&](int k) { return (loose ? start[k] : start[0] + k * Group::size) + row; });
    }

    /* Where output i of the thread is among the block's. */
    __device__ __forceinline__ int column(const Pass &pass, int i) const {
        return loose ? lane + (i << pass.team.lane_bits) : lane * Group::width + i;
    }
};

/* Gives the values of the block's outputs over a piece, in shared memory. */
template <typename Rule, typename Group, typename Number>
__device__ __forceinline__ const auto *fold(const Pass &pass, const Columns<Group> &columns,
                                            int64_t piece, const Number *max) {
    using Value = typename Rule::Value;
    using Values = Array<Value, Group::width>;
    const Team &team = pass.team;
    const int slice = threadIdx.x >> team.lane_bits, rows = team.steps * step_groups;
    const int64_t first = ((piece << team.slice_bits) + slice) * rows;
    const int left = columns.present ? count_before(pass.over.count, first, rows) : 0;

    const auto step = [&](int i) {
        int64_t offset[step_groups];
        pass.over.offsets(opaque(first + i * step_groups), 1, offset);
        Group groups[step_groups];
#pragma unroll
        for (int g = 0; g < step_groups; g++)
            columns.load(pass, groups[g], i * step_groups + g < left, offset[g]);
        return thread_sum<step_groups, Each<Rule>>([&](int g) {
            Number x[Group::width];
            groups[g].widen(pass, x);
            Values terms;
#pragma unroll
            for (int k = 0; k < Group::width; k++)
                terms.at[k] = Rule::term(pass, x[k], max[k]);
            return terms;
        });
    };
    Values values;
#pragma unroll
    for (Value &value : values.at)
        value = Rule::identity;
    values = join_steps<max_step_bits, Each<Rule>, Rule::ordered>(
        values, (left + step_groups - 1) / step_groups, step);

    __shared__ Values of_thread[block_threads];
    Value *const scratch = reinterpret_cast<Value *>(of_thread);
    if constexpr (!Columns<Group>::loose) {
        of_thread[threadIdx.x] = values;
    } else {
#pragma unroll
        for (int k = 0; k < Group::width; k++)
            scratch[(slice << columns.width_bits) + columns.column(pass, k)] = values.at[k];
    }
    block_sums_in_place<Rule>(scratch, 1 << team.slice_bits, columns.width_bits);
    return scratch;
}

/* Does what `finish` does for a block's outputs, in a much shorter loop, if they are evenly
 * spaced and of type Y. That decides the speed where each output has only a few elements. */
template <typename Y, typename Rule>
__device__ __forceinline__ void finish_evenly(const Pass &pass, int64_t first, int outputs,
                                              int64_t piece, const float *values) {
    char *to = pass.y + (first + threadIdx.x) * pass.y_at.step + piece * pass.piece_step;
#pragma unroll 1
    for (int i = threadIdx.x; i < outputs; i += block_threads) {
        *reinterpret_cast<Y *>(to) =
            narrow<Y>(mean_or_self(pass, Rule::result(pass, values[i], 0)));
        to += block_threads * pass.y_at.step;
    }
}

/* As many as fit without spilling registers in the loop. */
template <typename Group>
constexpr int resident_blocks = Group::size == 0                ? 2
                                : Group::width > group_elements ? 3
                                                                : 4;

template <typename Group, typename Rule>
__global__ void __launch_bounds__(block_threads, resident_blocks<Group>)
    reduce_columns(const __grid_constant__ Pass pass) {
    using Number = typename Group::Number;
    const Place place = begin(pass);
    const Columns<Group> columns(pass, place.tile);
    const int64_t first = place.tile << columns.width_bits;
    const int outputs = count_before(pass.y_at.count, first, 1 << columns.width_bits);

    Number max[Group::width] = {};
    const Number *maxima = nullptr;
    if constexpr (Rule::needs_max) {
        maxima = pass.maxima ? static_cast<const Number *>(pass.maxima) + first
                             : fold<Largest<Number>>(pass, columns, 0, max);
#pragma unroll
        for (int k = 0; k < Group::width; k++)
            max[k] = maxima[min(columns.column(pass, k), outputs - 1)];
    }
    const auto *const values = fold<Rule>(pass, columns, place.piece, max);
    if constexpr (std::is_same_v<typename Rule::Value, float>) {
        if (pass.y_at.wraps == 0 && pass.y_dtype == MEG_DTYPE_F32)
            return finish_evenly<float, Rule>(pass, first, outputs, place.piece, values);
        if (pass.y_at.wraps == 0 && pass.y_dtype == MEG_DTYPE_BF16)
            return finish_evenly<bf16, Rule>(pass, first, outputs, place.piece, values);
        if (pass.y_at.wraps == 0 && pass.y_dtype == MEG_DTYPE_F16)
            return finish_evenly<f16, Rule>(pass, first, outputs, place.piece, values);
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < outputs; i += block_threads)
        finish<Rule>(pass, first + i, place.piece, values[i], Rule::needs_max ? maxima[i] : 0);
}

} // namespace

meg_status launch_columns(meg_handle *handle, Pass &pass) {
    return with_group_and_rule(pass, [&](auto group, auto rule) {
        return launch_pass<reduce_columns<decltype(group), decltype(rule)>>(handle, pass);
    });
}

} // namespace meg::reduce
