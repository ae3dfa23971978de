# The Voigt profile. It is the real part of U = w(z) / (sigma sqrt(2 pi)), with
# z = (x + i gamma) / (sigma sqrt(2)). Sizes are kept as powers of two, since w or z may leave the
# range where U doesn't.
helpers:
  split_number(a): prim.scale(a, -prim.exponent(a)), prim.exponent(a)
  # a / (sigma sqrt(2)) as a pair, given sigma's split.
  voigt_coordinate(a, width, power): |
    top = prim.scale(a, -power)
    bottom, bottom_error = pair_product((width, 0), (root_2, root_2_error))
    quotient = top / bottom
    quotient, prim.fma(-quotient, bottom_error, prim.fma(-quotient, bottom, top)) / bottom
  # Only a negative width, which has no meaning, puts z where exp(-z^2) can be large.
  voigt_is_below(sigma, gamma): (sigma > 0 and gamma < 0) or (sigma < 0 and gamma > 0)
  voigt_slope(x, sigma, gamma, n, turns, m): |
    _voigt_derivative(astype(x, "float64"), astype(sigma, "float64"), astype(gamma, "float64"), n, turns, m)

ops:
  voigt_profile:
    doc: |
      The density at x of the sum of a normal variable of deviation sigma and a Cauchy one of half
      width gamma. Either may be 0.

      Within 16 ulp. A negative width continues the formula in wofz, as in SciPy, with no bound.
    namespace: special
    args: [x, sigma, gamma]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel:
      float32: voigt_profile(astype(x, "float64"), astype(sigma, "float64"), astype(gamma, "float64"))
      real: |
        width, power = split_number(sigma)
        height, height_power = split_number(gamma)
        a, a_error = voigt_coordinate(abs(x), abs(width), power)
        b = abs(prim.scale(gamma, -power) / (root_2 * width))
        if faddeeva_is_far(a, b):
            # The Cauchy density times a series. Its real part has the factor gamma, so no less than eps
            # need stand for a slighter one.
            inverse, inverse_power = split_reciprocal(complex(x, gamma))
            norm = rough_norm(inverse)
            slight = inverse.imag if abs(inverse.imag) > eps else eps
            turned = complex(inverse.real, slight)
            series = turned * faddeeva_asymptotic(square(prim.scale(sigma, inverse_power) * turned))
            rule = prim.scale(height * norm * (series.imag / slight) / pi, height_power + 2 * inverse_power)
            pole = complex(0, 0)
        else:
            real_sum, _ = faddeeva_sums(a, b)
            rule = prim.scale(height * real_sum / (4 * half_root_pi * width * width), height_power - 2 * power)
            pole, _ = faddeeva_pole(a, b)
        factor = 2 - pole if voigt_is_below(sigma, gamma) else pole
        exponent = gaussian_exponent(a, b)
        size, octaves = split_exp((exponent[0], prim.fma(-2 * a, a_error, exponent[1])))
        angle = 2 * a * b if factor != 0 and exponent[0] > -3000 else 0
        bump = size * prim.fma(factor.real, cos(angle), factor.imag * sin(angle)) * 0.3989422804014327 / width
        total = rule + prim.scale(bump, octaves - power) if factor != 0 else rule
        if x != x or sigma != sigma or gamma != gamma:
            return nan
        if sigma == 0 and gamma == 0:
            return inf if x == 0 else 0
        # As in SciPy, it is NaN where z is inf / inf, and so is a Cauchy density of infinite width.
        if (isinf(sigma) and (isinf(x) or isinf(gamma))) or (isinf(gamma) and not sigma * gamma > 0):
            return nan
        if isinf(x) or isinf(sigma) or isinf(gamma):
            return prim.copysign(0, gamma if sigma == 0 else sigma)
        total
    backward:
      x: grad * voigt_slope(x, sigma, gamma, 1, 0, 0)
      sigma: grad * voigt_slope(x, sigma, gamma, 2, 0, 1)
      gamma: grad * voigt_slope(x, sigma, gamma, 1, 1, 0)
    reference: opforge_testing.references.special.error.voigt_profile
    ulp: 16
    domain: {sigma: [0, inf], gamma: [0, inf]}
    examples:
      - {x: [0.0, 1.0, inf, 1.0], sigma: [0.0, 0.0, 1.0, inf], gamma: [0.0, 0.0, 1.0, 1.0], result: [inf, 0, 0, 0]}
      - {x: 1.0, sigma: 0.0, gamma: 1.0, gradient: {x: -0.15915494309189535, sigma: 0, gamma: 0}}

  _voigt_derivative:
    doc: The real part of i**turns * sigma**m times the nth derivative of U in x.
    args: [x, sigma, gamma]
    params: {n: int = 1, turns: int = 0, m: int = 0}
    requires: n >= 1
    dtypes: float64
    kernel: |
      width, power = split_number(sigma)
      z = complex(prim.scale(gamma, -power), -prim.scale(x, -power)) / (root_2 * width)
      reach = 40 + 2 * beside(x, n)
      if larger_part(z) < reach or (voigt_is_below(sigma, gamma) and abs(z.imag) - abs(z.real) < reach):
          total = turned_by(_faddeeva_derivative(z.real, z.imag, n), -n) * over_root_pi
          for _ in range(n + 1):
              total /= root_2 * width
          octaves = -(n + 1) * power
      else:
          inverse, inverse_power = split_reciprocal(complex(x, gamma))
          u, series = square(prim.scale(sigma, inverse_power) * inverse), 1
          for j in range(10, 0, -1):
              series = 1 + u * series * ((n + 2 * j) * (n + 2 * j - 1) / (2 * j))
          total = times_i(inverse) * series / pi
          for k in range(1, n + 1):
              total *= -k * inverse
          octaves = (n + 1) * inverse_power
      part = real(turned_by(total, turns))
      for _ in range(m):
          part *= width
      vanishes = abs(x) + abs(sigma) + abs(gamma) == inf and (isinf(x) or isinf(sigma) or isinf(gamma))
      0 if vanishes else prim.scale(part, octaves + m * power)
    # U is holomorphic in x + i gamma, and spreads as heat does: its slope in sigma is sigma U''.
    backward:
      x: grad * _voigt_derivative(x, sigma, gamma, n + 1, turns, m)
      sigma: |
        spreading = _voigt_derivative(x, sigma, gamma, n + 2, turns, m + 1)
        grad * (spreading + m * _voigt_derivative(x, sigma, gamma, n, turns, m - 1) if m > 0 else spreading)
      gamma: grad * _voigt_derivative(x, sigma, gamma, n + 1, turns + 1, m)
    reference: opforge_testing.references.special.error.voigt_derivative
    domain: {sigma: [0, inf], gamma: [0, inf], n: [1, 2], turns: [0, 1], m: [0, 1]}
