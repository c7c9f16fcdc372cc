#include "naive/naive.h"

meg_fit meg_naive_plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    return MEG_FIT_BEST;
}

static meg_status create(meg_handle *handle, const meg_handle_options *options) {
    handle->label = "naive";
    return MEG_OK;
}

#define ONLY(tier) ((const meg_tier *const[]){&(tier), NULL})

static const meg_engine_table engine = {
    .tiers = {
        [MEG_OP_SOFTMAX] = ONLY(meg_naive_softmax),
        [MEG_OP_SOFTMAX_BACKWARD] = ONLY(meg_naive_softmax_backward),
        [MEG_OP_ARGSORT] = ONLY(meg_naive_argsort),
        [MEG_OP_ARGSORT_BACKWARD] = ONLY(meg_naive_argsort_backward),
        [MEG_OP_SOFTMAX_QUANTISED] = ONLY(meg_naive_softmax_quantised),
        [MEG_OP_COPY] = ONLY(meg_naive_copy),
        [MEG_OP_CAST] = ONLY(meg_naive_cast),
        [MEG_OP_ELEMWISE] = ONLY(meg_naive_elemwise),
        [MEG_OP_REDUCE] = ONLY(meg_naive_reduce),
    }};

const meg_backend_table meg_naive_backend = {
    .create = create, .run = meg_host_run, .memory = &meg_host_memory, .engine = {&engine}};
