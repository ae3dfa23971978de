# Every Bessel function is an integral of exp(x g(t) - v t), with g = sinh, cosh or -cosh (DLMF
# 10.9.17-18, 10.32.9, 10.32.12). The integrand is taken relative to its value at a centre, which is
# at or near a saddle point. Only that value has a large exponent, and needs doubled numbers.
helpers:
  # cosh(t) - 1 and sinh(t) - t for z = t^2 up to 4; for z = -t^2 down to -10, cos(t) - 1 and sin(t) - t.
  bessel_rests(t, z): z * prim.fma(z, bessel_cosh_rest(z), 0.5), t * z * bessel_sinh_rest(z)
  bessel_cos_sin(angle): |
    t = prim.fma(prim.rint(angle * (0.5 / pi)), -2 * pi, angle)
    even, odd = bessel_rests(t, -t * t)
    1 + even, t + odd
  # exp(power) for a term of a sum, which needs no care at the ends of the range.
  bessel_term(power): |
    power = power if power > -200 else -200
    octaves = prim.rint(power * log2_e)
    r = prim.fma(-octaves, ln_2, power)
    (1 + prim.fma(r * r, prim.fma(r, exp_series(r), 0.5), r)) * prim.power_of_two(octaves)
  bessel_hypot(a, b): maximum(a, b) * sqrt(1 + (minimum(a, b) / maximum(a, b)) ** 2)
  bessel_leg(a, b): sqrt(abs(a - b)) * sqrt(0.5 * a + 0.5 * b) * sqrt(2.0)

  # log(1 + top / x), where the quotient may overflow.
  bessel_distance(top, x): |
    is_tiny = x < 2.0 ** -800
    log1p(top / (x * 2.0 ** 300 if is_tiny else x)) + (300 * ln_2 if is_tiny else 0)
  # The top whose distance is asinh(v / x).
  bessel_sinh_top(v, x): prim.fma(v, 0.5 * v / (0.5 * x + 0.5 * bessel_hypot(v, x)), v)
  # x (cosh(c) - 1) and x sinh(c), doubled. Half of c keeps the exponential in range.
  bessel_real_point(c, x): |
    growth = expm1(prim.doubled(0.5 * c))
    shrink = 1 / (growth + 1)
    sine = 0.5 * (growth + growth * shrink)
    2 * (x * sine * sine), 2 * (x * sine * (sine + shrink))
  # Orders so large give only zeros and infinities, and so do these, whose products can't overflow.
  bessel_tamed(v, x): |
    v, x = (v * 2.0 ** -24, maximum(x * 2.0 ** -24, tiny)) if v > 1e250 else (v, x)
    minimum(v, maximum(x * 1e250, 1e20)), x
  bessel_is_far(exponent): abs(prim.rounded(exponent)) > 1e5

  # factor * exp(exponent) * 2^power, for a doubled exponent.
  bessel_raised(factor, exponent, power): |
    rough = clamped(prim.rounded(exponent), 1e5)
    octaves = prim.rint(rough * log2_e)
    rest = 0 if bessel_is_far(exponent) else prim.rounded(exponent - octaves * (prim.doubled(ln_2) + ln_2_error))
    prim.scale(factor * exp(rest), clamped(power + octaves, 3000))
  # Derivatives in x weigh the integrand by powers of g. This gives a factor that brings x g(t) of
  # the given size near 1, and the power of two that it leaves out.
  bessel_weight_unit(size, x): |
    octaves, own = minimum(prim.exponent(size), 1000), prim.exponent(x)
    prim.power_of_two(-octaves) / prim.scale(x, -own), octaves - own
  # Terms below exp of this are left out. Weights lift the tails.
  bessel_cutoff(m, n): -38.5 - 2.0 * m - 3.0 * n
  # GCC does not vectorise a test of the lowest bit beside floats.
  bessel_is_odd(count): (count << 63) < 0
  bessel_parity(n): 1.0 if bessel_less_evens(n) == 0 else -1.0

  # At t = centre + u: the real part of x g(t) less a shift; the exponent less its value at the
  # centre; and the exponent's slope. At the centre x g is p + i p_imag, or level once shifted, and
  # x g' is q. Far from it, x g is better made from its two exponentials. A narrow integrand, which
  # a large order has, is too small there for that to matter.
  bessel_along_axis(u, centre, far, is_narrow): |
    p, p_imag, q, slope, level = centre
    side, log_big, log_small, small_sign, cosine, sine, shift = far
    order = q - slope
    if is_narrow or abs(u) < 2:
        even, odd = bessel_rests(u, u * u)
        rise, rise_imag = prim.fma(p, even, prim.fma(q, odd, slope * u)), p_imag * even
        height = level + prim.fma(order, u, rise)
        tilt, tilt_imag = prim.fma(p, u + odd, prim.fma(q, even, slope)), p_imag * (u + odd)
    else:
        big, small = exp(log_big + side * u), small_sign * exp(log_small - side * u)
        height = side * cosine * (big - small)
        rise, rise_imag = prim.fma(-order, u, height - p), sine * (big + small) - p_imag
        height -= shift
        tilt, tilt_imag = cosine * (big + small) - order, sine * (big - small)
    height, rise, rise_imag, tilt, tilt_imag
