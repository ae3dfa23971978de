import functools
import gc
import hashlib
import importlib
import os
import sys
import textwrap
from pathlib import Path

import pytest

from opforge_codegen.build.compiler import build
from opforge_codegen.spec.loader import load_builtins

ROOT = Path(__file__).resolve().parents[1]
PACKS = ROOT / "build/test-packs"  # kept, since a build compiles only what has changed
# `opforge test` would import every framework that is installed. Some tests ask for that.
os.environ["OPFORGE_TEST_FACES"] = "none"


def pytest_configure():
    gc.set_threshold(50_000)  # the checks make millions of numbers, and hardly a cycle


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The special functions' tests, the generated ones too, take as long as all the other ops'."""
    for item in items:
        folder = item.path.parent
        is_generated = folder.parent.name == "opforge_ops"
        if folder.name == "special" or (is_generated and item.path.name in special_files()):
            item.add_marker(pytest.mark.special)


@functools.cache
def special_files():
    ops = load_builtins().ops.values()
    return {f"test_{op.name}.py" for op in ops if Path(op.where.file.name).parent.name == "special"}


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the items of every test
    # Even derandomized, Hypothesis mixes in the constants of whichever of our modules are loaded.
    # Its draws would then depend on the tests that a worker had run before.
    if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
        providers.is_local_module_file = lambda path: False


def pytest_runtest_setup():
    """So that no layer's first weights vary from run to run."""
    if opforge := sys.modules.get("opforge"):
        opforge.manual_seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)  # torch.manual_seed takes a millisecond


@pytest.fixture(scope="session")
def build_pack(tmp_path_factory):
    """Builds and imports a pack from its spec's text. Each needs a name of its own."""

    def build_and_import(text, no_c=False, native=True):
        spec = tmp_path_factory.mktemp("pack") / "pack.yaml"
        spec.write_text(textwrap.dedent(text), encoding="utf-8")
        inputs = f"{os.environ.get('CC')} {no_c} {native} {text}"
        folder = PACKS / hashlib.sha256(inputs.encode()).hexdigest()[:16]
        package = build(spec, folder, no_c=no_c, native=native)
        sys.path.insert(0, str(folder))
        return importlib.import_module(package.name)

    return build_and_import


@pytest.fixture(scope="session")
def shrink(build_pack):
    return build_pack((ROOT / "examples" / "example-pack.yaml").read_text(encoding="utf-8"))


@pytest.fixture(params=["cpu", "numpy"])
def device(request):
    return request.param
