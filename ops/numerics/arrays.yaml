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
    scatter_add(zeros(shape, values.dtype), axis, places, lanes)
  positions(shape, axis): |
    reshape(arange(shapes.count(shapes.line(shape, axis), None)), shapes.line(shape, axis))

  # A column's number less its row's, for each element of a matrix.
  diagonal_numbers(shape): arange(shapes.matrix(shape)[-1]) - arange(shapes.matrix(shape)[-2])[:, None]
  as_edge(edge, x, axis): |
    broadcast_to(edge, shapes.with_length(x.shape, axis, 1) if edge.ndim == 0 else edge.shape)

  # conj would copy a real tensor.
  conjugated(x): conj(x) if shapes.is_complex(x.dtype) else x
  adjoint(x): conjugated(x.mT)
  as_rows(x): x if x.ndim == 2 else reshape(x, shapes.merged_last(x.shape[:-1], None) + x.shape[-1:])
