import json
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

import opforge as of
from opforge import nn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "état 1.safetensors"


@pytest.mark.parametrize("dtype", of.supported_dtypes("astype"), ids=str)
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


def test_metadata_makes_no_tensors(path):
    safetensors.numpy.save_file({"weight": np.ones(2)}, path, {"quantised": "weight"})
    assert list(of.load(path)) == ["weight"]


def sharing_memory(device="cpu"):
    model = nn.Sequential(nn.Embedding(3, 2, device=device), nn.Linear(2, 3, False, device))
    model[1].weight = model[0].weight
    model.register_buffer("same", model[0].weight.data)
    return model


def test_a_tensor_is_loaded_through_the_one_that_holds_it():
    model, values = sharing_memory(), of.arange(6.0).reshape((3, 2))
    model.register_buffer("row", model.same[1])
    for kept in ("0.weight", "1.weight", "same"):
        values += 1
        assert model.load_state_dict({kept: values}) == ([], [])
        assert model[1].weight.tolist() == values.tolist() and model.row[0] == values[1, 0]
    assert len(model.load_state_dict({"row": values[0]}, strict=False).missing_keys) == 3
    with pytest.raises(RuntimeError, match=r'Missing key.*"row"'):
        model.load_state_dict({"same": values}, assign=True)


def test_a_view_with_gaps_loads_nothing_between_them():
    model, memory = nn.Module(), of.zeros(5)
    model.register_buffer("even", memory[::2])
    model.register_buffer("odd", memory[1::2])
    with pytest.raises(RuntimeError, match=r'Missing key.*"odd"'):
        model.load_state_dict({"even": of.ones(3)})


def test_assigning_keeps_the_ties_that_the_state_leaves_out():
    model = sharing_memory("meta")
    model.load_state_dict({"1.weight": of.ones((3, 2))}, assign=True)
    model.same[0] = 5
    assert model[0].weight is model[1].weight and model[0].weight[:, 0].tolist() == [5, 1, 1]


def test_only_a_regular_file_is_replaced_or_read(path, tmp_path):
    os.mkfifo(path)
    (link := tmp_path / "link").symlink_to(path)
    for call in (of.load, lambda place: of.save({"x": 1}, place)):
        for place in (path, link):
            with pytest.raises(OSError, match="needs a regular file"):
                call(place)
        with pytest.raises(IsADirectoryError):
            call(tmp_path)
    assert path.is_fifo() and set(tmp_path.iterdir()) == {path, link}


def test_the_next_save_clears_up_after_a_killed_one(path, tmp_path):
    program = """if True:
        import resource, signal, sys, opforge as of
        save = of.save
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        save({"x": of.ones(10_000)}, sys.argv[1])
        """
    of.save({"x": 1}, path)
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGXFSZ
        assert of.load(path) == {"x": 1} and len(list(tmp_path.iterdir())) == 2
    of.save({}, tmp_path / "other")
    assert set(tmp_path.iterdir()) == {path, tmp_path / "other"}


def test_saves_and_loads_at_once_leave_each_other_alone(path, tmp_path):
    def save_and_load(length):
        of.save({"x": of.full(length, length)}, path)
        x = of.load(path)["x"]
        return x.tolist() == [len(x)] * len(x)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(save_and_load, range(1, 200)))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.unsanitized  # which needs terabytes of address space
@pytest.mark.parametrize("spare", [0.5, 1.5])
def test_a_load_that_is_short_of_memory_works_or_raises_memory_error(path, spare):
    size = 2**26
    of.save({"x": of.ones(size, of.uint8)}, path)
    program = f"""if True:
        import resource, sys, opforge as of
        load = of.load
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + {int(spare * size)},) * 2)
        try:
            print(load(sys.argv[1])["x"].size)
        except MemoryError:
            print("MemoryError")
        """
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (str(size) if spare > 1 else "MemoryError", "")


def test_an_index_gives_its_shards(tmp_path):
    def load(places, **options):
        index = tmp_path / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {}, "weight_map": places}, **options))
        return [(name, tensor.tolist()) for name, tensor in of.load(index).items()]

    safetensors.numpy.save_file({"a": np.ones(1), "c": np.zeros(1)}, tmp_path / "1")
    of.save({"b": of.asarray([2j]), "a": of.zeros(1)}, tmp_path / "2")
    expected = [("a", [1]), ("b", [2j]), ("c", [0])]
    assert load({"a": "1", "b": "2", "c": "1"}) == load({"a": "1", "b": "2"}, indent=2) == expected
    for places, error, problem in (
        ({"b": "1"}, ValueError, "says that 'b' is in"),
        ({"b": "2", "c": "1"}, ValueError, "doesn't list 'a'"),
        ({"a": "3"}, FileNotFoundError, "3"),
        ({"a": f"../{tmp_path.name}/1"}, ValueError, "outside its folder"),
        ({"a": str(tmp_path / "1")}, ValueError, "outside its folder"),
        ({"a": "model.safetensors.index.json"}, ValueError, "not a safetensors file"),
        ({"a": 1}, ValueError, "nor an index"),
        (None, ValueError, "nor an index"),
    ):
        with pytest.raises(error, match=problem):
            load(places)
