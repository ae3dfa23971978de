/* pow within 1.5 ulp, as exp(y log |x|). The error stays under 1 ulp for moderate y, so a power
 * that is representable comes out exactly. */

/* log(x) for finite x > 0, with the extra bits that exp will magnify: 8 for float, 11 for double.
 * log(1 + f) = 2 s + s^3 (2/3 + s^2 P(s^2)) with s = f / (2 + f); only P's rounding is dropped. */
OF_INLINE T(pair) T(log_pair)(real x)
{
    T(parts) parts = T(split)(x, T(sqrt_half));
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

OF_INLINE real T(pow)(real x, real y)
{
    real base = T(abs)(x);
    T(pair) log = T(log_pair)(base);
    T(pair) product = T(product_pair)(y, T(log_special)(base, log.hi));
    bool in_range = T(abs)(product.hi) < T(exp_limit);
    T(octaves) reduced = T(reduce_octaves)(T(clamp)(product.hi, -T(exp_limit), T(exp_limit)));
    reduced.r.lo += T(select)(in_range, T(fma)(y, log.lo, product.lo), 0);
    real power = T(select)((base == 1) | (y == 0), 1, T(exp_reduced)(reduced));

    bool integer = T(trunc)(y) == y, even = 2 * T(trunc)(0.5f * y) == y;
    power = T(copysign)(power, T(select)(integer & !even, x, 1));
    return T(select)((x < 0) & (x > -T(inf)) & !integer, T(nan), power);
}
