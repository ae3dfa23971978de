"""The functions that expressions rest on, written `prim.name(...)`.

The scalar primitives are all that a back end must supply: `of_<name>_<dtype>` in C, and
`opforge_core._numerics.primitives.<name>` on NumPy.
"""

from dataclasses import dataclass
from typing import Literal

from opforge_codegen.ir.dtypes import Category


@dataclass(frozen=True)
class Primitive:
    """Its operands are first promoted to one dtype, which must be of an accepted category."""

    arity: int
    accepts: tuple[Category, ...] = ("real",)
    result: Literal["same", "bool", "real", "complex"] = "same"
    infix: str | None = None  # spelt alike for floats in C and in NumPy
    costly: bool = False  # worth computing once for several gradients
    has_rare_inputs: tuple[Category, ...] = ()  # in these, a few need a slow, scalar path
    extends: bool = False  # to the doubled and widened dtypes
    has_array_form: bool = False  # `of_<name>_array_<dtype>` beats the plain loop


_NUMBERS: tuple[Category, ...] = ("int", "real")
_ORDERED: tuple[Category, ...] = ("bool", "int", "real")
_BITS: tuple[Category, ...] = ("bool", "int")
_LOGARITHM = Primitive(1, costly=True, has_array_form=True)

# They mark a condition, and change no value.
HINTS = ("rarely", "coherent")

SCALAR = {
    "add": Primitive(2, _NUMBERS, infix="+", extends=True),
    "subtract": Primitive(2, _NUMBERS, infix="-", extends=True),
    "multiply": Primitive(2, _NUMBERS, infix="*", extends=True),
    "divide": Primitive(2, infix="/", costly=True, extends=True),
    "negate": Primitive(1, _NUMBERS, infix="-", extends=True),
    "less": Primitive(2, _ORDERED, "bool", "<"),
    "less_equal": Primitive(2, _ORDERED, "bool", "<="),
    "equal": Primitive(2, _ORDERED, "bool", "=="),
    "not_equal": Primitive(2, _ORDERED, "bool", "!="),
    "bit_and": Primitive(2, _BITS),
    "bit_or": Primitive(2, _BITS),
    "bit_not": Primitive(1, _BITS),
    "shift_left": Primitive(2, ("int",)),
    "shift_right": Primitive(2, ("int",)),
    "floor_divide": Primitive(2, ("int",), costly=True, has_rare_inputs=("int",)),
    "complex": Primitive(2, result="complex"),
    "real": Primitive(1, ("complex",), "real"),
    "imag": Primitive(1, ("complex",), "real"),
    "abs": Primitive(1),
    "copysign": Primitive(2),
    "signbit": Primitive(1, result="bool"),
    "floor": Primitive(1),
    "ceil": Primitive(1),
    "trunc": Primitive(1),
    "rint": Primitive(1),
    "fma": Primitive(3),
    "fmod": Primitive(2, costly=True, has_rare_inputs=("real",)),
    "exponent": Primitive(1),
    "scale": Primitive(2, extends=True),
    "power_of_two": Primitive(1),
    "sqrt": Primitive(1, costly=True),
    "hypot": Primitive(2, costly=True),
    "exp": Primitive(1, costly=True, extends=True),
    "exp2": Primitive(1, costly=True),
    "expm1": Primitive(1, costly=True, extends=True),
    "log": _LOGARITHM,
    "log2": _LOGARITHM,
    "log10": _LOGARITHM,
    "log1p": _LOGARITHM,
    "pow": Primitive(2, _NUMBERS, costly=True, has_rare_inputs=_NUMBERS),
    "sin": Primitive(1, costly=True, has_rare_inputs=("real",), extends=True),
    "cos": Primitive(1, costly=True, has_rare_inputs=("real",), extends=True),
    "tan": Primitive(1, costly=True, has_rare_inputs=("real",)),
    "atan2": Primitive(2, costly=True),
    **dict.fromkeys(
        ("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        Primitive(1, costly=True),
    ),
    "scaled_exp": Primitive(2, (), costly=True, extends=True),
    # The lowering deals with these itself.
    "doubled": Primitive(1),
    "widened": Primitive(2, extends=True),
    "rounded": Primitive(1),
    **dict.fromkeys(HINTS, Primitive(1, ("bool",))),
}

# By arity. In opforge_core._tensor.layouts; the first operand is the tensor to view.
VIEW = {"reshape": 3, "permute": 2, "broadcast": 2, "index": 2, "diagonal": 2, "windows": 5}

# By arity. What an op's `fused` form may use besides those.
BLOCK = {"arange": 1, "concat": 2, "stack": 2, "take": 3, "overlap_add": 6}
