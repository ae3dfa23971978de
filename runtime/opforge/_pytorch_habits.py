"""What a PyTorch user may write: it works if it means the same, and otherwise names our way."""

from opforge import _pytorch_members, _random_fills
from opforge_core import Tensor
from opforge_core._catalogue import add_spare_member, builtin_op, keyword_notes

# What to use in place of each function of `torch`, and each method, that isn't here.
FUNCTIONS = {
    "tensor": "opforge.asarray(values, copy=True), whose default float is float64",
    "as_tensor": "opforge.asarray",
    "from_numpy": "opforge.asarray",
    "flatten": "x.flatten()",
    "transpose": "x.transpose(dim0, dim1), or opforge.permute_dims",
    "gather": "opforge.take_along_axis(x, indices, axis)",
    "index_select": "opforge.take(x, indices, axis)",
    "repeat_interleave": "opforge.repeat",
    "norm": "opforge.linalg.vector_norm, or matrix_norm",
    "mm": "x @ y",
    "bmm": "x @ y",
    "dot": "x @ y",
    "float": "opforge.float32",
    "double": "opforge.float64",
    "half": "opforge.float16",
    "long": "opforge.int64",
    "device": 'the name of a device, such as "cpu"',
}
_ALSO_METHODS = "gather index_select repeat_interleave norm mm bmm dot".split()
METHODS = {name: FUNCTIONS[name] for name in _ALSO_METHODS} | {
    "t": "x.T",
    "cuda": 'x.to("cuda")',
    "type": "x.astype(dtype)",
    "type_as": "x.astype(other.dtype)",
    "view_as": "x.view(other.shape)",
    "expand_as": "x.expand(other.shape)",
    "stride": "x.strides, which are in bytes",
    "repeat": "opforge.tile; opforge.repeat is PyTorch's repeat_interleave",
    "sort": "opforge.sort for the values, and opforge.argsort for the indices",
    "nonzero": "opforge.nonzero, which gives a tuple with a tensor for each axis",
    "eq": "x == y",
    "median": 'opforge.median(x, axis, method="lower"), which gives only the values',
    **{name: f"opforge.{name}" for name in "argsort flip roll tril triu unbind where".split()},
}
_DIVISOR = "For PyTorch's default divisor, n - 1, add correction=1."
# These take no `dim=`, since the same call would give something else.
_DIFFERENCES = {
    "max": "It gives only the values; argmax gives the indices.",
    "min": "It gives only the values; argmin gives the indices.",
    "sort": "It gives only the values; argsort gives the indices.",
    "median": 'It gives only the values; method="lower" gives those of PyTorch.',
    "var": _DIVISOR,
    "std": _DIVISOR,
}
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "correction"}
# Each with the parameter that is meant, if there is one.
_OTHER_KEYWORDS = {
    ("add", "alpha"): ("", "Use x.add(y, alpha=a)."),
    ("subtract", "alpha"): ("", "Use x.sub(y, alpha=a)."),
    ("divide", "rounding_mode"): ("", "Use x // y, or opforge.trunc(x / y)."),
}


class _Missing:
    """Unlike a `__getattr__`, it doesn't slow the attributes that exist."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, owner: type) -> "_Missing":
        if tensor is None:
            return self
        problem = f"{owner.__name__!r} object has no attribute {self._name!r}"
        raise AttributeError(f"{problem}; use {METHODS[self._name]}")


def install() -> None:
    members = vars(_pytorch_members.PyTorchMembers)
    for name in (name for name in members if not name.startswith("_")):
        add_spare_member(name, members[name])
    for fill in (_random_fills.bernoulli_, _random_fills.normal_, _random_fills.uniform_):
        add_spare_member(fill.__name__, fill)
    for name in METHODS:
        add_spare_member(name, _Missing(name))
    Tensor.reshape = _pytorch_members.reshape  # type: ignore[method-assign,assignment]
    for name, note in _DIFFERENCES.items():
        for theirs, ours in _KEYWORDS.items():
            keyword_notes[builtin_op(name), theirs] = ours, note
    for (name, theirs), advice in _OTHER_KEYWORDS.items():
        keyword_notes[builtin_op(name), theirs] = advice
