"""The out= contract. tests/autograd has its gradients."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opforge as of


def test_the_call_returns_out_and_counts_the_write(device):
    buffer = of.zeros(6, device=device)
    out = buffer[::2]
    version = buffer._version
    assert of.add(of.arange(3.0, device=device), 1, out=out) is out
    assert buffer.tolist() == [1, 0, 2, 0, 3, 0]
    assert buffer._version == version + 1


def test_two_tensors_on_one_array_need_no_temporary():
    array = np.arange(100_003.0)
    x, out = of.asarray(array), of.asarray(array)
    of.negative(x[:1])  # loads the op
    tracemalloc.start()
    of.negative(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 10
    np.testing.assert_array_equal(array, -np.arange(100_003.0))


def test_overlap_with_the_inputs(device):
    a = of.asarray([[1, 2], [3, 4]], device=device)
    assert of.matmul(a, a, out=a).tolist() == [[7, 10], [15, 22]]
    v = of.arange(8.0, device=device)
    assert of.add(v[0:6:2], 10, out=v[2:8:2]).tolist() == [10, 12, 14]
    v = of.arange(4.0, device=device)
    v += v[1]
    assert v.tolist() == [1, 2, 3, 4]
    v[1:] = v[:-1]
    assert v.tolist() == [1, 1, 2, 3]


def test_overlap_between_two_wrappers_of_one_array():
    array = np.arange(5000.0)
    of.negative(of.asarray(array[:-1]), out=of.asarray(array[1:]))
    assert array[1:].tolist() == list(range(0, -4999, -1))


def test_the_op_computes_in_its_own_dtype_and_then_casts(device):
    small = of.full(2, 100, of.int8, device)
    assert of.add(small, small, out=of.zeros(2, device=device)).tolist() == [-56, -56]
    third = of.divide(of.ones(1, of.float16, device), 3, out=of.zeros(1, device=device))
    assert third.item() == float(np.float16(1 / 3))


def test_several_results(device):
    x = of.asarray([1.5, -2.25], device=device)
    whole = of.zeros(2, of.float32, device)
    result = of.modf(x, out=(x, whole))
    assert result.fraction is x and result.whole is whole
    assert (x.tolist(), whole.tolist()) == ([0.5, -0.25], [1, -2])
    pairs = of.zeros((2, 2), device=device)
    of.modf(of.asarray([1.5, 2.25], device=device), out=(pairs[:, 0], pairs[:, 1]))
    assert pairs.tolist() == [[0.5, 1], [0.25, 2]]


REFUSED = [
    (lambda b: of.add(of.ones(4), 1, out=b[:2]), ValueError, r"out has shape \(2,\)"),
    (lambda b: of.add(of.ones(1), 1, out=b), ValueError, "out has shape"),
    (lambda b: of.sum(b, out=b[:1]), ValueError, "out has shape"),
    (lambda b: of.add(b, 1j, out=b), TypeError, "same_kind"),
    (lambda b: of.log(b, out=b.numpy()), TypeError, "must be a Tensor"),
    (lambda b: of.log(b, out=of.broadcast_to(b[:1], (4,))), ValueError, "overlaps itself"),
    (lambda b: of.log(b.to_device("numpy"), out=b), ValueError, "device"),
    (lambda b: of.modf(b, out=b), TypeError, "tuple of 2"),
    (lambda b: of.modf(b, out=(b, b)), ValueError, "overlap"),
    (lambda b: of.modf(b + 0.5, out=(b, of.zeros(3))), ValueError, "out has shape"),
    (lambda b: of.modf(b + 0.5, out=(b, of.zeros(4, of.int8))), TypeError, "same_kind"),
    (lambda b: of.reshape(b, 4, out=b), TypeError, "unexpected keyword"),
    (lambda b: b.__setitem__(slice(2), of.ones(3)), ValueError, "cannot broadcast"),
    (lambda b: b.real.__setitem__(0, 5), ValueError, "read-only"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED)
def test_a_refused_call_changes_nothing(call, error, message):
    b = of.arange(4.0)
    version = b._version
    with pytest.raises(error, match=message):
        call(b)
    assert (b.tolist(), b._version) == ([0, 1, 2, 3], version)


def test_floats_are_never_truncated_into_out():
    with pytest.raises(TypeError, match="same_kind"):
        of.sum(of.full(4, 0.75), out=of.zeros((), of.int64))


def test_read_only_and_self_overlapping_outs():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        of.ones(3, out=of.asarray(frozen))
    with pytest.raises(ValueError, match="overlaps itself"):
        of.ones((2, 2), out=of.asarray(as_strided(np.zeros(3), (2, 2), (8, 8))))
    interleaved = np.zeros(8)
    of.ones((2, 3), out=of.asarray(as_strided(interleaved, (2, 3), (24, 16))))
    assert interleaved.tolist() == [1, 0, 1, 1, 1, 1, 0, 1]
