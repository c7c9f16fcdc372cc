/* The naive back end: plain loops in double precision, the oracle for all others. */
#ifndef MEG_NAIVE_NAIVE_H
#define MEG_NAIVE_NAIVE_H

#include "core/element.h"
#include "core/handle.h"

extern const meg_tier meg_naive_softmax, meg_naive_softmax_backward, meg_naive_argsort,
    meg_naive_argsort_backward, meg_naive_softmax_quantised, meg_naive_copy, meg_naive_cast,
    meg_naive_elemwise, meg_naive_reduce;

/* The plan of a loop that takes any problem and needs no workspace. */
meg_fit meg_naive_plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);

/* The larger or the smaller: NaN if either is, and -0 below +0. */
static inline double meg_naive_extreme(double a, double b, bool larger) {
    if (isnan(a) || isnan(b)) return NAN;
    const bool below = a < b || (a == b && signbit(a));
    return below == larger ? b : a;
}

#endif
