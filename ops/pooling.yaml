# Pooling. The host runs the routines of src/images/. A plug-in runs kernels that work on planes, where a further
# axis takes another round, on planes whose rows are all that has been pooled so far.
helpers:
  # A plane is pooled downwards first. That reads whole rows, and leaves less for the strided pass across.
  with_rows(x, filler, top, bottom): |
    concat((full((top, x.shape[1]), filler, x.dtype), x, full((bottom, x.shape[1]), filler, x.dtype)))
  with_columns(x, filler, left, right): |
    concat((full((x.shape[0], left), filler, x.dtype), x, full((x.shape[0], right), filler, x.dtype)), 1)
  # The first element of each window that isn't padding.
  first_inside(starts, gap): starts % gap if starts < 0 else starts
  # How many elements of each window a mean counts. What ceil_mode adds to the padding never counts.
  counted_in_window(count, size, step, length, padding, counts_padding): |
    starts, margin = arange(count) * step - padding, padding if counts_padding else 0
    minimum(starts + size, length + margin) - maximum(starts, -margin)

  # An axis shared among windows: for each step, the index that each has reached; and their lengths.
  # One that has ended stays at its last element. The remainder only spares the check of the index.
  shared_out(length, count): |
    starts, stops = arange(count) * length // count, ((arange(count) + 1) * length + count - 1) // count
    longest = length // count + (2 if length % count > 2 else length % count)
    minimum(starts + arange(longest)[:, None], stops - 1) % length, stops - starts

  # Windows are an output size alone, or the settings of max_pool. A plan is the result's shape, the rounds and the
  # first pooled axis. A round is the class Round, in opforge_core/_shapes/pooling.py.
  pooling_plan(shape, windows): |
    if windows[1:] == ():
        return shapes.adapted(shape, windows[0])
    return shapes.pooled(shape, windows[0], windows[1], windows[2], windows[3], windows[4])
  pooled_peaks(x, plan, windows): |
    compared = x if shapes.is_floating(x.dtype) else astype(x, "int64", False)
    values, indices = _pooled_peaks(compared, plan[0], windows)
    astype(values, x.dtype, False), indices
  merged_from(x, first): reshape(x, x.shape[:first] + (shapes.count(x.shape[first:], None),))
  peaks_in_windows(planes, lowest, settings): |
    height, width, row_step, column_step, top, bottom, left, right, row_gap, column_gap = settings
    _window_peaks(planes, lowest, height, width, row_step, column_step, top, bottom, left, right, row_gap, column_gap)
  peaks_in_rounds(x, plan): |
    y, places = x, zeros((), "int64")
    lowest = full((), -inf if shapes.is_floating(x.dtype) else -9223372036854775807 - 1, y.dtype)
    shape, rounds, _ = plan
    while rounds != ():
        planes, flat_planes, flat_results, pooled_before, kernel, settings = rounds[0]
        rows = reshape(y, flat_planes)
        if kernel == "whole":
            found = _peak(rows, arange(flat_planes[-1]), -1).place
        elif kernel == "adaptive":
            found = _adaptive_peaks(reshape(rows, planes), settings[0], settings[1])
        else:
            found = peaks_in_windows(reshape(rows, planes), lowest, settings)
        found = reshape(found, flat_results)
        if pooled_before == 0:
            places = found
        else:
            places = _picked(reshape(places, flat_planes), found) + found // planes[-1] * pooled_before
        y, rounds = _picked(rows, found), rounds[1:]
    return reshape(y, shape), reshape(places, shape)
  means_in_windows(planes, settings, counts_padding, divisor): |
    height, width, row_step, column_step, top, bottom, left, right = settings[:8]
    _window_means(planes, height, width, row_step, column_step, top, bottom, left, right, counts_padding, divisor)
  means_in_rounds(x, plan, counts_padding, divisor): |
    shape, rounds, _ = plan
    y = x
    while rounds != ():
        planes, flat_planes, _, _, kernel, settings = rounds[0]
        if kernel == "whole":
            y = sum(reshape(y, flat_planes), -1) / (flat_planes[-1] if divisor == 0 else divisor)
        elif kernel == "adaptive":
            y = _adaptive_means(reshape(y, planes), settings[0], settings[1])
        else:
            y = means_in_windows(reshape(y, planes), settings, counts_padding, divisor)
        rounds, divisor = rounds[1:], 0 if divisor == 0 else 1
    return reshape(y, shape)

ops:
  _peak:
    doc: The largest element and its place; of equal ones the least place, and of NaNs the greatest.
    kind: reduction
    args: [x, place: int]
    results: [value, place: int64]
    dtypes: &compared [int64, float32, float64]
    combine:
      int: left if (left[0] >= right[0] if left[1] < right[1] else left[0] > right[0]) else right
      real: |
        a, b, is_first = left[0], right[0], left[1] < right[1]
        left if a > b or (a == b and is_first) or (a != a and (b == b or not is_first)) else right
    backward: none
    reference: opforge_testing.references.pooling.peak

  _window_peaks:
    doc: |
      The flat index of the largest element of each window of a padded plane.

      Each window must hold an element of x. The padding holds lowest, which no element is below.
    signature: (h,w),()->(p,q)
    args: [x, lowest]
    params:
      height: int
      width: int
      row_step: int
      column_step: int
      top: int
      bottom: int
      left: int
      right: int
      row_gap: int
      column_gap: int
    requires:
      - h >= 1 and w >= 1 and row_step >= 1 and column_step >= 1
      - p == (top + h + bottom - (height - 1) * row_gap - 1) // row_step + 1
      - q == (left + w + right - (width - 1) * column_gap - 1) // column_step + 1
    dtypes: *compared
    result: int64
    kernel: |
      tall = sliding_window_view(with_rows(x, lowest, top, bottom), height, 0, row_step, row_gap)
      down = _peak(tall, arange(height) * (row_gap * w), 2)
      values = sliding_window_view(with_columns(down.value, lowest, left, right), width, 1, column_step, column_gap)
      places = sliding_window_view(with_columns(down.place, 0, left, right), width, 1, column_step, column_gap)
      peak = _peak(values, places + arange(width) * column_gap, 2)
      rows, columns = arange(p)[:, None] * row_step - top, arange(q) * column_step - left
      if peak.value == lowest:  # the padding may have won the tie
          return first_inside(rows, row_gap) * w + first_inside(columns, column_gap)
      return rows * w + columns + peak.place
    reference: opforge_testing.references.pooling.window_peaks
    prepare: opforge_testing.references.pooling.with_lowest
    domain:
      height: [3, 4]
      width: [3, 4]
      row_step: [1, 3]
      column_step: [1, 3]
      top: [0, 1]
      bottom: [0, 1]
      left: [0, 1]
      right: [0, 1]
      row_gap: [1, 2]
      column_gap: [1, 2]

  _adaptive_peaks:
    doc: The flat index of the largest element of each of p by q windows that cover a plane.
    signature: (h,w)->(p,q)
    args: [x]
    params: &grid {p: int, q: int}
    requires: &covers [h >= 1, w >= 1, p >= 1, q >= 1]
    dtypes: *compared
    result: int64
    kernel: |
      rows, columns = shared_out(h, p)[0], shared_out(w, q)[0]
      down = _peak(x[rows], rows[:, :, None] * w, 0)
      _peak(down.value[:, columns], down.place[:, columns] + columns, 1).place
    reference: opforge_testing.references.pooling.adaptive_peaks
    domain: &grid_domain {p: [1, 7], q: [1, 7]}

  _picked:
    doc: The elements of a row at the places.
    signature: (n),(m)->(m)
    args: [x, places: int]
    dtypes: *compared
    kernel: x[places]
    backward: auto
    reference: operator.getitem
    ulp: 0

  _window_means:
    doc: The sum of each window of a plane padded with zeros, over its count or a divisor other than 0.
    signature: (h,w)->(p,q)
    args: [x]
    params:
      height: int
      width: int
      row_step: int
      column_step: int
      top: int
      bottom: int
      left: int
      right: int
      counts_padding: bool
      divisor: int
    requires:
      - h >= 1 and w >= 1 and row_step >= 1 and column_step >= 1
      - p == (top + h + bottom - height) // row_step + 1
      - q == (left + w + right - width) // column_step + 1
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: |
      sums = sum(sliding_window_view(with_rows(x, 0, top, bottom), height, 0, row_step), 2)
      windows = sliding_window_view(with_columns(sums, 0, left, right), width, 1, column_step)
      down = counted_in_window(p, height, row_step, h, top, counts_padding)
      across = counted_in_window(q, width, column_step, w, left, counts_padding)
      sum(windows, 2) / (1.0 * down[:, None] * (1.0 * across) if divisor == 0 else divisor)
    backward: auto
    reference: opforge_testing.references.pooling.window_means
    domain:
      height: [2, 3]
      width: [2, 3]
      row_step: [1, 3]
      column_step: [1, 3]
      top: [0, 1]
      bottom: [0, 1]
      left: [0, 1]
      right: [0, 1]

  _adaptive_means:
    doc: The mean of each of p by q windows that cover a plane.
    signature: (h,w)->(p,q)
    args: [x]
    params: *grid
    requires: *covers
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: |
      rows, heights = shared_out(h, p)
      columns, widths = shared_out(w, q)
      in_rows, in_columns = arange(rows.shape[0])[:, None] < heights, arange(columns.shape[0])[:, None] < widths
      sums = sum(x[rows] if in_rows[:, :, None] else 0, 0)
      sum(sums[:, columns] if in_columns else 0, 1) / (1.0 * heights[:, None] * (1.0 * widths))
    backward: auto
    reference: opforge_testing.references.pooling.adaptive_means
    domain: *grid_domain

  _pooled_peaks:
    doc: The largest element of each window, and its flat index among the pooled axes. Both have the shape.
    kind: external
    args: [x]
    params: {shape: shape, windows: value}
    results: [values, indices: int64]
    dtypes: *compared
    function: opforge_core._externals.windows.pooled_peaks
    shape: shape, shape
    portable: peaks_in_rounds(x, pooling_plan(x.shape, windows))
    backward:
      x: _unpooled(grad.values, result.indices, x.shape, pooling_plan(x.shape, windows)[2])
    reference: opforge_testing.references.pooling.pooled_peaks
    ulp: 0
    cases:
      - {x: [2, 11], shape: [2, 5], windows: [[2], null, [0], [1], false]}
      - {x: [5, 3], shape: [3, 4], windows: [[3, 4]]}

  _unpooled:
    doc: Zeros of the shape, with each element of x added at its flat index among the axes from first on.
    kind: external
    args: [x, indices: int]
    params: {shape: shape, first: int}
    dtypes: [float32, float64]
    function: opforge_core._externals.windows.unpooled
    shape: shape
    backward:
      x: reshape(_picked(merged_from(grad, first), merged_from(indices, first)), x.shape)
    reference: opforge_testing.references.pooling.unpooled
    domain: {indices: [0, 4]}
    cases:
      - {x: [2, 3], indices: [2, 3], shape: [2, 5], first: 1}

  _pooled_means:
    doc: The sum of each window, over its count or a divisor other than 0. The result has the shape.
    kind: external
    args: [x]
    params: {shape: shape, windows: value, counts_padding: bool, divisor: int}
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.windows.pooled_means
    shape: shape
    portable: means_in_rounds(x, pooling_plan(x.shape, windows), counts_padding, divisor)
    backward:
      x: _spread_means(grad, x.shape, windows, counts_padding, divisor)
    reference: opforge_testing.references.pooling.pooled_means
    cases:
      - {x: [2, 11], shape: [2, 6], windows: [[3], [2], [1], [1], false], counts_padding: true, divisor: 0}
      - {x: [5, 3], shape: [3, 4], windows: [[3, 4]], counts_padding: false, divisor: 3}

  _spread_means:
    doc: The adjoint of _pooled_means, for an argument of this shape.
    kind: external
    args: [x]
    params: {shape: shape, windows: value, counts_padding: bool, divisor: int}
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.windows.spread_means
    shape: shape
    backward:
      x: _pooled_means(grad, x.shape, windows, counts_padding, divisor)
    reference: opforge_testing.references.pooling.spread_means
    cases:
      - {x: [2, 6], shape: [2, 11], windows: [[3], [2], [1], [1], false], counts_padding: true, divisor: 0}
      - {x: [3, 4], shape: [5, 3], windows: [[3, 4]], counts_padding: false, divisor: 3}

  max_pool:
    doc: |
      The largest element of each window, and its flat index among the pooled axes.

      Those are the last axes, one for each length in kernel_size. The stride is by default the
      kernel's size. Of equal elements the first is chosen, and gets the gradient; of NaNs, the last.
    kind: composite
    args: [x]
    params:
      kernel_size: ints
      stride: ints = None
      padding: ints = 0
      dilation: ints = 1
      ceil_mode: bool = False
    results: [values, indices: int64]
    dtypes: &ordered [int8, int16, int32, int64, uint8, uint16, uint32, floats]
    kernel: |
      windows = kernel_size, stride, padding, dilation, ceil_mode
      pooled_peaks(x, pooling_plan(x.shape, windows), windows)
    reference: opforge_testing.references.pooling.max_pool
    ulp: 0
    cases:
      - {x: [2, 7], kernel_size: 2}
      - {x: [5, 6], kernel_size: [3, 2], stride: 2, padding: 1, dilation: [1, 2], ceil_mode: true}
      - {x: [3, 2, 3], kernel_size: [2, 2, 2], stride: 1, padding: [1, 0, 0]}
      - {x: [0, 4], kernel_size: 2}
    examples:
      - {x: [-inf, -inf, 2, 2, nan, nan], kernel_size: 3, stride: 1, padding: 1, result: [[-inf, 2, 2, nan, nan, nan], [0, 2, 2, 4, 5, 5]]}

  adaptive_max_pool:
    doc: |
      max_pool with windows that share out the last axes, to give these the lengths in output_size.

      Window i of m along n elements runs from floor(i * n / m) up to ceil((i + 1) * n / m). A length
      of None keeps the axis as it is.
    kind: composite
    args: [x]
    params:
      output_size: value
    results: [values, indices: int64]
    dtypes: *ordered
    kernel: pooled_peaks(x, shapes.adapted(x.shape, output_size), (output_size,))
    reference: opforge_testing.references.pooling.adaptive_max_pool
    ulp: 0
    cases: &adaptive_cases
      - {x: [2, 7], output_size: 3}
      - {x: [5, 3], output_size: [3, 4]}
      - {x: [3, 2, 3], output_size: [2, null, 1]}
      - {x: [2, 2, 3], output_size: [1, 1]}
      - {x: [0, 4], output_size: 2}

  avg_pool:
    doc: |
      The mean of each window along the last axes, one for each length in kernel_size.

      The stride is by default the kernel's size. The padding is zeros, which count unless
      count_include_pad is false. With divisor_override, each sum is divided by that instead.
    kind: composite
    args: [x]
    params:
      kernel_size: ints
      stride: ints = None
      padding: ints = 0
      ceil_mode: bool = False
      count_include_pad: bool = True
      divisor_override: int = None
    requires: divisor_override is None or divisor_override != 0
    dtypes: floats
    complex: true
    out: true
    kernel: |
      windows = kernel_size, stride, padding, 1, ceil_mode
      divisor = 0 if divisor_override is None else divisor_override
      _pooled_means(x, pooling_plan(x.shape, windows)[0], windows, count_include_pad, divisor)
    reference: opforge_testing.references.pooling.avg_pool
    cases:
      - {x: [2, 7], kernel_size: 2}
      - {x: [4, 6], kernel_size: [3, 3], stride: 2, padding: 1, ceil_mode: true}
      - {x: [4, 3], kernel_size: [3, 2], stride: [2, 1], padding: 1, ceil_mode: true, count_include_pad: false}
      - {x: [3, 2, 3], kernel_size: [2, 2, 2], stride: 1, padding: [1, 0, 0], divisor_override: 3}
      - {x: [2, 3], kernel_size: 3, divisor_override: 2}
      - {x: [0, 4], kernel_size: 2}

  adaptive_avg_pool:
    doc: The mean of each window of adaptive_max_pool.
    kind: composite
    args: [x]
    params:
      output_size: value
    dtypes: floats
    complex: true
    out: true
    kernel: |
      shape, _, first = shapes.adapted(x.shape, output_size)
      # A reduction is the quickest for a whole plane, unless that is small.
      if shapes.count(shape[first:], None) == 1 and shapes.count(x.shape[first:], None) > 64:
          return reshape(mean(merged_from(x, first), -1), shape)
      return _pooled_means(x, shape, (output_size,), False, 0)
    reference: opforge_testing.references.pooling.adaptive_avg_pool
    cases: *adaptive_cases
