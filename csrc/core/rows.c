#include "core/rows.h"

#include <inttypes.h>

/* An empty input beside an output that is not empty has unchecked strides, and is never read. */
static int64_t stride_of(const meg_tensor *tensor, int axis, int d) {
    return tensor && tensor->shape[axis] > 0 ? tensor->strides[d] : 0;
}

/* Whether dimension `d` of the tensors continues the rows' last batch dimension in all of them. */
static bool continues(const meg_rows *rows, const meg_tensor *const *tensors, int axis, int d) {
    for (int i = 0; i < rows->operands; i++) {
        int64_t span;
        if (!tensors[i]) continue;
        if (__builtin_mul_overflow(stride_of(tensors[i], axis, d), tensors[i]->shape[d], &span) ||
            span != rows->operand[i].stride[rows->rank - 1])
            return false;
    }
    return true;
}

void meg_rows_build(meg_rows *rows, const meg_tensor *const *tensors, int operands, int axis) {
    const meg_tensor *output = tensors[operands - 1];
    rows->length = output->shape[axis];
    rows->operands = operands;
    rows->rank = 0;
    rows->count = rows->length > 0;
    for (int d = 0; d < output->rank; d++)
        if (d != axis) rows->count *= output->shape[d];
    if (rows->count == 0) return;

    int order[MEG_MAX_RANK], kept = 0;
    for (int d = 0; d < output->rank; d++) {
        if (d == axis || output->shape[d] == 1) continue;
        int at = kept++;
        for (; at > 0 && imaxabs(output->strides[order[at - 1]]) < imaxabs(output->strides[d]);
             at--)
            order[at] = order[at - 1];
        order[at] = d;
    }

    for (int i = 0; i < operands; i++) {
        const meg_tensor *tensor = tensors[i];
        meg_operand *operand = &rows->operand[i];
        operand->data = NULL;
        operand->dtype = tensor ? tensor->dtype : 0;
        operand->step = tensor && tensor->shape[axis] > 1 ? tensor->strides[axis] : 1;
        operand->stride[0] = tensor ? tensor->shape[axis] : 0;
    }
    rows->extent[0] = 1;

    for (int k = 0; k < kept; k++) {
        const int d = order[k];
        if (rows->rank == 0 || !continues(rows, tensors, axis, d)) rows->extent[rows->rank++] = 1;
        rows->extent[rows->rank - 1] *= output->shape[d];
        for (int i = 0; i < operands; i++)
            rows->operand[i].stride[rows->rank - 1] = stride_of(tensors[i], axis, d);
    }
    if (rows->rank == 0) rows->rank = 1;
}
