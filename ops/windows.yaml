# Sliding windows, padding and patches.
ops:
  sliding_window_view:
    doc: |
      A view of every window of x along the axes, or along all. The windows' own axes come last.

      Element j of window i lies at i * step + j * dilation. It is read-only if windows overlap.
    kind: view
    args: [x]
    params:
      window_shape: ints
      axis: ints = None
      step: ints = 1
      dilation: ints = 1
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.windows(x, window_shape, axis, step, dilation)
    backward:
      x: _overlap_add(grad, x.shape, window_shape, axis, step, dilation)
    reference: opforge_testing.references.windows.sliding_window_view
    cases:
      - {x: [5], window_shape: 3}
      - {x: [4, 5], window_shape: [2, 2], step: [2, 1], dilation: [1, 3]}
      - {x: [2, 6], window_shape: [2, 2], axis: [-1, 1], step: [1, 2]}
      - {x: [0, 3], window_shape: 2, axis: 1}

  _overlap_add:
    doc: Zeros of the shape, with each window of x added where sliding_window_view takes it from.
    kind: external
    args: [x]
    params:
      shape: shape
      window_shape: ints
      axis: ints = None
      step: ints = 1
      dilation: ints = 1
    dtypes: floats
    complex: true
    function: opforge_core._externals.windows.overlap_add
    shape: shapes.overlap_added(x.shape, shape, window_shape, axis, step, dilation)
    backward:
      x: sliding_window_view(grad, window_shape, axis, step, dilation)
    reference: opforge_testing.references.windows.overlap_add
    cases:
      - {x: [3, 3], shape: [5], window_shape: 3}
      - {x: [2, 4], shape: [7], window_shape: 4, step: 2}
      - {x: [2, 2, 2, 2], shape: [4, 5], window_shape: [2, 2], step: [2, 1], dilation: [1, 3]}
      - {x: [1, 2, 2, 2], shape: [1, 6], window_shape: [2, 2], axis: [-1, 1], step: [1, 2]}
      - {x: [0, 2, 2], shape: [0, 3], window_shape: 2, axis: 1}

  pad:
    doc: |
      x with a border. pad_width is a width, a pair (before, after), or a pair for each axis.

      Beside 1 2 3, the mode reflect puts 3 2, symmetric 2 1, edge 1 1 and wrap 2 3. The mode
      constant puts constant_values, which has the same forms as pad_width.
    kind: composite
    args: [x]
    params:
      pad_width: value
      mode: one_of(constant, reflect, symmetric, edge, wrap) = constant
      constant_values: value = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      if mode != "constant":
          joins, y = shapes.copied_borders(x.shape, pad_width, mode, constant_values), x
          while joins != ():
              join = joins[0]
              y, joins = concat((broadcast_to(y[join[2]], join[1]), y, broadcast_to(y[join[4]], join[3])), join[0]), joins[1:]
          return y
      if shapes.is_zero(constant_values):
          layout = shapes.bordered(x.shape, pad_width)
          return _embed(x, layout[0], layout[1])
      joins, y = shapes.constant_borders(x.shape, pad_width, constant_values), x
      while joins != ():
          join = joins[0]
          y, joins = concat((full(join[1], join[2], x.dtype), y, full(join[3], join[4], x.dtype)), join[0]), joins[1:]
      return y
    reference: opforge_testing.references.windows.pad
    ulp: 0
    cases:
      - {x: [2, 3], pad_width: 1}
      - {x: [2, 0], pad_width: [[0, 1], [2, 1]], constant_values: [[1, 0], [0, 1]]}
      - {x: [2, 3], pad_width: [[1, 0], [7, 2]], mode: reflect}
      - {x: [3], pad_width: [2, 8], mode: symmetric}
      - {x: [2, 2], pad_width: [2, 1], mode: edge}
      - {x: [3], pad_width: [7, 1], mode: wrap}

  unfold:
    doc: |
      The patches of x as the columns of a matrix, also called im2col.

      x has channels, and then an axis for each length in kernel_size. A column holds one window
      of each channel in turn. The padding is zeros.
    kind: composite
    args: [x]
    params:
      kernel_size: ints
      dilation: ints = 1
      padding: ints = 0
      stride: ints = 1
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.unfolded(x.shape, kernel_size, dilation, padding, stride)
      widths, axes, order, columns = plan[0], plan[1], plan[2], plan[3]
      windows = sliding_window_view(x if widths == () else pad(x, widths), kernel_size, axes, stride, dilation)
      reshape(permute_dims(windows, order), columns)
    reference: opforge_testing.references.windows.unfold
    ulp: 0
    cases:
      - {x: [2, 3, 4], kernel_size: [2, 2], dilation: [1, 2], padding: [1, 0], stride: [2, 1]}
      - {x: [2, 2, 3], kernel_size: 2}
      - {x: [0, 1, 2, 2], kernel_size: [1, 2]}

  fold:
    doc: The adjoint of unfold, also called col2im. Each column is added to its patch of the result.
    kind: composite
    args: [x]
    params:
      output_size: ints
      kernel_size: ints
      dilation: ints = 1
      padding: ints = 0
      stride: ints = 1
    dtypes: floats
    complex: true
    out: true
    kernel: |
      plan = shapes.folded(x.shape, output_size, kernel_size, dilation, padding, stride)
      patches, order, padded, axes, inside = plan[0], plan[1], plan[2], plan[3], plan[4]
      total = _overlap_add(permute_dims(reshape(x, patches), order), padded, kernel_size, axes, stride, dilation)
      total if inside == () else astype(total[inside], total.dtype)
    reference: opforge_testing.references.windows.fold
    cases:
      - {x: [8, 4], output_size: [3, 4], kernel_size: [2, 2], dilation: [1, 2], padding: [1, 0], stride: [2, 1]}
      - {x: [2, 4, 2], output_size: 3, kernel_size: 2}
      - {x: [0, 2, 2], output_size: [2, 2], kernel_size: [1, 2]}
