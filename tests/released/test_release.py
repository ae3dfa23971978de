"""What users made with a release still works. README.md says how the files were made."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import public_interface
import pytest
import user_program

import opforge as of
from opforge_codegen.cli import main

RELEASE = Path(__file__).parent / "0.1.0"
each_release = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*.*.*/")), ids=lambda folder: folder.name
)


def recorded(name, release=RELEASE):
    return json.loads((release / name).read_text(encoding="utf-8"))


def assert_same(found, expected, place=""):
    """Floats may differ by float64's rounding, which depends on the CPU; all else is exact."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), place
        for key in expected:
            assert_same(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{place}/{index}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-11, abs=1e-14, nan_ok=True), place
    else:
        assert found == expected, place


def python(*arguments, folder=None):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("group", user_program.GROUPS)
def test_pickles_open_and_behave_as_they_did(group, protocol):
    objects = pickle.loads((RELEASE / f"pickles/{group}-{protocol}.pickle").read_bytes())
    _, use = user_program.GROUPS[group]
    seen = {name: use(each) for name, each in objects.items()}
    assert_same(seen, recorded(f"pickles/{group}.json"))


@each_release
def test_pickled_functions_and_classes_are_todays(release):
    for name, stored in recorded("pickles/by-name.json", release).items():
        assert pickle.loads(stored.encode()) is public_interface.find(name), name


def test_a_pickle_can_be_the_first_to_import_opforge():
    stored = recorded("pickles/by-name.json")["opforge.backends.DeviceError"].encode()
    assert python("-c", f"import pickle; print(pickle.loads({stored}).__name__)") == "DeviceError\n"


def test_a_checkpoint_opens_whole_and_resumes_training():
    state = of.load(RELEASE / "checkpoint.safetensors")
    assert_same(user_program.plain(state), recorded("checkpoint.json"))
    assert_same(user_program.resume(state), recorded("pickles/optimisers.json"))


def test_a_checkpoint_keeps_its_ties():
    state = of.load(RELEASE / "tied.safetensors")
    assert state["a"] is state["b"] and state["a"].dtype == of.float32
    assert state.pop("n") == (3, None)
    values = {name: tensor.tolist() for name, tensor in state.items()}
    assert values == {"a": [[1, 2]], "b": [[1, 2]], "row": [2], "z": [1 + 2j]}


def test_specs_compute_the_same_values_and_gradients(tmp_path):
    for name in ("every-key", "example-pack", "optics", "starter"):
        option = "--native" if name == "every-key" else "--no-c"
        assert main(["build", f"{RELEASE}/specs/{name}.yaml", "-o", str(tmp_path), option]) == 0
    found = json.loads(python(user_program.__file__, tmp_path))
    assert_same(found, recorded("specs/values.json"))


def test_a_manifest_says_what_its_spec_does(capsys):
    manifest, spec = str(RELEASE / "manifest.json"), str(RELEASE / "specs/every-key.yaml")
    assert main(["diff", manifest, spec]) == 0
    assert capsys.readouterr().out == "adds: is_small: added dtype bfloat16\n1 addition, 0 breaks\n"
    assert main(["support", "--manifest", manifest]) == 0
    assert "masked_rms" in capsys.readouterr().out


IMPORT_EACH = """
for module in ("starter", "starter.numpy", "starter.torch"):
    try:
        __import__(module)
    except ImportError as error:
        print(error)
"""
USE = """
import opforge, starter.numpy
print(starter.softsign(opforge.asarray(3.0)).item(), starter.numpy.softsign(1.0))
"""


def test_a_pack_asks_for_a_rebuild_which_mends_it(tmp_path):
    shutil.copytree(RELEASE / "pack", tmp_path, dirs_exist_ok=True)
    errors = python("-c", IMPORT_EACH, folder=tmp_path).splitlines()
    assert len(errors) == 3
    assert all("rebuild the pack with this version's `opforge build`" in each for each in errors)
    assert (
        main(["build", str(RELEASE / "specs/starter.yaml"), "-o", str(tmp_path), "--native"]) == 0
    )
    assert python("-c", USE, folder=tmp_path) == "0.75 0.5\n"


def still_takes(now, before):
    """Whether every call that the earlier parameters allowed binds as it did."""
    was_positional, was_keyword = before.get("positional", []), before.get("keyword", [])
    positional, keyword = now.get("positional", []), now.get("keyword", [])

    def is_kept(old, new):
        return old in (new, new.partition("=")[0])  # a parameter may gain a default

    added = positional[len(was_positional) :]
    added += [new for new in keyword if not any(is_kept(old, new) for old in was_keyword)]
    return (
        before.keys() <= now.keys()
        and len(positional) >= len(was_positional)
        and all(map(is_kept, was_positional, positional))
        and all(any(is_kept(old, new) for new in keyword) for old in was_keyword)
        and all("=" in new or new in was_positional for new in added)
    )


@each_release
def test_public_names_keep_their_parameters_and_defaults(release):
    changed = {}
    for name, before in recorded("names.json", release).items():
        now = public_interface.parameters(public_interface.find(name))
        if before and not still_takes(now, before):
            changed[name] = before, now
    assert not changed


@each_release
def test_commands_keep_their_arguments_and_flags(release):
    before, now = recorded("commands.json", release), public_interface.commands()
    commands = {name.split()[0] for name in before}
    added = [name for name in now.keys() - before.keys() if name.split()[0] in commands]
    assert not [name for name in added if now[name]["required"]]
    for name, argument in before.items():
        assert set(argument.pop("choices")) <= set(now[name].pop("choices")), name
        assert now[name] == argument, name
