/* Cuts rows into chunks, and picks the way to move each between its tensor and a buffer. */
#include "cpu/chunk.h"

#include "math/cast.h"

/* Lines that are a multiple of this apart share their cache sets, so a prefetched chunk would evict
 * itself. */
enum { ALIASING_BYTES = 32768 };

/* A 16-bit matrix that vectors cannot take as it is goes through an f32 one of this size. */
enum { PIVOT_FLOATS = 1024, PIVOT_LINES = 64 };

static int64_t size_of(meg_dtype dtype) { return dtype == MEG_DTYPE_F32 ? 4 : meg_size_of(dtype); }

static char *address(const meg_span *span, int64_t line, int64_t item) {
    return span->data + (line * span->stride + item * span->step) * size_of(span->dtype);
}

/* Joins the lines into one where both sides are dense, which spares short lines their tails. */
static void copy(const meg_move_kernels *kernels, meg_span span, float *buffer, int64_t pitch,
                 bool write) {
    if (span.step == 1 && span.stride == span.items && pitch == span.items) {
        span.items *= span.lines;
        span.lines = 1;
    }
    kernels->copy[write](&span, buffer, pitch);
}

static void transpose(const meg_move_kernels *kernels, const meg_span *span, float *buffer,
                      int64_t pitch, bool write) {
    const bool fits = span->lines >= 4 && span->items >= kernels->lanes;
    (fits ? kernels->transpose : kernels->copy)[write](span, buffer, pitch);
}

static void transpose_halves(const meg_move_kernels *kernels, const meg_span *span, float *buffer,
                             int64_t pitch, bool write) {
    _Alignas(64) float pivot[PIVOT_FLOATS];
    for (int64_t line = 0; line < span->lines; line += PIVOT_LINES) {
        const int64_t lines = meg_min(PIVOT_LINES, span->lines - line);
        const int64_t most = PIVOT_FLOATS / lines & -MEG_CHUNK_LINE;
        for (int64_t item = 0; item < span->items; item += most) {
            const int64_t items = meg_min(most, span->items - item);
            const meg_span halves = {
                address(span, line, item), span->dtype, items, span->step, lines, 1};
            const meg_span floats = {(char *)pivot, MEG_DTYPE_F32, lines, 1, items, lines};
            if (!write) copy(kernels, halves, pivot, lines, write);
            transpose(kernels, &floats, buffer + line * pitch + item, pitch, write);
            if (write) copy(kernels, halves, pivot, lines, write);
        }
    }
}

/* For dense lines that are shorter than a vector. */
static void copy_short_halves(const meg_move_kernels *kernels, const meg_span *span, float *buffer,
                              int64_t pitch, bool write) {
    _Alignas(64) float pivot[PIVOT_FLOATS];
    const int64_t items = span->items;
    for (int64_t line = 0; line < span->lines; line += PIVOT_LINES) {
        const int64_t lines = meg_min(PIVOT_LINES, span->lines - line);
        const meg_span halves = {address(span, line, 0), span->dtype, lines, items, items, 1};
        const meg_span floats = {(char *)pivot, MEG_DTYPE_F32, lines, items, items, 1};
        if (!write) copy(kernels, halves, pivot, items, write);
        copy(kernels, floats, buffer + line * pitch, pitch, write);
        if (write) copy(kernels, halves, pivot, items, write);
    }
}

static void move(const meg_move_kernels *kernels, const meg_span *span, float *buffer,
                 int64_t pitch, bool write) {
    if (span->dtype != MEG_DTYPE_F32 && span->step == 1 && span->stride == span->items &&
        span->items < kernels->lanes)
        copy_short_halves(kernels, span, buffer, pitch, write);
    else if (span->step == 1 || span->stride != 1 || span->lines == 1)
        copy(kernels, *span, buffer, pitch, write);
    else if (span->dtype == MEG_DTYPE_F32)
        transpose(kernels, span, buffer, pitch, write);
    else
        transpose_halves(kernels, span, buffer, pitch, write);
}

/* For the dtypes that vectors do not load. */
static void convert(meg_format format, const meg_span *span, float *buffer, int64_t pitch,
                    bool write) {
    const int size = meg_size_of(format.dtype);
    for (int64_t line = 0; line < span->lines; line++, buffer += pitch) {
        char *element = address(span, line, 0);
        for (int64_t i = 0; i < span->items; i++, element += span->step * size) {
            if (write)
                meg_store_bits(size, element, meg_encode(format, buffer[i]));
            else
                buffer[i] = (float)meg_decode(format, meg_load_bits(size, element));
        }
    }
}

/* How many of `most` rows from `row` on are evenly spaced, being on one last batch dimension. */
static int64_t run_of(const meg_rows *rows, int64_t row, int64_t most) {
    const int64_t extent = rows->extent[rows->rank - 1];
    return rows->rank == 1 ? most : meg_min(most, extent - row % extent);
}

/* The chunk's first run of rows, with the items along the vectors. */
MEG_INLINE meg_span span_of(const meg_chunking *chunking, int operand, const meg_chunk *chunk) {
    const meg_rows *rows = chunking->rows;
    const meg_operand *o = &rows->operand[operand];
    const int64_t offset = meg_row_offset(rows, operand, chunk->row) + chunk->start * o->step;
    const int64_t run = run_of(rows, chunk->row, chunk->rows), stride = o->stride[rows->rank - 1];
    char *data = (char *)o->data + offset * size_of(o->dtype);
    return chunking->across ? (meg_span){data, o->dtype, chunk->length, o->step, run, stride}
                            : (meg_span){data, o->dtype, run, stride, chunk->length, o->step};
}

static void move_chunk(const meg_chunking *chunking, int operand, meg_chunk chunk,
                       const meg_view *view, bool write) {
    for (float *buffer = view->data; chunk.rows > 0;) {
        const meg_span span = span_of(chunking, operand, &chunk);
        const int64_t run = chunking->across ? span.items : span.lines;
        if (span.dtype == MEG_DTYPE_F64 || meg_kind_of(span.dtype) == MEG_KIND_QUANTISED)
            convert(*chunking->format[operand > 0], &span, buffer, view->pitch, write);
        else
            move(chunking->move, &span, buffer, view->pitch, write);
        buffer += chunking->across ? run : run * view->pitch;
        chunk.row += run;
        chunk.rows -= run;
    }
}

/* Vectors across rows are filled from several runs, however short those are. */
static meg_chunk chunk_at(const meg_chunking *chunking, const meg_chunk *region, int64_t row,
                          int64_t start) {
    const int64_t rows = meg_min(chunking->height, region->row + region->rows - row);
    const int64_t length = meg_min(chunking->length, region->start + region->length - start);
    if (length <= 0) return (meg_chunk){0};
    return (meg_chunk){
        row, chunking->across && chunking->staged ? rows : run_of(chunking->rows, row, rows), start,
        length};
}

meg_chunk meg_chunk_first(const meg_chunking *chunking, const meg_chunk *region) {
    return chunk_at(chunking, region, region->row, region->start);
}

meg_chunk meg_chunk_next(const meg_chunking *chunking, const meg_chunk *region,
                         const meg_chunk *chunk) {
    if (chunk->row + chunk->rows < region->row + region->rows)
        return chunk_at(chunking, region, chunk->row + chunk->rows, chunk->start);
    return chunk_at(chunking, region, region->row, chunk->start + chunk->length);
}

MEG_INLINE void open_view(const meg_chunking *chunking, const meg_span *span,
                          const meg_chunk *chunk, float *buffer, meg_view *view) {
    view->data = chunking->staged ? buffer : (float *)span->data;
    view->pitch = chunking->staged ? meg_chunk_pitch(chunking->across ? chunk->rows : chunk->length)
                                   : span->stride;
    view->ahead.strips = 0;
    view->ahead.own_bytes = chunking->staged ? 0 : MEG_CHUNK_AHEAD * sizeof *buffer;
}

static void look_ahead(const meg_chunking *chunking, const meg_span *span, meg_view *view) {
    const int64_t size = size_of(span->dtype), lanes = chunking->move->lanes;
    view->ahead.data = span->data;
    if (!chunking->across && span->step == 1) {
        view->ahead.strips = span->lines;
        view->ahead.strip_bytes = span->stride * size;
        view->ahead.vector_bytes = lanes * size;
    } else if (chunking->across &&
               (span->stride == 1 || (span->step == 1 && span->stride * size % ALIASING_BYTES))) {
        view->ahead.strips = span->items / lanes;
        view->ahead.strip_bytes = lanes * span->step * size;
        view->ahead.vector_bytes = (span->stride == 1 ? lanes : span->stride) * size;
    }
}

void meg_chunk_read(const meg_chunking *chunking, int operand, const meg_chunk *chunk,
                    const meg_chunk *next, float *buffer, meg_view *view) {
    meg_span span = span_of(chunking, operand, chunk);
    open_view(chunking, &span, chunk, buffer, view);
    if (chunking->staged) {
        /* Garbage in the spare lanes could be subnormal, and slow. */
        if (chunking->across && (chunk->rows & (chunking->move->lanes - 1)))
            for (int64_t i = 0; i < chunk->length; i++)
                memset(buffer + i * view->pitch + (chunk->rows & -MEG_CHUNK_LINE), 0,
                       MEG_CHUNK_LINE * sizeof *buffer);
        move_chunk(chunking, operand, *chunk, view, false);
    }
    if (!chunking->staged) {
        if (span.lines == 1 || chunking->across) return;
        span.data = address(&span, 1, MEG_CHUNK_AHEAD);
        span.lines--;
    } else {
        if (next->rows == 0) return;
        span = span_of(chunking, operand, next);
    }
    look_ahead(chunking, &span, view);
}

void meg_chunk_output(const meg_chunking *chunking, const meg_chunk *chunk, float *buffer,
                      meg_view *view) {
    const meg_span span = span_of(chunking, chunking->rows->operands - 1, chunk);
    open_view(chunking, &span, chunk, buffer, view);
    if (chunking->staged) look_ahead(chunking, &span, view);
}

void meg_chunk_write(const meg_chunking *chunking, const meg_chunk *chunk, const meg_view *view) {
    if (chunking->staged) move_chunk(chunking, chunking->rows->operands - 1, *chunk, view, true);
}
