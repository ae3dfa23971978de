# Ops that write at indices.
helpers:
  # For each index of a scatter, the element of x that it points to.
  at_indices(x, indices, axis): take_along_axis(x[shapes.leading(indices.shape, axis)], indices, axis)

ops: {}
