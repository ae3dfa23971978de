"""A pack built in a temporary folder, for another process to run."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from opforge_codegen.build import compiler
from opforge_codegen.diagnostics import CommandError, one_of
from opforge_codegen.ir.model import BUILTIN_PACK
from opforge_codegen.outputs.c_kernels import digest_of
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.planning.dependencies import needed_ops
from opforge_codegen.passes.planning.plan import PackPlan


def checked_plan(spec: Path, ops: Sequence[str], verb: str) -> PackPlan:
    """Of a spec that has these ops, and at least one."""
    if find_spec("pytest") is None:
        raise CommandError("opforge: error: the generated tests need pytest; `pip install pytest`")
    plan = analyse(spec)
    known = plan.pack.ops
    for name in ops:
        if name not in known:
            raise CommandError(f"{spec}: error: no op named '{name}'{one_of(name, known)}")
    if not known:
        raise CommandError(f"{spec}: error: the pack has no ops to {verb}")
    return plan


def unneeded(plan: PackPlan, ops: Sequence[str]) -> dict[str, str]:
    """The digest of each op that these never call. No ops stand for all."""
    if not ops or plan.pack.name == BUILTIN_PACK:  # the runtime itself calls built-in ops
        return {}
    needed = needed_ops(plan, ops)
    others = (each for each in plan.ops if each.has_loops and each.op.name not in needed)
    return {each.op.name: digest_of(each) for each in others}


@contextmanager
def built(
    spec: Path, no_c: bool = False, left_out: Mapping[str, str] | None = None
) -> Iterator[tuple[Path, dict[str, str]]]:
    """The package, and an environment in which it imports."""
    objects = Path(cache, "objects") if (cache := os.environ.get("OPFORGE_TEST_CACHE")) else None
    with tempfile.TemporaryDirectory(prefix="opforge-") as folder:
        package = compiler.build(
            spec, Path(folder), no_c=no_c, native=True, shared_objects=objects, left_out=left_out
        )
        # A reference may be a module beside the spec, or in the current folder.
        path = [folder, str(spec.resolve().parent), os.getcwd()]
        path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        yield package, {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, path))}
