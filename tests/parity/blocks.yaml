# Right ops with a signature, `requires`, `stop_gradient` or arguments that may be None.
format: 1
pack: right_blocks

x-single: &single {dtypes: [float32], backward: auto}
x-double: &double {dtypes: [float64], backward: auto}

ops:
  layer_norm:
    <<: *single
    doc: Rows with a mean of 0 and a variance of 1, scaled and shifted.
    signature: (n),(n),(n)->(n)
    args: [x, weight, bias]
    params: {epsilon: float = 1e-5}
    kernel: |
      centred = x - mean(x)
      centred * rsqrt(mean(centred * centred) + epsilon) * weight + bias
    reference: block_references.layer_norm

  box_overlap:
    <<: *single
    doc: Intersection over union, of boxes given by two corners.
    signature: (4),(4)->()
    args: [a, b]
    kernel: |
      shared = prod(maximum(minimum(a[2:], b[2:]) - maximum(a[:2], b[:2]), 0))
      shared / maximum(prod(a[2:] - a[:2]) + prod(b[2:] - b[:2]) - shared, 1e-7)

  cross:
    <<: *double
    doc: The cross product.
    signature: (3),(3)->(3)
    args: [u, v]
    complex: true
    out: true
    kernel: |
      a, b, c = u
      x, y, z = v
      stack((b * z - c * y, c * x - a * z, a * y - b * x))
    reference: numpy.cross

  cosine_similarity:
    <<: *single
    doc: The cosine of the angle between two rows.
    signature: (n),(n)->()
    args: [x, y]
    kernel: sum(x * y) / sqrt(maximum(sum(x * x) * sum(y * y), 1e-16))

  matrix_vector:
    doc: A matrix times a vector.
    signature: (m,n),(n)->(m)
    args: [a, x]
    dtypes: [int32, float32]
    kernel: a @ x
    backward: {a: "grad[:, None] * x", x: grad @ a}
    reference: numpy.matmul

  inner_product:
    doc: The sum of conj(x) * y.
    signature: (n),(n)->()
    args: [x, y]
    dtypes: [float32]
    complex: true
    kernel: sum(conj(x) * y)
    backward: {x: conj(grad) * y, y: grad * x}

  running_mean:
    <<: *double
    doc: The mean of the elements so far.
    signature: (n)->(n)
    args: [x]
    kernel: cumulative_sum(x) / (1 + arange(n))

  differences:
    <<: *double
    doc: Each element less the one before it.
    signature: (n)->(m)
    args: [x]
    requires: m == n - 1
    kernel: x[1:] - x[:-1]
    reference: numpy.diff

  shifted_softmax:
    <<: *single
    doc: Softmax, whose shift needs no gradient.
    signature: (n)->(n)
    args: [x]
    kernel: |
      weights = exp(x - stop_gradient(max(x)))
      weights / sum(weights)
    reference: block_references.softmax

  moments:
    <<: *double
    doc: The mean and the variance.
    signature: (n)->(),()
    args: [x]
    results: [centre, spread]
    requires: n >= 1
    kernel: mean(x), mean((x - mean(x)) ** 2)

  embedding:
    <<: *single
    doc: A row of the table, or zeros for the padding label.
    signature: (k,d),()->(d)
    args: [table, label: int]
    params: {padding: int = 99}
    kernel: 0 if label == padding else table[label]

  next_or_zero:
    <<: *double
    doc: The element after the one at each index, if there is one.
    signature: (n),(k)->(k)
    args: [x, at: int]
    kernel: x[at + 1] if at + 1 < n else 0

  label_loss:
    <<: *double
    doc: The loss of a row of logits.
    signature: (n),()->()
    args: [logits, label: int]
    kernel: logsumexp(logits) - logits[label]
    reference: block_references.label_loss

  first_powers:
    <<: *double
    doc: x times 0, 1, 2 and so on.
    signature: ()->(k)
    args: [x]
    params: {k: int}
    requires: 1 <= k <= 12
    kernel: x * arange(k)

  straight_through:
    <<: *single
    doc: The nearest whole number, with the gradient of x * x.
    args: [x]
    kernel: x * x + stop_gradient(round(x) - x * x)
    domain: {x: [-20, 20]}

  held_scale:
    doc: x over its largest size, which counts as a constant.
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: x / stop_gradient(1 + max(abs(x)))

  fraction:
    <<: *double
    doc: What a conversion to an integer cuts off.
    args: [x]
    kernel: x - astype(x, "int64")
    domain: {x: [-100, 100]}

  between:
    <<: *double
    doc: Where x lies, from 0 at low to 1 at high.
    args: [x]
    params: {low: float, high: float}
    requires: [low > 10, low < high]
    kernel: (x - low) / (high - low)

  power_sum:
    <<: *double
    doc: The sum of an even power.
    kind: reduction
    args: [x]
    params: {power: int}
    order: [x, power]
    requires: power >= 2 and power % 2 == 0
    start: 0
    element: x ** power
    combine: left + right

  next_byte:
    doc: Its indices don't fit the dtype that it computes in.
    signature: (n),(k)->(k)
    args: [x, at: int]
    dtypes: [int8, uint64]
    kernel: x[at + 1] + x[arange(k) % n] if at + 1 < n and x[at + 1] > 0 else 0
    requires: n >= 1

  labelled_byte:
    doc: Nor does its label.
    args: [x, label: int]
    dtypes: [int8]
    kernel: 0 if label < 0 else x

  horner:
    <<: *single
    doc: A polynomial, from its highest coefficient down.
    signature: (),(k)->()
    args: [x, coefficients]
    requires: k <= 16
    kernel: |
      total = 0
      for i in range(k):
          total = total * x + coefficients[i]
      return total
    domain: {x: [-1, 1]}

  through_float32:
    <<: *double
    doc: What a conversion rounds off is part of the result.
    args: [x]
    kernel: x * (x - astype(x, "float32"))
    domain: {x: [0.1, 9]}

  scale_and_shift:
    <<: *single
    doc: All but x may be left out.
    args: [x, weight: optional, bias: optional]
    params: {cap: float = None}
    requires: cap is None or cap > 0
    kernel: |
      y = x if weight is None else x * weight
      if bias is not None:
          y += bias
      return y if cap is None else minimum(y, cap)
    reference: block_references.scale_and_shift
    domain: {x: [-9, 9], weight: [-9, 9], bias: [-9, 9]}
    examples: [{x: 2, bias: 1, cap: None, result: 3}, {x: 2, weight: 3, cap: 4, result: 4}]

  weighted_sum:
    <<: *single
    doc: The weights may be left out, and the gain with them.
    signature: (n),(n)->()
    args: [x, weight: optional]
    params: {gain: float = None}
    requires: gain is None or weight is not None
    kernel: sum(x if weight is None else x * weight) * (1 if gain is None else gain)
    reference: block_references.weighted_sum

  masked_total:
    <<: *single
    doc: A reduction whose mask may be left out.
    kind: reduction
    args: [x, keep: optional bool]
    start: 0
    element: x if keep is None or keep else 0
    combine: left + right

  linear_bias:
    doc: Slopes that halve along the row.
    signature: (n)->(n)
    args: [x]
    dtypes: [float32]
    kernel: x + 2 ** -arange(n)
    backward: auto
