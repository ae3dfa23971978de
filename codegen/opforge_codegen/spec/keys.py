"""The keys of a spec. The loader and the JSON Schema both read these tables."""

from dataclasses import dataclass

from opforge_codegen.ir.dtypes import CATEGORIES, HALVES
from opforge_codegen.ir.model import NOT_IMPLEMENTED, Kind, Role


@dataclass(frozen=True)
class Key:
    meaning: str
    kinds: tuple[Kind, ...] = tuple(Kind)
    required: bool = False


def _all_but(*excluded: Kind) -> tuple[Kind, ...]:
    return tuple(kind for kind in Kind if kind not in excluded)


_FOLDS = (Kind.REDUCTION, Kind.SCAN)
_WITH_KERNEL = (Kind.ELEMENTWISE, Kind.VIEW, Kind.COMPOSITE, Kind.FUSED)

TOP_LEVEL = {
    "format": "The version of the spec format.",
    "pack": "The import name of the generated package.",
    "include": "Further spec files, relative to this one, whose ops and helpers join the pack.",
    "helpers": "Shared expressions: `name(a, b): body`, or `name: body` for a constant.",
    "ops": "The entries, by op name. A name that starts with `_` is private to the pack.",
}

ENTRY = {
    "doc": Key("The docstring and reference text.", required=True),
    "kind": Key("What the op is, and so which machinery it gets. Default elementwise."),
    "args": Key("The tensor arguments in order: `x`, or `x: real` and the like.", required=True),
    "params": Key("The other parameters: `name: type` or `name: type = default`."),
    "signature": Key(
        "The core dimensions of each argument and result, such as `(n),(n)->(n)`.",
        (Kind.FUSED,),
        required=True,
    ),
    "requires": Key("A condition, or a list of them, on dimensions and parameters."),
    "order": Key("The positional order, where a parameter comes before a tensor argument."),
    "dtypes": Key("The real dtypes with a kernel: names, `floats`, `ints`.", required=True),
    "complex": Key("Adds complex64 for float32 and complex128 for float64."),
    "promote": Key("What to do with integer and bool inputs.", _all_but(Kind.VIEW)),
    "result": Key("The result's dtype: same, real, complex or a name.", _all_but(Kind.VIEW)),
    "results": Key("Several named results: `name` or `name: rule`.", _all_but(Kind.VIEW)),
    "out": Key("Gives the op an `out=` argument.", _all_but(Kind.VIEW)),
    "inplace": Key(
        "Adds `name_`, which is `out=` on the first argument.", _all_but(Kind.VIEW, Kind.REDUCTION)
    ),
    "aliases": Key("Other `names` for the op, and for its `params`, as `dim: axis`."),
    "kernel": Key("The expression for the result.", _WITH_KERNEL, required=True),
    "start": Key("The state of no elements. Without it, an empty input is an error.", _FOLDS),
    "element": Key("The state of one element. Default: the arguments themselves.", _FOLDS),
    "combine": Key("The state that joins the states `left` and `right`.", _FOLDS, required=True),
    "finish": Key("The result, from `state`. Default: the state itself.", _FOLDS),
    "quick": Key("Cheaper stages, which serve unless they overflow or underflow.", _FOLDS),
    "function": Key("The dotted name of a function on ndarrays.", (Kind.EXTERNAL,), required=True),
    "shape": Key("The expression for the result's shape.", (Kind.EXTERNAL,), required=True),
    "length": Key(
        "Makes the result a tuple of this many tensors, one for each `position`.",
        (Kind.COMPOSITE, Kind.EXTERNAL),
    ),
    "fused": Key(
        "What stands for the op in a kernel with a signature.",
        _all_but(Kind.ELEMENTWISE, Kind.FUSED),
    ),
    "portable": Key(
        "The result as an expression on whole tensors, for plug-ins that have no function for it.",
        (Kind.EXTERNAL,),
    ),
    "solves": Key(
        "An expression that is 0 at `result`, which `backward: auto` differentiates instead.",
        (Kind.ELEMENTWISE,),
    ),
    "backward": Key("Each argument's gradient; or auto, or none.", _all_but(Kind.COMPOSITE)),
    "comes_with": Key(
        "Of a private built-in op: a plug-in that lists these ops gets it, and all that it calls.",
        (Kind.FUSED,),
    ),
    "op_by_op": Key("`complex`, if such numbers need no fused loops.", (Kind.FUSED,)),
    "saves_copies": Key(
        "The arguments, or `result`, that backward keeps a copy of, so they may be written to.",
        (Kind.FUSED,),
    ),
    "namespace": Key("The submodules that hold the op. Default `main`, the package itself."),
    "operator": Key("The Python operator that stands for this op."),
    "method": Key("Makes the op a Tensor method: true, or the method's name."),
    "property": Key("Makes the op a Tensor property: true, or the property's name."),
    "reference": Key("The dotted name of an independent implementation, for the tests."),
    "special_values": Key(
        "The dotted name of a function whose infinities, NaNs and signed zeros the op matches.",
        (Kind.ELEMENTWISE,),
    ),
    "ulp": Key("The tests' error bound: a number, or one each for real, complex, magnitude."),
    "envelope": Key(
        "The dotted name of a function in whose ulps `ulp` counts, where the result is smaller.",
        (Kind.ELEMENTWISE,),
    ),
    "domain": Key("The range that the tests draw each argument from: `x: [low, high]`."),
    "prepare": Key(
        "The dotted name of a function that makes the tests' random arrays valid arguments.",
        _all_but(Kind.ELEMENTWISE),
    ),
    "examples": Key("Calls with their known `result` or `gradient`."),
    "cases": Key("Calls for the tests: a shape for each argument, a value for each parameter."),
}

# Modules and names inside every generated package.
PACKAGE_MEMBERS = frozenset(
    "numpy torch tests _c _ops _kernels _builtin _pack _Pack _t _typing".split()
)

STAGE_KEYS = ("start", "element", "combine", "finish")
EXPRESSION_KEYS = ("kernel", *STAGE_KEYS, "shape", "length", "solves", "fused", "portable")

# The last two serve a kernel that calls the op with one complex and one real value.
DTYPE_VARIANTS = (*(dtype.name for dtype in HALVES), "float32", "complex64")
VARIANTS = (*CATEGORIES, "default", *DTYPE_VARIANTS, "complex_real", "real_complex")
RESULT_RULES = ("same", "real", "complex")
ALIAS_KEYS = ("names", "params")
BACKWARD_WORDS = ("auto", "none", NOT_IMPLEMENTED)
ULP_BOUNDS = ("real", "complex", "magnitude")
ARGUMENT_ROLES = {"real": Role.REAL, "bool": Role.MASK, "int": Role.INT, "like": Role.LIKE}
RANDOM_ROLES = {"uniform": Role.REAL, "normal": Role.REAL, "bits": Role.INT}
ARGUMENT_TYPES = (
    *ARGUMENT_ROLES,
    *RANDOM_ROLES,
    *("list", "variadic", "optional", "optional real", "optional bool", "optional int"),
)
SCALAR_TYPES = ("float", "int", "bool")
PARAMETER_TYPES = (
    *SCALAR_TYPES,
    *("number", "axis", "axes", "shape", "dtype", "device", "copy", "index"),
    *("ints", "str", "value", "one_of", "key", "indices"),
)
