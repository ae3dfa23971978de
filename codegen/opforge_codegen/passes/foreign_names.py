"""What other libraries call things, so that a message can point to the spelling here."""

from collections.abc import Collection

_RENAMED = {
    **{f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{"power": "pow", "float_power": "pow", "absolute": "abs", "fabs": "abs", "rint": "round"},
    **{"around": "round", "fix": "trunc", "conjugate": "conj", "mod": "remainder"},
    **{"true_divide": "divide", "invert": "bitwise_invert", "bitwise_not": "bitwise_invert"},
    **{"left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift"},
    **{"concatenate": "concat", "cat": "concat", "amax": "max", "amin": "min", "clamp": "clip"},
    **{"cumsum": "cumulative_sum", "cumprod": "cumulative_prod", "transpose": "permute_dims"},
    **{"expit": "sigmoid", "ln": "log", "detach": "stop_gradient", "unsqueeze": "expand_dims"},
    **{"neg": "negative", "mul": "multiply", "sub": "subtract", "div": "divide"},
    **{"dot": "vecdot", "inner": "vecdot", "norm": "vector_norm", "array": "stack"},
    **dict.fromkeys(("int", "float"), "astype"),
}
# Python's own take several numbers, where the ops of these names reduce one tensor.
OF_SEVERAL = {"min": "minimum", "max": "maximum"}
LIBRARIES = ("np", "numpy", "math", "cmath", "torch", "jnp", "scipy", "mpmath")


def spelling_here(name: str, arguments: int, known: Collection[str]) -> str | None:
    """Of a function that is called with this many positional arguments."""
    choices = (OF_SEVERAL.get(name) if arguments > 1 else None, name, _RENAMED.get(name))
    return next((choice for choice in choices if choice in known), None)
