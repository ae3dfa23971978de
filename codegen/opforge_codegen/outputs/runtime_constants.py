"""What the runtime must agree on with the generator, for its C and for its Python."""

from opforge_codegen.ir import dtypes, model, operators
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.outputs.backend import REGISTRATION_FORMAT
from opforge_codegen.outputs.rendering import Output, render_from
from opforge_codegen.targets.c import toolchain


def _enumerator(dtype: DType) -> str:
    return "BOOL" if dtype is dtypes.BOOL else dtype.suffix.upper()


def _storage(dtype: DType) -> str:
    """The C type of a part, the number of parts, and the encoding that cast.c reads and writes."""
    if dtype.computes_in:
        return f"uint{dtype.bits}_t, 1, {dtype.name.upper()}"
    if not dtype.is_inexact:
        return f"{'' if dtype.signed else 'u'}int{dtype.bits}_t, 1, {dtype.category.upper()}"
    part = "float" if dtype.bits == 32 else "double"
    count = 2 if dtype.category == "complex" else 1
    return f"{part}, {count}, {dtype.category.upper()}"


def emit() -> list[Output]:
    """The paths are within opforge_core."""
    operand_roles = [role.value for role in model.Role if role is not model.Role.SETTING]
    values = {
        "dtypes": dtypes,
        "model": model,
        "toolchain": toolchain,
        "roles": (*operand_roles, *model.SETTING_ROLES),
        "operator_forms": operators.FORMS,
        "registration_format": REGISTRATION_FORMAT,
        "enumerator": _enumerator,
        "storage": _storage,
    }
    return [
        render_from("opforge_codegen", "runtime/constants.h.j2", "src/constants.h", **values),
        render_from("opforge_codegen", "runtime/constants.py.j2", "_constants.py", **values),
    ]
