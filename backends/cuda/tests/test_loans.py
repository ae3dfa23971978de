"""Calls on another framework's memory and streams, through the CuPy face and a stand-in for CuPy.

The emulator runs a stream's work only when that stream is waited for, so work on a wrong one shows.
"""

import gc
import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from cuda.bindings import driver
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
import opforge_ops
from opforge_codegen.build.compiler import build
from opforge_core._faces import calling
from opforge_core._faces.operators import find_operator
from opforge_cuda import CUDAError
from opforge_testing import findings
from opforge_testing.checks import faces
from opforge_testing.description import described
from opforge_testing.inputs.forms import forms_of

X = np.random.default_rng(0).uniform(0.5, 2, (3, 8)).astype(np.float32)


@pytest.fixture(autouse=True)
def _on_a_side_stream():
    with cupy.new_stream():
        yield


@pytest.fixture
def ops():
    return opforge_ops.cupy


@contextmanager
def no_wait_copy_or_memory_of_its_own():
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "StreamSynchronize",
            "MemcpyHtoDAsync",
            "MemcpyDtoHAsync",
            "MemAllocFromPoolAsync",
        ):
            patch.delattr(driver, f"cu{name}")
        patch.delattr(cupy, "copyto")
        yield


CALLS = {
    "opforge_ops::multiply": (X, 2.5),
    "opforge_ops::sum": (X, 1),
    "opforge_ops::var": (X, 1),
    "opforge_ops::matmul": (X, X.T.copy()),
    "opforge_ops::take": (X, np.array([2, -1, 2]), 1),
    "opforge_ops::reshape": (X, (8, 3)),
    "lent::rms_norm": (X, X[0], 0.25),
    "lent::cross_entropy": (X, np.array([1, 7, -100])),
}


def applied(name, arguments):
    """The step of a call, its inputs and outputs, and the framework."""
    from opforge_core._faces.cupy.framework import Cupy

    class Noting(Cupy):
        def apply(self, step, inputs):
            self.last = step, inputs, super().apply(step, inputs)
            return self.last[-1]

    operator, framework = find_operator(name), Noting(name)
    calling.call(framework, operator, operator.op._bind(*arguments)[0])
    return *framework.last, framework


def first_gradient(grad, step, inputs, outputs, framework):
    """As PyTorch's face computes it on a GPU, with zeros for what it hasn't saved."""
    (pullback,) = step.pullbacks(1 | step.recheck, (1 << len(outputs)) - 2)
    values = [*inputs, *outputs]
    zeros = [framework.expanded(framework.number(0, each.dtype), each.shape) for each in values]
    available = [*[grad] * len(outputs), *values, *zeros]
    return framework.apply(pullback.step, [available[i] for i in pullback.sources])[0]


def lend(arguments):
    return [cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.usefixtures("lent")
def test_values_and_gradients_need_no_wait(name):
    x = of.asarray(X, requires_grad=True)
    expected = find_operator(name).op(x, *CALLS[name][1:])
    seed = np.arange(1, expected.size + 1, dtype=np.float32).reshape(expected.shape)
    expected.backward(of.asarray(seed))
    grad, *arguments = lend([seed, *CALLS[name]])
    with no_wait_copy_or_memory_of_its_own():
        step, inputs, outputs, framework = applied(name, arguments)
        gradient = first_gradient(grad, step, inputs, outputs, framework)
    assert_allclose(outputs[0].get(), expected.tolist(), 1e-5)
    assert_allclose(gradient.get(), x.grad.tolist(), 1e-5, 1e-6)
    assert outputs[0].data.ptr in set(cupy.allocations) - {arguments[0].data.ptr}


@pytest.mark.parametrize(
    "take", [np.transpose, lambda x: x[1:, 1:], lambda x: x[::-1, ::-3], lambda x: x[:0]]
)
def test_any_view_is_read_where_it_lies(ops, take):
    view = cupy.asarray(X).viewed(take)
    before = len(cupy.allocations)
    assert_array_equal(ops.multiply(view, view).get(), take(X) ** 2)
    assert len(cupy.allocations) - before == (1 if take(X).size else 3)


def test_a_graph_replays_with_new_values(ops, lent):
    x, labels = lend([X, np.array([0, 1, 2])])

    def model():
        return lent.cupy.cross_entropy(lent.cupy.rms_norm(ops.multiply(x, 3), x, 0.5), labels)

    model()
    loss, replay = cupy.captured(model)
    for values, classes in [(X * 2, [3, 8, 4]), (X + 1, [5, 6, 7])]:
        x.set(values), labels.set(classes), replay()
        if 8 in classes:
            assert np.isnan(loss.get()).all()
        else:
            expected = lent.cross_entropy(lent.rms_norm(values * 3, values, 0.5), classes)
            assert_allclose(loss.get(), expected.tolist(), 1e-5)


def test_an_index_out_of_range_gives_nan_or_else_raises(ops):
    x, integers, far = lend([X, np.arange(4), np.array([0, 9])])
    assert np.isnan(ops.take(x, far, axis=1).get()).all()
    with pytest.raises(IndexError, match="out of bounds"):
        ops.take(integers, far, axis=0)
    with pytest.raises(IndexError, match="out of bounds"):  # the loan has ended
        of.take(of.asarray(X, device="cuda"), of.asarray([9], device="cuda"), 1)


@pytest.mark.parametrize(
    ("name", "arguments", "seed"),
    [
        ("lent::cross_entropy", lambda i: (X, np.array([1, i, -100])), X[:, 0]),
        ("lent::shifted", lambda i: (X, X[0], np.array([0, i, 1])), X),
        ("opforge_ops::take", lambda i: (X, np.array([i]), 1), X[:, :1]),
    ],
)
@pytest.mark.usefixtures("lent")
def test_the_gradients_of_a_bad_index_are_nan(name, arguments, seed):
    for index, test in (7, np.isfinite), (-8, np.isfinite), (8, np.isnan), (-9, np.isnan):
        grad, *given = lend([seed, *arguments(index)])
        with no_wait_copy_or_memory_of_its_own():
            gradient = first_gradient(grad, *applied(name, given))
        assert test(gradient.get()).all()


def test_temporaries_go_back_at_once(ops, lent):
    """Inductor's graphs refuse an op that keeps one."""
    x, labels = lend([X, np.array([0, 1, 2])])
    gc.collect()
    held = set(cupy.pointers)
    gc.disable()
    try:
        ops.var(lent.cupy.cross_entropy(ops.multiply(x, 3), labels))
        assert set(cupy.pointers) == held
    finally:
        gc.enable()


def test_a_tensor_that_is_dropped_during_a_capture_does_not_end_it(ops):
    x, own = cupy.asarray(X), [of.ones(3, device="cuda")]
    ops.negative(x)
    (_, y), replay = cupy.captured(lambda: (own.clear(), ops.negative(x)))
    replay()
    assert_array_equal(y.get(), -X)
    with pytest.raises(CUDAError, match="CAPTURE_INVALIDATED"):  # as freeing would have
        cupy.captured(lambda: of.empty(3, device="cuda"))


def test_what_a_graph_cannot_hold_is_refused(ops):
    integers, z = lend([np.arange(4), X.astype(np.complex64)])
    for call in (lambda: ops.take(integers, integers, axis=0)), (lambda: ops.pow(z, z)):
        call()
        with pytest.raises(CUDAError, match="captured in a CUDA graph: it must wait"):
            cupy.captured(call)
    small = cupy.asarray(np.ones(2, np.int16))
    with pytest.raises(CUDAError, match="run it once beforehand"):
        cupy.captured(lambda: ops.bitwise_xor(small, cupy.ndarray((2,), np.int8, small.data)))


def test_each_thread_has_its_own_gpu_and_stream(ops, monkeypatch):
    monkeypatch.setenv("EMULATED_DEVICES", "2")

    def scaled(i):
        with cupy.new_stream(device=i % 2):
            return ops.multiply(cupy.asarray(X), i).get()

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(scaled, range(8))), [X * i for i in range(8)])
    first = cupy.asarray(X)
    with cupy.new_stream(device=1), pytest.raises(ValueError, match="on GPU 0, but the current"):
        ops.multiply(first, 2)


def test_the_default_stream(ops):
    with ThreadPoolExecutor(1) as pool:  # a new thread has no other
        assert_array_equal(
            pool.submit(lambda: ops.multiply(cupy.asarray(X), 2).get()).result(), X * 2
        )


def test_the_threads_own_default_stream(ops):
    with cupy.new_stream(handle=2):
        assert_array_equal(ops.multiply(cupy.asarray(X), 2).get(), X * 2)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("reshape", [(4, -1)]),
        ("permute_dims", [(1, 0)]),
        ("flip", []),
        ("broadcast_to", [(2, 3, 8)]),
        ("expand_dims", [1]),
        ("matrix_transpose", []),
    ],
)
def test_a_view_op_gives_a_view(ops, name, arguments):
    x = cupy.asarray(X)
    view = getattr(ops, name)(x, *arguments)
    x.set(-X)
    assert_array_equal(view.get(), getattr(of, name)(-X, *arguments).numpy())


def test_reshape_copies_as_it_is_told(ops):
    x = cupy.asarray(X)
    assert ops.reshape(x, (24,), copy=True).data.ptr != x.data.ptr
    assert_array_equal(ops.reshape(x.transpose((1, 0)), (24,)).get(), X.T.ravel())
    with pytest.raises(ValueError, match="copy is False"):
        ops.reshape(x.transpose((1, 0)), (24,), copy=False)


def test_out_is_written_where_it_lies(ops, lent):
    x, frame, normed = lend([X, np.zeros((3, 16), np.float32), X])
    before = len(cupy.allocations)
    with no_wait_copy_or_memory_of_its_own():
        ops.add(x, x, out=x)
        ops.add(x, x, out=frame[::-1, ::2])
        assert len(cupy.allocations) == before
        assert lent.cupy.rms_norm(x, x[0], out=normed) is normed
    assert_array_equal(frame.get()[::-1, ::2], 4 * X)
    assert not frame.get()[:, 1::2].any()
    assert_allclose(normed.get(), lent.rms_norm(2 * X, 2 * X[0]).numpy(), 1e-6)


def test_an_out_that_overlaps_or_differs_is_filled_by_a_copy(ops, lent):
    x, wide, square = lend([X, X.astype(np.float64), X[:, :3]])
    ops.multiply(x, 2, out=wide)
    assert_array_equal(wide.get(), X * 2)
    ops.cumulative_sum(x, axis=1, out=wide)
    assert_allclose(wide.get(), np.cumsum(X, 1), 1e-6)
    lent.cupy.rms_norm(x[:, :3], x[0, :3], axis=0, out=square)
    assert_allclose(square.get(), lent.rms_norm(X[:, :3], X[0, :3], axis=0).numpy(), 1e-6)
    ops.multiply(x[:, :-1], 2, out=x[:, 1:])
    assert_array_equal(x.get()[:, 1:], X[:, :-1] * 2)
    with pytest.raises(ValueError, match="out overlaps itself"):
        ops.multiply(x, 2, out=cupy.broadcast_to(x[0], X.shape))


@pytest.mark.parametrize("name", ["subtract", "flip", "sum", "sort"])
def test_the_harness_checks_this_face(name):
    with findings.collected() as found:
        faces.check(forms_of(described(f"opforge_ops.{name}"))[0], np.dtype(np.float32), "cupy")
    assert (found.omission, bool(found.tried)) == (
        ("cuda doesn't have this op", False) if name == "sort" else (None, True)
    )


def test_a_pack_without_c_whose_op_is_called_cupy(tmp_path, monkeypatch):
    entry = "{doc: T, signature: (n)->(n), args: [x], dtypes: floats, kernel: x / sum(x), "
    (tmp_path / "p.yaml").write_text(
        f"format: 1\npack: lent_no_c\nops: {{cupy: {entry}backward: auto}}}}"
    )
    build(tmp_path / "p.yaml", tmp_path, no_c=True)
    monkeypatch.syspath_prepend(tmp_path)
    found = importlib.import_module("lent_no_c").cupy_.cupy(cupy.asarray(X))
    assert_allclose(found.get(), X / X.sum(1, keepdims=True), 1e-6)


def test_out_and_mistakes(ops):
    x, out = lend([X, X])
    assert ops.multiply(x, 2, out=out) is out
    assert_array_equal(out.get(), X * 2)
    with pytest.raises(ValueError, match="out has shape"):
        ops.multiply(x, 2, out=cupy.asarray(X[0]))
    with pytest.raises(TypeError, match=r"must be a cupy\.ndarray or a number, not ndarray"):
        ops.multiply(x, X)
    with pytest.raises(TypeError, match=r"not supported in float32 on 'cuda'.*to the CPU"):
        ops.sort(x)
    with pytest.raises(ValueError, match="aren't aligned"):
        ops.multiply(cupy.ndarray((2,), np.float32, SimpleNamespace(ptr=x.data.ptr + 1)), 2)
