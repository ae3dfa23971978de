# Sliding windows, padding and patches.
helpers:
  # These are fields of the class Round, in opforge_core/_shapes/overlaps.py.
  added_piece(x, steps, piece, is_whole, planes): |
    row_step, column_step, row_gap, column_gap = steps
    in_x, in_planes = piece
    part = _added_windows(x if is_whole else x[in_x], row_step, column_step, row_gap, column_gap)
    part if part.shape == planes else _embed(part, planes, in_planes)
  has_one_piece(round): round[3][1:] == ()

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
    kind: composite
    args: [x]
    params:
      shape: shape
      window_shape: ints
      axis: ints = None
      step: ints = 1
      dilation: ints = 1
    dtypes: floats
    complex: true
    kernel: |
      rounds = shapes.overlap_rounds(x.shape, shape, window_shape, axis, step, dilation)
      if x.size == 0:
          return reshape(_embed(reshape(x, 0), shapes.count(shape, None), shapes.slicing(0, 0, 0)), shape)
      # Half precision is rounded only once.
      is_one_call = rounds == () or (rounds[1:] == () and has_one_piece(rounds[0]))
      y = x if is_one_call else astype(x, shapes.working_dtype(x.dtype), False)
      while rounds != ():
          spread, order, steps, pieces, planes, back, added = rounds[0]
          y = permute_dims(reshape(y, spread), order)
          total, pieces = added_piece(y, steps, pieces[0], has_one_piece(rounds[0]), planes), pieces[1:]
          while pieces != ():
              total, pieces = total + added_piece(y, steps, pieces[0], False, planes), pieces[1:]
          y, rounds = reshape(permute_dims(total, back), added), rounds[1:]
      return astype(y, x.dtype, False)
    fused: prim.overlap_add(x, shape, window_shape, axis, step, dilation)
    reference: opforge_testing.references.windows.overlap_add
    cases:
      - {x: [3, 3], shape: [5], window_shape: 3}
      - {x: [2, 4], shape: [7], window_shape: 4, step: 2}
      - {x: [2, 2, 2, 2], shape: [4, 5], window_shape: [2, 2], step: [2, 1], dilation: [1, 3]}
      - {x: [1, 2, 2, 2], shape: [1, 6], window_shape: [2, 2], axis: [-1, 1], step: [1, 2]}
      - {x: [0, 2, 2], shape: [0, 3], window_shape: 2, axis: 1}

  _added_windows:
    doc: The least plane that has p by q windows of a by b elements, with each of them added to it.
    signature: (a,b,p,q)->(h,w)
    args: [x]
    params: {row_step: int, column_step: int, row_gap: int, column_gap: int}
    requires:
      - h == (p - 1) * row_step + (a - 1) * row_gap + 1
      - w == (q - 1) * column_step + (b - 1) * column_gap + 1
    dtypes: floats
    complex: true
    kernel: |
      _overlap_add(permute_dims(x, (2, 3, 0, 1)), (h, w), (a, b), None, (row_step, column_step), (row_gap, column_gap))
    backward:
      x: |
        windows = sliding_window_view(grad, (a, b), None, (row_step, column_step), (row_gap, column_gap))
        permute_dims(windows[:p, :q], (2, 3, 0, 1))
    comes_with: [add]
    reference: opforge_testing.references.windows.added_windows
    domain: {row_step: [1, 3], column_step: [1, 3], row_gap: [1, 2], column_gap: [1, 2]}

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
              along, first_shape, first_key, last_shape, last_key = joins[0]
              y = concat((broadcast_to(y[first_key], first_shape), y, broadcast_to(y[last_key], last_shape)), along)
              joins = joins[1:]
          return y
      if shapes.is_zero(constant_values):
          padded, inside = shapes.bordered(x.shape, pad_width)
          return _embed(x, padded, inside)
      joins, y = shapes.constant_borders(x.shape, pad_width, constant_values), x
      while joins != ():
          along, first_shape, first, last_shape, last = joins[0]
          y = concat((full(first_shape, first, x.dtype), y, full(last_shape, last, x.dtype)), along)
          joins = joins[1:]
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
      widths, axes, order, columns = shapes.unfolded(x.shape, kernel_size, dilation, padding, stride)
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
      patches, order, padded, axes, inside = shapes.folded(x.shape, output_size, kernel_size, dilation, padding, stride)
      total = _overlap_add(permute_dims(reshape(x, patches), order), padded, kernel_size, axes, stride, dilation)
      total if inside == () else astype(total[inside], total.dtype)
    reference: opforge_testing.references.windows.fold
    cases:
      - {x: [8, 4], output_size: [3, 4], kernel_size: [2, 2], dilation: [1, 2], padding: [1, 0], stride: [2, 1]}
      - {x: [2, 4, 2], output_size: 3, kernel_size: 2}
      - {x: [0, 2, 2], output_size: [2, 2], kernel_size: [1, 2]}
