# The derivatives of the incomplete gamma and beta functions. Those in the shapes come from a power series
# near 0, and elsewhere from the integral over the far tail, differentiated under its sign.
# A jet is a value with its derivatives in a, b, aa, ab and bb.
helpers:
  incomplete_jet_product(p, q): |
    (p[0] * q[0], p[1] * q[0] + p[0] * q[1], p[2] * q[0] + p[0] * q[2],
        p[3] * q[0] + 2 * p[1] * q[1] + p[0] * q[3],
        p[4] * q[0] + p[1] * q[2] + p[2] * q[1] + p[0] * q[4],
        p[5] * q[0] + 2 * p[2] * q[2] + p[0] * q[5])
  incomplete_jet_times(p, factor): p[0] * factor, p[1] * factor, p[2] * factor, p[3] * factor, p[4] * factor, p[5] * factor

  # 1 + a times the sum of c(n) / (a + n), where c(n) is (1 - b)_n x^n / n!, or else (-x)^n / n!.
  incomplete_series_jet(a, b, x, is_beta): |
    term, slope, bend = 1.0, 0.0, 0.0
    value, by_a, by_b, by_aa, by_ab, by_bb = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for n in range(1, incomplete_count(24 + 90 * x) if is_beta else 22):
        step, inverse = (n - b if is_beta else -1) * (x / n), 1 / (a + n)
        term, slope, bend = term * step, slope * step - term * (x / n), bend * step - 2 * slope * (x / n)
        plain, once = a * inverse, n * inverse * inverse
        value, by_a, by_aa = value + term * plain, by_a + term * once, by_aa - 2 * term * once * inverse
        by_b, by_ab, by_bb = by_b + slope * plain, by_ab + slope * once, by_bb + bend * plain
    1 + value, by_a, by_b, by_aa, by_ab, by_bb
  # The integral over its reach. A derivative brings down the change in log(t), or in log(1 - t).
  incomplete_integral_jet(curve, reach): |
    x, is_beta = curve[3], curve[4]
    value, by_a, by_b, by_aa, by_ab, by_bb = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(32):
        v, bend, term = incomplete_node(i, curve, reach)
        p, q = (1 - x) * v - bend if is_beta else v, -x * v - bend
        value, by_a, by_b = value + term, by_a + term * p, by_b + term * q
        by_aa, by_ab, by_bb = by_aa + term * p * p, by_ab + term * p * q, by_bb + term * q * q
    value, by_a, by_b, by_aa, by_ab, by_bb

  # The derivative of gammainc(a, x) in a, of order 1 or 2.
  gammainc_by_shape(order, a, x): |
    if not (a >= 0 and x >= 0) or a == x == 0 or a == x == inf:
        return nan
    if x == 0 or x == inf or a == inf:
        return 0
    gap = (x - a) - 11
    ratio = x / (a + 11)
    score = prim.log1p(gap / (a + 11)) if abs(gap) < 0.5 * a else prim.log(ratio) if ratio > tiny else prim.log(x) - prim.log(a + 11)
    score += beta_step_sum(0, a + 1, inf)
    weight = (1, score, 0, score * score - trigamma_real(a + 1), 0, 0)
    if x < incomplete_cut:
        scale, rest = (prim.exp(x), 0, 0, 0, 0, 0), incomplete_series_jet(a, 0, x, False)
    else:
        curve = (-1 if x < a else 1, abs(x - a), x, 0, False)
        reach = incomplete_reach(curve, 42)
        scale, rest = incomplete_jet_times((a, 1, 0, 0, 0, 0), -curve[0] * reach), incomplete_integral_jet(curve, reach)
    jet = incomplete_jet_product(scale, incomplete_jet_product(weight, rest))
    exponent, factor = gammainc_weight(a, x)
    gamma_exp(exponent, factor * (jet[1] if order == 1 else jet[3]))

  # Those of betainc(a, b, x), in the order of a jet.
  betainc_by_shapes(given_a, given_b, given_x): |
    a, b, x = betainc_reduced(given_a, given_b, given_x)
    lead, total = betainc_lead(a, b, x), a + b
    own, other = a / total, b / total
    gap = -lead - 11 * (1 - x)
    score_a = prim.log1p(gap / (a + 11)) if abs(gap) < 0.5 * a else prim.log(x) + prim.log1p(b / (a + 11))
    score_b = prim.log1p((a if total * x < incomplete_cut else lead - 11 * x) / (b + 11))
    score_a, score_b = score_a + beta_step_sum(0, a + 1, b), score_b + beta_step_sum(0, b + 1, a)
    weight = (1, score_a, score_b, score_a * score_a + _polygamma_step(a + 1, b, 1),
        score_a * score_b + trigamma_real(total + 1), score_b * score_b + _polygamma_step(b + 1, a, 1))
    if total * x < incomplete_cut:
        scale = (other, -other / total, own / total, 2 * other / total / total, (other - own) / total / total, -2 * own / total / total)
        scale, rest = incomplete_jet_times(scale, prim.exp(-b * prim.log1p(-x))), incomplete_series_jet(a, b, x, True)
    else:
        curve = (-1 if lead > 0 else 1, abs(lead), total, x, True)
        reach = incomplete_reach(curve, 42)
        scale = (a * other, other * other, own * own, -2 * other * other / total, 2 * own * other / total, -2 * own * own / total)
        scale, rest = incomplete_jet_times(scale, -curve[0] * reach), incomplete_integral_jet(curve, reach)
    exponent, factor = betainc_weight(a, b, x)
    jet = incomplete_jet_product(scale, incomplete_jet_product(weight, rest))
    if given_x > 0.5:
        jet = incomplete_jet_times((jet[0], jet[2], jet[1], jet[5], jet[4], jet[3]), -1)
    limit = betainc_limit(given_a, given_b, given_x)
    if limit != limit or x == 0 or total == inf:
        return incomplete_jet_times((1, 1, 1, 1, 1, 1), 0 * limit)
    (0, gamma_exp(exponent, factor * jet[1]), gamma_exp(exponent, factor * jet[2]), gamma_exp(exponent, factor * jet[3]),
        gamma_exp(exponent, factor * jet[4]), gamma_exp(exponent, factor * jet[5]))

  # exp(exponent) * factor / x^drop.
  incomplete_dropped(exponent, factor, x, drop): |
    f, k = gamma_octaves((x, 0))
    gamma_exp(gamma_less(exponent, gamma_times((ln_2, ln_2_error), k * drop)), factor * prim.pow(1 + f[0], -drop))

  # The derivatives of the densities' logarithms in the shapes, times the density, which may be 0.
  gammainc_scored(density, a, x): |
    if density == 0:
        return 0
    if a > 1000:  # DLMF 5.11.2
        return density * (log1p((x - a) / a) + polynomial(1 / a, (0, 0.5, 1 / 12, 0, -1 / 120)))
    density * (log(x) - digamma(a))
  # A tiny shape is a factor of the density, which may then underflow. Its share of the derivative is
  # the density at the next shape instead.
  incomplete_tiny: 2.0 ** -20
  gammainc_density_slope(density, a, x, drop): |
    is_tiny = a < incomplete_tiny
    gammainc_scored(density, a + 1 if is_tiny else a, x) + (_gamma_density(a + 1, x, drop + 1) if is_tiny else 0)
  # A density of 0 outweighs any score. But at the end where the logarithm is 0, the product has a slope.
  betainc_scored(density, score, logarithm): |
    0 if density == 0 and not (logarithm == 0 and abs(score) < inf) else density * score
  betainc_density_slope(density, a, b, logarithm, at_next_shape): |
    is_tiny = a < incomplete_tiny and a < b
    score = digamma(a + b) - digamma(a + 1) if is_tiny else _polygamma_step(a, b, 0)
    betainc_scored(density, logarithm + score, logarithm) + (at_next_shape / (a + b) if is_tiny else 0)
  # The density's second derivative in a, over the density. For a small a, its terms in 1 / a^2 cancel.
  betainc_second_score(score, a, b, logarithm): |
    if a < 0.125 and a < b:
        rest = logarithm + (digamma(a + b) - digamma(a + 1))
        return rest * (rest + 2 / a) + (_digamma_derivative(a + b, 1) - _digamma_derivative(a + 1, 1))
    score * score + _polygamma_step(a, b, 1)
  betainc_by_a(density, a, b, x, drop_a, drop_b): |
    betainc_density_slope(density, a, b, log(x), _beta_density(a + 1, b, x, drop_a + 1, drop_b))
  betainc_by_b(density, a, b, x, drop_a, drop_b): |
    betainc_density_slope(density, b, a, log1p(-x), _beta_density(a, b + 1, x, drop_a, drop_b + 1))

x-private: &private
  dtypes: [float64]

ops:
  _gamma_density:
    <<: *private
    doc: x**(a - drop) * exp(-x) / gamma(a). The derivatives of gammainc in x are sums of these.
    args: [a, x]
    params: {drop: int = 1}
    kernel: |
      if not (a >= 0 and x >= 0) or a == x == 0 or a == x == inf:
          return nan
      if x == 0 or x == inf or a == inf:
          return 0 if x != 0 or a > drop else inf if a < drop else rgamma(a)
      exponent, factor = gammainc_weight(a, x)
      incomplete_dropped(exponent, a * factor, x, gamma_double(drop))
    backward:
      a: grad * gammainc_density_slope(result, a, x, drop)
      x: |
        if x >= 1:
            return 0 if x == inf else grad * (result * ((a - x - drop) / x))
        grad * ((0 if a == drop and x < tiny else (a - drop) * _gamma_density(a, x, drop + 1)) - result)
    reference: opforge_testing.references.special.incomplete.gamma_density
    domain: {a: [0, inf], x: [0, inf], drop: [1, 1.5]}

  _gammainc_slope:
    <<: *private
    doc: The derivative of gammainc(a, x) in a.
    args: [a, x]
    kernel: gammainc_by_shape(1, a, x)
    backward:
      a: grad * _gammainc_curvature(a, x)
      x: grad * gammainc_density_slope(_gamma_density(a, x, 1), a, x, 1)
    reference: opforge_testing.references.special.incomplete.gammainc_slope
    domain: {a: [0, inf], x: [0, inf]}

  _gammainc_curvature:
    <<: *private
    doc: The second derivative of gammainc(a, x) in a.
    args: [a, x]
    kernel: gammainc_by_shape(2, a, x)
    backward:
      a: not_implemented
      x: |
        density = _gamma_density(a, x, 1)
        once = gammainc_scored(density, a + 1, x)  # The terms in 1 / a**2 cancel.
        over_a = gammainc_scored(_gamma_density(a + 1, x, 2), a + 1, x) if a < incomplete_tiny else once / a
        grad * (gammainc_scored(once, a + 1, x) + 2 * over_a - density * _digamma_derivative(a + 1, 1))
    reference: opforge_testing.references.special.incomplete.gammainc_curvature
    domain: {a: [0, inf], x: [0, inf]}

  _beta_density:
    <<: *private
    doc: x**(a - drop_a) * (1 - x)**(b - drop_b) / beta(a, b). The derivatives of betainc in x are sums of these.
    args: [a, b, x]
    params: {drop_a: int = 1, drop_b: int = 1}
    kernel: |
      p, q, z = betainc_reduced(a, b, x)
      near, far = gamma_double(drop_b if x > 0.5 else drop_a), gamma_double(drop_a if x > 0.5 else drop_b)
      limit = betainc_limit(a, b, x)
      if limit != limit or p + q == inf or p == 0 or q == 0:
          return 0 * limit
      if z == 0:
          return 0 if p > near else inf if p < near else 1 / beta(a, b)
      exponent, factor = betainc_weight(p, q, z)
      incomplete_dropped(exponent, minimum(p, q) * (maximum(p, q) / (p + q)) * factor * prim.pow(1 - z, -far), z, near)
    backward:
      a: grad * betainc_by_a(result, a, b, x, drop_a, drop_b)
      b: grad * betainc_by_b(result, a, b, x, drop_a, drop_b)
      x: |
        if (a + b) * minimum(x, 1 - x) >= 1:
            return grad * (result * ((a - drop_a) / x - (b - drop_b) / (1 - x)))
        rising = 0 if a == drop_a and x < tiny else (a - drop_a) * _beta_density(a, b, x, drop_a + 1, drop_b)
        falling = 0 if b == drop_b and x == 1 else (b - drop_b) * _beta_density(a, b, x, drop_a, drop_b + 1)
        grad * (rising - falling)
    reference: opforge_testing.references.special.incomplete.beta_density
    domain: {a: [0, inf], b: [0, inf], x: [0, 1], drop_a: [1, 1.5], drop_b: [1, 1.5]}

  _betainc_slopes:
    <<: *private
    doc: The derivatives of betainc(a, b, x) in a and b.
    args: [a, b, x]
    results: [by_a, by_b]
    kernel: betainc_by_shapes(a, b, x)[1:3]
    backward:
      a: |
        second = _betainc_curvatures(a, b, x)
        grad.by_a * second[0] + grad.by_b * second[1]
      b: |
        second = _betainc_curvatures(a, b, x)
        grad.by_a * second[1] + grad.by_b * second[2]
      x: |
        density = _beta_density(a, b, x, 1, 1)
        grad.by_a * betainc_by_a(density, a, b, x, 1, 1) + grad.by_b * betainc_by_b(density, a, b, x, 1, 1)
    reference: opforge_testing.references.special.incomplete.betainc_slopes
    domain: {a: [0, inf], b: [0, inf], x: [0, 1]}

  _betainc_curvatures:
    <<: *private
    doc: The second derivatives of betainc(a, b, x) in a and b.
    args: [a, b, x]
    results: [by_aa, by_ab, by_bb]
    kernel: betainc_by_shapes(a, b, x)[3:]
    backward:
      a: not_implemented
      b: not_implemented
      x: |
        density = _beta_density(a, b, x, 1, 1)
        p, q = log(x) + _polygamma_step(a, b, 0), log1p(-x) + _polygamma_step(b, a, 0)
        by_aa = betainc_scored(density, betainc_second_score(p, a, b, log(x)), log(x))
        by_bb = betainc_scored(density, betainc_second_score(q, b, a, log1p(-x)), log1p(-x))
        by_ab = 0 if density == 0 else density * (p * q + _digamma_derivative(a + b, 1))
        grad.by_aa * by_aa + grad.by_ab * by_ab + grad.by_bb * by_bb
    reference: opforge_testing.references.special.incomplete.betainc_curvatures
    domain: {a: [0, inf], b: [0, inf], x: [0, 1]}
