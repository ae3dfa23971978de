# The complete elliptic integrals, of the parameter m = k^2.
x-function: &function
  namespace: special
  args: [m]
  dtypes: floats
  promote: int_to_float
  out: true
  domain: {m: [-inf, 1]}

helpers:
  # Both are fitted in the form of DLMF 19.12.1-2, for 0 < p <= 1 with p = 1 - m. A negative m takes
  # 1 / p instead, and a factor sqrt(p) (DLMF 19.7.2). This gives that p and minus its logarithm.
  elliptic_complement(m): 1 / (1 - m) if m < 0 else 1 - m, abs(log1p(-m))
  # sqrt(1 - m) for a negative m, or else 1; and its relative error.
  elliptic_stretch(m): |
    p, error = two_sum(1, -m if m < 0 else 0)
    root = sqrt(p)
    root, 0.5 * (prim.fma(-root, root, p) + error) * elliptic_complement(m)[0] if m < 0 else 0

ops:
  ellipk:
    <<: *function
    doc: |
      The complete elliptic integral of the first kind: of 1 / sqrt(1 - m * sin(t)**2) from 0 to pi / 2.

      Within 4 ulp.
    kernel: |
      p, logarithm = elliptic_complement(m)
      root, error = elliptic_stretch(m)
      rough = prim.fma(0.5, logarithm, 2 * ln_2)
      series = prim.fma(logarithm, ellipk_log_series(p), ellipk_series(p))
      tail = prim.fma(p, series, prim.fma(-rough, error, 2 * ln_2_error))
      inf if m == 1 else 0 if m == -inf else (2 * ln_2 + prim.fma(0.5, logarithm, tail)) / root
    backward:
      m: grad * _elliptic_derivative(astype(m, "float64"), 1, False)
    reference: opforge_testing.references.special.other.ellipk
    special_values: opforge_testing.references.special.other.ellipk_limits
    ulp: 4
    examples:
      - {m: 0.0, result: 1.5707963267948966, gradient: {m: 0.39269908169872414}}

  ellipe:
    <<: *function
    doc: |
      The complete elliptic integral of the second kind: of sqrt(1 - m * sin(t)**2) from 0 to pi / 2.

      Within 3 ulp.
    kernel: |
      p, logarithm = elliptic_complement(m)
      root, error = elliptic_stretch(m)
      excess = prim.fma(p, prim.fma(logarithm, ellipe_log_series(p), ellipe_series(p)), error)
      1 if m == 1 else inf if m == -inf else prim.fma(root, excess, root)
    backward:
      m: grad * _elliptic_derivative(astype(m, "float64"), 1, True)
    reference: opforge_testing.references.special.other.ellipe
    special_values: opforge_testing.references.special.other.ellipe_limits
    ulp: 3
    examples:
      - {m: 0.0, result: 1.5707963267948966, gradient: {m: -0.39269908169872414}}

  _elliptic_derivative:
    doc: The nth derivative of ellipk, or of ellipe if is_second.
    args: [m]
    params: {n: int = 1, is_second: bool = false}
    requires: n >= 1
    dtypes: float64
    # Each is pi / 2 times F(a, 1/2; 1; m). Its differential equation gives a recurrence, which loses
    # a factor |z| at each order, for z = m / (m - 1). Where that is too much, the series in z serves
    # (DLMF 15.5.2, 15.8.1).
    kernel: |
      a, order, p = -0.5 if is_second else 0.5, beside(m, n), 1 - m
      z = -m / p
      if abs(z) < 1 - 3 / (3 * order + 1):
          term, rest, j = 1.0, 0.0, 0.0
          while abs(term) > 0.125 * eps:
              term *= z * ((j + order + a) * (j + 0.5) / ((j + order + 1) * (j + 1)))
              rest += term
              j += 1
          now = 0.5 * pi * (1 + rest) * (sqrt(p) if is_second else 1 / sqrt(p))
          for k in range(n):
              now *= (k + a) * (k + 0.5) / ((k + 1) * p)
          return now
      first, second = ellipk(m), ellipe(m)
      before = second if is_second else first
      now = 0.5 * ((second if is_second else second / p) - first) / m
      for k in range(n - 1):
          before, now = now, ((k + a) * (k + 0.5) * before / m - ((k + 1) / m - (2 * k + a + 1.5)) * now) / p
      (-inf if is_second else inf) if m == 1 else 0 if m == -inf else now
    backward:
      m: grad * _elliptic_derivative(m, n + 1, is_second)
    reference: opforge_testing.references.special.other.elliptic_derivative
    domain: {m: [-inf, 1], n: [1, 2]}
