"""The ops of a pack and of the built-ins, resolved and lowered on demand, once each."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from opforge_codegen import limits
from opforge_codegen.diagnostics import AlreadyReportedError, Diagnostics, Location, SpecError
from opforge_codegen.ir.dtypes import FLOAT64, DType
from opforge_codegen.ir.graph import (
    Extent,
    Graph,
    Group,
    ListVariable,
    Named,
    Node,
    Setting,
    Variable,
    parts,
)
from opforge_codegen.ir.kernel import FoldKernel, Kernel
from opforge_codegen.ir.model import Kind, Op, Parameter, Role, Text
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes import exactness, optionals
from opforge_codegen.passes.casts import with_elementwise_calls
from opforge_codegen.passes.integer_products import IntegerProducts
from opforge_codegen.passes.kernels import (
    FOLD_AXIS,
    elementwise_kernel,
    expression_for,
    fold_kernel,
)
from opforge_codegen.passes.lowering import Builder, CallPlans
from opforge_codegen.passes.namespace import Namespace
from opforge_codegen.passes.resolver import Resolver, Site

if TYPE_CHECKING:
    from opforge_codegen.passes.requirements import Requirement

B = TypeVar("B", bound=Builder)


class Scope:
    """One op's graph, and the variables that its expressions start from."""

    def __init__(self, op: Op, library: "Library", graph: Graph | None = None) -> None:
        self.op = op
        self.library = library
        self.graph = graph or Graph()
        self._variables: dict[str, Variable] = {}
        self.resolver = Resolver(self.graph, library.namespace, library.diagnostics)
        self.operands = [self.variable(parameter.name) for parameter in op.operands]
        optional = (p for p in op.tensors if not p.required and not p.is_key)
        self.resolver.optional.update(self.variable(parameter.name) for parameter in optional)
        self.position = self.graph.add(Setting(op.where, (), "position"))  # in a list
        self.settings = [
            self.graph.add(Setting(op.where, (), p.name, p.choices)) for p in op.settings
        ]
        self.grads, self.results = self._per_result("grad"), self._per_result("result")
        self._assumptions: dict[Text, list[Node]] = {}
        self.variants: dict[str, Kernel] = {}  # those that have been asked for
        self.stages: dict[DType, tuple[Function | None, ...]] = {}  # see planning/folds.py
        # Numbers that `auto` has put in place of the exact parameters of called ops.
        self.literal_parameters: set[Node] = set()

    def beside(self, op: Op) -> "Scope":
        """The scope of an op that is derived from this one, and shares its nodes."""
        scope = Scope(op, self.library, self.graph)
        scope.literal_parameters = self.literal_parameters
        return scope

    def variable(self, name: str) -> Variable:
        if name not in self._variables:
            is_list = any(p.name == name and p.is_list for p in self.op.parameters)
            kind = ListVariable if is_list else Variable
            self._variables[name] = self.graph.add(kind(self.op.where, (), name))
        return self._variables[name]

    def _per_result(self, stem: str) -> list[Variable]:
        if len(self.op.results) == 1:
            return [self.variable(stem)]
        # The colon keeps these apart from the spec's own names; the printers replace it.
        return [self.variable(f"{stem}:{result.name}") for result in self.op.results]

    def bundle(self, nodes: Sequence[Node]) -> Node:
        """One node as itself, several as a tuple."""
        return nodes[0] if len(nodes) == 1 else self.graph.add(Group(self.op.where, tuple(nodes)))

    def arguments(self, *, with_settings: bool) -> dict[str, Node]:
        nodes = [*self.operands, *self.settings] if with_settings else self.operands
        return {node.name: node for node in nodes}

    def kernel(self, variant: str) -> Kernel:
        """Of an elementwise op."""
        if variant not in self.variants:
            self.variants[variant] = elementwise_kernel(self, variant)
        return self.variants[variant]

    def residual(self, variant: str) -> Kernel:
        """What `solves` says is 0, in terms of the result and the arguments."""
        text = expression_for(self.op, "solves", variant)
        arguments = (*self.results, *self.operands)
        if len(self.results) > 1:
            raise SpecError(text.where, "solves is for an op with one result")
        root = self.resolve(text, "solves", {each.name: each for each in arguments})
        root = IntegerProducts(self.graph, self.op, variant).as_floats(
            with_elementwise_calls(self, root)
        )
        return Kernel(arguments, (), self.result_parts(root, "solves"), self.graph.labels)

    def fold_kernel(self, variant: str, prefix: str = "") -> FoldKernel:
        if not isinstance(kernel := self.variants.get(prefix + variant), FoldKernel):
            kernel = self.variants[prefix + variant] = fold_kernel(self, variant, prefix)
        return kernel

    @cached_property
    def extent(self) -> Extent:
        """A reduction's `count`."""
        return self.graph.add(Extent(self.op.where, (), FOLD_AXIS))

    @cached_property
    def invariants(self) -> list[Named]:
        """The parameters that loops see, and beside them a reduction's `count`."""
        found: list[Named] = [self.variable(parameter.name) for parameter in self.op.scalars]
        return [*found, self.extent] if found and self.op.kind is Kind.REDUCTION else found

    @cached_property
    def parameter_uses(self) -> Mapping[str, exactness.Uses]:
        return exactness.find_uses(self)

    @cached_property
    def exact_parameters(self) -> frozenset[str]:
        return exactness.exact_parameters(self)

    def operand_dtype(self, parameter: Parameter, compute: DType) -> DType:
        """The dtype in which an argument or parameter reaches the op's own loops."""
        is_exact = parameter.role is Role.SCALAR and parameter.name in self.exact_parameters
        return FLOAT64 if is_exact else parameter.dtype(compute)

    def backward_variables(self, *, with_settings: bool) -> dict[str, Node]:
        outputs = {"grad": self.bundle(self.grads), "result": self.bundle(self.results)}
        return outputs | self.arguments(with_settings=with_settings)

    def resolve(
        self,
        text: Text,
        key: str,
        variables: Mapping[str, Node],
        owner: Op | None = None,
        on_blocks: bool = False,
    ) -> Node:
        """`owner` is the op whose entry holds the text, if not this one."""
        owner = owner or self.op
        pack = self.library.namespace.packs[owner.pack]
        fields = tuple(result.name for result in owner.results)
        is_formula = key == "backward" and owner.kind is not Kind.ELEMENTWISE
        on_tensors = (is_formula or not owner.kind.has_kernels) and not on_blocks and key != "auto"
        site = Site(pack, owner.name, key, fields, on_blocks, on_tensors)
        if not owner.flags:
            return self.resolver.resolve(text, variables, site)
        root = self.resolver.resolve(
            text, optionals.with_maybes(self.graph, owner, variables), site
        )
        if key != "auto":  # another op's text is checked in its own scope
            optionals.check_reads(self.graph, owner, text, root, self._assumed_by(text))
        return optionals.without_maybes(self.graph, root)

    def condition(self, text: Text) -> Node:
        """One of `requires`."""
        tensors = {p.name: self.variable(p.name) for p in self.op.tensors}
        return self.resolve(text, "requires", tensors | {v.name: v for v in self.python_values})

    def _assumed_by(self, text: Text) -> list[Node]:
        """What `requires` says; or in that, what it has said so far."""
        if text not in self._assumptions:
            earlier = takewhile(lambda each: each is not text, self.op.requires)
            self._assumptions[text] = list(map(self.condition, earlier))
        return self._assumptions[text]

    @cached_property
    def python_values(self) -> list[Named]:
        """The parameters, then the dimensions, as `requires` sees them."""
        op = self.op
        choices = {p.name: p.choices for p in op.parameters if not p.is_tensor}
        if op.core:
            if op.core.takes_axis:
                del choices["axis"]
            choices |= dict.fromkeys(op.core.names, ())
        return [self.graph.add(Setting(op.where, (), *pair)) for pair in choices.items()]

    def builder(self, dtype: DType) -> Builder:
        rounded = {p.name for p in self.op.scalars if p.type == "float"} - self.exact_parameters
        unrounded = [v for v in self.invariants if v is self.extent or v.name not in rounded]
        return self.builder_of(Builder, dtype, unrounded)

    def builder_of(self, kind: type[B], dtype: DType, unrounded: Sequence[Node]) -> B:
        library = self.library
        literals = self.literal_parameters if kind is Builder else ()  # others only find dtypes
        return kind(
            self.op,
            dtype.working,
            self.graph.labels,
            library.kernel,
            library.call_plans,
            library.diagnostics,
            [*unrounded, *literals],
        )

    def result_parts(self, root: Node, key: str) -> tuple[Node, ...]:
        found, count = parts(root), len(self.op.results)
        if len(found) != count:
            problem = f"{key} gives {len(found)} value(s) for {count} result(s)"
            hint = "; stack(...) makes an array of a tuple" if self.op.core and count == 1 else ""
            raise SpecError(root.where, problem + hint)
        return found


class Reach(NamedTuple):
    """What a call of an op on whole tensors leads to."""

    depth: int = 0
    shape_needs_values: bool = False


class Library:
    def __init__(self, namespace: Namespace, diagnostics: Diagnostics) -> None:
        self.namespace = namespace
        self.diagnostics = diagnostics
        self.call_plans: CallPlans = {}
        self.reaches: dict[Op, Reach] = {}  # filled in by planning/whole_tensor.py
        self.linearities: dict[tuple[Op, frozenset[str]], bool] = {}  # and by linearity.py
        self.requirements: dict[Op, list[Requirement]] = {}  # and inherited_requirements.py
        self._scopes: dict[Op, Scope] = {}
        self._kernels: dict[tuple[Op, DType, str], Function | None] = {}
        self._deepest_chains: dict[tuple[Op, DType, str], tuple[str, ...]] = {}
        self._inlining: list[tuple[Op, DType, str]] = []

    def scope(self, op: Op) -> Scope:
        if op not in self._scopes:
            self._scopes[op] = Scope(op, self)
        return self._scopes[op]

    def adopt(self, scope: Scope) -> Scope:
        self._scopes[scope.op] = scope
        return scope

    def kernel(self, op: Op, dtype: DType, variant: str, caller: Location) -> Function:
        if "kernel" in op.expressions and variant == dtype.category:
            variant = dtype.name if dtype.name in op.expressions["kernel"].texts else variant
        key = op, dtype, variant
        # A kernel that is lowered already brings the depth of those within it.
        nested = self._deepest_chains.get(key) or (op.name,)
        if key in self._inlining or len(self._inlining) + len(nested) > limits.CALL_DEPTH + 1:
            chain = " -> ".join([*(entry[0].name for entry in self._inlining), *nested])
            problem = "without end" if key in self._inlining else f"over {limits.CALL_DEPTH} deep"
            raise SpecError(caller, f"kernels inline each other {problem}: {chain}")
        if key not in self._kernels:
            self._inlining.append(key)
            self._kernels[key], self._deepest_chains[key] = None, nested
            with self.diagnostics.catching(op.name):
                self._kernels[key] = self._lower_kernel(op, dtype, variant)
            self._inlining.pop()
        if (function := self._kernels[key]) is None:
            raise AlreadyReportedError
        if self._inlining:
            outer, nested = self._inlining[-1], self._deepest_chains[key]
            if len(nested) >= len(self._deepest_chains[outer]):
                self._deepest_chains[outer] = (outer[0].name, *nested)
        return function

    def ops_with_large_kernels(self) -> list[Op]:
        """Among the kernels that have been lowered."""
        return [op for (op, *_), kernel in self._kernels.items() if kernel and kernel.is_large]

    def _lower_kernel(self, op: Op, dtype: DType, variant: str) -> Function:
        scope = self.scope(op)
        kernel = scope.kernel(variant)
        builder, text = scope.builder(dtype), expression_for(op, "kernel", variant)
        types = [operand_dtype(op, parameter, dtype, variant) for parameter in op.operands]
        parameters = list(map(builder.parameter, scope.operands, types))
        results = [
            builder.lower_as(node, result.dtype(dtype).working, "the result", text.where)
            for node, result in zip(kernel.results, op.results, strict=True)
        ]
        suffix = "_".join(each.suffix for each in types) if "_" in variant else dtype.suffix
        return builder.finish(f"{op.name}_{suffix}", parameters, results, op.where)


def operand_dtype(op: Op, parameter: Parameter, dtype: DType, variant: str) -> DType:
    """In a mixed variant such as complex_real, each argument has the category in its place."""
    if "_" in variant and parameter.role is Role.SHARED:
        is_real = variant.split("_")[op.parameters.index(parameter)] == "real"
        return dtype.real if is_real else dtype
    return parameter.dtype(dtype).working
