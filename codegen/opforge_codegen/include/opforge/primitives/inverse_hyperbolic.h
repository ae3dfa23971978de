/* asinh, acosh and atanh within 2 ulp. */

/* From here up a square has swallowed the 1 beside it, and further up it overflows. */
OF_CONSTANT real T(square_limit) = 0x1p60f;

/* 1 / (2 x) within an eighth, and exact at 1. */
OF_INLINE real T(rough_half_inverse)(real x)
{
    return T(from_bits)(T(to_bits)(1) + T(to_bits)(0.5f) - T(to_bits)(x));
}

/* log(1 + a + b) for finite a >= b >= 0. The sum is rounded only after its power of two is gone. */
OF_INLINE real T(log1p_of_sum)(real a, real b)
{
    real half = T(fma)(0.5f, a, T(fma)(0.5f, b, 0.5f));
    T(parts) parts = T(split_normal)(half, 0.75f);
    word k_field = T(to_bits)(half) - T(to_bits)(parts.mantissa) + (T(fraction_mask) + 1);
    real offset = T(fma)(T(from_bits)(T(to_bits)(4) - k_field), 0.25f, -1);
    real f = (T(from_bits)(T(to_bits)(a) - k_field) + offset) + T(from_bits)(T(to_bits)(b) - k_field);
    T(pair) y = T(add_octaves)(parts.exponent + 1, T(log1p_reduced)(f));
    return y.hi + y.lo;
}

/* Both of these correct their square root by its residual. */
OF_INLINE real T(asinh)(real x)
{
    real a = T(abs)(x), root = T(sqrt)(T(fma)(a, a, 1)), excess = root - 1;
    real residual = T(fma)(-excess, excess, T(fma)(a, a, -2 * excess));
    excess = T(fma)(residual, T(rough_half_inverse)(root), excess);
    real y = T(log1p_of_sum)(a, T(select)(a < T(square_limit), excess, a));
    return T(copysign)(T(select)(a < T(inf), y, a), x);
}

OF_INLINE real T(acosh)(real x)
{
    real excess = x - 1, root = T(sqrt)(T(fma)(x, x, -1));
    real residual = T(fma)(excess, excess, T(fma)(-root, root, 2 * excess));
    excess = T(fma)(residual, T(rough_half_inverse)(root), excess);
    bool large = x > T(square_limit);
    real y = T(log1p_of_sum)(T(select)(large, x, root), T(select)(large, x, excess));
    return T(select)(x < 1, T(nan), T(select)(x < T(inf), y, x));
}

/* k log(2) / 2 + atanh(s), where (1 + a) / (1 - a) = 2^k (1 + s) / (1 - s). Below 1/3, s = a. */
OF_INLINE real T(atanh)(real x)
{
    real a = T(abs)(x), gap = 1 - a;
    word rough_log = T(to_bits)(1 + a) - T(to_bits)(gap) + T(fraction_mask) / 2;
    word k_field = rough_log & ~T(fraction_mask) & -(word)(a > 0.333f);
    real k = T(from_bits)(k_field >> T(fraction_bits) | T(to_bits)(T(shifter))) - T(shifter);
    real weight = T(from_bits)(k_field + T(to_bits)(0.5f)) - 0.5f;
    real s = T(fma)(-weight, gap, a) / T(fma)(weight, gap, 1), z = T(padded_square)(s);
    real tail = T(fma)(s * z, T(atanh_poly)(z), k * (0.5f * T(log_of_2_lo)));
    real y = T(fma)(k, 0.5f * T(log_of_2_hi), s + tail);
    return T(copysign)(T(select)(a < 1, y, T(select)(a == 1, T(inf), T(nan))), x);
}
