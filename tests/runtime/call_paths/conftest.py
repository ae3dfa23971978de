"""One small call down each path through the C core. The tests beside this file abuse them all."""

import gc
import sys
from functools import partial
from types import ModuleType

import numpy as np
import pytest

import opforge as of
import opforge_ops.numpy as ufuncs
from opforge import autograd
from opforge_core import _C, _callbacks


class Operands:
    """Each path leaves these as good as new, so that it can be repeated."""

    def __init__(self):
        self.array = np.arange(1.0, 7.0).reshape(2, 3)
        self.x = of.asarray(self.array, copy=True)
        self.leaf = of.asarray(self.array, copy=True, requires_grad=True)
        self.row = of.asarray([1.0, 2.0, 4.0], of.float32, requires_grad=True)
        self.deep = of.full((2, 1, 2, 1, 3, 3), 2.0).requires_grad_()  # its dims aren't inline
        self.turned = of.full((2, 1, 2, 1, 3, 3), 2.0).mT
        self.out, self.other_out = of.zeros((2, 3)), of.zeros((2, 3), of.float32)
        self.head, self.tail = self.out[:, :2], self.out[:, 1:]
        self.signed, self.unsigned = of.asarray([-1, 1]), of.asarray([1, 0], of.uint64)
        self.on_numpy, self.on_meta = self.x.to_device("numpy"), self.x.to_device("meta")
        self.frozen = of.broadcast_to(self.x[0], (2, 3))

    def tensors(self):
        return [value for value in vars(self).values() if isinstance(value, of.Tensor)]


class Square(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * 2 * ctx.saved_tensors[0]


def unchanged(value):
    return value


def fail(value):
    raise LookupError


def gradient(t, y, **options):
    return autograd.grad(y, t.leaf, t.x, **options)


def accumulated(t):
    t.leaf.grad = None
    h = t.leaf * t.leaf
    h.retain_grad()
    h.backward(t.x, retain_graph=True)
    (h + h).backward(t.x)
    return t.leaf.grad, h.grad


def overwritten(t):
    h = t.leaf * 1
    return gradient(t, of.log(h, out=h))


def written_through_a_view(t):
    h = t.leaf * 1
    row = h[0]
    row += 1
    return gradient(t, h)


def hooked(t, hook):
    h = -t.leaf
    h.register_hook(hook)
    return gradient(t, h)


def packed(t, pack, unpack):
    with autograd.saved_tensors_hooks(pack, unpack):
        y = t.leaf * t.leaf
    return gradient(t, y)


def given_other_data(t):
    leaf = of.nn.Parameter(t.x)
    leaf.data = t.turned
    return leaf


def spoiled(t):
    y = of.exp(t.leaf)
    y.data += 1
    return gradient(t, y)


def with_nan(t):
    with autograd.detect_anomaly():
        return gradient(t, t.leaf * np.nan)


def too_long_to_remember(t):
    """More tensors than an op remembers the shapes of."""
    return of.concat([t.signed] * 40)


def refused(error, call, t):
    try:
        call(t)
    except error:
        return ()
    raise AssertionError("the call was not refused")


PATHS = {
    "contiguous": lambda t: of.add(t.x, t.x),
    "scalar": lambda t: 2 - t.x,
    "strided": lambda t: of.exp(t.turned),
    "converted": lambda t: t.x * t.other_out,
    "from_array": lambda t: of.add(t.x, x2=t.array),
    "to_array": lambda t: t.x.numpy(),
    "creation": lambda t: of.zeros(100),
    "cast": lambda t: of.astype(t.x, of.int8),
    "no_copy": lambda t: of.astype(t.x, of.float64, copy=False),
    "by_order": lambda t: t.signed < t.unsigned,
    "several_results": lambda t: of.modf(t.x),
    "out": lambda t: of.negative(t.x, out=t.out),
    "several_outs": lambda t: of.modf(t.x, out=(t.out, t.other_out)),
    "overlapping_out": lambda t: of.multiply(t.head, 0, out=t.tail),
    "assignment": lambda t: t.out.__setitem__(0, 5) or t.out,
    "reduction": lambda t: t.turned.sum(axis=(-1, 0)),
    "finished_reduction": lambda t: of.mean(t.x, 1, keepdims=True),
    "empty_reduction": lambda t: of.prod(of.zeros((0, 2)), 0),
    "scan": lambda t: of.cumulative_sum(t.signed),
    "view": lambda t: t.leaf[1],
    "composite": lambda t: of.linalg.outer(t.signed, t.signed),
    "replayed": lambda t: of.triu(t.x),
    "replayed_pieces": lambda t: of.unstack(t.x),
    "external": lambda t: of.take(t.signed, t.unsigned),
    "external_results": lambda t: of.unique_all(t.signed),
    "external_with_length": lambda t: of.nonzero(t.x),
    "external_on_meta": lambda t: of.stack([t.on_meta, t.on_meta]),
    "uncached_shapes": too_long_to_remember,
    "list": lambda t: of.concat([t.x, t.x]),
    "long_list": lambda t: of.concat((t.x,) * 20, axis=-1),
    "mixed_list": lambda t: of.concat([t.x, t.other_out, t.array]),
    "rows_as_list": lambda t: of.stack(t.x),
    "variadic": lambda t: of.broadcast_arrays(t.x, t.row),
    "empty_variadic": lambda t: of.meshgrid(),
    "optional": lambda t: of.clip(t.other_out, max=t.x, out=t.out),
    "all_left_out": lambda t: of.clip(t.x),
    "like": lambda t: of.full_like(t.on_meta, 2, device="cpu"),
    "numpy_device": lambda t: t.on_numpy + 1,
    "meta_device": lambda t: t.on_meta + 1,
    "ufunc": lambda t: ufuncs.log(t.array),
    "graph_dropped": lambda t: t.deep * t.deep,
    "backward": accumulated,
    "joint_backward": lambda t: autograd.grad(t.leaf / t.row, (t.leaf, t.row), t.x),
    "second_order": lambda t: gradient(t, *gradient(t, of.exp(t.leaf), create_graph=True)),
    "list_graph_dropped": lambda t: of.concat([t.deep, t.turned]),
    "list_backward": lambda t: gradient(t, of.concat([t.leaf, t.x[:0]])),
    "saved_list": lambda t: gradient(t, of.einsum("ij,j->ij", t.leaf, t.row)),
    "optional_backward": lambda t: gradient(t, of.linalg.pinv(t.leaf).mT),
    "recorded_out": overwritten,
    "recorded_view_write": written_through_a_view,
    "gradient_hook": partial(hooked, hook=unchanged),
    "saved_hooks": partial(packed, pack=unchanged, unpack=unchanged),
    "function": lambda t: gradient(t, Square.apply(t.leaf)),
    "data": given_other_data,
}
REFUSALS = {
    "argument_count": (TypeError, lambda t: of.add(t.x)),
    "keyword": (TypeError, lambda t: of.log(t.x, base=t.x)),
    "argument_type": (TypeError, lambda t: of.add(t.x, None)),
    "operator": (TypeError, lambda t: t.x + t),
    "dtype": (TypeError, lambda t: t.x & t.x),
    "shapes": (ValueError, lambda t: t.x + t.signed),
    "devices": (ValueError, lambda t: t.x + t.on_numpy),
    "integer": (OverflowError, lambda t: t.unsigned + -1),
    "axis": (np.exceptions.AxisError, lambda t: t.x.sum(2)),
    "index": (IndexError, lambda t: t.x[2]),
    "not_a_list": (TypeError, lambda t: of.concat(None)),
    "empty_list": (ValueError, lambda t: of.concat([])),
    "list_item": (TypeError, lambda t: of.concat([t.x] * 20 + [None])),
    "shape_rule": (ValueError, lambda t: of.stack([t.x, t.head])),
    "external_function": (IndexError, lambda t: of.take(t.signed, [5])),
    "composite_kernel": (ValueError, lambda t: of.clip(t.x, t.head)),
    "no_elements": (ValueError, lambda t: of.max(of.zeros(0))),
    "out_shape": (ValueError, lambda t: of.log(t.x, out=t.head)),
    "out_dtype": (TypeError, lambda t: of.modf(t.x, out=(t.out, t.signed))),
    "out_read_only": (ValueError, lambda t: of.log(t.x, out=t.frozen)),
    "out_leaf": (RuntimeError, lambda t: of.log(t.x, out=t.leaf)),
    "too_large": (ValueError, lambda t: of.zeros((2**40, 2**40))),
    "saved_value_written": (RuntimeError, spoiled),
    "gradient_hook": (LookupError, partial(hooked, hook=fail)),
    "pack_hook": (LookupError, partial(packed, pack=fail, unpack=unchanged)),
    "unpack_hook": (LookupError, partial(packed, pack=unchanged, unpack=fail)),
    "anomaly": (RuntimeError, with_nan),
}
PATHS |= {f"refused_{name}": partial(refused, *entry) for name, entry in REFUSALS.items()}


# NumPy sets no exception when it can't allocate an iterator, which these functions of its need.
USE_NUMPYS_ITERATOR = (
    "external_results",
    "external_with_length",
    "saved_list",
    "optional_backward",
)


def plain(result):
    if isinstance(result, Exception):
        raise result
    if isinstance(result, tuple):
        return list(map(plain, result))
    return result.shape, result.dtype, result.device != "meta" and result.tolist()


class CallPath:
    operands = Operands

    def __init__(self, name):
        self.call = PATHS[name]
        self.expected = plain(self.call(Operands()))
        self.uses_numpys_iterator = name in USE_NUMPYS_ITERATOR

    def is_right(self, result):
        return plain(result) == self.expected


@pytest.fixture(params=PATHS)
def path(request):
    return CallPath(request.param)


@pytest.fixture
def all_paths():
    return list(map(CallPath, PATHS))


@pytest.fixture(scope="session")
def shared_objects():
    """All that the core can reach and calls share: dtypes, names, kernels, callbacks and so on."""
    for call in PATHS.values():
        call(Operands())  # loads the ops' tables
    found, pending = {}, [None, True, False, NotImplemented, "cpu", "numpy", "meta"]
    pending += [value for module in (of, _C, _callbacks) for value in vars(module).values()]
    while pending:
        item = pending.pop()
        if id(item) not in found:
            found[id(item)] = item
            is_namespace = isinstance(item, dict) and "__builtins__" in item
            if not is_namespace and not isinstance(item, ModuleType | type):
                pending += gc.get_referents(item)
    gc.collect()
    gc.freeze()  # or each count walks all that earlier tests have cached
    return list(found.values())


@pytest.fixture
def growth(shared_objects):
    """How many memory blocks `work` leaves behind, or how far it moves any reference count."""

    def measure(work, operands):
        watched = [*shared_objects, *vars(operands).values()]
        watched += [tensor._storage for tensor in operands.tensors()]

        def counts():
            # The type cache keeps the names that NumPy looks up. Python 3.13 renamed this.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            gc.collect()
            blocks = sys.getallocatedblocks()
            return np.append(np.fromiter(map(sys.getrefcount, watched), np.int64), blocks)

        before = counts()
        work()
        return abs(counts() - before).max()

    return measure
