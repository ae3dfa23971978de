# Gathering elements by index, and its adjoint.
ops:
  _put:
    doc: A copy of x after x[key] = values, for values of the selection's shape. The last write wins.
    kind: external
    args: [x, values]
    params:
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.indexing.put
    shape: x.shape
    backward:
      x: _put(grad, broadcast_to(zeros((), grad.dtype), values.shape), key)
      values: _last_written(grad, key)
    reference: opforge_testing.references.arrays.put
    ulp: 0
    cases:
      - {x: [4, 3], values: [3], key: "(0, 2, 0), (1, -1, 1)"}

  _add_at:
    doc: A copy of x with the values, of the selection's shape, added at the key. Repeats add up.
    kind: external
    args: [x, values]
    params:
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.indexing.add_at
    shape: x.shape
    backward:
      x: grad
      values: grad[key]
    reference: opforge_testing.references.scattering.add_at
    cases:
      - {x: [4, 3], values: [3], key: "(0, 2, 0), (1, -1, 1)"}

  _last_written:
    doc: x[key], with zeros where a later part of the key names the same element.
    kind: external
    args: [x]
    params:
      key: index
    dtypes: floats
    complex: true
    function: opforge_core._externals.indexing.last_written
    shape: shapes.indexed(x.shape, key)
    backward:
      x: _put(zeros(x.shape, grad.dtype), grad, key)
    reference: opforge_testing.references.arrays.last_written
    ulp: 0
    cases:
      - {x: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}

  take:
    doc: The elements of x at the indices along the axis, which the indices' own axes replace.
    kind: external
    args: [x, indices: int]
    params:
      axis: axis = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.indexing.take
    shape: |
      along = shapes.only_axis(axis, x.ndim)
      x.shape[:along] + indices.shape + x.shape[along + 1:]
    fused: prim.take(x, indices, shapes.only_axis(axis, x.ndim))
    backward:
      x: added_at(grad, indices, x.shape, shapes.only_axis(axis, x.ndim))
    reference: opforge_testing.references.arrays.take
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], indices: [5]}
      - {x: [2, 3, 2], indices: [2, 2], axis: 1}
      - {x: [2, 3], indices: [], axis: -1}
      - {x: [3, 2], indices: [0], axis: 0}

  take_along_axis:
    doc: For each lane of x along the axis, its elements at the matching lane of indices.
    kind: external
    args: [x, indices: int]
    params:
      axis: axis = -1
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.indexing.take_along_axis
    shape: shapes.gathered(x.shape, indices.shape, axis)
    backward:
      x: |
        target = broadcast_to(zeros((), grad.dtype), shapes.with_length(grad.shape, axis, x.shape[axis]))
        scatter_add(target, axis, broadcast_to(indices, grad.shape), grad)
    reference: opforge_testing.references.arrays.take_along_axis
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [2, 3], indices: [2, 4]}
      - {x: [3, 1, 2], indices: [4, 2, 1], axis: 0}

  scatter_add:
    doc: |
      A copy of x with each value added where its index says, as in PyTorch.

      For axis 0, result[indices[i, j], j] += values[i, j]. Repeated indices add up. The indices
      may be smaller than the values, and than x on the other axes.
    kind: external
    args: [x, indices: int, values]
    params:
      axis: axis
    order: [x, axis]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    inplace: true
    aliases: {params: {dim: axis, index: indices, src: values}}
    function: opforge_core._externals.indexing.scatter_add
    shape: shapes.scattered(x.shape, indices.shape, values.shape, axis)
    backward:
      x: grad
      values: resized(at_indices(grad, indices, axis), values.shape)
    reference: opforge_testing.references.arrays.scatter_add
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], axis: 0, indices: [6], values: [6]}
      - {x: [3, 3], axis: 1, indices: [2, 4], values: [3, 5]}
      - {x: [3, 2], axis: 0, indices: [0, 2], values: [0, 2]}
