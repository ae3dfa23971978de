# Reductions and scans with `backward: auto`, one for each way in which a gradient is carried.
format: 1
pack: auto_folds

ops:
  recurrence:
    doc: h[t] = a[t] * h[t - 1] + b[t], from h = 0.
    kind: scan
    args: [a, b]
    dtypes: [float32, float64]
    complex: true
    start: 1, 0
    combine: left[0] * right[0], right[0] * left[1] + right[1]
    finish: state[1]
    backward: auto
    domain: {a: [-0.7, 0.7]}

  root_mean_square:
    doc: A plain sum, whose result spares recomputing it.
    kind: reduction
    args: [x]
    dtypes: floats
    start: 0
    element: x * x
    combine: left + right
    finish: sqrt(state / count)
    backward: auto
    domain: {x: [0.1, 10]}

  weighted_mean:
    doc: Two sums and two results, with a parameter and positions.
    kind: reduction
    args: [x, weight: real]
    params: {decay: float = 0.25}
    results: [mean, logarithm: real]
    dtypes: [float32, float64]
    complex: true
    element: |
      share = weight / (1 + (1 - decay) * position)
      share * x, share
    combine: left[0] + right[0], left[1] + right[1]
    finish: state[0] / state[1], log(state[1])
    backward: auto
    domain: {weight: [0.5, 2], decay: [0, 0.9], x: [-9, 9]}

  largest:
    doc: A choice at each step.
    kind: reduction
    args: [x]
    dtypes: floats
    combine: maximum(left, right)
    backward: auto

  product:
    doc: Nothing is divided, so a zero is no special case.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    complex: true
    start: 1
    combine: left * right
    backward: auto
    domain: {x: [-1.5, 1.5]}

  largest_root:
    doc: An element whose derivative is infinite where the combine discards it.
    kind: reduction
    args: [x]
    dtypes: [float64]
    element: sqrt(x)
    combine: left if left > right else right
    backward: auto
    domain: {x: [0, 9]}

  running_log_sum:
    doc: One part feeds another.
    kind: scan
    args: [x]
    dtypes: floats
    element: x, 1
    combine: |
      peak = maximum(left[0], right[0])
      peak, left[1] * exp(left[0] - peak) + right[1] * exp(right[0] - peak)
    finish: state[0] + log(state[1])
    backward: auto
    domain: {x: [-3, 3]}

  segment_roots:
    doc: The roots of running sums that start again at each flag, with a count and a label.
    kind: scan
    args: [x, restart: bool, label: int]
    dtypes: [float32, float64]
    element: x * (1 + label % 3), restart, position
    combine: right[0] if right[1] else left[0] + right[0], left[1] or right[1], right[2]
    finish: sqrt(state[0]) / (1 + state[2])
    backward: auto
    domain: {x: [0, 9]}

  matrix_products:
    doc: Running products of 2 x 2 matrices, whose parts all feed each other.
    kind: scan
    args: [x, y]
    results: [corner, trace]
    dtypes: [float64]
    element: x, y, 0.5, x * y
    combine: |
      a, b, c, d = left
      e, f, g, h = right
      a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h
    finish: state[1], state[0] + state[3]
    backward: auto
    domain: {x: [-0.7, 0.7], y: [-0.7, 0.7]}

  mirrored:
    doc: h[t] = a[t] * conj(h[t - 1]) + b[t], which is not analytic.
    kind: scan
    args: [a, b]
    dtypes: [float64]
    complex: true
    element: a, b, True
    combine: |
      slope, term = (conj(left[0]), conj(left[1])) if right[2] else (left[0], left[1])
      right[0] * slope, right[0] * term + right[1], left[2] != right[2]
    finish: state[1]
    backward: auto
    domain: {a: [-0.7, 0.7], b: [-9, 9]}
