/* What a back end is: a table of memory functions and, for each operator, a list of kernel tiers.
 */
#ifndef MEG_CORE_BACKEND_H
#define MEG_CORE_BACKEND_H

#include "core/dtype.h"
#include "core/grid.h"
#include "core/rows.h"

/* The canonical problems, with their operands. */
typedef enum meg_op {
    /* On rows. */
    MEG_OP_SOFTMAX,           /* x, y */
    MEG_OP_SOFTMAX_QUANTISED, /* x, y: one or both quantised */
    MEG_OP_SOFTMAX_BACKWARD,  /* y, dy, dx */
    MEG_OP_ARGSORT,           /* x, values (may be absent), indices */
    MEG_OP_ARGSORT_BACKWARD,  /* dy, indices, dx */
    /* On a grid. */
    MEG_OP_COPY,     /* x, y; also tile and repeat, where x has strides of 0. No workspace. */
    MEG_OP_CAST,     /* x, y, of different formats. No workspace. */
    MEG_OP_ELEMWISE, /* the inputs, y. No workspace. */
    MEG_OP_REDUCE,   /* x, y; also the gradients of tile and repeat */
    MEG_OP_COUNT
} meg_op;

static inline bool meg_op_on_grid(meg_op op) { return op >= MEG_OP_COPY; }

/* A validated call that has something to write. */
typedef struct meg_problem {
    meg_op op;
    union {
        meg_rows rows;
        meg_grid grid; /* one point for each element of the output */
    };
    meg_format from, to; /* of x and y, in cast and quantised softmax */
    union {
        struct {
            bool log;
            double scale; /* finite; exact in f32 unless the operands are f64 */
        } softmax;        /* every kind */
        struct {
            bool descending;
        } argsort;
        struct {
            int64_t k; /* the length of dy's and indices' rows: 0 to rows.length */
        } argsort_backward;
        struct {
            meg_elemwise_mode mode;
        } elemwise;
        struct {
            meg_reduce_mode mode;
            /* The elements that each output combines, in order, as offsets from its point in x. Its
             * one operand has no data. If its count is 0, x must not be read. */
            meg_grid over;
        } reduce;
    };
} meg_problem;

enum { MEG_WORKSPACE_ALIGNMENT = 256, MEG_PLAN_SLOTS = 6 };

/* A tier's decisions for one problem. `plan` receives it zeroed. */
typedef struct meg_plan {
    /* Tells apart the kernels or code paths within a tier. The kernel checker finds the sizes at
     * which it changes, and tests both sides. */
    int32_t variant;
    int64_t param[MEG_PLAN_SLOTS]; /* the tier's own */
    size_t offset[MEG_PLAN_SLOTS]; /* the tier's own: results of meg_plan_reserve */
    size_t workspace;              /* SIZE_MAX once it has overflowed */
    const char *refusal;           /* optional: why the answer was MEG_FIT_NONE, for the user */
} meg_plan;

/* Adds `count` items of `size` bytes to the plan's workspace, and returns their aligned offset. */
size_t meg_plan_reserve(meg_plan *plan, uint64_t count, size_t size);

typedef enum meg_fit {
    MEG_FIT_NONE, /* cannot compute the problem */
    MEG_FIT_ABLE, /* can, but a later tier should be faster */
    MEG_FIT_BEST
} meg_fit;

/* One algorithm. A call takes the first tier of its list that answers MEG_FIT_BEST, or else the
 * last that answers MEG_FIT_ABLE. */
typedef struct meg_tier {
    const char *name;
    /* Pure, and blind to addresses: both the size query and the execution call it. */
    meg_fit (*plan)(const meg_handle *handle, const meg_problem *problem, meg_plan *plan);
    /* `workspace` is aligned to MEG_WORKSPACE_ALIGNMENT and holds garbage. */
    meg_status (*run)(meg_handle *handle, const meg_problem *problem, const meg_plan *plan,
                      char *workspace);
} meg_tier;

/* A set of kernels: the back end's own, or another library's. */
typedef struct meg_engine_table {
    /* Optional: does the work of a first call early. */
    meg_status (*warm_up)(meg_handle *handle);
    /* Each list ends with NULL. Another library's has none for most operators. */
    const meg_tier *const *tiers[MEG_OP_COUNT];
} meg_engine_table;

enum { MEG_ENGINE_COUNT = MEG_ENGINE_CUDNN + 1 };

typedef struct meg_memory_table {
    meg_status (*alloc)(meg_handle *handle, size_t bytes, void **pointer);
    meg_status (*free)(meg_handle *handle, void *pointer);
    meg_status (*copy)(meg_handle *handle, void *to, const void *from, size_t bytes,
                       meg_memcpy_kind kind);
    meg_status (*set)(meg_handle *handle, void *to, uint8_t value, size_t bytes);
    meg_status (*synchronize)(meg_handle *handle);
} meg_memory_table;

typedef struct meg_backend_table {
    /* Fills in the handle. `destroy`, which is optional, is called even if this fails. */
    meg_status (*create)(meg_handle *handle, const meg_handle_options *options);
    void (*destroy)(meg_handle *handle);
    /* Runs a tier inside whatever state of the calling thread the back end needs. */
    meg_status (*run)(meg_handle *handle, const meg_tier *tier, const meg_problem *problem,
                      const meg_plan *plan, char *workspace);
    const meg_memory_table *memory;
    const meg_engine_table *engine[MEG_ENGINE_COUNT]; /* NULL for one that it lacks */
} meg_backend_table;

/* The `run` of a back end on the host: it holds the thread in IEEE's default mode. */
meg_status meg_host_run(meg_handle *handle, const meg_tier *tier, const meg_problem *problem,
                        const meg_plan *plan, char *workspace);

extern const meg_memory_table meg_host_memory;
extern const meg_backend_table meg_naive_backend, meg_cpu_backend, meg_cuda_backend;

#endif
