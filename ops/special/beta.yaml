# The beta function, and the differences of polygamma that are its logarithm's derivatives.
helpers:
  # The terms of gammaln(a + b) - gammaln(a) that Stirling's formula gives, for a pair a, and with the
  # pair log(a + b). No two of them cancel, however small b is.
  beta_rise(a, b, logarithm): |
    growth = pair_product(gamma_log_ratio(gamma_plus(a, b), a, (b, 0)), gamma_plus(a, -0.5))
    growth = gamma_plus((b, 0), -0.5 * b / a[0]) if b < eps * eps * a[0] else growth
    pair_sum(growth, gamma_times(gamma_plus(logarithm, -1), b))
  # digamma(a + b) - digamma(a) to a few digits, times the rounding error of a.
  beta_nudge(error, a, b): error * prim.log1p(b / (a + 0.5)) + (error / a - error / (a + b))

  # betaln(a, b) as a pair, for positive a and b. Far out it is homogeneous, to the last digit.
  betaln_positive(a, b): |
    stretch = 65536.0 if a > 1e290 and b > 1e290 else 1.0
    large, small = maximum(a, b) / stretch, minimum(a, b) / stretch
    total = two_sum(large, small)
    if large > 2.5:
        rise = gamma_plus(beta_rise((large, 0), small, gamma_log(total)), gamma_correction(total[0]) - gamma_correction(large))
    else:
        # A rough digamma, but exact at 2, which keeps the digits beside betaln(1, 1) = 0.
        nudge = total[1] * prim.log(total[0] + 0.5162868309393636) - total[1] / total[0]
        rise = gamma_less(gamma_plus(gammaln_pair(total[0]), nudge), gammaln_pair(large))
    value = gamma_less(gammaln_pair(small), rise)
    value, error = two_sum(value[0], value[1])
    value * stretch, error * stretch

  # sin(pi (x + error)) / pi, with no -0.
  beta_sine(x, error): |
    whole = prim.rint(x)
    sine = gamma_rounded(gamma_sine((x - whole) + error))
    0.0 if sine == 0 else gamma_parity(whole) * sine

  # betaln(a, b) as a pair, and the sign of beta(a, b). With c = 1 - a - b, reflecting those of a, b
  # and c that are negative (DLMF 5.5.3) leaves sines, and a beta of positive arguments or its reciprocal.
  beta_parts(a, b): |
    high, low = maximum(a, b), minimum(a, b)
    total = two_sum(a, b)
    c = gamma_plus(gamma_negated(total), 1)
    c = two_sum(c[0], c[1])
    if low > 0:
        p, q = (high, 0), (low, 0)
    elif high > 0 and c[0] > 0:
        p, q = (high, 0), c
    else:
        p, q = two_sum(1, -low), total if high > 0 else two_sum(1, -high)
    value, sign = betaln_positive(p[0], q[0]), 1.0
    is_limit = gamma_is_pole(low) and 0 < high < inf and high == prim.rint(high) and c[0] > 0 and low > -inf
    if low <= 0:
        value = gamma_plus(value, -(beta_nudge(p[1], p[0], q[0]) + beta_nudge(q[1], q[0], p[0])))
        top, bottom = beta_sine(total[0], total[1]), beta_sine(low, 0)
        if is_limit:
            top, bottom = gamma_parity(high), 1.0
        elif high < 0:
            top, bottom, value = top / bottom / c[0], beta_sine(high, 0), gamma_negated(value)
        elif not c[0] > 0:
            top, value = 1 / high, gamma_negated(value)
        sign = prim.copysign(1, top) * prim.copysign(1, bottom)
        value = pair_sum(value, gamma_less(gamma_log((abs(top), 0)), gamma_log((abs(bottom), 0))))
        value = (-inf, 0) if top == 0 else value
    if (gamma_is_pole(a) or gamma_is_pole(b)) and not is_limit:
        return (inf, 0), gamma_parity(b) if gamma_is_pole(a) and gamma_is_pole(b) and low > -inf else 1.0
    if a != a or b != b or low == inf:
        return (nan, 0), 1.0
    if high == inf:
        return (-inf if low > 0 else inf, 0), 1.0 if low > 0 else gamma_parity(prim.floor(low))
    value, sign

  # a + b less the nearest integer, without the sum's rounding, where the sum is negative.
  beta_offset(a, b): (a - round(a + b)) + b if a < b else (b - round(a + b)) + a

  # digamma(a + b) - digamma(a), accurate for a small b, and by DLMF 5.5.4 below 0.
  digamma_step(a, b): |
    offset = beta_offset(a, b)
    if (a > 0) != (a + b > 0):
        cotangent = pi * cos(pi * offset) / sin(pi * offset) if a > 0 else 0
        return digamma(1 - (a + b) if a > 0 else a + b) - digamma(a) - cotangent
    step = _polygamma_step(a if a > 0 else 1 - a, b if a > 0 else -b, 0)
    if a > 0:
        return step
    f, g = a - round(a), b - round(b)
    step + pi * sin(pi * g) / sin(pi * f) / sin(pi * offset) * (1 - 2 * abs(round(f + g - offset)))

  # The derivative of beta(t, c) in t or in c, for a tiny t. The pole 1 / t is kept apart, since it would
  # cancel in mixed derivatives: log(t beta(t, c)) = m0 t + m1 t^2 + ... (DLMF 5.7.3).
  beta_slope_near_zero(t, c, is_by_t): |
    psi1, psi2, psi3 = -_polygamma_step(c, inf, 1), -_polygamma_step(c, inf, 2) / 2, -_polygamma_step(c, inf, 3) / 6
    m0, m1 = -0.5772156649015329 - digamma(c), (pi ** 2 / 6 - psi1) / 2
    m2, m3 = (-1.2020569031595942 - psi2) / 3, (pi ** 4 / 90 - psi3) / 4
    if is_by_t:
        last = m3 + m1 * m1 / 2 + m0 * (m2 + m0 * (m1 / 2 + m0 * m0 / 24))
        return polynomial(t, (m1 + m0 * m0 / 2, 2 * (m2 + m0 * (m1 + m0 * m0 / 6)), 3 * last)) - (1 / t) / t
    -exp(t * polynomial(t, (m0, m1, m2, m3))) * polynomial(t, (psi1, psi2, psi3, -_polygamma_step(c, inf, 4) / 24))
  # Likewise in a where both are tiny: beta(a, b) - 1 / a - 1 / b is a series in a + b and a b.
  beta_slope_near_origin(a, b): |
    s, first, second = a + b, 7 * pi ** 4 / 360, 3.0142321054406658  # zeta(5) + zeta(2) zeta(3)
    by_sum = polynomial(s, (-pi ** 2 / 6, 2 * 1.2020569031595942, -pi ** 4 / 30, 4 * 1.03692775514337))
    (by_sum + b * (a * (first - 2 * second * s) + s * (first - second * s))) - (1 / a) / a
  # The derivative of beta(a, b) in a. Where a + b is far nearer to a pole than a is, as a product of smooth factors.
  beta_slope(a, b, value): |
    whole, offset = round(a + b), beta_offset(a, b)
    low, high = (a, b) if a < b else (b, a)
    if low != 0 and high != 0 and maximum(-low, high) < 2.0 ** -10:
        return beta_slope_near_origin(a, b)
    is_tiny = low != 0 and high > 0 and abs(low) * (1 / high + log1p(high)) < 2.0 ** -14
    if is_tiny:  # On whole tensors the other elements come here too, so they get a cheap point.
        return beta_slope_near_zero(low, high if is_tiny else 1, a < b)
    if whole <= 0 and abs(offset) < (1 / 64 if a > 0.5 else abs(a - round(a)) / 32):
        turns = whole + minimum(floor(a), 0) + minimum(floor(b), 0)
        size = (1 - 2 * abs(turns - 2 * round(0.5 * turns))) * exp(gammaln(a) + gammaln(b) + gammaln(1 - (a + b)))
        angle = pi * offset
        return size * (cos(angle) + sin(angle) * (digamma(a) - digamma(1 - (a + b))) / pi)
    -value * digamma_step(a, b)

  # u^m - w^m and w^m, for u = 1 / a and w = 1 / (a + b), from the share b / (a + b).
  beta_power_gap(m, u, w, share): |
    gap, power = 0.0, 1.0
    for _ in range(m):
        gap, power = u * (gap + power * share), power * w
    gap, power
  # The sum of (a + k)^-s - (a + b + k)^-s over k >= 0, for s = order + 1 (DLMF 5.15.8 after order + 10
  # terms). For order 0 it lacks the term log1p(b / (a + 10)). b may be infinite.
  beta_step_sum(order, a, b): |
    total = 0.0
    for k in range(order + 10):
        w = 1 / (a + b + k)
        total += beta_power_gap(order + 1, 1 / (a + k), w, 1 if b == inf else b * w)[0]
    n = gamma_double(order)
    u, w = 1 / (a + (n + 10)), 1 / (a + b + (n + 10))
    share = 1 if b == inf else b * w
    gap, power = beta_power_gap(order, u, w, share)
    leading = (gap / maximum(n, 1)) + 0.5 * u * (gap + power * share)
    series, rising, factor = 0.0, n + 1, n + 2
    for coefficient in zeta_bernoulli:
        gap, power = u * (u * gap + power * share * (u + w)), power * w * w
        series += coefficient * rising * gap
        rising, factor = rising * factor * (factor + 1), factor + 2
    total + (leading + series)

x-special: &special
  namespace: special
  args: [a, b]
  dtypes: floats
  promote: int_to_float
  out: true

ops:
  beta:
    <<: *special
    doc: >-
      gamma(a) * gamma(b) / gamma(a + b), in range wherever the quotient is. Within 2 ulp for positive
      arguments, and 8 ulp for others. Mixed derivatives lose digits where both arguments are near poles.
    kernel:
      real: |
        logarithm, sign = beta_parts(a, b)
        gamma_exp(logarithm, sign) if logarithm[0] == logarithm[0] else nan
      float32: beta(gamma_double(a), gamma_double(b))
    backward:
      a: grad * beta_slope(gamma_double(a), gamma_double(b), result)
      b: grad * beta_slope(gamma_double(b), gamma_double(a), result)
    reference: opforge_testing.references.special.gamma.beta
    special_values: opforge_testing.references.special.gamma.beta_special
    ulp: 8

  betaln:
    <<: *special
    doc: >-
      log(abs(beta(a, b))), accurate for very unequal arguments too. Within 4 ulp; where the result is
      below 1 in size, in ulps of 1. Beside (1, 1) it is as accurate as log(a) + log(b).
    kernel:
      real: gamma_rounded(beta_parts(a, b)[0])
      float32: betaln(gamma_double(a), gamma_double(b))
    backward:
      a: -grad * digamma_step(gamma_double(a), gamma_double(b))
      b: -grad * digamma_step(gamma_double(b), gamma_double(a))
    reference: opforge_testing.references.special.gamma.betaln
    envelope: opforge_testing.references.special.gamma.betaln_envelope
    special_values: opforge_testing.references.special.gamma.betaln_special
    ulp: 4
    examples:
      - {a: 1.0, b: 1.0, result: 0}

  _polygamma_step:
    doc: polygamma(order, a + b) - polygamma(order, a) at positive points, accurate where b is small beside a.
    args: [a, b]
    params: {order: int = 1}
    dtypes: [float64]
    kernel: |
      n = gamma_double(order)
      if not (a > 0 and a + b > 0):
          return nan
      total = beta_step_sum(order, a, b)
      if order > 0:
          return total * gamma_parity(n) * gamma(n + 1)
      growth = prim.log1p(b / (a + 10)) if b > -0.5 * a else prim.log((a + b + 10) / (a + 10))
      0 if a == inf else total + growth
    backward:
      a: grad * _polygamma_step(a, b, order + 1)
      b: grad * polygamma(order + 1, a + b)
    reference: opforge_testing.references.special.gamma.polygamma_step
    domain: {a: [0, inf], b: [0, inf], order: [1, 1.5]}
