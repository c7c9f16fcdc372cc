/* The list of element types, and what the library asks of them. */
#ifndef MEG_CORE_DTYPE_H
#define MEG_CORE_DTYPE_H

#include "math/inline.h"
#include "megenginelite.h"

/* Bits, so that an operator can name the set that it takes. */
enum {
    MEG_KIND_FLOAT = 1,
    MEG_KIND_SIGNED = 2,
    MEG_KIND_UNSIGNED = 4,
    MEG_KIND_BOOL = 8,
    MEG_KIND_QUANTISED = 16,
    MEG_KIND_INTEGER = MEG_KIND_SIGNED | MEG_KIND_UNSIGNED,
    MEG_KIND_LOGICAL = MEG_KIND_INTEGER | MEG_KIND_BOOL,
    MEG_KIND_NUMBER = MEG_KIND_FLOAT | MEG_KIND_INTEGER,
    MEG_KIND_ORDERED = MEG_KIND_NUMBER | MEG_KIND_BOOL,
    MEG_KIND_ANY = MEG_KIND_ORDERED | MEG_KIND_QUANTISED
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
MEG_INLINE int meg_size_of(meg_dtype dtype) {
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
MEG_INLINE int meg_kind_of(meg_dtype dtype) {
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

/* The range that an integer or quantised type stores. */
MEG_INLINE bool meg_is_signed(meg_dtype dtype) {
    return meg_kind_of(dtype) == MEG_KIND_SIGNED || dtype == MEG_DTYPE_QINT8 ||
           dtype == MEG_DTYPE_QINT32;
}

MEG_INLINE uint64_t meg_highest(meg_dtype dtype) {
    return UINT64_MAX >> ((64 - 8 * meg_size_of(dtype) + meg_is_signed(dtype)) & 63);
}

MEG_INLINE int64_t meg_lowest(meg_dtype dtype) {
    return meg_is_signed(dtype) ? -(int64_t)meg_highest(dtype) - 1 : 0;
}

/* A dtype with what a quantised one needs to be read. Others have scale 1 and zero point 0. */
typedef struct meg_format {
    meg_dtype dtype;
    int32_t zero_point;
    double scale;
} meg_format;

#endif
