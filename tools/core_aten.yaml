# PyTorch's Core ATen set, in opforge. tools/core_aten.py prints it as generated/core-aten.md, and
# tests/aten/ runs each expression against PyTorch.
#
# A key is an operator, or one overload of it. An expression uses the argument names of its schema.
# `no_meaning` gives the reason that there is none.

_adaptive_avg_pool2d: F.adaptive_avg_pool2d(self, output_size)
_adaptive_avg_pool2d_backward: 'vjp(lambda x: F.adaptive_avg_pool2d(x, grad_output.shape[-2:]), self, grad_output)[1]'
_adaptive_avg_pool3d: F.adaptive_avg_pool3d(self, output_size)
_cdist_forward: cdist(x1, x2, p)
_embedding_bag:
  is: >-
    F.embedding_bag(indices, weight, offsets, scale_grad_by_freq=scale_grad_by_freq, mode=("sum", "mean", "max")[mode],
    per_sample_weights=per_sample_weights, include_last_offset=include_last_offset,
    padding_idx=None if padding_idx < 0 else padding_idx)
  note: &saved The other results are what PyTorch saves for backward.
_fft_c2r: fft.irfftn(self, (*(self.shape[d] for d in dim[:-1]), last_dim_size), dim, ("forward", "ortho", "backward")[normalization])
_fft_r2c: (fft.rfftn if onesided else fft.fftn)(self, None, dim, ("backward", "ortho", "forward")[normalization])
_local_scalar_dense: self.item()
_log_softmax: log_softmax(self.float() if half_to_float else self, dim)
_native_batch_norm_legit.default:
  is: F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
  note: *saved
_native_batch_norm_legit.no_stats:
  is: F.batch_norm(input, None, None, weight, bias, training, momentum, eps)
  note: *saved
_native_batch_norm_legit_no_training:
  is: F.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
  note: *saved
_pdist_forward: pdist(self, p)
_softmax: softmax(self.float() if half_to_float else self, dim)
_to_copy: astype(self, self.dtype if dtype is None else dtype, device=device)
abs: abs(self)
acos: acos(self)
acosh: acosh(self)
adaptive_avg_pool1d: F.adaptive_avg_pool1d(self, output_size)
add: self.add(other, alpha=alpha)
addmm: alpha * matmul(mat1, mat2) + (beta * self if beta else 0)
alias: self[...]
amax: max(self, dim or None, keepdim)
amin: min(self, dim or None, keepdim)
any.default: any(self)
any.dim: any(self, dim, keepdim)
any.dims: any(self, dim, keepdim)
arange: arange(start, end, step, dtype, device)
argmax: argmax(self, dim, keepdim)
argmin: argmin(self, dim, keepdim)
as_strided:
  is: as_strided(self, size, stride, storage_offset or 0)
  note: A copy. The strides count the tensor's own elements in C order, since its storage is private.
asin: asin(self)
asinh: asinh(self)
atan: atan(self)
atan2.default: atan2(self, other)
atan2.out: atan2(self, other, out=out)
atanh: atanh(self)
avg_pool1d: F.avg_pool1d(self, kernel_size, stride or None, padding, ceil_mode, count_include_pad)
avg_pool2d: F.avg_pool2d(self, kernel_size, stride or None, padding, ceil_mode, count_include_pad, divisor_override)
avg_pool2d_backward: >-
  vjp(lambda x: F.avg_pool2d(x, kernel_size, stride or None, padding, ceil_mode, count_include_pad, divisor_override),
  self, grad_output)[1]
avg_pool3d: F.avg_pool3d(self, kernel_size, stride or None, padding, ceil_mode, count_include_pad, divisor_override)
bitwise_and: bitwise_and(self, other)
bitwise_not: bitwise_invert(self)
bitwise_or: bitwise_or(self, other)
bitwise_xor: bitwise_xor(self, other)
bmm: matmul(self, mat2)
cat: concat(tensors, dim)
ceil: ceil(self)
clamp: clip(self, min, max)
clone: self.clone()
col2im: F.fold(self, output_size, kernel_size, dilation, padding, stride)
constant_pad_nd: F.pad(self, pad, "constant", value)
convolution: >-
  transposed_convolution(input, weight, bias, stride, padding, output_padding, dilation, groups) if transposed
  else convolution(input, weight, bias, stride, padding, dilation, groups)
convolution_backward:
  is: >-
    vjp(lambda *x: transposed_convolution(*x, stride, padding, output_padding, dilation, groups) if transposed
    else convolution(*x, stride, padding, dilation, groups), (input, weight, zeros(bias_sizes, input.dtype)), grad_output)[1]
  note: Autograd finds only the gradients that are needed, which is what `output_mask` is for.
copy: self.clone().copy_(src)
cos: cos(self)
cosh: cosh(self)
cumsum: cumulative_sum(self, dim, dtype)
diagonal: linalg.diagonal(moveaxis(self, (dim1, dim2), (-2, -1)), offset)
div.Tensor: divide(self, other)
div.Scalar: divide(self, other)
div.Tensor_mode: &rounded >-
  divide(self, other) if rounding_mode is None else floor_divide(self, other) if rounding_mode == "floor"
  else trunc(self / other) if self.dtype.kind == "f" else (self - fmod(self, other)) // other
div.Scalar_mode: *rounded
elu: scale * where(self > 0, self, F.elu(self * input_scale, alpha))
embedding: F.embedding(indices, weight, None if padding_idx < 0 else padding_idx, scale_grad_by_freq=scale_grad_by_freq)
embedding_dense_backward: >-
  vjp(lambda w: F.embedding(indices, w, None if padding_idx < 0 else padding_idx, scale_grad_by_freq=scale_grad_by_freq),
  zeros((num_weights, grad_output.shape[-1]), grad_output.dtype), grad_output)[1]
empty: empty(size, dtype, device)
empty_strided:
  is: empty(size, dtype, device)
  note: A new tensor lies in C order. Every op takes any strides, and `permute_dims` gives another order.
eq: equal(self, other)
erf: erf(self)
exp: exp(self)
expand: self.expand(size)
expm1: expm1(self)
fill: full_like(self, value)
flip: flip(self, dims)
floor: floor(self)
fmod: fmod(self, other)
full: full(size, fill_value, dtype, device)
full_like: full_like(self, fill_value, dtype, device)
gather: take_along_axis(self[tuple(slice(None if a == dim % self.ndim else n) for a, n in enumerate(index.shape))], index, dim)
ge: greater_equal(self, other)
gelu: F.gelu(self, approximate)
grid_sampler_2d:
  is: >-
    F.grid_sample(input, grid, ("bilinear", "nearest", "bicubic")[interpolation_mode],
    ("zeros", "border", "reflection")[padding_mode], align_corners)
  note: Bicubic sampling raises a `NotImplementedError`.
gt: greater(self, other)
hardtanh: F.hardtanh(self, min_val, max_val)
index: self[tuple(slice(None) if i is None else i for i in indices)]
index_put: index_put(self, tuple(slice(None) if i is None else i for i in indices), values, accumulate)
index_select: take(self, index, dim)
isinf: isinf(self)
isnan: isnan(self)
le: less_equal(self, other)
leaky_relu: F.leaky_relu(self, negative_slope)
log: log(self)
log10: log10(self)
log1p: log1p(self)
log2: log2(self)
logical_and: logical_and(self.bool(), other.bool())
logical_not: logical_not(self.bool())
logical_or: logical_or(self.bool(), other.bool())
logical_xor: logical_xor(self.bool(), other.bool())
lt: less(self, other)
masked_scatter: masked_scatter(self, mask, source)
max:
  is: max(self, dim, keepdim), argmax(self, dim, keepdim)
  note: &ties Equal values share the gradient.
max_pool2d_with_indices: F.max_pool2d(self, kernel_size, stride or None, padding, dilation, ceil_mode, return_indices=True)
max_pool2d_with_indices_backward: >-
  vjp(lambda x: F.max_pool2d(x, kernel_size, stride or None, padding, dilation, ceil_mode), self, grad_output)[1]
max_pool3d_with_indices: F.max_pool3d(self, kernel_size, stride or None, padding, dilation, ceil_mode, return_indices=True)
maximum: maximum(self, other)
mean.default: mean(self if dtype is None else self.to(dtype))
mean.dim: mean(self if dtype is None else self.to(dtype), dim or None, keepdim)
min:
  is: min(self, dim, keepdim), argmin(self, dim, keepdim)
  note: *ties
minimum: minimum(self, other)
mm: matmul(self, mat2)
mul: multiply(self, other)
native_dropout:
  is: F.dropout(input, p, train is not False)
  note: There is no mask, since backward draws it again. The random numbers are opforge's own.
native_group_norm:
  is: F.group_norm(input, group, weight, bias, eps)
  note: *saved
native_group_norm_backward:
  is: 'vjp(lambda x, w, b: F.group_norm(x, group, w, b, eps), (input, weight, zeros_like(weight)), grad_out)[1]'
  note: &eps '`eps` is that of the forward call, in place of `mean` and `rstd`.'
native_layer_norm:
  is: F.layer_norm(input, normalized_shape, weight, bias, eps)
  note: *saved
native_layer_norm_backward:
  is: 'vjp(lambda x, w, b: F.layer_norm(x, normalized_shape, w, b, eps), (input, weight, bias), grad_out)[1]'
  note: *eps
ne: not_equal(self, other)
neg: negative(self)
nonzero: stack(nonzero(self), 1)
permute: permute_dims(self, dims)
pow: pow(self, exponent)
prod.default: prod(self, dtype=dtype)
prod.dim_int: prod(self, dim, dtype, keepdim)
rand:
  is: rand(size, dtype=dtype, device=device)
  note: &own The random numbers are opforge's own.
randn:
  is: randn(size, dtype=dtype, device=device)
  note: *own
randperm:
  is: randperm(n, dtype=dtype, device=device)
  note: *own
reciprocal: reciprocal(self)
reflection_pad1d: F.pad(self, padding, "reflect")
reflection_pad2d: F.pad(self, padding, "reflect")
reflection_pad3d: F.pad(self, padding, "reflect")
relu: relu(self)
remainder: remainder(self, other)
repeat: tile(self, repeats)
replication_pad2d: F.pad(self, padding, "replicate")
replication_pad3d: F.pad(self, padding, "replicate")
resize_:
  no_meaning: A tensor keeps its shape and its storage, so that its views stay valid. Use `reshape`, or make a new one.
round: round(self)
rsqrt: rsqrt(self)
scalar_tensor: full((), s, dtype, device)
scatter.src: scatter(self, dim, index, src)
scatter.value: scatter(self, dim, index, value)
scatter_add: scatter_add(self, dim, index, src)
scatter_reduce: scatter_reduce(self, dim, index, src, reduce, include_self=include_self)
select: moveaxis(self, dim, 0)[index]
select_scatter: select_scatter(self, src, dim, index)
sigmoid: sigmoid(self)
sign:
  is: sign(self)
  note: The sign of NaN is NaN, where PyTorch gives 0.
sin: sin(self)
sinh: sinh(self)
slice: self[(slice(None),) * (dim % self.ndim) + (slice(start, end, step),)]
slice_scatter: slice_scatter(self, src, dim, start, end, step)
sort: sort(self, dim, descending), argsort(self, dim, descending)
split_with_sizes: split(self, split_sizes, dim)
sqrt: sqrt(self)
squeeze.dim: squeeze(self, dim) if self.shape[dim] == 1 else self
squeeze.dims: squeeze(self, tuple(d for d in dim if self.shape[d] == 1))
sub: self.sub(other, alpha=alpha)
sum: sum(self, dim or None, dtype, keepdim)
sym_is_contiguous: self.contiguous() is self
sym_numel: self.size
sym_size: self.shape[dim]
sym_storage_offset:
  no_meaning: A tensor's storage is private, so no op reads an element by its place there.
sym_stride: self.strides[dim] // self.dtype.itemsize
tan: tan(self)
tanh: tanh(self)
topk: topk(self, k, dim, largest, sorted)
trunc: trunc(self)
unsqueeze: expand_dims(self, dim)
upsample_bilinear2d: F.interpolate(input, output_size, scale_factors, "bilinear", align_corners)
upsample_nearest2d: F.interpolate(input, output_size, scale_factors, "nearest")
var.correction: var(self, dim or None, 1 if correction is None else correction, keepdim)
var.dim: var(self, dim or None, int(unbiased), keepdim)
view: reshape(self, size, copy=False)
where: where(condition, self, other)
