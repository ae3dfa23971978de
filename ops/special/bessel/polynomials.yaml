# Orders 0 and 1 by fitted polynomials, for a >= 0: power series near 0 (DLMF 10.8, 10.31), and
# further out the slowly varying factors of the large-argument forms (10.18, 10.40).
include: [../coefficients/bessel.yaml]
helpers:
  bessel_less_evens(t): t - 2 * prim.rint(0.5 * t)
  # a / pi modulo 2, as a pair, for a huge a (Payne and Hanek). The leading digits of 1 / pi add
  # only even numbers, so a window of four slides past them. No lane needs a scalar path.
  bessel_by_digits(a, digits, base): |
    window = digits[:4]
    for digit in digits[4:]:
        if a >= 4 * base * base:
            a, window = a * (1 / base), (window[1], window[2], window[3], digit)
    first, first_error = two_product(a, window[0])
    second, second_error = two_product(a * (1 / base), window[1])
    third, third_error = two_product(a * (1 / base ** 2), window[2])
    total, error = 0, prim.fma(a * (1 / base ** 3), window[3], third_error)
    for part in (first, first_error, second, second_error, third):
        total, lost = two_sum(total, bessel_less_evens(part))
        error += lost
    total, error
  bessel_over_pi(a): |
    if a > (2.0 ** 44 if is_double else 2.0 ** 17):
        if is_double:
            return bessel_by_digits(a, bessel_digits_double, 2.0 ** 52)
        return bessel_by_digits(a, bessel_digits_single, 2.0 ** 23)
    product, error = two_product(a, bessel_inverse_pi[0])
    product, prim.fma(a, bessel_inverse_pi[1], error)
  # sqrt(w) (1 + excess) / 4 times sin(a + pi (offset + drift)). The offset is a whole number of quarters.
  bessel_wave(a, w, excess, offset, drift): |
    turns, error = bessel_over_pi(a)
    whole = prim.rint(turns + (offset + (error + drift)))
    t = (turns - (whole - offset)) + (error + drift)
    rest = bessel_sine(t * t)
    sine = prim.fma(t, 3, t * prim.fma(3 + rest, excess, rest))
    sine * (sqrt(w) * (0.25 if bessel_less_evens(whole) == 0 else -0.25))
  bessel_wave0(a, offset): |
    w = 32 / pi / a
    bessel_wave(a, w, bessel_modulus0(w * w), offset, w * bessel_phase0(w * w))
  bessel_wave1(a, offset): |
    w = 32 / pi / a
    bessel_wave(a, w, bessel_modulus1(w * w), offset, w * bessel_phase1(w * w))

  bessel_j0(a): |
    if a < 2:
        return prim.fma(a * a, bessel_j0_small(a * a), 1)
    if a < 6:
        return bessel_j0_low(a - 3) if a < 4 else bessel_j0_middle(a - 5)
    bessel_wave0(a, 0.25)
  bessel_j1(a): |
    if a < 2:
        return prim.fma(a, 0.5, a * (a * a * bessel_j1_small(a * a)))
    if a < 6:
        return bessel_j1_low(a - 3) if a < 4 else bessel_j1_middle(a - 5)
    bessel_wave1(a, -0.25)
  bessel_y0(a): |
    if a < 0:
        return nan
    if a < 2:
        z, logarithm = a * a, log(a)
        factor = prim.fma(z * (2 / pi), bessel_j0_small(z), 2 * bessel_inverse_pi[1])
        rest = prim.fma(logarithm, factor, bessel_y0_small(z))
        return -inf if a == 0 else prim.fma(logarithm, 2 / pi, rest)
    if a < 6:
        return bessel_y0_low(a - 3) if a < 4 else bessel_y0_middle(a - 5)
    bessel_wave0(a, -0.25)
  bessel_y1(a): |
    if a < 0:
        return nan
    if a < 2:
        z = a * a
        rest = prim.fma(log(a), prim.fma(z * (2 / pi), bessel_j1_small(z), 1 / pi), bessel_y1_small(z))
        return -inf if a == 0 else prim.fma(a, rest, -2 / pi / a)
    if a < 6:
        return bessel_y1_low(a - 3) if a < 4 else bessel_y1_middle(a - 5)
    bessel_wave1(a, -0.75)

  # The modified functions are head * (1 + excess), which is rounded once, with or without exp(a).
  bessel_joined(parts): prim.fma(parts[0], parts[1], parts[0])
  bessel_times_exp(parts, a): |
    limit = 1200 if is_double else 160
    a = minimum(maximum(a, -limit), limit)
    power = prim.rint(a * log2_e)
    r = prim.fma(-power, ln_2_error, prim.fma(-power, ln_2, a))
    rest = r * r * prim.fma(r, exp_series(r), 0.5)
    grown = bessel_joined((parts[0], r + prim.fma(parts[1], 1 + (r + rest), rest)))
    half = prim.rint(0.5 * power)
    grown * prim.power_of_two(half) * prim.power_of_two(power - half)

  # Of i0 and i1 below 2, and of i0e and i1e from there on.
  bessel_i0_parts(a): |
    if a < 2:
        return 1 + a * a * bessel_i0_small(a * a), 0
    if a < 8:
        return bessel_i0e_middle(a - 5), 0
    w = 8 / pi / a
    0.25 * sqrt(w), bessel_i0e_large(w - 0.16)
  bessel_i1_parts(a): |
    if a < 2:
        return prim.fma(a, 0.5, a * (a * a * bessel_i1_small(a * a))), 0
    if a < 8:
        return bessel_i1e_middle(a - 5), 0
    w = 8 / pi / a
    0.25 * sqrt(w), bessel_i1e_large(w - 0.16)

  bessel_k0_near(a): |
    z, logarithm = a * a, log(a)
    inf if a == 0 else prim.fma(-logarithm, z * bessel_i0_small(z), bessel_k0_small(z)) - logarithm
  bessel_k1_near(a): |
    z = a * a
    rest = prim.fma(log(a), prim.fma(z, bessel_i1_small(z), 0.5), bessel_k1_small(z))
    inf if a == 0 else prim.fma(a, rest, 1 / a)
  # Of k0 and k1 below 1, and of k0e and k1e from there on.
  bessel_k0_parts(a): |
    s = sqrt(8 * pi / a)
    (bessel_k0_near(a), 0) if a < 1 else (0.25 * s, bessel_k0e_large(s - 2.5))
  bessel_k1_parts(a): |
    s = sqrt(8 * pi / a)
    (bessel_k1_near(a), 0) if a < 1 else (0.25 * s, bessel_k1e_large(s - 2.5))
  bessel_k_times_exp(parts, exponent): inf if parts[0] == inf else bessel_times_exp(parts, exponent)
