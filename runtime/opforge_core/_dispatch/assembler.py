"""Assembling an op's tables from what its generated module says."""

import sys
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._autograd import absence, unimplemented
from opforge_core._constants import KINDS, ROLES
from opforge_core._devices import loops
from opforge_core._dispatch import folds, fused, stand_ins
from opforge_core._dispatch.fused.shapes import CoreShapes
from opforge_core._dispatch.fused.tables import BlockLoop, FusedGradient, FusedOp, Variant
from opforge_core._dispatch.parameters import converter
from opforge_core._dispatch.requirements import Conditions, check_parameters
from opforge_core._dispatch.runners import with_runner
from opforge_core._dtypes import read_dtype
from opforge_core._tables import (
    FLAG_PREFIX,
    Definition,
    Facts,
    Function,
    Gradient,
    Parameter,
    Signature,
    Signatures,
)

_REQUIRED = object()


def _named_tuple(facts: Facts, fields: Sequence[str]) -> type:
    """It is put in the op's module, where pickle will look for it."""
    module = sys.modules[f"{facts.pack}._ops.{facts.name}"]
    made: type = namedtuple(f"{facts.name.strip('_')}_result", fields, module=module.__name__)  # type: ignore[misc]
    setattr(module, made.__name__, made)
    return made


class _SignatureRow(NamedTuple):
    operands: str
    results: str
    kernels: tuple[_C.Kernel | None, ...]
    quick: tuple[_C.Kernel | None, ...]


class Definer:
    """Collects one op's tables: its parameters first, then kernels, signatures and gradients.

    A row holds for each dtype that it lists. Its types, as in "same same -> real", and the star
    in the name of a loop, mean what the pack's `_ops` package says that they do for that dtype.
    """

    def __init__(
        self, module: str, kind: str, results: str = "result", digest: str | None = None
    ) -> None:
        """`digest` is the C source's."""
        self._module = module
        self._pack, _, self._name = module.rsplit(".", 2)
        package = sys.modules[f"{self._pack}._ops"]
        self._words: Mapping[str, Mapping[str, str]] = package.__words__
        self._groups: Mapping[str, str] = package.__groups__
        self._kind = kind
        self._results = results.split()
        self._digest = digest
        self._loops = loops.load(self._pack, self._name, digest) if digest else {}
        self._parameters: list[Parameter] = []
        self._tensors: list[str] = []
        self._scalars: list[str] = []
        self._settings: list[tuple[str, str]] = []
        self._kernels: dict[str, _C.Kernel] = {}
        self._signatures: dict[str, _SignatureRow] = {}
        self._conditions: dict[str, Conditions] = {}
        self._fused: FusedOp | None = None
        self._gradients: dict[str, dict[int, Gradient]] = {}  # by dtype, then by targets

    @property
    def _operands(self) -> list[str]:
        return self._tensors + self._scalars

    def _per_result(self, stem: str) -> list[str]:
        return [f"{stem}:{name}" for name in self._results] if self._results[1:] else [stem]

    def _listed(self, dtypes: str) -> list[str]:
        return [name for word in dtypes.split() for name in self._groups.get(word, word).split()]

    def _type_names(self, words: str, dtype: str) -> tuple[str, ...]:
        return tuple([self._words[dtype].get(word, word) for word in words.split()])

    def _types(self, words: str, dtype: str) -> tuple[np.dtype[Any], ...]:
        return tuple(map(read_dtype, self._type_names(words, dtype)))

    def _loop_name(self, pattern: str, dtype: str) -> str:
        return pattern.replace("*", self._words[dtype]["*"])

    def _kernel(self, pattern: str | None, dtype: str) -> _C.Kernel | None:
        return self._kernels[self._loop_name(pattern, dtype)] if pattern else None

    def parameter(
        self,
        name: str,
        role: str,
        type_name: str,
        default: object = _REQUIRED,
        choices: Sequence[object] = (),
        aliases: tuple[str, ...] = (),
        stand_in: object = None,
    ) -> None:
        convert = None
        if type_name == "tensor":
            self._tensors.append(name)
        else:
            convert = converter(self._name, name, type_name, choices, default is None)
            if role == "scalar":
                self._scalars.append(name)
            else:
                self._settings.append((name, type_name))
        required = default is _REQUIRED
        parameter = Parameter(name, ROLES.index(role), required, default, convert, aliases=aliases)
        if stand_in is not None:
            owner = [each.name for each in self._parameters].index(name.removeprefix(FLAG_PREFIX))
            parameter = parameter._replace(flag_of=owner, stand_in=stand_in)
        self._parameters.append(parameter)

    def kernel(self, dtypes: str, types: str, loop: str, function: Function, T: str = "") -> None:
        """Pair C loops with a Python kernel. With `T`, that takes this scalar type first."""
        inputs, outputs = types.split("->")
        for dtype in self._listed(dtypes):
            name = self._loop_name(loop, dtype)
            bound: Any = partial(function, *(each.type for each in self._types(T, dtype)))
            bound.__module__, bound.__name__ = (
                self._module,
                f"_{name}",
            )  # a plug-in's key to its own
            plain, *unrolled = (self._loops.get(name + end) for end in loops.ENDINGS)
            operands = self._type_names(inputs + outputs, dtype)
            self._kernels[name] = _C.Kernel(bound, plain, operands, len(inputs.split()), *unrolled)

    def signature(
        self, dtypes: str, types: str, *kernels: str | None, quick: Sequence[str | None] = ()
    ) -> None:
        operands, results = types.split("->")
        for dtype in self._listed(dtypes):
            self._signatures[dtype] = _SignatureRow(
                operands,
                results,
                tuple([self._kernel(loop, dtype) for loop in kernels]),
                tuple([self._kernel(loop, dtype) for loop in quick if self._loops]),
            )

    def gradient(
        self, dtypes: str, flow: str, kernel: str | None, formula: Function | None
    ) -> None:
        """`flow` has what is read, then whose gradients are made: "grad x -> x"."""
        read, targets = (side.split() for side in flow.split("->"))
        if formula:
            formula = _C.Replayed(formula)
        if formula and self._kind in ("reduction", "scan"):
            formula = folds.gradient(self._kind, formula, read, self._tensors, self._settings)
        if formula and self._results[1:]:
            formula = partial(absence.none_if_absent, formula)
        values = [*self._operands, *self._per_result("result")]
        readable = [*self._per_result("grad"), *values, *(f"{value}.shape" for value in values)]
        sources = bytes(map(readable.index, read))
        bits = sum(1 << self._operands.index(target) for target in targets)
        for dtype in self._listed(dtypes):
            gradient = Gradient(bits, sources, self._kernel(kernel, dtype), formula)
            self._gradients.setdefault(dtype, {})[bits] = gradient

    def unimplemented_gradient(self, dtypes: str, argument: str) -> None:
        refusal = partial(unimplemented.refuse, self._name, argument)
        self.gradient(dtypes, " ".join([*self._per_result("grad"), "->", argument]), None, refusal)

    def conditions(self, key: str, formula: Function, *texts: tuple[str, str]) -> None:
        """`key` is "requires", or "assumes" for what the kernel itself needs of the dimensions."""
        self._conditions[key] = Conditions(formula, texts)

    def core_dimensions(
        self,
        signature: str,
        uniforms: Function,
        dimensions: Function | None = None,
        takes_axis: bool = False,
        saves_copies: str = "",
    ) -> None:
        if takes_axis:
            place = [each.name for each in self._parameters].index("axis")
            convert = converter(self._name, "axis", "core_axis", (), False)
            self._parameters[place] = self._parameters[place]._replace(convert=convert)
        self._fused = FusedOp(
            self._name,
            self._tensors,
            self._per_result("result"),
            dict(zip(self._per_result("grad"), self._per_result("result"), strict=True)),
            [name for name, _ in self._settings],
            takes_axis,
            CoreShapes(signature, self._tensors),
            uniforms,
            dimensions,
            self._conditions.pop("requires", None),
            self._conditions.pop("assumes", None),
            frozenset(saves_copies.split()),
        )

    def _block_loop(self, name: str, inputs: Sequence[str], outputs: Sequence[str]) -> BlockLoop:
        capsules = self._loops.get(name), self._loops.get(f"{name}_in_lanes")
        return BlockLoop(*capsules, inputs, outputs, (self._pack, self._name, name))

    def fused(
        self,
        dtypes: str,
        loop: str,
        formula: Function,
        saved: Mapping[str, str] | None = None,
        packed: str = "",
        checks_indices: bool = False,
    ) -> None:
        assert self._fused
        kept = {name: np.dtype(dtype) for name, dtype in (saved or {}).items()}
        own = self._block_loop(loop, self._tensors, [*self._fused.results, *kept])
        for dtype in self._listed(dtypes):
            variant = Variant(formula, own, kept, frozenset(packed.split()), checks_indices)
            self._fused.variants[dtype] = variant

    def fused_gradient(
        self,
        dtypes: str,
        flow: str,
        loop: str | None,
        formula: Function | None = None,
        also: str = "",
    ) -> None:
        """`also` has what the gradient reads only when it runs op by op."""
        assert self._fused
        read, targets = (side.split() for side in flow.split("->"))
        own = self._block_loop(loop or "", read, targets)
        for dtype in self._listed(dtypes):
            gradient = FusedGradient(own, [*read, *also.split()], formula)
            self._fused.variants[dtype].gradients[tuple(targets)] = gradient

    def _assembled(self, dtype: str) -> Signature:
        row, gradients = self._signatures[dtype], dict(self._gradients.get(dtype, {}))
        operands, results = self._types(row.operands, dtype), self._types(row.results, dtype)
        single = tuple([gradients.pop(1 << i, None) for i in range(len(operands))])
        joint = next(iter(gradients.values()), None)
        return Signature(
            read_dtype(dtype), operands, results, row.kernels, single, joint, row.quick
        )

    def finish(
        self,
        *,
        out: bool = False,
        promotion: Mapping[str, str] | None = None,
        compares_order: bool = False,
        shape_needs_values: bool = False,
        keeps_halves: bool = False,
        body: Function | None = None,
        length: Function | None = None,
        forms: str | None = None,
        function: str | None = None,
        portable: Function | None = None,
    ) -> Definition:
        """`promotion` maps a compute dtype to the input dtypes that are computed in it.

        An op with optional, `like` or list arguments has `forms`: a word for each tensor argument.
        """
        devices = tuple(p.name for p in self._parameters if ROLES[p.role] == "device")
        facts = Facts(
            self._pack,
            self._name,
            self._kind,
            self._digest,
            shape_needs_values,
            devices,
            compares_order,
            portable=portable,
        )
        definition = Definition(
            KINDS.index(self._kind),
            tuple(self._parameters),
            len(self._results),
            out,
            compares_order and self._kind != "external",
            {
                np.dtype(given): np.dtype(compute)
                for compute, inputs in (promotion or {}).items()
                for given in self._listed(inputs)
            },
            Signatures([name for name in self._words if name in self._signatures], self._assembled),
            None,
            _named_tuple(facts, self._results) if self._results[1:] else None,
            facts,
            keeps_halves=keeps_halves,
        )
        if conditions := self._conditions.get("requires"):
            check = partial(check_parameters, self._name, definition.parameters, conditions)
            definition = definition._replace(requires=check)
        definition = with_runner(
            definition, self._operands, self._settings, body, length, forms, function
        )
        run: Function = (
            stand_ins.run if any(p.flag_of >= 0 for p in self._parameters) else fused.run
        )
        return definition._replace(run=partial(run, self._fused)) if self._fused else definition
