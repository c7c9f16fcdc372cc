/* The folds of cpu/reduce_kernels.h. Each loads eight vectors and stores one, so the first pass
 * runs at the speed of memory and all later ones together see a seventh as much, in the nearest
 * cache. A vu32 carries the bits of every type. `kind` and `dtype` are constants at every use. */
#ifndef MEG_CPU_KERNELS_REDUCE_H
#define MEG_CPU_KERNELS_REDUCE_H

#include "cpu/kernels/exp.h"
#include "cpu/kernels/move.h"
#include "cpu/kernels/strip.h"
#include "cpu/reduce_kernels.h"
#include "math/cast.h"

typedef struct folding {
    meg_fold_kind kind;
    meg_dtype dtype;
    bool is_float, wide, can_twice;
    int64_t size, lanes; /* of what is read */
} folding;

MEG_INLINE vu32 fold_repeat(uint64_t bits) { return (vu32)((vu64){0} + bits); }

MEG_INLINE vu32 fold_identity(folding f) {
    if (f.kind == MEG_FOLD_GREATEST) return fold_repeat(f.wide ? 1ull << 63 : 0x8000000080000000u);
    if (f.kind != MEG_FOLD_PRODUCT) return fold_repeat(0);
    return !f.wide ? (vu32)vf_set(1) : fold_repeat(f.is_float ? meg_f64_bits(1) : 1);
}

MEG_INLINE vu32 fold_multiply(folding f, vu32 a, vu32 b) {
    if (!f.wide) return (vu32)((vf32)a * (vf32)b);
    return f.is_float ? (vu32)((vf64)a * (vf64)b) : (vu32)((vu64)a * (vu64)b);
}

MEG_INLINE vu32 fold_join(folding f, vu32 a, vu32 b) {
    if (f.kind == MEG_FOLD_GREATEST) return vu_signed_max(a, b, f.wide);
    if (f.kind == MEG_FOLD_PRODUCT) return fold_multiply(f, a, b);
    if (!f.wide) return (vu32)((vf32)a + (vf32)b);
    return f.is_float ? (vu32)((vf64)a + (vf64)b) : (vu32)((vu64)a + (vu64)b);
}

/* vf_add_pairs, for any fold. */
MEG_INLINE vu32 fold_pairs(folding f, vu32 a, vu32 b) {
    if (!f.wide && f.kind <= MEG_FOLD_SQUARES) return (vu32)vf_add_pairs((vf32)a, (vf32)b);
    return fold_join(f, vu_alternate(a, b, f.wide, 0), vu_alternate(a, b, f.wide, 1));
}

/* Inverting a negative float's magnitude puts the floats in order. Subtracting the mask of the
 * fraction then makes -inf the least, and wraps the negative NaNs round to the top. */
MEG_INLINE vu32 fold_float_key(folding f, vu32 v) {
    if (!f.wide) return (v ^ ((vu32)((vi32)v >> 31) & INT32_MAX)) - MEG_F32_FRACTION;
    return (vu32)(((vu64)v ^ ((vu64)((vi64)v >> 63) & INT64_MAX)) - MEG_F64_FRACTION);
}

MEG_INLINE vu32 fold_load(folding f, const char *from, vu32 flip) {
    const vu32 v = f.size == 2 ? (vu32)vf_from_half(f.dtype, vh_load((const uint16_t *)from))
                               : (vu32)vf_load((const float *)from);
    if (f.kind == MEG_FOLD_GREATEST) return f.is_float ? fold_float_key(f, v ^ flip) : v ^ flip;
    return f.kind == MEG_FOLD_SQUARES ? fold_multiply(f, v, v) : v;
}

/* Adding +0 to every subtree gives what adding it to the whole sum does. */
MEG_INLINE void fold_store(folding f, char *to, vu32 v) {
    if (f.is_float && f.kind == MEG_FOLD_SUM) v = fold_join(f, v, fold_identity(f));
    vf_store((float *)to, (vf32)v);
}

/* Eight vectors, by neighbouring lanes if `paired`, and otherwise lane by lane. */
MEG_INLINE vu32 fold_tree(folding f, bool paired, const vu32 v[MEG_FOLD_WAYS]) {
    if (paired && !f.wide && f.kind <= MEG_FOLD_SQUARES)
        return (vu32)vf_add_eights((const vf32 *)v);
    if (paired)
        return fold_pairs(f, fold_pairs(f, fold_pairs(f, v[0], v[1]), fold_pairs(f, v[2], v[3])),
                          fold_pairs(f, fold_pairs(f, v[4], v[5]), fold_pairs(f, v[6], v[7])));
    return fold_join(f, fold_join(f, fold_join(f, v[0], v[1]), fold_join(f, v[2], v[3])),
                     fold_join(f, fold_join(f, v[4], v[5]), fold_join(f, v[6], v[7])));
}

/* Eight vectors that are masked, and come 2^shift from each of several rows if those are short. */
typedef struct fold_group {
    vmask keep[MEG_FOLD_WAYS];
    int64_t offset[MEG_FOLD_WAYS]; /* in bytes */
    int shift;
} fold_group;

/* For `length` elements of each row, which are its only ones if `alone`. */
static __attribute__((noinline)) void find_group(int64_t length, bool alone, int64_t stride,
                                                 int64_t size, fold_group *group) {
    const int wide = size == 8, lanes = LANES >> wide;
    const int shift =
        alone ? __builtin_ctzll(meg_fold_padded(length, lanes)) - __builtin_ctz(lanes) : 3;
    UNROLLED
    for (int k = 0; k < MEG_FOLD_WAYS; k++) {
        const int first = (k & ((1 << shift) - 1)) * lanes;
        const int count = (int)meg_max(0, length - first);
        group->offset[k] = ((k >> shift) * stride + (count ? first : 0)) * size;
        group->keep[k] = vm_first(count << wide);
    }
    group->shift = shift;
}

MEG_INLINE vu32 fold_masked(folding f, const fold_group *group, const char *x, int64_t lead,
                            vu32 flip) {
    vu32 v[MEG_FOLD_WAYS];
    UNROLLED
    for (int k = 0; k < MEG_FOLD_WAYS; k++) {
        if (k * f.lanes * f.size % 64 == 0) __builtin_prefetch(x + lead + group->offset[k]);
        v[k] = (vu32)vf_select(group->keep[k], (vf32)fold_load(f, x + group->offset[k], flip),
                               (vf32)fold_identity(f));
    }
    return fold_tree(f, true, v);
}

/* Only float sums and products need neighbours to meet first. */
MEG_INLINE vu32 fold_whole(folding f, const char *x, int64_t lead, vu32 flip) {
    const int64_t vector = f.lanes * f.size;
    vu32 v[MEG_FOLD_WAYS];
    UNROLLED
    for (int k = 0; k < MEG_FOLD_WAYS; k++) {
        if (k * vector % 64 == 0) __builtin_prefetch(x + lead + k * vector);
        v[k] = fold_load(f, x + k * vector, flip);
    }
    return fold_tree(f, f.is_float && f.kind != MEG_FOLD_GREATEST, v);
}

/* Results on their way out. If `twice`, each eight of them wait here to be folded again. */
typedef struct fold_outlet {
    char *out;
    bool twice;
    int count;
    vf32 *held;
} fold_outlet;

MEG_INLINE void fold_emit(folding f, fold_outlet *o, vu32 v) {
    if (f.can_twice && o->twice) {
        o->held[o->count++] = (vf32)v;
        if (o->count < MEG_FOLD_WAYS) return;
        o->count = 0;
        v = (vu32)vf_add_eights(o->held);
    }
    fold_store(f, o->out, v);
    o->out += sizeof v;
}

MEG_INLINE void fold_along(folding f, const meg_fold_rows *job) {
    const int64_t length = MEG_FOLD_WAYS * f.lanes, rest = job->length & (length - 1);
    const int64_t whole = (job->length - rest) * f.size;
    const int64_t rows = job->rows, stride = job->stride, lead = job->ahead, pitch = job->pitch;
    const vu32 flip = fold_repeat(job->flip);
    const char *first = job->x;
    vf32 held[MEG_FOLD_WAYS];
    fold_outlet outlet = {job->out, job->twice, 0, held};
    fold_group last;
    last.shift = 3;
    if (rest) find_group(rest, !whole && !pitch, stride, f.size, &last);
    for (int64_t row = 0; row < rows; row += MEG_FOLD_WAYS >> last.shift) {
        const char *x = first + row * stride * f.size, *end = x + whole;
        if (pitch) outlet.out = job->out + row * pitch;
        for (; x < end; x += length * f.size)
            fold_emit(f, &outlet, fold_whole(f, x, lead, flip));
        if (rest) fold_emit(f, &outlet, fold_masked(f, &last, x, lead, flip));
    }
    while (outlet.count)
        fold_emit(f, &outlet, fold_identity(f));
}

/* The branches go the same way throughout a call. */
MEG_INLINE void fold_spliced(folding f, meg_fold_rows job, const meg_fold_splice *splice) {
    const vu32 flip = fold_repeat(job.flip);
    for (int64_t row = 0; row < job.rows; row++, job.x += job.stride * f.size) {
        vu32 v[MEG_FOLD_WAYS];
        UNROLLED
        for (int k = 0; k < MEG_FOLD_WAYS; k++) {
            const char *x = job.x + splice->first[k] * f.size;
            __builtin_prefetch(x + job.ahead);
            v[k] = fold_load(f, x, flip);
            if (splice->count[k] < f.lanes)
                v[k] =
                    (vu32)vf_select(vm_first(splice->count[k] << f.wide), (vf32)v[k],
                                    (vf32)fold_load(f, job.x + splice->second[k] * f.size, flip));
        }
        fold_store(f, job.out + row * job.pitch,
                   fold_tree(f, f.is_float && f.kind != MEG_FOLD_GREATEST, v));
    }
}

MEG_INLINE void fold_halve(folding f, meg_fold_rows job) {
    const vu32 flip = fold_repeat(job.flip);
    for (int64_t i = 0; i < job.length; i += 2 * f.lanes, job.out += sizeof flip) {
        const char *x = job.x + i * f.size;
        __builtin_prefetch(x + job.ahead);
        if (f.lanes * f.size == 64) __builtin_prefetch(x + job.ahead + 64);
        fold_store(f, job.out,
                   fold_pairs(f, fold_load(f, x, flip), fold_load(f, x + f.lanes * f.size, flip)));
    }
}

/* Up to four lines. The branches go the same way throughout a call. */
MEG_INLINE vu32 fold_four(folding f, const char *x, const int64_t *offset, int64_t lines,
                          vu32 flip) {
    vu32 left = fold_load(f, x + offset[0], flip);
    if (lines == 1) return left;
    left = fold_join(f, left, fold_load(f, x + offset[1], flip));
    if (lines == 2) return left;
    vu32 right = fold_load(f, x + offset[2], flip);
    if (lines > 3) right = fold_join(f, right, fold_load(f, x + offset[3], flip));
    return fold_join(f, left, right);
}

MEG_INLINE vu32 fold_lines(folding f, const char *x, const int64_t *offset, int64_t lines,
                           vu32 flip) {
    if (__builtin_expect(lines == MEG_FOLD_WAYS, 1))
        return fold_join(f, fold_four(f, x, offset, 4, flip), fold_four(f, x, offset + 4, 4, flip));
    const vu32 left = fold_four(f, x, offset, lines, flip);
    return lines > 4 ? fold_join(f, left, fold_four(f, x, offset + 4, lines - 4, flip)) : left;
}

/* A whole group with nothing to prefetch. Its loop is short, so that many loads are in flight.
 * If `ends_level`, the results of the seven groups before it are folded in too. */
MEG_INLINE void fold_eight_lines(folding f, const meg_fold_lines *job, const char *x,
                                 const int64_t *offset, bool ends_level) {
    enum { LAST = MEG_FOLD_WAYS - 1 };
    const int64_t last = meg_max(job->items - f.lanes, 0), result = f.wide ? 8 : 4;
    for (int64_t next = 0; next < job->items; next += f.lanes) {
        const int64_t i = meg_min(next, last);
        vu32 v[MEG_FOLD_WAYS];
        v[LAST] = fold_lines(f, x + i * f.size, offset, MEG_FOLD_WAYS, fold_repeat(job->flip));
        UNROLLED
        for (int k = 0; k < LAST * ends_level; k++)
            v[k] =
                (vu32)vf_load((const float *)(job->out + ((k - LAST) * job->pitch + i) * result));
        fold_store(f, (ends_level ? job->all : job->out) + i * result,
                   ends_level ? fold_tree(f, false, v) : v[LAST]);
    }
}

/* A line's last vector overlaps the one before. */
MEG_INLINE void fold_across(folding f, meg_fold_lines job) {
    const int64_t last = meg_max(job.items - f.lanes, 0), result = f.wide ? 8 : 4;
    const vu32 flip = fold_repeat(job.flip);
    int64_t offset[MEG_FOLD_WAYS];
    UNROLLED
    for (int k = 0; k < MEG_FOLD_WAYS; k++)
        offset[k] = job.offset[meg_min(k, job.lines - 1)] * f.size;
    /* Two prefetches cover two lines, or eight that are close together. */
    const bool apart = job.ahead && job.lines > 2 && (uint64_t)(offset[7] - offset[0]) > 128;
    for (int64_t g = 0; g < job.groups; g++, job.out += job.pitch * result) {
        const char *origin = job.x + job.origin[g] * f.size;
        if (job.lines == MEG_FOLD_WAYS && !job.ahead) {
            if (job.all && g == MEG_FOLD_WAYS - 1)
                fold_eight_lines(f, &job, origin, offset, true);
            else
                fold_eight_lines(f, &job, origin, offset, false);
            continue;
        }
        for (int64_t next = 0; next < job.items; next += f.lanes) {
            const int64_t i = meg_min(next, last);
            const char *x = origin + i * f.size, *lead = x + job.ahead;
            if (next * f.size % 64 == 0) {
                __builtin_prefetch(lead + offset[0]);
                __builtin_prefetch(lead + offset[7]);
                UNROLLED
                for (int k = 1; k < 7; k++)
                    if (apart) __builtin_prefetch(lead + offset[k]);
            }
            fold_store(f, job.out + i * result, fold_lines(f, x, offset, job.lines, flip));
        }
    }
}

#define FOLD_SIZE(id, name, type, kind) FOLD_SIZE_##id = sizeof(type),
enum { MEG_DTYPES(FOLD_SIZE) };

MEG_INLINE folding folding_of(meg_fold_kind kind, meg_dtype dtype, int size) {
    const bool wide = size == 8;
    return (folding){
        kind, dtype,        dtype <= MEG_DTYPE_F64, wide, !wide && kind <= MEG_FOLD_SQUARES,
        size, LANES >> wide};
}

#define FOLDING(kind, dtype) folding_of(MEG_FOLD_##kind, MEG_DTYPE_##dtype, FOLD_SIZE_##dtype)
#define FOLD_FUNCTIONS(kind, dtype)                                                                \
    static void along_##kind##_##dtype(const meg_fold_rows *job) {                                 \
        fold_along(FOLDING(kind, dtype), job);                                                     \
    }                                                                                              \
    static void spliced_##kind##_##dtype(const meg_fold_rows *job,                                 \
                                         const meg_fold_splice *splice) {                          \
        fold_spliced(FOLDING(kind, dtype), *job, splice);                                          \
    }                                                                                              \
    static void halve_##kind##_##dtype(const meg_fold_rows *job) {                                 \
        fold_halve(FOLDING(kind, dtype), *job);                                                    \
    }                                                                                              \
    static void across_##kind##_##dtype(const meg_fold_lines *job) {                               \
        fold_across(FOLDING(kind, dtype), *job);                                                   \
    }
MEG_FOLDS(FOLD_FUNCTIONS)

MEG_INLINE void pick_every(const uint32_t *restrict from, int64_t step, int64_t count,
                           uint32_t *restrict to) {
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * step];
}

/* Compilers turn the constant steps into shuffles. */
static void pick_lanes(const uint32_t *from, int64_t step, int64_t count, uint32_t *to) {
    if (step == 2)
        pick_every(from, 2, count, to);
    else if (step == 3)
        pick_every(from, 3, count, to);
    else if (step == 4)
        pick_every(from, 4, count, to);
    else
        pick_every(from, step, count, to);
}

/* Adding 2^52 in f64 rounds a weight, and leaves the integer in the low bits. */
static void weigh_terms(const float *d, int64_t count, uint64_t *weights) {
    for (int64_t i = 0; i < count; i += EXP_GROUP * LANES) {
        vf32 v[EXP_GROUP];
        float weight[EXP_GROUP * LANES];
        load_group(adjacent((float *)d + i), v, EXP_GROUP, WHOLE);
        vf_weights(v, EXP_GROUP, 1);
        store_group(adjacent(weight), v, EXP_GROUP, WHOLE);
        for (int k = 0; k < EXP_GROUP * LANES; k++)
            weights[i + k] = meg_f64_bits(weight[k] + 0x1p52) & MEG_F64_FRACTION;
    }
}

static void add_logs(const float *max, int64_t count, float *totals) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vf32 m = vf_load(max + i), log = vf_log(vf_load(totals + i) * (1 / MEG_WEIGHT_UNIT));
        vf_store(totals + i, vf_select(vf_is_nan(m * 0), m, m + log));
    }
}

#define FOLD_ENTRY(kind, dtype)                                                                    \
    [MEG_FOLD_##kind][MEG_DTYPE_##dtype] = {                                                       \
        along_##kind##_##dtype, spliced_##kind##_##dtype, halve_##kind##_##dtype,                  \
        across_##kind##_##dtype, FOLD_SIZE_##dtype < 8 && MEG_FOLD_##kind <= MEG_FOLD_SQUARES},
static const meg_reduce_kernels reduce_kernels = {
    sizeof(vu32), {MEG_FOLDS(FOLD_ENTRY)}, pick_lanes, weigh_terms, add_logs};

#endif
