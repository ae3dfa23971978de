# A convolution, its adjoint for the input and its adjoint for the weight. Each one's gradients are the other two.
helpers:
  shape_if_given(x): None if x is None else x.shape
  # The gradient of a number for each channel.
  channel_sums(grad, weight): sum(grad, shapes.moved_last(grad.ndim, (grad.ndim - weight.ndim + 1,))[:-1])

  # On a plug-in each is a product of matrices, one for each group. shapes.patch_layout gives a frame, a
  # window, and the forms of the patches and of the outputs.
  in_working_dtype(x): astype(x, shapes.working_dtype(x.dtype), copy=False)
  grouped_matrices(x, form): |
    split, order, _, matrices = form
    reshape(permute_dims(reshape(x, split), order), matrices)
  ungrouped_matrices(matrices, form, shape): |
    _, order, ordered, _ = form
    reshape(permute_dims(reshape(matrices, ordered), shapes.inverse(order)), shape)
  filter_matrices(weight, patch_form): |
    groups, taps, _ = patch_form[-1]
    reshape(in_working_dtype(weight), (groups, weight.shape[0] // groups, taps))
  patch_matrices(x, frame, window, patch_form, stride, dilation): |
    padded, in_padded, in_x = frame
    lengths, axes, _ = window
    windows = sliding_window_view(_embed(in_working_dtype(x)[in_x], padded, in_padded), lengths, axes, stride, dilation)
    grouped_matrices(windows, patch_form)
  plus_channel_bias(y, bias, weight): y if bias is None else y + reshape(bias, bias.shape + (1,) * (weight.ndim - 2))

ops:
  convolution:
    doc: |
      Each window of x times each filter of the weight, summed; plus bias.

      x is (batch, channels, *lengths), where the batch may be left out. weight is (output channels,
      channels / groups, *kernel), and is neither flipped nor conjugated. stride, padding and dilation
      are one int, or one for each axis. padding adds zeros; it may also be "same" or "valid", or
      have a pair (before, after) for an axis, in which a negative number crops.
    kind: external
    args: [x, weight, bias: optional]
    params:
      stride: ints = 1
      padding: value = 0
      dilation: ints = 1
      groups: int = 1
    dtypes: floats
    complex: true
    function: opforge_core._externals.convolutions.convolution
    shape: shapes.convolved(x.shape, weight.shape, shape_if_given(bias), stride, padding, dilation, groups)
    portable: |
      shape = shapes.convolved(x.shape, weight.shape, None, stride, padding, dilation, groups)
      frame, window, patch_form, output_form = shapes.patch_layout(x.shape, shape, weight.shape, stride, padding, dilation, groups)
      product = filter_matrices(weight, patch_form) @ patch_matrices(x, frame, window, patch_form, stride, dilation)
      plus_channel_bias(ungrouped_matrices(product, output_form, shape), bias, weight)
    backward:
      x: |
        ends = shapes.exact_padding(x.shape, grad.shape, weight.shape, stride, padding, dilation)
        transposed_convolution(grad, conjugated(weight), None, stride, ends, 0, dilation, groups)
      weight: _convolution_weight_gradient(conjugated(x), grad, weight.shape, stride, padding, dilation, groups)
      bias: channel_sums(grad, weight)
    reference: opforge_testing.references.convolutions.convolution
    cases:
      - {x: [2, 2, 4], weight: [2, 2, 2], bias: [2], stride: 2, padding: 1}
      - {x: [1, 2, 3, 2], weight: [4, 1, 2, 1], stride: [2, 1], padding: [1, 0], dilation: [2, 1], groups: 2}
      - {x: [1, 2, 1, 3], weight: [1, 1, 2, 1, 2], bias: [1], padding: same}
      - {x: [1, 1, 6], weight: [2, 1, 2], stride: 3, padding: [[-1, 2]]}
      - {x: [0, 1, 3], weight: [2, 1, 2], bias: [2]}

  transposed_convolution:
    doc: |
      The transpose of convolution: each element of x adds its multiple of the filters to a window
      of the result; plus bias.

      weight is (channels, output channels / groups, *kernel). padding is cut off the result, and
      output_padding lengthens its far ends, since with a stride several lengths give the same windows.
    kind: external
    args: [x, weight, bias: optional]
    params:
      stride: ints = 1
      padding: value = 0
      output_padding: ints = 0
      dilation: ints = 1
      groups: int = 1
    dtypes: floats
    complex: true
    function: opforge_core._externals.convolutions.transposed_convolution
    shape: |
      shapes.convolved_back(x.shape, weight.shape, shape_if_given(bias), stride, padding, output_padding, dilation, groups)
    portable: |
      shape = shapes.convolved_back(x.shape, weight.shape, None, stride, padding, output_padding, dilation, groups)
      frame, window, patch_form, output_form = shapes.patch_layout(shape, x.shape, weight.shape, stride, padding, dilation, groups)
      padded_shape, in_padded, in_result = frame
      lengths, axes, windows_shape = window
      patches = filter_matrices(weight, patch_form).mT @ grouped_matrices(in_working_dtype(x), output_form)
      windows = ungrouped_matrices(patches, patch_form, windows_shape)
      padded = _overlap_add(windows, padded_shape, lengths, axes, stride, dilation)
      plus_channel_bias(_embed(padded[in_padded], shape, in_result), bias, weight)
    backward:
      x: |
        ends = shapes.exact_padding(grad.shape, x.shape, weight.shape, stride, padding, dilation)
        convolution(grad, conjugated(weight), None, stride, ends, dilation, groups)
      weight: |
        ends = shapes.exact_padding(grad.shape, x.shape, weight.shape, stride, padding, dilation)
        _convolution_weight_gradient(grad, conjugated(x), weight.shape, stride, ends, dilation, groups)
      bias: channel_sums(grad, weight)
    reference: opforge_testing.references.convolutions.transposed_convolution
    cases:
      - {x: [2, 2, 2], weight: [2, 2, 3], bias: [2], stride: 2, padding: 1, output_padding: 1}
      - {x: [1, 4, 2, 2], weight: [4, 1, 2, 1], padding: [1, 0], output_padding: [1, 0], dilation: [2, 1], groups: 2}
      - {x: [1, 2, 1, 2], weight: [1, 1, 2, 1, 2], bias: [1], stride: [1, 1, 3]}
      - {x: [1, 1, 1], weight: [1, 2, 4], padding: [[-1, 1]]}
      - {x: [0, 1, 3], weight: [1, 2, 2], bias: [2]}

  _convolution_weight_gradient:
    doc: The sum of the windows of x, each times its element of y, as a convolution's weight of this shape.
    kind: external
    args: [x, y]
    params:
      shape: ints
      stride: ints = 1
      padding: value = 0
      dilation: ints = 1
      groups: int = 1
    dtypes: floats
    complex: true
    function: opforge_core._externals.convolutions.weight_gradient
    shape: shape
    portable: |
      frame, window, patch_form, output_form = shapes.patch_layout(x.shape, y.shape, shape, stride, padding, dilation, groups)
      reshape(grouped_matrices(in_working_dtype(y), output_form) @ patch_matrices(x, frame, window, patch_form, stride, dilation).mT, shape)
    backward:
      x: |
        ends = shapes.exact_padding(x.shape, y.shape, shape, stride, padding, dilation)
        transposed_convolution(conjugated(y), grad, None, stride, ends, 0, dilation, groups)
      y: convolution(conjugated(x), grad, None, stride, padding, dilation, groups)
    reference: opforge_testing.references.convolutions.weight_gradient
    cases:
      - {x: [2, 2, 4], y: [2, 2, 3], shape: [2, 2, 2], stride: 2, padding: 1}
      - {x: [2, 3, 2], y: [4, 1, 2], shape: [4, 1, 2, 1], dilation: [2, 1], groups: 2}
