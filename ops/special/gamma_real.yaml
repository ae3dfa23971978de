# The gamma function, its logarithm and that one's derivatives, on the real line.
helpers:
  gamma_is_pole(x): x <= 0 and x == prim.rint(x)

  # gammaln(a) - (a - 1/2) log(a) + a - log(2 pi) / 2, from a = 2.5 (DLMF 5.11.1).
  gamma_correction(a): |
    t = 1 / a
    t * gamma_stirling_series(t)
  # gammaln(a) for an offset of -1/2, and gammaln(a + 1) for 1/2, given the pair log(a).
  gamma_stirling(a, logarithm, offset): |
    less_one = two_sum(logarithm[0], -1)
    leading = gamma_times((less_one[0], less_one[1] + logarithm[1]), a)
    rest = pair_sum((offset * logarithm[0], offset * logarithm[1]), gamma_log_root_two_pi)
    pair_sum(leading, gamma_plus(rest, gamma_correction(a)))
  # gammaln(2 + f) as a pair, for f from -1/2 to 1/2.
  gammaln_near_two(f): |
    slope, error = ordered_sum(gammaln_slope_at_two[0], f * gammaln_series(f))
    gamma_times((slope, error + gammaln_slope_at_two[1]), f)

  # gammaln(x) as a pair, for x > -1/2 but not 0.
  gammaln_pair(x): |
    whole = prim.rint(x)
    steps = gamma_times(ordered_sum(1, x), abs(x)) if whole == 0 else (1, 0) if whole == 2 else (x, 0)
    logarithm = gamma_log(steps)
    gamma_stirling(x, logarithm, -0.5) if x > 2.5 else gamma_less(gammaln_near_two(x - whole), logarithm)
  # The same for any x but a pole, by reflection (DLMF 5.5.3).
  gammaln_reflected(x): |
    direct = gammaln_pair(-x if x < -0.5 else x)
    if x < -0.5:
        return gamma_negated(pair_sum(direct, gamma_log(gamma_times(gamma_sine(abs(x - prim.rint(x))), -x))))
    direct

  # gamma(x) as a quotient of pairs, for |x| <= 2.5, by steps from 1 + f.
  gamma_fraction(x): |
    whole = prim.rint(x)
    f = x - whole
    inverse = gamma_plus(two_product(f, gamma_reciprocal_series(f)), 1)
    steps = (1, 0) if whole > 0 else (f, 0) if whole == 0 else two_product(f, f - 1)
    (x - 1 if whole == 2 else 1, 0), pair_product(inverse, gamma_times(steps, x) if whole == -2 else steps)
  # gamma(x) ** power, for a power of 1 or -1 and any x but a pole.
  gamma_power(x, power): |
    if abs(x) <= 2.5:
        top, bottom = gamma_fraction(x)
        if power < 0:
            return x if abs(x) < eps * eps else rounded_quotient(bottom, top)
        return 1 / x if abs(x) < eps * eps else rounded_quotient(top, bottom)
    a, whole = 1000 if abs(x) > 1000 else abs(x), prim.rint(x)
    logarithm = gamma_stirling(a, gamma_log((a, 0)), 0.5 if x < 0 else -0.5)
    factor = 1.0
    if x < 0:
        sine = gamma_sine(gamma_parity(whole) * (x - whole))
        factor = sine[0] + sine[1] if power < 0 else rounded_quotient((1, 0), sine)
    gamma_exp(gamma_negated(logarithm) if (x < 0) != (power < 0) else logarithm, factor)

  # digamma(x) for x > -1. Up to 2, the poles and the zero are factored out of the fit.
  digamma_direct(x): |
    if x > 2:
        t = 1 / (x - 0.5)
        return prim.fma(t * t, digamma_tail_series(t), prim.log(x - 0.5))
    root = digamma_negative_root if x < 0 else digamma_positive_root
    fit = digamma_negative_series(x + 0.5) if x < 0 else digamma_positive_series(x)
    value = rounded_quotient(gamma_times(gamma_plus(gamma_negated(root), x), fit), gamma_times(two_sum(1, x), x))
    -1 / x if abs(x) < eps * eps else value
  # Below -1 by reflection (DLMF 5.5.4).
  digamma_real(x): |
    direct = digamma_direct(1 - x if x < -1 else x)
    if x <= -1:
        cotangent = gamma_cotangent(x - prim.rint(x))
        return nan if x == prim.rint(x) else (direct - cotangent[0]) - cotangent[1]
    direct

  # Two steps of DLMF 5.15.5 lead to the fit, and DLMF 5.15.6 reflects.
  trigamma_real(x): |
    a = 1 - x if x < 0 else x
    t = 1 / (a + (1.5 if a < 1 else 0.5 if a < 2 else -0.5))
    rest = prim.fma(t * t * t, trigamma_tail_series(t), t)
    if a < 2:
        rest += 1 / prim.fma(a, a + 2, 1) if a < 1 else 0
        rest = trigamma_step(a, 0, rest)
    if x < 0:
        sine = gamma_sine(x - prim.rint(x))
        return inf if x == prim.rint(x) else trigamma_step(sine[0], sine[1], -rest)
    rest
  # 1 / (a + error)^2 + rest.
  trigamma_step(a, error, rest): |
    inverse = 1 / a
    share = prim.fma(-inverse, error, prim.fma(-inverse, a, 1))
    square = inverse * inverse
    prim.fma(inverse, inverse, prim.fma(square, 2 * share, rest)) if square < inf else square
