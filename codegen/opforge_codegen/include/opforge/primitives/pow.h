/* pow within 1.5 ulp, as exp(y log |x|). The error stays under 1 ulp for moderate y, so a power
 * that is representable comes out exactly. */

/* The logarithm, with the extra bits that exp will magnify: 8 for float, 11 for double.
 * log(1 + f) = 2 s + s^3 (2/3 + s^2 P(s^2)) with s = f / (2 + f); only P's rounding is dropped. */
OF_INLINE T(pair) T(log_pair)(T(parts) parts)
{
    real f = parts.mantissa - 1, s = f / (2 + f);
    T(pair) z = T(product_pair)(s, s);
    T(pair) cube = T(product_pair)(s, z.hi);
    cube.lo = T(fma)(s, z.lo, cube.lo);

    real p = T(pow_log_poly)(z.hi);
    T(pair) factor = T(fma_pair)(z.hi, p, T(two_thirds_hi));
    factor.lo += T(fma)(z.lo, p, T(two_thirds_lo));

    T(pair) y = T(fma_pair)(cube.hi, factor.hi, 2 * s);
    y.lo = T(fma)(cube.hi, factor.lo, T(fma)(cube.lo, factor.hi, y.lo));

    /* The division's remainder adds remainder / (1 + s), here to six terms. */
    real remainder = T(fma)(-s, f, T(fma)(-2, s, f));
    real series = T(fma)(z.hi, 1 + z.hi, 1);
    y.lo = T(fma)(T(fma)(-s, remainder, remainder), series, y.lo);
    return T(add_octaves)(parts.exponent, y);
}

/* Whether of_pow returns a meaningless value. It takes a moderate y, an x that is 0 or normal, and
 * a result that is 0 or normal. */
OF_INLINE bool T(is_rare_power)(real x, real y)
{
    real base = T(abs)(x), size = T(abs)(y * T(log_pair)(T(split_normal)(base, T(sqrt_half))).hi);
    bool is_whole = (y + T(shifter)) - T(shifter) == y;
    bool is_usual = (base >= T(tiny)) & (base < T(inf)) & (size < BY_TYPE(86, 707));
    return !((is_usual | ((x == 0) & (y > 0))) & ((x >= 0) | is_whole) & (T(abs)(y) < 0x1p21f));
}

OF_INLINE real T(pow)(real x, real y)
{
    T(pair) log = T(log_pair)(T(split_normal)(T(abs)(x), T(sqrt_half)));
    T(pair) product = T(product_pair)(y, log.hi);
    T(octaves) reduced = T(reduce_octaves)(product.hi);
    reduced.r.lo += T(fma)(y, log.lo, product.lo);
    word octaves = (T(to_bits)(reduced.shifted) - 2 * T(bias)) << T(fraction_bits);
    word size = (T(to_bits)(T(exp_near_zero)(reduced.r)) + octaves) & -(word)(x != 0);
    real shifted = y + T(shifter);
    word is_odd = T(to_bits)(shifted) << (T(width) - 1) & -(word)(shifted - T(shifter) == y);
    return T(from_bits)(size | (T(to_bits)(x) & is_odd));
}

/* Right for every x and y. */
OF_INLINE real T(pow_slow)(real x, real y)
{
    real base = T(abs)(x);
    T(pair) log = T(log_pair)(T(split)(base, T(sqrt_half)));
    T(pair) product = T(product_pair)(y, T(log_special)(base, log.hi));
    bool in_range = T(abs)(product.hi) < T(exp_limit);
    T(octaves) reduced = T(reduce_octaves)(T(overflowing)(product.hi, T(exp_limit)));
    reduced.r.lo += T(select)(in_range, T(fma)(y, log.lo, product.lo), 0);
    real power = T(vanishing)(T(exp_reduced)(reduced), product.hi, T(exp_limit));
    power = T(select)((base == 1) | (y == 0), 1, power);

    bool integer = T(trunc)(y) == y, even = 2 * T(trunc)(0.5f * y) == y;
    power = T(copysign)(power, T(select)(integer & !even, x, 1));
    return T(select)((x < 0) & (x > -T(inf)) & !integer, T(nan), power);
}
