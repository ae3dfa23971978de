# Each op has one mistake that a person might make. test_generated_tests.py says which check finds it.
format: 1
pack: faulty_blocks

x-row: &row {signature: (n)->(n), args: [x], dtypes: [float32], backward: none}
x-rows: &rows {signature: "(n),(n)->(n)", args: [x, weight], dtypes: [float32]}

ops:
  forgotten_term:
    <<: *row
    doc: The gradient leaves out what passes through the mean.
    kernel: x - mean(x)
    backward: {x: grad}

  missing_conj:
    <<: *rows
    doc: Right for real numbers only.
    complex: true
    kernel: x * weight
    backward: {x: grad * weight, weight: none}

  unscaled_weight_gradient:
    <<: *rows
    doc: The weight's gradient uses x before it is centred.
    kernel: (x - mean(x)) * weight
    backward: {x: auto, weight: grad * x}

  unshifted_softmax:
    <<: *row
    doc: It overflows for large logits.
    kernel: exp(x) / sum(exp(x))
    reference: block_references.softmax

  one_pass_variance:
    <<: *row
    doc: It cancels when the mean is large.
    signature: (n)->()
    kernel: mean(x * x) - mean(x) ** 2
    reference: numpy.var

  late_slice:
    <<: *row
    doc: The first difference is left out.
    signature: (n)->()
    kernel: sum(abs(x[2:] - x[1:-1]))
    reference: block_references.total_variation

  wrong_when_long:
    <<: *row
    doc: It reads only the first 1,024 elements.
    signature: (n)->()
    kernel: sum(x if arange(n) < 1024 else 0)
    reference: numpy.sum

  wrong_when_single:
    <<: *row
    doc: A guard against short rows goes one too far.
    signature: (n)->()
    kernel: sum(x) if n > 1 else 0 * sum(x)
    reference: numpy.sum

  transposed_gradient:
    doc: The matrix's gradient is the transpose of the right one.
    signature: (3,3),(3)->(3)
    args: [a, x]
    dtypes: [float32]
    kernel: a @ x
    backward: {a: "x[:, None] * grad", x: auto}

  late_guard:
    <<: *rows
    doc: The root is taken before the guard, so a row of zeros has a NaN gradient.
    kernel: x * weight / maximum(sqrt(sum(x * x)), 1e-8)
    backward: auto

  clamped_label:
    <<: *row
    doc: A negative label doesn't count from the end.
    signature: (n),()->()
    args: [logits, label: int]
    kernel: logsumexp(logits) - logits[maximum(label, 0)]
    reference: block_references.label_loss

  gradient_when_ignored:
    doc: An ignored label still gets a gradient.
    signature: (n),()->()
    args: [x, label: int]
    params: {ignore: int = -100}
    dtypes: [float32]
    kernel: 0 if label == ignore else sum(x * x) * label
    backward: {x: 2 * grad * x * label}
    domain: {ignore: [-200, -50]}

  empty_mask:
    <<: *row
    doc: The mean of no elements should be 0.
    signature: (n),(n)->()
    args: [x, keep: bool]
    kernel: sum(x if keep else 0) / sum(1 if keep else 0)
    reference: block_references.masked_mean

  ignores_its_constant:
    <<: *row
    doc: The backward differentiates what the kernel holds constant.
    kernel: x * stop_gradient(x)
    backward: {x: 2 * grad * x}

  wrong_beside_its_constant:
    doc: The same in an elementwise op.
    args: [x]
    dtypes: [float32]
    kernel: x * stop_gradient(x)
    backward: {x: 2 * grad * x}
    domain: {x: [-9, 9]}

  held_in_backward:
    <<: *row
    doc: The first order is right, but can't be differentiated.
    kernel: x * x
    backward: {x: 2 * grad * stop_gradient(x)}

  index_past_the_end:
    doc: At x = 1 it reads the knot after the last.
    signature: (),(k)->()
    args: [x, table]
    requires: k >= 2
    dtypes: [float32]
    kernel: |
      t = clip(x, 0, 1) * (k - 1)
      i = astype(floor(t), "int64")
      table[i] + (t - i) * (table[i + 1] - table[i])
    backward: none
    reference: block_references.interpolated

  wrong_without_weight:
    doc: The gain is forgotten when there are no weights.
    signature: (n),(n)->()
    args: [x, weight: optional]
    params: {gain: float = None}
    dtypes: [float32]
    kernel: sum(x) if weight is None else sum(x * weight) * (1 if gain is None else gain)
    backward: none
    reference: block_references.weighted_sum

  wrong_with_a_rate:
    doc: The gradient is right only while the rate is None.
    args: [x]
    params: {rate: float = None}
    dtypes: [float32]
    kernel: x if rate is None else rate * x
    backward: {x: grad}
