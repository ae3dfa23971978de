# Joining and rearranging.
ops:
  concat:
    doc: The tensors joined along an axis that they have; with axis None, flattened first.
    kind: external
    args: [arrays: list]
    params:
      axis: value = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {names: cat, params: {dim: axis}}
    function: opforge_core._C.concatenate
    shape: shapes.concatenated(arrays.shape, axis)
    fused: prim.concat(arrays, axis)
    backward:
      arrays: reshape(grad[shapes.piece(arrays.shape, axis, position)], arrays.shape[position])
    reference: opforge_testing.references.arrays.concat
    ulp: 0
    cases:
      - {arrays: [[2, 3], [1, 3], [0, 3]]}
      - {arrays: [[2, 1], [2, 2], [2, 1]], axis: -1}
      - {arrays: [[2, 2], [], [3]], axis: None}

  stack:
    doc: Tensors of one shape, joined along a new axis.
    kind: external
    args: [arrays: list]
    params:
      axis: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {dim: axis}}
    function: opforge_core._externals.arrays.stack
    shape: shapes.inserted(shapes.same(arrays.shape), (axis,), arrays.size)
    fused: prim.stack(arrays, axis)
    portable: moveaxis(reshape(concat(arrays, None), shapes.inserted(shapes.same(arrays.shape), (0,), arrays.size)), 0, axis)
    backward:
      arrays: grad[shapes.at(axis % grad.ndim, position)]
    reference: opforge_testing.references.arrays.stack
    ulp: 0
    cases:
      - {arrays: [[2, 3], [2, 3]], axis: -2}
      - {arrays: [[], []]}

  # It turns counts that are Python numbers into a tensor.
  _repeated_indices:
    doc: 0, 1, 2 and so on up to count, without it; each as often as repeats says.
    kind: external
    args: []
    params:
      count: int
      repeats: ints
      dtype: dtype = "int64"
      device: device = None
    dtypes: [int64]
    function: opforge_core._externals.arrays.repeated_indices
    shape: shapes.repeated((count,), 0, repeats)
    reference: opforge_testing.references.arrays.repeated_indices
    cases:
      - {count: 3, repeats: [2, 0, 1]}
      - {count: 2, repeats: 2}

  repeat:
    doc: Each element of x along the axis, or of flattened x, repeated. Give one count or one for each.
    kind: composite
    args: [x]
    params:
      repeats: ints
      axis: axis = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      shape, along = shapes.repeated(x.shape, axis, repeats), 0 if axis is None else axis
      before, after = x.shape if axis is None else x.shape[:axis + 1], () if axis is None else x.shape[axis + 1:]
      evenly = broadcast_to(reshape(x, before + (1,) + after), before + repeats + after)
      source, run = reshape(x, (x.size,)) if axis is None and x.ndim != 1 else x, shapes.count(after, None)
      # A view is slow to repeat a run of a few elements a few times.
      is_even = is_one(repeats) and x.ndim < 64 and (after == () or run * repeats[0] >= 16)
      spread = reshape(evenly, shape) if is_even else take(source, _repeated_indices(source.shape[along], repeats), along)
      # The shape comes first, as it checks the counts.
      reshape(x, shape) if shapes.count(shape, None) == 0 and x.size == 0 else spread
    reference: opforge_testing.references.arrays.repeat
    ulp: 0
    cases:
      - {x: [2, 2], repeats: 2}
      - {x: [2, 3], repeats: [2, 0, 1], axis: 1}
      - {x: [2, 2], repeats: [2, 0, 1, 3]}

  tile:
    doc: x repeated as a block, the given number of times along each axis.
    kind: composite
    args: [x]
    params:
      repetitions: ints
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      forms = shapes.tiling(x.shape, repetitions)
      reshape(broadcast_to(reshape(x, forms[0]), forms[1]), forms[2])
    reference: numpy.tile
    ulp: 0
    cases:
      - {x: [2, 3], repetitions: [2]}
      - {x: [2], repetitions: [2, 1, 2]}
      - {x: [2], repetitions: [1]}
      - {x: [2], repetitions: [0]}

  roll:
    doc: x shifted along the axes, or as if flattened. What leaves at one end returns at the other.
    kind: composite
    args: [x]
    params:
      shift: ints
      axis: ints = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {shifts: shift, dims: axis}}
    kernel: |
      flattens = axis is None and x.ndim != 1
      cuts, y = shapes.cuts(x.shape, shift, axis), reshape(x, (x.size,)) if flattens else x
      while cuts != ():
          along, cut = cuts[0][0], cuts[0][1]
          y, cuts = concat((y[shapes.slicing(along, cut, None)], y[shapes.slicing(along, None, cut)]), along), cuts[1:]
      return reshape(y, x.shape) if flattens else y
    fused: |
      shape, number = shapes.rolled(x.shape, shift, axis), 0
      for along in (shapes.only_axis(axis, x.ndim),) if axis is None else axis:
          places = arange(shape[along]) - shift[number if shift[1:] != () else 0]
          x, number = take(x, places % shape[along], along), number + 1
      return x
    reference: opforge_testing.references.arrays.roll
    ulp: 0
    cases:
      - {x: [2, 3], shift: -8}
      - {x: [3, 4], shift: [1, -1], axis: [0, -1]}
      - {x: [3, 4], shift: 2, axis: [0, 1]}

  diff:
    doc: The n-th differences of neighbours along the axis, after any prepend and append are joined on.
    kind: composite
    args: [x, prepend: optional, append: optional]
    params:
      axis: axis = -1
      n: int = 1
    order: [x, axis, n]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {dim: axis}}
    kernel: |
      first = None if prepend is None else as_edge(prepend, x, axis)
      last = None if append is None else as_edge(append, x, axis)
      _difference(x if prepend is None and append is None else concat((first, x, last), axis), n, axis)
    reference: opforge_testing.references.arrays.diff
    cases:
      - {x: [2, 4]}
      - {x: [4, 2], axis: 0, n: 2}
      - {x: [2], n: 3}
      - {x: [2, 2], prepend: [], append: [2, 2], n: 2}
      - {x: [3], prepend: [2]}
      - {x: [3], append: []}

  _difference:
    doc: The n-th differences of neighbours along the axis.
    kind: external
    args: [x]
    params:
      n: int
      axis: axis
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.arrays.difference
    shape: |
      left = x.shape[axis] - shapes.non_negative("n", n)
      shapes.with_length(x.shape, axis, left if left > 0 else 0)
    backward:
      x: |
        shape = shapes.with_length(x.shape, axis, x.shape[axis] + n)
        padded = _embed(grad, shape, shapes.slicing(axis, n, x.shape[axis]))
        -_difference(padded, n, axis) if n % 2 == 1 else _difference(padded, n, axis)
    reference: opforge_testing.references.arrays.diff
    cases:
      - {x: [4, 2], axis: 0, n: 2}
      - {x: [3], axis: 0, n: 0}
