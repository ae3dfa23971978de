"""Random programs of views, writes, out=, .data and hooks, against a model in NumPy.

The model has no backward pass and no strides. It carries each element's derivatives forward, with
respect to every real coordinate of the leaves, so a write merely replaces numbers. Beside that it
notes which storage each derivative reads, and so knows whether backward must raise.
"""

import contextlib
import operator
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import opforge as of
from opforge import autograd

SHAPE = (3, 3)
COORDINATES = 2 * 2 * 9  # two leaves, with real and imaginary parts


class Product(autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        a, b = ctx.saved_tensors
        return grad * of.conj(b), grad * of.conj(a)


@dataclass
class Rule:
    op: object
    value: object
    tangent: object  # of the operands and then their tangents, whose coordinate axis is last
    reads: tuple  # for each operand, what its gradient needs: operand numbers, or "result"
    in_place: object = None
    has_out: bool = True


def column(x):
    return x[..., None]


def product_rule(a, b, da, db):
    return da * column(b) + column(a) * db


def matmul_rule(a, b, da, db):
    return np.einsum("ijp,jk->ikp", da, b) + np.einsum("ij,jkp->ikp", a, db)


RULES = [
    Rule(of.add, np.add, lambda a, b, da, db: da + db, ((), ()), operator.iadd),
    Rule(of.subtract, np.subtract, lambda a, b, da, db: da - db, ((), ()), operator.isub),
    Rule(of.multiply, np.multiply, product_rule, ((1,), (0,)), operator.imul),
    Rule(of.matmul, np.matmul, matmul_rule, ((1,), (0,)), operator.imatmul),
    Rule(Product.apply, np.multiply, product_rule, ((0, 1), (0, 1)), has_out=False),
    Rule(of.exp, np.exp, lambda a, da: column(np.exp(a)) * da, (("result",),)),
    Rule(of.expm1, np.expm1, lambda a, da: column(np.exp(a)) * da, ((0,),)),
    Rule(of.negative, np.negative, lambda a, da: -da, ((),)),
    Rule(of.sum, np.sum, lambda a, da: da.reshape(-1, COORDINATES).sum(0), ((),)),
]


@dataclass(eq=False)
class Memory:
    values: np.ndarray
    writes: int = 0


@dataclass(eq=False)
class Step:
    """Exists only for a value that depends on a leaf."""

    parents: list
    reads: list  # (memory, its count of writes at the time)

    def is_stale(self):
        seen, stack = set(), [self]
        while stack:
            step = stack.pop()
            if any(memory.writes != writes for memory, writes in step.reads):
                return True
            seen.add(step)
            stack += [parent for parent in step.parents if parent not in seen]
        return False


def follow(parents, reads=()):
    parents = [parent for parent in parents if parent]
    return Step(parents, list(reads)) if parents else None


@dataclass(eq=False)
class History:
    """Shared by a base and its views. Tangents are indexed as the memory is."""

    tangents: np.ndarray
    size: int
    step: Step | None
    is_leaf: bool = False


@dataclass(eq=False)
class Variable:
    tensor: of.Tensor
    memory: Memory
    places: np.ndarray
    history: History
    is_view: bool = False

    @property
    def value(self):
        return np.array(self.memory.values[self.places])

    @property
    def tangent(self):
        return self.history.tangents[self.places].copy()


def blank_tangents(memory):
    return np.zeros((memory.values.size, COORDINATES), complex)


def fresh(tensor, value, tangent=0, step=None):
    memory = Memory(np.array(value).ravel())
    places = np.arange(memory.values.size).reshape(np.shape(value))
    history = History(blank_tangents(memory), places.size, step)
    history.tangents[places] = tangent
    return Variable(tensor, memory, places, history)


def fits(shape, target):
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


def assert_close(found, expected, tolerance):
    """NumPy's assertion takes longer than the program that it checks."""
    assert found.shape == expected.shape
    assert (abs(found - expected) < tolerance * (1 + abs(expected))).all(), (found, expected)


class Program:
    def __init__(self, seed, device, directory):
        self.rng = np.random.default_rng(seed)
        self.device, self.directory = device, directory
        self.complex_share = (0, 0.5, 1)[seed % 3]
        self.leaves = [self.new_leaf(number) for number in range(2)]
        copies = [
            fresh(x.tensor * 1, x.value, x.tangent, follow([x.history.step])) for x in self.leaves
        ]
        self.pool = [*self.leaves, *copies, self.constant(SHAPE)]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def draw(self, shape, is_complex):
        real, imaginary = self.rng.uniform(-1, 1, (2, *shape))
        return np.array(real + 1j * imaginary if is_complex else real)

    def constant(self, shape, is_complex=None):
        if is_complex is None:
            is_complex = self.rng.random() < self.complex_share
        value = self.draw(shape, is_complex)
        return fresh(of.asarray(value.copy(), device=self.device), value)

    def new_leaf(self, number):
        leaf = self.constant(SHAPE)
        leaf.tensor.requires_grad = True
        leaf.history.step, leaf.history.is_leaf = Step([], []), True
        leaf.history.tangents[:, 18 * number : 18 * number + 9] = np.eye(9)
        if leaf.tensor.dtype.kind == "c":
            leaf.history.tangents[:, 18 * number + 9 : 18 * number + 18] = 1j * np.eye(9)
        return leaf

    def hooks(self):
        kind = self.rng.integers(10)
        if kind == 0:
            return autograd.save_on_disk(self.directory)
        if kind < 3:
            return autograd.saved_tensors_hooks(lambda t: t, lambda t: t)
        if kind < 5:
            return autograd.saved_tensors_hooks(
                lambda t: t.numpy().copy(), lambda a: of.asarray(a, device=self.device)
            )
        return contextlib.nullcontext()

    def take_view(self):
        x = self.pick(self.pool)
        keys = [slice(None), slice(1, None), slice(None, -1), slice(None, None, 2), 0, -1]
        key = (*(self.pick(keys) for _ in x.places.shape), ...)
        views = [(lambda t: t[key], x.places[key]), (of.flip, np.flip(x.places))]
        if x.places.ndim == 2:
            views.append((of.matrix_transpose, x.places.T))
        if x.tensor._contiguous:
            views.append((lambda t: of.reshape(t, (-1,)), x.places.ravel()))
        view, places = self.pick(views)
        if places.size:
            self.pool.append(Variable(view(x.tensor), x.memory, np.array(places), x.history, True))

    def take_data(self):
        x = self.pick(self.pool)
        history = History(blank_tangents(x.memory), x.places.size, None)
        self.pool.append(Variable(x.tensor.data, x.memory, x.places, history))

    def set_data(self):
        x = self.pick(self.pool)
        others = [
            y
            for y in self.pool
            if (y.places.shape, y.tensor.dtype) == (x.places.shape, x.tensor.dtype)
            and y.memory is not x.memory
        ]
        source = self.pick([*others, self.constant(x.places.shape, x.tensor.dtype.kind == "c")])
        x.tensor.data = source.tensor
        is_leaf = x.history.is_leaf and not x.is_view
        history = History(blank_tangents(source.memory), x.places.size, x.history.step, is_leaf)
        history.tangents[source.places] = x.tangent
        x.memory, x.places, x.history, x.is_view = source.memory, source.places, history, False

    def write(self, target, value, tangent, step, perform):
        if self.rng.random() < 0.15:
            with of.no_grad():
                perform()
        elif target.history.is_leaf:
            with pytest.raises(RuntimeError, match="leaf"):
                perform()
            return
        else:
            perform()
            history = target.history
            history.tangents[target.places] = tangent
            remainder = history.step if target.places.size < history.size else None
            history.step = follow([step, remainder])
        target.memory.values[target.places] = value
        target.memory.writes += 1

    def assign(self):
        target = self.pick(self.pool)
        sources = [
            x
            for x in self.pool
            if fits(x.places.shape, target.places.shape)
            and np.can_cast(x.tensor.dtype, target.tensor.dtype)
        ]
        x = self.pick([*sources, self.constant((), False)])
        self.write(
            target,
            x.value,
            x.tangent,
            x.history.step,
            lambda: operator.setitem(target.tensor, ..., x.tensor),
        )

    def compute(self, writes=False):
        rule = self.pick(RULES)
        operands = [self.pick(self.pool) for _ in rule.reads]
        values, tensors = [x.value for x in operands], [x.tensor for x in operands]
        try:
            value = np.array(rule.value(*values))
            tangent = rule.tangent(*values, *(x.tangent for x in operands))
        except ValueError:  # the shapes don't go together
            return
        if abs(value).max() > 20:
            return
        targets = [
            x
            for x in self.pool
            if x.places.shape == value.shape and np.can_cast(value.dtype, x.tensor.dtype)
        ]
        out = self.pick(targets) if writes and targets and rule.has_out else None
        result = None if out else fresh(rule.op(*tensors), value, tangent)
        needs = {
            r for x, rs in zip(operands, rule.reads, strict=True) if x.history.step for r in rs
        }
        memories = [operands[r].memory for r in needs - {"result"}]
        memories += [result.memory] if result and "result" in needs else []
        # What an op needs from the storage of its own `out` is kept apart.
        reads = [(m, m.writes) for m in memories if not (out and m is out.memory)]
        step = follow([x.history.step for x in operands], reads)
        if result:
            result.history.step = step
            if step and self.rng.random() < 0.2:
                result.tensor.register_hook(lambda grad: grad * 0.5)
                result.history.tangents *= 0.5
            self.pool.append(result)
        elif out is operands[0] and rule.in_place:
            self.write(out, value, tangent, step, lambda: rule.in_place(*tensors))
        else:
            self.write(out, value, tangent, step, lambda: rule.op(*tensors, out=out.tensor))

    def run(self):
        actions = [self.take_view] * 4 + [self.compute] * 5 + [lambda: self.compute(True)] * 4
        actions += [self.assign, self.assign, self.take_data, self.set_data]
        for _ in range(self.rng.integers(4, 30)):
            with self.hooks():
                self.pick(actions)()

    def gradients(self, tensor, upstream):
        leaves = [leaf.tensor for leaf in self.leaves]
        way = self.rng.integers(3)
        if way:
            return autograd.grad(tensor, leaves, upstream, True, way == 2, allow_unused=True)
        for leaf in leaves:
            leaf.grad = None
        tensor.backward(upstream, retain_graph=True)
        return [leaf.grad for leaf in leaves]

    def check(self, x):
        assert_close(x.tensor.detach().numpy(), x.value, 1e-9)
        if not x.history.step and not x.tensor.requires_grad:
            return "constant"
        upstream = self.constant(x.places.shape, x.tensor.dtype.kind == "c")
        if x.history.step and x.history.step.is_stale():
            with pytest.raises(RuntimeError, match=r"^\w+: a value saved .* was modified"):
                self.gradients(x.tensor, upstream.tensor)
            return "error"
        found = [
            np.zeros(SHAPE) if gradient is None else gradient.detach().numpy()
            for gradient in self.gradients(x.tensor, upstream.tensor)
        ]
        expected = (column(upstream.value.conj()) * x.tangent).real.reshape(-1, COORDINATES).sum(0)
        assert_close(np.ravel([(g.real, g.imag) for g in found]), expected, 1e-8)
        return "gradient"


def run_program(seed, device, directory):
    program = Program(seed, device, directory)
    try:
        program.run()
        return Counter(map(program.check, program.pool))
    except BaseException as error:
        error.add_note(f"seed {seed}")
        raise


@pytest.mark.parametrize(
    ("device", "first_seed"), [("cpu", 0), ("cpu", 250), ("cpu", 500), ("numpy", 750)]
)
def test_the_right_gradient_or_the_error_exactly_when_due(first_seed, device, tmp_path):
    seeds = range(first_seed, first_seed + 250)
    outcomes = sum((run_program(seed, device, tmp_path) for seed in seeds), Counter())
    assert outcomes["gradient"] > 1000
    assert outcomes["error"] > 100
