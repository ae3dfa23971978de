"""The example packs, built once for all the groups that use them."""

import atexit
import importlib
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from opforge_codegen.build.compiler import build

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@cache
def example_pack(spec: str) -> Any:
    folder = tempfile.mkdtemp(prefix="opforge-bench-")
    atexit.register(shutil.rmtree, folder)
    package = build(EXAMPLES / spec, Path(folder), native=True)
    sys.path.insert(0, folder)
    return importlib.import_module(package.name)
