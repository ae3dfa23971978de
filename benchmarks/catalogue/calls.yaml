# Calls of the ops that aren't plainly elementwise. operands.py has what the names stand for, and
# F is nn.functional. A call with AXIS is made along axis 0 and along axis 1.
#
#   NumPy, PyTorch  The peer's spelling, if it differs; empty if the peer lacks the op
#   sizes           In place of tiny, large and N x 3
#   awkward         Also on each kind of awkward data
#   repeatable      False if the result is random, or the libraries may order or sign it differently
#   op              The op that it times, if that isn't the first function called
#
# A family's `each` gives those keys to all its calls.

Reductions and softmax:
  each: {awkward: true}
  calls:
    sum(x): {sizes: &with_2048 [tiny, large, N x 3, 2048 x 2048]}
    sum(x, axis=AXIS): {sizes: *with_2048}
    sum(x.T, axis=AXIS): {awkward: false}
    sum(x[:, ::2], axis=AXIS): {awkward: false}
    sum(x64, axis=AXIS): {awkward: false}
    sum(z, axis=AXIS): {awkward: false}
    sum(integers, axis=AXIS): {awkward: false}
    sum(mask): {awkward: false}
    nansum(x, axis=AXIS):
    prod(near_one, axis=AXIS): {awkward: false}
    prod(x, axis=1): {sizes: []}
    max(x):
    max(x, axis=AXIS): {PyTorch: "amax(x, AXIS)", sizes: *with_2048}
    min(x, axis=AXIS): {PyTorch: "amin(x, AXIS)"}
    argmax(x):
    argmax(x, axis=AXIS): {sizes: *with_2048}
    argmin(x, axis=AXIS):
    all(mask, axis=AXIS): {awkward: false}
    any(mask, axis=AXIS): {awkward: false}
    any(x > 100): {awkward: false}
    count_nonzero(x):
    count_nonzero(x, axis=AXIS):
    mean(x):
    mean(x, axis=AXIS):
    mean(image, axis=(0, 2, 3)): {awkward: false}
    var(x, axis=AXIS): {PyTorch: "var(x, AXIS, correction=0)", sizes: *with_2048}
    var(x.T): {PyTorch: "var(x.T, correction=0)", awkward: false}
    var(image, axis=(0, 2, 3)): {PyTorch: "var(image, (0, 2, 3), correction=0)", awkward: false}
    std(x): {PyTorch: "std(x, correction=0)"}
    logsumexp(x, axis=AXIS): {sizes: *with_2048}
    softmax(x, axis=AXIS): {sizes: *with_2048}
    log_softmax(x, axis=AXIS):
    linalg.vector_norm(x):
    linalg.vector_norm(x, axis=AXIS):
    linalg.vector_norm(x, axis=1, ord=1): {awkward: false}
    linalg.matrix_norm(a): {awkward: false}
    vecdot(x, y, axis=AXIS): {PyTorch: "linalg.vecdot(x, y, dim=AXIS)"}

Scans:
  each: {awkward: true}
  calls:
    cumulative_sum(v): {PyTorch: "cumsum(v, 0)"}
    cumulative_sum(x, axis=AXIS): {PyTorch: "cumsum(x, AXIS)"}
    cumulative_sum(integers, axis=AXIS): {PyTorch: "cumsum(integers, AXIS)", awkward: false}
    cumulative_prod(near_one, axis=AXIS): {PyTorch: "cumprod(near_one, AXIS)", awkward: false}
    cumulative_prod(x, axis=1): {PyTorch: "cumprod(x, 1)", sizes: []}
    cummax(x, axis=AXIS):
    cummin(x, axis=AXIS): {awkward: false}
    logcumsumexp(x, axis=AXIS):

Sorting and searching:
  each: {awkward: true}
  calls:
    sort(v): {PyTorch: "sort(v, stable=True).values"}
    sort(x, axis=AXIS): {PyTorch: "sort(x, dim=AXIS, stable=True).values", awkward: false}
    sort(one_zero): {PyTorch: "sort(one_zero, stable=True).values", awkward: false}
    sort(integers): {PyTorch: "sort(integers).values", awkward: false}
    argsort(x): {NumPy: "argsort(x, stable=True)", PyTorch: "argsort(x, stable=True)"}
    topk(x, 2, axis=AXIS): {PyTorch: "topk(x, 2, AXIS)"}
    topk(v, 5):
    median(x, axis=AXIS): {PyTorch: "quantile(x, 0.5, AXIS)"}
    median(v, method="lower"): {NumPy: "quantile(v, 0.5, method='lower')", PyTorch: median(v)}
    searchsorted(ascending, v):
    nonzero(mask): {PyTorch: "nonzero(mask, as_tuple=True)", awkward: false}
    isin(integers, rows): {awkward: false}
    isin(v, column):
    unique_values(v): {NumPy: unique(v), PyTorch: unique(v.detach())}
    unique_values(integers): {NumPy: unique(integers), PyTorch: unique(integers), awkward: false}
    unique_counts(integers): {PyTorch: "unique(integers, return_counts=True)", awkward: false}
    unique_inverse(integers): {PyTorch: "unique(integers, return_inverse=True)", awkward: false}
    unique_all(integers): {awkward: false}

Indexing and scattering:
  calls:
    x[rows]: {op: take}
    x[mask]: {op: take}
    x[rows, labels]: {op: take}
    x[:, 1:]: {op: reshape}
    take(x, rows, axis=0): {PyTorch: "index_select(x, 0, rows)"}
    take(v, rows):
    take_along_axis(x, places, axis=1): {PyTorch: "gather(x, 1, places)"}
    scatter(x, 1, orders, y):
    scatter_add(x, 1, places, y):
    scatter_reduce(x, 1, places, y, "mean"):
    scatter_reduce(x, 1, places, y, "amax"):
    scatter_reduce(x, 1, places, y, "prod"):
    masked_scatter(x, mask, v):
    index_put(x, (shuffled,), y):
    index_put(x, (rows,), y, accumulate=True):
    slice_scatter(x, y[1:], 0, 1):
    select_scatter(x, column, 1, 0):
    embedding_bag(x, bags): {PyTorch: "F.embedding_bag(bags, x)"}
    F.embedding(rows, x):
    F.embedding(rows, table): {sizes: [large]}
    F.one_hot(labels, C):

Copies and creation:
  calls:
    astype(x, float64): {NumPy: x.astype(float64), PyTorch: x.to(float64)}
    astype(x, float16): {NumPy: x.astype(float16), PyTorch: x.to(float16)}
    astype(x, bfloat16): {NumPy: "", PyTorch: x.to(bfloat16)}
    astype(x, int32): {NumPy: x.astype(int32), PyTorch: x.to(int32)}
    astype(mask, float32): {NumPy: mask.astype(float32), PyTorch: mask.to(float32)}
    astype(integers, float32): {NumPy: integers.astype(float32), PyTorch: integers.to(float32)}
    zeros((R, C), dtype=float32):
    ones((R, C), dtype=float32):
    empty((R, C), dtype=float32): {repeatable: false}
    full((R, C), 0.5, dtype=float32):
    zeros_like(x):
    ones_like(x):
    empty_like(x): {repeatable: false}
    full_like(x, 0.5):
    arange(N):
    linspace(0, 1, N, dtype=float32):
    eye(R, C, dtype=float32):
    fft.fftfreq(N):
    fft.rfftfreq(N):
    clip(x, -0.5, 0.5): {awkward: true}
    clip(x, y):
    x ** 2: {op: pow}
    z ** 2: {op: pow}
    allclose(x, x): {PyTorch: "allclose(x, x)"}
    tril(x):
    triu(x):
    concat([x, y], axis=AXIS):
    stack([x, y], axis=AXIS):
    stack([v, w, v], axis=1):
    repeat(x, 2, axis=AXIS): {PyTorch: "repeat_interleave(x, 2, AXIS)"}
    repeat(x, counts, axis=0): {PyTorch: "repeat_interleave(x, counts, 0)"}
    tile(x, (2, 2)):
    roll(x, 1, AXIS):
    roll(x, (1, 1), (0, 1)):
    fft.fftshift(x):
    fft.ifftshift(x):
    diff(x, axis=AXIS):
    pad(x, 1): {PyTorch: "F.pad(x, (1, 1, 1, 1))"}
    pad(x, 1, "reflect"): {PyTorch: "F.pad(x[None], (1, 1, 1, 1), 'reflect')[0]"}
    as_strided(v, (R - 1, C), (C, 1)): {PyTorch: "as_strided(v, (R - 1, C), (C, 1)).clone()"}
    reshape(x.T, (-1,)):
    linalg.outer(column, row): {PyTorch: "outer(column, row)"}
    dropout(x, 0.1): {PyTorch: "F.dropout(x, 0.1)", repeatable: false}
    rand((R, C), dtype=float32): {NumPy: "", repeatable: false}
    randn((R, C), dtype=float32): {NumPy: "", repeatable: false}

Many pieces:
  each: {sizes: [200 pieces]}
  calls:
    stack([2 * piece for piece in x]):
    stack([2 * piece for piece in unstack(x)]): {PyTorch: "stack([2 * piece for piece in unbind(x)])"}
    stack([2 * x[index] for index in range(R)]):
    concat([2 * x[index:index + 1] for index in range(R)]):
    stack([take(x, rows[index:index + 1], axis=0) for index in range(R)]):
      PyTorch: stack([index_select(x, 0, rows[index:index + 1]) for index in range(R)])
    write_rows(zeros_like(x), x): {op: zeros_like}

Views:
  each: {sizes: [tiny, large]}
  calls:
    reshape(x, (-1,)):
    permute_dims(x, (1, 0)): {PyTorch: "permute(x, (1, 0))"}
    matrix_transpose(x): {PyTorch: "transpose(x, -1, -2)"}
    moveaxis(x, 0, 1):
    expand_dims(x, axis=0): {PyTorch: "unsqueeze(x, 0)"}
    squeeze(x[None], 0):
    broadcast_to(row, (R, C)):
    broadcast_arrays(x, row): {PyTorch: "broadcast_tensors(x, row)"}
    flip(x, axis=AXIS): {PyTorch: "flip(x, (AXIS,))"}
    linalg.diagonal(x):
    sliding_window_view(v, 3): {NumPy: "lib.stride_tricks.sliding_window_view(v, 3)", PyTorch: "v.unfold(0, 3, 1)"}
    split(x, R // 2): {NumPy: "split(x, 2)"}
    chunk(x, 2): {NumPy: "array_split(x, 2)"}
    unstack(x): {PyTorch: unbind(x)}
    meshgrid(column, row, indexing="ij"):

Products and linear algebra:
  calls:
    matmul(a, b):
    matmul(a16, a16):
    matmul(x, row):
    matmul(column, x):
    matmul(v, w):
    matmul(activations, weights): {sizes: [large]}
    tensordot(x, row, 1):
    einsum("ij->i", x):
    einsum("ij,ij->i", x, y):
    einsum("...ij,...jk->...ik", a, b):
    linalg.cross(x[:, :3], y[:, :3]): {sizes: [tiny, N x 3]}
    linalg.trace(a): {PyTorch: "a.diagonal(0, -2, -1).sum(-1)"}
    linalg.matrix_power(a, 5):
    linalg.inv(a):
    linalg.solve(a, b):
    linalg.det(a):
    linalg.slogdet(a):
    linalg.cholesky(definite):
    linalg.qr(a):
    linalg.eigh(definite): {repeatable: false}
    linalg.eigvalsh(definite):
    linalg.eig(a)[0]: {repeatable: false}
    linalg.eigvals(a): {repeatable: false}
    linalg.svd(a): {repeatable: false}
    linalg.svdvals(a):
    linalg.pinv(a):
    linalg.matrix_rank(a):
    cdist(p, q):
    cdist(p, q, 1):
    pdist(p):

Fourier transforms:
  calls:
    fft.fft(z):
    fft.fft(z, None, 0):
    fft.ifft(z):
    fft.rfft(x):
    fft.irfft(z):
    fft.hfft(z):
    fft.ihfft(x):
    fft.fftn(z):
    fft.ifftn(z):
    fft.rfftn(x):
    fft.irfftn(z):

Layers:
  each: {NumPy: ""}
  calls:
    convolution(image, filters, padding=1): {PyTorch: "F.conv2d(image, filters, padding=1)"}
    convolution(image, depthwise, padding=1, groups=CHANNELS):
      PyTorch: F.conv2d(image, depthwise, padding=1, groups=CHANNELS)
    transposed_convolution(image, filters, stride=2):
      PyTorch: F.conv_transpose2d(image, filters, stride=2)
    max_pool(image, (3, 3), 2, 1)[0]: {PyTorch: "F.max_pool2d(image, 3, 2, 1)"}
    F.max_pool2d(image, 2):
    F.max_pool1d(signal, 2):
    avg_pool(image, (2, 2)): {PyTorch: "F.avg_pool2d(image, 2)"}
    F.avg_pool1d(signal, 2):
    adaptive_max_pool(image, (2, 2))[0]: {PyTorch: "F.adaptive_max_pool2d(image, 2)"}
    adaptive_avg_pool(image, (1, 1)): {PyTorch: "F.adaptive_avg_pool2d(image, 1)"}
    unfold(image, (2, 2)): {PyTorch: "F.unfold(image, 2)"}
    fold(patches, (SIDE, SIDE), (2, 2), stride=2): {PyTorch: "F.fold(patches, SIDE, 2, stride=2)"}
    F.interpolate(image, scale_factor=2):
    F.interpolate(image, scale_factor=2, mode="bilinear"):
    F.grid_sample(image, grid, align_corners=False):
    F.batch_norm(image, None, None, gains, gains, True):
    F.group_norm(image, 1, gains, gains):
    F.layer_norm(x, (C,), row, row):
    F.rms_norm(x, (C,), row):
    F.normalize(x):
    F.cosine_similarity(x, y):
    F.linear(p, q):
    F.scaled_dot_product_attention(heads, heads, heads, is_causal=True):
    F.cross_entropy(x, labels): {awkward: true}
    F.nll_loss(x, labels):
    F.mse_loss(x, y):
    F.huber_loss(x, y):
    F.binary_cross_entropy_with_logits(x, y):
    F.gelu(x, approximate="tanh"):
