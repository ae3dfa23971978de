# Bessel functions of any real order, with derivatives of every order in both arguments. They are
# computed in float64.
include: [bessel/saddles.yaml, bessel/contours.yaml, bessel/real_line.yaml, bessel/values.yaml]

x-function: &function
  namespace: special
  args: [v, x]
  dtypes: floats
  promote: int_to_float
  out: true
  ulp: 32

helpers:
  bessel_j: 0
  bessel_y: 1
  bessel_i: 2
  bessel_ie: 3
  bessel_k: 4
  bessel_ke: 5
  bessel_wide(a): astype(a, "float64")
  # At 0 these are SciPy's, which takes a negative order's pole to be positive in iv and NaN in ive.
  bessel_at_zero(v, kind): |
    is_pole = v < 0 and v != prim.rint(v)
    if kind >= bessel_k:
        return inf
    if kind == bessel_y:
        return -inf * (bessel_parity(prim.ceil(-v - 0.5 if v > -2.0 ** 52 else -v)) if -inf < v < 0 else 1)
    if kind == bessel_j:
        return 1 if v == 0 else bessel_parity(prim.floor(-v)) * (inf if is_pole else 0) if -inf < v < 0 else 0
    1 if v == 0 else nan if kind == bessel_ie and (is_pole or isinf(v)) else inf if is_pole else 0
  bessel_call(v, x, kind): _bessel_value(bessel_wide(v), bessel_wide(x), kind)
  bessel_slope(v, x, m, n, kind): _bessel(bessel_wide(v), bessel_wide(x), m, n, kind)
  # A negative x needs a whole order of the first kind.
  bessel_is_ordinary(v, x, kind): |
    is_even_or_odd = v == prim.rint(v) and kind != bessel_y and kind < bessel_k
    isfinite(v) and isfinite(x) and (x >= 0 or is_even_or_odd)
  bessel_otherwise(v, x, kind): |
    if isinf(v):
        return 0 if isfinite(x) and (kind == bessel_i or (kind == bessel_j and x >= 0)) else nan
    0 if kind == bessel_k and x == inf and v == v else nan

ops:
  jv:
    <<: *function
    doc: >-
      The Bessel function of the first kind of real order v. A negative x needs a whole v. Within 32 ulp;
      beside its zeros, of its amplitude. Where it oscillates and v * v / x is above 1e15, the phase loses
      digits, and from 1e27 the result is NaN.
    kernel: bessel_call(v, x, bessel_j)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_j)
      x: grad * bessel_slope(v, x, 0, 1, bessel_j)
    reference: opforge_testing.references.special.bessel_orders.jv
    special_values: opforge_testing.references.special.bessel_orders.jv_special
    envelope: opforge_testing.references.special.bessel_orders.jv_envelope

  yv:
    <<: *function
    doc: >-
      The Bessel function of the second kind of real order v. Within 32 ulp; beside its zeros, of its
      amplitude. Its phase has the limits of jv's.
    kernel: bessel_call(v, x, bessel_y)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_y)
      x: grad * bessel_slope(v, x, 0, 1, bessel_y)
    reference: opforge_testing.references.special.bessel_orders.yv
    special_values: opforge_testing.references.special.bessel_orders.yv_special
    envelope: opforge_testing.references.special.bessel_orders.yv_envelope

  iv:
    <<: *function
    doc: >-
      The modified Bessel function of the first kind of real order v. A negative x needs a whole v.
      Within 32 ulp; beside the zero that a negative order may have, of the two terms that cancel there.
    kernel: bessel_call(v, x, bessel_i)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_i)
      x: grad * bessel_slope(v, x, 0, 1, bessel_i)
    reference: opforge_testing.references.special.bessel_orders.iv
    special_values: opforge_testing.references.special.bessel_orders.iv_special
    envelope: opforge_testing.references.special.bessel_orders.iv_envelope

  ive:
    <<: *function
    doc: >-
      exp(-abs(x)) * iv(v, x), which doesn't overflow for large x. Within 32 ulp, counted as for iv.
    kernel: bessel_call(v, x, bessel_ie)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_ie)
      x: grad * bessel_slope(v, x, 0, 1, bessel_ie)
    reference: opforge_testing.references.special.bessel_orders.ive
    special_values: opforge_testing.references.special.bessel_orders.ive_special
    envelope: opforge_testing.references.special.bessel_orders.ive_envelope

  kv:
    <<: *function
    doc: >-
      The modified Bessel function of the second kind of real order v. Within 16 ulp.
    kernel: bessel_call(v, x, bessel_k)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_k)
      x: grad * bessel_slope(v, x, 0, 1, bessel_k)
    reference: opforge_testing.references.special.bessel_orders.kv
    special_values: opforge_testing.references.special.bessel_orders.kv_special
    ulp: 16

  kve:
    <<: *function
    doc: >-
      exp(x) * kv(v, x), which doesn't underflow. Within 16 ulp.
    kernel: bessel_call(v, x, bessel_ke)
    backward:
      v: grad * bessel_slope(v, x, 1, 0, bessel_ke)
      x: grad * bessel_slope(v, x, 0, 1, bessel_ke)
    reference: opforge_testing.references.special.bessel_orders.kve
    special_values: opforge_testing.references.special.bessel_orders.kve_special
    ulp: 16

  _bessel_value:
    doc: jv, yv, iv, ive, kv or kve, for the kinds 0 to 5.
    args: [v, x]
    params: {kind: int = 0}
    dtypes: float64
    kernel: |
      if x == 0 and v == v:
          return bessel_at_zero(v, kind)
      if not bessel_is_ordinary(v, x, kind):
          return bessel_otherwise(v, x, kind)
      is_large = abs(v) > 50 if kind < bessel_i else v * v + x * x > 1600
      if not is_large or bessel_is_distant(v, abs(x)):
          y = bessel_value(v, abs(x), kind)
      elif kind < bessel_i:
          y = bessel_reflected(v, 0, abs(x), 0, 0, False, kind == bessel_y, False, True)
      else:
          y = bessel_debye(v, abs(x), kind)
      y * (bessel_parity(v) if x < 0 else 1)
    backward:
      v: grad * _bessel(v, x, 1, 0, kind)
      x: grad * _bessel(v, x, 0, 1, kind)
    reference: opforge_testing.references.special.bessel_orders.value
    domain: {kind: [0, 5]}

  _bessel:
    doc: The same, differentiated m times in v and n times in x. At a kink of ive, the mean of both sides.
    args: [v, x]
    params: {m: int = 1, n: int = 0, kind: int = 0}
    dtypes: float64
    kernel: |
      if not bessel_is_ordinary(v, x, kind) or (x < 0 and m > 0):
          return bessel_otherwise(v, x, kind)
      if kind >= bessel_k:
          side = (-1 if bessel_is_odd(n) else 1) * (sign(v) if bessel_is_odd(m) else 1)
          if x == 0:
              return 0 if side == 0 else side * inf
          y = bessel_k_derivative(abs(v), x, m, n, kind == bessel_ke)
          return -y if v < 0 and bessel_is_odd(m) else y
      y = bessel_any_derivative(v, abs(x), m, n, kind)
      is_odd = v == prim.rint(v) and m == 0 and (bessel_parity(v) < 0) != bessel_is_odd(n)
      -y if is_odd and x < 0 else 0 if is_odd and x == 0 and kind != bessel_y else y
    backward:
      v: grad * _bessel(v, x, m + 1, n, kind)
      x: grad * _bessel(v, x, m, n + 1, kind)
    reference: opforge_testing.references.special.bessel_orders.derivative
    domain: {m: [0, 2], n: [0, 3], kind: [0, 5]}
