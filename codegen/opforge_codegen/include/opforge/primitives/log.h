/* Logarithms, under 1 ulp: x = 2^k (1 + f) with f between -0.3 and 0.5. */

/* With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - f^2/2 + s (f^2/2 + s^2 P(s^2)). The first two
 * terms are kept exactly, and the rounded one is under a twelfth of the sum. */
OF_INLINE T(pair) T(log1p_reduced)(real f)
{
    real s = f / (2 + f), z = T(padded_square)(s), half = T(padded_half)(f);
    T(pair) head = T(fma_pair)(-half, f, f);
    return (T(pair)){head.hi, T(fma)(s, T(fma)(z, T(log_poly)(z), half * f), head.lo)};
}

/* k log(2) + y. The high part of log(2) is short enough for its product with k to be exact. */
OF_INLINE T(pair) T(add_octaves)(real k, T(pair) y)
{
    T(pair) sum = T(sum_pair)(k * T(log_of_2_hi), y.hi);
    return (T(pair)){sum.hi, T(fma)(k, T(log_of_2_lo), sum.lo) + y.lo};
}

/* y where x is positive and finite, and otherwise the logarithm of x in any base. */
OF_INLINE real T(log_special)(real x, real y)
{
    y = T(select)(x < T(inf), y, x);
    y = T(select)(x < 0, T(nan), y);
    return T(select)(x == 0, -T(inf), y);
}

OF_INLINE real T(log)(real x)
{
    T(parts) parts = T(split)(x, T(sqrt_half));
    T(pair) y = T(add_octaves)(parts.exponent, T(log1p_reduced)(parts.mantissa - 1));
    return T(log_special)(x, y.hi + y.lo);
}

/* The logarithm in the base where those of 2 and e are as given. */
OF_INLINE real T(log_in_base)(real x, T(pair) of_2, T(pair) of_e)
{
    T(parts) parts = T(split)(x, T(sqrt_half));
    T(pair) y = T(log1p_reduced)(parts.mantissa - 1);
    T(pair) sum = T(fma_pair)(y.hi, of_e.hi, parts.exponent * of_2.hi);
    real small = T(fma)(parts.exponent, of_2.lo, T(fma)(y.hi, of_e.lo, sum.lo));
    return T(log_special)(x, sum.hi + T(fma)(y.lo, of_e.hi, small));
}

OF_INLINE real T(log2)(real x)
{
    return T(log_in_base)(x, (T(pair)){T(log2_of_2_hi), T(log2_of_2_lo)},
                          (T(pair)){T(log2_of_e_hi), T(log2_of_e_lo)});
}

OF_INLINE real T(log10)(real x)
{
    return T(log_in_base)(x, (T(pair)){T(log10_of_2_hi), T(log10_of_2_lo)},
                          (T(pair)){T(log10_of_e_hi), T(log10_of_e_lo)});
}

/* The rounded 1 + x only picks k. Then f = x 2^-k + (2^-k - 1) is exact, for f in [-1/4, 1/2),
 * until k is so large that the 1 no longer matters. */
OF_INLINE real T(log1p)(real x)
{
    real rounded = 1 + x;
    T(parts) parts = T(split_normal)(rounded, 0.75f);
    word k_field = T(to_bits)(rounded) - T(to_bits)(parts.mantissa);
    /* Twice 2^-k, whose exponent field stays in range for the largest k. */
    real twice = T(from_bits)(T(to_bits)(2) - k_field);
    real f = T(from_bits)(T(to_bits)(x) - k_field) + T(fma)(twice, 0.5f, -1);
    T(pair) y = T(add_octaves)(parts.exponent, T(log1p_reduced)(f));
    return T(log_special)(rounded, T(copysign)(y.hi + y.lo, x));
}
