/* What the two tiers of copy know of each other. */
#ifndef MEG_CUDA_COPY_CUH
#define MEG_CUDA_COPY_CUH

#include "cuda/context.h"

namespace meg {

extern const meg_tier transpose_tier;

meg_status copy_in_packs(meg_handle *handle, meg_grid grid);

} // namespace meg

#endif
