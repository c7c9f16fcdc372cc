/* What cast shares with its kernels. A cast is a route of a few steps, each a vector loop from one
 * dense array to another, so that some forty loops serve every pair of types. */
#ifndef MEG_CPU_CAST_H
#define MEG_CPU_CAST_H

#include "cpu/walk.h"

enum { CAST_BLOCK = 64 };

/* The ends of the route, for the steps that serve several types. */
typedef struct meg_cast_ends {
    meg_format from, to;
    int32_t lowest, highest; /* of `to`, if it is an integer that i32 holds */
    uint64_t truth;          /* the bits of `from` that make it true: all but a float's sign */
} meg_cast_ends;

/* Converts `count` elements, and may go on to the next multiple of CAST_BLOCK. */
typedef void (*meg_cast_step)(const meg_cast_ends *ends, const void *restrict x, void *restrict y,
                              int64_t count);

enum { CAST_DTYPES = MEG_DTYPE_QINT32 + 1 };

/* Each step gives the bits of math/cast.h. Arrays go by dtype, and are NULL where not described. */
typedef struct meg_cast_kernels {
    /* Every float and integer. */
    meg_cast_step to_f32[CAST_DTYPES];
    /* Every float, i32, and the shorter integers. */
    meg_cast_step from_f32[CAST_DTYPES];
    /* The integers of 32 and 64 bits. That of i32 dequantises with `from`. */
    meg_cast_step to_f64[CAST_DTYPES];
    /* The same. That of i32 saturates to the range of `to`, and that of qint32 quantises too. */
    meg_cast_step from_f64[CAST_DTYPES];
    /* Bool, and the integers of other sizes. */
    meg_cast_step to_i32[CAST_DTYPES];
    /* i8, i16, i64, and u64, for which the source counts as unsigned. */
    meg_cast_step from_i32[CAST_DTYPES];
    /* By size in bytes. */
    meg_cast_step to_bool[9];
    /* To an f32 that then rounds to 16 bits as the f64 would. */
    meg_cast_step f64_to_odd;
    /* From i64 or u64. */
    meg_cast_step long_to_bf16;
} meg_cast_kernels;

enum { CAST_MOST_STEPS = 4 };

typedef struct meg_cast_route {
    meg_cast_ends ends;
    const struct meg_copy_kernels *copy;
    int size[2]; /* of x's elements and y's */
    int steps;
    meg_cast_step step[CAST_MOST_STEPS];
} meg_cast_route;

/* For formats that differ. */
void meg_cast_find_route(const meg_handle *handle, meg_format x, meg_format y, meg_cast_route *r);
/* A meg_runs_fn, whose context is a route. */
void meg_cast_runs(const void *context, const meg_runs *runs);

#endif
