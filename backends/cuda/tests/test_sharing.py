"""`cuda` tensors by DLPack and `__cuda_array_interface__`, with a stand-in for CuPy."""

import ctypes
import gc
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
import opforge_ops

X = np.arange(12, dtype=np.float32).reshape(3, 4)
VIEWS = [
    lambda x: x,
    lambda x: x.mT,
    lambda x: x[::-1, 1::2],
    lambda x: x[1, 2, ...],
    lambda x: x[:0],
]


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
    )


def header_of(capsule):
    form = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(
        form(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    )


def foreign(x):
    """As another library's array."""
    return SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)


def address_of(x):
    return x.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("take", VIEWS)
def test_both_protocols_share_any_view(take):
    x = of.asarray(X, device="cuda")
    theirs = cupy.asarray(take(x))
    ours = of.asarray(theirs, copy=False), of.from_dlpack(foreign(take(x)), copy=False)
    x *= 2
    assert_array_equal(theirs.get(), take(X * 2))
    for each in ours:
        assert (each.device, each.shape) == ("cuda", take(X).shape)
        assert each.tolist() == take(X * 2).tolist()


@pytest.mark.parametrize(
    "share", [lambda x: of.asarray(cupy.asarray(x)), lambda x: of.from_dlpack(foreign(x))]
)
def test_memory_that_is_shared_twice_is_known_to_overlap(share):
    values = np.arange(2000, dtype=np.float32)
    for source in (lambda x: x, share):
        x = of.asarray(values, device="cuda")
        of.add(source(x[:-5]), 1, out=share(x[5:]))
        assert x[5:].tolist() == (values[:-5] + 1).tolist()
    x = of.asarray(values, device="cuda")
    x[...] = share(x[::-1])
    assert x.tolist() == values[::-1].tolist()
    with pytest.raises(ValueError, match="overlap"):
        of.modf(x[:8], out=(x[8:16], share(x[12:20])))
    of.modf(x[:8] + 0.5, out=(share(x[8:24:2]), share(x[9:24:2])))
    assert x[8:12].tolist() == [0.5, 1999, 0.5, 1998]


def test_a_capsule_says_where_the_memory_is():
    x = of.asarray(X, device="cuda")
    header = header_of(capsule := x[1:].__dlpack__(stream=1, dl_device=(2, 0)))
    assert (header.data, list(header.device)) == (address_of(x) + 16, [2, 0])
    header = header_of(capsule := x.astype("bfloat16").__dlpack__())
    assert list(header.dtype) == [4, 16, 1, 0]
    capsule = x.__dlpack__(copy=True)
    assert header_of(capsule).data != address_of(x)
    assert of.from_dlpack(foreign(x.astype("bfloat16"))).tolist() == X.tolist()
    assert_array_equal(np.from_dlpack(x, device="cpu"), X)


def test_shared_memory_outlives_its_tensor():
    x = of.asarray(X, device="cuda")
    capsule = x.__dlpack__()
    producer = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (2, 0))
    x.data = of.zeros_like(x)
    y = of.from_dlpack(producer)
    del x, producer
    capsule = None
    gc.collect()
    assert (y + 0).tolist() == y.tolist() == X.tolist()


def test_work_is_ordered_between_streams():
    with cupy.new_stream():
        x = of.asarray(X, device="cuda")
        x += 1
        x.__dlpack__(stream=cupy.cuda.get_current_stream().ptr)
        tripled = opforge_ops.cupy.multiply(cupy.asarray(x), 3)
        assert of.asarray(tripled).tolist() == (3 * X + 3).tolist()


def test_copies_and_what_is_read_only():
    x = of.asarray(X, device="cuda")
    copies = of.from_dlpack(foreign(x), copy=True), of.asarray(cupy.asarray(x), copy=True)
    assert address_of(x) not in map(address_of, copies)
    assert of.from_dlpack(foreign(x), device="cpu").numpy().tolist() == X.tolist()
    rows = of.broadcast_to(x[0], X.shape)
    for shared in of.from_dlpack(foreign(rows)), of.asarray(cupy.asarray(rows)):
        with pytest.raises(ValueError, match="read-only"):
            shared += 1


def test_without_the_plug_in_an_array_may_copy_itself_to_the_host(monkeypatch):
    theirs = SimpleNamespace(
        __cuda_array_interface__=of.asarray(X, device="cuda").__cuda_array_interface__,
        __array__=lambda *_, **__: X,
    )
    monkeypatch.setattr("opforge_core._devices.creation.installed", tuple)
    monkeypatch.setattr("opforge_core._devices.creation.loaded", {})
    ours = of.asarray(theirs)
    assert (ours.device, ours.tolist()) == ("cpu", X.tolist())


def test_refusals(monkeypatch):
    x = of.asarray(X, device="cuda")
    assert not hasattr(of.asarray(X), "__cuda_array_interface__")
    assert not hasattr(x.astype("bfloat16"), "__cuda_array_interface__")
    with pytest.raises(ValueError, match="stream must be"):
        x.__dlpack__(stream=0)
    with pytest.raises(BufferError, match="but not to"):
        x.__dlpack__(dl_device=(2, 1))
    for share in (address_of, of.Tensor.__dlpack__):
        with pytest.raises(BufferError, match="requires grad"):
            share(x.requires_grad_())
    monkeypatch.setenv("EMULATED_DEVICES", "2")
    with cupy.new_stream(device=1), pytest.raises(ValueError, match="on GPU 1"):
        of.asarray(cupy.asarray(X))
