// CUB's sorts of key and index pairs, behind one C function. ELEMENT is the keys' type.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

enum Algorithm { DEVICE_RADIX, SEGMENTED_RADIX, SEGMENTED };

extern "C" int cub_version() { return CUB_VERSION; }

// As in CUB, NULL scratch asks for its size. Returns NULL, or the reason for a failure.
extern "C" const char *cub_sort(void *scratch, size_t *bytes, const ELEMENT *keys, ELEMENT *sorted,
                                const int *positions, int *indices, const int *offsets, int count,
                                int rows, Algorithm algorithm, cudaStream_t stream) {
    constexpr int bits = 8 * sizeof(ELEMENT);
    cudaError_t error = cudaErrorInvalidValue;
    switch (algorithm) {
    case DEVICE_RADIX:
        error = cub::DeviceRadixSort::SortPairs(scratch, *bytes, keys, sorted, positions, indices,
                                                count, 0, bits, stream);
        break;
    case SEGMENTED_RADIX:
        error = cub::DeviceSegmentedRadixSort::SortPairs(scratch, *bytes, keys, sorted, positions,
                                                         indices, count, rows, offsets, offsets + 1,
                                                         0, bits, stream);
        break;
    case SEGMENTED:
        error = cub::DeviceSegmentedSort::StableSortPairs(scratch, *bytes, keys, sorted, positions,
                                                          indices, count, rows, offsets,
                                                          offsets + 1, stream);
        break;
    }
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
