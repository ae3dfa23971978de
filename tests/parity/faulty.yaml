# Each op has one mistake, of a kind that the generated tests must catch.
format: 1
pack: faulty

ops:
  wrong_constant:
    doc: log10, with the last digits of the constant wrong.
    args: [x]
    dtypes: [float64]
    kernel: log(x) * 0.43429448190326
    backward: auto
    reference: mpmath.log10

  beyond_its_bound:
    doc: log1p without the care for small x.
    args: [x]
    dtypes: [float64]
    kernel: log(1 + x)
    backward: auto
    reference: mpmath.log1p
    ulp: 4

  scaled_backward:
    doc: The square, with seven times the gradient.
    args: [x]
    dtypes: [float16, float64]
    kernel: x * x
    backward:
      x: 7 * grad * 2 * x

  coarse_variant:
    doc: The double, which is too large in bfloat16 alone.
    args: [x]
    dtypes: floats
    kernel: {real: 2 * x, bfloat16: 2.05 * x}
    backward: none
    reference: parity_references.double

  bfloat16_backward:
    doc: A view, whose gradient is too large in bfloat16 alone.
    kind: view
    args: [x]
    dtypes: floats
    kernel: prim.permute(x, (1, 0))
    backward:
      x: matrix_transpose(1.1 * grad if grad.dtype == "bfloat16" else grad)
    reference: numpy.transpose

  missing_conj:
    doc: The square, with the gradient of the other convention.
    args: [x]
    dtypes: [float32]
    complex: true
    kernel: x * x
    backward:
      x: grad * 2 * x

  misplaced_conj:
    doc: The square, with a gradient that is right for a real upstream one only.
    args: [x]
    dtypes: [float32]
    complex: true
    kernel: x * x
    backward:
      x: conj(grad * 2 * x)

  removable:
    doc: exprel, whose derivative at 0 is 1/2 and not the constant branch's 0.
    args: [x]
    dtypes: [float64]
    kernel: expm1(x) / x if x != 0 else 1
    backward: auto

  second_argument:
    doc: A product, with the wrong gradient for y alone.
    args: [x, y]
    dtypes: [float64]
    kernel: x * y
    backward:
      x: grad * y
      y: grad * y

  lost_zero_sign:
    doc: Negation, but for the sign of a zero.
    args: [x]
    dtypes: [float64]
    kernel: 0 - x
    backward: none
    special_values: numpy.negative

  nowhere_finite:
    doc: An op that the tests can learn nothing about.
    args: [x]
    dtypes: [float64]
    kernel: sqrt(-1 - x * x)
    backward: none

  wrong_example:
    doc: A right kernel, and an example that disagrees with it.
    args: [x]
    dtypes: [float64]
    kernel: x + 1
    backward: none
    examples:
      - {x: 1, result: 2.001}

  not_associative:
    doc: A reduction whose answer depends on the order of the tree.
    kind: reduction
    args: [x]
    dtypes: [float64]
    combine: left - right
    backward: none

  halved_fold_gradient:
    doc: The sum of squares, without the factor 2 in its gradient.
    kind: reduction
    args: [x]
    dtypes: [float64]
    element: x * x
    combine: left + right
    backward:
      x: grad * x

  uncapped_gradient:
    doc: relu6, whose gradient forgets the bound that only a called op compares with.
    args: [x]
    dtypes: [float32]
    kernel: minimum(maximum(x, 0), 6)
    backward:
      x: grad if x > 0 else 0

  wrong_above:
    doc: The wrong gradient above a large constant that only float64 holds exactly.
    args: [t]
    dtypes: [float32, float64]
    kernel: 2 * t if t < 273.15 else t * t
    backward:
      t: 2 * grad if t < 273.15 else 7 * grad

  wrong_far_out:
    doc: The wrong gradient where the result's rounding is larger than the gradient.
    args: [x]
    dtypes: [float32]
    kernel: maximum(x, -1e9)
    backward:
      x: grad

  held:
    doc: A stop-gradient, which is right in itself.
    args: [x]
    dtypes: [float64]
    kernel: x
    backward: none

  partly_held:
    doc: A gradient that is not the derivative, because a called op stops part of it.
    args: [x]
    dtypes: [float64]
    kernel: held(x) * x
    backward: auto

  overflowing_mean:
    doc: A mean whose sum wraps.
    kind: reduction
    args: [x]
    dtypes: [int8]
    result: float64
    start: 0
    combine: left + right
    finish: state / count
    backward: none
    reference: numpy.mean

  overflowing_tanh:
    doc: NaN well inside its domain.
    args: [x]
    dtypes: [float32]
    kernel: (exp(2 * x) - 1) / (exp(2 * x) + 1) if abs(x) > 0.5 else tanh(x)
    backward: none
    reference: mpmath.tanh
    domain: {x: [-100, 100]}

  overflowing_softplus:
    doc: Infinite at 100, with no reference and no domain.
    args: [x]
    dtypes: [float32]
    kernel: log1p(exp(x))
    backward: none

  vanishing_far_out:
    doc: Zero where the square overflows, and the function is 1.
    args: [x]
    dtypes: [float32]
    kernel: x / sqrt(1 + x * x)
    backward: none
    reference: parity_references.algebraic_sigmoid

  cancelling_expm1:
    doc: The kernel cancels, where the function is well conditioned.
    args: [x]
    dtypes: [float64]
    kernel: exp(x) - 1
    backward: none
    reference: numpy.expm1

  open_step:
    doc: Wrong exactly at its threshold.
    args: [x]
    params: {threshold: float = 0.5}
    dtypes: [float32]
    kernel: 1 if x > threshold else 0
    backward: none
    reference: parity_references.step

  one_pass_variance:
    doc: It cancels on offset data.
    kind: composite
    args: [x]
    dtypes: [float32]
    kernel: mean(x * x, -1) - mean(x, -1) ** 2
    reference: parity_references.row_variance
    domain: {x: [10000, 10001]}

  unshifted_softmax:
    doc: NaN for large logits.
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: exp(x) / sum(exp(x), -1, keepdims=True)

  wrong_length:
    doc: Right for square matrices only.
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: sum(x, -1) / x.shape[0]
    reference: parity_references.row_mean

  short_sighted:
    doc: Right for short rows only.
    kind: reduction
    args: [x]
    dtypes: [float32]
    element: x if position < 1000 else 0
    combine: left + right
    backward: none
    reference: numpy.sum

  max_without_nan:
    doc: It drops NaN, on either side.
    kind: reduction
    args: [x]
    dtypes: [float32]
    combine: left if left > right or right != right else right
    backward: none
    reference: numpy.max

  max_from_zero:
    doc: Its start is no identity.
    kind: reduction
    args: [x]
    dtypes: [float32]
    start: 0
    combine: maximum(left, right)
    backward: none

  saturating_sum:
    doc: Not associative, but only for large terms.
    kind: reduction
    args: [x]
    dtypes: [float64]
    combine: minimum(left + right, 100000)
    backward: none

  first_element:
    doc: Associative, but not commutative.
    kind: reduction
    args: [x]
    dtypes: [int32]
    combine: left
    backward: none

  unshared_ties:
    doc: Each of the largest elements gets the whole gradient.
    kind: reduction
    args: [x]
    dtypes: [float64]
    combine: maximum(left, right)
    backward:
      x: grad if x == result else 0

  product_by_quotient:
    doc: Its gradient is NaN at a zero.
    kind: reduction
    args: [x]
    dtypes: [float64]
    start: 1
    combine: left * right
    backward:
      x: grad * result / x

  own_count:
    doc: It divides by the count of an argument that may have been broadcast.
    kind: reduction
    args: [x, y]
    dtypes: [float64]
    element: x * y
    combine: left + right
    finish: state / count
    backward:
      x: grad * y / shapes.count(x.shape, axis)
      y: none

  unsigned_rate:
    doc: Its gradient is wrong for a negative parameter.
    args: [x]
    params: {a: float = 1.0}
    dtypes: [float32]
    kernel: abs(a) * x
    backward:
      x: grad * a

  tangled_flags:
    doc: Right if both flags are set, or neither.
    args: [x]
    params: {negated: bool = false, doubled: bool = false}
    dtypes: [float32]
    kernel: -2 * x if negated else x
    backward: auto
    reference: parity_references.scaled

  rough_gradient:
    doc: A constant of four digits.
    args: [x]
    dtypes: [float32]
    kernel: log2(x)
    backward:
      x: grad * 1.443 / x

  gradient_nan_far_out:
    doc: The value is right at -100, and the gradient NaN.
    args: [x]
    dtypes: [float32]
    kernel: 1 / (1 + exp(-x))
    backward: auto

  flat_small_branch:
    doc: The branch is good enough for the value, and has no slope.
    args: [x]
    dtypes: [float32]
    kernel: 1 if abs(x) < 1e-8 else expm1(x) / x
    backward: auto
    reference: parity_references.exprel
    domain: {x: [-10, 10]}

  narrow_window:
    doc: Its gradient is wrong within 0.001 of 37.
    args: [x]
    dtypes: [float64]
    kernel: x * x
    backward:
      x: grad * x if (x - 37) ** 2 < 1e-6 else 2 * grad * x

  scaled_threshold:
    doc: Its gradient changes at 6, and its kernel at 6.01 times a parameter.
    args: [x]
    params: {scale: float = 1.0}
    dtypes: [float32]
    kernel: maximum(x - 6.01 * scale, 0)
    backward:
      x: grad if x > 6 * scale else 0

  ignored_axis:
    doc: Right for the default axis only.
    kind: composite
    args: [x]
    params: {axis: axis = -1}
    dtypes: [float64]
    kernel: sum(x, axis) / x.shape[-1]
    reference: numpy.mean

  uncapped_external:
    doc: An external op whose gradient is wrong above 6.
    kind: external
    args: [x]
    dtypes: [float64]
    function: parity_references.relu6
    shape: x.shape
    backward:
      x: grad if x > 0 else 0

  filled_pole:
    doc: Finite at its pole.
    args: [x]
    dtypes: [float32]
    kernel: log(x) if x > 0 else 0
    backward: none
    reference: mpmath.log
    domain: {x: [0, 100]}

  closed_band:
    doc: True at the edge of a band that is open.
    args: [x, y]
    dtypes: [float32]
    result: bool
    kernel: abs(x - y) <= 0.5
    reference: parity_references.is_near

  finite_start:
    doc: A large number is no identity of a maximum.
    kind: reduction
    args: [x]
    dtypes: [float32]
    start: -1e30
    combine: maximum(left, right)
    backward: none

  overflowing_midpoint:
    doc: Its sum wraps, as its reference's would on NumPy's integers.
    args: [a, b]
    dtypes: [int32]
    kernel: (a + b) // 2
    reference: parity_references.midpoint

  constant_at_kink:
    doc: Its gradient at 0 doesn't depend on the upstream one.
    args: [x]
    dtypes: [float32]
    kernel: abs(x)
    backward:
      x: grad * sign(x) if x != 0 else 0.5

  wrong_mixed_variant:
    doc: Wrong only where another kernel calls it with a real and a complex number.
    args: [x, y]
    dtypes: [float32]
    complex: true
    kernel:
      default: x - y
      real_complex: complex(x - y.real, y.imag)
    backward: none

  beyond_its_envelope:
    doc: Adds a rounded quarter of pi.
    args: [x]
    dtypes: [float32]
    kernel: 2 ** 0.5 * sin(x + pi / 4)
    backward: none
    reference: parity_references.two_waves
    envelope: parity_references.wave_height
    ulp: 3
