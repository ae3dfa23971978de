# The exponential integrals E1 and Ei.
x-function: &function
  namespace: special
  args: [x]
  dtypes: floats
  promote: int_to_float
  out: true

helpers:
  exp1_of_real(x): exp(-x) / (x + exp1_tail_series(1 / (x + 3) - 0.125)) if x > 1 else exp1_series(x - 1) - log(x)
  # Both terms have the sign of x - zero, and the quotient's rounding is put back.
  expi_near_zero(x): |
    zero, zero_error, log_error, log_inverse = expi_zero
    ratio = x / zero
    offset = prim.fma(-ratio, zero, x) / x + log_error if x > 0.125 else log_inverse
    series = expi_series(x)
    log(ratio if x > 0.125 else x) + prim.fma(x - zero, series, prim.fma(-zero_error, series, offset))
  # exp(x) overflows before expi does, so far out about 16 log(2) is taken from x, exactly.
  expi_of_large(x): |
    u = 1 / x
    if x < 28:
        return exp(x) / (x - (expi_near_series(u - 0.171875) if x < 10 else expi_middle_series(u - 0.0625)))
    gap = expi_far_series(u - 0.015625)
    bottom = x + prim.fma(x - gap, 2.2857970364374338e-05, -gap)
    inf if x > 720 else exp(x - 11.09033203125) / bottom * 65536

  # DLMF 6.6.2. It cancels by exp(|z| + z.real), so it serves near 0 and along the cut.
  exp1_power_series(z, size): |
    k = prim.ceil(12 + 1.6 * size + 6 * sqrt(size))
    total = complex(1, 0)
    while k > 0:
        total = 1 - z * total * (k / square(k + 1))
        k -= 1
    z * total - 0.5772156649015329 - rough_log(z)
  # The even part of DLMF 6.9.1, from its end.
  exp1_fraction(z, steps): |
    k, rest = prim.ceil(steps), complex(0, 0)
    while k > 0:
        bottom = z + (2 * k + 1) - rest
        rest = conj(bottom) * (k * k / rough_norm(bottom))
        k -= 1
    inverse, power = split_reciprocal(z + 1 - rest)
    size, octaves = split_exp((-z.real, 0))
    scaled(complex(size * cos(z.imag), -size * sin(z.imag)) * inverse, power + octaves)

ops:
  exp1:
    <<: *function
    doc: |
      The exponential integral E1: of exp(-t) / t from x to infinity. The branch cut is the negative
      real axis, where a real x gives NaN.

      Within 4 ulp for real x, and for complex x within 32 ulp of its size.
    complex: true
    kernel:
      real: exp1_of_real(x)
      complex64: exp1(astype(x, "complex128"))
      complex: |
        a, b, size = x.real, x.imag, sqrt(rough_norm(x))
        if not isfinite(x):
            return complex(0, 0) if a > -inf and b == b else complex(nan, nan)
        if size + a < 2 and size <= 50:
            return exp1_power_series(x, size) if x != 0 else complex(inf, 0)
        # Far out the fraction is so short that its poles, which lie on the cut, stay behind.
        y = exp1_fraction(x, 10 if size > 50 else 8 + 200 / (size + a))
        complex(y.real, y.imag - prim.copysign(pi, b)) if size > 50 and a < 0 and abs(b) < 1 else y
    backward:
      x: grad * conj(_expi_derivative(-x, 1))
    reference: opforge_testing.references.special.other.exp1
    special_values: opforge_testing.references.special.other.exp1_limits
    ulp: {real: 4, magnitude: 32}
    examples:
      - {x: "complex(-1, 0)", result: -1.8951178163559368-3.141592653589793j}
      - {x: "complex(-1, -0.0)", result: -1.8951178163559368+3.141592653589793j}

  expi:
    <<: *function
    doc: |
      The exponential integral Ei: the principal value of the integral of exp(t) / t up to x.

      Within 4 ulp, beside its zero too.
    kernel: -exp1_of_real(-x) if x < 0 else expi_of_large(x) if x > 4 else expi_near_zero(x)
    backward:
      x: grad * _expi_derivative(x, 1)
    reference: opforge_testing.references.special.other.expi
    special_values: opforge_testing.references.special.other.expi_limits
    ulp: 4

  _expi_derivative:
    doc: The nth derivative of expi. It overflows only if it must.
    args: [x]
    params: {n: int = 1}
    requires: n >= 1
    dtypes: floats
    complex: true
    # The first is exp(x) / x, and Leibniz's rule gives the others as its multiples.
    kernel: |
      half = exp(0.5 * x)
      first = (x if x == inf else half / x * half) if real(x) > 64 else exp(x) / x
      factor = 1
      for k in range(1, n):
          factor = (x - beside(real(x), k) * factor) / x
      first * factor if n > 1 and isfinite(x) else first
    backward:
      x: grad * conj(_expi_derivative(x, n + 1))
    reference: opforge_testing.references.special.other.expi_derivative
    domain: {n: [1, 3]}
