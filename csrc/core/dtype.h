/* The list of element types, and what the library asks of them. */
#ifndef MEG_CORE_DTYPE_H
#define MEG_CORE_DTYPE_H

#include <stdbool.h>

#include "megenginelite.h"

/* Bits, so that an operator can name the set that it takes. */
enum {
    MEG_KIND_FLOAT = 1,
    MEG_KIND_SIGNED = 2,
    MEG_KIND_UNSIGNED = 4,
    MEG_KIND_BOOL = 8,
    MEG_KIND_QUANTISED = 16,
    MEG_KIND_NUMBER = MEG_KIND_FLOAT | MEG_KIND_SIGNED | MEG_KIND_UNSIGNED
};

/* X(enumerator's suffix, name, storage type, kind) */
#define MEG_DTYPES(X)                                                                              \
    X(F32, f32, float, FLOAT)                                                                      \
    X(F16, f16, uint16_t, FLOAT)                                                                   \
    X(BF16, bf16, uint16_t, FLOAT)                                                                 \
    X(F64, f64, double, FLOAT)                                                                     \
    X(I8, i8, int8_t, SIGNED)                                                                      \
    X(I16, i16, int16_t, SIGNED)                                                                   \
    X(I32, i32, int32_t, SIGNED)                                                                   \
    X(I64, i64, int64_t, SIGNED)                                                                   \
    X(U8, u8, uint8_t, UNSIGNED)                                                                   \
    X(U16, u16, uint16_t, UNSIGNED)                                                                \
    X(U32, u32, uint32_t, UNSIGNED)                                                                \
    X(U64, u64, uint64_t, UNSIGNED)                                                                \
    X(BOOL, bool, uint8_t, BOOL)                                                                   \
    X(QINT8, qint8, int8_t, QUANTISED)                                                             \
    X(QUINT8, quint8, uint8_t, QUANTISED)                                                          \
    X(QINT32, qint32, int32_t, QUANTISED)

/* The bytes in an element, or 0 for an unknown dtype. */
static inline int meg_size_of(meg_dtype dtype) {
    switch (dtype) {
#define MEG_CASE(id, name, type, kind)                                                             \
    case MEG_DTYPE_##id:                                                                           \
        return sizeof(type);
        MEG_DTYPES(MEG_CASE)
#undef MEG_CASE
    default:
        return 0;
    }
}

/* One MEG_KIND_ bit, or 0 for an unknown dtype. */
static inline int meg_kind_of(meg_dtype dtype) {
    switch (dtype) {
#define MEG_CASE(id, name, type, kind)                                                             \
    case MEG_DTYPE_##id:                                                                           \
        return MEG_KIND_##kind;
        MEG_DTYPES(MEG_CASE)
#undef MEG_CASE
    default:
        return 0;
    }
}

#endif
