/* asin, acos and atan within 2 ulp. */

/* n pi/4 + w + w z P(z). The high part of pi/4 is short enough for its multiples to be exact. */
OF_INLINE real T(add_arc)(real n, real w, real z)
{
    real head = T(fma)(n, T(quarter_pi_hi), w), lost = T(fma)(n, T(quarter_pi_hi), -head) + w;
    return head + T(fma)(w * z, T(asin_poly)(z), T(fma)(n, T(quarter_pi_lo), lost));
}

/* Beyond 1/2 both use the half angle, whose sine is sqrt(z). */
OF_INLINE real T(asin)(real x)
{
    real a = T(abs)(x), rest = T(fma)(a, -0.5f, 0.5f);
    bool steep = a > 0.5f;
    real w = T(select)(steep, -2 * T(sqrt)(rest), a);
    real z = T(select)(steep, rest, T(padded_square)(a));
    return T(copysign)(T(add_arc)(T(select)(steep, 2, 0), w, z), x);
}

OF_INLINE real T(acos)(real x)
{
    real rest = T(fma)(T(abs)(x), -0.5f, 0.5f), two = T(copysign)(2, x);
    bool steep = T(abs)(x) > 0.5f;
    real w = T(select)(steep, two * T(sqrt)(rest), -x);
    return T(add_arc)(T(select)(steep, 2 - two, 2), w, T(select)(steep, rest, T(padded_square)(x)));
}

/* n pi/4 + atan(t). The first turn comes where the result passes 1/2, and so can afford it. */
OF_INLINE real T(atan)(real x)
{
    real a = T(abs)(x);
    bool turned = a > 0.55f, steep = a > 1.85f;
    real n = T(select)(steep, 2, T(select)(turned, 1, 0));
    real t = T(select)(steep, -1, a - n) / T(select)(steep, a, T(fma)(n, a, 1));
    real z = T(padded_square)(t);
    real tail = T(fma)(t * z, T(wide_atan_poly)(z), n * T(quarter_pi_lo));
    return T(copysign)(T(fma)(n, T(quarter_pi_hi), t + tail), x);
}
