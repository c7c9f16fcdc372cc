/* One loop over dense arrays for each mode and dtype. f32 takes the steps of math/elemwise_f32.h on
 * vectors. The other dtypes, and the modes that give bool, are plain loops that the compiler
 * vectorises. */
#ifndef MEG_CPU_KERNELS_ELEMWISE_H
#define MEG_CPU_KERNELS_ELEMWISE_H

#include "cpu/kernels/elemwise_lines.h"
#include "cpu/kernels/elemwise_open.h"
#include "cpu/kernels/move.h"
#include "math/elemwise_f32.h"
#include "math/elemwise_integer.h"

/* An output that is exactly an input carries nothing from one iteration to the next. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#ifndef AHEAD_IN
#define AHEAD_IN MEG_CHUNK_AHEAD
#define AHEAD_OUT MEG_CHUNK_AHEAD
#define LOC 3
#endif

/* Spare lanes hold 1, which is a usual argument for every mode. */
MEG_INLINE vf32 elemwise_load(const float *from, int64_t left) {
    if (__builtin_expect(left < LANES, 0))
        return vf_select(vm_first((int)left), vf_load_first(from, (int)left), vf_set(1));
    if (AHEAD_IN) __builtin_prefetch(from + AHEAD_IN, 0, LOC);
    return vf_load(from);
}

MEG_INLINE void elemwise_store(float *to, vf32 v, int64_t left) {
    if (__builtin_expect(left < LANES, 0)) {
        vf_store_first(to, v, (int)left);
    } else {
        if (AHEAD_OUT > 0) __builtin_prefetch(to + AHEAD_OUT, 1, LOC);
        if (AHEAD_OUT < 0)
            vf_stream(to, v);
        else
            vf_store(to, v);
    }
}

MEG_INLINE void elemwise_vectors(meg_elemwise_mode mode, int inputs, float *y, const float *a,
                                 const float *b, const float *c, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        const vf32 first = elemwise_load(a + i, left);
        const vf32 second = inputs > 1 ? elemwise_load(b + i, left) : first;
        const vf32 third = inputs > 2 ? elemwise_load(c + i, left) : first;
        elemwise_store(y + i, ew_apply(mode, first, second, third), left);
    }
}

#define ELEMWISE_F32(mode, dtype, a, b, c) meg_elemwise_f64(mode, a, b, c)
#define ELEMWISE_INTEGER(mode, dtype, a, b, c) meg_elemwise_integer(mode, dtype, a, b, c)
#define ELEMWISE_BOOL(mode, dtype, a, b, c) meg_elemwise_integer(mode, dtype, a != 0, b != 0, c)

#define ELEMWISE_LOOP(id, inputs, gives_bool, dtype, type, apply)                                  \
    static inline void elemwise_##id##_##dtype(void *y, const void *a, const void *b,              \
                                               const void *c, int64_t count) {                     \
        const type *first = a, *second = inputs > 1 ? b : a, *third = inputs > 2 ? c : a;          \
        if (MEG_ELEMWISE_##id == MEG_ELEMWISE_WHERE) {                                             \
            INDEPENDENT                                                                            \
            for (int64_t i = 0; i < count; i++) {                                                  \
                const type if_true = second[i], if_false = third[i];                               \
                ((type *)y)[i] = ((const uint8_t *)a)[i] ? if_true : if_false;                     \
            }                                                                                      \
        } else if (gives_bool) {                                                                   \
            INDEPENDENT                                                                            \
            for (int64_t i = 0; i < count; i++)                                                    \
                ((uint8_t *)y)[i] =                                                                \
                    apply(MEG_ELEMWISE_##id, MEG_DTYPE_##dtype, first[i], second[i], 0) != 0;      \
        } else if (MEG_DTYPE_##dtype == MEG_DTYPE_F32) {                                           \
            elemwise_vectors(MEG_ELEMWISE_##id, inputs, y, a, b, c, count);                        \
        } else {                                                                                   \
            INDEPENDENT                                                                            \
            for (int64_t i = 0; i < count; i++)                                                    \
                ((type *)y)[i] = (type)apply(MEG_ELEMWISE_##id, MEG_DTYPE_##dtype, first[i],       \
                                             second[i], third[i]);                                 \
        }                                                                                          \
    }

/* X(..., enumerator's suffix, type, kind, function) */
#define ELEMWISE_DTYPES(X, ...)                                                                    \
    X(__VA_ARGS__, F32, float, FLOAT, ELEMWISE_F32)                                                \
    X(__VA_ARGS__, F64, double, FLOAT, ELEMWISE_F32)                                               \
    X(__VA_ARGS__, I8, int8_t, SIGNED, ELEMWISE_INTEGER)                                           \
    X(__VA_ARGS__, I16, int16_t, SIGNED, ELEMWISE_INTEGER)                                         \
    X(__VA_ARGS__, I32, int32_t, SIGNED, ELEMWISE_INTEGER)                                         \
    X(__VA_ARGS__, I64, int64_t, SIGNED, ELEMWISE_INTEGER)                                         \
    X(__VA_ARGS__, U8, uint8_t, UNSIGNED, ELEMWISE_INTEGER)                                        \
    X(__VA_ARGS__, U16, uint16_t, UNSIGNED, ELEMWISE_INTEGER)                                      \
    X(__VA_ARGS__, U32, uint32_t, UNSIGNED, ELEMWISE_INTEGER)                                      \
    X(__VA_ARGS__, U64, uint64_t, UNSIGNED, ELEMWISE_INTEGER)                                      \
    X(__VA_ARGS__, BOOL, uint8_t, BOOL, ELEMWISE_BOOL)

#define ELEMWISE_DEFINE(id, inputs, gives_bool, dtype, type, kind, apply)                          \
    ELEMWISE_LOOP(id, inputs, gives_bool, dtype, type, apply)
#define ELEMWISE_DEFINE_MODE(id, name, inputs, kinds, gives_bool)                                  \
    ELEMWISE_DTYPES(ELEMWISE_DEFINE, id, inputs, gives_bool)
MEG_ELEMWISE_MODES(ELEMWISE_DEFINE_MODE)

/* The modes in which a signed dtype gives the bits of the unsigned one. */
#define MODE_BIT(id) (UINT64_C(1) << MEG_ELEMWISE_##id)
#define SIGNLESS_MODES                                                                             \
    (MODE_BIT(NEGATE) | MODE_BIT(SQUARE) | MODE_BIT(NOT) | MODE_BIT(ADD) | MODE_BIT(SUB) |         \
     MODE_BIT(MUL) | MODE_BIT(EQ) | MODE_BIT(NEQ) | MODE_BIT(AND) | MODE_BIT(OR) | MODE_BIT(XOR) | \
     MODE_BIT(SHL) | MODE_BIT(MUL_ADD))

#define ELEMWISE_KINDS(id, kinds)                                                                  \
    (MEG_ELEMWISE_##id == MEG_ELEMWISE_WHERE ? MEG_KIND_UNSIGNED                                   \
     : MODE_BIT(id) & SIGNLESS_MODES         ? MEG_KIND_##kinds & ~MEG_KIND_SIGNED                 \
                                             : MEG_KIND_##kinds)

/* A loop that the table does not name is never compiled. */
#define ELEMWISE_ENTRY(id, kinds, dtype, type, kind, apply)                                        \
    [MEG_ELEMWISE_##id][MEG_DTYPE_##dtype] =                                                       \
        (kinds) & MEG_KIND_##kind ? elemwise_##id##_##dtype : NULL,
#define ELEMWISE_ENTRIES(id, name, inputs, kinds, gives_bool)                                      \
    ELEMWISE_DTYPES(ELEMWISE_ENTRY, id, ELEMWISE_KINDS(id, kinds))

static const meg_elemwise_kernels elemwise_kernels = {
    {MEG_ELEMWISE_MODES(ELEMWISE_ENTRIES)}, gather_lines, scatter_lines, &move_kernels};

#endif
