"""A random op's key, where the call gives none."""

from typing import Any

import torch

KeyPlace = tuple[str, int | None]  # the parameter's name, and its position if it has one


def with_key(
    key: KeyPlace, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Dynamo traces this, so a compiled graph draws in each run; and PyTorch's own seeds,
    checkpoints and `vmap(randomness=)` apply."""
    name, place = key
    if place is not None and place < len(args):
        if args[place] is None:
            args = (*args[:place], _fresh([*args, *keywords.values()]), *args[place + 1 :])
    elif keywords.get(name) is None:
        keywords = {**keywords, name: _fresh([*args, *keywords.values()])}
    return args, keywords


def _fresh(values: list[Any]) -> torch.Tensor:
    items = [x for each in values for x in (each if isinstance(each, (tuple, list)) else [each])]
    devices = [item.device for item in items if isinstance(item, torch.Tensor)]
    return torch.randint(2**32, (2,), device=devices[0] if devices else "cpu")
