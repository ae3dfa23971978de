# Views: the same memory under another shape.
ops:
  reshape:
    doc: |
      x with another shape, in which one length may be -1.

      A view where the strides allow one, and otherwise a copy; copy=True or False insists.
    kind: view
    args: [x]
    params:
      shape: shape
      copy: bool = None
    dtypes: [bool, ints, floats]
    complex: true
    method: true
    kernel: prim.reshape(x, shape, copy)
    backward:
      x: reshape(grad, x.shape)
    reference: opforge_testing.references.arrays.reshape
    cases:
      - {x: [2, 6], shape: [3, -1]}
      - {x: [4], shape: [2, 1, 2], copy: true}
      - {x: [], shape: [1, 1]}
      - {x: [0, 3], shape: [3, 0]}

  permute_dims:
    doc: A view of x with its axes in the given order.
    kind: view
    args: [x]
    params:
      axes: axes
    dtypes: [bool, ints, floats]
    complex: true
    aliases: {names: permute, params: {dims: axes}}
    kernel: prim.permute(x, axes)
    backward:
      x: permute_dims(grad, shapes.inverse(axes))
    reference: numpy.permute_dims
    cases:
      - {x: [2, 3, 4], axes: [1, -1, 0]}
      - {x: [], axes: []}

  matrix_transpose:
    doc: A view of x with its last two axes swapped.
    namespace: [main, linalg]
    kind: view
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    property: mT
    kernel: prim.permute(x, shapes.last_two_swapped(x.ndim))
    backward:
      x: grad.mT
    reference: numpy.matrix_transpose
    cases:
      - {x: [2, 3, 4]}

  broadcast_to:
    doc: A view of x repeated to the shape. It is read-only if it repeats anything.
    kind: view
    args: [x]
    params:
      shape: shape
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.broadcast(x, shape)
    backward:
      x: grad
    reference: numpy.broadcast_to
    cases:
      - {x: [3, 1], shape: [2, 3, 4]}
      - {x: [], shape: [0, 2]}

  flip:
    doc: A view of x with its elements reversed along the axes.
    kind: view
    args: [x]
    params:
      axis: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    aliases: {params: {dims: axis}}
    kernel: prim.index(x, shapes.reversing(x.ndim, axis))
    backward:
      x: flip(grad, axis)
    reference: numpy.flip
    cases:
      - {x: [3, 4]}
      - {x: [2, 3, 4], axis: [0, -1]}

  _transposed:
    doc: A view of a matrix with its two axes swapped.
    kind: view
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    property: T
    kernel: prim.permute(x, (1, 0) if shapes.single_matrix(x.shape) else ())
    backward:
      x: grad.mT
    reference: numpy.transpose
    cases:
      - {x: [2, 3]}

  moveaxis:
    doc: A view of x with the source axes moved to the destinations.
    kind: view
    args: [x]
    params:
      source: axes
      destination: axes
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.permute(x, shapes.moved(x.ndim, source, destination))
    backward:
      x: moveaxis(grad, destination, source)
    reference: numpy.moveaxis
    cases:
      - {x: [2, 3, 4], source: 0, destination: -1}
      - {x: [2, 3, 4], source: [2, 0], destination: [0, 1]}

  expand_dims:
    doc: A view of x with new axes of length 1, at these places of the result.
    kind: view
    args: [x]
    params:
      axis: ints = 0
    dtypes: [bool, ints, floats]
    complex: true
    aliases: {names: unsqueeze, params: {dim: axis}}
    kernel: prim.reshape(x, shapes.inserted(x.shape, axis, 1), False)
    backward:
      x: reshape(grad, x.shape)
    reference: numpy.expand_dims
    cases:
      - {x: [2, 3], axis: -1}
      - {x: [2, 3], axis: [2, 0]}
      - {x: []}

  squeeze:
    doc: A view of x without these axes, each of which must have length 1.
    kind: view
    args: [x]
    params:
      axis: axes
    dtypes: [bool, ints, floats]
    complex: true
    method: true
    aliases: {params: {dim: axis}}
    kernel: prim.reshape(x, shapes.squeezed(x.shape, axis), False)
    backward:
      x: reshape(grad, x.shape)
    reference: numpy.squeeze
    cases:
      - {x: [1, 3, 1], axis: -1}
      - {x: [1, 3, 1], axis: [0, 2]}

  broadcast_arrays:
    doc: Views of the tensors in their common shape. Each keeps its dtype.
    kind: composite
    args: [arrays: variadic]
    dtypes: [bool, ints, floats]
    complex: true
    length: arrays.size
    kernel: broadcast_to(arrays[position], shapes.broadcast_all(arrays.shape))
    reference: numpy.broadcast_arrays
    ulp: 0
    cases:
      - {arrays: [[3, 1], [2], []]}

  unstack:
    doc: A view of x at each position along the axis.
    kind: composite
    args: [x]
    params:
      axis: axis = 0
    dtypes: [bool, ints, floats]
    complex: true
    length: x.shape[axis]
    aliases: {names: unbind, params: {dim: axis}}
    kernel: x[shapes.at(axis, position)]
    reference: opforge_testing.references.arrays.unstack
    ulp: 0
    cases:
      - {x: [2, 3]}
      - {x: [3, 2, 2], axis: -2}

  _index:
    doc: "x[key]: a view for integers, slices, ... and None, and a copy with integer or bool tensors."
    kind: view
    args: [x]
    params:
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    operator: "[]"
    kernel: prim.index(x, key)
    backward:
      x: _embed(grad, x.shape, key)
    reference: operator.getitem
    cases:
      - {x: [4, 3], key: -1}
      - {x: [5, 3], key: "slice(None, None, -2), None, 1"}
      - {x: [2, 3, 4], key: "..., slice(1, 3)"}
      - {x: [3], key: "slice(2, 1)"}
      - {x: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}
      - {x: [2, 3], key: "..., (True, False, True)"}

  _embed:
    doc: Zeros of the shape, with x added at the key. The adjoint of indexing.
    kind: external
    args: [x]
    params:
      shape: shape
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.indexing.embed
    shape: shape
    backward:
      x: grad[key]
    reference: opforge_testing.references.arrays.embed
    ulp: 0
    cases:
      - {x: [3], shape: [4, 3], key: -1}
      - {x: [3, 1], shape: [5, 3], key: "slice(None, None, -2), None, 1"}
      - {x: [3], shape: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}
