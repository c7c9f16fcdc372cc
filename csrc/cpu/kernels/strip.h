/* How a kernel walks one strip of a view (cpu/tile.h): a row, or LANES rows side by side. `across`
 * is a constant at every use, so one kernel source serves both. */
#ifndef MEG_CPU_KERNELS_STRIP_H
#define MEG_CPU_KERNELS_STRIP_H

#include "cpu/tile.h"

typedef struct strip {
    float *data;
    int64_t stride; /* from one vector to the next */
    const char *ahead;
    int64_t ahead_bytes;
} strip;

MEG_INLINE int64_t strip_count(bool across, int64_t rows) {
    return across ? (rows + LANES - 1) / LANES : rows;
}

/* How many elements of a row one vector holds. */
MEG_INLINE int strip_elements(bool across) { return across ? 1 : LANES; }

MEG_INLINE float *strip_data(bool across, const meg_view *view, int64_t index) {
    return view->data + index * (across ? LANES : view->pitch);
}

MEG_INLINE strip strip_of(bool across, const meg_view *view, int64_t index) {
    strip s = {.data = strip_data(across, view, index), .stride = across ? view->pitch : LANES};
    if (index < view->ahead.strips) {
        s.ahead = view->ahead.data + index * view->ahead.strip_bytes;
        s.ahead_bytes = view->ahead.vector_bytes;
    } else {
        s.ahead = (const char *)(s.data + (across ? 4 * MEG_TILE_LINE : MEG_TILE_AHEAD));
        s.ahead_bytes = s.stride * (int64_t)sizeof *s.data;
    }
    return s;
}

MEG_INLINE void strip_prefetch(bool across, strip *s, int vectors) {
    const int per_line = across ? 1 : MEG_TILE_LINE / LANES;
    UNROLLED for (int k = 0; k < vectors; k += per_line)
        __builtin_prefetch(s->ahead + k * s->ahead_bytes, 0, 2);
    s->ahead += vectors * s->ahead_bytes;
}

/* A count of WHOLE is known to be LANES, and needs no mask. */
enum { WHOLE = -1 };

MEG_INLINE vf32 strip_load(const float *from, int count) {
    return count == WHOLE ? vf_load(from) : vf_load_first(from, count);
}

MEG_INLINE void strip_store(float *to, vf32 v, int count) {
    if (count == WHOLE)
        vf_store(to, v);
    else
        vf_store_first(to, v, count);
}

/* Reads what an array with one value for each row has for a strip. */
MEG_INLINE vf32 strip_value(bool across, const float *values, int64_t index) {
    return across ? vf_load(values + index * LANES) : vf_set(values[index]);
}

MEG_INLINE void strip_set_value(bool across, float *values, int64_t index, vf32 v) {
    if (across)
        vf_store(values + index * LANES, v);
    else
        values[index] = v[0];
}

#endif
