# Correct ops with nothing to help the generated tests: they must pass as they are.
format: 1
pack: sound

ops:
  cancelling:
    doc: Loses every digit for small x, as its expression says.
    args: [x]
    dtypes: [float16, float32]
    complex: true
    kernel: exp(x) - 1 - x
    backward: auto

  on_the_cut:
    doc: Negating a real z gives a negative zero, which mpmath can't follow.
    args: [z]
    dtypes: [float32]
    complex: true
    kernel: sqrt(-z)
    backward: auto

  softplus:
    doc: Smooth at 0, though made of two kinks.
    args: [x]
    params:
      beta: float = 1.0
    dtypes: [float32, float64]
    kernel: (log1p(exp(-abs(beta * x))) + maximum(beta * x, 0)) / beta
    backward: auto

  exprel:
    doc: A removable singularity, bridged by its series.
    args: [x]
    dtypes: [float32, float64]
    kernel: 1 + x / 2 + x * x / 6 + x * x * x / 24 if abs(x) < 1e-4 else expm1(x) / x
    backward: auto

  huber:
    doc: Branches that meet with one derivative in common.
    args: [x, y]
    dtypes: [float16, float64]
    promote: int_to_float
    out: true
    kernel: |
      d = abs(x - y)
      0.5 * (x - y) ** 2 if d <= 1 else d - 0.5
    backward: auto

  polar:
    doc: Two results, from primitives, with a mask.
    args: [radius, angle, keep: bool]
    results: [x, y]
    dtypes: [float32]
    out: true
    kernel: (radius * prim.cos(angle), radius * prim.sin(angle)) if keep else (radius, angle)
    backward: none

  wrapping:
    doc: Integer arithmetic that overflows.
    args: [a, b]
    dtypes: [int8, uint64]
    kernel: a * b + 3 if a * a > b else a - b

  square_root:
    doc: A reference that takes NumPy values.
    args: [x]
    dtypes: [float32, float64]
    kernel: exp(0.5 * log(x))
    backward: auto
    reference: numpy.sqrt

  mean_square:
    doc: A reduction with a state of its own.
    kind: reduction
    args: [x]
    dtypes: [float32]
    complex: true
    result: real
    start: 0
    element: real(x * conj(x))
    combine: left + right
    finish: state / count
    backward:
      x: 2 * grad * x / shapes.count(x.shape, axis)

  running_mean:
    doc: A scan whose state is a tuple.
    kind: scan
    args: [x]
    dtypes: [float64]
    element: x, 1.0
    combine: left[0] + right[0], left[1] + right[1]
    finish: state[0] / state[1]
    backward: none

  softmax:
    doc: A composite of reductions and elementwise ops.
    kind: composite
    args: [x]
    params:
      axis: axes = -1
    dtypes: [float16, float64]
    out: true
    kernel: |
      powers = exp(x - max(x, axis, keepdims=True))
      powers / sum(powers, axis, keepdims=True)

  gram:
    doc: A composite of a view, an external op and a branch.
    kind: composite
    args: [x]
    dtypes: [float32]
    complex: true
    kernel: |
      g = conj(x.mT) @ x / x.shape[0]
      (g if abs(g) > 0.25 else 0.5 * g)[:2]

  flatten:
    doc: A view.
    kind: view
    args: [x]
    dtypes: [int32, float64]
    kernel: prim.reshape(x, (x.size,), None)
    backward:
      x: reshape(grad, x.shape)

  inverse:
    doc: An external op.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    function: numpy.linalg.inv
    shape: x.shape
    backward:
      x: -(result.mT @ grad @ result.mT)

  relu6:
    doc: A bound that only a called op compares with.
    args: [x]
    dtypes: [float32]
    kernel: minimum(maximum(x, 0), 6)
    backward:
      x: grad if x > 0 and x < 6 else 0

  ice:
    doc: A jump at a large constant.
    args: [t]
    dtypes: floats
    kernel: 2 * t if t < 273.15 else t * t
    backward:
      t: 2 * grad if t < 273.15 else 2 * t * grad

  guarded:
    doc: Branches that keep clear of overflow, one of them beyond what float32 holds.
    args: [x]
    dtypes: floats
    kernel: minimum(x, 1e100) if x > 20 else log1p(exp(x))
    backward: auto

  shifted_log:
    doc: A composite that is real only for positive elements.
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: log(x) + 1

  geometric_mean:
    doc: A composite that one negative element spoils.
    kind: composite
    args: [x]
    dtypes: [float32, float64]
    kernel: exp(mean(log(x)))

  scaled_by_root:
    doc: A composite whose real argument must be positive.
    kind: composite
    args: [z, l: real]
    dtypes: [float64]
    complex: true
    kernel: z * sqrt(l)

  integer_mean:
    doc: A mean of integers that sums them as floats.
    kind: reduction
    args: [x]
    dtypes: [int8, int64, uint64]
    result: float64
    start: 0.0
    element: 1.0 * x
    combine: left + right
    finish: state / count
    backward: none
    reference: numpy.mean

  total1:
    doc: Some of its sums are exact from left to right, and not in the runtime's order.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    start: 0
    combine: left + right
    backward: none

  last_position:
    doc: Its positions outgrow the dtype that it computes in.
    kind: reduction
    args: [x]
    dtypes: [int8]
    result: int64
    element: position
    combine: maximum(left, right)

  own_float16:
    doc: Its float16 variant is another function.
    args: [x]
    dtypes: [float16, float32]
    kernel: {real: 2 * x, float16: 2 * x + 1}
    backward: {x: 2 * grad}

  only_bfloat16:
    doc: No other dtype shares its kernel.
    args: [x]
    dtypes: [bfloat16]
    kernel: tanh(x) * x
    backward: auto

  calls_own_float16:
    doc: It computes in float32, and so never meets that variant.
    kind: composite
    args: [x]
    dtypes: [float16]
    kernel: own_float16(x)

  rare_branch:
    doc: A rare condition has no derivative, like any other.
    args: [x]
    dtypes: [float64]
    kernel: sin(x) if prim.rarely(x > 2) else x * x
    backward: auto

  cubed_parts:
    doc: One variant calls the other.
    args: [x]
    dtypes: [float64]
    complex: true
    kernel:
      real: x * x * x
      complex: complex(cubed_parts(x.real), cubed_parts(x.imag))
    backward: auto

  two_waves:
    doc: Cancels at each of its zeros.
    args: [x]
    dtypes: [float32]
    kernel: sin(x) + cos(x)
    backward: auto
    reference: parity_references.two_waves
    envelope: parity_references.wave_height
    ulp: 3

  half_known:
    doc: Its gradient has no gradient.
    args: [x]
    dtypes: [float32]
    kernel: sin(x)
    backward: {x: grad * _slope(x)}

  _slope: {doc: The cosine., args: [x], dtypes: [float32], kernel: cos(x), backward: not_implemented}
