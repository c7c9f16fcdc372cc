/* The tiers of forward softmax, and the sizes at which one gives way to the next. Times are from an
 * H100. */
#ifndef MEG_CUDA_SOFTMAX_TIERS_H
#define MEG_CUDA_SOFTMAX_TIERS_H

#include <type_traits>

#include "cuda/context.h"

namespace meg::softmax {

extern const meg_tier staged_tier, warp_tier, block_tier, cluster_tier, grid_tier, columns_tier,
    general_tier;

/* Elements that a thread holds. With their addresses they fill the 64 registers that each of a
 * multiprocessor's 1024 threads can have. */
constexpr int thread_items = 32;
constexpr int max_threads = 1024;
constexpr int max_cluster = 16;

/* The least power of two that is at least n. */
constexpr int64_t ceil_pow2(int64_t n) {
    int64_t power = 1;
    while (power < n)
        power *= 2;
    return power;
}

/* Calls `body` with the first of the constants that is at least `wanted`, or with the last. */
template <int First, int... Rest, typename Body>
auto with_at_least(int64_t wanted, Body body) {
    if constexpr (sizeof...(Rest) > 0)
        if (wanted > First) return with_at_least<Rest...>(wanted, body);
    return body(std::integral_constant<int, First>{});
}

} // namespace meg::softmax

#endif
