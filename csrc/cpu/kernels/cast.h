/* The steps of cast. Where C's own conversion has the right bits, a step is a loop over a block of
 * fixed length, which the compiler vectorises without a remainder. The others use the vocabulary.
 */
#ifndef MEG_CPU_KERNELS_CAST_H
#define MEG_CPU_KERNELS_CAST_H

#include "cpu/cast.h"
#include "cpu/copy.h"
#include "cpu/kernels/move.h"
#include "math/cast.h"

/* Doubles that fill a vector, and as many of the narrower types. */
enum { CAST_DOUBLES = LANES / 2 };
typedef double cast_f64 __attribute__((vector_size(8 * CAST_DOUBLES)));
typedef int64_t cast_i64 __attribute__((vector_size(8 * CAST_DOUBLES)));
typedef uint64_t cast_u64 __attribute__((vector_size(8 * CAST_DOUBLES)));
typedef uint32_t cast_u32 __attribute__((vector_size(4 * CAST_DOUBLES)));
typedef int32_t cast_i32 __attribute__((vector_size(4 * CAST_DOUBLES)));

MEG_INLINE void prefetch_block(const void *block, int size) {
    for (int line = 0; line < size * CAST_BLOCK; line += COPY_LINE)
        __builtin_prefetch((const char *)block + COPY_AHEAD + line);
}

/* Defines a step whose statement converts `x[i]` to `y[i]`, `lanes` at a time. */
#define CAST_STEP(name, from_type, to_type, lanes, ...)                                            \
    static void name(const meg_cast_ends *restrict ends, const void *restrict from,                \
                     void *restrict to, int64_t count) {                                           \
        const from_type *x = from;                                                                 \
        to_type *y = to;                                                                           \
        for (; count > 0; count -= CAST_BLOCK, x += CAST_BLOCK, y += CAST_BLOCK) {                 \
            prefetch_block(x, sizeof *x);                                                          \
            prefetch_block(y, sizeof *y);                                                          \
            NOT_UNROLLED                                                                           \
            for (int i = 0; i < CAST_BLOCK; i += (lanes))                                          \
                __VA_ARGS__;                                                                       \
        }                                                                                          \
    }

#define PLAIN_STEP(name, from_type, to_type)                                                       \
    CAST_STEP(name, from_type, to_type, 1, y[i] = (to_type)x[i])

/* ---- Between integers ---- */

PLAIN_STEP(i8_to_i32, int8_t, int32_t)
PLAIN_STEP(u8_to_i32, uint8_t, int32_t)
PLAIN_STEP(i16_to_i32, int16_t, int32_t)
PLAIN_STEP(u16_to_i32, uint16_t, int32_t)
PLAIN_STEP(i64_to_i32, uint64_t, uint32_t)
PLAIN_STEP(i32_to_i8, uint32_t, uint8_t)
PLAIN_STEP(i32_to_i16, uint32_t, uint16_t)
PLAIN_STEP(i32_to_i64, int32_t, int64_t)
PLAIN_STEP(u32_to_u64, uint32_t, uint64_t)
CAST_STEP(bool_to_i32, uint8_t, int32_t, 1, y[i] = x[i] != 0)

/* ---- To bool ---- */

CAST_STEP(bits8_to_bool, uint8_t, uint8_t, 1, y[i] = x[i] != 0)
CAST_STEP(bits16_to_bool, uint16_t, uint8_t, 1, y[i] = (x[i] & (uint16_t)ends->truth) != 0)
CAST_STEP(bits32_to_bool, uint32_t, uint8_t, 1, y[i] = (x[i] & (uint32_t)ends->truth) != 0)
CAST_STEP(bits64_to_bool, uint64_t, uint8_t, 1, y[i] = (x[i] & ends->truth) != 0)

/* ---- To and from f32 ---- */

PLAIN_STEP(i8_to_f32, int8_t, float)
PLAIN_STEP(u8_to_f32, uint8_t, float)
PLAIN_STEP(i16_to_f32, int16_t, float)
PLAIN_STEP(u16_to_f32, uint16_t, float)
PLAIN_STEP(i32_to_f32, int32_t, float)
PLAIN_STEP(u32_to_f32, uint32_t, float)
PLAIN_STEP(i64_to_f32, int64_t, float)
PLAIN_STEP(u64_to_f32, uint64_t, float)
PLAIN_STEP(f64_to_f32, double, float)
PLAIN_STEP(f32_to_f64, float, double)
CAST_STEP(bool_to_f32, uint8_t, float, 1, y[i] = (float)(x[i] != 0))
CAST_STEP(f16_to_f32, uint16_t, float, LANES, vf_store(y + i, vf_from_f16(vh_load(x + i))))
CAST_STEP(bf16_to_f32, uint16_t, float, LANES,
          vf_store(y + i, vf_from_half(MEG_DTYPE_BF16, vh_load(x + i))))
CAST_STEP(f32_to_f16, float, uint16_t, LANES, vh_store(y + i, vf_to_f16(vf_load(x + i))))
CAST_STEP(f32_to_bf16, float, uint16_t, LANES,
          vh_store(y + i, vf_to_half(MEG_DTYPE_BF16, vf_load(x + i))))

/* Truncates and saturates. f32 cannot hold i32's highest value, so that is put in afterwards. */
MEG_INLINE vi32 vf_truncate_within(vf32 v, int32_t lowest, int32_t highest) {
    v = vf_max(vf_select(vf_is_nan(v), vf_set(0), v), vf_set((float)lowest));
    const vmask over = vf_not_less(v, vf_set((float)highest));
    const vi32 whole = __builtin_convertvector(vf_select(over, vf_set(0), v), vi32);
    return (vi32)vf_select(over, (vf32)(highest + (vi32){0}), (vf32)whole);
}

MEG_INLINE void truncate_block(const meg_cast_ends *ends, const float *x, int32_t *y) {
    for (int i = 0; i < CAST_BLOCK; i += LANES)
        vf_store((float *)y + i,
                 (vf32)vf_truncate_within(vf_load(x + i), ends->lowest, ends->highest));
}

MEG_INLINE void truncate_and_narrow(const meg_cast_ends *ends, const float *x, int size, void *y) {
    int32_t wide[CAST_BLOCK];
    truncate_block(ends, x, wide);
    for (int i = 0; i < CAST_BLOCK; i++)
        meg_store_bits(size, (char *)y + i * size, (uint32_t)wide[i]);
}

CAST_STEP(f32_to_i32, float, int32_t, CAST_BLOCK, truncate_block(ends, x, y))
CAST_STEP(f32_to_bits16, float, uint16_t, CAST_BLOCK, truncate_and_narrow(ends, x, 2, y))
CAST_STEP(f32_to_bits8, float, uint8_t, CAST_BLOCK, truncate_and_narrow(ends, x, 1, y))

/* ---- To and from f64 ---- */

PLAIN_STEP(u32_to_f64, uint32_t, double)
PLAIN_STEP(i64_to_f64, int64_t, double)
PLAIN_STEP(u64_to_f64, uint64_t, double)
CAST_STEP(i32_to_f64, int32_t, double, 1,
          y[i] = ends->from.scale * ((double)x[i] - ends->from.zero_point))

MEG_INLINE cast_f64 f64_select(cast_i64 mask, cast_f64 if_true, cast_f64 if_false) {
    return (cast_f64)((mask & (cast_i64)if_true) | (~mask & (cast_i64)if_false));
}

/* NaN loads as 0. */
MEG_INLINE cast_f64 f64_load_number(const double *x) {
    cast_f64 v;
    memcpy(&v, x, sizeof v);
    return (cast_f64)((cast_i64)v & (((cast_i64)v & INT64_MAX) <= 0x7FF0000000000000));
}

MEG_INLINE cast_f64 f64_clamp(cast_f64 v, double lowest, double highest) {
    v = f64_select((cast_i64)(v > lowest), v, lowest - (cast_f64){0});
    return f64_select((cast_i64)(v < highest), v, highest - (cast_f64){0});
}

MEG_INLINE void f64_store_i32(const meg_cast_ends *ends, cast_f64 v, int32_t *y) {
    const cast_i32 whole =
        __builtin_convertvector(f64_clamp(v, ends->lowest, ends->highest), cast_i32);
    memcpy(y, &whole, sizeof whole);
}

/* Right for whatever is small enough not to saturate. */
MEG_INLINE cast_f64 f64_round(cast_f64 v) { return v + 0x1.8p52 - 0x1.8p52; }

/* Multiplying by the inverse errs by far less than 2^-16 below 2^33, so it rounds to the same
 * integer as dividing unless it comes that near to a half. Only then is the block divided. */
MEG_INLINE void quantise_block(const meg_cast_ends *ends, const double *x, int32_t *y) {
    const double scale = ends->to.scale, inverse = 1 / scale, zero = ends->to.zero_point;
    cast_i64 clear = ~(cast_i64){0}; /* negative while every lane is clear of a half */
    NOT_UNROLLED
    for (int i = 0; i < CAST_BLOCK; i += CAST_DOUBLES) {
        const cast_f64 v = f64_load_number(x + i) * inverse, whole = f64_round(v);
        clear &= ((cast_i64)(v - whole) & INT64_MAX) - (int64_t)meg_f64_bits(0.5 - 0x1p-16);
        f64_store_i32(ends, whole + zero, y + i);
    }
    int64_t all = -1;
    for (int i = 0; i < CAST_DOUBLES; i++)
        all &= clear[i];
    NOT_UNROLLED
    for (int i = 0; all >= 0 && i < CAST_BLOCK; i += CAST_DOUBLES)
        f64_store_i32(ends, f64_round(f64_load_number(x + i) / scale) + zero, y + i);
}

/* No double lies between 2^63 - 1024 and 2^63, so the low bits are put in afterwards. */
MEG_INLINE void f64_store_i64(const double *x, int64_t *y) {
    const cast_f64 v = f64_load_number(x);
    const cast_i64 whole = __builtin_convertvector(f64_clamp(v, -0x1p63, 0x1p63 - 1024), cast_i64) |
                           ((cast_i64)(v >= 0x1p63) & 1023);
    memcpy(y, &whole, sizeof whole);
}

MEG_INLINE void f64_store_u64(const double *x, uint64_t *y) {
    const cast_f64 v = f64_load_number(x);
    const cast_u64 whole =
        __builtin_convertvector(f64_clamp(v, 0, 0x1p64 - 2048), cast_u64) | (cast_u64)(v >= 0x1p64);
    memcpy(y, &whole, sizeof whole);
}

MEG_INLINE void f64_store_u32(const double *x, uint32_t *y) {
    const cast_u32 whole =
        __builtin_convertvector(f64_clamp(f64_load_number(x), 0, UINT32_MAX), cast_u32);
    memcpy(y, &whole, sizeof whole);
}

/* As meg_round_to_odd, without branches. */
MEG_INLINE uint32_t odd_bits(double value) {
    const float nearest = (float)value;
    const double size = fabs(value), rounded = fabs((double)nearest);
    return (meg_f32_bits(nearest) - (rounded > size)) | (rounded > size) | (rounded < size);
}

CAST_STEP(f64_to_i32, double, int32_t, CAST_DOUBLES,
          f64_store_i32(ends, f64_load_number(x + i), y + i))
CAST_STEP(f64_to_qint32, double, int32_t, CAST_BLOCK, quantise_block(ends, x, y))
CAST_STEP(f64_to_i64, double, int64_t, CAST_DOUBLES, f64_store_i64(x + i, y + i))
CAST_STEP(f64_to_u32, double, uint32_t, CAST_DOUBLES, f64_store_u32(x + i, y + i))
CAST_STEP(f64_to_u64, double, uint64_t, CAST_DOUBLES, f64_store_u64(x + i, y + i))
CAST_STEP(f64_to_odd, double, uint32_t, 1, y[i] = odd_bits(x[i]))

/* ---- From 64-bit integers to bf16, an element at a time ---- */

MEG_INLINE uint64_t long_as_bf16(const meg_cast_ends *ends, uint64_t bits) {
    const meg_format to = meg_plain(MEG_DTYPE_BF16);
    return ends->from.dtype == MEG_DTYPE_I64 ? meg_cast_bits(meg_plain(MEG_DTYPE_I64), to, bits)
                                             : meg_cast_bits(meg_plain(MEG_DTYPE_U64), to, bits);
}

CAST_STEP(long_to_bf16, uint64_t, uint16_t, 1, y[i] = (uint16_t)long_as_bf16(ends, x[i]))

static const meg_cast_kernels cast_kernels = {.to_f32 = {[MEG_DTYPE_F16] = f16_to_f32,
                                                         [MEG_DTYPE_BF16] = bf16_to_f32,
                                                         [MEG_DTYPE_F64] = f64_to_f32,
                                                         [MEG_DTYPE_I8] = i8_to_f32,
                                                         [MEG_DTYPE_I16] = i16_to_f32,
                                                         [MEG_DTYPE_I32] = i32_to_f32,
                                                         [MEG_DTYPE_I64] = i64_to_f32,
                                                         [MEG_DTYPE_U8] = u8_to_f32,
                                                         [MEG_DTYPE_U16] = u16_to_f32,
                                                         [MEG_DTYPE_U32] = u32_to_f32,
                                                         [MEG_DTYPE_U64] = u64_to_f32,
                                                         [MEG_DTYPE_BOOL] = bool_to_f32},
                                              .from_f32 = {[MEG_DTYPE_F16] = f32_to_f16,
                                                           [MEG_DTYPE_BF16] = f32_to_bf16,
                                                           [MEG_DTYPE_F64] = f32_to_f64,
                                                           [MEG_DTYPE_I8] = f32_to_bits8,
                                                           [MEG_DTYPE_I16] = f32_to_bits16,
                                                           [MEG_DTYPE_I32] = f32_to_i32,
                                                           [MEG_DTYPE_U8] = f32_to_bits8,
                                                           [MEG_DTYPE_U16] = f32_to_bits16},
                                              .to_f64 = {[MEG_DTYPE_I32] = i32_to_f64,
                                                         [MEG_DTYPE_I64] = i64_to_f64,
                                                         [MEG_DTYPE_U32] = u32_to_f64,
                                                         [MEG_DTYPE_U64] = u64_to_f64},
                                              .from_f64 = {[MEG_DTYPE_I32] = f64_to_i32,
                                                           [MEG_DTYPE_I64] = f64_to_i64,
                                                           [MEG_DTYPE_U32] = f64_to_u32,
                                                           [MEG_DTYPE_U64] = f64_to_u64,
                                                           [MEG_DTYPE_QINT32] = f64_to_qint32},
                                              .to_i32 = {[MEG_DTYPE_I8] = i8_to_i32,
                                                         [MEG_DTYPE_I16] = i16_to_i32,
                                                         [MEG_DTYPE_I64] = i64_to_i32,
                                                         [MEG_DTYPE_U8] = u8_to_i32,
                                                         [MEG_DTYPE_U16] = u16_to_i32,
                                                         [MEG_DTYPE_U64] = i64_to_i32,
                                                         [MEG_DTYPE_BOOL] = bool_to_i32},
                                              .from_i32 = {[MEG_DTYPE_I8] = i32_to_i8,
                                                           [MEG_DTYPE_I16] = i32_to_i16,
                                                           [MEG_DTYPE_I64] = i32_to_i64,
                                                           [MEG_DTYPE_U64] = u32_to_u64},
                                              .to_bool = {[1] = bits8_to_bool,
                                                          [2] = bits16_to_bool,
                                                          [4] = bits32_to_bool,
                                                          [8] = bits64_to_bool},
                                              .f64_to_odd = f64_to_odd,
                                              .long_to_bf16 = long_to_bf16};

#endif
