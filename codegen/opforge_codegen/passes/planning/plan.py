"""What the passes decide about each op. The outputs only lay this out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.model import Op, Pack
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.library import Library


@dataclass(frozen=True)
class Gradient:
    """How to get the gradients of `targets`.

    `sources` names what is read: `grad`, and the values that the forward call must save. A name
    that ends in `.shape` needs only the shape and dtype of its tensor.
    """

    targets: tuple[str, ...]
    sources: tuple[str, ...]
    source: Kernel
    kernel: Function | None  # fused, for the first order
    formula: Formula | None  # on ops, for any order; with neither, `grad` passes unchanged


@dataclass(frozen=True)
class Signature:
    """An op at one compute dtype."""

    dtype: DType
    # Elementwise: the kernel. Reduction and scan: element, combine, finish, start.
    # None stands for a stage that would only copy, or is absent.
    kernels: tuple[Function | None, ...] = ()
    gradients: tuple[Gradient, ...] = ()  # one for each argument that has one
    joint: Gradient | None = None  # all of them in one loop, where they share costly work
    quick: tuple[Function | None, ...] = ()  # a fold's cheaper stages, which `cpu` tries first

    @property
    def all_gradients(self) -> tuple[Gradient, ...]:
        return (*self.gradients, self.joint) if self.joint else self.gradients


@dataclass(frozen=True, eq=False)
class OpPlan:
    op: Op
    signatures: tuple[Signature, ...]
    variants: Mapping[str, Kernel]  # by category or variant, with QUICK before a fold's quick ones
    body: Formula | None = None  # of a view or composite; an external op's shape rule
    length: Formula | None = None
    shape_needs_values: bool = False  # so the op can't run on meta

    @cached_property
    def kernels(self) -> tuple[Function, ...]:
        """The functions that get a loop."""
        return self.kernels_of(self.signatures)

    @staticmethod
    def kernels_of(signatures: Iterable[Signature]) -> tuple[Function, ...]:
        found: list[Function | None] = []
        for signature in signatures:
            found += [*signature.kernels, *signature.quick]
            found += [gradient.kernel for gradient in signature.all_gradients]
        return tuple(dict.fromkeys(filter(None, found)))

    @cached_property
    def function_names(self) -> dict[Function, str]:
        """Every scalar function that the op's files hold, callees first, each with its name."""
        ordered: dict[Function, None] = {}

        def visit(function: Function) -> None:
            if function not in ordered:
                for callee in function.callees:
                    visit(callee)
                ordered[function] = None

        for kernel in self.kernels:
            visit(kernel)
        names = Names(f"formula_{formula.name}" for formula in self.formulas())
        return {function: names.fresh(function.name) for function in ordered}

    def formulas(self) -> Iterator[Formula]:
        gradients = (g.formula for s in self.signatures for g in s.gradients)
        return iter(dict.fromkeys(filter(None, (self.body, self.length, *gradients))))

    def saved_values(self) -> dict[str, list[str]]:
        """For each argument's gradient, what the forward call saves, over all dtypes."""
        saved: dict[str, dict[str, None]] = {}
        for gradient in (g for signature in self.signatures for g in signature.gradients):
            values = (s for s in gradient.sources if s.partition(":")[0] != "grad")
            saved.setdefault(gradient.targets[0], {}).update(dict.fromkeys(values))
        return {target: list(values) for target, values in saved.items()}


@dataclass(frozen=True)
class PackPlan:
    pack: Pack
    ops: tuple[OpPlan, ...]
    library: Library
    warnings: tuple[str, ...] = ()
