"""The same text as an op with a signature, and as NumPy on one block at a time."""

import ast
import json
import re
from textwrap import dedent, indent

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad


class _Selections(ast.NodeTransformer):
    def visit_AugAssign(self, node):
        """Not in place."""
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, self.visit(node.value))
        return ast.Assign([node.target], value)

    def visit_IfExp(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("where", ast.Load()), [node.test, node.body, node.orelse], [])


def _logsumexp(x, axis=None):
    return np.log(np.sum(np.exp(x), axis))


NUMPY = {name: getattr(np, name) for name in np.__all__ if not name.startswith("_")} | {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logsumexp": _logsumexp,
    "softmax": lambda x: np.exp(x - _logsumexp(x)),
    "cumulative_sum": lambda x, include_initial=False: np.cumsum([0] * include_initial + list(x)),
    "cumulative_prod": np.cumprod,
    "astype": lambda x, dtype: np.asarray(x).astype(dtype),
}


class Case:
    """`args` is as in an entry. `sizes` gives each dimension a length.

    Given a `twin`, NumPy runs that text instead: Python has no loop that ends for each element.
    """

    def __init__(self, name, signature, args, kernel, keys="backward: auto", twin=None, **sizes):
        self.name, self.signature, self.keys = name, signature, keys
        self.kernel, self.twin = (dedent(text).strip() for text in (kernel, twin or kernel))
        self.args = args.split(", ")
        self.names = [each.partition(":")[0] for each in self.args]
        self.sizes = {"n": 5, "m": 3, "k": 4} | sizes
        sides = (re.findall(r"\((.*?)\)", side) for side in signature.split("->"))
        self.cores, self.result_cores = ([re.findall(r"\w+", s) for s in side] for side in sides)

    def __repr__(self):
        return self.name

    def entry(self, dtypes="[float64]"):
        results = "results: [a, b], " if len(self.result_cores) > 1 else ""
        return (
            f"  {self.name}: {{doc: T, signature: '{self.signature}', dtypes: {dtypes}, "
            f"args: [{', '.join(self.args)}], {results}{self.keys}, "
            f"kernel: {json.dumps(self.kernel)}}}\n"
        )

    def shape(self, core, sizes):
        return tuple(int(each) if each.isdigit() else sizes[each] for each in core)

    def draw(self, batches, seed=0, dtype="float64", **sizes):
        generator, sizes, arrays = np.random.default_rng(seed), self.sizes | sizes, []
        for declared, core, batch in zip(self.args, self.cores, batches, strict=False):
            shape = batch + self.shape(core, sizes)
            values = generator.uniform(-1, 1, shape)
            if declared.endswith("bool"):
                values = values > -0.4
            elif declared.endswith("int"):
                values = generator.integers(-2, 3, shape)
            elif dtype.startswith("complex"):
                values = (values + 1j * generator.uniform(-1, 1, shape)).astype(dtype)
            else:
                values = values.astype(dtype)
            arrays.append(np.asarray(values))
        return arrays

    def by_numpy(self, *arrays, **more):
        tree = _Selections().visit(ast.parse(f"def kernel():\n{indent(self.twin, '  ')}"))
        (function,) = tree.body
        function.args.args = [ast.arg(name) for name in self.names]
        function.body[-1] = ast.Return(function.body[-1].value)
        code = compile(ast.fix_missing_locations(tree), "kernel", "exec")

        def block(*blocks):
            names = NUMPY | more
            for core, each in zip(self.cores, blocks, strict=True):
                names |= dict(zip(core, np.shape(each), strict=True))
            exec(code, names)
            with np.errstate(all="ignore"):
                return names["kernel"](*blocks)

        results = np.vectorize(block, signature=self.signature)(*arrays)
        return results if isinstance(results, tuple) else (results,)


def parts(results):
    return results if isinstance(results, tuple) else (results,)


def gradients(op, arrays, device, order=1, create_graph=False):
    """Of a weighted sum of the results; then of the same of those gradients."""
    inputs = [of.asarray(x, device=device, requires_grad=x.dtype.kind in "fc") for x in arrays]
    wanted = [x for x in inputs if x.requires_grad]
    found = parts(op(*inputs))
    for left in reversed(range(order)):
        total = weighted(found) + 0 * sum(of.real(of.sum(x)) for x in wanted)
        found = grad(total, wanted, create_graph=create_graph or left > 0)
    return [np.asarray(each.detach().to_device("cpu")) for each in found]


def weighted(values):
    library = of if isinstance(values[0], of.Tensor) else np
    weights = (np.cos(1 + np.arange(v.size)).reshape(v.shape) for v in values)
    turned = (v * (0.6 + 0.8j) if v.dtype.kind == "c" else v for v in values)
    return sum(library.sum(library.real(v) * w) for v, w in zip(turned, weights, strict=True))


def by_differences(function, arrays, step=1e-6):
    found = []
    for number, x in enumerate(arrays):
        if x.dtype.kind not in "fc":
            continue
        found.append(slope := np.zeros_like(x))
        for index in np.ndindex(x.shape):
            for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
                ends = []
                for sign in (1, -1):
                    moved = x.copy()
                    moved[index] += sign * step * unit
                    ends.append(weighted(function(*arrays[:number], moved, *arrays[number + 1 :])))
                slope[index] += unit * (ends[0] - ends[1]) / (2 * step)
    return found


def check_a_large_batch(op, case, arrays):
    """It takes the loops that run across the batch, and must not change a block's bits."""
    batches = [x.shape[: x.ndim - len(core)] for x, core in zip(arrays, case.cores, strict=True)]
    if not (batch := np.broadcast_shapes(*batches)):
        return
    rows = np.random.default_rng(0).integers(0, batch[-1], 70)
    large = [
        np.take(x, rows, len(own) - 1) if own[-1:] == batch[-1:] else x
        for x, own in zip(arrays, batches, strict=True)
    ]
    for found, few in zip(parts(op(*large)), parts(op(*arrays)), strict=True):
        assert_array_equal(found, np.take(few.numpy(), rows, len(batch) - 1))
    by_device = (gradients(op, large, device) for device in ("cpu", "numpy"))
    for found, expected in zip(*by_device, strict=True):
        assert_allclose(found, expected, 1e-10, 1e-10, equal_nan=False)


def check_to_second_order(op, case, arrays, **more):
    """The fused loops against NumPy, and the op-by-op formulas against both."""

    def truth(*given):
        return case.by_numpy(*given, **more)

    def close(found, expected, tolerance):
        assert len(found) == len(expected)
        for each, other in zip(found, expected, strict=True):
            assert each.shape == other.shape
            assert_allclose(each, other, tolerance, tolerance, equal_nan=False)

    for device in ("cpu", "numpy"):
        results = parts(op(*(of.asarray(x, device=device) for x in arrays)))
        close([np.asarray(each.to_device("cpu")) for each in results], truth(*arrays), 1e-12)
    first = gradients(op, arrays, "cpu")
    close(first, by_differences(truth, arrays), 1e-6)
    close(gradients(op, arrays, "numpy"), first, 1e-11)
    close(gradients(op, arrays, "cpu", create_graph=True), first, 1e-11)
    second = by_differences(lambda *given: gradients(op, given, "cpu"), arrays)
    close(gradients(op, arrays, "cpu", order=2), second, 1e-5)
    check_a_large_batch(op, case, arrays)
