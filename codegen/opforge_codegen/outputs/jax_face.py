"""A pack's `jax` module: its ops as functions on JAX's arrays, which the runtime makes."""

from collections.abc import Iterator

from opforge_codegen.outputs.faces import module_name
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


def emit(pack: PackPlan) -> Iterator[Output]:
    yield render("jax.py.j2", f"{module_name(pack, 'jax')}.py", pack)
