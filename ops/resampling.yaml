# Interpolation and sampling on a grid: the private ops behind `opforge.nn`.
helpers:
  picked(x, index): x[index] if index >= 0 else 0

  # A resampling filter's weight at a distance. `sharpness` is minus the cubic's slope at 1.
  tap_weight(filter, d, sharpness): |
    if filter == "linear":
        return maximum(1 - d, 0.0)
    if filter == "cubic":
        near = (1 - d) * (1 + d - (2 - sharpness) * d * d)
        return near if d < 1 else sharpness * (1 - d) * (2 - d) ** 2 if d < 2 else 0.0
    return sinc(d) * sinc(d / 3) if d < 3 else 0.0
  tap_radius(filter): 1 if filter == "linear" else 2 if filter == "cubic" else 3
  counted_in_float64(count): arange(count, dtype="float64")
  pixel_centres(count, align_corners, dtype): |
    arange(1 - count, count, 2, dtype) / (count - 1 if align_corners and count > 1 else count)

  # The gradient of the points, from a sample's weights and the image that it was taken of.
  along_coordinates(weights, image, positions, dx, dy, dz): |
    of_x = sum(weights * _sampled(image, positions, dx + 1, dy, dz), 1)
    of_y = sum(weights * _sampled(image, positions, dx, dy + 1, dz), 1)
    if positions.shape[-1] == 2:
        return stack((of_x, of_y), -1)
    return stack((of_x, of_y, sum(weights * _sampled(image, positions, dx, dy, dz + 1), 1)), -1)

ops:
  _nearest_taps:
    doc: |
      The element of an axis that each of count samples takes, if they are step elements apart.

      Rounding decides where one lies on a boundary, so this rounds where PyTorch's CPU kernels do.
      The one for small images has shortcuts for two ratios.
    kind: composite
    args: []
    params:
      length: int
      count: int
      step: float
      is_exact: bool
      is_small: bool
      dtype: dtype = None
      device: device = None
    requires: [length >= 1, count >= 1, step > 0]
    dtypes: [float32, float64]
    result: int64
    kernel: |
      samples, stride = counted_in_float64(count), full((), step, dtype)
      if is_small and not is_exact and (count == length or count == 2 * length):
          places = samples * (length / count)
      elif not is_exact:
          places = astype(samples, dtype) * stride
      elif is_small:
          places = (samples + 0.5) * stride
      else:
          places = astype((samples + 0.5) * stride - 0.5, dtype) + 0.5
      minimum(astype(astype(places, "float32"), "int64"), length - 1)
    reference: opforge_testing.references.resampling.nearest_taps
    cases:
      - {length: 5, count: 7, step: 0.75, is_exact: false, is_small: false}
      - {length: 5, count: 7, step: 0.875, is_exact: true, is_small: false}
      - {length: 9, count: 4, step: 2.25, is_exact: true, is_small: true}
      - {length: 4, count: 8, step: 0.46875, is_exact: false, is_small: true}

  _interpolating_taps:
    doc: |
      The elements of an axis around each of count samples that are step apart, and their weights.

      Each result has a column for each sample. Taps beyond an end repeat the element there.
    kind: composite
    args: []
    params:
      length: int
      count: int
      step: float
      filter: one_of(linear, cubic)
      align_corners: bool
      dtype: dtype = None
      device: device = None
    requires: &resizes [length >= 1, count >= 1, step >= 0]
    results: [index: int64, weight]
    dtypes: [float32, float64]
    kernel: |
      samples, radius = counted_in_float64(count), tap_radius(filter)
      places = samples * step if align_corners else (samples + 0.5) * step - 0.5
      places = maximum(places, 0.0) if filter == "linear" else places
      taps = floor(places) + (counted_in_float64(2 * radius)[:, None] + 1 - radius)
      astype(clip(taps, 0, length - 1), "int64"), tap_weight(filter, abs(taps - places), 0.75)
    reference: opforge_testing.references.resampling.interpolating_taps
    cases:
      - {length: 5, count: 7, step: 0.75, filter: linear, align_corners: false}
      - {length: 6, count: 3, step: 2.5, filter: linear, align_corners: true}
      - {length: 3, count: 8, step: 0.375, filter: cubic, align_corners: false}

  _antialiasing_taps:
    doc: |
      As _interpolating_taps, with width taps for each sample and a filter that widens with the step.

      Taps beyond an end have no weight, and those of the others add up to 1.
    kind: composite
    args: []
    params:
      length: int
      count: int
      step: float
      filter: one_of(linear, cubic, lanczos)
      width: int
      dtype: dtype = None
      device: device = None
    requires: *resizes
    results: [index: int64, weight]
    dtypes: [float32, float64]
    kernel: |
      stretch, centres = step if step > 1 else 1.0, (counted_in_float64(count) + 0.5) * step
      reach = tap_radius(filter) * stretch
      first = maximum(floor(centres - reach + 0.5), 0.0)
      taps = first + counted_in_float64(width)[:, None]
      weights = tap_weight(filter, abs(taps + 0.5 - centres) / stretch, 0.5) if taps < length else 0.0
      taps = taps if taps + 0.5 <= centres + reach else first  # an idle tap must not bring in a NaN
      total = sum(weights, 0)
      astype(clip(taps, 0, length - 1), "int64"), weights / (1.0 if total == 0 else total)
    reference: opforge_testing.references.resampling.antialiasing_taps
    cases:
      - {length: 9, count: 4, step: 2.25, filter: linear, width: 6}
      - {length: 3, count: 8, step: 0.375, filter: cubic, width: 4}
      - {length: 7, count: 4, step: 1.75, filter: lanczos, width: 8}

  _affine_grid:
    doc: Where each matrix takes the centres of the pixels of an image or a volume, as (x, y) or (x, y, z).
    kind: composite
    args: [theta]
    params:
      size: ints
      align_corners: bool
    dtypes: floats
    kernel: |
      form, rank = shapes.working_dtype(theta.dtype), theta.shape[-1] - 1
      x = broadcast_to(pixel_centres(size[-1], align_corners, form), size)
      y = broadcast_to(pixel_centres(size[-2], align_corners, form)[:, None], size)
      if size[2:] == ():
          points = stack((x, y, ones(size, form)))
      else:
          z = broadcast_to(pixel_centres(size[0], align_corners, form)[:, None, None], size)
          points = stack((x, y, z, ones(size, form)))
      reshape(reshape(points, (rank + 1, -1)).mT @ theta.mT, theta.shape[:-2] + size + (rank,))
    reference: opforge_testing.references.resampling.affine_grid
    cases:
      - {theta: [2, 2, 3], size: [3, 4], align_corners: false}
      - {theta: [1, 3, 4], size: [2, 1, 3], align_corners: true}

  _resampled:
    doc: |
      Images whose elements along the axis are sums of those of x, at a column of the index and with its weights.

      It runs only on the host, as do the next three. On a plug-in, _pick and _blend do their work.
    kind: external
    args: [x, index: int, weight: optional]
    params: {axis: int}
    order: [x, index, axis, weight]
    dtypes: [float32, float64]
    function: opforge_core._externals.windows.resampled
    shape: shapes.with_length(x.shape, axis, index.shape[1])
    backward:
      x: _resampled_back(grad, index, axis, x.shape[axis], weight)
      weight: none
    reference: opforge_testing.references.resampling.resampled
    domain: {index: [0, 3]}
    cases:
      - {x: [1, 2, 4], index: [2, 5], weight: [2, 5], axis: 2}
      - {x: [1, 1, 4, 3], index: [3, 2], weight: [3, 2], axis: 2}
      - {x: [2, 1, 2, 4], index: [1, 3], axis: 3}

  _resampled_back:
    doc: The adjoint of _resampled, for an axis of this length.
    kind: external
    args: [x, index: int, weight: optional]
    params: {axis: int, length: int}
    order: [x, index, axis, length, weight]
    dtypes: [float32, float64]
    function: opforge_core._externals.windows.resampled_back
    shape: shapes.with_length(x.shape, axis, length)
    backward:
      x: _resampled(grad, index, axis, weight)
      weight: none
    reference: opforge_testing.references.resampling.resampled_back
    domain: {index: [0, 3], length: [4, 6]}
    cases:
      - {x: [1, 2, 5], index: [2, 5], weight: [2, 5], axis: 2, length: 4}
      - {x: [2, 1, 3, 2], index: [1, 3], axis: 2, length: 4}

  _sampled:
    doc: |
      Images or volumes with zeros around them, interpolated linearly at positions (x, y) or (x, y, z) in pixels;
      or a derivative of that, of these orders.
    kind: external
    args: [x, positions]
    params: {dx: int, dy: int, dz: int}
    dtypes: [float32, float64]
    function: opforge_core._externals.windows.sampled
    shape: x.shape[:2] + positions.shape[1:-1]
    backward:
      x: _splatted(grad, positions, x.shape[2:], dx, dy, dz)
      positions: along_coordinates(grad, x, positions, dx, dy, dz)
    reference: opforge_testing.references.resampling.sampled
    domain: &near_pixels {positions: [-1.5, 2.5], dx: [0, 2], dy: [0, 2], dz: [0, 2]}
    cases:
      - {x: [2, 2, 2, 3], positions: [2, 1, 3, 2], dx: 0, dy: 0, dz: 0}
      - {x: [1, 1, 2, 2, 2], positions: [1, 2, 1, 2, 3], dx: 0, dy: 1, dz: 0}

  _splatted:
    doc: The adjoint of _sampled, for images of these lengths.
    kind: external
    args: [x, positions]
    params: {lengths: ints, dx: int, dy: int, dz: int}
    dtypes: [float32, float64]
    function: opforge_core._externals.windows.splatted
    shape: x.shape[:2] + lengths
    backward:
      x: _sampled(grad, positions, dx, dy, dz)
      positions: along_coordinates(x, grad, positions, dx, dy, dz)
    reference: opforge_testing.references.resampling.splatted
    domain: *near_pixels
    cases:
      - {x: [2, 2, 1, 3], positions: [2, 1, 3, 2], dx: 0, dy: 0, dz: 0, lengths: [2, 3]}
      - {x: [1, 1, 2, 1, 2], positions: [1, 2, 1, 2, 3], lengths: [2, 2, 2], dx: 0, dy: 1, dz: 0}

  _pick:
    doc: The elements at the indices, and 0 for each negative one.
    signature: (n),(m)->(m)
    args: [x, index: int]
    dtypes: floats
    complex: true
    op_by_op: complex
    kernel: picked(x, index)
    backward: auto
    reference: opforge_testing.references.resampling.pick

  _blend:
    doc: Weighted sums of two elements each, which are found as by _pick.
    signature: (n),(2,m),(2,m)->(m)
    args: [x, index: int, weight: real]
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: picked(x, index[0]) * weight[0] + picked(x, index[1]) * weight[1]
    backward:
      x: auto
      weight: grad * conjugated(picked(x, index))
    reference: opforge_testing.references.resampling.blend

  _pixel_position:
    doc: |
      Where a coordinate from -1 to 1 lies among this many pixels, whose centres are 0, 1 and so on.
      The ends are the outer pixels' centres if it aligns corners, and else their edges. What is
      beyond them may be reflected there, and then be confined to the centres.
    args: [x, length]
    params:
      align_corners: bool
      reflects: bool
      confines: bool
    dtypes: [float32, float64]
    kernel: |
      span, start = (length - 1, 0.0) if align_corners else (length, -0.5)
      offset = (x + 1) * (0.5 * span)
      if prim.rarely(reflects and not abs(offset) < 2 * span):
          offset = abs(offset) % (2 * span)
      if reflects and not 0 <= offset <= span:
          offset = 2 * span - abs(offset) if abs(offset) > span else abs(offset)
      position = offset + start if span != 0 or x != x else 0
      0 if confines and position <= 0 else length - 1 if confines and position >= length - 1 else position
    backward: {x: auto, length: none}
    reference: opforge_testing.references.resampling.pixel_position
    domain: {x: [-4, 4], length: [2, 9]}
    examples:
      - {x: [-1, 0.5, 1.5, -4], length: 4, align_corners: false, reflects: true, confines: true, result: [0, 2.5, 2.5, 1.5], gradient: {x: [0, 2, -2, 2]}}
      - {x: [inf, 3, nan], length: 1, align_corners: true, reflects: true, confines: true, result: [0, 0, nan]}

  _pixel_index:
    doc: |
      The flat index of the pixel nearest to a position in the line with this index, whose length is
      given; or -1 if there is no such pixel or line. A tie goes to the even one.
    args: [position, line: int]
    params:
      length: int
    dtypes: [float32, float64]
    result: int64
    kernel: |
      index = astype(round(position), "int64")
      exists = line >= 0 and -0.5 <= position < length and index < length
      line * length + index if exists else -1
    reference: opforge_testing.references.resampling.pixel_index
    domain: {position: [-2, 9], line: [-1, 50], length: [1, 9]}
    examples:
      - {position: [0.5, 1.5, -0.5, 3.5, nan, inf, -1e30], line: 2, length: 4, result: [8, 10, 8, -1, -1, -1, -1]}

  _pixel_share:
    doc: The linear weight of the pixel after a position, or else of the one at or before it.
    args: [position, is_after: bool]
    dtypes: [float32, float64]
    kernel: |
      0 if isinf(position) else position - floor(position) if is_after else floor(position) + 1 - position
    backward:
      position: 0 if isinf(position) else grad if is_after else -grad
    reference: opforge_testing.references.resampling.pixel_share
    domain: {position: [-9, 9]}
    examples:
      - {position: [2, 2, inf], is_after: [true, false, true], result: [0, 1, 0], gradient: {position: [1, -1, 0]}}
