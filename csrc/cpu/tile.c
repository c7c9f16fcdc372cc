#include "cpu/tile.h"

#include "core/dtype.h"

/* A 16-bit matrix is transposed through an f32 one of this size. */
enum { PIVOT_FLOATS = 1024, PIVOT_LINES = 64 };

static char *address(const meg_span *span, int64_t line, int64_t item) {
    return span->data + (line * span->stride + item * span->step) * meg_size_of(span->dtype);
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
        const int64_t most = PIVOT_FLOATS / lines & -MEG_TILE_LINE;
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

static void move(const meg_move_kernels *kernels, const meg_span *span, float *buffer,
                 int64_t pitch, bool write) {
    if (span->step == 1 || span->stride != 1 || span->lines == 1)
        copy(kernels, *span, buffer, pitch, write);
    else if (span->dtype == MEG_DTYPE_F32)
        transpose(kernels, span, buffer, pitch, write);
    else
        transpose_halves(kernels, span, buffer, pitch, write);
}

/* How many of `most` rows from `row` on are evenly spaced, being on one last batch dimension. */
static int64_t run_of(const meg_rows *rows, int64_t row, int64_t most) {
    const int64_t extent = rows->extent[rows->rank - 1];
    return rows->rank == 1 ? most : meg_min(most, extent - row % extent);
}

/* The tile's first run of rows, with the items along the vectors. */
static meg_span span_of(const meg_tiling *tiling, int operand, const meg_tile *tile) {
    const meg_rows *rows = tiling->rows;
    const meg_operand *o = &rows->operand[operand];
    const int64_t offset = meg_row_offset(rows, operand, tile->row) + tile->start * o->step;
    const int64_t run = run_of(rows, tile->row, tile->rows), stride = o->stride[rows->rank - 1];
    char *data = (char *)o->data + offset * meg_size_of(o->dtype);
    return tiling->across ? (meg_span){data, o->dtype, tile->length, o->step, run, stride}
                          : (meg_span){data, o->dtype, run, stride, tile->length, o->step};
}

static void move_tile(const meg_tiling *tiling, int operand, meg_tile tile, const meg_view *view,
                      bool write) {
    for (float *buffer = view->data; tile.rows > 0;) {
        const meg_span span = span_of(tiling, operand, &tile);
        const int64_t run = tiling->across ? span.items : span.lines;
        move(tiling->move, &span, buffer, view->pitch, write);
        buffer += tiling->across ? run : run * view->pitch;
        tile.row += run;
        tile.rows -= run;
    }
}

/* Vectors across rows are filled from several runs, however short those are. */
static meg_tile tile_at(const meg_tiling *tiling, const meg_tile *region, int64_t row,
                        int64_t start) {
    const int64_t rows = meg_min(tiling->height, region->row + region->rows - row);
    const int64_t length = meg_min(tiling->length, region->start + region->length - start);
    if (length <= 0) return (meg_tile){0};
    return (meg_tile){row, tiling->across ? rows : run_of(tiling->rows, row, rows), start, length};
}

meg_tile meg_tile_first(const meg_tiling *tiling, const meg_tile *region) {
    return tile_at(tiling, region, region->row, region->start);
}

meg_tile meg_tile_next(const meg_tiling *tiling, const meg_tile *region, const meg_tile *tile) {
    if (tile->row + tile->rows < region->row + region->rows)
        return tile_at(tiling, region, tile->row + tile->rows, tile->start);
    return tile_at(tiling, region, region->row, tile->start + tile->length);
}

static void open_view(const meg_tiling *tiling, const meg_span *span, const meg_tile *tile,
                      float *buffer, meg_view *view) {
    const bool whole_strips = span->items == tile->rows &&
                              !(tile->rows & (tiling->move->lanes - 1)) &&
                              tile->length < tiling->rows->length;
    view->staged =
        span->dtype != MEG_DTYPE_F32 || span->step != 1 || (tiling->across && !whole_strips);
    view->data = view->staged ? buffer : (float *)span->data;
    view->pitch =
        view->staged ? meg_tile_pitch(tiling->across ? tile->rows : tile->length) : span->stride;
    view->ahead.strips = 0;
}

static void look_ahead(const meg_tiling *tiling, const meg_span *span, meg_view *view) {
    const int64_t size = meg_size_of(span->dtype), lanes = tiling->move->lanes;
    view->ahead.data = span->data;
    if (!tiling->across && span->step == 1) {
        view->ahead.strips = span->lines;
        view->ahead.strip_bytes = span->stride * size;
        view->ahead.vector_bytes = lanes * size;
    } else if (tiling->across && (span->step == 1 || span->stride == 1)) {
        view->ahead.strips = span->items / lanes;
        view->ahead.strip_bytes = lanes * span->step * size;
        view->ahead.vector_bytes = (span->stride == 1 ? lanes : span->stride) * size;
    }
}

void meg_tile_read(const meg_tiling *tiling, int operand, const meg_tile *tile,
                   const meg_tile *next, float *buffer, meg_view *view) {
    meg_span span = span_of(tiling, operand, tile);
    open_view(tiling, &span, tile, buffer, view);
    if (view->staged) {
        /* Garbage in the spare lanes could be subnormal, and slow. */
        if (tiling->across && tile->rows % MEG_TILE_LINE)
            for (int64_t i = 0; i < tile->length; i++)
                memset(buffer + i * view->pitch + (tile->rows & -MEG_TILE_LINE), 0,
                       MEG_TILE_LINE * sizeof *buffer);
        move_tile(tiling, operand, *tile, view, false);
    }
    if (!view->staged && !tiling->across) {
        if (span.lines == 1) return;
        span.data = address(&span, 1, MEG_TILE_AHEAD);
        span.lines--;
    } else {
        if (next->rows == 0) return;
        span = span_of(tiling, operand, next);
    }
    look_ahead(tiling, &span, view);
}

void meg_tile_output(const meg_tiling *tiling, const meg_tile *tile, float *buffer,
                     meg_view *view) {
    const meg_span span = span_of(tiling, tiling->rows->operands - 1, tile);
    open_view(tiling, &span, tile, buffer, view);
    if (view->staged) look_ahead(tiling, &span, view);
}

void meg_tile_write(const meg_tiling *tiling, const meg_tile *tile, const meg_view *view) {
    if (view->staged) move_tile(tiling, tiling->rows->operands - 1, *tile, view, true);
}
