/* Reduce's traffic with tensors of any dtype and strides: staging terms, and storing outputs. */
#include "cpu/reduce.h"

#include "math/reduce.h"

enum { COPIED_RUN = 16 };

static void convert(meg_dtype from, const char *x, meg_dtype to, char *y, int64_t count) {
    const int x_size = meg_size_of(from), y_size = meg_size_of(to);
    if (from == to) {
        memcpy(y, x, (size_t)(count * x_size));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        meg_store_bits(
            y_size, y + i * y_size,
            meg_cast_bits(meg_plain(from), meg_plain(to), meg_load_bits(x_size, x + i * x_size)));
}

void meg_reduce_offsets(const meg_grid *grid, int rank, int operand, meg_range points,
                        int64_t *offsets) {
    const int64_t *stride = grid->operand[operand].stride, *extent = grid->extent;
    const int last = rank - 1;
    int64_t index[MEG_MAX_GRID_RANK], offset = 0;
    for (int d = last; d >= 0; d--) {
        const int64_t outer = points.first < extent[d] ? 0 : points.first / extent[d];
        index[d] = points.first - outer * extent[d];
        offset += index[d] * stride[d];
        points.first = outer;
    }
    for (const int64_t *end = offsets + points.count, step = stride[last]; offsets < end;) {
        const int64_t run = meg_min(end - offsets, extent[last] - index[last]);
        for (int64_t i = 0; i < run; i++)
            *offsets++ = offset + i * step;
        offset -= index[last] * step;
        index[last] = 0;
        for (int d = last - 1; d >= 0; d--) {
            offset += stride[d];
            if (++index[d] < extent[d]) break;
            offset -= extent[d] * stride[d];
            index[d] = 0;
        }
    }
}

/* Some points of a grid, as one side of a matrix. */
typedef struct side {
    const meg_grid *grid;
    int operand;
    meg_range points;
} side;

static void list_offsets(side s, int64_t *offsets) {
    meg_reduce_offsets(s.grid, s.grid->rank, s.operand, s.points, offsets);
}

MEG_INLINE void gather(int size, const char *x, const int64_t *origin, int64_t rows,
                       const int64_t *offset, int64_t columns, char *to) {
    for (int64_t row = 0; row < rows; row++) {
        const char *from = x + origin[row] * size;
        for (int64_t i = 0; i < columns; i++, to += size)
            memcpy(to, from + offset[i] * size, (size_t)size);
    }
}

static void stage_elements(const meg_reduce_task *task, const int64_t *origin, int64_t rows,
                           side columns) {
    const meg_reduction *r = task->r;
    meg_reduce_scratch *scratch = task->scratch;
    char *to = r->dtype == r->accumulator ? scratch->staged : scratch->spare;
    const int64_t count = columns.points.count;
    list_offsets(columns, scratch->offset);
    if (r->size == 1) gather(1, r->x, origin, rows, scratch->offset, count, to);
    if (r->size == 2) gather(2, r->x, origin, rows, scratch->offset, count, to);
    if (r->size == 4) gather(4, r->x, origin, rows, scratch->offset, count, to);
    if (r->size == 8) gather(8, r->x, origin, rows, scratch->offset, count, to);
    if (to != scratch->staged) convert(r->dtype, to, r->accumulator, scratch->staged, rows * count);
}

static void stage_runs(const meg_reduce_task *task, const int64_t *origin, int64_t rows,
                       side columns) {
    const meg_reduction *r = task->r;
    const int64_t size = task->r->pass[0].size, count = columns.points.count;
    const int64_t extent = columns.grid->extent[columns.grid->rank - 1];
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t point = columns.points.first + done;
        const int64_t offset = meg_grid_offset(columns.grid, columns.operand, point);
        run = meg_min(count - done, extent - point % extent);
        for (int64_t row = 0; row < rows; row++)
            convert(r->dtype, r->x + (origin[row] + offset) * r->size, r->accumulator,
                    task->scratch->staged + (row * count + done) * size, run);
    }
}

static void stage_matrix(const meg_reduce_task *task, side rows, side columns) {
    const meg_reduction *r = task->r;
    const int last = columns.grid->rank - 1;
    const int64_t extent = columns.grid->extent[last], count = columns.points.count;
    const bool adjacent = columns.grid->operand[columns.operand].stride[last] == 1;
    if (adjacent && last == 0 && rows.grid->rank == 1 &&
        rows.grid->operand[rows.operand].stride[0] == count) {
        const int64_t first = rows.points.first * count + columns.points.first;
        convert(r->dtype, r->x + first * r->size, r->accumulator, task->scratch->staged,
                rows.points.count * count);
        return;
    }
    int64_t *origin = task->scratch->rows;
    list_offsets(rows, origin);
    (adjacent && extent >= COPIED_RUN ? stage_runs : stage_elements)(task, origin,
                                                                     rows.points.count, columns);
}

#define DEFINE_SUBTRACT_MAX(name, type)                                                            \
    static void name(type *restrict x, const type *restrict max, bool across, int64_t rows,        \
                     int64_t columns) {                                                            \
        for (int64_t row = 0; row < rows; row++)                                                   \
            for (int64_t i = 0; i < columns; i++)                                                  \
                x[row * columns + i] -= across ? max[i] : max[row];                                \
    }
DEFINE_SUBTRACT_MAX(subtract_max_f32, float)
DEFINE_SUBTRACT_MAX(subtract_max_f64, double)

static const char *weigh(const meg_reduce_task *task, int64_t rows, int64_t columns) {
    const meg_reduction *r = task->r;
    meg_reduce_scratch *scratch = task->scratch;
    if (r->accumulator == MEG_DTYPE_F32) {
        float *d = (float *)scratch->staged;
        subtract_max_f32(d, (const float *)task->max, r->across, rows, columns);
        r->kernels->weigh(d, rows * columns, (uint64_t *)scratch->spare);
        return scratch->spare;
    }
    double *d = (double *)scratch->staged;
    subtract_max_f64(d, (const double *)task->max, r->across, rows, columns);
    for (int64_t i = 0; i < rows * columns; i++)
        d[i] = exp(d[i]);
    return scratch->staged;
}

const char *meg_reduce_stage(const meg_reduce_task *task, meg_range terms) {
    const meg_reduction *r = task->r;
    const side kept = {&r->kept, MEG_REDUCE_X, task->tile}, over = {&r->over, 0, terms};
    const side rows = r->across ? over : kept, columns = r->across ? kept : over;
    stage_matrix(task, rows, columns);
    return task->pass->weighs ? weigh(task, rows.points.count, columns.points.count)
                              : task->scratch->staged;
}

void meg_reduce_store(const meg_reduce_task *task, const char *line) {
    const meg_reduction *r = task->r;
    const meg_grid_operand *y = &r->kept.operand[MEG_REDUCE_Y];
    const int size = meg_size_of(y->dtype);
    char *to = r->dense_output ? (char *)y->data + task->tile.first * size : task->scratch->spare;
    if (r->mode == MEG_REDUCE_MEAN && meg_kind_of(r->dtype) != MEG_KIND_FLOAT)
        for (int64_t i = 0; i < task->tile.count; i++)
            meg_store_bits(size, to + i * size,
                           meg_reduce_finish(r->mode, r->accumulator, y->dtype,
                                             meg_load_bits(8, line + i * 8), r->over.count));
    else if (line != to)
 convert(r->accumulator, line, y->dtype, to, task->tile.count);
    if (r->dense_output) return;
    int64_t *offset = task->scratch->offset;
    list_offsets((side){&r->kept, MEG_REDUCE_Y, task->tile}, offset);
    for (int64_t i = 0; i < task->tile.count; i++)
        meg_store_bits(size, (char *)y->data + offset[i] * size,
                       meg_load_bits(size, to + i * size));
}
