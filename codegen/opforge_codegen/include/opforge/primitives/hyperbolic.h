/* sinh, cosh and tanh within 2 ulp. */

/* With |x| = k log(2) + r: half of sinh and cosh of k log(2), and twice sinh(r) and cosh(r) - 1.
 * The halves are finite wherever the result is. */
typedef struct {
    real odd, even, sinh, cosh_excess;
    real rise, fall; /* 2^(k - 2) and its inverse */
} T(hyperbola);

OF_INLINE T(hyperbola) T(hyperbola_of)(real x)
{
    const real limit = BY_TYPE(89.7f, 710.7), shifter = T(shifter) + (T(bias) - 2);
    real a = T(select)(T(abs)(x) > limit, limit, T(abs)(x));
    real shifted = T(fma)(a, T(log2_of_e_hi), shifter), k = shifted - shifter;
    real exact = T(fma)(-k, T(ln2_hi), a), r = T(fma)(-k, T(ln2_lo), exact);
    real z = T(padded_square)(r);
    word power = T(to_bits)(shifted) << T(fraction_bits);
    real rise = T(from_bits)(power), fall = T(from_bits)(2 * T(to_bits)(1) - power);
    real sinh = T(fma)(2, exact, T(fma)(r * z, T(sinh_poly)(z), k * (-2 * T(ln2_lo))));
    return (T(hyperbola)){T(fma)(fall, -0.0625f, rise), T(fma)(fall, 0.0625f, rise), sinh,
                          z * T(cosh_poly)(z), rise, fall};
}

OF_INLINE real T(sinh)(real x)
{
    T(hyperbola) h = T(hyperbola_of)(x);
    return T(copysign)(T(fma)(2, h.odd, T(fma)(h.even, h.sinh, h.odd * h.cosh_excess)), x);
}

OF_INLINE real T(cosh)(real x)
{
    T(hyperbola) h = T(hyperbola_of)(x);
    real rest = T(fma)(h.odd, h.sinh, T(fma)(h.even, h.cosh_excess, 0.125f * h.fall));
    return T(fma)(2, h.rise, rest);
}

/* h / (1 + h) with h = expm1(2|x|) / 2. k is rounded down, so that nothing in h cancels, and
 * where k is large enough for the error of log(2) to show, the result no longer depends on it. */
OF_INLINE real T(tanh)(real x)
{
    const real shifter = T(shifter) + T(bias);
    real a = T(select)(T(abs)(x) > 20, 20, T(abs)(x));
    real shifted = T(fma)(a - 0.171875f, 2 * T(log2_of_e_hi), shifter);
    real r = T(fma)(shifted - shifter, -0.5f * T(ln2_hi), a);
    real power = T(from_bits)(T(to_bits)(shifted) << T(fraction_bits));
    real h = T(fma)(power, T(fma)(r, r * T(tanh_poly)(r), r), T(fma)(power, 0.5f, -0.5f));
    real inverse = 1 / (1 + h), y = h * inverse;
    return T(copysign)(T(fma)(T(fma)(-y, h, h - y), inverse, y), x);
}
