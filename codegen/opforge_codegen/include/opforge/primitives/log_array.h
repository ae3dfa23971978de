/* Logarithms of whole arrays, for targets with nothing faster than the inline functions.
 * out is either x itself or disjoint from it. */

#define DEFINE_ARRAY(name)                                                                         \
    static inline void T(name##_array)(ptrdiff_t n, const real *x, real *out)                      \
    {                                                                                              \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t i = 0; i < n; i++)                                                          \
            out[i] = T(name)(x[i]);                                                                \
    }

DEFINE_ARRAY(log)
DEFINE_ARRAY(log2)
DEFINE_ARRAY(log10)
DEFINE_ARRAY(log1p)

#undef DEFINE_ARRAY
