"""The tables that describe an op to the dispatcher, and how generated code fills them in.

src/op.c reads the named tuples by position.
"""

import sys
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C, _absence, _folds, _kinds, _loops, _open_calls, _parameters

# Mirrored in src/op.h.
_KINDS = {"elementwise": 0, "reduction": 1, "view": 2, "composite": 3, "scan": 4, "external": 4}
_OPEN = 5
ROLES = (
    *("shared", "real", "mask", "int", "like", "scalar"),
    *("plain", "number", "dtype", "device", "shape", "copy", "axes", "keepdims"),
)
REQUIRED: Any = object()

Function = Callable[..., Any]


class Parameter(NamedTuple):
    name: str
    role: int  # an index into ROLES
    required: bool
    default: object
    convert: Callable[[Any, int], object] | None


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


class Facts(NamedTuple):
    """What only Python reads."""

    pack: str
    name: str
    kind: str
    digest: str | None  # of the kernels' source
    shape_needs_values: bool
    device_parameters: tuple[str, ...]
    compares_order: bool = False


class Definition(NamedTuple):
    kind: int
    parameters: tuple[Parameter, ...]
    result_count: int
    has_out: bool
    compares_order: bool
    promotion: dict[np.dtype[Any], np.dtype[Any]]  # where the compute dtype isn't the inputs'
    signatures: tuple[Signature, ...]
    run: _kinds.Runner | _open_calls.OpenOp | None
    result_tuple: type | None
    facts: Facts


def _named_tuple(facts: Facts, fields: Sequence[str]) -> type:
    """It is put in the op's module, where pickle will look for it."""
    module = sys.modules[f"{facts.pack}._ops.{facts.name}"]
    made: type = namedtuple(f"{facts.name.strip('_')}_result", fields, module=module.__name__)  # type: ignore[misc]
    setattr(module, made.__name__, made)
    return made


class Definer:
    """Collects one op's tables, in the words that its generated module uses."""

    def __init__(
        self,
        module: str,
        kind: str,
        parameters: Sequence[tuple[Any, ...]],
        results: Sequence[str],
        digest: str | None,
    ) -> None:
        """Each parameter holds the arguments of `_parameter`. `digest` is the C source's."""
        pack, _, self._name = module.rsplit(".", 2)
        self._kind = kind
        devices = tuple(name for name, role, *_ in parameters if role == "device")
        self._facts = Facts(pack, self._name, kind, digest, False, devices)
        self._results = results
        self._loops = _loops.load(pack, self._name, digest) if digest else {}
        self._parameters = tuple(self._parameter(*entry) for entry in parameters)
        self._operands = [name for name, _, type_name, *_ in parameters if type_name == "tensor"]
        self._tensor_count = len(self._operands)
        self._operands += [name for name, role, *_ in parameters if role == "scalar"]
        self._settings = [(n, t) for n, _, t, *_ in parameters if n not in self._operands]
        values = [*self._operands, *self._per_result("result")]
        self._sources = [
            *self._per_result("grad"),
            *values,
            *(f"{value}.shape" for value in values),
        ]
        self._kernels: dict[Function | None, _C.Kernel | None] = {None: None}
        self._signatures: list[Signature] = []

    def _per_result(self, stem: str) -> list[str]:
        return [f"{stem}:{name}" for name in self._results] if self._results[1:] else [stem]

    def _parameter(
        self, name: str, role: str, type_name: str, default: object, choices: Sequence[object] = ()
    ) -> Parameter:
        convert = None
        if type_name != "tensor":
            convert = _parameters.converter(self._name, name, type_name, choices, default is None)
        return Parameter(name, ROLES.index(role), default is REQUIRED, default, convert)

    def kernel(self, function: Function, inputs: str, outputs: str) -> None:
        """Pair a Python kernel with the C loop of the same name."""
        name = function.__name__.removeprefix("_")
        loop, *unrolled = (self._loops.get(name + form) for form in ("", "_of_eight", "_of_run"))
        dtypes = (*inputs.split(), *outputs.split())
        self._kernels[function] = _C.Kernel(function, loop, dtypes, len(inputs.split()), *unrolled)

    def gradient(
        self, targets: str, sources: str, kernel: Function | None, formula: Function | None
    ) -> Gradient:
        names = sources.split()
        if formula and self._kind in ("reduction", "scan"):
            tensors = self._operands[: self._tensor_count]
            formula = _folds.gradient(self._kind, formula, names, tensors, self._settings)
        if formula and self._results[1:]:
            formula = partial(_absence.none_if_absent, formula)
        return Gradient(
            sum(1 << self._operands.index(target) for target in targets.split()),
            bytes(self._sources.index(name) for name in names),
            self._kernels[kernel],
            formula,
        )

    def signature(
        self,
        dtype: str,
        operands: str,
        results: str,
        kernels: Sequence[Function | None] = (),
        gradients: Sequence[Gradient] = (),
        quick: Sequence[Function | None] = (),
    ) -> None:
        by_targets = {gradient.targets: gradient for gradient in gradients}
        single = tuple(by_targets.pop(1 << i, None) for i in range(len(self._operands)))
        self._signatures.append(
            Signature(
                np.dtype(dtype),
                tuple(map(np.dtype, operands.split())),
                tuple(map(np.dtype, results.split())),
                tuple(self._kernels[function] for function in kernels),
                single,
                next(iter(by_targets.values()), None),
                tuple(self._kernels[function] for function in quick if self._loops),
            )
        )

    def finish(
        self,
        *,
        out: bool,
        promotion: Mapping[str, str] | None = None,
        compares_order: bool = False,
        shape_needs_values: bool = False,
        body: Function | None = None,
        length: Function | None = None,
        forms: str | None = None,
        function: str | None = None,
    ) -> Definition:
        """`promotion` maps a compute dtype to the input dtypes that are computed in it.

        An open op has `forms`: a word for each tensor argument.
        """
        facts = self._facts._replace(
            shape_needs_values=shape_needs_values, compares_order=compares_order
        )
        definition = Definition(
            _KINDS[self._kind],
            self._parameters,
            len(self._results),
            out,
            compares_order and self._kind != "external",
            {
                np.dtype(given): np.dtype(compute)
                for compute, inputs in (promotion or {}).items()
                for given in inputs.split()
            },
            tuple(self._signatures),
            _kinds.runner(facts, self._settings, body, function),
            _named_tuple(facts, self._results) if self._results[1:] else None,
            facts,
        )
        if forms is None:
            return definition
        assert body is not None
        tensors = (p for p in self._parameters if p.name in self._operands)
        arguments = [
            _open_calls.Argument(p.name, ROLES[p.role], form)
            for p, form in zip(tensors, forms.split(), strict=True)
        ]
        run = _open_calls.OpenOp(
            self._name, definition, arguments, self._settings, body, length, function
        )
        return definition._replace(kind=_OPEN, run=run)
