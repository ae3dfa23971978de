# Moving and numbering the elements of whole tensors.
helpers:
  # x moved one place along the axis, with a zero first.
  delayed(x, axis): _embed(x[shapes.slicing(axis, None, -1)], x.shape, shapes.slicing(axis, 1, None))
  # x cut short or padded with zeros at the end of each axis.
  resized(x, shape): |
    common = shapes.leading(shapes.overlap(x.shape, shape), None)
    x if x.shape == shape else _embed(x[common], shape, common)
  # The adjoint of take.
  added_at(values, indices, shape, axis): |
    lanes = reshape(values, shapes.with_length(shape, axis, indices.size))
    places = broadcast_to(reshape(indices, shapes.line(lanes.shape, axis)), lanes.shape)
    scatter_add(broadcast_to(zeros((), values.dtype), shape), axis, places, lanes)
  positions(shape, axis): |
    reshape(arange(shapes.count(shapes.line(shape, axis), None)), shapes.line(shape, axis))
  # NumPy's linspace, step for step. The span may overflow where the ends don't, and a step may underflow.
  spaced(count, start, stop, endpoint): |
    scale = 1 if -inf < stop - start < inf else 2
    steps, span = count - 1 if endpoint else count, stop / scale - start / scale
    last, is_slight = steps if endpoint and steps > 0 else -1, steps > 0 and span / steps == 0
    slight = stop if arange(count) == last else arange(count) / steps * span + start
    usual = _progression(full((), start / scale, "float64"), span / steps if steps > 0 else span, stop / scale, count, last)
    slight if is_slight else usual if scale == 1 else usual * scale

  # A column's number less its row's, for each element of a matrix.
  diagonal_numbers(shape): arange(shapes.matrix(shape)[-1]) - arange(shapes.matrix(shape)[-2])[:, None]
  as_edge(edge, x, axis): |
    broadcast_to(edge, shapes.with_length(x.shape, axis, 1) if edge.ndim == 0 else edge.shape)

  # conj would copy a real tensor.
  conjugated(x): conj(x) if shapes.is_complex(x.dtype) else x
  adjoint(x): conjugated(x.mT)
  is_one(axes): axes != () and axes[1:] == ()
  # x with these axes merged into a last one, and the way back.
  merged_rows(x, axes): reshape(permute_dims(x, shapes.moved_last(x.ndim, axes)), shapes.merged_last(x.shape, axes))
  from_rows(rows, x, axes): |
    order = shapes.moved_last(x.ndim, axes)
    permute_dims(reshape(rows, permute_dims(x, order).shape), shapes.inverse(order))
  # For an op that folds rows: x with these axes, or all, as one axis; and which that is.
  along_one_axis(x, axes): |
    if x.ndim == 1 if axes is None else is_one(axes):
        return x, 0 if axes is None else axes[0]
    return merged_rows(x, axes), -1
  with_kept_axes(folded, x, axes, keepdims): |
    places = shapes.moved_last(x.ndim, None) if axes is None else axes
    reshape(folded, shapes.inserted(folded.shape, places, 1)) if keepdims else folded
  as_rows(x): x if x.ndim == 2 else reshape(x, shapes.merged_last(x.shape[:-1], None) + x.shape[-1:])
