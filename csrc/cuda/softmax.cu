/* Forward softmax: the tiers, in the order in which they are tried. */
#include "cuda/softmax_tiers.h"

using namespace meg::softmax;

const meg_tier *const meg_cuda_softmax_tiers[] = {
    &packs_tier,   &warp_tier,    &staged_tier, &deep_tier,   &stash_tier,
    &block_tier,   &cluster_tier, &grid_tier,   &stream_tier, &slabs_tier,
    &columns_tier, &general_tier, nullptr};
