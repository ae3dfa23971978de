/* Exponentials, within 1 ulp: x = k log(2) + r with |r| <= log(2) / 2. */

/* Beyond this on either side, exp(x) is zero or infinite. */
OF_CONSTANT real T(exp_limit) = BY_TYPE(104, 746);

/* x86 stalls on a product that underflows, even to zero, but not on one that overflows. So an x
 * beyond either limit is taken to the upper one, and the infinity is then cleared if x is below.
 * That still raises a flag, which a reduction's `quick` stages rely on. */
OF_INLINE real T(overflowing)(real x, real limit) { return T(select)(T(abs)(x) > limit, limit, x); }

OF_INLINE real T(vanishing)(real y, real x, real limit)
{
    return T(from_bits)(T(to_bits)(y) ^ T(to_bits)(T(select)(x < -limit, T(inf), 0)));
}

/* Adding this rounds to k, and leaves two exponent fields' worth of it in the low bits. */
OF_CONSTANT real T(octave_shifter) = BY_TYPE(0x1.8p23f + 254, 0x1.8p52 + 2046);

typedef struct {
    real shifted, k;
    T(pair) r;
} T(octaves);

/* r.hi is exact. */
OF_INLINE T(octaves) T(reduce_octaves)(real x)
{
    real shifted = T(fma)(x, T(log2_of_e_hi), T(octave_shifter)), k = shifted - T(octave_shifter);
    return (T(octaves)){shifted, k, {T(fma)(-k, T(ln2_hi), x), -k * T(ln2_lo)}};
}

/* y * 2^k for y near 1, in two halves so that each is normal. Cheaper than the general scale. */
OF_INLINE real T(scale_near_one)(real y, real shifted)
{
    word both = T(to_bits)(shifted), half = both >> 1;
    return y * T(from_bits)(half << T(fraction_bits)) *
           T(from_bits)((both - half) << T(fraction_bits));
}

OF_INLINE real T(exp_near_zero)(T(pair) x)
{
    real r = x.hi + x.lo;
    T(pair) head = T(sum_pair)(1, x.hi);
    return head.hi + T(fma)(T(padded_square)(r), T(fma)(r, T(exp_poly)(r), 0.5f), head.lo + x.lo);
}

OF_INLINE real T(exp_reduced)(T(octaves) x)
{
    return T(scale_near_one)(T(exp_near_zero)(x.r), x.shifted);
}

OF_INLINE real T(exp)(real x)
{
    real y = T(exp_reduced)(T(reduce_octaves)(T(overflowing)(x, T(exp_limit))));
    return T(vanishing)(y, x, T(exp_limit));
}

OF_INLINE real T(exp2)(real x)
{
    const real limit = BY_TYPE(150, 1075);
    real a = T(overflowing)(x, limit);
    real shifted = a + T(octave_shifter), r = a - (shifted - T(octave_shifter));
    return T(vanishing)(T(scale_near_one)(T(fma)(r, T(exp2_poly)(r), 1), shifted), x, limit);
}

/* 2 (h - 1/2 + h expm1(r)) with h = 2^(k - 1). The sum can cancel two bits, so r + r^2/2 is kept
 * exactly. A tiny x is its own result, and is kept out of the products, which would underflow. */
OF_INLINE real T(expm1)(real x)
{
    bool is_tiny = T(abs)(x) < BY_TYPE(0x1p-25f, 0x1p-54);
    T(octaves) reduced = T(reduce_octaves)(T(select)(is_tiny, 0, T(clamp)(x, -40, BY_TYPE(89, 710))));
    real exact = reduced.r.hi, lo = reduced.r.lo, r = exact + lo;
    T(pair) head = T(fma_pair)(0.5f * exact, exact, exact);
    real tail = T(fma)(r * r * r, T(exp_poly)(r), T(fma)(lo, exact, head.lo + lo));
    real h = T(from_bits)((T(to_bits)(reduced.shifted) - (T(bias) + 1)) << T(fraction_bits));
    T(pair) offset = T(sum_pair)(h, -0.5f), sum = T(fma_pair)(h, head.hi, offset.hi);
    real half = sum.hi + T(fma)(h, tail, sum.lo + offset.lo);
    return T(select)(is_tiny, x, half + half);
}
