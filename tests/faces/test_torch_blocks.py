"""Ops with a signature on PyTorch's tensors, against the same formulas in PyTorch."""

from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.peers

EXAMPLE = Path(__file__).parents[2] / "examples" / "example-fused.yaml"
NAMES = ["rms_norm", "masked_softmax", "cross_entropy", "rope", "quaternion_product", "lookup"]

# The shapes of op that the example lacks.
OTHERS = """
affine:
  signature: (n),(n),()->(n)
  args: [x, scale: optional, shift: optional]
  params: {cap: float = None, flip: bool = False}
  kernel: |
    y = sin(x) if scale is None else sin(x) / scale
    if shift is not None:
        y += shift
    y = -y if flip else y
    y if cap is None else cap * tanh(y)
pairs:
  signature: (n)->(h)
  args: [x]
  requires: h == n // 2 and n % 2 == 0
  kernel: x[::2] * x[1::2]
powers:
  signature: ()->(k)
  args: [x]
  params: {k: int}
  order: [k, x]
  kernel: exp(x * arange(k))
product:
  signature: (m,n),(n)->(m),()
  args: [a, v]
  results: [image, size]
  complex: true
  kernel: a @ v, sum(v * v)
written:
  signature: (n),()->(n)
  args: [x, shift]
  kernel: exp(x - mean(x)) + shift
  backward:
    x: grad * (result - shift) - mean(grad * (result - shift))
    shift: sum(grad)
centred:
  signature: (n)->(n)
  args: [x]
  kernel: x - mean(x)
ends:
  signature: (n)->(k),(m)
  args: [x]
  params: {k: int, scale: float = 1.0}
  requires: [m == n - k, 0 < scale]
  results: [head, tail]
  kernel: sqrt(x[:k]), scale * sin(x[k:])
peak:
  signature: (n)->(),()
  args: [x]
  results: [square, place: int64]
  kernel: max(x) ** 2, argmax(x)
roots:
  signature: (n)->(n),()
  args: [x]
  results: [each, size]
  kernel: sqrt(x), sum(x * x)
  backward: {x: grad.each / (2 * result.each) + 2 * grad.size * x}
frozen:
  signature: (n),(n)->()
  args: [x, y]
  kernel: sum(x * y)
  backward: none
horner:
  signature: (n),()->()
  args: [c, x]
  kernel: |
    y = 0.0
    for i in range(n):
        y = y * x + c[i]
    return y
total:
  kind: composite
  args: [x]
  kernel: sum(x)
"""


def spec(name, chosen=None):
    example = yaml.safe_load(EXAMPLE.read_text(encoding="utf-8"))["ops"]
    ops = {each: example[each] | {"dtypes": "float64"} for each in NAMES}
    ops["rms_norm"]["dtypes"] = ["bfloat16", "float32", "float64"]
    for each, entry in yaml.safe_load(OTHERS).items():
        ops[each] = {"doc": "T", "dtypes": "float64", "backward": "auto"} | entry
    del ops["total"]["backward"]
    ops = {each: ops[each] for each in chosen or ops}
    return yaml.safe_dump({"format": 1, "pack": name, "ops": ops}, sort_keys=False)


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture(scope="module")
def face(build_pack):
    return build_pack(spec("rows")).torch


def case(torch, face, name, rows=3, n=4):
    """Ours, theirs and their arguments. The first has the batch, which shares any other."""

    def random(*shape, dtype=torch.float64):
        return torch.randn(shape, dtype=dtype, requires_grad=True)

    def rope(x, angle):
        z = torch.complex(*x.chunk(2, -1)) * (1j * angle).exp()
        return torch.cat((z.real, z.imag), -1)

    def quaternion_product(p, q):
        (a, u), (b, v) = p.split([1, 3], -1), q.expand_as(p).split([1, 3], -1)
        scalar = a * b - (u * v).sum(-1, True)
        return torch.cat((scalar, a * v + b * u + torch.linalg.cross(u, v)), -1)

    def lookup(x, table):
        k = table.shape[-1]
        distance = x.sigmoid()[..., None] * (k - 1) - torch.arange(k)
        return ((1 - distance.abs()).clamp(min=0) * table).sum(-1)

    def keep(x):
        return torch.arange(x.shape[-1]) != 1

    def affine(x, scale):
        return -(2 * (x.sin() / scale).tanh()) + x.sin() + 0.5

    def product(a, v):
        return (a.to(v.dtype) @ v) * (v * v).sum()

    def our_product(a, v):
        found = face.product(a, v)
        return found.image * found.size[..., None]

    x, complex128 = random(rows, n), torch.complex128
    return {
        "rms_norm": (
            lambda x, w: face.rms_norm(x, w, epsilon=0.25),
            lambda x, w: x * ((x * x).mean(-1, True) + 0.25).rsqrt() * w,
            (x, random(n)),
        ),
        "masked_softmax": (
            lambda x: face.masked_softmax(x, keep(x)),
            lambda x: x.masked_fill(~keep(x), -torch.inf).softmax(-1),
            (x,),
        ),
        "cross_entropy": (
            lambda x: face.cross_entropy(x, x.argmin(-1)),
            lambda x: x.logsumexp(-1) - x.amin(-1),
            (x,),
        ),
        "rope": (face.rope, rope, (x, random(n // 2))),
        "quaternion_product": (
            face.quaternion_product,
            quaternion_product,
            (random(rows, 4), random(4)),
        ),
        "lookup": (lambda x, table: face.lookup(x.sigmoid(), table), lookup, (x, random(n + 1))),
        "affine": (
            lambda x, scale: face.affine(x, scale, cap=2.0, flip=True) + face.affine(x, shift=0.5),
            affine,
            (x, random(n)),
        ),
        "pairs": (face.pairs, lambda x: x[..., ::2] * x[..., 1::2], (x,)),
        "powers": (
            lambda x: face.powers(x.shape[-1] + 1, x),
            lambda x: (x[..., None] * torch.arange(x.shape[-1] + 1)).exp(),
            (x,),
        ),
        "product": (our_product, product, (random(rows, 2, n), random(n))),
        "complex": (our_product, product, (random(rows, 2, n), random(n, dtype=complex128))),
        "written": (face.written, lambda x, s: (x - x.mean(-1, True)).exp() + s, (x, random())),
        "ends": (
            lambda x: torch.cat(face.ends(x.exp(), x.shape[-1] // 2, 0.5), -1),
            lambda x: torch.cat(
                [
                    f(half.exp())
                    for f, half in zip(
                        (torch.sqrt, lambda t: t.sin() / 2), x.chunk(2, -1), strict=True
                    )
                ],
                -1,
            ),
            (x,),
        ),
        "peak": (
            lambda x: face.peak(x).square + face.peak(x).place,
            lambda x: x.amax(-1) ** 2 + x.argmax(-1),
            (x,),
        ),
        "horner": (
            face.horner,
            lambda c, t: (c.flip(-1) * t ** torch.arange(c.shape[-1])).sum(-1),
            (x, random()),
        ),
        "centred": (face.centred, lambda x: x - x.mean(-1, True), (x,)),
    }[name]


CASES = [*NAMES, "affine", "pairs", "powers", "product", "complex", "written", "centred"]
CASES += ["ends", "peak", "horner"]


def assert_same(torch, ours, theirs, args):
    torch.testing.assert_close(ours, theirs)
    grad = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, args, grad) for y in (ours, theirs)))


@pytest.mark.parametrize("name", CASES)
def test_values_and_fused_gradients_in_any_layout(torch, face, name, monkeypatch):
    from opforge_core._dispatch.fused.backward import Gradients

    monkeypatch.delattr(Gradients, "_derived")
    monkeypatch.delattr(Gradients, "_written")
    ours, theirs, args = case(torch, face, name, rows=20)
    views = [
        lambda x: x,
        lambda x: x.mT.contiguous().mT,
        lambda x: x[::2],
        lambda x: x[0],
        lambda x: x[:0],
        lambda x: x.expand(2, *x.shape),
    ]
    for view in views:
        assert_same(torch, *(f(view(args[0]), *args[1:]) for f in (ours, theirs)), args)


@pytest.mark.parametrize("name", CASES)
def test_gradcheck(torch, face, name):
    ours, _, args = case(torch, face, name)
    assert torch.autograd.gradcheck(
        ours, args, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(ours, args, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", [name for name in CASES if name != "complex"])
def test_function_transforms(torch, face, name):
    ours, theirs, args = case(torch, face, name)
    func, every, shared = torch.func, tuple(range(len(args))), (0, None)[: len(args)]
    args = tuple(each.detach() for each in args)

    def loss(function):
        return lambda *args: function(*args).sin().sum()

    def stacked(function):
        return lambda *args: function(*args[:-1], torch.stack((args[-1], args[-1] * 2), -1))

    for what, transform in {
        "jvp": lambda f: lambda *args: func.jvp(f, args, args),
        "vmap": lambda f: func.vmap(f, shared),
        "vmap of grad": lambda f: func.vmap(func.grad(loss(f), every), shared),
        "over the last": lambda f: stacked(
            func.vmap(func.grad(loss(f), every), (None, -1)[-len(args) :])
        ),
        "grad of vmap": lambda f: func.grad(loss(func.vmap(f, shared)), every),
        "jacrev": lambda f: func.jacrev(f, every),
        "jacfwd": lambda f: func.jacfwd(f, every),
        "third order": lambda f: func.jacrev(func.hessian(loss(f)), every),
    }.items():
        found, expected = transform(ours)(*args), transform(theirs)(*args)
        torch.testing.assert_close(found, expected, msg=lambda text, what=what: f"{what}: {text}")


@pytest.mark.parametrize("name", CASES)
def test_one_graph_serves_every_shape(torch, face, name):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        case(torch, face, name)[0], fullgraph=True, backend=counter, dynamic=True
    )
    counts = []
    for rows, n in (5, 6), (7, 8), (9, 12):
        _, theirs, args = case(torch, face, name, rows, n)
        assert_same(torch, compiled(*args), theirs(*args), args)
        counts.append(counter.frame_count)
    assert counts[0] == counts[-1]


def test_inductor(torch, face):
    def model(norm, loss, x, weight, label):
        return loss(norm(x, weight).T, label)

    def norm(x, weight):
        return x * ((x * x).mean(0) + 1e-6).rsqrt() * weight[:, None]

    def loss(x, label):
        return torch.nn.functional.cross_entropy(x, label, reduction="none")

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    ours = (lambda x, weight: face.rms_norm(x, weight, axis=0)), face.cross_entropy
    for n, rows in (5, 3), (7, 4):
        args = [torch.randn(s, dtype=torch.float64, requires_grad=True) for s in ((n, rows), n)]
        label = torch.tensor([1, -100, 4, 0][:rows])
        assert_same(torch, compiled(*ours, *args, label), model(norm, loss, *args, label), args)
    with pytest.raises(IndexError, match="cross_entropy: an index is out of range"):
        compiled(*ours, *args, label + 3)


@pytest.mark.parametrize("name", ["rms_norm", "cross_entropy", "lookup", "affine", "powers"])
def test_export(torch, face, name, tmp_path):
    ours, _, args = case(torch, face, name, 5, 6)

    class Model(torch.nn.Module):
        def forward(self, args):
            return ours(*args)

    shapes = tuple([torch.export.Dim.DYNAMIC] * each.ndim for each in args)
    program = torch.export.export(Model(), (args,), dynamic_shapes=(shapes,))
    torch.export.save(program, tmp_path / "model.pt2")
    _, theirs, args = case(torch, face, name, 7, 8)
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    assert_same(torch, loaded(args), theirs(*args), args)


def test_opcheck(torch, face):
    x, weight = case(torch, face, "rms_norm")[2]
    transposed = x.detach().T.contiguous().T.requires_grad_()
    torch.library.opcheck(torch.ops.rows.rms_norm, (transposed, weight, torch.tensor(0.5)))
    torch.library.opcheck(
        torch.ops.rows.cross_entropy, (x, torch.tensor([0, 1, 3]), torch.tensor(1))
    )


def test_axis(torch, face):
    x = torch.randn(2, 3, 4, requires_grad=True)
    for weight in torch.randn(3, requires_grad=True), torch.randn(1, 3, 4, requires_grad=True):
        ours = face.rms_norm(x, weight, axis=1)
        assert ours.is_contiguous()
        theirs = x * ((x * x).mean(1, True) + 1e-6).rsqrt() * weight.reshape(3, -1)
        assert_same(torch, ours, theirs, (x, weight))
    with pytest.raises(IndexError, match="rms_norm: axis 3 is out of bounds"):
        face.rms_norm(x, weight, axis=3)


@pytest.mark.parametrize("weight_dtype", ["bfloat16", "float32"])
def test_bfloat16_computes_and_sums_in_float32(torch, face, weight_dtype):
    x = torch.rand(1000, 8).bfloat16().requires_grad_()
    weight = torch.randn(8).to(getattr(torch, weight_dtype)).requires_grad_()
    theirs = torch.rms_norm(x.double(), (8,), weight.double(), 1e-6).to(weight.dtype)
    assert_same(torch, face.rms_norm(x, weight), theirs, (x, weight))


def test_autocast(torch, build_pack):
    text = spec("narrow", ["centred"]).replace("float64", "float32")
    centred, x = build_pack(text, no_c=True).torch.centred, torch.arange(2.0).bfloat16()
    with torch.autocast("cpu"):
        torch.testing.assert_close(centred(x), torch.tensor([-0.5, 0.5]))


def test_backward_keeps_the_arguments_and_a_number_for_each_row(torch, face, monkeypatch):
    from opforge_core import _C
    from opforge_core._dispatch.fused.call import FusedCall

    x, weight = case(torch, face, "rms_norm", 5, 8)[2]
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        y = face.rms_norm(x, weight)
    own = x.data_ptr(), weight.data_ptr()
    assert [t.shape for t in kept if t.ndim and t.data_ptr() not in own] == [(5,)]
    monkeypatch.delattr(FusedCall, "fill")
    monkeypatch.delattr(_C, "copy_into")
    y.sum().backward()
    assert x.grad.isfinite().all()


def test_an_unused_result_and_a_pack_without_c(torch, face, build_pack):
    a, v = case(torch, face, "product")[2]
    assert_same(torch, face.product(a, v).image, a @ v, (a, v))
    assert torch.autograd.grad(face.product(a, v).size.sum(), a)[0].count_nonzero() == 0
    plain = build_pack(spec("plain_rows"), no_c=True).torch
    for name in "rms_norm", "cross_entropy", "written":
        ours, theirs, args = case(torch, plain, name)
        assert_same(torch, ours(*args), theirs(*args), args)


def test_what_has_no_gradient(torch, face):
    x = torch.tensor([0.0, 1.0], dtype=torch.float64, requires_grad=True)
    assert not face.frozen(x, x).requires_grad
    assert torch.func.jvp(lambda x: face.frozen(x, x), (x,), (x,))[1] == 0
    # The result that is unused has an infinite slope.
    (grad,) = torch.autograd.grad(face.ends(x, 1).tail.sum(), x)
    assert grad.tolist() == [0, pytest.approx(x[1].cos().item())]


def test_a_written_formula_that_reads_one_of_several_results(torch, face):
    x = torch.tensor([0.0, 1.0], dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(face.roots(x).size, x, create_graph=True)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [2, 2]
    assert torch.autograd.gradgradcheck(face.roots, (x + 1,), check_fwd_over_rev=True)


def test_blocks_of_no_elements(torch, face):
    c = torch.empty(3, 0, dtype=torch.float64, requires_grad=True)
    x = torch.ones((), dtype=torch.float64, requires_grad=True)
    for y, shape in (face.horner(c, x), (3,)), (face.written(c, x), (3, 0)):
        torch.testing.assert_close(y, x.new_zeros(shape))
        assert torch.autograd.grad(y.sum(), (c, x))[1] == 0


def test_transforms_and_parameters_inside_a_graph(torch, face):
    from torch._dynamo.testing import CompileCounterWithBackend
    from torch.autograd import forward_ad

    def found(norm, x, weight, epsilon):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, x.cos())
            tangent = forward_ad.unpack_dual(norm(dual, weight, epsilon) + dual).tangent
        each = torch.func.grad(lambda weight, row: norm(row, weight, epsilon).sin().sum())
        return tangent, torch.vmap(each, (None, 0))(weight, x)

    def norm(x, weight, epsilon):
        return x * ((x * x).mean(-1, True) + epsilon).rsqrt() * weight

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(found, fullgraph=True, backend=counter)
    args = [each.detach() for each in case(torch, face, "rms_norm")[2]]
    for i in range(2, 12):
        torch.testing.assert_close(compiled(face.rms_norm, *args, 1 / i), found(norm, *args, 1 / i))
    assert counter.frame_count <= 3


def test_refusals(torch, face):
    x = torch.ones(2, 5, dtype=torch.float64)
    huge = torch.tensor(2**64 - 1, dtype=torch.uint64)
    for call, error, message in [
        (lambda: face.rope(x, x[0, :2]), ValueError, "rope: requires n == 2 . h, but n = 5, h = 2"),
        (lambda: face.rope(x.to("meta"), x.to("meta")), ValueError, "rope: requires"),
        (lambda: face.pairs(x), ValueError, "pairs: requires"),
        (lambda: face.powers(-1, x), ValueError, "powers: the dimension k is -1"),
        (lambda: face.rms_norm(x, x[0, :2]), ValueError, "rms_norm: core dimension n"),
        (lambda: face.rms_norm(x, 1.0), ValueError, "'weight' has shape"),
        (lambda: face.rms_norm(x, x, x[0, 0]), TypeError, "'epsilon' must be a number"),
        (lambda: face.cross_entropy(x, 5), IndexError, "cross_entropy: an index is out of range"),
        (lambda: face.cross_entropy(x, huge), IndexError, "out of range"),
        (lambda: face.cross_entropy(x, x[:, 0]), TypeError, "'label' must be of an integer"),
        (lambda: face.centred(x.float()), TypeError, "float32 is not supported"),
        (lambda: torch.vmap(face.centred)(x[0]), ValueError, "lacks its 1 core dimension"),
        (lambda: torch.ops.rows.rms_norm(x, x, x[0]), ValueError, "each parameter 0-d"),
        (lambda: torch.ops.rows.pairs(x[:, :4], x[0]), ValueError, "the lengths given"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert face.pairs(x[:, :4].to("meta")).shape == (2, 2)


def test_a_missing_op_says_why(torch):
    import opforge_ops.torch

    for name, reason in [
        ("zeros", "it takes no tensor"),
        ("svd", "it is in the namespace linalg"),
        ("nothing", "has no attribute 'nothing'$"),
    ]:
        with pytest.raises(AttributeError, match=reason):
            getattr(opforge_ops.torch, name)
    with pytest.raises(ImportError, match="it takes no tensor"):
        from opforge_ops.torch import zeros  # noqa: F401
