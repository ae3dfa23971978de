# What the example packs don't have, for `opforge bench` to write in PyTorch and JAX.
format: 1
pack: formulas

x-op: &op {doc: An op., args: [x], dtypes: [float32, float64], backward: auto}

ops:
  guarded_root: {<<: *op, kernel: sqrt(x) if x > 0 else 0}
  halvings:
    <<: *op
    kernel: |
      while abs(x) > 0.1:
          x = x / 2
      return x
  long_series:
    <<: *op
    kernel: |
      total = 0
      for i in range(40):
          total = total * 0.25 + x / (i + 1)
      return total
  scaled:
    <<: *op
    args: [x, weight: optional]
    params: {power: int = 2}
    requires: power >= 1
    kernel: x ** power if weight is None else x ** power * guarded_root(weight)
  next_or_zero:
    <<: *op
    signature: (n),()->()
    args: [x, at: int]
    kernel: x[::-1][at + 1] if at + 1 < n else 0
  nested:
    <<: *op
    signature: (m,n),(n)->(m)
    args: [a, v]
    kernel: softmax(a @ v) * spread(a, axis=1)
  spread:
    <<: *op
    kind: reduction
    element: 1.0, x, 0.0
    combine: |
      n, gap = left[0] + right[0], right[1] - left[1]
      n, left[1] + gap * right[0] / n, left[2] + right[2] + gap * gap * left[0] * right[0] / n
    finish: state[2] / count
  mean_square: {<<: *op, kind: reduction, element: x * x, combine: left + right, finish: state / count}
  running_peak: {<<: *op, kind: scan, combine: "maximum(left, right)"}
  distances:
    doc: A composite.
    kind: composite
    args: [x, y]
    dtypes: [float32, float64]
    kernel: sqrt(sum((x[:, None] - y) ** 2, -1))
    cases: [{x: [4, 3], y: [5, 3]}]
  nearness:
    doc: Its temporaries are far larger than its arguments and its result.
    kind: composite
    args: [x, y]
    dtypes: [float32, float64]
    kernel: sum(exp(-abs(x[:, None] - y)), -1)
    cases: [{x: [3], y: [4]}]
  flat:
    {<<: *op, kind: view, kernel: "prim.reshape(x, (-1,), None)", backward: {x: "reshape(grad, x.shape)"}}
  outside:
    {<<: *op, kind: external, function: numpy.cbrt, shape: x.shape, backward: {x: grad * result / (3 * x)}}
  halved_gradient: {<<: *op, kernel: x * x, backward: {x: grad * x}}
