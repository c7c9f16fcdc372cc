/* One loop over dense arrays for each mode and dtype. f32, f16 and bf16 take the steps of
 * math/elemwise_f32.h on vectors. The other dtypes, and the modes that give bool, are plain loops
 * that the compiler vectorises. */
#ifndef MEG_CPU_KERNELS_ELEMWISE_H
#define MEG_CPU_KERNELS_ELEMWISE_H

#include "cpu/elemwise.h"
#include "cpu/kernels/elemwise_open.h"
#include "cpu/kernels/move.h"
#include "math/elemwise_f32.h"
#include "math/elemwise_integer.h"

/* An output that is exactly an input carries nothing from one iteration to the next. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* loops that call the C library stay scalar */
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
/* Unrolling the remainders of these loops would add a third to the time that they take to build. */
#define INDEPENDENT _Pragma("GCC ivdep") NOT_UNROLLED
#endif

/* The common modes that are so cheap that overheads show. They get an unrolled loop, and their own
 * loops for f16 and bf16, where widening apart doubles their time. */
#define COMMON_MODES                                                                               \
    (MEG_MODE_BIT(RELU) | MEG_MODE_BIT(ADD) | MEG_MODE_BIT(SUB) | MEG_MODE_BIT(MUL) |              \
     MEG_MODE_BIT(TRUE_DIV))

/* How many bytes ahead each array is prefetched. On Sapphire Rapids with busy memory, adding a bias
 * to 16 MiB takes 3.9 ms without, 4.0 ms if only inputs are prefetched, and 2.7 to 2.9 ms at 1 to
 * 4 KiB. On a quiet machine the gain is under 5%. */
enum { ELEMWISE_AHEAD = 2048 };

__attribute__((noinline)) static vu16 load_few_halves(const uint16_t *from, int64_t count) {
    return vh_load_first(from, (int)count);
}

__attribute__((noinline)) static void store_few_halves(uint16_t *to, vu16 v, int64_t count) {
    vh_store_first(to, v, (int)count);
}

MEG_INLINE vf32 elemwise_load(meg_dtype dtype, const void *from, int64_t index, int64_t left) {
    const float *floats = (const float *)from + index;
    const uint16_t *halves = (const uint16_t *)from + index;
    if (__builtin_expect(left >= LANES, 1))
        return dtype == MEG_DTYPE_F32 ? vf_load(floats) : vf_from_half(dtype, vh_load(halves));
    if (dtype != MEG_DTYPE_F32) return vf_from_half(dtype, load_few_halves(halves, left));
    /* Zeros in the spare lanes would be rare arguments of pow and mod. */
    return vf_select(vm_first((int)left), vf_load_first(floats, (int)left), vf_set(1));
}

MEG_INLINE void elemwise_store(meg_dtype dtype, void *to, int64_t index, int64_t left, vf32 v) {
    if (__builtin_expect(left >= LANES, 1)) {
        if (dtype == MEG_DTYPE_F32)
            vf_store((float *)to + index, v);
        else
            vh_store((uint16_t *)to + index, vf_to_half(dtype, v));
    } else if (dtype == MEG_DTYPE_F32) {
        vf_store_first((float *)to + index, v, (int)left);
    } else {
        store_few_halves((uint16_t *)to + index, vf_to_half(dtype, v), left);
    }
}

typedef struct elemwise_arrays {
    meg_dtype dtype;
    int inputs;
    void *y;
    const void *a, *b, *c;
} elemwise_arrays;

/* The second input is often a bias, which every run reads again. What follows it is of no use, and
 * may be unmapped, so that each prefetch would walk the page tables. */
MEG_INLINE void elemwise_prefetch(elemwise_arrays on, int64_t index, int64_t count) {
    const int64_t ahead = index * meg_size_of(on.dtype) + ELEMWISE_AHEAD;
    __builtin_prefetch((const char *)on.a + ahead);
    if (on.inputs > 1 && ahead < count * meg_size_of(on.dtype))
        __builtin_prefetch((const char *)on.b + ahead);
    if (on.inputs > 2) __builtin_prefetch((const char *)on.c + ahead);
    __builtin_prefetch((char *)on.y + ahead, 1);
}

/* Roots share their work between the divider and the multipliers. On Sapphire Rapids, 65536 take
 * 21.4 µs on the first, 13.5 on the second, and 10.8 on each in turn. */
MEG_INLINE vf32 elemwise_apply(meg_elemwise_mode mode, int64_t index, vf32 a, vf32 b, vf32 c) {
    if (mode == MEG_ELEMWISE_SQRT && (index & LANES)) return vf_sqrt_beside_divider(a);
    if (mode == MEG_ELEMWISE_RSQRT) return 1.0f / vf_sqrt_beside_divider(a);
    return ew_apply(mode, a, b, c);
}

MEG_INLINE void elemwise_vector(meg_elemwise_mode mode, elemwise_arrays on, int64_t index,
                                int64_t left) {
    const vf32 a = elemwise_load(on.dtype, on.a, index, left);
    const vf32 b = on.inputs > 1 ? elemwise_load(on.dtype, on.b, index, left) : a;
    const vf32 c = on.inputs > 2 ? elemwise_load(on.dtype, on.c, index, left) : a;
    elemwise_store(on.dtype, on.y, index, left, elemwise_apply(mode, index, a, b, c));
}

MEG_INLINE void elemwise_vectors(meg_elemwise_mode mode, elemwise_arrays on, int64_t count) {
    int64_t i = 0;
    for (; (COMMON_MODES >> mode & 1) && i + MEG_CHUNK_LINE <= count; i += MEG_CHUNK_LINE) {
        elemwise_prefetch(on, i, count);
        UNROLLED
        for (int lane = 0; lane < MEG_CHUNK_LINE; lane += LANES)
            elemwise_vector(mode, on, i + lane, LANES);
    }
    for (; i < count; i += LANES) {
        if (i % MEG_CHUNK_LINE == 0) elemwise_prefetch(on, i, count);
        elemwise_vector(mode, on, i, count - i);
    }
}

/* ---- The loop for each kind of dtype ---- */

#define EACH_ELEMENT INDEPENDENT for (int64_t i = 0; i < count; i++)

/* `value` is of the elements `first`, `second` and `third`. */
#define PLAIN_LOOP(type, result, value)                                                            \
    EACH_ELEMENT {                                                                                 \
        const type first = ((const type *)a)[i], second = ((const type *)b)[i];                    \
        const type third = ((const type *)c)[i];                                                   \
        ((result *)y)[i] = (result)(value);                                                        \
    }

#define F64_LOOP(mode, dtype, inputs, type, result)                                                \
    PLAIN_LOOP(type, result, meg_elemwise_f64(mode, first, second, third))
#define INTEGER_LOOP(mode, dtype, inputs, type, result)                                            \
    PLAIN_LOOP(type, result, meg_elemwise_integer(mode, dtype, first, second, third))
#define BOOL_LOOP(mode, dtype, inputs, type, result)                                               \
    PLAIN_LOOP(type, result, meg_elemwise_integer(mode, dtype, first != 0, second != 0, third))
#define VECTOR_LOOP(mode, dtype, inputs, type, result)                                             \
    elemwise_vectors(mode, (elemwise_arrays){dtype, inputs, y, a, b, c}, count);
#define F32_LOOP(mode, dtype, inputs, type, result)                                                \
    if (sizeof(result) == 1) {                                                                     \
        F64_LOOP(mode, dtype, inputs, type, result)                                                \
    } else {                                                                                       \
        VECTOR_LOOP(mode, dtype, inputs, type, result)                                             \
    }

/* X(..., enumerator's suffix, type, kind, loop) */
#define ELEMWISE_DTYPES(X, ...)                                                                    \
    X(__VA_ARGS__, F32, float, FLOAT, F32_LOOP)                                                    \
    X(__VA_ARGS__, F16, uint16_t, FLOAT, VECTOR_LOOP)                                              \
    X(__VA_ARGS__, BF16, uint16_t, FLOAT, VECTOR_LOOP)                                             \
    X(__VA_ARGS__, F64, double, FLOAT, F64_LOOP)                                                   \
    X(__VA_ARGS__, I8, int8_t, SIGNED, INTEGER_LOOP)                                               \
    X(__VA_ARGS__, I16, int16_t, SIGNED, INTEGER_LOOP)                                             \
    X(__VA_ARGS__, I32, int32_t, SIGNED, INTEGER_LOOP)                                             \
    X(__VA_ARGS__, I64, int64_t, SIGNED, INTEGER_LOOP)                                             \
    X(__VA_ARGS__, U8, uint8_t, UNSIGNED, INTEGER_LOOP)                                            \
    X(__VA_ARGS__, U16, uint16_t, UNSIGNED, INTEGER_LOOP)                                          \
    X(__VA_ARGS__, U32, uint32_t, UNSIGNED, INTEGER_LOOP)                                          \
    X(__VA_ARGS__, U64, uint64_t, UNSIGNED, INTEGER_LOOP)                                          \
    X(__VA_ARGS__, BOOL, uint8_t, BOOL, BOOL_LOOP)

#define RESULT_TYPE(gives_bool, type)                                                              \
    __typeof__(__builtin_choose_expr(gives_bool, (uint8_t)0, (type)0))

#define DEFINE_LOOP(id, inputs, gives_bool, dtype, type, kind, loop)                               \
    static inline void elemwise_##id##_##dtype(void *y, const void *a, const void *b,              \
                                               const void *c, int64_t count) {                     \
        loop(MEG_ELEMWISE_##id, MEG_DTYPE_##dtype, inputs, type, RESULT_TYPE(gives_bool, type))    \
    }
#define DEFINE_LOOPS(id, name, inputs, kinds, gives_bool)                                          \
    ELEMWISE_DTYPES(DEFINE_LOOP, id, inputs, gives_bool)
MEG_ELEMWISE_MODES(DEFINE_LOOPS)

/* Both values are read first, so that the choice needs no branch. */
#define DEFINE_WHERE(type)                                                                         \
    static void where_##type(void *y, const void *a, const void *b, const void *c,                 \
                             int64_t count) {                                                      \
        EACH_ELEMENT {                                                                             \
            const type if_true = ((const type *)b)[i], if_false = ((const type *)c)[i];            \
            ((type *)y)[i] = ((const uint8_t *)a)[i] ? if_true : if_false;                         \
        }                                                                                          \
    }
DEFINE_WHERE(uint8_t)
DEFINE_WHERE(uint16_t)
DEFINE_WHERE(uint32_t)
DEFINE_WHERE(uint64_t)

/* ---- Broadcasts ---- */

MEG_INLINE void spread_sized(int size, const meg_runs *runs) {
    typedef uint64_t words __attribute__((vector_size(sizeof(vf32))));
    const int64_t bytes = runs->length * size, pitch = runs->pitch[0];
    const uint32_t copies = size == 1 ? 0x1010101 : size == 2 ? 0x10001 : 1;
    const char *from = runs->data[0];
    char *line = runs->data[1];
    for (int64_t left = runs->rows; left > 0; left--, from += pitch, line += bytes) {
        const uint64_t bits = meg_load_bits(size, from);
        const vf32 v =
            size == 8 ? (vf32)(bits + (words){0}) : (vf32)((uint32_t)bits * copies + (vu32){0});
        vf_store((float *)line, v);
        for (int64_t done = sizeof v; done < bytes; done += sizeof v)
            vf_store((float *)(line + done), v);
    }
}

static void elemwise_spread(const meg_runs *runs, int64_t size) {
    if (size == 1)
        spread_sized(1, runs);
    else if (size == 2)
        spread_sized(2, runs);
    else if (size == 4)
        spread_sized(4, runs);
    else
        spread_sized(8, runs);
}

/* ---- The table. A loop that it does not name is never compiled. ---- */

/* The modes in which a signed dtype gives the bits of the unsigned one. */
#define SIGNLESS_MODES                                                                             \
    (MEG_MODE_BIT(NEGATE) | MEG_MODE_BIT(SQUARE) | MEG_MODE_BIT(NOT) | MEG_MODE_BIT(ADD) |         \
     MEG_MODE_BIT(SUB) | MEG_MODE_BIT(MUL) | MEG_MODE_BIT(EQ) | MEG_MODE_BIT(NEQ) |                \
     MEG_MODE_BIT(AND) | MEG_MODE_BIT(OR) | MEG_MODE_BIT(XOR) | MEG_MODE_BIT(SHL) |                \
     MEG_MODE_BIT(MUL_ADD))

#define MODES_WITH_A_LOOP(dtype, kind)                                                             \
    ((dtype) == MEG_DTYPE_F16 || (dtype) == MEG_DTYPE_BF16                                         \
         ? COMMON_MODES                                                                            \
         : ~MEG_MODE_BIT(WHERE) & ((kind) == MEG_KIND_SIGNED ? ~SIGNLESS_MODES : UINT64_MAX))

#define TABLE_ENTRY(id, kinds, dtype, type, kind, loop)                                            \
    [MEG_ELEMWISE_##id][MEG_DTYPE_##dtype] =                                                       \
        (MEG_KIND_##kinds & MEG_KIND_##kind) &&                                                    \
                (MODES_WITH_A_LOOP(MEG_DTYPE_##dtype, MEG_KIND_##kind) & MEG_MODE_BIT(id))         \
            ? elemwise_##id##_##dtype                                                              \
            : NULL,
#define TABLE_ENTRIES(id, name, inputs, kinds, gives_bool) ELEMWISE_DTYPES(TABLE_ENTRY, id, kinds)

static const meg_elemwise_kernels elemwise_kernels = {
    {MEG_ELEMWISE_MODES(TABLE_ENTRIES)},
    {[1] = where_uint8_t, [2] = where_uint16_t, [4] = where_uint32_t, [8] = where_uint64_t},

    elemwise_spread,
    &move_kernels};

#endif
