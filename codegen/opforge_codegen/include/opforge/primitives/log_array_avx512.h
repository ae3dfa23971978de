/* Logarithms of whole arrays, under 1 ulp, from tables that fit in registers.
 * out is either x itself or disjoint from it. The last bit can differ from the inline functions'.
 *
 * x = 2^k m with m in [1, 2). The top bits of m pick a short inverse for which r = m inverse - 1 is
 * exact, and log(x) = k log(2) - log(inverse) + log(1 + r). The high parts of the first two terms
 * lie on one grid, so their sum is exact too, and just below x = 1 they cancel to nothing. The
 * rest is no larger than the result, so rounding it and then the total costs at most 0.75 ulp.
 */

#define vector BY_TYPE(__m512, __m512d)
#define V(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#define TO_BITS BY_TYPE(_mm512_castps_si512, _mm512_castpd_si512)

enum {
    T(lanes) = 512 / T(width),
    T(log_table_bits) = BY_TYPE(5, 4),
    T(log_table_terms) = sizeof T(log_table_poly) / sizeof(real),
};

typedef struct {
    vector first, second;
} T(table);

/* Loaded before the loop, since the compiler must assume that a vector store aliases anything. */
typedef struct {
    T(table) inverse, hi, lo;
    T(pair) of_2;
    real of_e;
    const real *poly;
} T(log_base);

OF_INLINE T(table) T(load_table)(const real *values)
{
    return (T(table)){V(loadu)(values), V(loadu)(values + T(lanes))};
}

OF_INLINE vector T(look_up)(T(table) table, vector m)
{
    __m512i index = BY_TYPE(_mm512_srli_epi32, _mm512_srli_epi64)(
        TO_BITS(m), T(fraction_bits) - T(log_table_bits));
    return V(permutex2var)(table.first, index, table.second);
}

/* The logarithm of each lane of x, or of 1 + x. */
OF_INLINE vector T(log_vector)(T(log_base) base, bool plus_one, vector x)
{
    vector one = V(set1)(1), u = x;
    if (plus_one)
        u += one;
    /* Special values need no test: k is infinite for zero and infinity, m is NaN below zero. */
    vector k = V(getexp)(u);
    vector m = V(getmant)(u, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan);
    vector inverse = T(look_up)(base.inverse, m);
    vector r = V(fmsub)(m, inverse, one);
    vector hi = V(fmadd)(k, V(set1)(base.of_2.hi), T(look_up)(base.hi, m));
    vector lo = T(look_up)(base.lo, m);
    if (base.of_2.lo != 0)
        lo = V(fmadd)(k, V(set1)(base.of_2.lo), lo);

    if (plus_one) {
        /* What 1 + x rounded away goes back into r, which for small x is then x itself. */
        vector lost = V(scalef)(x - (u - one), -k), restored = V(fmadd)(lost, inverse, r);
        lo += V(fmadd)(lost, inverse, r - restored);
        r = restored;
    }

    vector p = V(set1)(base.poly[T(log_table_terms) - 1]);
#pragma GCC unroll 16
    for (int i = T(log_table_terms) - 2; i >= 0; i--)
        p = V(fmadd)(p, r, V(set1)(base.poly[i]));
    vector y = hi + V(fmadd)(r, V(set1)(base.of_e), V(fmadd)(r, p, lo));
    if (!plus_one)
        return y;

    /* Gives log1p(-0) its sign. */
    y = (vector)(TO_BITS(y) | (TO_BITS(x) & TO_BITS(V(set1)(-0.0f))));

    /* An infinite k made `lost` NaN. One hex digit per class of u, from the left: positive and 1
     * keep y (0), negative and -inf give NaN (3), +inf stays (5), zero gives -inf (4), and a
     * NaN stays (2). */
    return V(fixupimm)(y, u, _mm512_set1_epi32(0x03530422), 0);
}

/* Fewer elements than a register holds. */
OF_INLINE void T(log_few)(T(log_base) base, bool plus_one, ptrdiff_t n, const real *x, real *out)
{
    BY_TYPE(__mmask16, __mmask8) mask = (1u << n) - 1;
    V(mask_storeu)(out, mask, T(log_vector)(base, plus_one, V(maskz_loadu)(mask, x)));
}

OF_INLINE void T(log_loop)(T(log_base) base, bool plus_one, ptrdiff_t n, const real *x, real *out)
{
    /* Start at a cache line of out, since every store would otherwise straddle two. */
    ptrdiff_t i = n > 4 * T(lanes) ? -(uintptr_t)out % 64 / sizeof(real) : 0;
    if (i > 0)
        T(log_few)(base, plus_one, i, x, out);
    for (; i + T(lanes) <= n; i += T(lanes))
        V(storeu)(out + i, T(log_vector)(base, plus_one, V(loadu)(x + i)));
    if (i < n)
        T(log_few)(base, plus_one, n - i, x + i, out + i);
}

#define DEFINE_ARRAY(name, base_name, plus_one)                                                    \
    static inline void T(name##_array)(ptrdiff_t n, const real *x, real *out)                      \
    {                                                                                              \
        T(log_base) base = {                                                                       \
            .inverse = T(load_table)(T(log_table_inverse)),                                        \
            .hi = T(load_table)(T(base_name##_table_hi)),                                          \
            .lo = T(load_table)(T(base_name##_table_lo)),                                          \
            .of_2 = {T(base_name##_of_2_hi), T(base_name##_of_2_lo)},                              \
            .of_e = T(base_name##_of_e_hi),                                                        \
            .poly = T(base_name##_table_poly),                                                     \
        };                                                                                         \
        T(log_loop)(base, plus_one, n, x, out);                                                    \
    }

DEFINE_ARRAY(log, log, false)
DEFINE_ARRAY(log2, log2, false)
DEFINE_ARRAY(log10, log10, false)
DEFINE_ARRAY(log1p, log, true)

#undef DEFINE_ARRAY
#undef TO_BITS
#undef V
#undef vector
