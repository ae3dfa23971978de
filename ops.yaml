# Every built-in op. docs/spec.md describes the format; `make generate` turns it into generated/.
format: 1
pack: opforge_ops
include: [arrays.yaml, linalg.yaml, training.yaml]

helpers:
  ln_2: 0.6931471805599453
  log2_e: 1.4426950408889634
  log10_e: 0.4342944819032518
  log10_2: 0.3010299956639812

  # A sum or a product, and its exact rounding error.
  two_sum(a, b): |
    total = a + b
    b_part = total - a
    total, (a - (total - b_part)) + (b - b_part)
  two_product(a, b): |
    product = a * b
    product, prim.fma(a, b, -product)

  # a*b + c*d to two ulp, however much cancels (Kahan). The error of an infinity is NaN.
  sum_of_products(a, b, c, d): |
    cd, cd_error = two_product(c, d)
    prim.fma(a, b, cd) + (cd_error if cd_error == cd_error else 0)

  larger_part(z): abs(z.real) if abs(z.real) > abs(z.imag) else abs(z.imag)
  scaled(z, power): complex(prim.scale(z.real, power), prim.scale(z.imag, power))

  # a*a + b*b + c in twice the precision. Where the large terms cancel they do so exactly, and
  # the rounding errors that are left are the answer.
  norm_plus(a, b, c): |
    aa, aa_error = two_product(a, a)
    bb, bb_error = two_product(b, b)
    norm, norm_error = two_sum(aa, bb)
    shifted, shifted_error = two_sum(norm, c)
    upper, upper_error = two_sum(shifted, norm_error)
    lower, lower_error = two_sum(aa_error, bb_error)
    leading, leading_error = two_sum(upper, lower)
    two_sum(leading, leading_error + (upper_error + lower_error + shifted_error))

  # Splits ln|w| into weight * ln(argument) + rest + power * ln(2), for logarithms of any base.
  # `excess` is |w|^2 - 1 from norm_plus: near the unit circle, |w| itself has lost the answer.
  # Far from the circle hypot is enough, scaled where it would overflow or be subnormal.
  split_log_modulus(w, excess): |
    t, t_error = excess
    near = -0.999 < t < 1000
    square, square_error = two_sum(1, t)
    on_circle = abs(t) < 64 * eps
    near_rest = t + (t_error - 0.5 * t * t) if on_circle else (square_error + t_error) / square
    largest = larger_part(w)
    power = 1.0 if largest > 0.5 * huge else -64.0 if largest < tiny else 0.0
    factor = 0.5 if largest > 0.5 * huge else 2.0 ** 64 if largest < tiny else 1.0
    argument = (1 if on_circle else square) if near else abs(w * factor)
    0.5 if near else 1.0, argument, 0.5 * near_rest if near else 0, power
  split_log(z): split_log_modulus(z, norm_plus(z.real, z.imag, -1))
  phase(z): prim.atan2(z.imag, z.real)

  # Arithmetic on pairs (value, error), which hold twice the precision. Finite values only.
  pair_sum(p, q): |
    total, error = two_sum(p[0], q[0])
    total, error + (p[1] + q[1])
  pair_product(p, q): |
    product, error = two_product(p[0], q[0])
    product, prim.fma(p[0], q[1], prim.fma(p[1], q[0], error))
  rounded_product(p, factor): prim.fma(p[0], factor, p[1] * factor)
  rounded_quotient(p, q): |
    inverse = 1 / q[0]
    quotient = p[0] * inverse
    rest = prim.fma(-quotient, q[1], prim.fma(-quotient, q[0], p[0]) + p[1])
    prim.fma(rest, inverse, quotient)
  times_pi(a): |
    product, error = two_product(a, pi)
    product, prim.fma(a, 1.2246467991473532e-16 if eps < 1e-10 else -8.742278e-08, error)

  # sin(pi a) and cos(pi a) as pairs. Whole turns go exactly, before pi is rounded.
  half_turns(a): |
    whole = prim.rint(a)
    parity = 1.0 if 2 * prim.rint(0.5 * whole) == whole else -1.0
    angle, error = times_pi(a - whole)
    sine, cosine = parity * prim.sin(angle), parity * prim.cos(angle)
    (sine, error * cosine), (cosine, -error * sine)

  # sinh(a) and cosh(a), each as two terms, from t = expm1(a) >= 0. Neither sum cancels.
  hyperbolic_terms(t): |
    half_ratio = 0.5 * (t / (t + 1))
    small = (t, -t * half_ratio), (1, t * half_ratio)
    small if t < 1 else ((0.5 * t, half_ratio), (0.5 * t, 1 - half_ratio))

  # sinh(|a|) and cosh(|a|). Where exp(a) nears overflow, a short number just over ln(2) is
  # subtracted from a, exactly, and the excess is put back as a factor.
  hyperbolic(a): |
    large = abs(a) > 80
    t = expm1(abs(a) - (0.6931610107421875 if large else 0))
    odd, even = hyperbolic_terms(t)
    half_exp = prim.fma(t, 1.3830277879601902e-05, t)
    (half_exp, half_exp) if large else (odd[0] + odd[1], even[0] + even[1])

  # sinh and cosh of a pair, as pairs over 2**power: a small factor may bring either back in range.
  # ln(2) is split so that its first part's multiples are exact. Past 3000, no factor is that small.
  scaled_hyperbolic(p): |
    side = prim.copysign(1, p[0])
    size, size_error = (3000, 0) if abs(p[0]) > 3000 else (abs(p[0]), side * p[1])
    power = prim.floor((size - 30) * log2_e) if size > 40 else 0
    rest = size_error - power * 1.4286068203094173e-06
    reduced, error = two_sum(prim.fma(-power, 0.693145751953125, size), rest)
    odd, even = hyperbolic_terms(expm1(reduced))
    s, s_error = two_sum(odd[0], odd[1])
    c, c_error = two_sum(even[0], even[1])
    (side * s, side * prim.fma(error, c, s_error)), (c, prim.fma(error, s, c_error)), power
  swapped(z): complex(z.imag, z.real)

  # x moved one place along the axis, with a zero first.
  delayed(x, axis): _embed(x[shapes.slicing(axis, None, -1)], x.shape, shapes.slicing(axis, 1, None))
  # Solves h[i] = a[i + 1] * h[i + 1] + b[i] from the far end.
  recurrence_from_end(a, b, axis): |
    flip(_recurrence(delayed(flip(a, axis), axis), flip(b, axis), axis), axis)

ops:
  # ---- Arithmetic

  add:
    doc: The sum of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "+"
    kernel:
      bool: x1 or x2
      default: prim.add(x1, x2)
      complex: complex(x1.real + x2.real, x1.imag + x2.imag)
      complex_real: complex(x1.real + x2, x1.imag)
      real_complex: complex(x1 + x2.real, x2.imag)
    backward:
      x1: grad
      x2: grad
    reference: operator.add
    special_values: numpy.add
    ulp: 0.5

  subtract:
    doc: x1 minus x2.
    args: [x1, x2]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "-"
    kernel:
      default: prim.subtract(x1, x2)
      complex: complex(x1.real - x2.real, x1.imag - x2.imag)
      complex_real: complex(x1.real - x2, x1.imag)
      real_complex: complex(x1 - x2.real, -x2.imag)
    backward:
      x1: grad
      x2: -grad
    reference: operator.sub
    special_values: numpy.subtract
    ulp: 0.5

  multiply:
    doc: The product of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "*"
    kernel:
      bool: x1 and x2
      default: prim.multiply(x1, x2)
      complex: |
        complex(x1.real * x2.real - x1.imag * x2.imag, x1.real * x2.imag + x1.imag * x2.real)
      complex_real: complex(x1.real * x2, x1.imag * x2)
      real_complex: complex(x1 * x2.real, x1 * x2.imag)
    backward:
      x1: grad * conj(x2)
      x2: grad * conj(x1)
    reference: operator.mul
    special_values: numpy.multiply
    ulp: {real: 0.5}

  divide:
    doc: x1 divided by x2.
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    operator: "/"
    kernel:
      real: prim.divide(x1, x2)
      complex_real: complex(x1.real / x2, x1.imag / x2)
      # Both are scaled to near 1 first, so that no product overflows or underflows. A real
      # divisor divides each part directly, and an infinite one keeps only its direction.
      complex: |
        top_power = prim.exponent(larger_part(x1))
        bottom_power = prim.exponent(larger_part(x2))
        top = scaled(x1, -top_power)
        bottom = scaled(x2, -bottom_power)
        infinite = abs(x2.real) == inf or abs(x2.imag) == inf
        c = prim.copysign(abs(x2.real) == inf, x2.real) if infinite else bottom.real
        d = prim.copysign(abs(x2.imag) == inf, x2.imag) if infinite else bottom.imag
        norm = inf if infinite else sum_of_products(c, c, d, d)
        real_part = sum_of_products(top.real, c, top.imag, d)
        imag_part = sum_of_products(top.imag, c, -top.real, d)
        is_real = x2.imag == 0
        quotient = (x1 if is_real else complex(real_part, imag_part)) / (x2.real if is_real else norm)
        scaled(quotient, 0 if is_real else top_power - bottom_power)
    backward:
      x1: grad / conj(x2)
      x2: -grad * conj(x1 / x2 / x2)
    reference: operator.truediv
    special_values: opforge._parity.special_values.divide
    ulp: {real: 0.5, magnitude: 4}
    examples:
      - {x1: 1.2e308+1.2e308j, x2: 1.2e308+1.2e308j, result: 1}
      - {x1: 1+2j, x2: "complex(inf, inf)", result: 0}
      - {x1: 1-2j, x2: 0j, result: "complex(inf, -inf)"}

  floor_divide:
    doc: |
      The largest whole number that is at most x1 / x2. Integer division by zero gives 0.

      With an infinite operand the result is x1 / x2.
    args: [x1, x2]
    dtypes: [ints, floats]
    out: true
    operator: "//"
    kernel:
      int: prim.floor_divide(x1, x2)
      # The quotient may have been rounded up to a whole number; the exact remainder shows it.
      real: |
        whole = prim.floor(x1 / x2)
        rest = prim.fma(-whole, x2, x1)
        too_large = (rest < 0 and x2 > 0) or (rest > 0 and x2 < 0)
        whole - 1 if too_large and abs(whole) <= 2 / eps else whole
    backward:
      x1: 0
      x2: 0
    reference: opforge._parity.references.floor_divide
    special_values: opforge._parity.special_values.floor_divide
    ulp: 0.5
    examples:
      - {x1: -9223372036854775808, x2: -1, result: -9223372036854775808, in: int64}
      - {x1: [7, -7, 7], x2: [0, 2, -2], result: [0, -4, -4], in: int64}
      - {x1: 1.0, x2: 0.1, result: 9}

  remainder:
    doc: What x1 // x2 leaves over, with the sign of x2. Integer division by zero gives 0.
    args: [x1, x2]
    dtypes: [ints, floats]
    out: true
    operator: "%"
    kernel:
      int: x1 - x1 // x2 * x2 if x2 != 0 else 0
      real: |
        rest = prim.fmod(x1, x2)
        wrong_side = (rest < 0 and x2 > 0) or (rest > 0 and x2 < 0)
        prim.copysign(rest + x2 if wrong_side else rest, x2)
    backward:
      x1: grad
      x2: -grad * (x1 // x2)
    reference: opforge._parity.references.remainder
    special_values: numpy.remainder
    ulp: 0.5
    examples:
      - {x1: -9223372036854775808, x2: -1, result: 0, in: int64}
      - {x1: [7, -7, 7], x2: [0, 2, -2], result: [0, 1, -1], in: int64}
      - {x1: 1e22, x2: 7.0, result: 4}

  reciprocal:
    doc: 1 divided by x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel: 1 / x
    backward:
      x: -grad * conj(result) * conj(result)
    reference: opforge._parity.references.reciprocal
    special_values: opforge._parity.special_values.reciprocal
    ulp: {real: 0.5, magnitude: 4}

  square:
    doc: x times itself.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    method: true
    kernel:
      default: x * x
      # Factored, since a*a - b*b cancels, and is NaN where both squares overflow.
      complex: |
        gap = abs(x.real) - abs(x.imag)
        complex(gap * (abs(x.real) + abs(x.imag)) if gap != 0 else 0, 2 * (x.real * x.imag))
    backward:
      x: 2 * grad * conj(x)
    reference: opforge._parity.references.square
    special_values: numpy.square
    ulp: {real: 0.5, magnitude: 4}

  negative:
    doc: x with its sign changed.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "-"
    kernel:
      default: prim.negate(x)
      complex: complex(-x.real, -x.imag)
    backward:
      x: -grad
    reference: operator.neg
    special_values: numpy.negative
    ulp: 0

  positive:
    doc: A copy of x.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "+"
    kernel: x
    backward:
      x: grad
    reference: operator.pos
    special_values: numpy.positive
    ulp: 0

  pow:
    doc: x1 to the power x2. A negative integer power is truncated toward zero.
    args: [x1, x2]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "**"
    kernel:
      default: prim.pow(x1, x2)
      complex: |
        general = 0 if x1 == 0 and x2.real > 0 else exp(x2 * log(x1))
        1 if x2 == 0 else x1 if x2 == 1 else x1 * x1 if x2 == 2 else general
    backward:
      x1: grad * conj(x2 * x1 ** (x2 - 1)) if x2 != 0 or abs(x1) >= tiny else 0
      x2: grad * conj(result * log(x1)) if x1 != 0 else 0
    reference: opforge._parity.references.power
    special_values: opforge._parity.special_values.power
    ulp: {real: 1}
    examples:
      - {x1: 0j, x2: 0j, result: 1}
      - {x1: 0j, x2: 2.5+1j, result: 0}
      - {x1: [0, 0, 0], x2: [0, 1, 2], result: [1, 0, 0], gradient: {x1: [0, 1, 0]}}

  abs:
    doc: The absolute value of x. Its gradient at 0 is 0.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    operator: abs
    method: true
    kernel:
      bool: x
      int: -x if x < 0 else x
      real: prim.abs(x)
      complex: prim.hypot(x.real, x.imag)
    backward:
      x: grad * sign(x)
    reference: operator.abs
    special_values: numpy.abs
    ulp: 1
    examples:
      - {x: 3e30+4e30j, result: 5e30, in: complex64}
      - {x: "complex(inf, nan)", result: inf}
      - {x: 3e-310+4e-310j, gradient: {x: 0.6+0.8j}}
      - {x: 0, gradient: {x: 0}}
      - {x: 0j, gradient: {x: 0}}

  sign:
    doc: x divided by its absolute value, and 0 at 0.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    kernel:
      int: 1 * (x > 0) - 1 * (x < 0)
      real: prim.copysign(1, x) if abs(x) > 0 else abs(x)
      complex: |
        unit = scaled(x, -prim.exponent(larger_part(x)))
        unit / abs(unit) if x != 0 else 0
    backward:
      x: (grad - result * real(conj(result) * grad)) / abs(x) if x != 0 else 0
    reference: mpmath.sign
    special_values: opforge._parity.special_values.sign
    ulp: {real: 0, magnitude: 4}

  copysign:
    doc: The magnitude of x1 with the sign of x2.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.copysign(x1, x2)
    backward:
      x1: grad * (-sign(x1) if signbit(x2) else sign(x1))
      x2: 0
    reference: opforge._parity.references.copysign
    special_values: numpy.copysign
    ulp: 0

  hypot:
    doc: sqrt(x1**2 + x2**2), without overflow or underflow. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.hypot(x1, x2)
    # The direction is right even where the result is subnormal or overflows.
    backward:
      x1: grad * real(sign(complex(x1, x2)))
      x2: grad * imag(sign(complex(x1, x2)))
    reference: mpmath.hypot
    special_values: numpy.hypot
    ulp: 1
    examples:
      - {x1: 0.0, x2: 0.0, gradient: {x1: 0, x2: 0}}
      - {x1: 3e-310, x2: 4e-310, gradient: {x1: 0.6, x2: 0.8}}

  maximum:
    doc: The larger of x1 and x2, or NaN if either is. A tie shares the gradient evenly.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    out: true
    kernel:
      default: x1 if x1 > x2 else x2
      real: x1 if x1 > x2 or x1 != x1 else x2
    backward:
      x1: 0 if x1 < x2 else 0.5 * grad if x1 == x2 else grad
      x2: 0 if x2 < x1 else 0.5 * grad if x1 == x2 else grad
    reference: opforge._parity.references.maximum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, gradient: {x1: 0.5, x2: 0.5}}
      - {x1: [nan, 1], x2: [1, nan], result: [nan, nan]}

  minimum:
    doc: The smaller of x1 and x2, or NaN if either is. A tie shares the gradient evenly.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    out: true
    kernel:
      default: x1 if x1 < x2 else x2
      real: x1 if x1 < x2 or x1 != x1 else x2
    backward:
      x1: 0 if x1 > x2 else 0.5 * grad if x1 == x2 else grad
      x2: 0 if x2 > x1 else 0.5 * grad if x1 == x2 else grad
    reference: opforge._parity.references.minimum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, gradient: {x1: 0.5, x2: 0.5}}
      - {x1: [nan, 1], x2: [1, nan], result: [nan, nan]}

  # ---- Rounding

  floor: &rounding
    doc: The largest whole number that is at most x.
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    kernel:
      default: x
      real: prim.floor(x)
    backward:
      x: 0
    reference: opforge._parity.references.floor
    special_values: numpy.floor
    ulp: 0

  ceil:
    <<: *rounding
    doc: The smallest whole number that is at least x.
    kernel:
      default: x
      real: prim.ceil(x)
    reference: opforge._parity.references.ceil
    special_values: numpy.ceil

  trunc:
    <<: *rounding
    doc: x rounded toward zero to a whole number.
    kernel:
      default: x
      real: prim.trunc(x)
    reference: opforge._parity.references.trunc
    special_values: numpy.trunc

  round:
    <<: *rounding
    doc: The nearest whole number to x, or to each of its parts. A tie goes to the even one.
    complex: true
    kernel:
      default: x
      real: prim.rint(x)
      complex: complex(round(x.real), round(x.imag))
    reference: opforge._parity.references.round
    special_values: numpy.rint
    examples:
      - {x: [0.5, 1.5, 2.5, -0.5], result: [0.0, 2.0, 2.0, -0.0]}

  modf:
    doc: The fractional and the whole part of x, each with the sign of x.
    args: [x]
    results: [fraction, whole]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: |
      whole = prim.trunc(x)
      prim.copysign(0 if x == whole else x - whole, x), whole
    backward:
      x: grad.fraction
    reference: opforge._parity.references.modf
    special_values: numpy.modf
    ulp: 0

  # ---- Complex numbers

  complex:
    doc: The complex number with these real and imaginary parts.
    args: [real, imag]
    dtypes: floats
    promote: int_to_float
    result: complex
    out: true
    kernel: prim.complex(real, imag)
    backward:
      real: real(grad)
      imag: imag(grad)
    reference: mpmath.mpc
    special_values: opforge._parity.special_values.pair
    ulp: 0

  real:
    doc: A copy of the real part of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    property: true
    kernel:
      default: x
      complex: prim.real(x)
    backward:
      x: grad
    reference: mpmath.re
    special_values: numpy.real
    ulp: 0

  imag:
    doc: A copy of the imaginary part of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    property: true
    kernel:
      default: "False"
      complex: prim.imag(x)
    backward:
      x: complex(0, grad)
    reference: mpmath.im
    special_values: numpy.imag
    ulp: 0

  conj:
    doc: The complex conjugate of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    kernel:
      default: x
      complex: complex(x.real, -x.imag)
    backward:
      x: conj(grad)
    reference: mpmath.conj
    special_values: numpy.conj
    ulp: 0

  angle:
    doc: The angle of x from the positive real axis, from -pi to pi. Its gradient at 0 is 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    method: true
    kernel:
      real: x if x != x else pi if signbit(x) else 0
      complex: phase(x)
    backward:
      x: complex(0, grad) / conj(x) if x != 0 else 0
    reference: mpmath.arg
    special_values: numpy.angle
    ulp: 2

  # ---- Exponentials, logarithms and roots

  exp:
    doc: e to the power x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.exp(x)
      # exp(a) can overflow where exp(a) * cos(b) doesn't, so a large one is applied in halves.
      complex: |
        a, b = x.real, x.imag
        in_halves = a > prim.log(huge) - 1
        first = exp(0.5 * a if in_halves else a)
        second = first if in_halves else 1
        no_direction = abs(a) == inf and not abs(b) < inf
        real_part = first if no_direction else first * prim.cos(b) * second
        vanishes = b == 0 or (no_direction and a < 0)
        imag_part = prim.copysign(0, b) if vanishes else first * prim.sin(b) * second
        complex(real_part, imag_part)
    backward:
      x: grad * conj(result)
    reference: mpmath.exp
    special_values: numpy.exp
    ulp: {real: 1, magnitude: 4}

  exp2:
    doc: 2 to the power x.
    args: [x]
    dtypes: floats
    promote: int_to_float
    out: true
    method: true
    # Not complex: the angle b * ln(2) can't be reduced accurately for a large b.
    kernel: prim.pow(2, x)
    backward:
      x: grad * ln_2 * result
    reference: opforge._parity.references.exp2
    special_values: numpy.exp2
    ulp: 1
    examples:
      - {x: [0.0, 10.0, 52.0], result: [1, 1024, 4503599627370496]}

  expm1:
    doc: exp(x) - 1, accurate near 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.expm1(x)
      # exp(a) cos(b) - 1 = expm1(a) cos(b) - 2 sin(b/2)^2, which doesn't cancel for small x.
      complex: |
        a, b = x.real, x.imag
        power = exp(x)
        half_sine = prim.sin(0.5 * b)
        near = sum_of_products(expm1(a), prim.cos(b), -2 * half_sine, half_sine)
        complex(near if abs(a) < 1 else power.real - 1, power.imag)
    backward:
      x: grad * conj(exp(x))
    reference: mpmath.expm1
    special_values: opforge._parity.special_values.expm1
    ulp: {real: 1, magnitude: 4}
    examples:
      - {x: 800+0j, result: "complex(inf, 0)"}
      - {x: -50.0, gradient: {x: 1.9287498479639178e-22}}

  log:
    doc: The natural logarithm of x. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log(x)
      complex: |
        weight, argument, rest, power = split_log(x)
        complex(weight * log(argument) + (rest + power * ln_2), phase(x))
    backward:
      x: grad / conj(x)
    reference: mpmath.log
    special_values: numpy.log
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 0.28+0.96j, result: -2.6645352591003756e-17+1.2870022175865687j}
      - {x: "complex(-2, -0.0)", result: "complex(0.6931471805599453, -pi)"}
      - {x: 1+2j, gradient: {x: 0.2+0.4j}}

  log2:
    doc: The logarithm of x to base 2. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log2(x)
      complex: |
        weight, argument, rest, power = split_log(x)
        complex(weight * log2(argument) + (rest * log2_e + power), phase(x) * log2_e)
    backward:
      x: grad * log2_e / conj(x)
    reference: opforge._parity.references.log2
    special_values: numpy.log2
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 8+0j, result: 3}

  log10:
    doc: The logarithm of x to base 10. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log10(x)
      complex: |
        weight, argument, rest, power = split_log(x)
        complex(weight * log10(argument) + (rest * log10_e + power * log10_2), phase(x) * log10_e)
    backward:
      x: grad * log10_e / conj(x)
    reference: mpmath.log10
    special_values: numpy.log10
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 1000+0j, result: 3}

  log1p:
    doc: log(1 + x), accurate near 0. The branch cut is the real axis below -1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log1p(x)
      # |1 + x|^2 - 1 = a*a + b*b + 2a, from x itself and not from the rounded 1 + x.
      complex: |
        w = 1 + x
        weight, argument, rest, power = split_log_modulus(w, norm_plus(x.real, x.imag, 2 * x.real))
        complex(weight * log(argument) + (rest + power * ln_2), phase(w))
    backward:
      x: grad / conj(1 + x)
    reference: mpmath.log1p
    special_values: opforge._parity.special_values.log1p
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 3e-20+2e-20j, result: 3e-20+2e-20j}
      - {x: -0.2+0.6j, result: -2.2204460492503132e-17+0.6435011087932844j}
      - {x: 3e38+3e38j, result: 88.94342+0.7853982j, in: complex64}

  sqrt:
    doc: The square root of x. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.sqrt(x)
      # The larger part comes from a sum that can't cancel, and the smaller from a division.
      complex: |
        half_power = prim.floor(0.5 * prim.exponent(larger_part(x)))
        unit = scaled(x, -2 * half_power)
        steep = abs(x.imag) == inf
        larger = inf if steep else prim.scale(sqrt(0.5 * (abs(unit.real) + abs(unit))), half_power)
        smaller = larger if steep or larger == 0 else abs(x.imag) / (2 * larger)
        real_part, imag_part = (smaller, larger) if x.real < 0 else (larger, smaller)
        complex(real_part, prim.copysign(imag_part, x.imag))
    backward:
      x: grad / conj(2 * result)
    reference: mpmath.sqrt
    special_values: numpy.sqrt
    ulp: {real: 0.5, complex: 3}
    examples:
      - {x: "complex(-9, -0.0)", result: "complex(0, -3)"}

  rsqrt:
    doc: 1 / sqrt(x). The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: 1 / sqrt(x)
      # conj(sqrt(x)) / |x| rounds less than a complex division. Scaled, so that |x| is normal.
      complex: |
        half_power = prim.floor(0.5 * prim.exponent(larger_part(x)))
        unit = scaled(x, -2 * half_power)
        size = abs(unit)
        larger = sqrt(0.5 * (abs(unit.real) + size))
        major = inf if size == 0 else 0 if size == inf else larger / size
        minor = 0 if size == 0 or size == inf else abs(unit.imag) / (2 * larger * size)
        real_part, imag_part = (minor, major) if x.real < 0 else (major, minor)
        scaled(complex(real_part, prim.copysign(imag_part, -x.imag)), -half_power)
    backward:
      x: -0.5 * grad * conj(result / x)
    reference: opforge._parity.references.rsqrt
    special_values: opforge._parity.special_values.rsqrt
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: "complex(-4, -0.0)", result: "complex(0, 0.5)"}
      - {x: 0j, result: "complex(inf, -0.0)"}
      - {x: "complex(inf, 1)", result: "complex(0, -0.0)"}

  # ---- Trigonometric and hyperbolic functions

  sin:
    doc: The sine of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.sin(x)
      complex: swapped(sinh(swapped(x)))
    backward:
      x: grad * conj(cos(x))
    reference: mpmath.sin
    special_values: numpy.sin
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: 1e22, result: -0.8522008497671888}

  cos:
    doc: The cosine of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.cos(x)
      complex: cosh(complex(-x.imag, x.real))
    backward:
      x: -grad * conj(sin(x))
    reference: mpmath.cos
    special_values: numpy.cos
    ulp: {real: 1.5, magnitude: 4}

  tan:
    doc: The tangent of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.tan(x)
      complex: swapped(tanh(swapped(x)))
    # 1 + result**2 would cancel far from the real axis.
    backward:
      x: grad * conj(_sec_squared(x))
    reference: mpmath.tan
    special_values: opforge._parity.special_values.tan
    ulp: {real: 1.5, magnitude: 4}

  _sec_squared:
    doc: 1 / cos(x)**2, the derivative of tan.
    args: [x]
    dtypes: floats
    complex: true
    kernel: square(1 / cos(x))
    backward:
      x: 2 * grad * conj(result * tan(x))
    reference: opforge._parity.references.sec_squared

  atan2:
    doc: The angle of the point (x2, x1), from -pi to pi. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.atan2(x1, x2)
    # Divided twice, since x1**2 + x2**2 overflows and underflows long before the gradient does.
    backward:
      x1: grad * (x2 / hypot(x1, x2) / hypot(x1, x2)) if x1 != 0 or x2 != 0 else 0
      x2: -grad * (x1 / hypot(x1, x2) / hypot(x1, x2)) if x1 != 0 or x2 != 0 else 0
    reference: mpmath.atan2
    special_values: numpy.arctan2
    ulp: 1.5

  sinc:
    doc: sin(pi x) / (pi x), and 1 at 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # Computed in pairs, so that little more than the sine's own error is left. From 1 / eps up,
    # every real x is whole.
    kernel:
      real: |
        general = rounded_quotient(half_turns(x)[0], times_pi(x))
        1 if abs(x) < eps else x - x if abs(x) > 1 / eps else general
      complex: |
        sine, cosine = half_turns(x.real)
        odd, even, power = scaled_hyperbolic(times_pi(x.imag))
        top_real, top_imag = pair_product(sine, even), pair_product(cosine, odd)
        bottom_power = prim.exponent(larger_part(x))
        unit = scaled(x, -bottom_power)
        c, d = unit.real, unit.imag
        norm = pair_sum(pair_product(times_pi(c), (c, 0)), pair_product(times_pi(d), (d, 0)))
        real_part = pair_sum(pair_product(top_real, (c, 0)), pair_product(top_imag, (d, 0)))
        imag_part = pair_sum(pair_product(top_imag, (c, 0)), pair_product(top_real, (-d, 0)))
        quotient = complex(rounded_quotient(real_part, norm), rounded_quotient(imag_part, norm))
        1 - pi * pi / 6 * (x * x) if larger_part(x) < eps else scaled(quotient, power - bottom_power)
    # The closed form cancels near 0, and each of its derivatives more so. The Taylor series, whose
    # terms have the ratio -u / (2k (2k + 3)), is exact at 0 up to the 29th derivative.
    backward:
      x: |
        u = pi * pi * (x * x)
        tail = 1 - u * (1 / 460) * (1 - u * (1 / 550) * (1 - u * (1 / 648) * (1 - u * (1 / 754))))
        middle = 1 - u * (1 / 238) * (1 - u * (1 / 304) * (1 - u * (1 / 378) * tail))
        front = 1 - u * (1 / 88) * (1 - u * (1 / 130) * (1 - u * (1 / 180) * middle))
        series = 1 - u * (1 / 10) * (1 - u * (1 / 28) * (1 - u * (1 / 54) * front))
        closed = (cos(pi * (x - 2 * round(0.5 * real(x)))) - result) / x
        grad * conj(-pi * pi / 3 * x * series if abs(x) < 0.5 else closed)
    reference: opforge._parity.references.sinc
    special_values: opforge._parity.special_values.sinc
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: [0.0, 1.0, -3.0, 1e300], result: [1, 0, 0, 0]}
      - {x: 1e-9, gradient: {x: -3.289868133696453e-09}}

  sinh:
    doc: The hyperbolic sine of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.copysign(hyperbolic(x)[0], x)
      complex: |
        a, b = x.real, x.imag
        odd, even, power = scaled_hyperbolic((a, 0))
        y = scaled(complex(rounded_product(odd, cos(b)), rounded_product(even, sin(b))), power)
        on_axis = a * (prim.copysign(1, cos(b)) if abs(b) < inf else 1)
        real_part = on_axis if a == 0 else inf if abs(a) == inf and not abs(b) < inf else y.real
        complex(real_part, b if b == 0 else y.imag)
    backward:
      x: grad * conj(cosh(x))
    reference: mpmath.sinh
    special_values: numpy.sinh
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 710.4, result: 1.6663642832806496e308}

  cosh:
    doc: The hyperbolic cosine of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: hyperbolic(x)[1]
      complex: |
        a, b = x.real, x.imag
        odd, even, power = scaled_hyperbolic((a, 0))
        y = scaled(complex(rounded_product(even, cos(b)), rounded_product(odd, sin(b))), power)
        zero = (prim.copysign(0, a) if a == a else 0) * sin(b) if abs(b) < inf else 0
        real_part = inf if abs(a) == inf and not abs(b) < inf else y.real
        complex(real_part, zero if a == 0 or b == 0 else y.imag)
    backward:
      x: grad * conj(sinh(x))
    reference: mpmath.cosh
    special_values: numpy.cosh
    ulp: {real: 2, magnitude: 4}

  tanh:
    doc: The hyperbolic tangent of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # With t = expm1(2|a|) nothing cancels, even at the poles. Past 20 the real part rounds to 1.
    kernel:
      real: |
        t = expm1(40 if abs(x) > 20 else 2 * abs(x))
        prim.copysign(rounded_quotient((t, 0), two_sum(t, 2)), x)
      # (t (t + 2) + 4i (t + 1) cos(b) sin(b)) / (t^2 + 4 (t + 1) cos(b)^2)
      complex: |
        a, b = x.real, x.imag
        far = abs(a) > 20
        t = expm1(40 if far else 2 * abs(a))
        weight = pair_product(two_sum(t, 1), (4 * cos(b), 0))
        t_squared = two_product(t, t)
        norm = pair_sum(t_squared, pair_product(weight, (cos(b), 0)))
        real_part = rounded_quotient(pair_sum(t_squared, (2 * t, 0)), norm)
        near_imag = rounded_quotient(pair_product(weight, (sin(b), 0)), norm)
        imag_part = 4 * sin(b) * cos(b) * exp(-2 * abs(a)) if far else near_imag
        vanishes = b == 0 or abs(a) == inf
        size = 0 if a == 0 else 1 if abs(a) == inf else real_part
        complex(prim.copysign(size, a), prim.copysign(0, b) if vanishes else imag_part)
    # 1 - result**2 would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(_sech_squared(x))
    reference: mpmath.tanh
    special_values: opforge._parity.special_values.tanh
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 900+2j, result: 1}
      - {x: 30.0, gradient: {x: 3.502604305078608e-26}}
      - {x: 900+2j, gradient: {x: 0}}

  _sech_squared:
    doc: 1 / cosh(x)**2, the derivative of tanh. As an op, its own derivatives can't overflow.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: |
        decay = exp(-2 * abs(x))
        4 * decay / square(1 + decay)
      complex: square(1 / cosh(x))
    backward:
      x: -2 * grad * conj(result * tanh(x))
    reference: opforge._parity.references.sech_squared

  # ---- Activations

  relu:
    doc: The larger of x and 0, or NaN if x is. Its gradient at 0 is 0.
    args: [x]
    dtypes: [ints, floats]
    out: true
    method: true
    kernel: 0 if x <= 0 else x
    backward:
      x: 0 if result <= 0 else grad
    reference: opforge._parity.references.relu
    special_values: opforge._parity.special_values.relu
    ulp: 0
    examples:
      - {x: [-1.0, 0.0, 2.0], gradient: {x: [0, 0, 1]}}

  sigmoid:
    doc: The logistic function, 1 / (1 + exp(-x)).
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # Written in exp(-|a|), which can't overflow.
    kernel:
      real: |
        decay = exp(-abs(x))
        rounded_quotient((decay if x < 0 else 1, 0), two_sum(1, decay))
      # With gap = 1 - decay and rise = 1 + cos(b), |1 + exp(-|a| + ib)|^2 = gap^2 + 2 decay rise.
      # Near a pole both are small, so they come from expm1 and from the half angle.
      complex: |
        a, b = x.real, x.imag
        close = abs(a) < ln_2
        change, direct = expm1(-abs(a)), exp(-abs(a))
        decay = two_sum(1, change) if close else (direct, 0)
        gap = (-change, 0) if close else two_sum(1, -direct)
        rise = two_product(2 * cos(0.5 * b), cos(0.5 * b)) if cos(b) < -0.75 else two_sum(1, cos(b))
        lift = pair_product(decay, rise)
        norm = pair_sum(pair_product(gap, gap), (2 * lift[0], 2 * lift[1]))
        left = pair_product(decay, pair_sum(rise, (-gap[0], -gap[1])))
        real_part = rounded_quotient(left if a < 0 else pair_sum(gap, lift), norm)
        imag_part = rounded_quotient(pair_product(decay, (sin(b), 0)), norm)
        limit = complex(1.0 if a > 0 else 0.0, prim.copysign(0, b))
        limit if abs(a) == inf else complex(real_part, b if b == 0 else imag_part)
    # 1 - result would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(result * sigmoid(-x))
    reference: mpmath.sigmoid
    special_values: opforge._parity.special_values.sigmoid
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 50.0, gradient: {x: 1.9287498479639178e-22}}

  softplus:
    doc: log(1 + exp(x)), without overflow.
    args: [x]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: relu(x) + log1p(exp(-abs(x)))
    backward:
      x: grad * sigmoid(x)
    reference: opforge._parity.references.softplus
    special_values: opforge._parity.special_values.softplus
    ulp: 2

  # ---- Comparisons and logic

  equal: &comparison
    doc: Whether x1 equals x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    promote: order
    result: bool
    out: true
    operator: "=="
    kernel:
      default: prim.equal(x1, x2)
      complex: x1.real == x2.real and x1.imag == x2.imag
    reference: operator.eq
    special_values: numpy.equal

  not_equal:
    <<: *comparison
    doc: Whether x1 differs from x2.
    operator: "!="
    kernel:
      default: prim.not_equal(x1, x2)
      complex: x1.real != x2.real or x1.imag != x2.imag
    reference: operator.ne
    special_values: numpy.not_equal

  less: &ordering
    <<: *comparison
    doc: Whether x1 is less than x2.
    complex: false
    operator: "<"
    kernel: prim.less(x1, x2)
    reference: operator.lt
    special_values: numpy.less

  less_equal:
    <<: *ordering
    doc: Whether x1 is at most x2.
    operator: "<="
    kernel: prim.less_equal(x1, x2)
    reference: operator.le
    special_values: numpy.less_equal

  greater:
    <<: *ordering
    doc: Whether x1 is greater than x2.
    operator: ">"
    kernel: x2 < x1
    reference: operator.gt
    special_values: numpy.greater

  greater_equal:
    <<: *ordering
    doc: Whether x1 is at least x2.
    operator: ">="
    kernel: x2 <= x1
    reference: operator.ge
    special_values: numpy.greater_equal

  isnan: &classification
    doc: Whether x, or either of its parts, is NaN.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    kernel: x != x
    reference: mpmath.isnan
    special_values: numpy.isnan

  isinf:
    <<: *classification
    doc: Whether x, or either of its parts, is infinite.
    kernel:
      default: "False"
      real: abs(x) == inf
      complex: isinf(x.real) or isinf(x.imag)
    reference: mpmath.isinf
    special_values: numpy.isinf

  isfinite:
    <<: *classification
    doc: Whether x is neither infinite nor NaN, in either of its parts.
    kernel:
      default: "True"
      real: abs(x) < inf
      complex: isfinite(x.real) and isfinite(x.imag)
    reference: mpmath.isfinite
    special_values: numpy.isfinite

  signbit:
    <<: *classification
    doc: Whether the sign bit of x is set, as it is in -0.0.
    dtypes: [ints, floats]
    complex: false
    kernel:
      int: x < 0
      real: prim.signbit(x)
    reference: opforge._parity.references.signbit
    special_values: numpy.signbit

  logical_and:
    doc: Whether both x1 and x2 are true.
    args: [x1, x2]
    dtypes: bool
    out: true
    operator: and
    kernel: x1 & x2
    reference: operator.and_

  logical_or:
    doc: Whether x1 or x2 is true.
    args: [x1, x2]
    dtypes: bool
    out: true
    operator: or
    kernel: x1 | x2
    reference: operator.or_

  logical_xor:
    doc: Whether exactly one of x1 and x2 is true.
    args: [x1, x2]
    dtypes: bool
    out: true
    kernel: x1 != x2
    reference: operator.xor

  logical_not:
    doc: Whether x is false.
    args: [x]
    dtypes: bool
    out: true
    operator: not
    kernel: ~x
    reference: operator.not_

  bitwise_and:
    doc: The bits that are set in both x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "&"
    kernel: prim.bit_and(x1, x2)
    reference: operator.and_

  bitwise_or:
    doc: The bits that are set in x1 or x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "|"
    kernel: prim.bit_or(x1, x2)
    reference: operator.or_

  bitwise_xor:
    doc: The bits that are set in exactly one of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "^"
    kernel: (x1 | x2) & ~(x1 & x2)
    reference: operator.xor

  bitwise_left_shift:
    doc: x1 shifted left by x2 bits. A negative count, or one of the width or more, gives 0.
    args: [x1, x2]
    dtypes: ints
    out: true
    operator: "<<"
    kernel: prim.shift_left(x1, x2)
    reference: opforge._parity.references.left_shift
    examples:
      - {x1: [5, 5, 5], x2: [32, 31, -1], result: [0, -2147483648, 0], in: int32}

  bitwise_right_shift:
    doc: |
      x1 shifted right by x2 bits, keeping its sign.

      A negative count, or one of the width or more, gives 0, or -1 for a negative x1.
    args: [x1, x2]
    dtypes: ints
    out: true
    operator: ">>"
    kernel: prim.shift_right(x1, x2)
    reference: opforge._parity.references.right_shift
    examples:
      - {x1: [-5, 5, -5], x2: [40, 40, 1], result: [-1, 0, -3], in: int32}

  bitwise_invert:
    doc: x with every bit flipped.
    args: [x]
    dtypes: [bool, ints]
    out: true
    operator: "~"
    kernel: prim.bit_not(x)
    reference: opforge._parity.references.invert

  where:
    doc: x1 where the condition holds, and x2 elsewhere.
    args: [condition: bool, x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: x1 if condition else x2
    backward: auto
    reference: opforge._parity.references.where
    special_values: numpy.where
    ulp: 0

  # ---- Conversion and creation

  astype:
    doc: |
      x in another dtype. With copy=False, x itself if nothing would change.

      A float becomes an integer by truncation, and wraps; NaN and values beyond 64 bits give 0.
      Complex to real is refused: take real() or abs().
    args: [x]
    params:
      dtype: dtype
      copy: copy = True
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    kernel: x
    backward:
      x: grad
    reference: opforge._parity.references.identity
    ulp: 0
    cases:
      - {x: [5], dtype: bool}
      - {x: [5], dtype: int16}
      - {x: [5], dtype: uint64}
      - {x: [5], dtype: float16}
      - {x: [5], dtype: float64}
      - {x: [5], dtype: complex64}

  zeros: &constant
    doc: A tensor of zeros, float64 unless a dtype is given.
    args: []
    params:
      shape: shape
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: "False"
    reference: opforge._parity.references.zero
    ulp: 0
    cases:
      - {shape: [2, 3]}
      - {shape: []}
      - {shape: [0, 2]}

  ones:
    <<: *constant
    doc: A tensor of ones, float64 unless a dtype is given.
    kernel: "True"
    reference: opforge._parity.references.one

  full:
    <<: *constant
    doc: A tensor filled with fill_value, and of its dtype unless one is given.
    args: [fill_value]
    order: [shape, fill_value]
    kernel: fill_value
    backward:
      fill_value: grad
    reference: opforge._parity.references.identity
    cases:
      - {shape: [2, 3], fill_value: []}
      - {shape: [2, 3], fill_value: [3]}
      - {shape: [0, 2], fill_value: []}

  arange:
    doc: The numbers from start up to stop, without it, in steps. With one argument, from 0 up to it.
    kind: external
    args: []
    params:
      start: number
      stop: number = None
      step: number = 1
      dtype: dtype = None
      device: device = None
    dtypes: [ints, floats]
    out: true
    function: opforge_core._externals.arange
    shape: shapes.range(start, stop, step)
    reference: opforge._parity.references.arange
    cases:
      - {start: 5}
      - {start: 2, stop: 11, step: 3}
      - {start: 9, stop: 2, step: -2}
      - {start: 3, stop: 3}
      - {start: 0.1, stop: 2, step: 0.3, dtype: float32}

  # ---- Reductions and scans

  sum:
    doc: The sum of x over the axes, added pairwise. Small integers are summed in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    start: 0
    combine: left + right
    backward:
      x: grad
    reference: opforge._parity.references.sum
    cases:
      - {x: [4], dtype: complex128}

  prod:
    doc: The product of x over the axes. Small integers are multiplied in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    start: 1
    combine: left * right
    # The product of the others is that of those before times that of those after. result / x
    # would fail at a zero.
    backward:
      x: |
        order = shapes.moved_last(x.ndim, axis)
        moved = permute_dims(astype(x, grad.dtype, copy=False), order)
        lanes = reshape(moved, shapes.merged_last(x.shape, axis))
        before = cumulative_prod(lanes, -1, include_initial=True)[..., :-1]
        after = cumulative_prod(flip(lanes, -1), -1, include_initial=True)[..., :-1]
        others = reshape(before * flip(after, -1), moved.shape)
        grad * conj(permute_dims(others, shapes.inverse(order)))
    reference: opforge._parity.references.prod
    cases:
      - {x: [4], dtype: complex128}
    examples:
      - {x: [5.0, 0.0, 7.0], result: 0, gradient: {x: [0, 35, 0]}}
      - {x: [5.0, 0.0, 0.0], gradient: {x: [0, 0, 0]}}

  max:
    doc: The largest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: maximum(left, right)
    backward:
      x: |
        is_largest = x == result or x != x
        grad / sum(is_largest, axis, keepdims=True) if is_largest else 0
    reference: opforge._parity.references.max
    ulp: 0
    examples:
      - {x: [4.0, 1.0, 4.0], result: 4, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  min:
    doc: The smallest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: minimum(left, right)
    backward:
      x: |
        is_smallest = x == result or x != x
        grad / sum(is_smallest, axis, keepdims=True) if is_smallest else 0
    reference: opforge._parity.references.min
    ulp: 0
    examples:
      - {x: [1.0, 4.0, 1.0], result: 1, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  mean:
    doc: The mean of x over the axes.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel: sum(x, axis, keepdims=keepdims) / shapes.count(x.shape, axis)
    reference: opforge._parity.references.mean
    cases:
      - {x: [7]}
      - {x: [3, 4], axis: 0}
      - {x: [2, 3, 4], axis: [0, -1], keepdims: true}
      - {x: []}
      - {x: [0, 3], axis: 1}

  cumulative_sum:
    doc: The running sums of x along the axis, added pairwise. Small integers are summed in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    start: 0
    combine: left + right
    backward:
      x: flip(cumulative_sum(flip(grad, axis), axis), axis)
    reference: opforge._parity.references.cumulative_sum

  cumulative_prod:
    doc: The running products of x along the axis. Small integers are multiplied in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    start: 1
    combine: left * right
    # The product before each element, times the later gradients weighted by the products up to
    # them. Nothing is divided, so zeros are no special case.
    backward:
      x: |
        factors = conj(astype(x, grad.dtype, copy=False))
        before = cumulative_prod(factors, axis, include_initial=True)[shapes.slicing(axis, None, -1)]
        before * recurrence_from_end(factors, grad, axis)
    reference: opforge._parity.references.cumulative_prod
    examples:
      - {x: [2.0, 0.0, 3.0, 0.0], result: [2, 0, 0, 0], gradient: {x: [1, 8, 0, 0]}}

  _recurrence:
    doc: |
      h[i] = a[i] * h[i - 1] + b[i] along the axis, from h[0] = b[0], for a and b of one shape.

      Its adjoint is the same recurrence from the other end.
    kind: scan
    args: [a, b]
    dtypes: floats
    complex: true
    # The state is the map h -> a * h + b, and two of them compose.
    combine: left[0] * right[0], right[0] * left[1] + right[1]
    finish: state[1]
    backward:
      a: recurrence_from_end(conj(a), grad, axis) * conj(delayed(result, axis))
      b: recurrence_from_end(conj(a), grad, axis)
    reference: opforge._parity.references.recurrence

  # ---- Views

  reshape:
    doc: |
      x with another shape, in which one length may be -1.

      A view where the strides allow one, and otherwise a copy; copy=True or False insists.
    kind: view
    args: [x]
    params:
      shape: shape
      copy: bool = None
    dtypes: [bool, ints, floats]
    complex: true
    method: true
    kernel: prim.reshape(x, shape, copy)
    backward:
      x: reshape(grad, x.shape)
    reference: opforge._parity.references.reshape
    cases:
      - {x: [2, 6], shape: [3, -1]}
      - {x: [4], shape: [2, 1, 2], copy: true}
      - {x: [], shape: [1, 1]}
      - {x: [0, 3], shape: [3, 0]}

  permute_dims:
    doc: A view of x with its axes in the given order.
    kind: view
    args: [x]
    params:
      axes: axes
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.permute(x, axes)
    backward:
      x: permute_dims(grad, shapes.inverse(axes))
    reference: numpy.permute_dims
    cases:
      - {x: [2, 3, 4], axes: [1, -1, 0]}
      - {x: [], axes: []}

  matrix_transpose:
    doc: A view of x with its last two axes swapped.
    kind: view
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    property: mT
    kernel: prim.permute(x, shapes.last_two_swapped(x.ndim))
    backward:
      x: grad.mT
    reference: numpy.matrix_transpose
    cases:
      - {x: [2, 3, 4]}

  broadcast_to:
    doc: A view of x repeated to the shape. It is read-only if it repeats anything.
    kind: view
    args: [x]
    params:
      shape: shape
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.broadcast(x, shape)
    backward:
      x: grad
    reference: numpy.broadcast_to
    cases:
      - {x: [3, 1], shape: [2, 3, 4]}
      - {x: [], shape: [0, 2]}

  flip:
    doc: A view of x with its elements reversed along the axes.
    kind: view
    args: [x]
    params:
      axis: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.index(x, shapes.reversing(x.ndim, axis))
    backward:
      x: flip(grad, axis)
    reference: numpy.flip
    cases:
      - {x: [3, 4]}
      - {x: [2, 3, 4], axis: [0, -1]}

  _index:
    doc: The view x[key], where key is made of integers, slices, ... and None.
    kind: view
    args: [x]
    params:
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    operator: "[]"
    kernel: prim.index(x, key)
    backward:
      x: _embed(grad, x.shape, key)
    reference: operator.getitem
    cases:
      - {x: [4, 3], key: -1}
      - {x: [5, 3], key: "slice(None, None, -2), None, 1"}
      - {x: [2, 3, 4], key: "..., slice(1, 3)"}
      - {x: [3], key: "slice(2, 1)"}

  _embed:
    doc: Zeros of the shape, with x at the key. The adjoint of indexing.
    kind: external
    args: [x]
    params:
      shape: shape
      key: index
    dtypes: floats
    complex: true
    function: opforge_core._externals.embed
    shape: shape
    backward:
      x: grad[key]
    reference: opforge._parity.references.embed
    ulp: 0
    cases:
      - {x: [3], shape: [4, 3], key: -1}
      - {x: [3, 1], shape: [5, 3], key: "slice(None, None, -2), None, 1"}

  # ---- Linear algebra

  matmul:
    doc: The matrix product of x1 and x2. Leading axes broadcast, and a 1-d tensor is a vector.
    kind: external
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "@"
    function: numpy.matmul
    shape: shapes.matmul(x1.shape, x2.shape)
    # Vectors become matrices first. The axis that this adds in front is summed away by the
    # machinery that undoes broadcasting.
    backward:
      x1: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        matrix @ conj(x2[None, :] if x2.ndim == 1 else x2.mT)
      x2: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        product = conj(x1[:, None] if x1.ndim == 1 else x1.mT) @ matrix
        product[..., 0] if x2.ndim == 1 else product
    reference: opforge._parity.references.matmul
    cases:
      - {x1: [2, 3], x2: [3, 4]}
      - {x1: [3], x2: [3]}
      - {x1: [3], x2: [2, 3, 2]}
      - {x1: [2, 2, 3], x2: [3]}
      - {x1: [2, 1, 2, 3], x2: [3, 3, 2]}
      - {x1: [2, 0], x2: [0, 3]}
