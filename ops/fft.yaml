# The namespace `fft`.
helpers:
  # A transform's adjoint is the transform in the other direction, with this norm.
  adjoint_norm(norm): ("forward" if norm == "backward" else "backward" if norm == "forward" else norm)
  fft_axes(x, s, axes): shapes.transform_axes(x.ndim, s, axes)
  fft_lengths(x, s, axes, is_half): shapes.transform_lengths(x.shape, s, fft_axes(x, s, axes), is_half)
  # Half a spectrum, with a factor on each frequency that stands for its mirror image too.
  mirrored_times(factor, half, axis, length): |
    is_mirrored = 0 < 2 * positions(half.shape, axis) < length
    half * astype(factor if is_mirrored else 1.0, real(half).dtype)

ops:
  fftn:
    doc: |
      The discrete Fourier transform over the axes, by default all.

      s gives their lengths, to which x is cut or padded with zeros. norm says which direction is
      divided by the number of points; "ortho" divides both by its square root.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.fftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), False)
    backward:
      x: resized(ifftn(grad, None, fft_axes(x, s, axes), adjoint_norm(norm)), x.shape)
    reference: opforge_testing.references.transforms.fftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  ifftn:
    doc: The inverse of fftn.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.ifftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), False)
    backward:
      x: resized(fftn(grad, None, fft_axes(x, s, axes), adjoint_norm(norm)), x.shape)
    reference: opforge_testing.references.transforms.ifftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  rfftn:
    doc: fftn of real x, with only the frequencies from 0 up on the last of the axes.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.rfftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), True)
    backward:
      x: |
        along, lengths = fft_axes(x, s, axes), fft_lengths(x, s, axes, False)
        halved = mirrored_times(0.5, grad, along[-1], lengths[-1])
        resized(irfftn(halved, lengths, along, adjoint_norm(norm)), x.shape)
    reference: opforge_testing.references.transforms.rfftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  irfftn:
    doc: The inverse of rfftn. s is the result's; by default its last length is even.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.transforms.irfftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, True), fft_axes(x, s, axes), False)
    backward:
      x: |
        along = fft_axes(x, s, axes)
        half = rfftn(grad, None, along, adjoint_norm(norm))
        resized(mirrored_times(2.0, half, along[-1], grad.shape[along[-1]]), x.shape)
    reference: opforge_testing.references.transforms.irfftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  fft:
    doc: The discrete Fourier transform along the axis, which is first cut or padded to n points.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: fftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.fft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  ifft:
    doc: The inverse of fft.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: ifftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.ifft
    examples:
      - {x: [3e38, 3e38], result: [3e38, 0], in: float32}
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  rfft:
    doc: fft of real x, with only the n // 2 + 1 frequencies from 0 up.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    kernel: rfftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.rfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  irfft:
    doc: The inverse of rfft. n is the result's length, by default even.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: irfftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.irfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  hfft:
    doc: fft of the Hermitian signal whose first half is x. n is the result's length, by default even.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: irfftn(conj(x), shapes.points(n), axis, adjoint_norm(norm))
    reference: opforge_testing.references.transforms.hfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  ihfft:
    doc: The inverse of hfft.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    kernel: conj(rfftn(x, shapes.points(n), axis, adjoint_norm(norm)))
    reference: opforge_testing.references.transforms.ihfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  _frequency:
    doc: A place among n, over the span. Those of the second half count back from the end.
    args: [place: int, span]
    params:
      n: int
    dtypes: [float64]
    promote: int_to_float
    kernel: (place if place < n - n // 2 else place - n) / span
    backward: none
    reference: opforge_testing.references.scalars.frequency

  fftfreq:
    doc: The frequencies of fft's n results, for samples d apart.
    namespace: fft
    kind: composite
    args: []
    params:
      n: int
      d: float = 1.0
      dtype: dtype = None
      device: device = None
    dtypes: floats
    out: true
    kernel: _frequency(arange(shapes.points(n)[0]), n * d, n)
    reference: opforge_testing.references.transforms.fftfreq
    cases:
      - {n: 4}
      - {n: 5, d: 0.3}

  rfftfreq:
    doc: The frequencies of rfft's results, for n samples d apart.
    namespace: fft
    kind: composite
    args: []
    params:
      n: int
      d: float = 1.0
      dtype: dtype = None
      device: device = None
    dtypes: floats
    out: true
    kernel: arange(shapes.points(n)[0] // 2 + 1) / (n * d)
    reference: opforge_testing.references.transforms.rfftfreq
    cases:
      - {n: 4}
      - {n: 5, d: 0.3}

  fftshift:
    doc: x rolled along the axes, so that frequency 0 is in the middle.
    namespace: fft
    kind: composite
    args: [x]
    params:
      axes: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.halves(x.shape, axes)
      roll(x, plan[0], plan[1])
    reference: numpy.fft.fftshift
    ulp: 0
    cases:
      - {x: [3, 4]}
      - {x: [2, 5], axes: -1}

  ifftshift:
    doc: The inverse of fftshift.
    namespace: fft
    kind: composite
    args: [x]
    params:
      axes: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.halves(x.shape, axes)
      roll(x, shapes.negated(plan[0]), plan[1])
    reference: numpy.fft.ifftshift
    ulp: 0
    cases:
      - {x: [3, 4]}
      - {x: [2, 5], axes: -1}
