/* Finds the thresholds by asking the tiers for plans, so that no list of sizes can go stale. */
#include "tests/checker/checker.h"

/* Operators on a grid have many modes, and get this many times the random shapes. */
enum { MODE_ROUNDS = 3 };

/* Above this size, dtypes of one width stand for each other. */
enum { SMALL = 1 << 13, MAX_EDGES = 1 << 15 };

static const int64_t sweep_end = INT64_C(1) << 25;

/* A change of plan, and the smallest pair of shapes that shows it. */
typedef struct edge {
    int64_t before, after;
    int dimension;
    shape low, high;
} edge;

typedef struct sweep {
    const checked_op *op;
    const meg_handle *handle;
    shape shape;
    int dimension;
    int64_t unit; /* lengths that 16 divides may take other kernels, with thresholds of their own */
    edge *edges;
    size_t count;
    int64_t scan_every;
    uint64_t random; /* picks the lines to scan */
} sweep;

static shape shape_at(const sweep *s, int64_t position) {
    shape at = s->shape;
    at.extent[s->dimension] = position * s->unit;
    return at;
}

/* A tier that stands in a handle's list, to see another's plan for the canonical problem. */
static const meg_tier *watched;
static int64_t seen;

static meg_fit watch(const meg_handle *handle, const meg_problem *problem, meg_plan *plan) {
    const meg_fit fit = watched->plan(handle, problem, plan);
    seen = fit == MEG_FIT_NONE ? 0 : (int64_t)plan->variant * 4 + fit;
    return MEG_FIT_BEST;
}

static int64_t plan_at(const sweep *s, int64_t position) {
    static const meg_tier watcher = {"watcher", watch, NULL}, *const tiers[] = {&watcher, NULL};
    trial t = {.shape = shape_at(s, position), .problem.op = s->op->op};
    t.frame = plain_frame(&t.shape);
    meg_tensor tensors[MAX_OPERANDS];
    meg_engine_table engine = {0};
    const meg_backend_table backend = {.engine = {&engine}};
    meg_handle handle = *s->handle;
    size_t bytes;
    engine.tiers[s->op->op] = tiers;
    handle.backend = &backend;
    watched = s->shape.tier;
    seen = 0;
    s->op->draw(&t);
    for (int i = 0; i < t.operands; i++) {
        tensors[i] = dense_tensor(&t, i);
        tensors[i].device_type = handle.device_type;
    }
    (void)s->op->call(&handle, &t.problem, &t.frame, tensors, NULL, &bytes);
    return seen;
}

static bool same_edge(const edge *a, const edge *b) {
    const bool small = shape_elements(&b->high) <= SMALL;
    return a->high.tier == b->high.tier && a->before == b->before && a->after == b->after &&
           a->dimension == b->dimension && (!small || a->high.form == b->high.form) &&
           (a->high.extent[INNER] > 1) == (b->high.extent[INNER] > 1) &&
           (small ? a->high.dtype == b->high.dtype
                  : meg_size_of(a->high.dtype) == meg_size_of(b->high.dtype));
}

static void record(sweep *s, const edge *found) {
    for (edge *known = s->edges; known < s->edges + s->count; known++) {
        if (!same_edge(known, found)) continue;
        if (shape_elements(&found->high) < shape_elements(&known->high)) *known = *found;
        return;
    }
    REQUIRE(s->count < MAX_EDGES);
    s->edges[s->count++] = *found;
}

static void scan(sweep *s) {
    int64_t low = 1, before = plan_at(s, low);
    while (low * s->unit < sweep_end) {
        int64_t high = low + 1 + low / 8, after = plan_at(s, high);
        while (after != before && high - low > 1) {
            const int64_t middle = (low + high) / 2, between = plan_at(s, middle);
            if (between == before) {
                low = middle;
            } else {
                high = middle;
                after = between;
            }
        }
        if (after != before)
            record(s, &(edge){before, after, s->dimension, shape_at(s, low), shape_at(s, high)});
        low = high + high / 64;
        before = plan_at(s, low);
    }
}

static void scan_tier(sweep *s) {
    /* outer, length, inner; 0 marks the one that is swept */
    static const int64_t lines[][3] = {{1, 0, 1},     {3, 0, 1}, {41, 0, 1},  {700, 0, 1},
                                       {20011, 0, 1}, {2, 0, 3}, {1, 0, 64},  {2, 0, 37},
                                       {1, 0, 4096},  {0, 8, 1}, {0, 197, 1}, {0, 4096, 1},
                                       {0, 40001, 1}, {2, 5, 0}, {1, 21, 0},  {1, 300, 0}};
    for (size_t line = 0; line < COUNT_OF(lines); line++) {
        for (int d = OUTER; d < RANK; d++) {
            s->shape.extent[d] = lines[line][d - OUTER];
            if (s->shape.extent[d] == 0) s->dimension = d;
        }
        for (s->unit = 1; s->unit <= 16; s->unit *= 16)
            if (one_in(&s->random, s->scan_every)) scan(s);
    }
}

static int64_t random_extent(uint64_t *random, int64_t most) {
    int bits = 0;
    while (most >> (bits + 1))
        bits++;
    const int64_t power = INT64_C(1) << random_below(random, bits + 1);
    const int64_t extent = one_in(random, 3) ? power + random_below(random, 3) - 1
                                             : power + random_below(random, power);
    return meg_max(1, meg_min(most, extent > 16 && one_in(random, 4) ? extent & ~15 : extent));
}

static shape random_shape(uint64_t *random, meg_dtype dtype, int64_t max_elements) {
    int64_t room = meg_min(max_elements, one_in(random, 16) ? 1 << 19 : 1 << 14);
    shape s = {.dtype = dtype, .extent = {1, 1, random_extent(random, room), 1}};
    room /= s.extent[AXIS];
    if (one_in(random, 3)) room /= s.extent[INNER] = random_extent(random, room);
    if (one_in(random, 4)) room /= s.extent[PLANES] = meg_min(room, 2 + random_below(random, 2));
    s.extent[OUTER] = one_in(random, 2) ? room : random_extent(random, room);
    return s;
}

static void add_shape(shape_list *list, const shape *s) {
    for (const shape *known = list->items; known < list->items + list->count; known++)
        if (known->dtype == s->dtype && known->tier == s->tier && known->form == s->form &&
            memcmp(known->extent, s->extent, sizeof s->extent) == 0)
            return;
    list->items[list->count++] = *s;
}

/* Whether an earlier dtype of the round has the same width, and is a float or not likewise. */
static bool width_seen(int kinds, uint64_t start, uint64_t position) {
    const meg_dtype dtype = dtype_at(kinds, start + position);
    while (position--) {
        const meg_dtype other = dtype_at(kinds, start + position);
        if (meg_size_of(other) == meg_size_of(dtype) &&
            !((meg_kind_of(other) ^ meg_kind_of(dtype)) & MEG_KIND_FLOAT))
            return true;
    }
    return false;
}

shape_list find_shapes(const checked_op *op, const subject *subjects, int subject_count,
                       int64_t max_elements, int64_t scan_every, int extra, uint64_t seed) {
    uint64_t dtype_count = 1;
    while (dtype_at(op->kinds, dtype_count) != dtype_at(op->kinds, 0))
        dtype_count++;
    const int forms = (int)meg_max(1, op->forms);
    if (meg_op_on_grid(op->op)) extra *= MODE_ROUNDS;

    shape_list list = {allocate((int64_t)2 * MAX_EDGES * subject_count + extra, sizeof(shape)), 0,
                       0};
    sweep s = {.op = op,
               .shape.extent[PLANES] = 1,
               .edges = allocate(MAX_EDGES, sizeof(edge)),
               .scan_every = scan_every,
               .random = seed};
    for (int i = 0; i < subject_count; i++) {
        s.handle = subjects[i].handle;
        for (const meg_tier *const *tier = tiers_of(s.handle, op->op); *tier; tier++) {
            s.count = 0;
            s.shape.tier = *tier;
            for (uint64_t d = 0; d < dtype_count; d++) {
                s.shape.dtype = dtype_at(op->kinds, d + seed);
                if (op->forms && width_seen(op->kinds, seed, d)) continue;
                for (s.shape.form = 0; s.shape.form < forms; s.shape.form++)
                    scan_tier(&s);
            }
            for (const edge *e = s.edges; e < s.edges + s.count; e++) {
                if (shape_elements(&e->high) > max_elements) {
                    list.too_large++;
                    continue;
                }
                if (e->before) add_shape(&list, &e->low);
                if (e->after) add_shape(&list, &e->high);
            }
        }
    }
    for (int i = 0; i < extra; i++) {
        shape *added = &list.items[list.count++];
        *added = random_shape(&seed, dtype_at(op->kinds, (uint64_t)i), max_elements);
        added->form = (int)random_below(&seed, forms);
        added->serial = i / (int64_t)dtype_count;
    }
    free(s.edges);
    return list;
}
