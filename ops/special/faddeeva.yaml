# The Faddeeva function w(z) = exp(-z^2) erfc(-iz) and its other forms, erfcx and Dawson's integral.
# Complex numbers are computed in float64.
x-function: &function
  namespace: special
  args: [x]
  dtypes: floats
  complex: true
  promote: int_to_float
  out: true

helpers:
  half_root_pi: 0.886226925452758
  over_root_pi: 0.5641895835477563
  times_minus_i(z): complex(imag(z), -real(z))

  erfcx_of_positive(a): |
    t = 1 if a == inf else a / (a + 3)
    prim.fma(t, erfcx_series(t - 0.5), 0.5) / (0.5 + a)
  erfcx_of_real(x): |
    if x < -27:
        return inf
    mirrored = erfcx_of_positive(abs(x))
    if x < 0:
        square, error = two_product(x, x)
        growth = 2 * exp(square)
        return growth + (prim.fma(growth, error, -mirrored) if growth < inf else 0)
    mirrored
  dawson_of_real(x): |
    a = abs(x)
    if a < 1:
        return prim.fma(x, x * x * dawson_series(x * x), x) if x != 0 else x
    inverse = 1 / a
    if a < 3:
        excess = dawson_peak_series(a - 2)
    elif a < 6:
        excess = dawson_slope_series(inverse - 0.25)
    else:
        excess = inverse * inverse * dawson_tail_series(inverse * inverse)
    prim.copysign(prim.fma(excess, inverse, 0.5 * inverse), x)
  faddeeva_of_real(x): |
    square, error = two_product(-minimum(abs(x), 28), minimum(abs(x), 28))
    complex(prim.fma(exp(square), error, exp(square)), two_over_root_pi * dawson_of_real(x))

  # For y >= 0, w(x + iy) is the trapezoidal rule for (i / pi) times the integral of
  # exp(-t^2) / (z - t), plus exp(-z^2) times a factor for the pole at t = z, to within
  # exp(-pi^2 / h^2) for a step h (Matta and Reichel; Al Azah and Chandler-Wilde). Here h = 1/2, and the
  # nodes are the steps' ends or their midpoints, whichever are further from x.
  faddeeva_is_on_step(x): 2 * prim.rint(0.5 * prim.rint(4 * x)) == prim.rint(4 * x)
  # The rule's real part over y, and its imaginary part over x. The first has only positive terms.
  faddeeva_sums(x, y): |
    at_midpoints = faddeeva_is_on_step(x)
    y_squared, cross = y * y, square(2 * x * y)
    real_sum, imag_sum = 0, 0
    for node in faddeeva_nodes:
        t, weight = (node[0] + 0.25, node[2]) if at_midpoints else (node[0], node[1])
        gap = (x - t) * (x + t)
        share = weight / prim.fma(gap - y_squared, gap - y_squared, cross)
        real_sum = prim.fma(share, prim.fma(t, t, prim.fma(x, x, y_squared)), real_sum)
        imag_sum = prim.fma(share, gap + y_squared, imag_sum)
    real_sum, imag_sum
  # The pole's factor 2p / (1 + p), with p = +-exp(4 pi i z); and the real part of that less 1.
  faddeeva_pole(x, y): |
    if not y < 2 * pi:
        return complex(0, 0), -1
    angle = pi * (4 * x - prim.rint(4 * x))
    damping = exp(-4 * pi * y)
    p, p_imag = damping * cos(angle), damping * sin(angle)
    inverse = 1 / prim.fma(damping, damping, 1 + 2 * p)
    less_one = expm1(-4 * pi * y) * (1 + damping) * inverse
    complex(2 * prim.fma(damping, damping, p) * inverse, 2 * p_imag * inverse), less_one
  # _faddeeva as a term, and the factor of exp(-z^2) in another. Below the axis w(z) = 2 exp(-z^2) - w(-z).
  faddeeva_terms(x, y, is_odd): |
    real_sum, imag_sum = faddeeva_sums(x, y)
    pole, less_one = faddeeva_pole(-x if y < 0 else x, abs(y))
    if is_odd:
        side = -half_root_pi if y < 0 else half_root_pi
        return half_root_pi * complex(y * real_sum, x * imag_sum), side * complex(less_one, pole.imag)
    complex(y * real_sum, x * imag_sum), 2 - pole if y < 0 else pole
  # From here on exp(-x^2) is 0 beside any factor, and DLMF 7.12.1 needs few terms.
  faddeeva_is_far(x, y): not (abs(x) < 40 and abs(y) < 40)
  faddeeva_asymptotic(u): 1 + u * polynomial(u, (1, 3, 15, 105, 945, 10395, 135135))
  # 1 / z as a number near 1 and a power of two.
  split_reciprocal(z): |
    power = prim.exponent(larger_part(z))
    unit = scaled(z, -power)
    conj(unit) / rough_norm(unit), -power
  # exp(p) of a pair, as a number and a power of two. The number is large, so that its product with a
  # subnormal keeps its digits. Past 3000, no factor brings the result back in range.
  split_exp(p): |
    a, error = (prim.copysign(3000, p[0]), 0) if abs(p[0]) > 3000 else p
    power = prim.rint(a * log2_e)
    r = prim.fma(-power, ln_2, a) + prim.fma(-power, ln_2_error, error)
    (1 + prim.fma(r * r, prim.fma(r, exp_series(r), 0.5), r)) * 2.0 ** 64, power - 64
  # exp(-z^2) of a finite z, as a complex number and a power of two.
  split_gaussian(x, y): |
    size, power = split_exp(gaussian_exponent(x, y))
    size * _gaussian_direction(x, y), power

ops:
  erfcx:
    <<: *function
    doc: |
      exp(x**2) * erfc(x), which neither overflows nor underflows for large x.

      Within 4 ulp for real x. For complex x, as wofz(1j * x).
    kernel:
      real: erfcx_of_real(x)
      complex: _faddeeva(astype(-x.imag, "float64"), astype(x.real, "float64"))
    backward:
      x: grad * conj(_erfcx_derivative(x, 1))
    reference: opforge_testing.references.special.error.erfcx
    envelope: opforge_testing.references.special.error.erfcx_envelope
    special_values: opforge_testing.references.special.error.erfcx_limits
    ulp: {real: 4, magnitude: 12}

  wofz:
    <<: *function
    doc: |
      The Faddeeva function, exp(-x**2) * erfc(-1j * x). The result is complex, for real x too.

      For real x each part is within 4 ulp. For complex x it is within 12 ulp of its size, or below the
      real axis, where it has zeros, of 2 * abs(exp(-x**2)) if that is larger. Above the axis the real part
      is accurate however small it is.
    result: complex
    kernel:
      real: faddeeva_of_real(x)
      complex: _faddeeva(astype(x.real, "float64"), astype(x.imag, "float64"))
    backward:
      x: grad * conj(times_minus_i(_erfcx_derivative(times_minus_i(x), 1)))
    reference: opforge_testing.references.special.error.wofz
    envelope: opforge_testing.references.special.error.wofz_envelope
    special_values: opforge_testing.references.special.error.wofz_limits
    ulp: {real: 4, magnitude: 12}

  dawsn:
    <<: *function
    doc: |
      Dawson's integral: exp(-x**2) times the integral of exp(t**2) from 0 to x.

      Within 3 ulp for real x. For complex x it is within 12 ulp of its size, or beyond abs(x) = 1, where
      it has zeros, of abs(exp(-x**2)) if that is larger.
    kernel:
      real: dawson_of_real(x)
      complex: |
        turned = _faddeeva(astype(x.real, "float64"), astype(x.imag, "float64"), True)
        complex(x.real if x.real == 0 else turned.imag, -turned.real)
    backward:
      x: grad * conj(_dawsn_derivative(x, 1))
    reference: opforge_testing.references.special.error.dawsn
    envelope: opforge_testing.references.special.error.dawsn_envelope
    special_values: opforge_testing.references.special.error.dawsn_limits
    ulp: {real: 3, magnitude: 12}

  _faddeeva:
    doc: wofz(x + iy); or if is_odd, its odd part times sqrt(pi) / 2, which is i times dawsn.
    args: [x, y]
    params: {is_odd: bool = false}
    dtypes: float64
    result: complex
    kernel: |
      if y == 0:
          on_axis = faddeeva_of_real(x)
          return complex(y, dawson_of_real(x)) if is_odd else on_axis
      if x == 0 and not is_odd:
          return complex(erfcx_of_real(y), x)
      if is_odd and x * x + y * y < 1:
          u, turned = square(complex(x, y)), complex(-y, x)
          return turned + turned * (u * polynomial(u, dawson_taylor[1:]))
      if not (isfinite(x) and isfinite(y)):
          vanishes = x == x and (isfinite(y) or (y == inf and not is_odd))
          return complex(0, 0) if vanishes else complex(-y if is_odd and isfinite(x) else nan, nan)
      if faddeeva_is_far(x, y):
          inverse, power = split_reciprocal(complex(x, y))
          series = faddeeva_asymptotic(0.5 * square(inverse) * prim.power_of_two(2 * power))
          rule = scaled(times_i(inverse) * series * (0.5 if is_odd else over_root_pi), power)
          factor = complex(prim.copysign(half_root_pi, -y) if is_odd else 2 if y < 0 else 0, 0)
      else:
          rule, factor = faddeeva_terms(x, y, is_odd)
      if factor != 0 and gaussian_exponent(x, y)[0] > -800:
          gaussian, octaves = split_gaussian(x, y)
          rule += scaled(gaussian * factor, octaves)
      rule
    backward: {x: not_implemented, y: not_implemented}
    reference: opforge_testing.references.special.error.faddeeva

  _gaussian_direction:
    doc: exp(-2ixy), however large the product.
    args: [x, y]
    dtypes: float64
    result: complex
    kernel: |
      half, half_error = two_product(x, y)
      angle, error = reduced_product(x, y, 1) if abs(half) > 2.0 ** 24 else (2 * half, 2 * half_error)
      complex(prim.fma(-error, sin(angle), cos(angle)), 0 - prim.fma(error, cos(angle), sin(angle)))
    backward: {x: not_implemented, y: not_implemented}
    reference: opforge_testing.references.special.error.gaussian_direction
    ulp: {magnitude: 2}
