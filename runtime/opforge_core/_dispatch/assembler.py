"""Assembling an op's tables from what its generated module says."""

import sys
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._autograd import absence
from opforge_core._devices import loops
from opforge_core._dispatch import folds
from opforge_core._dispatch.parameters import converter
from opforge_core._dispatch.runners import KINDS, with_runner
from opforge_core._tables import ROLES, Definition, Facts, Function, Gradient, Parameter, Signature

REQUIRED: Any = object()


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
        self._loops = loops.load(pack, self._name, digest) if digest else {}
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
            convert = converter(self._name, name, type_name, choices, default is None)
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
            formula = folds.gradient(self._kind, formula, names, tensors, self._settings)
        if formula and self._results[1:]:
            formula = partial(absence.none_if_absent, formula)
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
            KINDS[self._kind],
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
            None,
            _named_tuple(facts, self._results) if self._results[1:] else None,
            facts,
        )
        return with_runner(
            definition, self._operands, self._settings, body, length, forms, function
        )
