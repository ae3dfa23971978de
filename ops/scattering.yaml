# Ops that write at indices.
helpers:
  # For each index of a scatter, the element of x that it points to.
  at_indices(x, indices, axis): take_along_axis(x[shapes.leading(indices.shape, axis)], indices, axis)
  scattered_shape(x, indices, values, axis): |
    shapes.scattered(x.shape, indices.shape, indices.shape if values.ndim == 0 else values.shape, axis)
  # The values that the indices use, and the gradient of all from that of those.
  used_values(values, indices): |
    broadcast_to(values, indices.shape) if values.ndim == 0 else values[shapes.leading(indices.shape, None)]
  to_all_values(used, values): used if values.ndim == 0 else resized(used, values.shape)
  untouched(x, indices, axis): scatter(x, axis, indices, zeros((), x.dtype))

  # How many terms each element of scatter_reduce's result has.
  term_counts(grad, indices, axis, include_self): |
    dtype = real_part(grad).dtype
    counts = scatter_add(full(grad.shape, 1 if include_self else 0, dtype), axis, indices, broadcast_to(ones((), dtype), indices.shape))
    counts if include_self else maximum(counts, 1)
  # Which elements of x, and which values, are the extreme that they went into; and the share of each.
  extreme_shares(grad, result, x, indices, values, axis, include_self): |
    used = used_values(values, indices)
    is_own, is_hit = x == result or x != x, used == at_indices(result, indices, axis) or used != used
    own = astype(is_own, grad.dtype) if include_self else zeros(x.shape, grad.dtype)
    is_own, is_hit, grad / maximum(scatter_add(own, axis, indices, astype(is_hit, grad.dtype)), 1)
  # In sorted order: the product of the earlier factors that have the same place.
  product_before(factors, places, axis): |
    is_first = places != delayed(places, axis) or positions(places.shape, axis) == 0
    _linear_recurrence(0 if is_first else delayed(factors, axis), astype(is_first, factors.dtype), axis)
  # A copy with the axis last, along which sorting and gathering stay in cache.
  as_lanes(x, axis): |
    moved = moveaxis(x, (axis,), (x.ndim - 1,))
    reshape(moved, moved.shape, True)
  # Nothing is divided, so zeros are no special case, at any order.
  product_of_others(factors, indices, length, axis): |
    last, lanes, terms = indices.ndim - 1, as_lanes(indices, axis), as_lanes(factors, axis)
    wrapped = lanes + length if lanes < 0 else lanes
    order = argsort(wrapped, last)
    places, lined_up = take_along_axis(wrapped, order, last), take_along_axis(terms, order, last)
    after = flip(product_before(flip(lined_up, last), flip(places, last), last), last)
    others = _weighted(product_before(lined_up, places, last), after)
    moveaxis(scatter(zeros(lanes.shape, factors.dtype), last, order, others), (last,), (axis,))

  put_exactly(x, values, key): |
    _put(x, reshape(values, shapes.same((shapes.indexed(x.shape, key), values.shape))), key)
  # The entries of a sparse matrix, transposed; those with a negative place stay left out.
  swapped_places(places, picks): -1 if places < 0 else picks

ops:
  scatter:
    doc: |
      A copy of x with each value written where its index says, as in PyTorch.

      For axis 0, result[indices[i, j], j] = values[i, j]. Of repeated indices the last wins, and only
      it gets the gradient. values may be one number. The indices may be smaller than the values,
      and than x on the other axes.
    kind: external
    args: [x, indices: int, values]
    params:
      axis: axis
    order: [x, axis]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    inplace: true
    aliases: {params: {dim: axis, index: indices, src: values, value: values}}
    function: opforge_core._externals.scattering.scatter
    shape: scattered_shape(x, indices, values, axis)
    backward:
      x: untouched(grad, indices, axis)
      values: to_all_values(_last_scattered(grad, axis, indices), values)
    reference: opforge_testing.references.scattering.scatter
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], axis: 0, indices: [5], values: [5]}
      - {x: [3, 3], axis: 1, indices: [2, 3], values: [3, 4]}
      - {x: [3, 2], axis: 0, indices: [2, 2], values: []}
      - {x: [3, 2], axis: 0, indices: [0, 2], values: [0, 2]}

  _last_scattered:
    doc: For each index of a scatter, the element of x that it points to; but 0 if a later one points there too.
    kind: external
    args: [x, indices: int]
    params:
      axis: axis
    order: [x, axis]
    dtypes: floats
    complex: true
    function: opforge_core._externals.scattering.last_scattered
    shape: indices.shape
    backward:
      x: scatter(zeros(x.shape, grad.dtype), axis, indices, grad)
    reference: opforge_testing.references.scattering.last_scattered
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], axis: 0, indices: [5]}
      - {x: [3, 3], axis: 1, indices: [2, 4]}

  scatter_reduce:
    doc: |
      A copy of x in which each element is combined with the values that scatter would write to it.

      Without include_self, an element that gets any value is itself left out. A mean of integers is
      rounded down. Ties for amax and amin share the gradient evenly.
    kind: external
    args: [x, indices: int, values]
    params:
      axis: axis
      reduce: one_of(sum, prod, mean, amax, amin)
      include_self: bool = True
    order: [x, axis]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    inplace: true
    aliases: {params: {dim: axis, index: indices, src: values}}
    function: opforge_core._externals.scattering.scatter_reduce
    shape: scattered_shape(x, indices, values, axis)
    backward:
      x: |
        if not include_self:
            return untouched(grad, indices, axis)
        if reduce == "sum":
            return grad
        if reduce == "mean":
            return grad / term_counts(grad, indices, axis, True)
        if reduce == "prod":
            return _weighted(grad, conjugated(scatter_reduce(ones(x.shape, grad.dtype), axis, indices, values, "prod")))
        is_own, _, shares = extreme_shares(grad, result, x, indices, values, axis, True)
        return shares if is_own else 0
      values: |
        if reduce == "sum":
            used = at_indices(grad, indices, axis)
        elif reduce == "mean":
            used = at_indices(grad / term_counts(grad, indices, axis, include_self), indices, axis)
        elif reduce == "prod":
            others = product_of_others(used_values(values, indices), indices, x.shape[axis], axis)
            scaled = _weighted(grad, conjugated(x)) if include_self else grad
            used = _weighted(at_indices(scaled, indices, axis), conjugated(others))
        else:
            _, is_hit, shares = extreme_shares(grad, result, x, indices, values, axis, include_self)
            used = at_indices(shares, indices, axis) if is_hit else 0
        return to_all_values(used, values)
    reference: opforge_testing.references.scattering.scatter_reduce
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], axis: 0, indices: [4], values: [4], reduce: sum, include_self: false}
      - {x: [3], axis: 0, indices: [5], values: [5], reduce: prod}
      - {x: [2, 3], axis: 1, indices: [1, 4], values: [2, 4], reduce: prod, include_self: false}
      - {x: [3, 2], axis: 0, indices: [3, 2], values: [3, 2], reduce: sum}
    examples:
      - {x: [2.0, 5, 1], axis: 0, indices: [0, 0, 1], values: [2.0, 1, 7], reduce: amax, result: [2, 7, 1], gradient: {x: [0.5, 0, 1], values: [0.5, 0, 1]}}
      - {x: [nan, 5, 1], axis: 0, indices: [0, 1, 1], values: [2, nan, 7], reduce: amin, include_self: false, result: [2, nan, 1]}

  masked_scatter:
    doc: |
      A copy of x with the first elements of source, in C order, in the places where the mask holds.

      x and the mask broadcast together.
    kind: external
    args: [x, mask: bool, source]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    inplace: true
    function: opforge_core._externals.scattering.masked_scatter
    shape: shapes.broadcast(x.shape, mask.shape)
    backward:
      x: 0 if mask else grad
      source: _masked_gather(grad, mask, source.shape)
    reference: opforge_testing.references.scattering.masked_scatter
    ulp: 0
    cases:
      - {x: [2, 3], mask: [3], source: [2, 4]}
      - {x: [2], mask: [2, 2], source: [4]}
      - {x: [], mask: [], source: []}

  _masked_gather:
    doc: A tensor of the shape that starts with the elements of x where the mask holds, and ends with zeros.
    kind: external
    args: [x, mask: bool]
    params:
      shape: shape
    dtypes: floats
    complex: true
    function: opforge_core._externals.scattering.masked_gather
    shape: shape
    backward:
      x: masked_scatter(zeros(x.shape, grad.dtype), mask, grad)
    reference: opforge_testing.references.scattering.masked_gather
    ulp: 0
    cases:
      - {x: [2, 3], mask: [3], shape: [2, 4]}

  index_put:
    doc: |
      A copy of x after x[tuple(indices)] = values; or with accumulate, after each value is added there.

      indices has an integer or bool tensor, a slice, or None for the whole axis, for each leading axis.
      Of repeated indices the last wins, unless they accumulate.
    kind: composite
    args: [x, values]
    params:
      indices: indices
      accumulate: bool = False
    order: [x, indices]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    inplace: true
    kernel: |
      shape, fitted = shapes.indexed(x.shape, indices), values
      # As in an assignment, the values may have further leading axes of length 1.
      while fitted.shape != shape and fitted.ndim > 0 and fitted.shape[0] == 1:
          fitted = reshape(fitted, fitted.shape[1:])
      spread = fitted if fitted.shape == shape else broadcast_to(fitted, shape)
      return _add_at(x, spread, indices) if accumulate else _put(x, spread, indices)
    reference: opforge_testing.references.scattering.index_put
    cases:
      - {x: [4, 3], values: [3], indices: "(0, 2, 0), (1, -1, 1)"}
      - {x: [3, 2], values: [1, 2], indices: "(0, 2, 0),", accumulate: true}
      - {x: [2, 3], values: [], indices: "slice(None), (True, False, True)"}

  slice_scatter:
    doc: A copy of x with the values in place of the slice start:end:step along the axis.
    kind: composite
    args: [x, values]
    params:
      axis: axis = 0
      start: int = None
      end: int = None
      step: int = 1
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {dim: axis, src: values}}
    kernel: put_exactly(x, values, shapes.stepping(axis, start, end, step))
    reference: opforge_testing.references.scattering.slice_scatter
    ulp: 0
    cases:
      - {x: [4, 2], values: [3, 2], start: 1}
      - {x: [2, 5], values: [2, 2], axis: -1, end: -1, step: 2}

  select_scatter:
    doc: A copy of x with the values at this index along the axis.
    kind: composite
    args: [x, values]
    params:
      axis: axis
      index: int
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {dim: axis, src: values}}
    kernel: put_exactly(x, values, shapes.at(axis, index))
    reference: opforge_testing.references.scattering.select_scatter
    ulp: 0
    cases:
      - {x: [2, 3], values: [2], axis: 1, index: -2}
      - {x: [3], values: [], axis: 0, index: 0}

  as_strided:
    doc: |
      A copy in which result[i, j] is element number offset + i * strides[0] + j * strides[1] of x, and so on.

      Elements are numbered in C order, however x lies in memory. To reach outside x is an error.
    kind: external
    args: [x]
    params:
      shape: shape
      strides: ints
      offset: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    aliases: {params: {size: shape, stride: strides, storage_offset: offset}}
    function: opforge_core._externals.scattering.as_strided
    shape: shapes.within(x.size, shape, strides, offset)
    backward:
      x: reshape(_strided_sums(grad, x.size, strides, offset), x.shape)
    reference: opforge_testing.references.scattering.as_strided
    ulp: 0
    cases:
      - {x: [2, 3], shape: [3, 2], strides: [1, 2], offset: 1}
      - {x: [2], shape: [0], strides: [5]}
      - {x: [4], shape: [2, 3], strides: [0, -1], offset: 3}

  _strided_sums:
    doc: A vector of zeros, with each element of x added where as_strided would take it from.
    kind: external
    args: [x]
    params:
      size: int
      strides: ints
      offset: int
    dtypes: floats
    complex: true
    function: opforge_core._externals.scattering.strided_sums
    shape: shapes.within(size, x.shape, strides, offset)[:0] + (size,)
    backward:
      x: as_strided(grad, x.shape, strides, offset)
    reference: opforge_testing.references.scattering.strided_sums
    cases:
      - {x: [3, 2], size: 7, strides: [1, 2], offset: 1}
      - {x: [2, 3], size: 4, strides: [0, -1], offset: 3}

  # ---- Bags of rows

  # This op and the next are each other's adjoints.
  _sparse_product:
    doc: |
      count rows of zeros, with weights[i] * table[picks[i]] added to row places[i] for each i.

      An entry with a negative place is left out.
    kind: external
    args: [table, places: int, picks: int, weights: optional]
    params:
      count: int
    order: [table, count]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.bags.sparse_product
    shape: (count, table.shape[1])
    backward:
      table: |
        factors = None if weights is None else conjugated(weights)
        _sparse_product(grad, table.shape[0], swapped_places(places, picks), places, factors)
      weights: _sampled_product(grad, conjugated(table), places, picks)
    reference: opforge_testing.references.scattering.sparse_product
    domain: {places: [-1, 2], picks: [0, 2]}
    cases:
      - {table: [3, 2], count: 4, places: [6], picks: [6], weights: [6]}
      - {table: [4, 3], count: 3, places: [5], picks: [5]}

  _sampled_product:
    doc: sum(x1[places[i]] * x2[picks[i]]) for each i, or 0 where the place is negative.
    kind: external
    args: [x1, x2, places: int, picks: int]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.bags.sampled_product
    shape: places.shape
    backward:
      x1: _sparse_product(conjugated(x2), x1.shape[0], places, picks, grad)
      x2: _sparse_product(conjugated(x1), x2.shape[0], swapped_places(places, picks), places, grad)
    reference: opforge_testing.references.scattering.sampled_product
    domain: {places: [-1, 2], picks: [0, 2]}
    cases:
      - {x1: [3, 2], x2: [4, 2], places: [6], picks: [6]}

  _leading_picks:
    doc: For each of count places and each column, the first pick whose row of the table is largest there; or -1.
    kind: external
    args: [table, places: int, picks: int]
    params:
      count: int
    order: [table, count]
    dtypes: [float32, float64]
    result: int64
    function: opforge_core._externals.bags.leading_picks
    shape: (count, table.shape[1])
    reference: opforge_testing.references.scattering.leading_picks
    domain: {places: [-1, 2], picks: [0, 3]}
    cases:
      - {table: [4, 5], count: 4, places: [8], picks: [8]}

  _bag_numbers:
    doc: For each of count entries, the number of the last offset that isn't past it; but -1 from the offset `bags` on.
    kind: external
    args: [offsets]
    params:
      count: int
      bags: int
    dtypes: [int64]
    function: opforge_core._externals.bags.bag_numbers
    shape: (count,)
    reference: opforge_testing.references.scattering.bag_numbers
    prepare: opforge_testing.references.scattering.with_offsets
    cases:
      - {offsets: [4], count: 7, bags: 4}
      - {offsets: [4], count: 6, bags: 3}

  embedding_bag:
    doc: |
      For each bag of indices, the sum, mean or largest of those rows of weight. An empty bag gives zeros.

      The bags are the rows of 2-d indices, or the runs of 1-d ones that begin at the offsets. With
      include_last_offset, the last offset only ends the bag before it. padding_idx is left out of
      every bag. Of equal largest elements, the first gets the gradient.
    kind: composite
    args: [weight, indices: int, offsets: optional int, per_sample_weights: optional]
    params:
      mode: one_of(sum, mean, max) = mean
      include_last_offset: bool = False
      padding_idx: int = None
    dtypes: floats
    complex: true
    out: true
    kernel: |
      rows = shapes.single_matrix(weight.shape)[0]
      weighted = None if per_sample_weights is None else per_sample_weights.shape
      count = shapes.bag_count(indices.shape, None if offsets is None else offsets.shape, weighted, mode, include_last_offset)
      starts = arange(count) * indices.shape[-1] if offsets is None else offsets
      picks, bags = reshape(indices, (indices.size,)), _bag_numbers(starts, indices.size, count)
      if padding_idx is not None:
          bags = -1 if picks == shapes.row("padding_idx", padding_idx, rows) else bags
      if mode == "max":
          leaders = _leading_picks(weight, count, bags, picks)
          return 0 if leaders < 0 else take_along_axis(weight, leaders, 0)
      factors = None if per_sample_weights is None else reshape(per_sample_weights, (indices.size,))
      totals = _sparse_product(weight, count, bags, picks, factors)
      if mode == "sum":
          return totals
      if offsets is None and padding_idx is None:
          return totals / indices.shape[-1] if indices.shape[-1] > 1 else totals
      sizes = scatter_add(zeros((count + 1,), "int64"), 0, bags, broadcast_to(ones((), "int64"), bags.shape))[:-1, None]
      return totals / astype(maximum(sizes, 1), totals.dtype)
    reference: opforge_testing.references.scattering.embedding_bag
    prepare: opforge_testing.references.scattering.with_offsets
    domain: {indices: [0, 3]}
    cases:
      - {weight: [4, 2], indices: [3, 3], padding_idx: -1}
      - {weight: [4, 2], indices: [6], offsets: [4]}
      - {weight: [4, 2], indices: [5], offsets: [4], per_sample_weights: [5], mode: sum, include_last_offset: true}
    examples:
      - {weight: [[1, nan], [1, 4], [0, 5]], indices: [1, 0, 2], offsets: [0, 3], mode: max, result: [[1, nan], [0, 0]], gradient: {weight: [[0, 1], [1, 0], [0, 0]]}}
