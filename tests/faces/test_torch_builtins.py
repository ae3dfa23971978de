"""Every built-in op that the PyTorch face has, against the runtime. Its tables decide the calls."""

import inspect
import itertools

import numpy as np
import pytest

import opforge
import opforge_ops
from opforge_core._catalogue import builtin_names, builtin_op
from opforge_core._constants import ROLES
from opforge_core._faces.membership import obstacle

pytestmark = pytest.mark.peers

NAMES = [name for name in builtin_names() if not name.startswith("_")]
# For a parameter with no default, the first of these that the op takes.
SETTINGS = [2, 0, (1, 0), (-1,), (2, 3, 3), "float32", "ij->j", 1, 3, "prod"]
# The rest keep their defaults, or get the first of these.
OPTIONS = {"axis": (-1, 0), "keepdims": (True,), "include_initial": (True,)}
SHAPES = [(3, 3), (3,), (1, 3), (3, 3, 3)]


@pytest.fixture
def torch():
    import torch

    return torch


def function_of(op):
    namespace = op.__module__.partition(".")[2]
    face = opforge_ops.torch
    return getattr(getattr(face, namespace) if namespace else face, op.__name__)


def array(role, shape, dtype, rng):
    if role == "mask" or dtype == "bool":
        return rng.random(shape) < 0.5
    if role == "int" or dtype == "int64":
        return rng.integers(0, 3, shape)
    values = rng.uniform(0.1, 0.3, shape) + (0.6 * np.eye(3) if shape == (3, 3) else 0)
    return values + 0.1j * rng.random(shape) if dtype == "complex128" and role != "real" else values


def called(op, function, values, convert):
    """`values` are by name, and hold arrays."""
    args, keywords = [], {}
    for name, parameter in inspect.signature(op).parameters.items():
        if name not in values:
            continue
        value = values[name]
        value = [*map(convert, value)] if isinstance(value, list) else convert(value)
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += value
        elif parameter.default is parameter.empty:
            args.append(value)
        else:
            keywords[name] = value
    results = function(*args, **keywords)
    return results if isinstance(results, tuple) else (results,)


def calls(op):
    """A few that the runtime takes: for each dtype one with defaults, and one with options."""
    rng = np.random.default_rng(0)
    parameters = [p for p in op._definition.parameters if p.required]
    settings = [p.name for p in parameters if p.convert]
    names = op._definition.signatures.names
    dtypes = [each for each in ("float64", "complex128") if each in names]
    given = [p.name for p in op._definition.parameters if p.name in OPTIONS and not p.required]
    for dtype, options in itertools.product(
        dtypes or ["int64", "bool"], sorted({(), tuple(given)})
    ):
        choices = itertools.product(
            SHAPES, (2, 1), *[SETTINGS] * len(settings), *map(OPTIONS.get, options)
        )
        for shape, count, *chosen in choices:
            values = dict(zip((*settings, *options), chosen, strict=True))
            for p in parameters:
                if not p.convert:
                    made = [array(ROLES[p.role], shape, dtype, rng) for _ in range(count)]
                    values[p.name] = made if p.is_list else made[0]
            if op.__name__ == "polygamma":  # its order is whole, and has no gradient
                values["n"] = array("int", shape, dtype, rng)
            if op.__name__ == "select_scatter":  # its values have one axis fewer
                values["values"] = values["values"][0]
            # Or each call would draw its own.
            values |= {p.name: 7 for p in op._definition.parameters if p.is_key}
            try:
                called(op, op, values, lambda value: value)
            except (TypeError, ValueError, IndexError):
                continue
            yield values
            break


def outcome(op, function, values, tensor, grad, to_array):
    """The results, and the gradients of the first and the second order."""
    leaves = []

    def convert(value):
        if not isinstance(value, np.ndarray):
            return value
        made = tensor(value)
        if value.dtype.kind in "fc":
            leaves.append(made.requires_grad_(True))
        return made

    rng = np.random.default_rng(1)
    level = called(op, function, values, convert)
    found = [[to_array(each) for each in level]]
    for _ in range(2):
        roots = [each for each in level if each is not None and each.requires_grad]
        seeds = [tensor(rng.random(tuple(r.shape)).astype(to_array(r).dtype)) for r in roots]
        level = grad(roots, leaves, seeds, create_graph=True, allow_unused=True) if roots else ()
        pairs = itertools.zip_longest(level, leaves)
        found.append([0 * to_array(x) if g is None else to_array(g) for g, x in pairs])
    return found


def same(name, found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype), name
        if "empty" not in name:
            np.testing.assert_allclose(one, other, rtol=1e-10, atol=1e-12, err_msg=name)


def to_array(tensor):
    return tensor.detach().resolve_conj().numpy()


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(torch, name):
    op = builtin_op(name)
    if reason := obstacle(op, "torch"):
        with pytest.raises(AttributeError, match=reason):
            function_of(op)
        return
    function = function_of(op)
    assert inspect.signature(function) == inspect.signature(op) and function.__doc__ == op.__doc__
    examples = list(calls(op))
    assert examples
    for values in examples:
        expected = outcome(
            op, op, values, opforge.asarray, opforge.autograd.grad, lambda t: t.detach().numpy()
        )
        found = outcome(op, function, values, torch.tensor, torch.autograd.grad, to_array)
        for pair in zip(found, expected, strict=True):
            same(name, *pair)
        plain = called(
            op, function, values, lambda v: torch.tensor(v) if isinstance(v, np.ndarray) else v
        )
        same(name, map(to_array, plain), expected[0])


def on_tensors(torch, op, values):
    """The call as a function of its tensors, and those."""
    tensors = []
    called(
        op, lambda *_, **__: 0, values, lambda v: isinstance(v, np.ndarray) and tensors.append(v)
    )

    def function(*given):
        rest = iter(given)
        return tuple(
            called(op, function_of(op), values, lambda v: next(rest) if hasattr(v, "ndim") else v)
        )

    return function, [torch.tensor(each) for each in tensors]


@pytest.mark.parametrize("name", NAMES)
def test_vmap_and_symbolic_shapes(torch, name):
    from torch.fx.experimental.proxy_tensor import make_fx

    op = builtin_op(name)
    if obstacle(op, "torch") or op._definition.facts.kind == "elementwise":
        return
    function, tensors = on_tensors(torch, op, list(calls(op))[-1])
    expected = function(*tensors)
    graph = make_fx(function, tracing_mode="symbolic")(*tensors)
    same(name, map(to_array, graph(*tensors)), map(to_array, expected))
    if op._definition.facts.shape_needs_values:
        return
    (output,) = graph.graph.find_nodes(op="output")
    traced = [node.meta["val"] for node in output.args[0]]
    assert [(t.shape, t.dtype) for t in traced] == [(t.shape, t.dtype) for t in expected]
    others = [each * 0.9 if each.is_floating_point() else each for each in tensors]
    stacked = [torch.stack(pair, -1) for pair in zip(tensors, others, strict=True)]
    samples = [torch.stack(pair) for pair in zip(expected, function(*others), strict=True)]
    same(name, map(to_array, torch.vmap(function, -1)(*stacked)), map(to_array, samples))
