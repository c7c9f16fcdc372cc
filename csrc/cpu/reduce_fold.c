/* Folds a tile's terms into one line, by calls of the kernels that each give whole subtrees. */
#include "cpu/reduce.h"

enum {
    WAYS = MEG_FOLD_WAYS,
    SHORT_LINES = MEG_REDUCE_SHORT_LINES,
    LEVELS = 22,     /* for 2^63 terms */
    PANEL_AHEAD = 16 /* in lines of x */
};

/* Lines that wait to be folded. Each line of a level stands for WAYS lines of the level below. */
typedef struct stack {
    const meg_reduce_task *task;
    int64_t items, pitch, capacity;
    int height;
    char *bottom; /* level 0 */
    int64_t lines[LEVELS];
} stack;

/* If the first line will be the result, it goes straight to the task's place. */
static void stack_begin(stack *s, const meg_reduce_task *task, int64_t items, bool one_line) {
    const int64_t bytes = meg_reduce_pitch(items * task->pass->size);
    s->task = task;
    s->items = items;
    s->pitch = bytes >> (task->pass->size == 8 ? 3 : 2);
    s->capacity = bytes <= MEG_REDUCE_SHORT_LINE_BYTES ? SHORT_LINES : WAYS;
    s->height = 1;
    s->bottom = one_line && task->place ? task->place : task->scratch->levels;
    s->lines[0] = 0;
}

static char *level_of(const stack *s, int level) {
    const meg_reduce_scratch *scratch = s->task->scratch;
    return level ? scratch->levels + level * scratch->level_bytes : s->bottom;
}

static char *next_line(const stack *s, int level) {
    return level_of(s, level) + s->lines[level] * s->pitch * s->task->pass->size;
}

/* Folds `lines` lines of `job.x`, `stride` apart, onto a level that has room for the results. */
static void fold_onto(stack *s, int level, const meg_fold *fold, meg_fold_lines job, int64_t lines,
                      int64_t stride) {
    int64_t origin[SHORT_LINES + 1], offset[WAYS];
    const int64_t groups = lines / WAYS;
    for (int k = 0; k < WAYS; k++)
        offset[k] = k * stride;
    for (int64_t g = 0; g * WAYS < lines; g++)
        origin[g] = g * WAYS * stride;
    job.offset = offset;
    job.items = s->items;
    job.pitch = s->pitch;
    for (int64_t g = 0; g * WAYS < lines; g += job.groups) {
        job.origin = origin + g;
        job.groups = g < groups ? groups : 1;
        job.lines = g < groups ? WAYS : lines % WAYS;
        job.out = next_line(s, level);
        fold->across(&job);
        s->lines[level] += job.groups;
    }
}

static void open_above(stack *s, int level) {
    if (level + 1 == s->height) s->lines[s->height++] = 0;
}

static void empty_level(stack *s, int level) {
    open_above(s, level);
    fold_onto(s, level + 1, s->task->pass->join, (meg_fold_lines){.x = level_of(s, level)},
              s->lines[level], s->pitch);
    s->lines[level] = 0;
}

static void carry(stack *s) {
    for (int level = 0; level < s->height; level++)
        if (s->lines[level] == s->capacity) empty_level(s, level);
}

static char *stack_result(stack *s) {
    int level = 0;
    for (; level + 1 < s->height || s->lines[level] > 1; level++)
        empty_level(s, level);
    return level_of(s, level);
}

/* A tile that reads x itself is part of one run of outputs or, across, several whole runs. */
meg_range meg_reduce_tile(const meg_reduction *r, meg_range outputs) {
    const meg_range most = meg_range_first(outputs, r->tile);
    if (!r->pass[0].direct) return most;
    const int64_t run = meg_first_run(&r->kept, most);
    const bool several = r->across && run < most.count && run == meg_last_extent(&r->kept);
    return meg_range_first(most, several ? most.count - most.count % run : run);
}

/* ---- Across the outputs ---- */

/* The tile in x: `runs` runs, each `items` elements from the first output to the last. */
typedef struct runs {
    int64_t runs, width, items, furthest;
} runs;

static runs find_runs(const meg_reduce_task *task) {
    const meg_grid *kept = &task->r->kept;
    int64_t *origin = task->scratch->origin;
    const int64_t width = meg_first_run(kept, task->tile), count = task->tile.count / width;
    if (count == 1)
        origin[0] = meg_grid_offset(kept, MEG_REDUCE_X, task->tile.first);
    else
        meg_reduce_offsets(kept, kept->rank - 1, MEG_REDUCE_X,
                           (meg_range){task->tile.first / width, count}, origin);
    int64_t furthest = origin[0];
    for (int64_t i = 1; i < count; i++)
        furthest = meg_max(furthest, origin[i]);
    return (runs){count, width, (width - 1) * task->r->step + 1, furthest};
}

/* Whether kernels stay in x, for terms at offsets up to `reach`. */
static bool stays_inside(const meg_reduce_task *task, const runs *tile, int64_t reach) {
    const int64_t lanes = task->pass->lanes;
    return tile->items >= lanes || tile->furthest + reach + lanes <= task->r->end;
}

/* Each of these folds the first terms onto the stack, and says how many: 0 if it cannot. */
static int64_t across_evenly(stack *s, const runs *tile, meg_range terms) {
    const meg_reduction *r = s->task->r;
    const int64_t stride = meg_last_stride(&r->over, 0), run = meg_first_run(&r->over, terms);
    int64_t lines =
        meg_min(run == terms.count ? run : run & -WAYS, (s->capacity - s->lines[0]) * WAYS);
    if (tile->runs > 1 || lines == 0) return 0;
    const int64_t first = meg_grid_offset(&r->over, 0, terms.first);
    while (lines && !stays_inside(s->task, tile, first + meg_max(0, (lines - 1) * stride)))
        lines = (lines - 1) & -WAYS;
    meg_fold_lines job = {.x = r->x + (tile->furthest + first) * r->size,
                          .ahead = r->ahead,
                          .flip = s->task->pass->flip};
    if (s->capacity == WAYS && lines == WAYS * WAYS && !job.ahead) {
        open_above(s, 0);
        job.all = next_line(s, 1);
        s->lines[1]++;
    }
    fold_onto(s, 0, s->task->pass->direct, job, lines, stride);
    if (job.all) s->lines[0] = 0;
    return lines;
}

static int64_t across_one_group(stack *s, const runs *tile, meg_range terms) {
    const meg_reduce_task *task = s->task;
    const meg_reduction *r = task->r;
    int64_t offset[WAYS], reach = INT64_MIN;
    terms = meg_range_first(terms, WAYS);
    meg_reduce_offsets(&r->over, r->over.rank, 0, terms, offset);
    for (int k = 0; k < terms.count; k++)
        reach = meg_max(reach, offset[k]);
    if (!stays_inside(task, tile, reach)) return 0;
    task->pass->direct->across(&(meg_fold_lines){
        r->x, task->scratch->origin, offset, tile->runs, terms.count, tile->items, r->ahead,
        task->pass->flip, next_line(s, 0), tile->width * r->step, NULL});
    s->lines[0]++;
    return terms.count;
}

static int64_t across_staged(stack *s, meg_range terms) {
    const meg_reduce_task *task = s->task;
    const int64_t fit = meg_max(MEG_REDUCE_STAGED / task->tile.count / WAYS, 1);
    terms = meg_range_first(terms, meg_min(fit, s->capacity - s->lines[0]) * WAYS);
    const meg_fold_lines job = {.x = meg_reduce_stage(task, terms), .flip = task->pass->flip};
    fold_onto(s, 0, task->pass->staged, job, terms.count, task->tile.count);
    return terms.count;
}

/* Drops the idle lanes between outputs. */
static char *close_up(const meg_reduce_task *task, const char *line, int64_t step) {
    char *to = task->place ? task->place : task->scratch->folded;
    if (task->pass->size == 4)
        task->r->kernels->pick((const uint32_t *)line, step, task->tile.count, (uint32_t *)to);
    else
        for (int64_t i = 0; i < task->tile.count; i++)
            memcpy(to + i * 8, line + i * step * 8, 8);
    return to;
}

static char *fold_across(const meg_reduce_task *task, meg_range terms) {
    const meg_reduction *r = task->r;
    runs tile = {0};
    bool direct = task->pass->direct;
    if (direct) tile = find_runs(task);
    /* Staged lines have no idle lanes, so they cannot be mixed with lines that do. */
    if (direct && r->step > 1) direct = stays_inside(task, &tile, r->reach);
    const int64_t step = direct ? r->step : 1;
    stack s;
    stack_begin(&s, task, (task->tile.count - 1) * step + 1, terms.count <= WAYS && step == 1);
    while (terms.count > 0) {
        int64_t done = direct ? across_evenly(&s, &tile, terms) : 0;
        if (!done && direct) done = across_one_group(&s, &tile, terms);
        if (!done) done = across_staged(&s, terms);
        terms = meg_range_after(terms, done);
        carry(&s);
    }
    char *line = stack_result(&s);
    return step > 1 ? close_up(task, line, step) : line;
}

/* ---- Along the terms ---- */

/* Dense rows that do not fill a vector are folded by halves, as one long row. */
static bool halves(const meg_fold_rows *job, int64_t lanes) {
    return job->length > 1 && job->length < meg_max(lanes, WAYS) &&
           (job->length & (job->length - 1)) == 0 && (job->rows == 1 || job->stride == job->length);
}

/* One call of a kernel, which writes to `line` if its results are final. Gives the next job. */
static meg_fold_rows fold_rows(const meg_fold *fold, meg_fold_rows job, int64_t lanes, char *line) {
    const bool halved = halves(&job, lanes);
    const int64_t padded = meg_fold_padded(job.length, lanes);
    job.twice = fold->can_twice && padded % (WAYS * WAYS) == 0;
    const int64_t length = halved      ? job.length / 2
                           : job.twice ? padded / (WAYS * WAYS)
                                       : padded / WAYS;
    const meg_fold_rows next = {.x = length == 1 ? line : job.out,
                                .rows = job.rows,
                                .stride = length,
                                .length = length,
                                .out = job.out};
    job.out = (char *)next.x;
    if (job.rows == 1) job.stride = 0;
    if (halved) job.length *= job.rows;
    (halved ? fold->halve : fold->along)(&job);
    return next;
}

static meg_fold_rows staged_rows(const meg_reduce_task *task, meg_range terms, char *out) {
    return (meg_fold_rows){.x = meg_reduce_stage(task, terms),
                           .rows = task->tile.count,
                           .stride = terms.count,
                           .length = terms.count,
                           .flip = task->pass->flip,
                           .out = out};
}

/* Where the vectors of the group from term `first` are. Each is in one run or two. */
static void find_splice(const meg_reduction *r, int64_t first, int64_t lanes, meg_fold_splice *s) {
    const int64_t run = r->over.extent[1], gap = r->over.operand[0].stride[0] - run;
    int64_t offset = first + first / run * gap, left = run - first % run;
    for (int k = 0; k < WAYS; k++, offset += lanes, left -= lanes) {
        s->first[k] = offset;
        s->second[k] = offset + gap;
        s->count[k] = (int)meg_min(left, lanes);
        if (left > lanes) continue;
        offset += gap;
        left += run;
    }
}

/* The bytes from a term to the same place in a run that is read soon, here or in the next tile. */
static int64_t ahead_in_runs(const meg_reduce_task *task, int64_t term) {
    const meg_reduction *r = task->r;
    const int64_t run = r->over.extent[1], stride = r->over.operand[0].stride[0];
    const int64_t later = meg_ceil_div(WAYS * task->pass->lanes, run);
    if (term + later * run < r->over.count) return later * stride * r->size;
    return ((later - r->over.extent[0]) * stride +
            task->tile.count * meg_last_stride(&r->kept, MEG_REDUCE_X)) *
           r->size;
}

/* The first fold of terms that lie in runs, for all of the tile at each step. A group that
 * straddles runs is spliced if it can be. Otherwise it is staged, as is a last part of a group. */
static meg_fold_rows start_runs(const meg_reduce_task *task, meg_range terms) {
    const meg_reduction *r = task->r;
    const meg_reduce_pass *pass = task->pass;
    const int64_t group = WAYS * pass->lanes,
                  length = meg_fold_padded(terms.count, pass->lanes) / WAYS;
    const char *x = r->x + meg_grid_offset(&r->kept, MEG_REDUCE_X, task->tile.first) * r->size;
    char *const folded = task->scratch->folded;
    meg_fold_rows job = {.rows = task->tile.count,
                         .stride = meg_last_stride(&r->kept, MEG_REDUCE_X),
                         .flip = pass->flip,
                         .out = folded,
                         .pitch = length * pass->size};
    for (; terms.count > 0; terms = meg_range_after(terms, job.length)) {
        const int64_t whole = meg_first_run(&r->over, terms) & -group;
        job.length = whole ? whole : group;
        job.ahead = r->splices ? ahead_in_runs(task, terms.first) : r->ahead;
        if (whole) {
            job.x = x + meg_grid_offset(&r->over, 0, terms.first) * r->size;
            pass->direct->along(&job);
        } else if (r->splices && terms.count >= group) {
            meg_fold_splice splice;
            find_splice(r, terms.first, pass->lanes, &splice);
            job.x = x;
            pass->direct->spliced(&job, &splice);
        } else {
            meg_fold_rows staged = staged_rows(task, meg_range_first(terms, group), job.out);
            staged.pitch = job.pitch;
            pass->staged->along(&staged);
        }
        job.out += job.length / WAYS * pass->size;
    }
    return (meg_fold_rows){
        .x = folded, .rows = job.rows, .stride = length, .length = length, .out = folded};
}

static meg_fold_rows start_rows(const meg_reduce_task *task, meg_range terms, char *line) {
    const meg_reduction *r = task->r;
    const meg_reduce_pass *pass = task->pass;
    const int64_t group = WAYS * pass->lanes, rows = task->tile.count;
    char *out = task->scratch->folded;
    if (pass->direct && r->over.rank == 1) {
        const int64_t stride = meg_last_stride(&r->kept, MEG_REDUCE_X);
        const int64_t first =
            meg_grid_offset(&r->kept, MEG_REDUCE_X, task->tile.first) + terms.first;
        const int64_t spare_rows = terms.count < group ? WAYS : 0;
        if (terms.count % group == 0 ||
            (stride > 0 &&
             first + (rows - 1 + spare_rows) * stride + terms.count + 2 * pass->lanes <= r->end))
            return fold_rows(pass->direct,
                             (meg_fold_rows){r->x + first * r->size, rows, stride, terms.count,
                                             r->ahead, pass->flip, out, false, 0},
                             pass->lanes, line);
    }
    if (pass->direct && (rows == 1 || r->splices) && terms.count >= group)
        return start_runs(task, terms);
    return fold_rows(pass->staged, staged_rows(task, terms, out), pass->lanes, line);
}

/* One output's terms, in a matrix whose columns are dense, are read through a transposed copy of
 * some of its rows. The copy is shown to the folds as a reduction of its own. */
typedef struct panel {
    meg_reduction view;
    meg_reduce_task task;
    meg_range held; /* of the terms */
} panel;

static void panel_begin(panel *p, const meg_reduce_task *task) {
    p->view = *task->r;
    p->view.x = task->scratch->panel;
    p->view.end = INT64_MIN;
    p->view.kept.rank = 1;
    p->view.over.operand[0].stride[0] = task->r->panel_pitch;
    p->view.over.operand[0].stride[1] = 1;
    meg_grid_simplify(&p->view.over, false);
    p->task = *task;
    p->task.r = &p->view;
    p->task.tile.first = 0;
}

/* Makes the panel hold some terms, and says where they are in it. */
static meg_range panel_hold(panel *p, const meg_reduce_task *task, meg_range terms) {
    const meg_reduction *r = task->r;
    const int64_t run = r->over.extent[1], stride = r->over.operand[0].stride[1] * r->size;
    if (terms.first + terms.count > p->held.first + p->held.count) {
        const int64_t row = meg_min(terms.first / run, r->over.extent[0] - r->panel);
        const int64_t first = meg_grid_offset(&r->kept, MEG_REDUCE_X, task->tile.first) + row;
        const meg_copy_patch patch = {r->x + first * r->size, run, r->panel, stride,
                                      PANEL_AHEAD * stride};
        r->copy->transpose(&patch, (int)r->size, (char *)p->view.x, r->panel_pitch * r->size);
        p->held = (meg_range){row * run, r->panel * run};
    }
    return (meg_range){terms.first - p->held.first, terms.count};
}

static char *fold_along(const meg_reduce_task *task, meg_range terms) {
    const meg_reduce_pass *pass = task->pass;
    const int64_t room = pass->direct ? MEG_REDUCE_BLOCK_BYTES / pass->size : MEG_REDUCE_STAGED;
    const bool fits =
        terms.count <= room &&
        terms.count * task->tile.count <= room * meg_reduce_tile_growth(task->r, terms.count);
    const int64_t block = fits ? terms.count : room / meg_power_of_two_holding(task->tile.count);
    stack s;
    panel p;
    p.held = (meg_range){0, 0};
    stack_begin(&s, task, task->tile.count, terms.count <= block);
    const bool transposed = task->r->panel;
    if (transposed) panel_begin(&p, task);
    for (; terms.count > 0; terms = meg_range_after(terms, block)) {
        const meg_range some = meg_range_first(terms, block);
        char *line = next_line(&s, 0);
        meg_fold_rows job = transposed ? start_rows(&p.task, panel_hold(&p, task, some), line)
                                       : start_rows(task, some, line);
        while (job.x != line)
            job = fold_rows(pass->join, job, pass->lanes, line);
        s.lines[0]++;
        carry(&s);
    }
    return stack_result(&s);
}

char *meg_reduce_fold(const meg_reduce_task *task, meg_range terms) {
    return task->r->across ? fold_across(task, terms) : fold_along(task, terms);
}

char *meg_reduce_join(const meg_reduce_task *task, const char *lines, int64_t pitch) {
    stack s;
    stack_begin(&s, task, task->tile.count, false);
    for (meg_range pieces = {0, task->r->pieces}; pieces.count > 0; carry(&s)) {
        const int64_t count = meg_min(pieces.count, s.capacity * WAYS);
        fold_onto(&s, 0, task->pass->join, (meg_fold_lines){.x = lines + pieces.first * pitch},
                  count, pitch / task->pass->size);
        pieces = meg_range_after(pieces, count);
    }
    return stack_result(&s);
}
