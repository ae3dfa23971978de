# Hurwitz's zeta function, and the polygamma functions, which are its values at whole x.
helpers:
  # The Euler-Maclaurin tail (DLMF 25.11.43) over w^-s, but for its first term w / (s - 1); and its
  # first two derivatives in s.
  zeta_tail(s, w): |
    t = 1 / w
    value, slope, bend, order = 0, 0, 0, 19
    for coefficient in zeta_bernoulli[::-1]:
        lower = (s + order) * t
        step, step_slope = lower * (lower + t), (2 * lower + t) * t
        value, slope, bend = (value * step + coefficient, slope * step + value * step_slope,
            bend * step + 2 * (slope * step_slope + value * t * t))
        order -= 2
    0.5 + s * t * value, t * (value + s * slope), t * (2 * slope + s * bend)

  # exp(offset) times the sum of log(q + k)^order / (q + k)^s over k >= 0, for pairs q > 0 and offset,
  # and an order up to 2. Terms are added until the tail's expansion, or else the tail, is negligible.
  # They are kept over the first one's power of two, since the tail may be in range where they aren't.
  zeta_sum(order, s, q, offset): |
    total, error, power = 0.0, 0.0, 0.0
    w, logarithm, term, ratio = 0.0, 0.0, 0.0, 0.0
    for k in range(24):
        base = gamma_plus(q, k)
        pair = gamma_log(base)
        head, tail, octaves = gamma_exp_parts(gamma_less(offset, gamma_times(pair, s)))
        power = octaves + (64 if q[0] > 1 / eps else 0) if k == 0 else power
        w, logarithm, term = base[0], pair[0], (head + tail) * prim.power_of_two(octaves - power)
        ratio, reach = (s + 10) / (2 * pi * w), 1 + w / (s - 1)
        doubt = (reach if order == 0 else reach ** 3) if ratio > 1 else (ratio ** 4) ** 4 * (ratio ** 3) ** 2
        if not term * doubt * (1 if order == 0 else 16) > 0.03 * eps * (abs(total) + term * (order == 0)):
            break
        total, rounding = two_sum(total, term * (1 if order == 0 else logarithm if order == 1 else logarithm ** 2))
        error += rounding
    rest, slope, bend = zeta_tail(s, w)
    pole = 1 / (s - 1)
    integral = (term * w) / (s - 1)
    if order == 0:
        tail = integral + prim.fma(term, rest, error)
    elif order == 1:
        tail = integral * (logarithm + pole) + term * (logarithm * rest - slope) + error
    else:
        tail = integral * ((logarithm + pole) ** 2 + pole ** 2) + term * (logarithm * (logarithm * rest - 2 * slope) + bend) + error
    prim.scale(total + (error if ratio > 1 else tail), power)

  # exp(offset) zeta(s, q). Below 0, s is whole, and the sum over all integers, which has the period
  # 1, lacks the part beyond q.
  zeta_scaled(s, q, offset): |
    whole, sign = prim.floor(q), gamma_parity(s)
    total = 0.0
    for part in range(3 if q < 0 else 1):
        start = two_sum(q, -whole if q < 0 else 0) if part == 0 else two_sum(whole + 1 if part == 1 else 1, -q)
        value = zeta_sum(0, s, start, offset)
        total += value if part == 0 else sign * value if part == 1 else -sign * value
        if part == 1 and sign < 0 and not 0 < abs(total) < inf:  # The two sides cancel, or overflow.
            total = 0 if q == whole + 0.5 else total if total == total else (whole + 0.5 - q) * inf
        if abs(total) == inf and part == 1:
            break
    total
  # For a small whole s, powers are products, with the rounding of their base made good.
  zeta_is_plain(s, q): 2 <= s <= 6 and s == prim.rint(s) and 1e-30 < q < 1e30
  zeta_plain_term(s, q, k): |
    w, error = two_sum(q, k)
    t = 1 / w
    square = two_product(t, t)
    root = gamma_times(square, t) if s > 4 else square if s > 2 else (t, 0)
    power = pair_product(root, root if s == 2 or s == 4 or s == 6 else (t, 0) if s == 3 else square)
    power[0] + prim.fma(power[0], s * prim.fma(-t, error, prim.fma(-t, w, 1)), power[1])
  zeta_plain(s, q): |
    total = 0.0
    for k in range(9, -1, -1):
        total += zeta_plain_term(s, q, gamma_double(k))
    prim.fma(zeta_plain_term(s, q, 10), (q + 10) / (s - 1) + zeta_tail(s, q + 10)[0], total)

  zeta_real(s, q, offset): |
    if s == 1 or (gamma_is_pole(q) and not s < 1):
        return inf
    if not s > 1 or q != q or (q < 0 and s != prim.rint(s)):
        return nan
    0 if q == inf else zeta_scaled(huge / 1024 if s > huge / 1024 else s, q, offset)
  zeta_moment(order, s, q): nan if not (s > 1 and q > 0) else 0 if q == inf else zeta_sum(order, s, (q, 0), (0, 0))

x-special: &special
  namespace: special
  dtypes: floats
  promote: int_to_float
  out: true

ops:
  zeta:
    <<: *special
    doc: >-
      Hurwitz's zeta function, the sum of (q + k)**-x over k = 0, 1, ..., for x > 1. A negative q needs
      a whole x. It has derivatives of any order in q, and two in x. Within 4 ulp; for a negative q, in
      ulps of the largest term.
    args: [x, q]
    kernel:
      real: zeta_plain(x, q) if zeta_is_plain(x, q) else zeta_real(x, q, (0, 0))
      float32: zeta(gamma_double(x), gamma_double(q))
    backward:
      x: grad * _zeta_slope(gamma_double(x), gamma_double(q))
      q: -grad * (x * zeta(gamma_double(x) + 1, gamma_double(q)))
    reference: opforge_testing.references.special.gamma.zeta
    envelope: opforge_testing.references.special.gamma.zeta_envelope
    special_values: opforge_testing.references.special.gamma.zeta_special
    domain: {x: [1, inf]}
    ulp: 4
    examples:
      - {x: 2.0, q: 1.0, result: 1.6449340668482264, gradient: {x: -0.9375482543158438, q: -2.4041138063191885}}

  _zeta_slope:
    doc: The derivative of zeta(x, q) in x.
    args: [x, q]
    dtypes: [float64]
    kernel: -zeta_moment(1, x, q)
    backward:
      x: grad * _zeta_curvature(x, q)
      q: -grad * (zeta(x + 1, q) + x * _zeta_slope(x + 1, q))
    reference: opforge_testing.references.special.gamma.zeta_slope
    domain: {x: [1, inf], q: [0, inf]}

  _zeta_curvature:
    doc: The second derivative of zeta(x, q) in x.
    args: [x, q]
    dtypes: [float64]
    kernel: zeta_moment(2, x, q)
    backward:
      x: not_implemented
      q: -grad * (2 * _zeta_slope(x + 1, q) + x * _zeta_curvature(x + 1, q))
    reference: opforge_testing.references.special.gamma.zeta_curvature
    domain: {x: [1, inf], q: [0, inf]}

  polygamma:
    <<: *special
    doc: >-
      The n-th derivative of digamma(x), or NaN unless n is whole and not negative. Within 4 ulp; for a
      negative x, in ulps of the nearest pole's term.
    args: [n, x]
    kernel:
      real: |
        if not (n >= 0 and n == prim.rint(n) and n < inf):
            return nan
        if n == 0:
            return digamma(x)
        if n == 1:
            return trigamma_real(x)
        if zeta_is_plain(n + 1, x):
            return (-2 if n == 2 else 6 if n == 3 else -24 if n == 4 else 120) * zeta_plain(n + 1, x)
        if n > 1 / eps and x == x:  # n + 1 may be rounded, and the result is out of range
            side = -1 if -0.5 < x - prim.rint(x) < 0 and x < 0 and gamma_parity(n) > 0 else 1
            return -gamma_parity(n) * side * (0.0 if x > n / e else inf)
        -gamma_parity(n) * zeta_real(n + 1, x, gammaln_pair(n + 1))
      float32: polygamma(gamma_double(n), gamma_double(x))
    backward:
      n: not_implemented
      x: grad * polygamma(n + 1, x)
    reference: opforge_testing.references.special.gamma.polygamma
    envelope: opforge_testing.references.special.gamma.polygamma_envelope
    special_values: opforge_testing.references.special.gamma.polygamma_special
    domain: {n: [0, inf]}
    ulp: 4
    examples:
      - {n: 2, x: 1.0, result: -2.4041138063191885}

  _digamma_derivative:
    doc: polygamma(order, x) for an order from 1, of complex numbers too.
    args: [x]
    params: {order: int = 2}
    dtypes: floats
    complex: true
    kernel:
      real: trigamma_real(x) if order == 1 else polygamma(beside(x, order), x)
      complex: polygamma_complex(astype(order, "float64"), x)
      complex64: _digamma_derivative(gamma_wide(x), order)
    backward:
      x: grad * conj(_digamma_derivative(x, order + 1))
    reference: opforge_testing.references.special.gamma.digamma_derivative
    domain: {order: [2, 2.5]}
