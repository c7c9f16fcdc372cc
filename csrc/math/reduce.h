/* The bits of reduce.
 *
 * Elements are widened to the accumulator's type and combined in the row-major order of the reduced
 * axes, by the tree of math/sum.h. Only float sums and products depend on that order.
 *
 *   sum        the tree, then + 0
 *   sum_sqr    the same over x * x, each square rounded
 *   mean       the sum divided by the count, as meg_reduce_finish does
 *   product    the tree, padded with ones
 *   min, max   NaN if there is one; -0 is below +0; bool is 0 or 1
 *   logsumexp  max + meg_total_log of softmax's total (math/softmax.h); NaN if there is one, and
 *              otherwise the maximum itself where that is not finite. In f64: max + log of the
 *              tree over exp(x - max), with the platform's functions.
 */
#ifndef MEG_MATH_REDUCE_H
#define MEG_MATH_REDUCE_H

#include "math/cast.h"

/* f32, f64, i64 or u64. */
MEG_INLINE meg_dtype meg_accumulator(meg_dtype x, meg_dtype y) {
    if (meg_kind_of(x) != MEG_KIND_FLOAT) return meg_is_signed(x) ? MEG_DTYPE_I64 : MEG_DTYPE_U64;
    return x == MEG_DTYPE_F64 || y == MEG_DTYPE_F64 ? MEG_DTYPE_F64 : MEG_DTYPE_F32;
}

/* The accumulator's bits over no elements. */
MEG_INLINE uint64_t meg_reduce_identity(meg_reduce_mode mode, meg_dtype x, meg_dtype y) {
    const meg_format accumulator = meg_plain(meg_accumulator(x, y));
    const bool is_float = meg_kind_of(x) == MEG_KIND_FLOAT;
    if (mode == MEG_REDUCE_MIN)
        return is_float ? meg_encode(accumulator, INFINITY) : meg_widen(x, meg_highest(x));
    if (mode == MEG_REDUCE_MAX || mode == MEG_REDUCE_LOGSUMEXP)
        return is_float ? meg_encode(accumulator, -INFINITY) : (uint64_t)meg_lowest(x);
    return meg_encode(accumulator, mode == MEG_REDUCE_PRODUCT);
}

/* The output's bits, from the accumulator's after `count` elements. The mean of integers is the
 * truncated quotient if the output is an integer, and otherwise the quotient in f64. */
MEG_INLINE uint64_t meg_reduce_finish(meg_reduce_mode mode, meg_dtype accumulator, meg_dtype y,
                                      uint64_t bits, int64_t count) {
    if (mode != MEG_REDUCE_MEAN) return meg_cast_bits(meg_plain(accumulator), meg_plain(y), bits);
    if (accumulator == MEG_DTYPE_F32)
        return meg_encode(meg_plain(y), meg_f32_from_bits((uint32_t)bits) / (float)count);
    if (accumulator == MEG_DTYPE_F64 || !(meg_kind_of(y) & MEG_KIND_INTEGER) || count == 0)
        return meg_encode(meg_plain(y), meg_decode(meg_plain(accumulator), bits) / (double)count);
    return meg_wrap(y, accumulator == MEG_DTYPE_I64 ? (uint64_t)((int64_t)bits / count)
                                                    : bits / (uint64_t)count);
}

#endif
