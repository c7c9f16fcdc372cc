/* Reduce with lanes along the reduced elements, for when those are near each other in memory.
 *
 * From one lane to a whole block takes a piece of one output. In a step, each lane loads four
 * groups that lie beside its neighbours'; shuffles join them across the lanes. Warps take
 * consecutive subtrees, and meet once, at the end. This is also the second pass of every split
 * reduction. */
#include "cuda/reduce_steps.cuh"

namespace meg::reduce {
namespace {

/* Loads a lane's groups for one step, which are `apart` from each other. */
template <typename Group>
__device__ __forceinline__ void load_step(const Pass &pass, const char *row, int64_t first,
                                          int apart, Group (&groups)[step_groups]) {
    const int left = count_before(pass.over.count, first, step_groups * apart);
    constexpr bool loose = Group::points == group_elements;
    if (!loose || (Group::size > 0 && pass.adjacent)) {
        int64_t offset[step_groups];
        pass.over.offsets(first, apart, offset);
#pragma unroll
        for (int g = 0; g < step_groups; g++)
            groups[g].load(pass, left - g * apart,
                           [&](int i) { return row + offset[g] + i * Group::size; });
    } else {
#pragma unroll
        for (int g = 0; g < step_groups; g++) {
            int64_t offset[Group::points];
            pass.over.offsets(first + g * apart, 1, offset);
            groups[g].load(pass, left - g * apart, [&](int i) { return row + offset[i]; });
        }
    }
}

/* Gives every thread of a team the value of its piece. */
template <typename Group, typename Rule, typename Number>
__device__ __forceinline__ auto fold(const Pass &pass, const char *row, int64_t piece, Number max) {
    using Value = typename Rule::Value;
    const Team &team = pass.team;
    const int lanes = 1 << team.lane_bits, slices = 1 << team.slice_bits;
    const int lane = threadIdx.x & (lanes - 1), warp = threadIdx.x / warp_lanes;
    const int apart = lanes * Group::points, span = step_groups * apart;
    const int64_t first = ((piece << team.slice_bits) + (warp & (slices - 1))) * team.steps * span;
    const int64_t needed = (pass.over.count - first + span - 1) >> (__ffs(span) - 1);

    const auto step = [&](int i) {
        Group groups[step_groups];
        load_step(pass, row, opaque(first + int64_t{i} * span + lane * Group::points), apart,
                  groups);
        Array<Value, step_groups> values;
#pragma unroll
        for (int g = 0; g < step_groups; g++) {
            typename Group::Number x[Group::width];
            groups[g].widen(pass, x);
            values.at[g] =
                thread_sum<Group::width, Rule>([&](int e) { return Rule::term(pass, x[e], max); });
        }
        if constexpr (Rule::ordered) values = warp_sum<Each<Rule>>(values, lanes);
        return thread_sum<step_groups, Rule>([&](int g) { return values.at[g]; });
    };
    constexpr int any_int_bits = 31; /* a second pass takes all the steps that it needs */
    Value value = join_steps<any_int_bits, Rule, Rule::ordered>(
        Value(Rule::identity), count_before(needed, 0, team.steps), step);
    if constexpr (!Rule::ordered) value = warp_sum<Rule>(value, lanes);
    if (slices == 1) return value;

    __shared__ Value of_warp[block_threads / warp_lanes];
    if (lane == 0) of_warp[warp] = value;
    __syncthreads();
    return warp_sum<Rule>(of_warp[(warp & -slices) + (lane & (slices - 1))], slices);
}

/* As many as fit without spilling registers in the loop. */
template <typename Group>
constexpr int resident_blocks = Group::size > 0 ? 4 : 3;

/* Joins the totals that Weigh gave for the pieces. */
template <typename Number, typename Total>
struct LogTotal : Weigh<Number, Total> {
    template <typename Piece>
    static __device__ __forceinline__ Total term(const Pass &, Piece total, Number) {
        return total;
    }
};

template <typename Group, typename Rule, typename Number = typename Group::Number>
__global__ void __launch_bounds__(block_threads, resident_blocks<Group>)
    reduce_rows(const __grid_constant__ Pass pass) {
    const Place place = begin(pass);
    const int team_bits = pass.team.lane_bits + pass.team.slice_bits;
    const int64_t own = (place.tile << (block_bits - team_bits)) + (threadIdx.x >> team_bits);
    /* A spare team repeats the last output, as it must take part in shuffles and barriers. */
    const int64_t output = meg_min(own, pass.x_at.count - 1);
    const char *const row = pass.x + pass.x_at.offset(output);

    Number max = 0;
    if constexpr (Rule::needs_max) {
        if (pass.maxima)
            max = static_cast<const Number *>(pass.maxima)[output];
        else if constexpr (std::is_same_v<Rule, Weigh<Number>>)
            max = fold<Group, Largest<Number>>(pass, row, 0, max);
    }
    const auto value = fold<Group, Rule>(pass, row, place.piece, max);
    if (own == output && (threadIdx.x & ((1 << team_bits) - 1)) == 0)
        finish<Rule>(pass, output, place.piece, value, max);
}

} // namespace

meg_status launch_rows(meg_handle *handle, Pass &pass) {
    const auto launch_kernel = [&](auto group, auto rule) {
        return launch_pass<reduce_rows<decltype(group), decltype(rule)>>(handle, pass);
    };
    if (pass.access == Access::shifted && pass.x_size == 2)
        return with_rule<ShiftedGroup<uint16_t>>(pass, launch_kernel);
    if (pass.operation != Operation::log_total) return with_group_and_rule(pass, launch_kernel);
    if (pass.accumulator == MEG_DTYPE_F64)
        return launch_pass<reduce_rows<AnyGroup<double>, LogTotal<double, double>>>(handle, pass);
    return launch_pass<reduce_rows<AnyGroup<uint64_t>, LogTotal<float, unsigned __int128>, float>>(
        handle, pass);
}

} // namespace meg::reduce
