/* The naive back end: plain loops in double precision, the oracle for all others. */
#ifndef MEG_NAIVE_NAIVE_H
#define MEG_NAIVE_NAIVE_H

#include "core/element.h"
#include "core/handle.h"

extern const meg_tier meg_naive_softmax, meg_naive_softmax_backward, meg_naive_argsort,
    meg_naive_argsort_backward;

/* The plan of a loop that takes any problem and needs no workspace. */
meg_fit meg_naive_plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);

#endif
