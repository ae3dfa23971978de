format: 1
pack: every_key
include: [included.yaml]

x-smooth: &smooth
  dtypes: [float32, float64]
  backward: auto

helpers:
  lerp(a, b, t): a + t * (b - a)

ops:
  blend:
    <<: *smooth
    doc: From x toward y.
    kind: elementwise
    args: [x, y]
    params: [t: float = 0.25, times: int = 2, flipped: bool = false]
    order: [x, y, t]
    promote: int_to_float
    out: true
    method: blended
    kernel: times * _bump(x) * (lerp(y, x, t) if flipped else lerp(x, y, t))
    domain: {x: [-3, 3]}
    examples: [{x: 0, y: 4, result: 2.0, gradient: {y: 0.5}}]

  power_and_turn:
    doc: Two results, with a kernel for each category.
    args: [z, gain: real]
    dtypes: [float64]
    complex: true
    results: [power: real, turned]
    kernel:
      complex: (gain * (z.real ** 2 + z.imag ** 2), gain * conj(z))
      default: (gain * z * z, gain * z)
    backward:
      z: 2 * gain * z * grad.power + gain * conj(grad.turned)
      gain: none

  is_small:
    doc: A condition.
    args: [x]
    dtypes: [floats, ints]
    result: bool
    property: true
    kernel: abs(x) < 1

  careful_expm1:
    doc: exp(x) - 1, with primitives and more digits.
    args: [x]
    dtypes: [float64]
    kernel: |
      usual = prim.rounded(exp(prim.doubled(x)) - 1)
      prim.rounded(exp(prim.widened(x, 200)) - 1) if prim.rarely(abs(x) < 64 * eps) else usual
    backward:
      x: grad * (result + 1)
    reference: mpmath.expm1
    special_values: numpy.expm1
    ulp: {real: 2}

  masked_rms:
    doc: The root mean square, with zeros where the mask isn't set.
    kind: reduction
    args: [x, mask: bool]
    dtypes: [float64]
    start: 0
    element: x * x if mask else 0
    combine: left + right
    finish: sqrt(state / count)
    backward:
      x: grad * x / (result * shapes.count(x.shape, axis)) if mask else 0

  running_mean:
    doc: A scan whose state is a pair.
    kind: scan
    args: [x]
    dtypes: [float64]
    element: (x, 1)
    combine: (left[0] + right[0], left[1] + right[1])
    finish: state[0] / state[1]
    backward: none

  reordered:
    doc: A view.
    kind: view
    args: [x]
    params: [axes: ints]
    dtypes: [float64]
    kernel: prim.permute(x, axes)
    backward:
      x: permute_dims(grad, axes)

  centred:
    doc: A composite with an optional argument.
    kind: composite
    args: [x, weight: optional]
    params:
      axis: axis = -1
      by: one_of(mean, max) = mean
    dtypes: [float64]
    namespace: [main, stats]
    kernel: |
      middle = mean(x, axis=axis, keepdims=True) if by == "mean" else max(x, axis=axis, keepdims=True)
      x - middle if weight is None else weight * (x - middle)
    cases: [{x: [3, 4], weight: [4], axis: 0}]

  scaled_each:
    doc: A composite that takes and gives any number of tensors.
    kind: composite
    args: [arrays: variadic]
    dtypes: [float64]
    length: arrays.size
    kernel: arrays[position] * (position + 1)

  mirrored:
    doc: An external function.
    kind: external
    args: [m]
    dtypes: [float64]
    function: numpy.fliplr
    shape: m.shape
    prepare: builtins.dict
    backward:
      m: mirrored(grad)
