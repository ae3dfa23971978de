/* Taking powers of two out of a value, and putting them back. */

typedef struct {
    real exponent, mantissa;
} T(parts);

/* 2^k for an integer k in the normal range. */
OF_INLINE real T(normal_power)(real k)
{
    return T(from_bits)(T(to_bits)(k + (T(shifter) + T(bias))) << T(fraction_bits));
}

/* 2^k for any integer k, but 0 below the normal range. */
OF_INLINE real T(power_of_two)(real k) { return T(normal_power)(T(clamp)(k, -T(bias), T(bias) + 1)); }

/* x = 2^exponent * mantissa with the mantissa in [low, 2 low), for normal x > 0 and low <= 1. */
OF_INLINE T(parts) T(split_normal)(real x, real low)
{
    word bits = T(to_bits)(x) + (T(to_bits)(1) - T(to_bits)(low));
    real shifted = T(from_bits)(bits >> T(fraction_bits) | T(to_bits)(T(shifter)));
    real mantissa = T(from_bits)((bits & T(fraction_mask)) + T(to_bits)(low));
    return (T(parts)){shifted - (T(shifter) + T(bias)), mantissa};
}

/* The same for subnormal x too. */
OF_INLINE T(parts) T(split)(real x, real low)
{
    bool subnormal = x < T(tiny);
    T(parts) parts = T(split_normal)(x * T(select)(subnormal, 0x1p60f, 1), low);
    parts.exponent -= T(select)(subnormal, 60, 0);
    return parts;
}

/* floor(log2 |x|), or 0 for zero, infinity and NaN. */
OF_INLINE real T(exponent)(real x)
{
    x = T(abs)(x);
    return T(select)((x > 0) & (x < T(inf)), T(split)(x, 1).exponent, 0);
}

/* x * 2^k for any integer k. Three factors span the format. The most extreme comes last, so an
 * earlier product is inexact only if the result is zero or infinite anyway. */
OF_INLINE real T(scale)(real x, real k)
{
    real last = T(clamp)(k, 1 - T(bias), T(bias));
    real second = T(clamp)(k - last, 1 - T(bias), T(bias));
    real first = T(clamp)(k - last - second, 1 - T(bias), T(bias));
    return x * T(normal_power)(first) * T(normal_power)(second) * T(normal_power)(last);
}
