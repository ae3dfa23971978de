# The inverse error functions, and the normal distribution.
include:
  - faddeeva.yaml
  - faddeeva_derivatives.yaml
  - voigt.yaml
  - coefficients/error.yaml

x-function: &function
  namespace: special
  args: [x]
  dtypes: floats
  promote: int_to_float
  out: true

helpers:
  root_2: 1.4142135623730951
  root_2_error: -9.667293313452913e-17 if is_double else 2.4203235e-08

  # erfinv(a) as two terms, from a pair a >= 0, rest = 1 - a and gap = 1 - a^2, each of which the
  # caller can give without cancellation. log(gap) takes away both poles (Giles).
  erfinv_terms(a, rest, gap): |
    if rest < 0:
        return nan, nan
    if rest < 0.01:
        root = sqrt(-log(rest))
        return root, 0 if rest == 0 else erfinv_tail_series(1 / sqrt(root) - 0.5)
    excess = erfinv_centre_series(-2 - log(gap))
    a[0], prim.fma(a[0], excess, prim.fma(a[1], excess, a[1]))
  erfcinv_terms(x): |
    rest = 2 - x if x > 1 else x
    erfinv_terms(ordered_sum(1, -rest), rest, prim.fma(-rest, rest, 2 * rest))
  # erfinv's slope where it is y, and rest = erfc(|y|). In a tail exp(y^2) would magnify y's rounding.
  erfinv_slope(y, rest): half_root_pi * erfcx(abs(y)) / rest if 1 < abs(y) < inf else half_root_pi * exp(y * y)

  # ndtr(-a) exp(a^2 / 2) = (1 + excess) / (2 + 2.5 a)
  normal_excess(a): |
    t = a / (a + 4)
    t * normal_series(t - 0.375)
  normal_limit: 40 if is_double else 15  # beyond which the tail underflows
  normal_tail(a): gaussian_tail(a, 0.5, normal_excess(a), 1, 2, 2.5)

ops:
  erfinv:
    <<: *function
    doc: The inverse of erf, for x from -1 to 1. Within 3 ulp.
    kernel: |
      head, tail = erfinv_terms((abs(x), 0), 1 - abs(x), prim.fma(-x, x, 1))
      -(head + tail) if x < 0 else head + tail
    backward:
      x: grad * erfinv_slope(result, 1 - abs(x))
    reference: opforge_testing.references.special.error.erfinv
    special_values: opforge_testing.references.special.error.erfinv_limits
    ulp: 3
    domain: {x: [-1, 1]}
    examples:
      - {x: [-1.0, 1.0], result: [-inf, inf], gradient: {x: [inf, inf]}}

  erfcinv:
    <<: *function
    doc: The inverse of erfc, for x from 0 to 2. Within 3 ulp.
    kernel: |
      head, tail = erfcinv_terms(x)
      -(head + tail) if x >= 1 else head + tail
    backward:
      x: grad * _erfcinv_slope(x)
    reference: opforge_testing.references.special.error.erfcinv
    special_values: opforge_testing.references.special.error.erfcinv_limits
    ulp: 3
    domain: {x: [0, 2]}

  _erfcinv_slope:
    doc: The derivative of erfcinv. As an op, its own derivatives overflow to inf, not NaN.
    args: [x]
    dtypes: floats
    kernel: -erfinv_slope(erfcinv(x), 2 - x if x > 1 else x)
    backward:
      x: 2 * grad * erfcinv(x) * result * result
    reference: opforge_testing.references.special.error.erfcinv_slope
    domain: {x: [0, 2]}

  ndtri:
    <<: *function
    doc: The quantile of the standard normal distribution, which is the inverse of ndtr. Within 3 ulp.
    kernel: |
      head, tail = erfcinv_terms(2 * x)
      small = prim.fma(minimum(head, 64), root_2_error, root_2 * tail)
      prim.copysign(prim.fma(head, root_2, small), x - 0.5)
    backward:
      x: -2 * root_2 * grad * _erfcinv_slope(2 * x)
    reference: opforge_testing.references.special.error.ndtri
    special_values: opforge_testing.references.special.error.ndtri_limits
    ulp: 3
    domain: {x: [0, 1]}

  ndtr:
    <<: *function
    doc: The distribution function of the standard normal distribution. Within 2 ulp.
    kernel: |
      tail = normal_tail(minimum(abs(x), normal_limit))
      tail if x < 0 else 1 - tail
    backward:
      x: grad * _normal_density(x)
    reference: opforge_testing.references.special.error.ndtr
    special_values: opforge_testing.references.special.error.ndtr_limits
    ulp: 2

  _normal_density:
    doc: The density of the standard normal distribution.
    args: [x]
    dtypes: floats
    kernel: |
      a = minimum(abs(x), normal_limit)
      square, error = two_product(-0.5 * a, a)
      size = exp(square)
      prim.fma(size, error, size) * 0.3989422804014327
    backward:
      x: 0 if isinf(x) else -grad * (x * result)
    reference: opforge_testing.references.special.error.normal_density
    ulp: 3

  log_ndtr:
    <<: *function
    doc: The logarithm of ndtr(x), accurate in both tails. Within 4 ulp.
    kernel: |
      a = minimum(abs(x), 1 / eps if x < 0 else normal_limit)
      if x < 0:
          bottom = prim.fma(2.5, a, 2)
          ratio = 1 / bottom
          rest = prim.fma(-ratio, prim.fma(2.5, a, 2 - bottom), prim.fma(-ratio, bottom, 1)) * ratio
          return prim.fma(-0.5 * x, x, log(ratio + prim.fma(ratio, normal_excess(a), rest)))
      log1p(-normal_tail(a))
    backward:
      x: grad * _normal_log_slope(x)
    reference: opforge_testing.references.special.error.log_ndtr
    special_values: opforge_testing.references.special.error.log_ndtr_limits
    ulp: 4

  _normal_log_slope:
    doc: The normal density over ndtr(x), which is the derivative of log_ndtr.
    args: [x]
    dtypes: floats
    kernel: |
      a = minimum(abs(x), 1 / eps if x < 0 else normal_limit)
      left = 0.7978845608028654 / erfcx_of_positive(0.7071067811865476 * a)
      -x if x < -1 / eps else left if x < 0 else _normal_density(x) / (1 - normal_tail(a))
    # On the left x + result cancels. There log_ndtr is -x^2 / 2 + log(erfcx(-x / sqrt(2)) / 2), and
    # the second term's derivatives don't.
    backward:
      x: |
        if x < -1 / sqrt(eps):
            bend = square(1 / x) * (1 - 6 * square(1 / x)) - 1
        elif x < -1:
            z = -0.7071067811865476 * x
            bend = 0.5 * (_erfcx_derivative(z, 2) / erfcx(z) - square(_erfcx_derivative(z, 1) / erfcx(z))) - 1
        else:
            bend = 0 if x == inf else -result * (x + result)
        grad * bend
    reference: opforge_testing.references.special.error.normal_log_slope
    ulp: 6
