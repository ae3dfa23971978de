/* Exponentials, within 1 ulp: x = k log(2) + r with |r| <= log(2) / 2. */

/* exp(x) is zero or infinite well before |x| reaches this. The margin spares exp(-inf) the slow
 * microcode that x86 runs for a product just below the subnormals. */
OF_CONSTANT real T(exp_limit) = BY_TYPE(170, 1000);

typedef struct {
    real k;
    T(pair) r;
} T(octaves);

/* r.hi is exact. */
OF_INLINE T(octaves) T(reduce_octaves)(real x)
{
    real k = T(fma)(x, T(log2_of_e_hi), T(shifter)) - T(shifter);
    return (T(octaves)){k, {T(fma)(-k, T(ln2_hi), x), -k * T(ln2_lo)}};
}

/* y * 2^k for y near 1, in two halves so that each is normal. Cheaper than the general scale. */
OF_INLINE real T(scale_near_one)(real y, real k)
{
    word both = T(to_bits)(k + (T(shifter) + 2 * T(bias))), half = both >> 1;
    return y * T(from_bits)(half << T(fraction_bits)) *
           T(from_bits)((both - half) << T(fraction_bits));
}

OF_INLINE real T(exp_reduced)(T(octaves) x)
{
    real r = x.r.hi + x.r.lo;
    T(pair) head = T(sum_pair)(1, x.r.hi);
    real tail = T(fma)(r * r, T(fma)(r, T(exp_poly)(r), 0.5f), head.lo + x.r.lo);
    return T(scale_near_one)(head.hi + tail, x.k);
}

OF_INLINE real T(exp)(real x)
{
    return T(exp_reduced)(T(reduce_octaves)(T(clamp)(x, -T(exp_limit), T(exp_limit))));
}

/* 2^k ((1 - 2^-k) + expm1(r)). The sum can cancel two bits, so r + r^2/2 is kept exactly. */
OF_INLINE real T(expm1)(real x)
{
    T(octaves) reduced = T(reduce_octaves)(T(clamp)(x, -40, T(exp_limit)));
    real k = reduced.k, r = reduced.r.hi;
    T(pair) head = T(fma_pair)(0.5f * r, r, r);
    real tail = T(fma)(r, r * r * T(exp_poly)(r), head.lo);
    tail = T(fma)(reduced.r.lo, 1 + head.hi + tail, tail);

    /* Past 2^-64 the 1 that is subtracted no longer shows. */
    T(pair) offset = T(sum_pair)(1, -T(power_of_two)(T(select)(k > 64, -64, -k)));
    T(pair) sum = T(sum_pair)(offset.hi, head.hi);
    return T(copysign)(T(scale_near_one)(sum.hi + (sum.lo + offset.lo + tail), k), x);
}
