/* One element of host memory at a time, for reference code and tests. */
#ifndef MEG_CORE_ELEMENT_H
#define MEG_CORE_ELEMENT_H

#include <math.h>

#include "core/dtype.h"
#include "core/rows.h"
#include "math/half.h"

/* The address of element `i` of a row. */
static inline char *meg_element(const meg_rows *rows, int operand, int64_t row, int64_t i) {
    const meg_operand *o = &rows->operand[operand];
    return (char *)o->data +
           (meg_row_offset(rows, operand, row) + i * o->step) * meg_size_of(o->dtype);
}

static inline double meg_load_float(meg_dtype dtype, const void *from) {
    switch (dtype) {
    case MEG_DTYPE_F16:
        return meg_f16_to_f32(*(const uint16_t *)from);
    case MEG_DTYPE_BF16:
        return meg_bf16_to_f32(*(const uint16_t *)from);
    case MEG_DTYPE_F32:
        return *(const float *)from;
    default:
        return *(const double *)from;
    }
}

/* Rounds to the neighbour with an odd last bit, after which rounding to 16 bits is as if direct. */
static inline float meg_round_to_odd(double value) {
    const float nearest = (float)value;
    if (nearest == value || isnan(value)) return nearest;
    return meg_f32_from_bits((meg_f32_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

static inline void meg_store_float(meg_dtype dtype, void *to, double value) {
    switch (dtype) {
    case MEG_DTYPE_F16:
        *(uint16_t *)to = meg_f32_to_f16(meg_round_to_odd(value));
        break;
    case MEG_DTYPE_BF16:
        *(uint16_t *)to = meg_f32_to_bf16(meg_round_to_odd(value));
        break;
    case MEG_DTYPE_F32:
        *(float *)to = (float)value;
        break;
    default:
        *(double *)to = value;
    }
}

/* `dtype` is i32 or i64. */
static inline int64_t meg_load_index(meg_dtype dtype, const void *from) {
    return dtype == MEG_DTYPE_I32 ? *(const int32_t *)from : *(const int64_t *)from;
}

static inline void meg_store_index(meg_dtype dtype, void *to, int64_t index) {
    if (dtype == MEG_DTYPE_I32)
        *(int32_t *)to = (int32_t)index;
    else
        *(int64_t *)to = index;
}

#endif
