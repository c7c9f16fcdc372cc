#include "core/rows.h"

#include "core/grid.h"

void meg_rows_build(meg_rows *rows, const meg_tensor *const *tensors, int operands, int axis) {
    const meg_tensor *output = tensors[operands - 1];
    meg_grid batch;
    batch.rank = output->rank;
    batch.operands = operands;
    for (int i = 0; i < operands; i++) {
        /* An empty input has unchecked strides, and is never read. */
        const bool has_strides = tensors[i] && tensors[i]->shape[axis] > 0;
        for (int d = 0; d < batch.rank; d++) {
            batch.extent[d] = d == axis ? 1 : output->shape[d];
            batch.operand[i].stride[d] = has_strides ? tensors[i]->strides[d] : 0;
        }
    }
    meg_grid_simplify(&batch, true);

    rows->count = batch.count;
    rows->length = output->shape[axis];
    rows->rank = batch.rank;
    rows->operands = operands;
    for (int i = 0; i < operands; i++) {
        meg_operand *operand = &rows->operand[i];
        const int64_t length = tensors[i] ? tensors[i]->shape[axis] : 0;
        operand->data = NULL;
        operand->dtype = tensors[i] ? tensors[i]->dtype : 0;
        operand->step = length > 1 ? tensors[i]->strides[axis] : 1;
        for (int d = 0; d < batch.rank; d++) {
            rows->extent[d] = batch.extent[d];
            operand->stride[d] = batch.count > 1 ? batch.operand[i].stride[d] : length;
        }
    }
}
