"""What the passes decide about each op. The outputs only lay this out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.model import FLAG_PREFIX, Op, Pack
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.library import Library
from opforge_codegen.passes.requirements import Requirements


@dataclass(frozen=True)
class Gradient:
    """How to get the gradients of `targets`.

    `sources` names what is read: `grad`, and the values that the forward call must save. A name
    that ends in `.shape` needs only the shape and dtype of its tensor.
    """

    targets: tuple[str, ...]
    sources: tuple[str, ...]
    untyped: Kernel  # the graph that the next three are made from
    kernel: Function | None  # fused, for the first order
    formula: Formula | None  # on ops, for any order; with neither, `grad` passes unchanged
    loop: BlockLoop | None = None  # in place of `kernel`, with core dimensions


@dataclass(frozen=True)
class Signature:
    """An op at one compute dtype."""

    dtype: DType
    # Elementwise: the kernel. Reduction and scan: element, combine, finish, start.
    # None stands for a stage that would only copy, or is absent.
    kernels: tuple[Function | None, ...] = ()
    gradients: tuple[Gradient, ...] = ()  # one for each argument that has one
    joint: Gradient | None = None  # all of them at once, where they share costly work
    quick: tuple[Function | None, ...] = ()  # a fold's cheaper stages, which `cpu` tries first
    loop: BlockLoop | None = None  # with core dimensions: fused, for `cpu`
    formula: Formula | None = None  # and op by op

    @property
    def all_gradients(self) -> tuple[Gradient, ...]:
        return (*self.gradients, self.joint) if self.joint else self.gradients


@dataclass(frozen=True)
class FusedPlan:
    """What Python works out for each call of an op with core dimensions."""

    dimensions: Formula | None  # those that only the results have
    assumes: Requirements | None  # what its slices and folds need, unless the results are empty
    uniforms: Formula  # the integers and the reals that its loops read
    written: Mapping[str, Kernel]  # as the entry has it, by category
    obstacle: str | None  # to fusing its `auto` gradients, which then run op by op


@dataclass(frozen=True, eq=False)
class OpPlan:
    op: Op
    signatures: tuple[Signature, ...]
    variants: Mapping[str, Kernel]  # by category or variant, with QUICK before a fold's quick ones
    body: Formula | None = None  # of a view or composite; an external op's shape rule
    length: Formula | None = None
    shape_needs_values: bool = False  # so the op can't run on meta
    keeps_halves: bool = False  # its body gets half precision as it is, and not as float32
    derived: tuple["OpPlan", ...] = ()  # of private ops that no spec has, which its gradients call
    requires: Requirements | None = None
    fused: FusedPlan | None = None
    portable: Formula | None = None  # what stands for an external op's function on a plug-in
    # The pack's large kernels, each with a name that no other has. Other ops call their loops.
    linked: Mapping[Function, str] = field(default_factory=dict)

    @cached_property
    def block_loops(self) -> tuple[BlockLoop, ...]:
        found = []
        for signature in self.signatures:
            found += [signature.loop, *(gradient.loop for gradient in signature.all_gradients)]
        return tuple(dict.fromkeys(filter(None, found)))

    @cached_property
    def loop_names(self) -> dict[BlockLoop, str]:
        names = Names()  # an argument's name may make one gradient's like another's
        return {loop: names.fresh(loop.name) for loop in self.block_loops}

    @property
    def has_loops(self) -> bool:
        return bool(self.kernels or self.block_loops)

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

        for kernel in (*self.kernels, *(f for loop in self.block_loops for f in loop.functions)):
            visit(kernel)
        names = Names(f"formula_{formula.name}" for formula in self.formulas())
        return {function: names.fresh(function.name) for function in ordered}

    def formulas(self) -> Iterator[Formula]:
        found = [self.body, self.length, self.portable, self.requires and self.requires.formula]
        if fused := self.fused:
            found += [fused.dimensions, fused.assumes and fused.assumes.formula, fused.uniforms]
        for signature in self.signatures:
            found += [
                signature.formula,
                *(gradient.formula for gradient in signature.all_gradients),
            ]
        return iter(dict.fromkeys(filter(None, found)))

    def saved_values(self) -> dict[str, list[str]]:
        """For each argument's gradient, what the forward call saves, over all dtypes."""
        saved: dict[str, dict[str, None]] = {}
        for gradient in (g for signature in self.signatures for g in signature.gradients):
            values = (s for s in gradient.sources if s.partition(":")[0] != "grad")
            public = (value for value in values if not value.startswith(FLAG_PREFIX))
            saved.setdefault(gradient.targets[0], {}).update(dict.fromkeys(public))
        return {target: list(values) for target, values in saved.items()}


@dataclass(frozen=True)
class PackPlan:
    pack: Pack
    ops: tuple[OpPlan, ...]
    library: Library
    warnings: tuple[str, ...] = ()
