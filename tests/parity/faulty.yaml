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

  late_guard:
    doc: softplus, guarded so late that a term of its second derivative underflows.
    args: [x]
    dtypes: [float32]
    kernel: x if x > 80 else log1p(exp(x))
    backward: auto
