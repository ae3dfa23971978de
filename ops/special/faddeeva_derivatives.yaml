# Derivatives of any order of erfcx and dawsn. Their differential equations give formulas that cancel
# to nothing as the argument grows, so those serve only near 0. All are computed in float64.
x-derivative: &derivative
  args: [x]
  params: {n: int = 1}
  requires: n >= 1
  dtypes: floats
  complex: true
  domain: {n: [1, 2]}

helpers:
  any_norm(z): square(real(z)) + square(imag(z)) # of a real number too
  half_reciprocal(z): conj(z) * (0.5 / any_norm(z))

  # The nth derivative of erfcx, for z.real >= 0. Its scaled repeated integrals are the minimal
  # solution of a recurrence, so their ratios have a continued fraction (DLMF 7.18.13). That is slow
  # near the imaginary axis: there it is taken at a real part of 2, and a Taylor series leads back
  # (Gautschi). Far out it needs no shift, but then has no trace of exp(z^2).
  erfcx_fraction(z, n): |
    is_far = erfcx_fraction_is_far(z, n)
    shift = 2 - real(z) if real(z) < 2 and not is_far else 0
    centre = z + shift
    far_steps = 4 if any_norm(z) > 1e5 * (n + 4) else 22  # step j gains 2 |z|^2 / (n + j)
    steps = far_steps if is_far else 22 + (144 + 28 * sqrt(n)) / square(real(centre))
    k = n + prim.ceil(steps)
    ratio, total = 0, 1
    while k >= 0:
        ratio = half_reciprocal(centre + (k + 1) * ratio)
        factor = 2 * shift * k / (k - n) if k > n else -2 * k if k > 0 else two_over_root_pi
        total = factor * ratio * total + (1 if k > n else 0)
        k -= 1
    total if isfinite(z) else 0
  erfcx_fraction_is_far(z, n): any_norm(z) > 50 + 4 * n

  # The nth derivative of a solution of f' = 2 sign z f + constant. It cancels unless z is small, or
  # f is mostly exp(sign z^2).
  gaussian_recurrence(z, n, value, constant, sign): |
    before, now = value, 2 * sign * z * value + constant
    for k in range(1, n):
        before, now = now, 2 * sign * (z * now + beside(real(z), k) * before)
    now
  gaussian_recurrence_is_stable(z, n): not any_norm(z) * n * n >= 9
  # The nth derivative of exp(z^2), from its split value. It overflows only if it must.
  gaussian_derivative(z, n, gaussian, octaves): |
    power = relu(prim.exponent(larger_part(z)))
    unit, shrink = scaled(z, -power), prim.power_of_two(-2 * power)
    before, now = 0, gaussian
    for k in range(n):
        before, now = now, 2 * (unit * now + k * shrink * before)
    scaled(now, octaves + n * power)

ops:
  _erfcx_derivative:
    <<: *derivative
    doc: The nth derivative of erfcx.
    kernel:
      float32: _erfcx_derivative(astype(x, "float64"), n)
      real: |
        if x < 0 or gaussian_recurrence_is_stable(x, beside(x, n)):
            return gaussian_recurrence(x, n, erfcx_of_real(x), -two_over_root_pi, 1)
        erfcx_fraction(x, beside(x, n))
      complex: _faddeeva_derivative(astype(x.real, "float64"), astype(x.imag, "float64"), n, False)
    backward:
      x: grad * conj(_erfcx_derivative(x, n + 1))
    reference: opforge_testing.references.special.error.erfcx_derivative

  _dawsn_derivative:
    <<: *derivative
    doc: The nth derivative of dawsn.
    # dawsn(x) is sqrt(pi) / 2i times erfcx(z) - exp(z^2) at z = -ix.
    kernel:
      float32: _dawsn_derivative(astype(x, "float64"), n)
      real: |
        order = beside(x, n)
        if gaussian_recurrence_is_stable(x, order):
            return gaussian_recurrence(x, n, dawson_of_real(x), 1, -1)
        half_root_pi * real(turned_by(erfcx_fraction(complex(0, -x), order), -1 - order))
      complex: |
        odd = _faddeeva_derivative(astype(x.imag, "float64"), astype(-x.real, "float64"), n, True)
        half_root_pi * turned_by(odd, -1 - beside(x.real, n))
    backward:
      x: grad * conj(_dawsn_derivative(x, n + 1))
    reference: opforge_testing.references.special.error.dawsn_derivative

  _faddeeva_derivative:
    doc: The nth derivative at z = x + iy of erfcx(z), or if is_odd of erfcx(z) - exp(z**2).
    args: [x, y]
    params: {n: int = 1, is_odd: bool = false}
    requires: n >= 1
    dtypes: float64
    result: complex
    kernel: |
      z, order, is_even = complex(x, y), beside(x, n), n % 2 == 0
      gaussian, octaves = split_gaussian(-y, x)
      rule, factor = faddeeva_terms(-y, x, is_odd)
      value = (rule + scaled(gaussian * factor, octaves)) * (two_over_root_pi if is_odd else 1)
      forward = gaussian_recurrence(z, n, value, -two_over_root_pi, 1)
      if gaussian_recurrence_is_stable(z, order):
          return forward
      is_far = erfcx_fraction_is_far(z, order)
      mirrored = erfcx_fraction(-z if x < 0 else z, order)
      total = -mirrored if x < 0 and is_even else mirrored
      share = (1 if is_far and abs(x) < 0.01 else 2 if x < 0 else 0) - (1 if is_odd else 0)
      if share != 0 and (isfinite(x) or x < 0) and not gaussian_exponent(y, x)[0] < -3000:
          total += share * gaussian_derivative(z, n, gaussian, octaves)
      # Beside the imaginary axis one part is so slight that the recurrence, for all its loss, has more of it.
      loss = abs(x)
      for k in range(1, n + 1):
          loss *= maximum(2 * any_norm(z) / k, 1)
      if is_far or loss > 1:
          return total
      complex(forward.real, total.imag) if is_even else complex(total.real, forward.imag)
    backward: {x: not_implemented, y: not_implemented}
    reference: opforge_testing.references.special.error.faddeeva_derivative
    domain: {n: [1, 2]}
