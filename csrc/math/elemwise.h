/* The bits of elemwise, for every mode but `where`, which only moves data. With a constant mode and
 * dtype, each of these folds to one mode's code:
 *
 *   meg_elemwise_f32      f16 and bf16 widen, use this, and round once
 *   meg_elemwise_f64
 *   meg_elemwise_integer  also for bool
 *
 * A mode that gives bool gives 0 or 1. */
#ifndef MEG_MATH_ELEMWISE_H
#define MEG_MATH_ELEMWISE_H

#include "math/elemwise_f64.h"
#include "math/elemwise_integer.h"
#include "math/one_lane.h"

#include "math/elemwise_f32.h"

MEG_INLINE float meg_elemwise_f32(meg_elemwise_mode mode, float a, float b, float c) {
    return ew_apply(mode, a, b, c);
}

#endif
