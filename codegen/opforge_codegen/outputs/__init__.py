"""From plans to files. An output is a module with `emit(plan)`, listed here."""

from opforge_codegen import limits
from opforge_codegen.outputs import (
    c_kernels,
    cupy_face,
    definitions,
    device_kernels,
    jax_face,
    manifest,
    numpy_face,
    package,
    reference,
    tests,
    torch_face,
)
from opforge_codegen.outputs.rendering import Output
from opforge_codegen.passes.planning.plan import PackPlan

_EMITTERS = (
    c_kernels,
    definitions,
    device_kernels,
    package,
    numpy_face,
    torch_face,
    cupy_face,
    jax_face,
    reference,
    tests,
    manifest,
)


def emit_all(plan: PackPlan) -> list[Output]:
    with limits.room_to_recurse():
        return [output for emitter in _EMITTERS for output in emitter.emit(plan)]
