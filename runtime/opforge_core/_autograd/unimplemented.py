"""A gradient that exists in mathematics, but that an op's entry doesn't give."""

from typing import NoReturn


class UnimplementedGradientError(NotImplementedError):
    pass


def refuse(op: str, argument: str, *_: object) -> NoReturn:
    """Stands for the backward formula."""
    if op.startswith("_"):
        subject = f"a derivative of this order for '{argument}' (the gradient of {op})"
    else:
        subject = f"the gradient of {op} for '{argument}'"
    raise UnimplementedGradientError(
        f"{subject} is not implemented; if you don't need it, detach that argument"
    )
