"""From a syntax tree to a graph: every name found, every call matched to what it calls."""

import ast
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from opforge_codegen import limits
from opforge_codegen.diagnostics import (
    AlreadyReportedError,
    Diagnostics,
    Location,
    SpecError,
    one_of,
    suggest,
)
from opforge_codegen.ir import primitives, shape_functions
from opforge_codegen.ir.graph import (
    Call,
    Constant,
    Graph,
    Group,
    Item,
    Limit,
    ListVariable,
    Maybe,
    Member,
    Node,
    Operation,
    Primitive,
    Query,
    Select,
    ShapeCall,
    Slice,
    Static,
    Subscript,
    is_none,
    walk,
)
from opforge_codegen.ir.model import Helper, Kind, Op, Pack, Text
from opforge_codegen.ir.operators import BY_SYMBOL, BY_SYNTAX, STATIC_TESTS
from opforge_codegen.passes.control_flow import ControlFlow, Unusable, Variables
from opforge_codegen.passes.foreign_names import LIBRARIES, OF_SEVERAL, spelling_here
from opforge_codegen.passes.graph_builder import GraphBuilder, check_choices, folded, usage
from opforge_codegen.passes.namespace import Namespace
from opforge_codegen.spec.syntax import Program, parse

_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
_LIMITS = ("eps", "tiny", "huge")
_QUERIES = ("shape", "ndim", "size", "dtype")
_PRIMITIVE_ARITIES = {name: p.arity for name, p in primitives.SCALAR.items()} | primitives.VIEW
_PRIMITIVE_ARITIES |= primitives.BLOCK
_CHARACTERS_PER_STEP = 4


class Site(NamedTuple):
    """Where an expression stands: whose names it sees, and how messages refer to it."""

    pack: Pack
    subject: str
    key: str
    fields: tuple[str, ...] = ()  # the op's result names, for `grad.name`
    on_blocks: bool = False  # so an index may be computed, and an array unpacked
    on_tensors: bool = False  # it only ever runs op by op
    expanding: tuple[str, ...] = ()


class Resolver(GraphBuilder):
    def __init__(self, graph: Graph, namespace: Namespace, diagnostics: Diagnostics) -> None:
        super().__init__(graph, namespace, diagnostics)
        self._resolved: dict[tuple[object, ...], Node | None] = {}  # None: it has a mistake

    def resolve(self, text: Text, variables: Mapping[str, Node], site: Site) -> Node:
        key = (
            text,
            site.subject,
            site.key == "auto",
            site.on_blocks,
            site.on_tensors,
            *variables.items(),
        )
        if key not in self._resolved:
            try:
                self._resolved[key] = _Expression(self, parse(text), variables, site).build()
            except AlreadyReportedError:
                self._resolved[key] = None
        if (node := self._resolved[key]) is None:
            raise AlreadyReportedError
        return node


class _Expression:
    """One text under resolution. It reports each mistake, and gives up only at the end."""

    def __init__(
        self, resolver: Resolver, program: Program, variables: Mapping[str, Node], site: Site
    ) -> None:
        self._resolver = resolver
        self._graph = resolver.graph
        self._program = program
        self._site = site
        self._variables: Variables = dict(variables)
        self._nesting = 0
        # The variables may be deep already, where a derivative expands a called op's formula.
        self._deepest = limits.EXPRESSION_DEPTH * (1 if site.key != "auto" else 20)

    def build(self) -> Node:
        text = self._program.text
        self._graph.spend(text.where, 1 + len(text.value) // _CHARACTERS_PER_STEP)
        subject = self._site.subject
        flow = ControlFlow(
            self._resolver,
            self._program,
            subject,
            self._variables,
            self._attempt,
            self._site.on_blocks,
            on_tensors=self._site.on_tensors,
        )
        return flow.run()

    def _attempt(self, tree: ast.expr) -> Node | None:
        if type(tree) is ast.Name and isinstance(known := self._variables.get(tree.id), Node):
            return known
        self._nesting += 1
        try:
            where = self._program.where(tree)
            too_deep = self._nesting > limits.EXPRESSION_DEPTH
            if too_deep or self._graph.depth(node := self._node(tree, where)) > self._deepest:
                raise SpecError(
                    self._program.text.where,
                    f"over {limits.EXPRESSION_DEPTH} operations in a row; split the op",
                )
            return node
        except (SpecError, AlreadyReportedError) as error:
            self._resolver.diagnostics.absorb(error, self._site.subject)
            return None
        finally:
            self._nesting -= 1

    def _all(self, trees: Sequence[ast.expr]) -> tuple[Node, ...]:
        nodes = []
        for tree in trees:
            if (node := self._attempt(tree)) is not None:
                nodes.append(node)
        if len(nodes) < len(trees):
            raise AlreadyReportedError
        return tuple(nodes)

    def _node(self, tree: ast.expr, where: Location) -> Node:
        operate = self._resolver.operate
        # The commonest forms come first, since class patterns are slow.
        if isinstance(tree, ast.BinOp):
            left, right = self._attempt(tree.left), self._attempt(tree.right)
            if left is None or right is None:
                raise AlreadyReportedError
            return operate(BY_SYNTAX[type(tree.op)], where, left, right)
        if isinstance(tree, ast.Constant) and isinstance(tree.value, float):
            return self._graph.constant(where, tree.value)
        if isinstance(tree, ast.Call):
            return self._call(tree, where)
        match tree:
            case ast.Constant(value) if not isinstance(value, bytes):
                if isinstance(value, int):
                    folded(BY_SYMBOL["+", 1], [value], where)
                return self._graph.constant(where, value)
            case ast.Name(name):
                return self._name(name, where)
            case ast.UnaryOp(unary, operand):
                return operate(BY_SYNTAX[type(unary)], where, *self._all([operand]))
            case ast.BoolOp(connective, operands):
                join = BY_SYNTAX[type(connective)]
                return reduce(lambda a, b: operate(join, where, a, b), self._all(operands))
            case ast.Compare(first, comparisons, rest):
                return self._compare(self._all([first, *rest]), comparisons, where)
            case ast.IfExp(condition, then, otherwise):
                if isinstance(test := self._attempt(condition), Constant):
                    return self._all([then if test.value else otherwise])[0]  # as an `if` does
                branches = self._all([then, otherwise])
                if test is None:
                    raise AlreadyReportedError
                return self._resolver.select(where, test, *branches)
            case ast.Tuple(items) | ast.List(items):
                return self._graph.add(Group(where, self._all(items)))
            case ast.Slice(low, high, step):
                absent = ast.copy_location(ast.Constant(None), tree)
                ends = self._all([end or absent for end in (low, high, step)])
                if self._site.on_blocks and not self._graph.are_static(ends):
                    raise SpecError(
                        where,
                        "a slice's ends are made of dimensions and parameters; for computed ones, "
                        "mask as in 'x if arange(n) < i else 0', or index as in 'x[i + arange(k)]'",
                    )
                return self._static(Slice(where, ends))
            case ast.Subscript(container, key):
                return self._subscript(where, *self._all([container, key]))
            case ast.Attribute(ast.Name(library), name) if (
                library in LIBRARIES and library not in self._variables and name in _CONSTANTS
            ):
                raise SpecError(where, f"unknown name '{library}.{name}'; did you mean '{name}'?")
            case ast.GeneratorExp() | ast.ListComp():
                raise SpecError(where, "there are no comprehensions; write a 'for' statement")
            case ast.Attribute(owner, name):
                return self._attribute(self._all([owner])[0], name, where)
        raise SpecError(
            where,
            f"this is not allowed in {self._site.key}: expressions have numbers, names, "
            "operators, calls, tuples and 'a if condition else b'",
        )

    def _name(self, name: str, where: Location) -> Node:
        pack = self._site.pack
        if name in self._variables:
            if (node := self._variables[name]) is None:
                raise AlreadyReportedError
            if isinstance(node, Unusable):
                raise SpecError(where, f"'{name}' {node.reason}")
            return node
        self._warn_if_misread(name, where)
        if name in pack.helpers and pack.helpers[name].parameters is None:
            return self._expand(pack.helpers[name], (), where)
        if name in _CONSTANTS:
            return self._graph.constant(where, _CONSTANTS[name])
        if name in _LIMITS:
            return self._graph.add(Limit(where, (), name))
        if name in pack.unreadable:
            raise AlreadyReportedError
        known = f"the names here are {', '.join(self._variables) or 'constants only'}"
        hint = suggest(name, [*self._variables, *_CONSTANTS, *_LIMITS], known)
        if self._resolver.namespace.op(pack, name):
            hint = f"; to use the op, call it: {name}(...)"
        raise SpecError(where, f"unknown name '{name}' in {self._site.key}{hint}")

    def _warn_if_misread(self, name: str, where: Location) -> None:
        """A constant, where the op has a parameter of that name which this text can't see."""
        site = self._site
        op, helper = site.pack.ops.get(site.subject), site.pack.helpers.get(name)
        if op is None or name not in op.positions:
            return
        if helper and helper.parameters is None:
            meaning = "the helper of that name"
        elif name in _CONSTANTS or name in _LIMITS:
            meaning = "the machine epsilon" if name == "eps" else "the built-in constant"
        else:
            return
        remedy = f"{site.key} can't see it, so rename one"
        if site.expanding:
            user = site.pack.helpers[site.expanding[-1]]
            if user.parameters is None and user.body.value.strip() == name:
                return  # an alias, which says that the constant is meant
            remedy = f"pass that to the helper {user.name}, or rename one"
        message = f"'{name}' here is {meaning}, not the op's own '{name}'; {remedy}"
        self._resolver.diagnostics.warn(where, site.subject, message)

    def _compare(self, nodes: Sequence[Node], operators: list[ast.cmpop], where: Location) -> Node:
        operate = self._resolver.operate
        tests = [
            self._test(type(operator), left, right, where)
            for operator, left, right in zip(operators, nodes, nodes[1:], strict=False)
        ]
        return reduce(lambda a, b: operate(BY_SYMBOL["and", 2], where, a, b), tests)

    def _test(self, operator: type[ast.cmpop], left: Node, right: Node, where: Location) -> Node:
        check_choices(left, right)
        check_choices(right, left)
        if operator in BY_SYNTAX:
            return self._resolver.operate(BY_SYNTAX[operator], where, left, right)
        is_identity = operator in (ast.Is, ast.IsNot)
        if is_identity and not is_none(right):
            raise SpecError(where, "'is' is for None only; compare with '==' or '!='")
        if is_identity and (is_given := self._is_given(left)):
            if operator is ast.IsNot:
                return is_given
            return self._resolver.apply("not", is_given, where=where)
        if is_identity and isinstance(left, Constant | Group):
            return self._graph.constant(where, is_none(left) == (operator is ast.Is))
        if is_identity and not self._graph.is_static(left):
            absent = self._graph.add(Query(where, (left,), "absent"))
            if operator is ast.Is:
                return absent
            return self._static(Operation(where, (absent,), BY_SYMBOL["not", 1]))
        return self._static(Operation(where, (left, right), STATIC_TESTS[operator]))

    def _is_given(self, node: Node) -> Node | None:
        """None unless it is an optional argument of a loop, or a choice that may give one."""
        if isinstance(node, Maybe):
            return node.operands[1]
        if isinstance(node, Select) and any(isinstance(n, Maybe) for n in walk(node)):
            self._graph.spend(node.where)
            if any(tests := list(map(self._is_given, node.operands[1:]))):
                always = self._graph.constant(node.where, True)
                branches = (test or always for test in tests)
                return self._resolver.select(node.where, node.operands[0], *branches)
        return None

    def _static(self, node: Static) -> Node:
        if not self._graph.are_static(node.operands):
            raise SpecError(node.where, "this takes Python values such as x.shape, not tensors")
        return self._graph.add(node)

    def _subscript(self, where: Location, container: Node, key: Node) -> Node:
        if isinstance(container, Group) and isinstance(key, Constant):
            count = len(container.operands)
            if type(key.value) is not int or not -count <= key.value < count:
                raise SpecError(where, f"no item {key.value} in a tuple of {count}")
            return container.operands[key.value]
        if isinstance(container, Group) and not (
            self._graph.is_static(key) or self._site.on_blocks
        ):
            raise SpecError(
                where, "a tuple takes a constant index; to visit each, write 'for item in items'"
            )
        if isinstance(container, Group) and isinstance(key, Slice):
            ends: list[Any] = [end.value for end in key.operands if isinstance(end, Constant)]
            if len(ends) == 3 and ends[2] != 0 and {*map(type, ends)} <= {int, type(None)}:
                return self._graph.add(Group(where, container.operands[slice(*ends)]))
        if isinstance(container, ListVariable) and self._graph.is_static(key):
            return self._graph.add(Member(where, (container, key)))
        if self._site.on_blocks and not self._graph.are_static((container, key)):
            return self._graph.add(Subscript(where, (container, key)))
        return self._resolver.apply("[]", container, key, where=where)

    def _attribute(self, owner: Node, name: str, where: Location) -> Node:
        fields = self._site.fields
        if isinstance(owner, Group):
            first = owner.operands[0] if owner.operands else owner
            if isinstance(first, Item) and isinstance(call := first.operands[0], Call):
                fields = tuple(result.name for result in call.op.results)
            if name in fields and len(fields) == len(owner.operands):
                return owner.operands[fields.index(name)]
            raise SpecError(where, f"this tuple has no '{name}'{suggest(name, fields)}")
        if name in _QUERIES and not self._graph.is_static(owner):
            return self._graph.add(Query(where, (owner,), name))
        if op := self._resolver.namespace.for_property(name):
            return self._resolver.call(op, where, [owner], {})
        raise SpecError(where, f"unknown attribute '{name}'{suggest(name, _QUERIES)}")

    def _call(self, tree: ast.Call, where: Location) -> Node:
        callee = self._program.where(tree.func)
        arguments = [*tree.args, *(keyword.value for keyword in tree.keywords)]
        pack, namespace = self._site.pack, self._resolver.namespace
        match tree.func:
            case ast.Attribute(ast.Name("prim" | "shapes" as space), name) if not tree.keywords:
                return self._primitive(space, name, self._all(arguments), callee)
            case ast.Name(name) if name in pack.unreadable:
                self._all(arguments)
                raise AlreadyReportedError
            case ast.Name(name) if name in pack.helpers and not tree.keywords:
                return self._expand(pack.helpers[name], self._all(arguments), where)
            case ast.Name(name) if op := namespace.op(pack, name):
                nodes = self._all(arguments)
                self._refuse_as_in_python(op, nodes[: len(tree.args)], callee)
                names = [keyword.arg or "**" for keyword in tree.keywords]
                keywords = dict(zip(names, nodes[len(tree.args) :], strict=True))
                if op.flags and len(tree.args) > len(op.public_parameters):
                    raise SpecError(where, f"too many arguments ({len(nodes)}) for {usage(op)}")
                return self._resolver.call(op, where, nodes[: len(tree.args)], keywords)
            case ast.Name(name) if (helper := namespace.public_helper(name)) and not tree.keywords:
                return self._expand(helper, self._all(arguments), where, namespace.builtins)
            case ast.Name(name) | ast.Attribute(_, name):
                for argument in arguments:
                    self._attempt(argument)
                raise SpecError(callee, self._unknown_callee(tree, name))
        raise SpecError(callee, "only ops, helpers and primitives can be called")

    def _refuse_as_in_python(self, op: Op, nodes: Sequence[Node], where: Location) -> None:
        """`min(a, b)`, where the second argument can't be meant as an axis."""
        if op.kind is not Kind.REDUCTION or op.name not in OF_SEVERAL or len(op.tensors) > 1:
            return
        has_axes = self._site.on_tensors or self._site.on_blocks or self._site.key == "auto"
        is_float = any(isinstance(getattr(node, "value", None), float) for node in nodes[1:])
        if nodes[1:] and (is_float or not (has_axes and self._graph.are_static(nodes[1:]))):
            pairwise = OF_SEVERAL[op.name]
            message = f"{op.name} reduces one tensor; for two values write {pairwise}(a, b)"
            raise SpecError(where, message)

    def _unknown_callee(self, call: ast.Call, name: str) -> str:
        pack, namespace, spelt = self._site.pack, self._resolver.namespace, ast.unparse(call.func)
        is_helper = spelt in pack.helpers or namespace.public_helper(spelt)
        if is_helper or spelt.startswith(("prim.", "shapes.")):
            return f"'{spelt}' takes no keyword arguments"
        names = list(namespace.callable_names(pack))
        if spelt == "range":
            hint = "; it can only follow 'for i in'"
        elif spelt == "len":
            hint = "; write x.shape[0]"
        elif found := spelling_here(name, len(call.args), names):
            owner = ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else ""
            if owner.partition("(")[0].partition("[")[0] in self._variables or "(" in owner:
                return f"there are no methods in {self._site.key}; call the op, as in {found}(x)"
            hint = f"; did you mean '{found}'?"
        elif (
            name in primitives.SCALAR and not self._site.on_tensors and self._site.key != "backward"
        ):
            hint = f"; did you mean 'prim.{name}'?"
        else:
            hint = suggest(name, names)
        return f"unknown op '{spelt}' in {self._site.key}{hint}"

    def _primitive(self, space: str, name: str, nodes: tuple[Node, ...], where: Location) -> Node:
        arities = _PRIMITIVE_ARITIES if space == "prim" else shape_functions.ARITIES
        if name not in arities:
            raise SpecError(where, f"unknown function '{space}.{name}'{one_of(name, arities)}")
        if len(nodes) != arities[name]:
            raise SpecError(where, f"{space}.{name} takes {arities[name]} argument(s)")
        if space == "prim":
            return self._graph.add(Primitive(where, nodes, name))
        return self._static(ShapeCall(where, nodes, name))

    def _expand(
        self,
        helper: Helper,
        arguments: tuple[Node, ...],
        where: Location,
        owner: Pack | None = None,
    ) -> Node:
        """`owner` is the helper's pack, if not this expression's."""
        names, expanding = helper.parameters or (), self._site.expanding
        if len(arguments) != len(names):
            raise SpecError(where, f"helper {helper.name} takes {len(names)} argument(s)")
        if helper.name in expanding or len(expanding) >= limits.CALL_DEPTH:
            chain = " -> ".join((*expanding, helper.name))
            problem = "without end" if helper.name in expanding else f"over {len(expanding)} deep"
            raise SpecError(where, f"helpers expand each other {problem}: {chain}")
        site = self._site._replace(
            expanding=(*expanding, helper.name), pack=owner or self._site.pack
        )
        return self._resolver.resolve(helper.body, dict(zip(names, arguments, strict=True)), site)
