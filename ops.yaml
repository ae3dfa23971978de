# Every built-in op. docs/spec.md describes the format; `make generate` turns it into generated/.
format: 1
pack: opforge_ops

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
