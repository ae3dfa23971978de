import json
import math
import os

import numpy as np
import pytest
import safetensors.numpy

import opforge as of
from opforge import nn
from opforge_core._registration import DTYPES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "état 1.safetensors"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_layout_round_trips(dtype, path, device):
    bits = np.random.default_rng(0).integers(2 if dtype == "bool" else 256, size=6 * dtype.itemsize)
    x = of.asarray(bits.astype(np.uint8).view(dtype).reshape(2, 3), device=device)
    views = [x, x.T, x[:, ::-2], x[1, 1], x[:0], of.broadcast_to(x[0], (2, 3))]
    of.save(dict(enumerate(views)), path)
    for saved, loaded in zip(views, of.load(path, device).values(), strict=True):
        assert (loaded.shape, loaded.dtype, loaded.device) == (saved.shape, dtype, device)
        assert loaded.numpy().tobytes() == saved.numpy().tobytes()
        loaded[...] = True


def test_ties_structure_and_plain_values_round_trip(path):
    weight = of.asarray([1j, 2], requires_grad=True)
    plain = {
        "z": [1, 2.0, None, True, "é\ud800"],
        3: (math.inf, -0.0, 2**70, 1j),
        (1,): {"tensor": "a.b"},
    }
    state = {
        "a.b": weight,
        "a": {"b": weight * 2},
        "__metadata__": weight.data,
        "format": weight,
        **plain,
    }
    of.save(state | {"array": np.arange(2)}, path)
    loaded = of.load(path)
    assert list(loaded) == [*state, "array"]
    assert repr({key: loaded[key] for key in plain}) == repr(plain)
    assert loaded["a.b"] is loaded["__metadata__"] is loaded["format"]
    assert loaded["a"]["b"].tolist() == [2j, 4] and isinstance(loaded["array"], np.ndarray)
    assert len(safetensors.numpy.load_file(path)) == 3


def test_load_hooks_see_the_saved_module_version(path):
    model, seen = nn.Linear(1, 1), []
    model._version = 7
    model.save(path)
    model.register_load_state_dict_pre_hook(lambda m, s, p, metadata, *_: seen.append(metadata))
    model.load_state_dict(of.load(path))
    assert seen == [{"version": 7}]


def test_format_1_stays_readable(path):
    state = {
        "dict": [
            ["w", {"tensor": "w", "dtype": "complex128"}],
            [0, {"tuple": [{"float": "inf"}, {"complex": [0.0, 1.0]}, [None], {"array": "n"}]}],
        ],
        "metadata": {"dict": [["", {"dict": [["version", 1]]}]]},
    }
    metadata = {"opforge": json.dumps({"format": 1, "state": state})}
    safetensors.numpy.save_file({"w": np.array([[1.0, 2]]), "n": np.ones(1)}, path, metadata)
    loaded = of.load(path)
    assert loaded["w"].tolist() == [1 + 2j] and loaded[0] == (math.inf, 1j, [None], 1)
    assert loaded._metadata == {"": {"version": 1}}


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    of.save({"x": 1}, path)
    cyclic = {}
    cyclic["self"] = cyclic
    with pytest.raises(TypeError, match=r"set at 'a\.0'"):
        of.save({"a": [{1}]}, path)
    with pytest.raises(ValueError, match="contains itself"):
        of.save(cyclic, path)
    with pytest.raises(ValueError, match="meta"):
        of.save({"x": of.ones(1, device="meta")}, path)
    with pytest.raises(FileNotFoundError, match="absent"):
        of.save({}, path.parent / "absent" / "x")
    monkeypatch.setattr(os, "fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        of.save({"x": 2}, path)
    assert of.load(path) == {"x": 1} and list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions_and_loaded_tensors(path):
    of.save({"x": of.ones(3)}, path)
    earlier, link = of.load(path), path.with_name("link")
    path.chmod(0o640)
    link.symlink_to(path)
    of.save({"x": of.zeros(3)}, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert not of.load(path)["x"].any() and earlier["x"].all()


def test_bad_files_get_a_clear_error(path):
    of.save({"x": of.ones(3)}, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated" if length > 8 else "not a safetensors"):
            of.load(path)
    for text, problem in (
        ('{"format": 2}', "format 2"),
        ("{", "damaged"),
        ('{"format": 1, "state": {"dict": [["y", {"tensor": "y"}]]}}', "damaged"),
        ('{"format": 1, "state": {"dict": []}}', "damaged"),
    ):
        safetensors.numpy.save_file({"x": np.ones(3)}, path, {"opforge": text})
        with pytest.raises(ValueError, match=problem):
            of.load(path)
