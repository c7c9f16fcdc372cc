/* The report of a bad index in host memory. */
#ifndef MEG_CORE_INDICES_H
#define MEG_CORE_INDICES_H

#include <inttypes.h>

#include "core/element.h"
#include "core/handle.h"

/* Fails, naming the value, at the first of each row's `k` indices that is outside [low, end). It is
 * slow: a tuned kernel calls it once its own scan has found a fault. */
static inline meg_status meg_check_indices(meg_handle *handle, const meg_rows *rows, int operand,
                                           int64_t k, int64_t low, int64_t end) {
    for (int64_t row = 0; row < rows->count; row++)
        for (int64_t j = 0; j < k; j++) {
            const int64_t index =
                meg_load_index(rows->operand[operand].dtype, meg_element(rows, operand, row, j));
            if (index < low || index >= end)
                return MEG_FAIL(handle, MEG_ERR_INDEX,
                                "index %" PRId64 " at position %" PRId64
                                " of its row is out of range for an axis of %" PRId64,
                                index, j, end);
        }
    return MEG_OK;
}

#endif
