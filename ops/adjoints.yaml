# What `backward: auto` builds a fold's gradient from. The generator expands the helpers that start
# with `fold_`; the gradient of the state runs from the end of the axis to its start.
helpers:
  fold_axis(axis): 0 if axis is None else axis
  fold_shape(shapes_of_arguments): shapes.broadcast_all(shapes_of_arguments)
  fold_count(shape, axes): shapes.count(shape, axes)
  fold_positions(shape, axes): positions(shape, axes)
  fold_spread(x, shape): x if x.shape == shape else broadcast_to(x, shape)
  fold_filled(number, shape): broadcast_to(number, shape)

  # A reduction is the end of a scan along the rows of a matrix.
  fold_matrix_shape(shape, axes): shapes.count(shapes.merged_last(shape, axes)[:-1], None), shapes.count(shape, axes)
  reduced_last(x, shape, axes): |
    whole = broadcast_to(x, shape)
    permute_dims(whole, shapes.moved_last(whole.ndim, axes))
  fold_as_matrix(x, shape, axes): reshape(reduced_last(x, shape, axes), fold_matrix_shape(shape, axes))
  fold_as_column(x): reshape(x, (x.size, 1))
  fold_from_matrix(matrix, x, shape, axes): |
    moved = reduced_last(x, shape, axes)
    permute_dims(reshape(matrix, moved.shape), shapes.inverse(shapes.moved_last(moved.ndim, axes)))
  fold_last(x): x[:, -1:]
  fold_at_end(x, shape): x if arange(shape[1]) == shape[1] - 1 else 0

  # A step joins the state at one position to the element at the next.
  fold_steps(shape, axis): shapes.with_length(shape, axis, shape[axis] - 1 if shape[axis] > 0 else 0)
  fold_first(x, axis): x[shapes.slicing(axis, None, 1)]
  fold_before_steps(x, axis): x[shapes.slicing(axis, None, -1)]
  fold_after_steps(x, axis): x[shapes.slicing(axis, 1, None)]
  edge_shape(shape, axis): shapes.with_length(shape, axis, 1 if shape[axis] > 0 else 0)
  fold_to_left(steps, shape, axis): concat((steps, zeros(edge_shape(shape, axis), steps.dtype)), axis)
  fold_to_right(steps, shape, axis): concat((zeros(edge_shape(shape, axis), steps.dtype), steps), axis)
  fold_join(first, steps, axis): concat((first, steps), axis)

  # Each solves h[i] = a[i] * h[i + 1] + b[i].
  fold_add_back(b, axis): flip(cumulative_sum(flip(b, axis), axis), axis)
  fold_carry_back(a, b, axis): flip(_linear_recurrence(flip(a, axis), flip(b, axis), axis), axis)
  fold_carry_matrices_back(a, b, axis): flip(_matrix_recurrence(flip(a, axis), flip(b, axis), axis), axis)
  fold_row(entries): stack(entries, -1)
  fold_matrix(rows): stack(rows, -2)
  fold_entry(column, index): column[..., index, 0]
  fold_real(z): real(z)
  fold_imag(z): imag(z)
  fold_complex(re, im): complex(re, im)

  # A step that isn't taken has the slope 0, and passes nothing on, even of an infinity.
  carried(slope, x): 0 if slope == 0 or x == 0 else slope * x
  recurrence_adjoint(a, grad, axis): |
    slopes = fold_after_steps(fold_spread(conjugated(a), grad.shape), axis)
    fold_carry_back(fold_to_left(slopes, grad.shape, axis), grad, axis)
  matrix_recurrence_adjoint(a, grad, axis): |
    fold_carry_matrices_back(fold_to_left(fold_after_steps(a.mT, axis), a.shape, axis), grad, axis)

ops:
  _linear_recurrence:
    doc: h[i] = a[i] * h[i - 1] + b[i] along the axis, from h[0] = b[0].
    kind: scan
    args: [a, b]
    dtypes: [float32, float64]
    complex: true
    combine: carried(right[0], left[0]), carried(right[0], left[1]) + right[1]
    finish: state[1]
    backward:
      a: recurrence_adjoint(a, grad, fold_axis(axis)) * conjugated(delayed(result, fold_axis(axis)))
      b: recurrence_adjoint(a, grad, fold_axis(axis))
    reference: opforge_testing.references.recurrences.linear_recurrence
    domain: {a: [-0.7, 0.7]}

  _matrix_recurrence:
    doc: h[i] = a[i] @ h[i - 1] + b[i] along an axis before the last two, from h[0] = b[0].
    kind: external
    args: [a, b]
    params:
      axis: axis
    dtypes: [float32, float64]
    function: opforge_core._externals.recurrences.matrix_recurrence
    shape: b.shape
    backward:
      a: matrix_recurrence_adjoint(a, grad, axis) @ delayed(result, axis).mT
      b: matrix_recurrence_adjoint(a, grad, axis)
    reference: opforge_testing.references.recurrences.matrix_recurrence
    cases:
      - {a: [6, 2, 2], b: [6, 2, 1], axis: 0}
      - {a: [2, 3, 2, 2], b: [2, 3, 2, 1], axis: 1}
      - {a: [0, 2, 2], b: [0, 2, 1], axis: 0}
