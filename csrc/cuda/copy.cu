/* Strided copy, tile and repeat, at any size. Unless it is a transposition, a copy is a map that
 * changes nothing, so it stores 16 bytes at a time even when the source's runs are short. */
#include "cuda/copy.cuh"
#include "cuda/grid_map.cuh"

namespace meg {
namespace {

constexpr int copy_packs = 4;

template <int Size>
struct Copy : Mapping<pack_bytes / Size, Size == 1 ? 2 : copy_packs, 1, Size, Size> {
    static constexpr int max_rank = MEG_MAX_GRID_RANK;
    using Output = Items<Size, pack_bytes / Size>;
    __device__ __forceinline__ Output operator()(Output x) const { return x; }
};

/* Treats each two neighbours as one element if both operands allow it, which halves the work of
 * finding them. */
bool pair_elements(meg_grid &grid) {
    const int size = meg_size_of(grid.operand[0].dtype), inner = grid.rank - 1;
    if (size == sizeof(uint64_t) || grid.extent[inner] % 2) return false;
    for (int i = 0; i < grid.operands; i++) {
        const meg_grid_operand &operand = grid.operand[i];
        if (operand.stride[inner] != 1 || !is_aligned(operand.data, 2 * size)) return false;
        for (int d = 0; d < inner; d++)
            if (operand.stride[d] % 2) return false;
    }
    for (int i = 0; i < grid.operands; i++) {
        meg_grid_operand &operand = grid.operand[i];
        operand.dtype = size == 1 ? MEG_DTYPE_U16 : size == 2 ? MEG_DTYPE_U32 : MEG_DTYPE_U64;
        for (int d = 0; d < inner; d++)
            operand.stride[d] /= 2;
    }
    grid.extent[inner] /= 2;
    meg_grid_simplify(&grid, false);
    return true;
}

meg_fit plan(const meg_handle *, const meg_problem *problem, meg_plan *plan) {
    plan->variant = meg_size_of(problem->grid.operand[0].dtype);
    return MEG_FIT_BEST;
}

meg_status run(meg_handle *handle, const meg_problem *problem, const meg_plan *, char *) {
    return copy_in_packs(handle, problem->grid);
}

const meg_tier packs_tier = {"packs", plan, run};

} // namespace

meg_status copy_in_packs(meg_handle *handle, meg_grid grid) {
    while (pair_elements(grid)) {
    }
    return with_size(grid.operand[0].dtype,
                     [&](auto item) { return map(handle, grid, Copy<sizeof item>{}); });
}

} // namespace meg

const meg_tier *const meg_cuda_copy_tiers[] = {&meg::transpose_tier, &meg::packs_tier, nullptr};
