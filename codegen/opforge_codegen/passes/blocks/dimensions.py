"""An op's dimensions and integer parameters, between Python expressions and polynomials."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import graph, lengths
from opforge_codegen.ir.dtypes import Rank
from opforge_codegen.ir.graph import Constant, Node, Operation
from opforge_codegen.ir.lengths import Length, Size
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.requirements import Requirement, conjuncts

_RANKS = {"bool": Rank.BOOL, "int": Rank.INT, "float": Rank.REAL}
_TESTS = ("<", "<=", ">", ">=", "==", "!=", "not", "in", "not in", "is", "is not")


class Uniforms(NamedTuple):
    """What Python works out once for a call, and hands to the loops."""

    integers: list[Node]  # bools too
    reals: list[Node]


class Dimensions:
    def __init__(self, scope: Scope, stated: Iterable[Requirement]) -> None:
        op = scope.op
        assert op.core
        self._scope = scope
        self._types = {p.name: p.type for p in op.settings} | dict.fromkeys(op.core.names, "int")
        self.variables = {each.name: each for each in scope.python_values}
        self._atoms: dict[str, Node] = dict(self.variables)
        self._equal: dict[str, Size] = {}
        self.implied: dict[Node, Requirement] = {}  # what the kernel's slices and folds need
        self.uniforms = Uniforms([], [])

        given = {name for shape in op.core.arguments for name in shape} | op.positions.keys()
        self._undefined = [name for name in op.core.names if name not in given]
        self.defined: dict[str, Node] = {}  # the results' own, in terms of the others
        self._stated = [each for requirement in stated for each in conjuncts(requirement.test)]
        for test in self._stated:
            self._learn(test)
        if missing := [name for name in self._undefined if name not in self.defined]:
            raise SpecError(
                op.core.where,
                f"nothing defines the dimension '{missing[0]}'; give it to an argument, make it an "
                "int parameter, or state it alone on one side, as in "
                f"'requires: {missing[0]} == 2 * n'",
            )

    def _learn(self, test: Node) -> None:
        if not isinstance(test, Operation) or test.operator.symbol != "==":
            return
        if any(self.rank(side) != Rank.INT for side in test.operands):
            return
        left, right = test.operands
        if (
            isinstance(left, Operation)
            and left.operator.symbol == "%"
            and graph.is_constant(right, 0)
        ):
            whole, divisor = left.operands
            left, right = whole, self.operate("*", divisor, self.operate("//", whole, divisor))
        zero = self.size(left) - self.size(right)
        waiting = [name for name in self._undefined if name not in self.defined]
        mentioned = {name for names, _ in lengths.terms_of(zero) for name in names}
        for name in [name for name in waiting if name in mentioned] or self.variables:
            if (value := lengths.solved(zero, name)) is None:
                continue
            if name in waiting:
                needed = {self.variables[each] for each in waiting}
                if not needed.isdisjoint(graph.walk(definition := self.node(value))):
                    continue
                self.defined[name] = definition
            self._equal = {n: lengths.substituted(v, {name: value}) for n, v in self._equal.items()}
            self._equal[name] = value
            return

    def rank(self, node: Node) -> int | None:
        """Of a Python bool, int or float; None for anything else."""
        if isinstance(node, Constant):
            return _RANKS.get(type(node.value).__name__)
        if isinstance(node, graph.Setting):
            return _RANKS.get(self._types[node.name])
        if isinstance(node, Operation) and node.operator.symbol in _TESTS:
            return Rank.BOOL
        if not isinstance(node, Operation | graph.Select) or not self._scope.graph.is_static(node):
            return None
        values = node.operands[1:] if isinstance(node, graph.Select) else node.operands
        ranks = [self.rank(value) for value in values]
        if None in ranks:
            return None
        symbol = node.operator.symbol if isinstance(node, Operation) else "if"
        if symbol == "/":
            return Rank.REAL
        least = Rank.BOOL if symbol in ("and", "or", "&", "|", "^", "if") else Rank.INT
        return max([least, *filter(None, ranks)])

    def operate(self, symbol: str, *operands: Node) -> Node:
        return self._scope.resolver.apply(symbol, *operands)

    def of_name(self, name: str | int) -> Size:
        return name if isinstance(name, int) else self._equal.get(name, Length.named(name))

    def size(self, node: Node) -> Size:
        """Of a Python int. What is no polynomial, such as `n // 2`, becomes a name of its own."""
        if self.rank(node) not in (Rank.BOOL, Rank.INT):
            raise SpecError(node.where, "this must be an integer made of dimensions and parameters")
        if isinstance(node, Constant):
            assert isinstance(node.value, int)
            return int(node.value)
        if isinstance(node, graph.Setting):
            return self.of_name(node.name)
        match (node.operator.symbol if isinstance(node, Operation) else None), node.operands:
            case "+", (a, b):
                return self.size(a) + self.size(b)
            case "-", (a, b):
                return self.size(a) - self.size(b)
            case "-", (a,):
                return -self.size(a)
            case "*", (a, b):
                return self.size(a) * self.size(b)
            case "//", (a, b) if not isinstance(divisor := self.size(b), int) or divisor > 0:
                return self.quotient(self.size(a), divisor)
        return self._atom(node, f"value {len(self._atoms)}")

    def quotient(self, size: Size, divisor: Size) -> Size:
        if isinstance(divisor, int) and (exact := lengths.floor_divided(size, divisor)) is not None:
            return exact
        node = self.operate("//", self.node(size), self.node(divisor))
        spelt = divisor if isinstance(divisor, int) else f"({divisor})"
        return self._atom(node, f"(({size}) // {spelt})")

    def _atom(self, node: Node, name: str) -> Size:
        name = next((known for known, each in self._atoms.items() if each is node), name)
        self._atoms[name] = node
        return self.of_name(name)

    def node(self, size: Size) -> Node:
        def constant(value: int) -> Node:
            return self._scope.graph.constant(self._scope.op.where, value)

        total: Node | None = None
        for names, factor in lengths.terms_of(size):
            scale = abs(factor) if total else factor
            factors = [self._atoms[name] for name in names]
            if scale != 1 or not factors:
                factors.insert(0, constant(scale))
            term = reduce(lambda a, b: self.operate("*", a, b), factors)
            total = self.operate("-" if factor < 0 else "+", total, term) if total else term
        assert total
        return total

    def is_never_negative(self, size: Size) -> bool:
        core = self._scope.op.core
        assert core
        signed = {name for name in self._atoms if name not in core.names}
        return all(f >= 0 and signed.isdisjoint(names) for names, f in lengths.terms_of(size))

    def is_positive(self, size: Size) -> bool:
        """By its form, or because `requires` has `n >= 1`."""
        return self.is_never_negative(size - 1) or self.at_least(size, 1) in self._stated

    def extent(self, size: Size) -> Node:
        """A length that comes out negative, as that of `x[1:]` may, is 0."""
        node, zero = self.node(size), self.node(0)
        if self.is_never_negative(size):
            return node
        return self._scope.resolver.select(node.where, self.operate(">", node, zero), node, zero)

    def imply(self, test: Node, problem: str, where: Location) -> None:
        if isinstance(test, Constant) and not test.value:
            raise SpecError(where, problem)
        if not isinstance(test, Constant):
            self.implied.setdefault(test, Requirement(test, problem))

    def at_least(self, size: Size, least: int) -> Node:
        if self.is_never_negative(size - least):
            return self._scope.graph.constant(self._scope.op.where, True)
        return self.operate(">=", self.node(size), self.node(least))

    def place(self, node: Node) -> tuple[bool, int]:
        is_real = self.rank(node) == Rank.REAL
        listed = self.uniforms.reals if is_real else self.uniforms.integers
        if node not in listed:
            listed.append(node)
        return is_real, listed.index(node)
