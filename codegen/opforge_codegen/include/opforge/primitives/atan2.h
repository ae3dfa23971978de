/* atan2 within 1.2 ulp, with one division: the angle is n pi/4 +- atan(t) with |t| <= 1/2. */

OF_INLINE real T(atan2)(real y, real x)
{
    real a = T(abs)(y), b = T(abs)(x);
    bool steep = a > b;
    real large = T(select)(steep, a, b), small = T(select)(steep, b, a);

    /* Keeps the reciprocal normal, and the division's remainder clear of underflow. */
    real factor = T(select)(large > 0x1p60f, 0x1p-8f, 0x1p60f);
    large *= factor;
    small *= factor;

    /* Near the diagonal t = (small - large) / (small + large), whose numerator is exact. */
    bool diagonal = (small + small > large) | (small == T(inf));
    real turn = T(select)(diagonal, 1, 0);
    real numerator = T(fma)(-turn, large, small);
    T(pair) denominator = T(fma_pair)(turn, small, large);
    real inverse = 1 / denominator.hi, t = numerator * inverse, z = T(padded_square)(t);
    real t_lo = T(fma)(-t, denominator.lo, T(fma)(-t, denominator.hi, numerator)) * inverse;
    /* 1 - 0.8 z is within 0.012 of atan's slope, 1 / (1 + z). */
    real tail = T(fma)(t, z * T(atan_poly)(z), t_lo * T(fma)(z, -0.8f, 1));

    /* Two zeros or an infinity give NaN above, and lie on a multiple of pi/4. */
    bool ordinary = t_lo == t_lo;
    t = T(select)(ordinary, t, 0);
    tail = T(select)(ordinary, tail, 0);

    /* Measured from the y axis, the angle only changes sign with x. */
    real side = T(copysign)(1, x), sign = T(select)(steep, -side, side);
    real n = T(fma)(sign, turn, T(select)(steep, 2, T(fma)(side, -2, 2)));
    T(pair) sum = T(fma_pair)(sign, t, n * T(quarter_pi_hi));
    real angle = sum.hi + T(fma)(sign, tail, T(fma)(n, T(quarter_pi_lo), sum.lo));
    return T(select)((x != x) | (y != y), T(nan), T(copysign)(angle, y));
}
