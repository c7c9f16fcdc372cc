/* The kernels of copy. They know items only by their size. The last move of a run overlaps the one
 * before, so nothing is masked, and y is prefetched like x, since a store too waits for its line.
 */
#ifndef MEG_CPU_KERNELS_COPY_H
#define MEG_CPU_KERNELS_COPY_H

#include "cpu/copy.h"

enum { VECTOR_BYTES = 4 * LANES };

MEG_INLINE vbytes vb_load(const void *from) {
    vbytes v;
    memcpy(&v, from, sizeof v);
    return v;
}

MEG_INLINE void vb_store(void *to, vbytes v) { memcpy(to, &v, sizeof v); }

/* ---- Runs ---- */

/* memcpy of a constant size, which GCC would cut into 16 bytes at a time for AVX2. */
MEG_INLINE void copy_exactly(char *to, const char *from, int bytes) {
    if (bytes < VECTOR_BYTES) memcpy(to, from, (size_t)bytes);
    for (int i = 0; i + VECTOR_BYTES <= bytes; i += VECTOR_BYTES)
        vf_store((float *)(to + i), vf_load((const float *)(from + i)));
}

/* For `part` to twice `part` bytes. */
MEG_INLINE void copy_ends(char *to, const char *from, int64_t bytes, int part) {
    copy_exactly(to, from, part);
    copy_exactly(to + bytes - part, from + bytes - part, part);
}

/* For up to two lines. */
MEG_INLINE void copy_few(char *to, const char *from, int64_t bytes) {
    if (bytes >= 16) {
        if (bytes < 32)
            copy_ends(to, from, bytes, 16);
        else if (bytes < 64)
            copy_ends(to, from, bytes, 32);
        else
            copy_ends(to, from, bytes, 64);
    } else if (bytes >= 8) {
        copy_ends(to, from, bytes, 8);
    } else if (bytes >= 4) {
        copy_ends(to, from, bytes, 4);
    } else if (bytes >= 2) {
        copy_ends(to, from, bytes, 2);
    } else if (bytes) {
        *to = *from;
    }
}

/* How far ahead to prefetch x and y. */
typedef struct copy_lead {
    int64_t x, y;
} copy_lead;

/* For at least a line. */
MEG_INLINE void copy_many(char *to, const char *from, int64_t bytes, copy_lead lead) {
    const int64_t last = bytes - COPY_LINE;
    __builtin_prefetch(from + lead.x);
    __builtin_prefetch(to + lead.y);
    copy_exactly(to, from, COPY_LINE);
    for (int64_t i = COPY_LINE - (int64_t)((uintptr_t)to % COPY_LINE); i < last; i += COPY_LINE) {
        __builtin_prefetch(from + i + lead.x);
        __builtin_prefetch(to + i + lead.y);
        copy_exactly(to + i, from + i, COPY_LINE);
    }
    __builtin_prefetch(from + bytes - 1 + lead.x);
    __builtin_prefetch(to + bytes - 1 + lead.y);
    copy_exactly(to + last, from + last, COPY_LINE);
}

MEG_INLINE void stream_line(char *to, const char *from, int64_t ahead) {
    __builtin_prefetch(from + ahead);
    for (int v = 0; v < COPY_LINE; v += VECTOR_BYTES)
        vf_stream((float *)(to + v), vf_load((const float *)(from + v)));
}

/* For at least a line. No line gets both kinds of store, which would be slower than either. */
MEG_INLINE void stream_lines(char *to, const char *from, int64_t bytes, copy_lead lead) {
    int64_t i = (int64_t)(-(uintptr_t)to % COPY_LINE);
    if (i) __builtin_prefetch(to + lead.y);
    copy_few(to, from, i);
    for (; i + COPY_LINE <= bytes; i += COPY_LINE)
        stream_line(to + i, from + i, lead.x);
    if (i < bytes) __builtin_prefetch(to + i + lead.y);
    copy_few(to + i, from + i, bytes - i);
}

/* How an item is moved. A positive value is its exact size. */
enum { AS_FEW = 0, AS_LINES = -1, AS_STREAM = -2 };

/* A copy of meg_runs for x and y, which the compiler knows that no store changes. */
typedef struct copy_runs {
    const char *x;
    char *y;
    int64_t size, rows, length, x_pitch, y_pitch, x_step, y_step;
} copy_runs;

/* A contiguous run is one item. */
MEG_INLINE copy_runs copy_runs_of(const meg_runs *r, int64_t size) {
    if (r->step[0] == size && r->step[1] == size)
        return (copy_runs){r->data[0], r->data[1], size * r->length, 1,          r->rows,
                           0,          0,          r->pitch[0],      r->pitch[1]};
    return (copy_runs){r->data[0],  r->data[1],  size,       r->rows,   r->length,
                       r->pitch[0], r->pitch[1], r->step[0], r->step[1]};
}

MEG_INLINE void move_items(int how, copy_runs r) {
    /* Short items prefetch a later item, and long ones their own continuation. */
    const int64_t items = COPY_AHEAD >> (63 - __builtin_clzll((uint64_t)r.size));
    const copy_lead lead = {items ? items * r.x_step : COPY_AHEAD,
                            items ? items * r.y_step : COPY_AHEAD};
    for (int64_t row = 0; row < r.rows; row++) {
        const char *x = r.x + row * r.x_pitch;
        char *y = r.y + row * r.y_pitch;
        int64_t left = r.length;
        for (; how > 0 && left >= 4; left -= 4, x += 4 * r.x_step, y += 4 * r.y_step)
            for (int i = 0; i < 4; i++)
                copy_exactly(y + i * r.y_step, x + i * r.x_step, how);
        for (; left > 0; left--, x += r.x_step, y += r.y_step) {
            if (how == AS_STREAM)
                stream_lines(y, x, r.size, lead);
            else if (how == AS_LINES)
                copy_many(y, x, r.size, lead);
            else if (how == AS_FEW)
                copy_few(y, x, r.size);
            else
                copy_exactly(y, x, how);
        }
    }
}

static void copy_move(const meg_runs *runs, int64_t size) {
    const copy_runs r = copy_runs_of(runs, size);
    if (r.size >= COPY_LINE)
        move_items(AS_LINES, r);
    else if (r.size == 1)
        move_items(1, r);
    else if (r.size == 2)
        move_items(2, r);
    else if (r.size == 4)
        move_items(4, r);
    else if (r.size == 8)
        move_items(8, r);
    else
        move_items(AS_FEW, r);
}

static void copy_stream(const meg_runs *runs, int64_t size) {
    const copy_runs r = copy_runs_of(runs, size);
    if (r.size < 2 * COPY_LINE)
        copy_move(runs, size);
    else
        move_items(AS_STREAM, r);
}

static void copy_fence(void) { vf_stream_fence(); }

/* ---- Fills ---- */

/* An item is aligned only as its elements are. */
MEG_INLINE uint64_t load_item(size_t size, const char *x) {
    uint64_t word = 0;
    memcpy(&word, x, size);
    return word;
}

/* For an item of 1, 2, 4 or 8 bytes, and at least a piece of them. */
MEG_INLINE void fill_with_words(char *y, const char *x, int64_t size, int64_t bytes) {
    const uint64_t word = size == 1   ? load_item(1, x) * 0x0101010101010101
                          : size == 2 ? load_item(2, x) * 0x0001000100010001
                          : size == 4 ? load_item(4, x) * 0x100000001
                                      : load_item(8, x);
    const vf32 v = (vf32)(word + (vu64){0});
    if (bytes < VECTOR_BYTES) {
        for (int64_t i = 0; i < bytes; i += COPY_PIECE)
            memcpy(y + meg_min(i, bytes - COPY_PIECE), &v, COPY_PIECE);
        return;
    }
    for (int64_t i = 0; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES) {
        __builtin_prefetch(y + i + COPY_AHEAD);
        vf_store((float *)(y + i), v);
    }
    __builtin_prefetch(y + bytes + COPY_AHEAD);
    vf_store((float *)(y + bytes - VECTOR_BYTES), v);
}

/* Copies the start of y onwards, doubling it until it is long enough to copy at full speed. */
MEG_INLINE void fill_by_doubling(char *y, const char *x, int64_t size, int64_t bytes) {
    for (int64_t done = 0, part = size; done < bytes;) {
        const char *from = done ? y : x;
        const int64_t now = meg_min(part, bytes - done);
        if (now < COPY_LINE)
            copy_few(y + done, from, now);
        else
            copy_many(y + done, from, now, (copy_lead){0, COPY_AHEAD});
        done += now;
        if (done <= COPY_AHEAD) part = done;
    }
}

static void copy_fill(const meg_runs *runs, int64_t size) {
    const int64_t bytes = runs->length * size;
    const bool words = meg_fills_words(size) && bytes >= COPY_PIECE;
    for (int64_t row = 0; row < runs->rows; row++) {
        const char *x = runs->data[0] + row * runs->pitch[0];
        char *y = runs->data[1] + row * runs->pitch[1];
        if (words)
            fill_with_words(y, x, size, bytes);
        else
            fill_by_doubling(y, x, size, bytes);
    }
}

static void copy_stream_and_fill(meg_copy_pair p) {
    const vf32 words = (vf32)(p.word + (vu64){0});
    for (; p.turns > 0; p.turns--) {
        for (int i = 0; i < p.copied_lines; i++, p.x += COPY_LINE, p.y += COPY_LINE)
            stream_line(p.y, p.x, COPY_AHEAD);
        for (int i = 0; i < p.filled_lines; i++, p.filled += COPY_LINE) {
            __builtin_prefetch(p.filled + COPY_AHEAD);
            for (int v = 0; v < COPY_LINE; v += VECTOR_BYTES)
                vf_store((float *)(p.filled + v), words);
        }
    }
    vf_stream_fence();
}

/* ---- Shuffles ---- */

MEG_INLINE void shuffle_piece(int windows, const meg_shuffle_window *window, const char *x,
                              char *y) {
    vbytes piece = {0};
    for (int i = 0; i < windows; i++)
        piece |= vb_look_up(vb_load(x + window[i].offset), vb_load(window[i].index));
    vb_store(y, piece);
}

MEG_INLINE void shuffle_periods(int windows, const meg_shuffle_table *table, const char *x, char *y,
                                int64_t periods) {
    enum { IN_LINE = COPY_LINE / COPY_PIECE };
    const int64_t pieces = table->pieces, advance = table->advance;
    const int64_t lead = advance < 0 ? -COPY_AHEAD : COPY_AHEAD;
    for (; periods > 0; periods--, x += advance) {
        const meg_shuffle_window *window = table->window;
        int64_t left = pieces;
        for (; left >= IN_LINE; left -= IN_LINE) {
            __builtin_prefetch(x + window->offset + lead);
            __builtin_prefetch(y + COPY_AHEAD);
            for (int i = 0; i < IN_LINE; i++, window += windows, y += COPY_PIECE)
                shuffle_piece(windows, window, x, y);
        }
        if (left) __builtin_prefetch(y + COPY_AHEAD);
        for (; left > 0; left--, window += windows, y += COPY_PIECE)
            shuffle_piece(windows, window, x, y);
    }
}

static void copy_shuffle(const meg_shuffle_table *table, const char *x, char *y, int64_t periods) {
    if (table->windows == 1)
        shuffle_periods(1, table, x, y, periods);
    else if (table->windows == 2)
        shuffle_periods(2, table, x, y, periods);
    else if (table->windows == 3)
        shuffle_periods(3, table, x, y, periods);
    else
        shuffle_periods(table->windows, table, x, y, periods);
}

/* ---- Transposes ---- */

/* A square of one piece to a side. Zipping its two halves once for each bit of an index transposes
 * it. */
MEG_INLINE void transpose_square(int size, const char *x, int64_t stride, char *y, int64_t pitch) {
    const int side = COPY_PIECE / size;
    vbytes v[COPY_PIECE], zipped[COPY_PIECE];
    for (int i = 0; i < side; i++)
        v[i] = vb_load(x + i * stride);
    UNROLLED
    for (int bit = 1; bit < side; bit *= 2) {
        UNROLLED
        for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = vb_zip(size, false, v[i], v[i + side / 2]);
            zipped[2 * i + 1] = vb_zip(size, true, v[i], v[i + side / 2]);
        }
        for (int i = 0; i < side; i++)
            v[i] = zipped[i];
    }
    for (int i = 0; i < side; i++)
        vb_store(y + i * pitch, v[i]);
}

MEG_INLINE void transpose_patch(int size, meg_copy_patch p, char *y, int64_t pitch) {
    const int side = COPY_PIECE / size;
    for (int64_t lines = 0; lines < p.lines; lines += side) {
        const int64_t l = meg_min(lines, p.lines - side);
        for (int64_t items = 0; items < p.items; items += side) {
            const int64_t i = meg_min(items, p.items - side);
            const char *x = p.data + l * p.stride + i * size;
            if (items * size % COPY_LINE == 0)
                for (int k = 0; k < side; k++)
                    __builtin_prefetch(x + k * p.stride + p.ahead, 0, 2);
            transpose_square(size, x, p.stride, y + i * pitch + l * size, pitch);
        }
    }
}

static void copy_transpose(const meg_copy_patch *patch, int size, char *y, int64_t pitch) {
    if (size == 1)
        transpose_patch(1, *patch, y, pitch);
    else if (size == 2)
        transpose_patch(2, *patch, y, pitch);
    else if (size == 4)
        transpose_patch(4, *patch, y, pitch);
    else
        transpose_patch(8, *patch, y, pitch);
}

static const meg_copy_kernels copy_kernels = {copy_move,     copy_stream,          copy_fence,
                                              copy_fill,     copy_stream_and_fill, copy_shuffle,
                                              copy_transpose};

#endif
