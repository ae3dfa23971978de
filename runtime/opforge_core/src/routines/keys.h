/* Sort keys: unsigned integers that are in the order of the elements that they stand for.
   Both zeros have one key, and every NaN has one, which is above infinity's. */
#ifndef OPFORGE_KEYS_H
#define OPFORGE_KEYS_H

#include "tensor/dtype.h"

enum { FEW_KEYS = 8 }; /* up to which counting each one's rank is the quickest way to order them */

/* Each float's dtype, the type of its bits, its sign bit and the bits of its infinity. */
#define EACH_FLOAT_FORMAT(X)                      \
    X(DT_F16, uint16_t, 0x8000u, 0x7c00u)         \
    X(DT_F32, uint32_t, 0x80000000u, 0x7f800000u) \
    X(DT_F64, uint64_t, 0x8000000000000000u, 0x7ff0000000000000u)

#define DEFINE_FLOAT_KEY(dtype, Bits, SIGN, INFINITE)                                   \
    static inline Bits key_of_##dtype(Bits bits)                                        \
    {                                                                                   \
        Bits size = bits & (SIGN - 1), top = 8 * sizeof(Bits) - 1;                      \
        Bits if_negative = -(bits >> top), if_nan = -((Bits)(INFINITE - size) >> top);  \
        return (Bits)(SIGN + ((size ^ if_negative) - if_negative)) | if_nan;            \
    }
EACH_FLOAT_FORMAT(DEFINE_FLOAT_KEY)

/* The keys of n contiguous elements. With `descending`, the largest element has the least. */
void read_keys(DType dtype, const void *elements, npy_intp n, bool descending, uint64_t *keys);

/* The places of the keys in ascending order, and of equal keys in their own. Needs no GIL. */
void order_keys(const uint64_t *keys, npy_intp n, uint64_t *order);

/* NumPy's vectorised sort. */
void sort_words(uint64_t *words, npy_intp n);

#endif
