/* The kernel checker's command line. */
#include "tests/checker/checker.h"

#include <getopt.h>

static const char usage[] =
    "usage: meg_check [options]\n"
    "  --list             print the operators' names\n"
    "  --op NAME          default: all\n"
    "  --on NAME          cpu, cuda or an instruction set (default: all that are here)\n"
    "  --tier NAME        only this tier\n"
    "  --seed N           default 1\n"
    "  --random N         random shapes for each operator, beside the thresholds (default 400)\n"
    "  --max-elements N   leave out larger shapes (default 2500000)\n"
    "  --each N           about N thresholds for each tier (default: all)\n"
    "  --scan-every N     look for thresholds along one line of shapes in N (default 1)\n"
    "  --shards N --shard I   run every Nth trial, from the Ith, to use several processes\n"
    "  --trial N          replay one trial; keep the other options as they were\n"
    "  --graph            capture every CUDA call in a graph (default: one in four)\n"
    "  --tight            for sanitizers: an allocation for each operand, and an unset workspace\n"
    "  --portable-clusters   keep CUDA's clusters to 8 blocks\n"
    "  --verbose          print each run before it starts\n";

enum { MOST_FAILURES = 12, SMALL_SHAPE = 1 << 12, SMALL_REPEATS = 2 };

typedef struct settings {
    const char *op, *on;
    int64_t seed, random, max_elements, shards, shard, trial, each, scan_every;
    bool list, portable_clusters;
} settings;

static int64_t number(const char *text) {
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < 0) give_up(__FILE__, __LINE__, "a whole number");
    return value;
}

static void parse(int argc, char **argv, settings *s, bench *b) {
    static const struct option options[] = {
        {"op", 1, NULL, 0},          {"on", 1, NULL, 1},
        {"tier", 1, NULL, 2},        {"seed", 1, NULL, 3},
        {"random", 1, NULL, 4},      {"max-elements", 1, NULL, 5},
        {"shards", 1, NULL, 6},      {"shard", 1, NULL, 7},
        {"trial", 1, NULL, 8},       {"each", 1, NULL, 9},
        {"scan-every", 1, NULL, 10}, {"graph", 0, NULL, 11},
        {"tight", 0, NULL, 12},      {"verbose", 0, NULL, 13},
        {"list", 0, NULL, 14},       {"portable-clusters", 0, NULL, 15},
        {"help", 0, NULL, 'h'},      {0}};
    const char **texts[] = {&s->op, &s->on, &b->only_tier};
    int64_t *numbers[] = {&s->seed,  &s->random, &s->max_elements, &s->shards,
                          &s->shard, &s->trial,  &s->each,         &s->scan_every};
    bool *flags[] = {&b->always_capture, &b->tight, &b->verbose, &s->list, &s->portable_clusters};
    for (int which; (which = getopt_long(argc, argv, "", options, NULL)) >= 0;) {
        if (which < 3) {
            *texts[which] = optarg;
        } else if (which < 11) {
            *numbers[which - 3] = number(optarg);
        } else if (which < 16) {
            *flags[which - 11] = true;
        } else {
            printf("%s", usage);
            exit(which != 'h');
        }
    }
    REQUIRE(optind == argc && s->shard < s->shards && s->max_elements > 0 && s->scan_every > 0);
}

static int open_subjects(const char *on, subject *subjects) {
    const bool cuda_only = on && strcmp(on, "cuda") == 0;
    int count = 0;
    for (int i = 0, all = cuda_only ? 0 : add_cpu_subjects(subjects, 0); i < all; i++) {
        if (!on || strcmp(on, "cpu") == 0 || strcmp(on, subjects[i].handle->label) == 0)
            subjects[count++] = subjects[i];
        else
            meg_handle_destroy(subjects[i].handle);
    }
    return !on || cuda_only ? add_cuda_subjects(subjects, count) : count;
}

/* Prints how often each tier ran, and returns the total. */
static int64_t summarise(const bench *b, const checked_op *op, bool complete,
                         int64_t runs[][MAX_SUBJECTS]) {
    int64_t total = 0;
    for (int s = 0; s < b->subject_count; s++) {
        const meg_tier *const *tiers = tiers_of(b->subjects[s].handle, op->op);
        printf("  %-14s", b->subjects[s].name);
        for (int i = 0; tiers[i]; i++) {
            printf(" %s=%" PRId64, tiers[i]->name, runs[i][s]);
            total += runs[i][s];
        }
        printf("\n");
        /* Subjects come in pairs, and a tier may need the threads or the clusters of one. */
        for (int i = 0; complete && s % 2 && tiers[i]; i++)
            if (runs[i][s - 1] + runs[i][s] == 0) fail("tier %s never ran", tiers[i]->name);
    }
    return total;
}

/* Whether --each leaves this threshold out. It keeps an even spread. */
static bool thinned_out(const shape_list *shapes, const shape *at, int64_t each) {
    int64_t count = 0, position = 0;
    if (!at->tier || !each) return false;
    for (const shape *other = shapes->items; other < shapes->items + shapes->count; other++) {
        count += other->tier == at->tier;
        position += other->tier == at->tier && other < at;
    }
    return position * each % count >= each;
}

static int64_t check(bench *b, const checked_op *op, const settings *s) {
    int64_t runs[MAX_TIERS][MAX_SUBJECTS] = {0}, number = -1;
    const shape_list shapes = find_shapes(op, b->subjects, b->subject_count, s->max_elements,
                                          s->scan_every, (int)s->random, (uint64_t)s->seed);
    for (const shape *at = shapes.items; at < shapes.items + shapes.count; at++) {
        const bool small = at->tier && !s->each && shape_elements(at) <= SMALL_SHAPE;
        const int repeats = small ? SMALL_REPEATS : !thinned_out(&shapes, at, s->each);
        for (int repeat = 0; repeat < repeats && failures < MOST_FAILURES; repeat++) {
            number++;
            if (s->trial >= 0 ? number != s->trial : number % s->shards != s->shard) continue;
            if (b->only_tier && at->tier && strcmp(at->tier->name, b->only_tier) != 0) continue;
            char label[80];
            (void)snprintf(label, sizeof label, "--op %s --seed %" PRId64 " --trial %" PRId64,
                           op->name, s->seed, number);
            uint64_t seed = (uint64_t)s->seed << 32 | (uint64_t)number;
            run_trial(b, op, at, random_bits(&seed), label, runs);
        }
    }
    printf("%s: %zu shapes; %zu thresholds lie past --max-elements\n", op->name, shapes.count,
           shapes.too_large);
    free(shapes.items);
    /* A tier of softmax need not take masks. */
    const bool whole =
        s->trial < 0 && s->shards == 1 && !b->only_tier && op != &checked_softmax_masked;
    return summarise(b, op, whole && !failures, runs);
}

int main(int argc, char **argv) {
#define ADDRESS(id, name) &checked_##name,
    static const checked_op *const ops[] = {&checked_softmax_masked, MEG_OPS(ADDRESS)};
    settings s = {.seed = 1,
                  .random = 400,
                  .max_elements = 2500000,
                  .shards = 1,
                  .trial = -1,
                  .scan_every = 1};
    subject subjects[MAX_SUBJECTS];
    bench b = {.subjects = subjects};
    parse(argc, argv, &s, &b);
    for (size_t i = 0; s.list && i < COUNT_OF(ops); i++)
        printf("%s\n", ops[i]->name);
    if (s.list) return 0;
    b.subject_count = open_subjects(s.on, subjects);
    for (int i = 0; s.portable_clusters && i < b.subject_count; i++)
        if (on_gpu(subjects[i].handle)) cuda_keep_clusters_portable(subjects[i].handle);
    b.naive = open_handle(MEG_BACKEND_NAIVE, MEG_ISA_AUTO, 0);
    bench_open(&b, s.max_elements);

    int64_t runs = 0;
    for (size_t i = 0; i < COUNT_OF(ops) && b.subject_count; i++)
        if (!s.op || strcmp(s.op, ops[i]->name) == 0) runs += check(&b, ops[i], &s);
    if (runs == 0) fail("nothing ran");
    printf("seed %" PRId64 ": %" PRId64 " cases, %" PRId64 " runs, %d failures\n", s.seed, b.trials,
           runs, failures);

    for (int i = 0; i < b.subject_count; i++)
        meg_handle_destroy(subjects[i].handle);
    meg_handle_destroy(b.naive);
    return failures != 0;
}
