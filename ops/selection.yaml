# Pieces, the largest few, medians and running extremes.
helpers:
  piece_of(x, sizes, axis, position): |
    x[shapes.slicing(axis, shapes.piece_start(sizes, position), shapes.piece_start(sizes, position + 1))]
  chunk_size(length, chunks): (length + chunks - 1) // chunks
  # A gradient shared evenly among the elements of each row that equal a value, or are NaN.
  among_equals(grad, x, value): |
    is_equal = x == value[..., None] or x != x
    grad[..., None] / sum(is_equal, -1, grad.dtype, True) if is_equal else 0

ops:
  split:
    doc: |
      Views of x in turn along the axis: of one size, but for a shorter last one; or of each size in a list.

      This is PyTorch's split. NumPy's takes a number of pieces, or the places to cut.
    kind: composite
    args: [x]
    params:
      sizes: value
      axis: axis = 0
    dtypes: [bool, ints, floats]
    complex: true
    length: shapes.piece_count(x.shape[axis], sizes)
    aliases: {params: {dim: axis, split_size: sizes, split_size_or_sections: sizes}}
    kernel: piece_of(x, sizes, axis, position)
    reference: opforge_testing.references.selection.split
    ulp: 0
    cases:
      - {x: [5, 2], sizes: 2}
      - {x: [2, 4], sizes: [1, 0, 3], axis: -1}
      - {x: [5, 0], sizes: 2}

  chunk:
    doc: x split along the axis into at most this many views, of the smallest size that allows it.
    kind: composite
    args: [x]
    params:
      chunks: int
      axis: axis = 0
    requires: chunks >= 1
    dtypes: [bool, ints, floats]
    complex: true
    length: chunks if x.shape[axis] == 0 else shapes.piece_count(x.shape[axis], chunk_size(x.shape[axis], chunks))
    aliases: {params: {dim: axis}}
    kernel: piece_of(x, chunk_size(x.shape[axis], chunks), axis, position)
    reference: opforge_testing.references.selection.chunk
    ulp: 0
    cases:
      - {x: [5, 2], chunks: 4}
      - {x: [2, 4], chunks: 2, axis: -1}
      - {x: [0, 2], chunks: 3}

  topk:
    doc: |
      The k largest elements of x along the axis, or the smallest, and their indices.

      NaN counts as the largest, and of equal elements the first comes first. With sorted=False they
      come in the order that they have in x.
    kind: external
    args: [x]
    params:
      k: int
      axis: axis = -1
      largest: bool = True
      sorted: bool = True
    results: [values, indices: int64]
    dtypes: [bool, ints, floats]
    out: true
    aliases: {params: {dim: axis}}
    function: opforge_core._externals.sorting.topk
    shape: shapes.fewer(x.shape, axis, k), shapes.fewer(x.shape, axis, k)
    backward:
      x: scatter(zeros(x.shape, grad.values.dtype), axis, result.indices, grad.values)
    reference: opforge_testing.references.selection.topk
    ulp: 0
    cases:
      - {x: [2, 7], k: 3}
      - {x: [6, 2], k: 2, axis: 0, largest: false}
      - {x: [5], k: 3, sorted: false}
      - {x: [2, 3], k: 1}
      - {x: [2, 3], k: 0}

  _middles:
    doc: The two middle values of each row, which are one if its length is odd; or NaN if it has one.
    kind: external
    args: [x]
    results: [low, high]
    dtypes: [float32, float64]
    function: opforge_core._C.middles
    prepare: opforge_testing.references.selection.without_triples
    shape: x.shape[:-1], x.shape[:-1]
    backward:
      x: among_equals(grad.low, x, result.low) + among_equals(grad.high, x, result.high)
    reference: opforge_testing.references.selection.middles
    ulp: 0
    cases:
      - {x: [2, 5]}
      - {x: [4]}

  _halfway:
    doc: (low + high) / 2, without overflow.
    args: [low, high]
    dtypes: [float32, float64]
    kernel: (low + high) / 2 if isfinite(low + high) else low / 2 + high / 2
    backward:
      low: grad / 2
      high: grad / 2
    reference: opforge_testing.references.selection.halfway

  median:
    doc: |
      The median of x over the axes, or NaN if there is a NaN or no element. Ties share the gradient evenly.

      Of an even number of elements it is halfway between the middle two, as in NumPy. With
      method="lower" it is the lower of them, as in PyTorch.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
      method: one_of(midpoint, lower) = midpoint
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: |
      low, high = _middles(merged_rows(x, axis))
      is_single = method == "lower" or shapes.count(x.shape, axis) % 2 == 1
      with_kept_axes(low if is_single else _halfway(low, high), x, axis, keepdims)
    reference: opforge_testing.references.selection.median
    prepare: opforge_testing.references.selection.without_triples
    cases:
      - {x: [2, 3]}
      - {x: [5, 2], axis: 0, keepdims: true}
      - {x: [2, 3, 2], axis: [0, -1], method: lower}
      - {x: []}
    examples:
      - {x: [[1.2e308, 1.6e308], [5e-324, 5e-324], [inf, inf], [1, nan]], axis: 1, result: [1.4e308, 5e-324, inf, nan]}
      - {x: [2.0, 1, 2, 7], result: 2, gradient: {x: [0.5, 0, 0.5, 0]}}
      - {x: [0.0, 0, 5, 0, 0], result: 0, gradient: {x: [0.25, 0.25, 0, 0.25, 0.25]}}

  cummax: &running_extreme
    doc: The largest element so far along the axis, and its index. Of equal ones the last counts, and NaN beats any number.
    kind: scan
    args: [x]
    results: [values, indices: int64]
    dtypes: [bool, ints, floats]
    out: true
    aliases: {params: {dim: axis}}
    element: x, position
    combine: right if right[0] >= left[0] or right[0] != right[0] else left
    backward:
      x: scatter_add(zeros(x.shape, grad.values.dtype), fold_axis(axis), result.indices, grad.values)
    reference: opforge_testing.references.selection.cummax
    ulp: 0

  cummin:
    <<: *running_extreme
    doc: The smallest element so far along the axis, and its index. Of equal ones the last counts, and NaN beats any number.
    combine: right if right[0] <= left[0] or right[0] != right[0] else left
    reference: opforge_testing.references.selection.cummin

  _below_peak:
    doc: exp(x - peak) for a constant peak; but 0 where x is -inf, and otherwise 1 where they are equal.
    args: [x, peak: real]
    dtypes: [float32, float64]
    complex: true
    kernel:
      real: 0 if x == -inf else exp(0 if x == peak else x - peak)
      complex: polar(abs(_below_peak(x.real, peak)), x.imag)  # or a NaN's sign would show in a zero
    backward:
      x: _weighted(grad, conj(result))
      peak: none
    reference: opforge_testing.references.selection.below_peak
    domain: {x: [-30, 30], peak: [-30, 30]}
    examples:
      - {x: [-inf, inf, 1], peak: [-inf, inf, inf], result: [0, 1, 0]}

  logcumsumexp:
    doc: |
      log(cumulative_sum(exp(x))) along the axis, without overflow.

      An element that is -inf gets no gradient, and those that are inf share it evenly.
    kind: scan
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    aliases: {params: {dim: axis}}
    # The state is that of logsumexp.
    start: -inf, 0.0
    element:
      real: x, 0.0
      complex: x.real, polar(1.0, x.imag)
    combine:
      real: merged_exponentials(left, right)
      complex: |
        larger, smaller, ratio = by_scale(left, right)
        larger[0], larger[1] + smaller[1] * ratio
    finish:
      real: state[0] + log1p(state[1])
      complex: state[0] + log(state[1])
    # Each sum is found again on the scale of its largest term: far from 0, the result has lost
    # the digits that the shares need.
    backward:
      x: |
        along = fold_axis(axis)
        peaks = cummax(stop_gradient(real_part(x)), along).values
        weights = conjugated(_below_peak(x, peaks))
        decays = _below_peak(fold_before_steps(peaks, along), fold_after_steps(peaks, along))
        totals = _linear_recurrence(fold_to_right(decays, x.shape, along), weights, along)
        shares = _weighted(grad, 1 / (1 if peaks == -inf else totals))
        _weighted(fold_carry_back(fold_to_left(decays, x.shape, along), shares, along), weights)
    reference: opforge_testing.references.selection.logcumsumexp
    examples:
      - {x: [-inf, -inf, 0, -50], result: [-inf, -inf, 0, 1.9287498479639178e-22], gradient: {x: [0, 0, 2, 1.9287498479639178e-22]}}
      - {x: [0, inf, 1, inf], result: [0, inf, inf, inf], gradient: {x: [1, 2.5, 0, 0.5]}}
      - {x: [1e30, 1e30], gradient: {x: [1.5, 0.5]}}
      - {x: [0, nan, 1], result: [0, nan, nan], grad: [1, 0, 0], gradient: {x: [1, 0, 0]}}

  nansum:
    doc: The sum of x over the axes, in which NaN counts as 0.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    start: 0
    element: 0 if x != x else x
    combine: left + right
    backward:
      x: 0 if x != x else grad
    reference: opforge_testing.references.selection.nansum
    examples:
      - {x: [[1, nan, 2], [nan, nan, nan], [inf, -inf, nan]], axis: 1, result: [3, 0, nan]}
      - {x: [1, nan], gradient: {x: [1, 0]}}
