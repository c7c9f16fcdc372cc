/* Finds the thresholds by asking the tiers for plans, so that no list of sizes can go stale. */
#include "tests/checker/checker.h"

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
} sweep;

static shape shape_at(const sweep *s, int64_t position) {
    shape at = s->shape;
    at.extent[s->dimension] = position * s->unit;
    return at;
}

static int64_t plan_at(const sweep *s, int64_t position) {
    trial t = {.shape = shape_at(s, position), .problem.op = s->op->op};
    meg_tensor tensors[MEG_MAX_OPERANDS];
    const meg_tensor *present[MEG_MAX_OPERANDS];
    s->op->draw(&t);
    for (int i = 0; i < t.operands; i++) {
        const int64_t *e = t.shape.extent, n = t.operand[i].length;
        tensors[i] = (meg_tensor){.dtype = t.operand[i].dtype,
                                  .rank = 3,
                                  .shape = {e[OUTER], n, e[INNER]},
                                  .strides = {n * e[INNER], e[INNER], 1}};
        present[i] = t.operand[i].dtype ? &tensors[i] : NULL;
    }
    meg_rows_build(&t.problem.rows, present, t.operands, 1);
    meg_plan plan = {0};
    const meg_fit fit = s->shape.tier->plan(s->handle, &t.problem, &plan);
    return fit == MEG_FIT_NONE ? 0 : (int64_t)plan.variant * 4 + fit;
}

static bool same_edge(const edge *a, const edge *b) {
    const bool small = shape_elements(&b->high) <= SMALL;
    return a->high.tier == b->high.tier && a->before == b->before && a->after == b->after &&
           a->dimension == b->dimension &&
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
            scan(s);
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
    shape s = {dtype, {1, 1, random_extent(random, room), 1}, NULL};
    room /= s.extent[AXIS];
    if (one_in(random, 3)) room /= s.extent[INNER] = random_extent(random, room);
    if (one_in(random, 4)) room /= s.extent[PLANES] = meg_min(room, 2 + random_below(random, 2));
    s.extent[OUTER] = one_in(random, 2) ? room : random_extent(random, room);
    return s;
}

static void add_shape(shape_list *list, const shape *s) {
    for (const shape *known = list->items; known < list->items + list->count; known++)
        if (known->dtype == s->dtype && known->tier == s->tier &&
            memcmp(known->extent, s->extent, sizeof s->extent) == 0)
            return;
    list->items[list->count++] = *s;
}

shape_list find_shapes(const checked_op *op, const subject *subjects, int subject_count,
                       int64_t max_elements, int extra, uint64_t seed) {
    meg_dtype dtypes[32];
    uint64_t dtype_count = 0;
    for (meg_dtype dtype = 1; meg_dtype_name(dtype); dtype++)
        if (meg_kind_of(dtype) & op->kinds) dtypes[dtype_count++] = dtype;
    REQUIRE(dtype_count > 0);

    shape_list list = {allocate((int64_t)2 * MAX_EDGES * subject_count + extra, sizeof(shape)), 0,
                       0};
    sweep s = {.op = op, .shape.extent[PLANES] = 1, .edges = allocate(MAX_EDGES, sizeof(edge))};
    for (int i = 0; i < subject_count; i++) {
        s.handle = subjects[i].handle;
        for (const meg_tier *const *tier = tiers_of(s.handle, op->op); *tier; tier++) {
            s.count = 0;
            s.shape.tier = *tier;
            for (uint64_t d = 0; d < dtype_count; d++) {
                s.shape.dtype = dtypes[(d + seed) % dtype_count];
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
    for (int i = 0; i < extra; i++)
        list.items[list.count++] =
            random_shape(&seed, dtypes[(uint64_t)i % dtype_count], max_elements);
    free(s.edges);
    return list;
}
