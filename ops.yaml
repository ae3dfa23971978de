# The built-in ops: the elementwise ones here, the rest in ops/.
# docs/spec.md describes the format; `make generate` turns it into generated/.
format: 1
pack: opforge_ops
include:
  - ops/creation.yaml
  - ops/reductions.yaml
  - ops/views.yaml
  - ops/indexing.yaml
  - ops/joining.yaml
  - ops/sorting.yaml
  - ops/products.yaml
  - ops/linalg.yaml
  - ops/adjoints.yaml
  - ops/fft.yaml
  - ops/nn.yaml
  - ops/windows.yaml
  - ops/pooling.yaml
  - ops/convolution.yaml
  - ops/normalisation.yaml
  - ops/resampling.yaml
  - ops/selection.yaml
  - ops/scattering.yaml
  - ops/distances.yaml
  - ops/random.yaml
  - ops/activations.yaml
  - ops/losses.yaml
  - ops/special/gamma.yaml
  - ops/special/incomplete.yaml
  - ops/special/error.yaml
  - ops/special/bessel.yaml
  - ops/special/bessel_orders.yaml
  - ops/special/other.yaml
  - ops/numerics/constants.yaml
  - ops/numerics/floats.yaml
  - ops/numerics/pairs.yaml
  - ops/numerics/complex.yaml
  - ops/numerics/extended.yaml
  - ops/numerics/powers.yaml
  - ops/numerics/angles.yaml
  - ops/numerics/coefficients.yaml
  - ops/numerics/error_function.yaml
  - ops/numerics/folds.yaml
  - ops/numerics/arrays.yaml

ops:
  # ---- Arithmetic

  add:
    doc: The sum of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "+"
    inplace: true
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
    inplace: true
    aliases: {names: sub}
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
    inplace: true
    aliases: {names: mul}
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
    inplace: true
    aliases: {names: div}
    kernel:
      real: prim.divide(x1, x2)
      complex_real: complex(x1.real / x2, x1.imag / x2)
      # A real divisor divides each part directly, and an infinite one keeps only its direction.
      complex: |
        top, _, top_root = safe_to_multiply(x1)
        bottom, bottom_root, _ = safe_to_multiply(x2)
        c, d = direction_if_infinite(x2, bottom)
        norm = inf if isinf(x2) else finite_sum_of_products(c, c, d, d)
        product = complex(sum_of_products(top.real, c, top.imag, d), sum_of_products(top.imag, c, -top.real, d))
        dividend, divisor, root = (x1, x2.real, 1) if x2.imag == 0 else (product, norm, top_root * bottom_root)
        dividend / divisor * root * root
    backward:
      x1: grad / conj(x2)
      x2: -grad * conj(x1 / x2 / x2)
    reference: operator.truediv
    special_values: opforge_testing.references.special_values.divide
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
    reference: opforge_testing.references.scalars.floor_divide
    special_values: opforge_testing.references.special_values.floor_divide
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
        rest = truncated_remainder(x1, x2)
        wrong_side = (rest < 0 and x2 > 0) or (rest > 0 and x2 < 0)
        prim.copysign(rest + x2 if wrong_side else rest, x2)
    backward:
      x1: grad
      x2: -grad * (x1 // x2)
    reference: opforge_testing.references.scalars.remainder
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
    inplace: true
    kernel:
      real: 1 / x
      complex: |
        unit, root, _ = safe_to_multiply(x)
        norm = inf if isinf(x) else rough_norm(unit)
        c, d = direction_if_infinite(x, unit)
        complex(prim.copysign(1, c) if norm == 0 else c, -d) / norm * (root * root)
    backward:
      x: -grad * conj(result) * conj(result)
    reference: opforge_testing.references.scalars.reciprocal
    special_values: opforge_testing.references.special_values.reciprocal
    ulp: {real: 0.5, magnitude: 4}
    examples:
      - {x: ["complex(-1, -0.0)", "complex(-1e200, -0.0)"], result: ["complex(-1, 0)", "complex(-1e-200, 0)"]}

  square:
    doc: x times itself.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    method: true
    inplace: true
    kernel:
      default: x * x
      # Factored, since a*a - b*b cancels, and is NaN where both squares overflow.
      complex: |
        gap = abs(x.real) - abs(x.imag)
        complex(gap * (abs(x.real) + abs(x.imag)) if gap != 0 else 0, 2 * (x.real * x.imag))
    backward:
      x: 2 * grad * conj(x)
    reference: opforge_testing.references.scalars.square
    special_values: numpy.square
    ulp: {real: 0.5, magnitude: 4}

  negative:
    doc: x with its sign changed.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "-"
    aliases: {names: neg}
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
      int: x1 * x1 if prim.coherent(x2 == 2) else prim.pow(x1, x2)
      real: real_power(x1, x2)
      complex: complex_power(x1, x2)
    backward:
      # Beside 0, x1 ** (x2 - 1) may overflow where its product with a small x2 doesn't.
      x1: |
        is_steep = 0 < abs(x1) < sqrt(tiny) and abs(x2) < 0.5
        slope = x2 * x1 ** (x2 if is_steep else x2 - 1)
        grad * conj(slope / x1 if is_steep else slope) if x2 != 0 or abs(x1) >= tiny else 0
      x2: grad * conj(result * log(x1)) if x1 != 0 else 0
    reference: opforge_testing.references.scalars.power
    special_values: opforge_testing.references.special_values.power
    ulp: {real: 1, magnitude: 4}
    examples:
      - {x1: [-1+0j, 4+0j, 1j], x2: [0.5+0j, 1.5+0j, 1e30+0j], result: [1j, 8, 1]}
      - {x1: [1+1j, 1+1j, -1+1e-40j], x2: [4+0j, 10+0j, 3+0j], result: [-4, 32j, -1+3e-40j]}
      - {x1: 1+1j, x2: 2+1j, result: -0.30974350492849356+0.8576580125887358j}
      - {x1: 0j, x2: 0j, result: 1}
      - {x1: [1+1j, 1+2j, 1+1j], x2: [5+0j, 7+0j, -3+0j], result: [-4-4j, 29+278j, -0.25-0.25j]}
      - {x1: 0j, x2: 2.5+1j, result: 0}
      - {x1: [0, 0, 0], x2: [0, 1, 2], result: [1, 0, 0], gradient: {x1: [0, 1, 0]}}
      - {x1: 1e-310, x2: 1e-300, gradient: {x1: 1e10}}

  abs:
    doc: The absolute value of x. Its gradient at 0 is 0.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    operator: abs
    method: true
    inplace: true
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
        unit, _ = safe_to_square(x)
        unit / prim.sqrt(rough_norm(unit)) if x != 0 else 0
    backward:
      x: (grad - result * real(conj(result) * grad)) / abs(x) if x != 0 else 0
    reference: mpmath.sign
    special_values: opforge_testing.references.special_values.sign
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
    reference: opforge_testing.references.scalars.copysign
    special_values: numpy.copysign
    ulp: 0

  nextafter:
    doc: The number next to x1 in the direction of x2.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel:
      real: neighbour(x1, x2, eps, tiny, huge)
      float16: neighbour(x1, x2, 2 ** -10, 2 ** -14, 65504)
      bfloat16: neighbour(x1, x2, 2 ** -7, 2 ** -126, 3.3895313892515355e+38)
    backward:
      x1: grad
      x2: 0
    reference: opforge_testing.references.scalars.first
    special_values: opforge_testing.references.special_values.nextafter
    ulp: 1
    examples:
      - {x1: [2048, 2048], x2: [4096, 0], result: [2050, 2047], in: float16}
      - {x1: [256, 256], x2: [512, 0], result: [258, 255], in: bfloat16}

  hypot:
    doc: sqrt(x1**2 + x2**2), without overflow or underflow. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.hypot(x1, x2)
    # The direction is right even where the result is subnormal or overflows.
    backward:
      x1: _weighted(grad, real(sign(complex(x1, x2))))
      x2: _weighted(grad, imag(sign(complex(x1, x2))))
    reference: mpmath.hypot
    special_values: numpy.hypot
    ulp: 1
    examples:
      - {x1: 0.0, x2: 0.0, gradient: {x1: 0, x2: 0}}
      - {x1: 3e-310, x2: 4e-310, gradient: {x1: 0.6, x2: 0.8}}
      - {x1: inf, x2: 1.0, grad: 0, gradient: {x1: 0, x2: 0}}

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
    reference: opforge_testing.references.scalars.maximum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, grad: 3, gradient: {x1: 1.5, x2: 1.5}}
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
    reference: opforge_testing.references.scalars.minimum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, grad: 3, gradient: {x1: 1.5, x2: 1.5}}
      - {x1: [nan, 1], x2: [1, nan], result: [nan, nan]}

  _at_least:
    doc: x, or the bound where x is below it; NaN if either is. At the bound, x has the gradient.
    args: [x, bound]
    dtypes: [bool, ints, floats]
    kernel: bound if x < bound or bound != bound else x
    backward: auto
    reference: opforge_testing.references.scalars.maximum
    ulp: 0

  _at_most:
    doc: x, or the bound where x is above it; NaN if either is. At the bound, x has the gradient.
    args: [x, bound]
    dtypes: [bool, ints, floats]
    kernel: bound if x > bound or bound != bound else x
    backward: auto
    reference: opforge_testing.references.scalars.minimum
    ulp: 0

  _between:
    doc: x brought within low and high in one pass, as by _at_least and then _at_most.
    args: [x, low, high]
    dtypes: [bool, ints, floats]
    kernel: _at_most(_at_least(x, low), high)
    backward: auto
    reference: opforge_testing.references.scalars.between
    ulp: 0

  clip:
    doc: x brought within min and max, of which max prevails. At a bound, x has the gradient.
    kind: composite
    args: [x, min: optional, max: optional]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    inplace: true
    kernel: |
      if min is None:
          return x if max is None else _at_most(x, max)
      _at_least(x, min) if max is None else _between(x, min, max)
    reference: opforge_testing.references.arrays.clip
    ulp: 0
    cases:
      - {x: [2, 4], min: [4], max: [2, 1]}
      - {x: [5], min: []}
      - {x: [5], max: [5]}
      - {x: [2]}
    examples:
      - {x: [0.0, 1, 2, 3], min: 1, max: 2, result: [1, 1, 2, 2], gradient: {x: [0, 1, 1, 0]}}
      - {x: [nan, 1, 1], min: [0, nan, 0], max: [2, 2, nan], result: [nan, nan, nan]}

  # ---- Rounding

  floor: &rounding
    doc: The largest whole number that is at most x.
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    inplace: true
    kernel:
      default: x
      real: prim.floor(x)
    backward:
      x: 0
    reference: opforge_testing.references.scalars.floor
    special_values: numpy.floor
    ulp: 0

  ceil:
    <<: *rounding
    doc: The smallest whole number that is at least x.
    kernel:
      default: x
      real: prim.ceil(x)
    reference: opforge_testing.references.scalars.ceil
    special_values: numpy.ceil

  trunc:
    <<: *rounding
    doc: x rounded toward zero to a whole number.
    kernel:
      default: x
      real: prim.trunc(x)
    reference: opforge_testing.references.scalars.trunc
    special_values: numpy.trunc

  round:
    <<: *rounding
    doc: The nearest whole number to x, or to each of its parts. A tie goes to the even one.
    complex: true
    kernel:
      default: x
      real: prim.rint(x)
      complex: complex(round(x.real), round(x.imag))
    reference: opforge_testing.references.scalars.round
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
    reference: opforge_testing.references.scalars.modf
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
    special_values: opforge_testing.references.special_values.pair
    ulp: 0

  polar:
    doc: The complex number with this absolute value and angle.
    args: [abs, angle]
    dtypes: floats
    promote: int_to_float
    result: complex
    out: true
    kernel: complex(abs * cos(angle), prim.copysign(1, abs) * angle if angle == 0 else abs * sin(angle))
    backward:
      abs: real(grad) * cos(angle) + imag(grad) * sin(angle)
      angle: imag(grad) * real(result) - real(grad) * imag(result)
    reference: mpmath.rect
    ulp: 3
    examples:
      - {abs: inf, angle: 0.0, result: "complex(inf, 0)"}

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
    inplace: true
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
        imag_part = signed_zero(b) if vanishes else first * prim.sin(b) * second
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
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.exp2(x)
      complex: |
        a, b = x.real, x.imag
        is_far = (3e7 if is_double else 2000) < abs(b) < inf
        angle, error = reduced_times_ln_2(b) if is_far else pair_product((b, 0), (ln_2, ln_2_error))
        whole = prim.rint(clamped(a, 3000))
        turned = complex(prim.fma(-error, sin(angle), cos(angle)), prim.fma(error, cos(angle), sin(angle)))
        y = scaled(exp2(clamped(a, 3000) - whole) * turned, whole)
        no_direction = abs(a) == inf and not abs(b) < inf
        vanishes = b == 0 or (no_direction and a < 0)
        complex((inf if a > 0 else 0) if no_direction else y.real, signed_zero(b) if vanishes else y.imag)
    backward:
      x: grad * ln_2 * conj(result)
    reference: opforge_testing.references.scalars.exp2
    special_values: opforge_testing.references.special_values.exp2
    ulp: {real: 1, magnitude: 4}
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
    inplace: true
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
    special_values: opforge_testing.references.special_values.expm1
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
    inplace: true
    kernel:
      real: prim.log(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log(square) + (rest + power * ln_2), phase(x))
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
    inplace: true
    kernel:
      real: prim.log2(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log2(square) + (rest * log2_e + power), phase(x) * log2_e)
    backward:
      x: grad * log2_e / conj(x)
    reference: opforge_testing.references.scalars.log2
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
    inplace: true
    kernel:
      real: prim.log10(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log10(square) + (rest * log10_e + power * log10_2), phase(x) * log10_e)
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
    inplace: true
    kernel:
      real: prim.log1p(x)
      # |1 + x|^2 - 1 = a*a + b*b + 2a, from x itself and not from the rounded 1 + x.
      complex: |
        w = 1 + x
        square, rest, power = split_log_modulus(w, norm_plus(x.real, x.imag, 2 * x.real))
        complex(0.5 * log(square) + (rest + power * ln_2), phase(w))
    backward:
      x: grad / conj(1 + x)
    reference: mpmath.log1p
    special_values: opforge_testing.references.special_values.log1p
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 3e-20+2e-20j, result: 3e-20+2e-20j}
      - {x: -0.2+0.6j, result: -2.2204460492503132e-17+0.6435011087932844j}
      - {x: 3e38+3e38j, result: 88.94342+0.7853982j, in: complex64}

  logaddexp:
    doc: log(exp(x1) + exp(x2)), without overflow.
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      # Near a result of 0 the two terms cancel. There it is log1p(exp(x1) + exp(x2) - 1), with as
      # many digits as the sum needs.
      real: |
        larger, smaller = (x1, x2) if x1 > x2 else (x2, x1)
        gain, error = log1p_exp((0, 0) if x1 == x2 else two_sum(smaller, -larger))
        total, total_error = two_sum(larger, gain)
        usual = total + (total_error + error if abs(total) < inf else 0)
        doubled = prim.rounded(expm1(prim.doubled(larger)) + exp(prim.doubled(smaller)))
        widened = prim.rounded(expm1(prim.widened(larger, 192)) + exp(prim.widened(smaller, 192)))
        tripled, noise = tripled_excess(larger, smaller), 32 * eps * gain * (1 - smaller)
        careful = widened if prim.rarely(abs(tripled) < tiny + 2.0 ** -19 * noise) else tripled
        excess = careful if prim.rarely(abs(doubled) < tiny + noise) else doubled
        log1p(excess) if prim.rarely(abs(usual) < gain / 6) else usual
      complex: |
        m, other = (x1, x2) if x1.real > x2.real else (x2, x1)
        shift = 0 if -3 < m.real < 0.4 * prim.log(huge) else m.real
        is_alone = other.real - m.real < -2000 and (isfinite(other.imag) or other.real == -inf)
        n = 0 if is_alone else other
        usual, is_sure = log_of_sum(doubled_parts(m), doubled_parts(n), shift, is_alone)
        bits = 256 + relu(prim.exponent(maximum(abs(m.imag), abs(n.imag))))
        widened, _ = log_of_sum(widened_parts(m, bits), widened_parts(n, bits), shift, is_alone)
        top = maximum(x1.real, x2.real)
        limit = top if top == -inf else top + log(exp(below(x1, top)) + exp(below(x2, top)))
        careful = shift + widened if prim.rarely(isfinite(m) and isfinite(n)) else limit
        extended = careful if prim.rarely(not is_sure) else shift + usual
        plain, falls_short = plain_log_of_sum(m, other)
        y = extended if falls_short else plain
        complex(y.real, m.imag + signed_zero(sin(other.imag)) if y.imag == 0 and m.imag == 0 else y.imag)
    backward:
      x1: grad * conj(0.5 if x1 == x2 and isinf(x1) else sigmoid(x1 - x2))
      x2: grad * conj(0.5 if x1 == x2 and isinf(x1) else sigmoid(x2 - x1))
    reference: opforge_testing.references.scalars.logaddexp
    special_values: opforge_testing.references.special_values.logaddexp
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x1: -0.6931471805599453, x2: -0.6931471805599453, result: 2.3190468138462996e-17}
      - {x1: ["complex(inf, 1)", "complex(1, nan)"], x2: [1+0j, 3000+0j], result: ["complex(inf, 1)", "complex(nan, nan)"]}
      - {x1: 1000.0, x2: 1000.0, result: 1000.6931471805599}
      - {x1: -inf, x2: -inf, result: -inf, gradient: {x1: 0.5, x2: 0.5}}

  xlogy:
    doc: x1 * log(x2), and 0 where x1 is 0 unless x2 is NaN.
    namespace: [main, special]
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel: 0 if x1 == 0 and x2 == x2 else x1 * log(x2)
    backward:
      x1: grad * conj(log(x2)) if x1 != 0 or x2 != 0 else 0
      x2: grad * conj(x1 / x2) if x1 != 0 or x2 != 0 else 0
    reference: opforge_testing.references.scalars.xlogy
    special_values: opforge_testing.references.special_values.xlogy
    ulp: {real: 2}
    examples:
      - {x1: 0.0, x2: 0.0, result: 0, gradient: {x1: 0, x2: 0}}

  sqrt:
    doc: The square root of x. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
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
    inplace: true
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
    reference: opforge_testing.references.scalars.rsqrt
    special_values: opforge_testing.references.special_values.rsqrt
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
    inplace: true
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
    inplace: true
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
    inplace: true
    kernel:
      real: prim.tan(x)
      complex: swapped(tanh(swapped(x)))
    # 1 + result**2 would cancel far from the real axis.
    backward:
      x: grad * conj(_sec_squared(x))
    reference: mpmath.tan
    special_values: opforge_testing.references.special_values.tan
    ulp: {real: 1.5, magnitude: 4}

  _sec_squared:
    doc: 1 / cos(x)**2, the derivative of tan.
    args: [x]
    dtypes: floats
    complex: true
    kernel: square(1 / cos(x))
    backward:
      x: 2 * grad * conj(result * tan(x))
    reference: opforge_testing.references.scalars.sec_squared

  asin:
    doc: The inverse sine of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.asin(x)
      complex: |
        adjacent, height = inverse_sine(x)
        complex(x.real if x.real == 0 else prim.atan2(x.real, adjacent), prim.copysign(height, x.imag))
    backward:
      x: grad / conj(sqrt(one_plus(-x)) * sqrt(one_plus(x)))
    reference: mpmath.asin
    special_values: opforge_testing.references.special_values.asin
    ulp: {real: 2, magnitude: 4}

  acos:
    doc: The inverse cosine of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.acos(x)
      complex: |
        adjacent, height = inverse_sine(x)
        complex(0.5 * pi if x.real == 0 else prim.atan2(adjacent, x.real), prim.copysign(height, -x.imag))
    backward:
      x: -grad / conj(sqrt(one_plus(-x)) * sqrt(one_plus(x)))
    reference: mpmath.acos
    special_values: numpy.arccos
    ulp: {real: 2, magnitude: 4}

  atan:
    doc: The inverse tangent of x. The branch cuts are the imaginary axis outside -i to i.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.atan(x)
      complex: swapped(atanh(swapped(x)))
    backward:
      x: grad * conj(_atan_slope(x))
    reference: mpmath.atan
    special_values: numpy.arctan
    ulp: {real: 2, magnitude: 4}

  _atan_slope:
    doc: 1 / (1 + x**2), the derivative of atan.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: 1 / prim.fma(x, x, 1)
      complex: 1 / (1 + times_i(x)) / (1 - times_i(x))
    backward:
      x: -2 * grad * conj(x * result * result)
    reference: opforge_testing.references.scalars.atan_slope

  atan2:
    doc: The angle of the point (x2, x1), from -pi to pi. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.atan2(x1, x2)
    # Divided twice, since x1**2 + x2**2 overflows and underflows long before the gradient does.
    backward:
      x1: grad * (x2 / hypot(x1, x2) / hypot(x1, x2)) if not (hypot(x1, x2) == 0 or hypot(x1, x2) == inf) else 0
      x2: -grad * (x1 / hypot(x1, x2) / hypot(x1, x2)) if not (hypot(x1, x2) == 0 or hypot(x1, x2) == inf) else 0
    reference: mpmath.atan2
    special_values: numpy.arctan2
    ulp: 1.5
    examples:
      - {x1: inf, x2: 1.0, gradient: {x1: 0, x2: 0}}

  sinc:
    doc: sin(pi x) / (pi x), and 1 at 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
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
    reference: opforge_testing.references.scalars.sinc
    special_values: opforge_testing.references.special_values.sinc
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
    inplace: true
    kernel:
      real: prim.sinh(x)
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
    inplace: true
    kernel:
      real: prim.cosh(x)
      complex: |
        a, b = x.real, x.imag
        odd, even, power = scaled_hyperbolic((a, 0))
        y = scaled(complex(rounded_product(even, cos(b)), rounded_product(odd, sin(b))), power)
        zero = signed_zero(a) * sin(b) if abs(b) < inf else 0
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
    inplace: true
    kernel:
      real: prim.tanh(x)
      # With t = expm1(2|a|) nothing cancels, even at the poles. Past 20 the real part rounds to 1.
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
        complex(prim.copysign(size, a), signed_zero(b) if vanishes else imag_part)
    # 1 - result**2 would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(_sech_squared(x))
    reference: mpmath.tanh
    special_values: opforge_testing.references.special_values.tanh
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
    reference: opforge_testing.references.scalars.sech_squared

  asinh:
    doc: The inverse hyperbolic sine of x. The branch cuts are the imaginary axis outside -i to i.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.asinh(x)
      complex: swapped(asin(swapped(x)))
    backward:
      x: grad / conj(_hypot_one(x))
    reference: mpmath.asinh
    special_values: opforge_testing.references.special_values.asinh
    ulp: {real: 2, magnitude: 4}

  _hypot_one:
    doc: sqrt(1 + x**2) without overflow, with the branch cuts of asinh.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: hypot(x, 1)
      complex: sqrt(1 + times_i(x)) * sqrt(1 - times_i(x))
    backward:
      x: grad * conj(x / result)
    reference: opforge_testing.references.scalars.hypot_one

  acosh:
    doc: The inverse hyperbolic cosine of x. The branch cut is the real axis below 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.acosh(x)
      complex: |
        turned = acos(x)
        complex(abs(turned.imag), prim.copysign(turned.real, x.imag))
    backward:
      x: grad / conj(sqrt(x - 1) * sqrt(one_plus(x)))
    reference: mpmath.acosh
    special_values: opforge_testing.references.special_values.acosh
    ulp: {real: 2, magnitude: 4}

  atanh:
    doc: The inverse hyperbolic tangent of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: prim.atanh(x)
      # Beside 1, where b*b underflows, the real part is log(2 / b) / 2. Far out it is that of 1 / x.
      complex: |
        a, b = abs(x.real), abs(x.imag)
        beside = a == 1 and b < eps * eps
        ratio = sqrt(2.0) / sqrt(b) if beside else 4 * a / prim.fma(1 - a, 1 - a, b * b)
        size = abs(x)
        large = size > 1 / eps
        far = 0 if size == inf else a / size / size
        real_part = 0 if a == 0 else far if large else log1p(ratio) * (1.0 if beside else 0.25)
        angle = 0.5 * pi if large and b == b else 0.5 * prim.atan2(2 * b, 0 - norm_plus(a, b, -1)[0])
        complex(prim.copysign(real_part, x.real), prim.copysign(angle, x.imag))
    backward:
      x: grad / conj(1 - x) / conj(1 + x)
    reference: mpmath.atanh
    special_values: numpy.arctanh
    ulp: {real: 2, magnitude: 4}

  # ---- Error functions

  erf:
    doc: The error function of x.
    namespace: [main, special]
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      # From 1 up the tail is so small beside the result that plain arithmetic will do for it.
      real: |
        limit = 6 if is_double else 4
        a = limit if abs(x) > limit else abs(x)
        logarithm = erf_tail_series(a - 1)
        power = prim.rint(logarithm)
        tail = exp2_series(logarithm - power) * prim.power_of_two(power)
        prim.fma(x, erf_series(x * x), x) if a < 1 else prim.copysign(1 - tail, x)
      complex: |
        less_one = error_function(1, x, False)
        y = two_over_root_pi * x if larger_part(x) < sqrt(eps) / 4 else less_one if x.real < 0 else complex(0, 0) - less_one
        is_kept = x.imag == 0 or (x.real == 0 and abs(x.imag) == inf)
        complex(x.real if x.real == 0 else y.real, x.imag if is_kept else y.imag)
    backward:
      x: grad * two_over_root_pi * conj(exp(-square(x)))
    reference: opforge_testing.references.scalars.erf
    special_values: opforge_testing.references.special_values.erf
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: ["complex(inf, 1)", "complex(0, -inf)", "complex(-0.0, 0)"], result: [1, "complex(0, -inf)", "complex(-0.0, 0)"]}

  erfc:
    doc: 1 - erf(x), accurate where it is small.
    namespace: [main, special]
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    inplace: true
    kernel:
      real: |
        a = minimum(abs(x), 28 if is_double else 11)
        t = a / (a + 3)
        tail = gaussian_tail(a, 1, t * erfc_series(t - 0.375), 1, 1, 2)
        2 - tail if x < 0 else tail
      complex: |
        mirrored = error_function(2.0 if x.real < 0 else 0.0, x, False)
        y = complex(0, 0) - mirrored if x.real < 0 else mirrored
        is_kept = x.imag == 0 or (x.real == 0 and abs(x.imag) == inf)
        complex(1 if x.real == 0 else y.real, -x.imag if is_kept else y.imag)
    backward:
      x: grad * -two_over_root_pi * conj(exp(-square(x)))
    reference: opforge_testing.references.scalars.erfc
    special_values: opforge_testing.references.special_values.erfc
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: ["complex(inf, 1)", "complex(-inf, 1)", "complex(0, inf)"], result: [0, 2, "complex(1, -inf)"]}

  # ---- Activations

  relu:
    doc: The larger of x and 0, or NaN if x is. Its gradient at 0 is 0.
    args: [x]
    dtypes: [ints, floats]
    out: true
    method: true
    inplace: true
    kernel: 0 if x <= 0 else x
    backward:
      x: 0 if result <= 0 else grad
    reference: opforge_testing.references.scalars.relu
    special_values: opforge_testing.references.special_values.relu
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
    inplace: true
    # Written in exp(-|a|), which can't overflow.
    kernel:
      real: |
        decay = exp(-abs(x))
        top, inverse = decay if x < 0 else 1, 1 / (1 + decay)
        rough = top * inverse
        prim.fma(prim.fma(-rough, decay, top - rough), inverse, rough)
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
        limit = complex(1.0 if a > 0 else 0.0, signed_zero(b))
        limit if abs(a) == inf else complex(real_part, b if b == 0 else imag_part)
    # 1 - result would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(result * (result * exp(-x) if real(x) > 0 else 1 - result))
    reference: mpmath.sigmoid
    special_values: opforge_testing.references.special_values.sigmoid
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 50.0, gradient: {x: 1.9287498479639178e-22}}

  softplus:
    doc: log(1 + exp(x)), without overflow.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      real: |
        gain, error = log1p_exp((-abs(x), 0))
        relu(x) + (gain + error)
      complex: logaddexp(x, complex(0, -0.0))
    backward:
      x: grad * conj(sigmoid(x))
    reference: opforge_testing.references.scalars.softplus
    special_values: opforge_testing.references.special_values.softplus
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: ["complex(inf, 0)", "complex(inf, 1)", "complex(-inf, -1)"], result: ["complex(inf, 0)", "complex(inf, 1)", "complex(0, -0.0)"]}

  gelu:
    doc: x times the normal distribution function of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      # A huge or tiny x is kept out of the products, which would stall on underflow.
      real: |
        size = 0 if abs(x) > (40 if is_double else 15) else abs(x)
        a = 0 if size < eps / 64 else size
        t = a / (a + 4)
        (x if x >= 0 else -0.0) - gaussian_tail(a, 0.5, t * normal_series(t - 0.375), size, 2, 2.5)
      # Left of its minimum it falls, which turns the sign of a zero imaginary part.
      complex: |
        y = (0 if x.real < 0 else x) if erfc_vanishes(x) else error_function(0.0 if x.real < 0 else 2.0, x, True)
        complex(y.real, (-x.imag if x.real < -0.7517915246935645 else x.imag) if x.imag == 0 else y.imag)
    backward:
      x: |
        bump = 0 if real(square(x)) > 1600 else 0.3989422804014327 * x * exp(-0.5 * square(x))
        grad * conj(0.5 * erfc(-0.7071067811865476 * x) + bump)
    reference: opforge_testing.references.scalars.gelu
    special_values: opforge_testing.references.special_values.gelu
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: "complex(1, -0.0)", result: "complex(0.8413447460685429, -0.0)"}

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
    reference: opforge_testing.references.scalars.signbit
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
    reference: opforge_testing.references.scalars.left_shift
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
    reference: opforge_testing.references.scalars.right_shift
    examples:
      - {x1: [-5, 5, -5], x2: [40, 40, 1], result: [-1, 0, -3], in: int32}

  bitwise_invert:
    doc: x with every bit flipped.
    args: [x]
    dtypes: [bool, ints]
    out: true
    operator: "~"
    kernel: prim.bit_not(x)
    reference: opforge_testing.references.scalars.invert

  where:
    doc: x1 where the condition holds, and x2 elsewhere.
    args: [condition: bool, x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: x1 if condition else x2
    backward: auto
    reference: opforge_testing.references.scalars.where
    special_values: numpy.where
    ulp: 0

  # ---- Conversion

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
    reference: opforge_testing.references.scalars.identity
    ulp: 0
    cases:
      - {x: [5], dtype: bool}
      - {x: [5], dtype: int16}
      - {x: [5], dtype: uint64}
      - {x: [5], dtype: float16}
      - {x: [5], dtype: float64}
      - {x: [5], dtype: complex64}

  stop_gradient:
    doc: x, with no gradient. A kernel's `auto` backward holds it constant.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    kernel: x
    backward: none
    reference: operator.pos
    ulp: 0
