/* The public queries that need no handle. */
#include "core/modes.h"

int32_t meg_version(void) {
    return MEG_VERSION_MAJOR * 1000000 + MEG_VERSION_MINOR * 1000 + MEG_VERSION_PATCH;
}

const char *meg_status_name(meg_status status) {
    static const char *const names[] = {
        [MEG_OK] = "ok",
        [MEG_ERR_INVALID_ARGUMENT] = "invalid argument",
        [MEG_ERR_UNSUPPORTED] = "unsupported",
        [MEG_ERR_WORKSPACE] = "workspace too small",
        [MEG_ERR_INDEX] = "index out of range",
        [MEG_ERR_OUT_OF_MEMORY] = "out of memory",
        [MEG_ERR_UNAVAILABLE] = "unavailable",
        [MEG_ERR_DEVICE] = "device failure",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : NULL;
}

const char *meg_isa_name(meg_isa isa) {
    static const char *const names[] = {
        [MEG_ISA_AUTO] = "auto",     [MEG_ISA_PORTABLE] = "portable", [MEG_ISA_AVX2] = "avx2",
        [MEG_ISA_AVX512] = "avx512", [MEG_ISA_NEON] = "neon",
    };
    return (size_t)isa < sizeof names / sizeof *names ? names[isa] : NULL;
}

const char *meg_dtype_name(meg_dtype dtype) {
    static const char *const names[] = {
#define NAME(id, name, type, kind) [MEG_DTYPE_##id] = #name,
        MEG_DTYPES(NAME)
#undef NAME
    };
    return (size_t)dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

size_t meg_dtype_size(meg_dtype dtype) { return (size_t)meg_size_of(dtype); }

const char *meg_reduce_mode_name(meg_reduce_mode mode) {
    static const char *const names[] = {
        [MEG_REDUCE_SUM] = "sum",
        [MEG_REDUCE_SUM_SQR] = "sum_sqr",
        [MEG_REDUCE_MEAN] = "mean",
        [MEG_REDUCE_PRODUCT] = "product",
        [MEG_REDUCE_MIN] = "min",
        [MEG_REDUCE_MAX] = "max",
        [MEG_REDUCE_LOGSUMEXP] = "logsumexp",
    };
    return (size_t)mode < sizeof names / sizeof *names ? names[mode] : NULL;
}

const meg_mode_info *meg_elemwise_info(meg_elemwise_mode mode) {
    static const meg_mode_info modes[MEG_ELEMWISE_END] = {
#define INFO(id, name, inputs, kinds, gives_bool)                                                  \
    [MEG_ELEMWISE_##id] = {name, inputs, MEG_KIND_##kinds, gives_bool},
        MEG_ELEMWISE_MODES(INFO)
#undef INFO
    };
    return mode > 0 && mode < MEG_ELEMWISE_END ? &modes[mode] : NULL;
}

const char *meg_elemwise_mode_name(meg_elemwise_mode mode) {
    const meg_mode_info *info = meg_elemwise_info(mode);
    return info ? info->name : NULL;
}
