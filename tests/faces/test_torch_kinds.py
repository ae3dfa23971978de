"""A user's op of each kind on PyTorch's tensors, against the same formula in PyTorch."""

import importlib
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opforge_ops

pytestmark = pytest.mark.peers

SPEC = """
format: 1
pack: kinds
ops:
  spread:
    doc: A reduction with two arguments and a parameter.
    kind: reduction
    args: [x, weight: optional]
    params: {floor: float = 0.5}
    dtypes: [float32, float64]
    aliases: {names: [width], params: {dim: axis}}
    start: 0
    element: x * x if weight is None else x * x * weight
    combine: left + right
    finish: sqrt(state + floor)
    backward: auto
  decayed:
    doc: A scan.
    kind: scan
    args: [a, b]
    dtypes: [float32, float64]
    inplace: true
    start: 1, 0
    combine: left[0] * right[0], right[0] * left[1] + right[1]
    finish: state[1]
    backward: auto
  centred:
    doc: A composite with two results.
    kind: composite
    args: [x]
    params: {axis: axis = -1, scale: float = 1}
    results: [rest, mean]
    dtypes: [float32, float64]
    out: true
    kernel: (x - mean(x, axis, keepdims=True)) * scale, mean(exp(x), axis)
  ramp:
    doc: A composite in which a float decides the shape.
    kind: composite
    args: [x]
    params: {stop: float}
    dtypes: [float64]
    kernel: x[..., None] * arange(stop)
  halves:
    doc: A composite with a list and a length.
    kind: composite
    args: [arrays: variadic]
    dtypes: [float32, float64]
    length: arrays.size
    kernel: sin(arrays[position]) / 2
  swapped:
    doc: A view whose gradient is not its adjoint.
    kind: view
    args: [x]
    dtypes: [float32, float64]
    kernel: prim.permute(x, (1, 0))
    backward: {x: "-permute_dims(grad, (1, 0))"}
  by_columns:
    doc: A view of a view.
    kind: view
    args: [x]
    dtypes: [float32, float64]
    kernel: prim.reshape(prim.permute(x, (1, 0)), (-1,), None)
    backward: {x: "reshape(grad, x.shape[::-1]).mT"}
  picked:
    doc: A composite with an index.
    kind: composite
    args: [x]
    params: {key: index, mode: 'one_of(plain, twice) = plain'}
    dtypes: [float32, float64]
    kernel: 2 * x[key] if mode == "twice" else x[key]
  _share:
    doc: An op with a signature.
    signature: (n),(n)->(n)
    args: [x, weight: optional]
    dtypes: [float32, float64]
    kernel: x / sum(x) if weight is None else x * weight / sum(x)
    backward: auto
  shares:
    doc: A composite of an op with a signature, which leaves out an argument.
    kind: composite
    args: [x]
    dtypes: [float32, float64]
    kernel: _share(x)
  grown:
    doc: An external op in a namespace.
    kind: external
    namespace: extra
    args: [x]
    dtypes: [float32, float64]
    function: numpy.exp
    shape: x.shape
    backward: {x: grad * result}
  doubled:
    doc: An elementwise op with a setting.
    args: [x]
    params: {dtype: dtype = None}
    dtypes: [float32, float64]
    kernel: 2 * x * x
    backward: auto
"""


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    return torch


@pytest.fixture(scope="module")
def kinds(build_pack):
    return build_pack(SPEC).torch


def decayed(a, b):
    import torch

    rows = [b[0]]
    for factor, term in zip(a.expand_as(b)[1:], b[1:], strict=True):
        rows.append(factor * rows[-1] + term)
    return torch.stack(rows)


# Each takes the face, a matrix and a row. Then the same in PyTorch, without the face.
CASES = {
    "reduction": (
        lambda f, x, w: f.spread(x, w, axis=0),
        lambda x, w: ((x * x * w).sum(0) + 0.5).sqrt(),
    ),
    "absent and aliased": (
        lambda f, x, w: f.width(x * w, dim=-1, keepdims=True, floor=2),
        lambda x, w: ((x * w).square().sum(-1, True) + 2).sqrt(),
    ),
    "scan": (lambda f, x, w: f.decayed(w, x, axis=0), lambda x, w: decayed(w, x)),
    "composite": (
        lambda f, x, w: f.centred(x * w, 0, 3).rest + f.centred(x, axis=0).mean,
        lambda x, w: (x - x.mean(0)) * w * 3 + x.exp().mean(0),
    ),
    "length": (
        lambda f, x, w: f.halves(x, w)[0] * f.halves(x, w)[1],
        lambda x, w: x.sin() * w.sin() / 4,
    ),
    "index": (
        lambda f, x, w: f.picked(x * w, (slice(None, None, -1), None), mode="twice"),
        lambda x, w: 2 * (x * w).flip(0)[:, None],
    ),
    "blocks": (lambda f, x, w: f.shares(x * w), lambda x, w: x * w / (x * w).sum(-1, True)),
    "external": (lambda f, x, w: f.extra.grown(x * w), lambda x, w: (x * w).exp()),
    "setting": (lambda f, x, w: f.doubled(x * w, dtype=x.dtype), lambda x, w: 2 * (x * w) ** 2),
}
cases = pytest.mark.parametrize("case", CASES)


def functions(kinds, case):
    ours, theirs = CASES[case]
    return lambda x, w: ours(kinds, x, w), theirs


def operands(torch, rows=3, columns=4):
    shapes = (rows, columns), (columns,)
    return tuple(torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)


def same_with_gradients(torch, ours, theirs, args):
    torch.testing.assert_close(ours, theirs)
    grad = torch.rand_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, args, grad) for y in (ours, theirs)))


def counting(torch, function, **options):
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, fullgraph=True, backend=counter, **options), counter


@cases
def test_values_and_derivatives(torch, kinds, case):
    (ours, theirs), args = functions(kinds, case), operands(torch)
    for _ in range(2):  # the second call follows a plan
        same_with_gradients(torch, ours(*args), theirs(*args), args)
    with torch.no_grad():
        torch.testing.assert_close(ours(*args), theirs(*args))
    assert ours(*(each.to("meta") for each in args)).shape == theirs(*args).shape
    assert torch.autograd.gradcheck(
        ours, args, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(ours, args, check_fwd_over_rev=True, fast_mode=True)


@cases
def test_function_transforms(torch, kinds, case):
    func, (x, w) = torch.func, (each.detach() for each in operands(torch))
    xs, ws = torch.stack([x, x / 2], 1), torch.stack([w, w / 3])

    def results(f):
        def loss(x, w):
            return f(x, w).sum()

        return [
            func.jvp(f, (x, w), (x, w)),
            func.vmap(f, (1, None))(xs, w),
            func.vmap(func.grad(loss, (0, 1)), (None, 0))(x, ws),
            func.grad(lambda w: func.vmap(f, (1, 0))(xs, w).sum())(ws),
            func.hessian(loss, (0, 1))(x, w),
        ]

    torch.testing.assert_close(*map(results, functions(kinds, case)))


@cases
def test_one_graph_serves_every_shape(torch, kinds, case):
    ours, theirs = functions(kinds, case)
    compiled, counter = counting(torch, ours, dynamic=True)
    for shape in (3, 4), (5, 7), (9, 2):
        args = operands(torch, *shape)
        same_with_gradients(torch, compiled(*args), theirs(*args), args)
    assert counter.frame_count == 1


def test_inductor_takes_every_kind(torch, kinds):
    def total(which, x, w):
        return sum(functions(kinds, case)[which](x.T, w).sum() for case in CASES)

    compiled = torch.compile(total, fullgraph=True, dynamic=True)
    for rows in 3, 5:
        args = operands(torch, 4, rows)[0], operands(torch)[1]
        same_with_gradients(torch, compiled(0, *args), total(1, *args), args)


def exported(torch, function):
    class Model(torch.nn.Module):
        def forward(self, x, w):
            return function(x, w)

    rows, columns = torch.export.Dim("rows", min=2), torch.export.Dim("columns", min=2)
    shapes = [{0: rows, 1: columns}, {0: columns}]
    return torch.export.export(Model(), operands(torch), dynamic_shapes=shapes)


@cases
def test_export_and_opcheck(torch, kinds, case):
    ours, theirs = functions(kinds, case)
    module, args = exported(torch, ours).module(), operands(torch, 6, 5)
    same_with_gradients(torch, module(*args), theirs(*args), args)
    raw = []

    class Collector(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "kinds":
                raw.append((target, args))
            return super().call_function(target, args, kwargs)

    Collector(module).run(*args)
    target, (tensors, form) = raw[0]
    leaves = [each.detach().requires_grad_(each.requires_grad) for each in tensors]
    torch.library.opcheck(target, (leaves, form))
    with pytest.raises(TypeError, match="was traced for the dtypes"):
        target([each.float() for each in leaves], form)


def test_an_exported_graph_loads_in_another_process(torch, kinds, tmp_path):
    def chain(x, w):
        return kinds.extra.grown(kinds.spread(kinds.decayed(w, x, axis=0), axis=0))

    torch.export.save(exported(torch, chain), tmp_path / "model.pt2")
    code = (
        "import sys, torch, kinds.torch\n"
        "x = torch.ones(2, 5, dtype=torch.float64)\n"
        "print(torch.export.load(sys.argv[1]).module()(x, x[0])[0].log().square().item())"
    )
    command = [sys.executable, "-c", code, tmp_path / "model.pt2"]
    output = subprocess.check_output(command, cwd=Path(kinds.__file__).parents[1])
    assert float(output) == pytest.approx(1 + 4 + 0.5)


def test_numbers_that_change_share_a_graph(torch, kinds):
    builtins = opforge_ops.torch

    def function(x, number, count):
        rolled = builtins.roll(kinds.centred(x, scale=number).rest, count, 0)
        return kinds.spread(rolled, floor=number) + builtins.clip(x, max=number).sum()

    compiled, counter = counting(torch, function)
    x, _ = operands(torch)
    for i in range(2, 14):
        same_with_gradients(torch, compiled(x, 1 / i, i), function(x, 1 / i, i), x)
    assert counter.frame_count <= 3


def test_a_number_that_decides_a_shape_is_guarded(torch, kinds):
    compiled, _ = counting(torch, lambda x, stop: kinds.ramp(x, stop).sum(-1))
    x = torch.ones(2, dtype=torch.float64)
    for stop, total in (2.5, 3), (3.5, 6), (3.75, 6), (1.5, 1):
        assert compiled(x, stop).tolist() == [total] * 2


def test_lengths_as_settings_stay_symbolic(torch):
    builtins = opforge_ops.torch

    def function(f, x):
        rows = f.tril(f.reshape(x, (x.shape[1], -1)))
        return f.matmul(f.tile(rows, (2, 1)), f.broadcast_to(x[:, :1], (x.shape[0], 2)))

    compiled, counter = counting(torch, function, dynamic=True)
    for shape in (3, 4), (5, 7), (6, 9):
        x = torch.rand(shape)
        torch.testing.assert_close(compiled(builtins, x), function(torch, x))
    assert counter.frame_count == 1


def test_traced_integers_in_an_index(torch, kinds):
    def function(x, i, j):
        return kinds.picked(x, [i, j]), kinds.picked(x, (i, j)), kinds.picked(x, (..., [j, i]))

    compiled, _ = counting(torch, function)
    x = torch.rand(5, 5)
    for i, j in (2, 3), (3, 4), (4, 2):
        torch.testing.assert_close(compiled(x, i, j), (x[[i, j]], x[i, j], x[:, [j, i]]))


def test_a_shape_that_depends_on_values(torch):
    builtins = opforge_ops.torch

    def function(x):
        return builtins.sum(builtins.unique_values(x)), builtins.nonzero(x)[0]

    compiled, counter = counting(torch, function)
    for x in torch.tensor([2, 0, 2, 5]), torch.tensor([0, 0, 0, 1]):
        torch.testing.assert_close(compiled(x), (x.unique().sum(), x.nonzero()[:, 0]))
    assert counter.frame_count == 1
    with pytest.raises(ValueError, match="depends on values"):
        torch.vmap(builtins.unique_values)(torch.ones(2, 2))
    with pytest.raises(ValueError, match="depends on values"):
        builtins.unique_values(torch.ones(2, device="meta"))


def test_views_share_memory_and_keep_their_formula(torch, kinds):
    x = torch.zeros(2, 3)
    opforge_ops.torch.reshape(x, -1)[1] = 1
    kinds.swapped(x)[2, 1] = 2
    assert x.tolist() == [[0, 1, 0], [0, 0, 2]]
    with pytest.raises(ValueError, match="copy is False"):
        opforge_ops.torch.reshape(x.T, -1, copy=False)
    kinds.swapped(x.requires_grad_()).sum().backward()
    assert (x.grad == -1).all()


def test_a_view_of_a_view_takes_both_steps(torch, kinds):
    assert kinds.by_columns(torch.arange(6.0).reshape(2, 3)).tolist() == [0, 3, 1, 4, 2, 5]


def test_an_unused_result_adds_no_nan(torch):
    def total(values, x):
        (first,) = torch.autograd.grad(values(x).square().sum(), x, create_graph=True)
        return first, torch.autograd.grad(first.sum(), x)[0]

    x = torch.diag(torch.tensor([3.0, 2, 1], dtype=torch.float64)).requires_grad_()
    found = total(lambda x: opforge_ops.torch.linalg.svd(x).S, x)
    torch.testing.assert_close(found, (2 * x, torch.full_like(x, 2)))
    eye = torch.eye(3, requires_grad=True)
    opforge_ops.torch.linalg.svd(eye).S.sum().backward()
    torch.testing.assert_close(eye.grad, eye.detach())


def test_backward_reads_the_saved_result(torch, kinds):
    x, saved = torch.rand(3, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t * 2):
        y = kinds.extra.grown(x)
    assert [each.data_ptr() for each in saved] == [y.data_ptr()]
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


@pytest.mark.parametrize("case", [case for case in CASES if case != "setting"])
def test_autocast_widens_what_an_op_lacks(torch, kinds, case):
    ours, _ = functions(kinds, case)
    x, w = (each.detach().bfloat16() for each in operands(torch))
    with pytest.raises(TypeError, match="bfloat16 is not supported"):
        ours(x, w)
    with torch.autocast("cpu"):
        found = ours(x, w)
    assert found.dtype == torch.float32
    torch.testing.assert_close(found, ours(x.float(), w.float()), rtol=0.02, atol=0.02)


def test_bfloat16_is_rounded_once(torch):
    builtins, x = opforge_ops.torch, torch.ones(1000, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu"):
        totals = builtins.sum(x), builtins.cumulative_sum(x)[-1], builtins.matmul(x, x)
    assert [(each.dtype, each.item()) for each in totals] == [(torch.bfloat16, 1000)] * 3
    assert (torch.autograd.grad(sum(totals), x)[0] == 4).all()


def test_names_signatures_and_pickles(torch, kinds):
    from kinds.torch.extra import grown

    assert (
        grown is kinds.extra.grown and importlib.import_module("kinds.torch.extra") is kinds.extra
    )
    assert kinds.width is kinds.spread and {"width", "decayed_"} <= set(kinds.__all__)
    assert str(inspect.signature(kinds.centred)).startswith("(x, axis=-1, scale=1")
    result = kinds.centred(torch.ones(2))
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        members = grown, kinds.spread, kinds.decayed_, type(result)
        assert pickle.loads(pickle.dumps(members, protocol)) == members


def test_mistakes_get_the_runtimes_errors(torch, kinds):
    x = torch.ones(2, 3, requires_grad=True)
    for call, error, message in [
        (lambda x: kinds.spread(x, axis=2), np.exceptions.AxisError, "spread: axis 2"),
        (lambda x: kinds.spread(x, dim=0, axis=0), TypeError, "multiple values"),
        (lambda x: kinds.spread(x, x[:, :2]), ValueError, "do not broadcast"),
        (lambda x: kinds.spread([1.0]), TypeError, "'x' must be a torch.Tensor or a number"),
        (lambda x: kinds.spread(x, floor="a"), TypeError, "'floor' must be a real number"),
        (lambda x: kinds.spread(x, out=x), TypeError, "unexpected keyword argument 'out'"),
        (lambda x: kinds.decayed(x, x), ValueError, "needs an axis"),
        (lambda x: kinds.picked(x, 0, "thrice"), ValueError, "'mode' must be one of"),
        (lambda x: kinds.centred(x, scale=x[0, 0].requires_grad_()), TypeError, "require grad"),
        (lambda x: opforge_ops.torch.zeros_like(x, device="meta"), ValueError, "not on meta"),
    ]:
        for tensor in x, x.detach():
            with pytest.raises(error, match=message):
                call(tensor)
