/* Copies whose innermost dimensions are too short to fill a vector: tiles and repeats of a few
 * elements, reversals, and moves between planar and interleaved channels.
 *
 * Those dimensions make a block that is dense in y, and the next one out lines blocks up in a row.
 * A few blocks make a period of whole 16-byte pieces, in which every byte has a fixed source. A
 * table of shuffles is worked out once for the call, after which a window costs a load and a
 * shuffle, whatever the element's size. */
#include "cpu/copy.h"

#include <inttypes.h>

/* Slots of the plan. */
enum { ROW, BLOCKS, WINDOWS };

/* The dimensions from `row` on, with `blocks` steps along that one. */
typedef struct period {
    const meg_grid *grid;
    int size, row;
    int64_t blocks;
} period;

static int64_t bytes_in(period p) { return p.blocks * p.grid->operand[1].stride[p.row] * p.size; }

/* The bytes of x that a period reads, as distances from its point: `low` up to `high`. */
typedef struct bounds {
    int64_t low, high;
} bounds;

static bounds bounds_of(period p) {
    bounds b = {0, p.size};
    for (int d = p.row; d < p.grid->rank; d++) {
        const int64_t steps = (d == p.row ? p.blocks : p.grid->extent[d]) - 1;
        const int64_t reach = steps * p.grid->operand[0].stride[d] * p.size;
        *(reach < 0 ? &b.low : &b.high) += reach;
    }
    return b;
}

/* Goes through a row's elements in y's order. */
typedef struct cursor {
    int64_t index[MEG_MAX_GRID_RANK];
    int64_t offset; /* in x, in elements */
} cursor;

/* Returns the distance in bytes to the next element's source. */
static int64_t next_source(period p, cursor *c) {
    const int64_t source = c->offset * p.size, *stride = p.grid->operand[0].stride;
    int d = p.grid->rank - 1;
    for (; d > p.row && ++c->index[d] == p.grid->extent[d]; d--) {
        c->offset -= (c->index[d] - 1) * stride[d];
        c->index[d] = 0;
    }
    c->offset += stride[d];
    return source;
}

/* Covers the next piece's sources with windows that end by `high`, lowest first, and returns how
 * many that takes. They go to `window` unless it is NULL. */
static int cover_piece(period p, int64_t high, cursor *c, meg_shuffle_window *window) {
    int64_t source[COPY_PIECE];
    int count = 0;
    for (int byte = 0; byte < COPY_PIECE; byte += p.size)
        source[count++] = next_source(p, c);
    int windows = 0;
    for (int left = count; left > 0; windows++) {
        int64_t start = high - COPY_PIECE;
        for (int i = 0; i < count; i++)
            start = meg_min(start, source[i]);
        if (window) window[windows].offset = start;
        for (int i = 0; i < count; i++) {
            if (source[i] >= start + COPY_PIECE) continue;
            for (int byte = 0; window && byte < p.size; byte++)
                window[windows].index[i * p.size + byte] = (uint8_t)(source[i] - start + byte);
            source[i] = INT64_MAX;
            left--;
        }
    }
    return windows;
}

/* ---- Planning ---- */

/* Whether x has no gaps over the dimensions from `first` on, so that a window between two of their
 * elements stays inside it. */
static bool is_packed(const meg_grid *grid, int first) {
    const int64_t *stride = grid->operand[0].stride;
    int64_t packed = 1, span = 1;
    for (int pass = first; pass < grid->rank; pass++)
        for (int d = first; d < grid->rank; d++)
            if (imaxabs(stride[d]) == packed) packed *= grid->extent[d];
    for (int d = first; d < grid->rank; d++)
        span += imaxabs(stride[d]) * (grid->extent[d] - 1);
    return span == packed;
}

/* Sets `blocks`, or returns false if the row is too short to hold two periods. */
static bool find_blocks(period *p) {
    for (p->blocks = 1; 2 * p->blocks <= p->grid->extent[p->row]; p->blocks *= 2) {
        const bounds b = bounds_of(*p);
        if (bytes_in(*p) % COPY_PIECE || b.high - b.low < COPY_PIECE) continue;
        while (bytes_in(*p) < COPY_SHORT_PERIOD && 8 * p->blocks <= p->grid->extent[p->row])
            p->blocks *= 2;
        return true;
    }
    return false;
}

/* Takes the outermost row that will do. */
static bool find_period(period *p) {
    const meg_grid *grid = p->grid;
    const int64_t *stride = grid->operand[1].stride;
    int row = grid->rank - 1;
    if (stride[row] != 1) return false;
    while (row > 0 && stride[row - 1] == stride[row] * grid->extent[row] &&
           stride[row - 1] * p->size <= COPY_LARGEST_BLOCK)
        row--;
    for (p->row = row; p->row < grid->rank; p->row++)
        if (grid->operand[0].stride[p->row] != 0 && find_blocks(p))
            return is_packed(grid, p->row) || is_packed(grid, 0);
    return false;
}

/* The most that any piece needs, or 0 if the table cannot hold them. */
static int count_windows(period p) {
    const int64_t pieces = bytes_in(p) / COPY_PIECE, high = bounds_of(p).high;
    cursor c = {0};
    int windows = 0;
    for (int piece = 0; piece < pieces; piece++) {
        windows = (int)meg_max(windows, cover_piece(p, high, &c, NULL));
        if (windows * pieces > COPY_TABLE_WINDOWS) return 0;
    }
    return windows;
}

static meg_fit plan(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_grid *grid = &problem->grid;
    if (meg_output_bytes(grid) < COPY_FEWEST_PERIODS * COPY_PIECE) return MEG_FIT_NONE;
    period p = {grid, meg_size_of(grid->operand[0].dtype), 0, 1};
    const int last = grid->rank - 1;
    if ((grid->operand[0].stride[last] == 1 && grid->extent[last] * p.size >= COPY_LONG_RUN) ||
        !find_period(&p) || meg_output_bytes(grid) < COPY_FEWEST_PERIODS * bytes_in(p))
        return MEG_FIT_NONE;
    const int windows = count_windows(p);
    if (windows == 0) return MEG_FIT_NONE;
    plan->param[ROW] = p.row;
    plan->param[BLOCKS] = p.blocks;
    plan->param[WINDOWS] = windows;
    plan->variant = 2 * (int)meg_min(windows, 4) + (meg_copy_tasks(handle, grid) > 1);
    /* With a window for each element, plain loads do as well; far apart blocks want patches. */
    const bool apart = imaxabs(grid->operand[0].stride[p.row]) * p.size >
                       meg_max(COPY_LINE, bytes_in(p) / p.blocks);
    return !apart && windows * p.size < COPY_PIECE && windows <= COPY_MOST_WINDOWS ? MEG_FIT_BEST
                                                                                   : MEG_FIT_ABLE;
}

/* ---- Running ---- */

typedef struct job {
    const meg_copy_kernels *kernels;
    period period;
    meg_shuffle_table table;
} job;

static void fill_table(period p, int windows, meg_shuffle_table *table) {
    const bounds b = bounds_of(p);
    table->pieces = (int)(bytes_in(p) / COPY_PIECE);
    table->windows = windows;
    table->advance = p.blocks * p.grid->operand[0].stride[p.row] * p.size;
    /* A window that a piece does not need gives zeros. */
    for (int i = 0; i < table->pieces * windows; i++) {
        table->window[i].offset = b.low;
        memset(table->window[i].index, 255, COPY_PIECE);
    }
    cursor c = {0};
    for (int piece = 0; piece < table->pieces; piece++)
        cover_piece(p, b.high, &c, table->window + piece * windows);
}

/* For an end of a task's stretch that is shorter than a period. */
static void copy_blocks(period p, const char *x, char *y) {
    cursor c = {0};
    for (int64_t i = 0; i < bytes_in(p); i += p.size)
        memcpy(y + i, x + next_source(p, &c), (size_t)p.size);
}

static void visit(const void *context, const meg_runs *runs) {
    const job *j = context;
    const period p = j->period;
    const int64_t periods = runs->length / p.blocks, last = runs->length - p.blocks;
    for (int64_t row = 0; row < runs->rows; row++) {
        const char *x = runs->data[0] + row * runs->pitch[0];
        char *y = runs->data[1] + row * runs->pitch[1];
        if (periods == 0) {
            copy_blocks((period){p.grid, p.size, p.row, runs->length}, x, y);
            continue;
        }
        j->kernels->shuffle(&j->table, x, y, periods);
        /* The last period overlaps the one before. */
        if (periods * p.blocks < runs->length)
            j->kernels->shuffle(&j->table, x + last * runs->step[0], y + last * runs->step[1], 1);
    }
}

static meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace) {
    const meg_grid *grid = &problem->grid;
    job j;
    j.kernels = meg_cpu_kernels_of(handle)->copy;
    j.period = (period){grid, meg_size_of(grid->operand[0].dtype), (int)plan->param[ROW],
                        plan->param[BLOCKS]};
    fill_table(j.period, (int)plan->param[WINDOWS], &j.table);
    meg_walk(handle, grid, j.period.row + 1, meg_copy_tasks(handle, grid), visit, &j);
    return MEG_OK;
}

const meg_tier meg_cpu_copy_shuffle = {"shuffle", plan, run};
