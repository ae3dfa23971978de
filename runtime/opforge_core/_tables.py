"""The tables that describe an op to the dispatcher.

src/dispatch/op.c reads the named tuples by position.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C

Function = Callable[..., Any]

# A loop takes no None. Beside an argument that may be None it has a hidden bool parameter, of this
# name and then the argument's, which the dispatcher makes false as it puts in a stand-in.
FLAG_PREFIX = "_has_"


class Parameter(NamedTuple):
    name: str
    role: int  # an index into ROLES
    required: bool
    default: object
    convert: Callable[[Any, int], object] | None
    form: str = "single"  # or, of a tensor argument, "optional", "list" or "variadic"
    unchanged: tuple[type, ...] = ()  # those that need no `convert`; `tuple` means one of ints
    aliases: tuple[str, ...] = ()  # other keywords for it
    flag_of: int = -1  # of a hidden flag: the position of its argument
    stand_in: object = None  # and what that is in place of None
    is_key: bool = False  # a random one, which is drawn in place of None
    is_index: bool = False

    @property
    def is_list(self) -> bool:
        return self.form in ("list", "variadic")


class Gradient(NamedTuple):
    targets: int  # a bit for each operand
    # Indices into: the results' gradients, the operands, the results, then the operands and
    # results again, for their shapes alone.
    sources: bytes
    kernel: _C.Kernel | None  # takes the sources, then an output for each target
    formula: Function | None  # takes the sources; with neither, the one source passes unchanged


class Signature(NamedTuple):
    dtype: np.dtype[Any]
    operands: tuple[np.dtype[Any], ...]  # tensor arguments, then scalar parameters
    results: tuple[np.dtype[Any], ...]
    kernels: tuple[_C.Kernel | None, ...]  # None: the stage only copies
    gradients: tuple[Gradient | None, ...]  # by operand
    joint: Gradient | None
    quick: tuple[_C.Kernel | None, ...]  # a fold's cheaper stages, if it has them in C


class Signatures:
    """An op's, by the name of the dtype. Each is assembled at first use; see _dtypes.py for why."""

    def __init__(self, names: Sequence[str], assemble: Callable[[str], Signature]) -> None:
        self.names = names
        self._assemble = assemble
        self._assembled: dict[str, Signature] = {}  # the dispatcher points into these

    def find(self, name: str) -> Signature | None:
        if name in self.names and name not in self._assembled:
            self._assembled.setdefault(name, self._assemble(name))
        return self._assembled.get(name)

    def __iter__(self) -> Iterator[Signature]:
        return filter(None, map(self.find, self.names))


class Facts(NamedTuple):
    """What only Python reads."""

    pack: str
    name: str
    kind: str
    digest: str | None  # of the kernels' source
    shape_needs_values: bool
    device_parameters: tuple[str, ...]
    compares_order: bool = False
    function: str = ""  # an external op's, by its dotted name
    portable: Function | None = None  # stands for that on a plug-in; it takes what `body` does


class Definition(NamedTuple):
    kind: int
    parameters: tuple[Parameter, ...]
    result_count: int
    has_out: bool
    compares_order: bool
    promotion: dict[np.dtype[Any], np.dtype[Any]]  # where the compute dtype isn't the inputs'
    signatures: Signatures
    run: Function | None  # a scan's schedule
    result_tuple: type | None
    facts: Facts
    # The kernel of a view or a composite, or the shape rule of an external op. It takes the tensor
    # arguments, then the settings, then a position if the op has a length.
    body: Function | None = None
    length: Function | None = None  # the number of results, where the call decides it
    keywords: tuple[str, ...] = ()  # the settings that an external op's function takes
    fills_settings: bool = False  # `body` sees the call's dtype and device, and never None
    requires: Function | None = None  # takes the values of all parameters, and the settings
    keeps_halves: bool = False  # a composite's body gets half precision as it is
