# The logistic function's kin, and the terms of entropies.
include:
  - elliptic.yaml
  - exponential_integrals.yaml
  - lambert.yaml
  - coefficients/other.yaml

x-function: &function
  namespace: special
  args: [x]
  dtypes: floats
  promote: int_to_float
  out: true

ops:
  expit:
    <<: *function
    doc: The logistic function, 1 / (1 + exp(-x)). Within 2 ulp.
    kernel: sigmoid(x)
    # In this form the higher derivatives don't cancel near 0.
    backward:
      x: 0.25 * grad * _sech_squared(0.5 * x)
    reference: opforge_testing.references.special.other.expit
    special_values: opforge_testing.references.special_values.sigmoid
    ulp: 2

  log_expit:
    <<: *function
    doc: The logarithm of expit(x), accurate in both tails. Within 2 ulp.
    kernel: -softplus(-x)
    backward:
      x: grad * expit(-x)
    reference: opforge_testing.references.special.other.log_expit
    special_values: opforge_testing.references.special.other.log_expit_limits
    ulp: 2

  logit:
    <<: *function
    doc: log(x / (1 - x)), the inverse of expit. Within 3 ulp.
    # The nearer end's distance is exact. Below the normal range it is scaled, or the odds would overflow.
    kernel: |
      near = 1 - x if x > 0.5 else abs(x)
      is_slight = near < tiny
      size = log1p(prim.fma(-2, near, 1) / (near * 2.0 ** 64 if is_slight else near))
      prim.copysign(size + 64 * ln_2 if is_slight else size, x - 0.5) if 0 <= x <= 1 else nan
    backward:
      x: grad * _logit_slope(x)
    reference: opforge_testing.references.special.other.logit
    special_values: opforge_testing.references.special.other.logit_limits
    ulp: 3
    domain: {x: [0, 1]}

  _logit_slope:
    doc: The derivative of logit. As an op, its own derivatives overflow to inf, not NaN.
    args: [x]
    dtypes: floats
    kernel: 1 / abs(prim.fma(-x, x, x)) if 0 <= x <= 1 else nan
    backward:
      x: grad * (2 * x - 1) * result * result
    reference: opforge_testing.references.special.other.logit_slope
    ulp: 2
    domain: {x: [0, 1]}

  xlog1py:
    <<: *function
    doc: x * log1p(y), and 0 where x is 0 unless y is NaN. Within 2 ulp for real numbers.
    args: [x, y]
    complex: true
    kernel: 0 if x == 0 and y == y else x * log1p(y)
    backward:
      x: grad * conj(log1p(y)) if x != 0 or y != -1 else 0
      y: grad * conj(x / (1 + y)) if x != 0 or y != -1 else 0
    reference: opforge_testing.references.special.other.xlog1py
    special_values: opforge_testing.references.special.other.xlog1py_limits
    ulp: {real: 2}
    examples:
      - {x: 0.0, y: -1.0, result: 0, gradient: {x: 0, y: 0}}

  entr:
    <<: *function
    doc: -x * log(x), a term of an entropy. It is 0 at 0, and -inf below. Within 2 ulp.
    kernel: 0 if x == 0 else -inf if x < 0 else -x * log(x)
    # 1 + log(x) would cancel at the peak.
    backward:
      x: |
        peak, peak_error = inverse_e
        -grad * (log1p(e * (x - peak - peak_error)) if 0.25 < x < 0.5 else 1 + log(x))
    reference: opforge_testing.references.special.other.entr
    special_values: opforge_testing.references.special.other.entr_limits
    ulp: 2
    domain: {x: [0, inf]}

  rel_entr:
    <<: *function
    doc: |
      x * log(x / y), a term of a relative entropy. It is 0 where x is 0 and y isn't negative, and
      inf wherever else either isn't positive. Within 4 ulp.
    args: [x, y]
    kernel: |
      if x != x or y != y:
          return nan
      x * _log_ratio(x, y) if x > 0 and y > 0 else 0 if x == 0 and y >= 0 else inf
    backward:
      x: grad * (_log_ratio(x, y) + 1) if x != 0 or y != 0 else 0
      y: -grad * (nan if x < 0 or y < 0 else x / y) if x != 0 or y != 0 else 0
    reference: opforge_testing.references.special.other.rel_entr
    special_values: opforge_testing.references.special.other.rel_entr_limits
    ulp: 4
    domain: {x: [0, inf], y: [0, inf]}
    examples:
      - {x: [0.0, 0.0], y: [0.0, 2.0], result: [0, 0], gradient: {x: [0, -inf], y: [0, 0]}}

  _log_ratio:
    doc: log(x / y) for positive numbers, accurate where the ratio is near 1 or out of range.
    args: [x, y]
    dtypes: floats
    kernel: |
      larger, smaller = (x, y) if x > y else (y, x)
      excess = (larger - smaller) / abs(smaller)
      size = log(larger) - log(smaller) if excess == inf else log1p(excess)
      nan if smaller < 0 else -size if x < y else size
    backward:
      x: grad / x
      y: -grad / y
    reference: opforge_testing.references.special.other.log_ratio
    ulp: 3
    domain: {x: [0, inf], y: [0, inf]}
