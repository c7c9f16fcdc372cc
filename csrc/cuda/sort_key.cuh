/* The order of math/key.h in a form that lets one kernel serve every dtype of a width, and both
 * directions. */
#ifndef MEG_CUDA_SORT_KEY_CUH
#define MEG_CUDA_SORT_KEY_CUH

#include <type_traits>

#include "cuda/context.h"
#include "math/key.h"

namespace meg {

/* `Bits` is the unsigned type as wide as an element. Sorting by ascending key gives the order. */
template <typename Bits>
struct Order {
    using Key = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;
    static constexpr Key sign = Key{1} << (8 * sizeof(Bits) - 1);

    Key infinity; /* the bits of +inf; 0 for an integer */
    Key flip;     /* an integer's sign bit, complemented if descending */
    Bits last;    /* an element that no other sorts after */

    static Order of(meg_dtype dtype, bool descending) {
        const Bits ones = Bits(~Bits{0}), reverse = descending ? ones : 0;
        if (meg_kind_of(dtype) != MEG_KIND_FLOAT) {
            const Key flip = Key(meg_key(dtype, 0)) ^ reverse;
            return {0, flip, Bits(flip ^ ones)};
        }
        const Key infinity = Key(meg_key(dtype, ones)) - sign - 1; /* NaN's key follows +inf's */
        return {infinity, reverse, descending ? Bits(sign | infinity) : ones};
    }

    __device__ Key key(Bits bits) const {
        if constexpr (sizeof(Bits) == 1)
            return bits ^ flip;
        else if constexpr (sizeof(Bits) == 8)
            return (infinity ? meg_key_f64(bits) : bits) ^ flip;
        else
            return (infinity ? meg_float_key32(bits, sign, infinity) : bits) ^ flip;
    }

    /* Whether several elements have this key, as the zeros do, and the NaNs. */
    __device__ bool ambiguous(Key key) const {
        return infinity && ((key ^ flip) == sign || (key ^ flip) == sign + infinity + 1);
    }

    /* The element of a key that is not ambiguous. */
    __device__ Bits element(Key key) const {
        key ^= flip;
        return Bits(!infinity ? key : key & sign ? key - sign : 0 - key);
    }
};

/* A key with its element's index. */
template <typename Key>
struct Entry;

template <>
struct alignas(8) Entry<uint32_t> {
    uint32_t index, bits;

    __device__ static Entry of(uint32_t key, uint32_t index) { return {index, key}; }
    __device__ uint32_t key() const { return bits; }
};

/* The key is in halves so that an entry takes 12 bytes, not 16. */
template <>
struct Entry<uint64_t> {
    uint32_t index, low, high;

    __device__ static Entry of(uint64_t key, uint32_t index) {
        return {index, uint32_t(key), uint32_t(key >> 32)};
    }
    __device__ uint64_t key() const { return uint64_t{high} << 32 | low; }
};

template <typename Bits>
using EntryOf = Entry<typename Order<Bits>::Key>;

/* Calls `body` with a zero of the unsigned type that is as wide as `dtype`. */
template <typename Body>
auto with_bits_of(meg_dtype dtype, Body body) {
    switch (meg_size_of(dtype)) {
    case 1:
        return body(uint8_t{});
    case 2:
        return body(uint16_t{});
    case 4:
        return body(uint32_t{});
    default:
        return body(uint64_t{});
    }
}

} // namespace meg

#endif
