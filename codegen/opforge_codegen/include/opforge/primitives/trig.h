/* sin, cos and tan within 1.5 ulp: x = k pi/2 + r with |r| about pi/4 at most. */

/* Whether x is too large for of_sin, of_cos and of_tan, which then return a meaningless value. */
OF_INLINE bool T(is_rare_angle)(real x)
{
    real size = T(abs)(x);
    return (size > BY_TYPE(0x1p20f, 0x1p40)) & (size < T(inf));
}

/* pi/2 has three parts, since r can cancel to 2^-28 in float and 2^-61 in double. */
OF_INLINE T(pair) T(reduce_angle)(real x, real k)
{
    T(pair) middle = T(product_pair)(-k, T(half_pi_mid));
    T(pair) r = T(sum_pair)(T(fma)(-k, T(half_pi_hi), x), middle.hi);
    r.lo += T(fma)(-k, T(half_pi_lo), middle.lo);
    return r;
}

/* The sine and cosine of r, before their last rounding. The quadrant is in the low two bits. */
typedef struct {
    T(pair) sine, cosine;
    word quadrant;
} T(direction);

OF_INLINE T(direction) T(direction_of)(real x)
{
    real shifted = T(fma)(x, T(two_over_pi), T(shifter));
    T(pair) r = T(reduce_angle)(x, shifted - T(shifter));
    real z = r.hi * r.hi;
    T(pair) head = T(fma_pair)(-0.5f * r.hi, r.hi, 1);
    real sine_tail = T(fma)(r.hi, z * T(sin_poly)(z), r.lo * head.hi);
    real cosine_tail = T(fma)(z, z * T(cos_poly)(z), T(fma)(-r.hi, r.lo, head.lo));
    return (T(direction)){
        T(sum_pair)(r.hi, sine_tail), T(sum_pair)(head.hi, cosine_tail), T(to_bits)(shifted)};
}

/* sin(x + quarter_turns pi/2). The direction doesn't depend on the turns, so sin and cos of one x
 * share it. */
OF_INLINE real T(sin_turned)(real x, word quarter_turns)
{
    T(direction) d = T(direction_of)(x);
    word quadrant = d.quadrant + quarter_turns;
    real y = T(select)((quadrant & 1) == 0, d.sine.hi, d.cosine.hi);
    return T(from_bits)(T(to_bits)(y) ^ (quadrant & 2) << (T(width) - 2));
}

/* The quotient of the rounded sine and cosine could be 3 ulp off. */
OF_INLINE real T(tan)(real x)
{
    T(direction) d = T(direction_of)(x);
    bool even = (d.quadrant & 1) == 0;
    real top = T(select)(even, d.sine.hi, -d.cosine.hi);
    real top_lo = T(select)(even, d.sine.lo, -d.cosine.lo);
    real bottom = T(select)(even, d.cosine.hi, d.sine.hi);
    real bottom_lo = T(select)(even, d.cosine.lo, d.sine.lo);
    real inverse = 1 / bottom, y = top * inverse;
    real rest = T(fma)(-y, bottom_lo, T(fma)(-y, bottom, top) + top_lo);
    return T(select)(x == 0, x, T(fma)(rest, inverse, y));
}

OF_INLINE real T(sin)(real x) { return T(select)(x == 0, x, T(sin_turned)(x, 0)); }
OF_INLINE real T(cos)(real x) { return T(sin_turned)(x, 1); }

/* Right for every x, but not vectorisable. They call libm in the next wider type, because glibc's
 * double sin is thousands of ulps off near some large multiples of pi (0x1.7512069b7430dp+48). */
OF_INLINE real T(sin_careful)(real x)
{
    return T(is_rare_angle)(x) ? (real)BY_TYPE(OF_WIDE_f32, OF_WIDE_f64)(sin)(x) : T(sin)(x);
}

OF_INLINE real T(cos_careful)(real x)
{
    return T(is_rare_angle)(x) ? (real)BY_TYPE(OF_WIDE_f32, OF_WIDE_f64)(cos)(x) : T(cos)(x);
}

OF_INLINE real T(tan_careful)(real x)
{
    return T(is_rare_angle)(x) ? (real)BY_TYPE(OF_WIDE_f32, OF_WIDE_f64)(tan)(x) : T(tan)(x);
}
