"""A formula as a Python function on whole tensors."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from opforge_codegen import limits
from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.dtypes import BY_NAME
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.model import Form
from opforge_codegen.ir.operators import operator_of
from opforge_codegen.ir.regions import Region, union
from opforge_codegen.passes.stated_dtypes import stated_dtype
from opforge_codegen.targets.python.data import tuple_of

_WIDEST_INLINE = 60
_LONGEST_REPEATED = 4  # lines; what is longer, and needed in a third branch, becomes a function
_DEEPEST_BLOCK = 40  # Python indents only so far


@dataclass(frozen=True)
class PythonFunction:
    name: str
    parameters: tuple[str, ...]
    lines: tuple[str, ...]
    modules: frozenset[str] = frozenset()  # the aliases that it uses, such as `_rules`
    is_taped: bool = False


def print_formula(formula: Formula) -> PythonFunction:
    with limits.room_to_recurse():
        return _Printer(formula).function()


def python_literal(value: object) -> str:
    """Source for a value of the spec, in terms of its `literal_modules`."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' if value < 0 else ''}_math.{abs(value)}"
    if isinstance(value, complex):
        return f"_builtins.complex({python_literal(value.real)}, {python_literal(value.imag)})"
    if isinstance(value, tuple):
        return tuple_of(list(map(python_literal, value)))
    return "..." if value is ... else repr(value)


def literal_modules(value: object) -> set[str]:
    if isinstance(value, complex):
        return {"_builtins"} | literal_modules((value.real, value.imag))
    if isinstance(value, tuple):
        return {module for item in value for module in literal_modules(item)}
    return {"_math"} if isinstance(value, float) and not math.isfinite(value) else set()


class _Bracketed(str):
    """An operator expression, in brackets that a statement or an argument doesn't need."""


def _bare(code: str) -> str:
    return code[1:-1] if isinstance(code, _Bracketed) else code


class _Value(NamedTuple):
    node: Node
    in_float64: bool  # constants differ between the two precisions


_Known: TypeAlias = dict[_Value, str]


@dataclass
class _Block:
    """The body of the function, or of a branch on settings or shapes. Its lines aren't indented."""

    region: Region
    lines: list[str] = field(default_factory=list)
    known: _Known = field(default_factory=dict)


def _regions(formula: Formula, everywhere: Region) -> dict[Node, Region]:
    """Under which conditions on settings and shapes each node is needed."""
    uses: dict[Node, list[Region]] = {formula.root: [everywhere]}
    regions = {}
    for node in reversed(formula.nodes):
        region = regions[node] = union(uses[node])
        needed = [region] * len(node.operands)
        if formula.graph.is_static_choice(node):
            needed[1:] = (region.branch(node.operands[0], holds) for holds in (True, False))
        for operand, where in zip(node.operands, needed, strict=True):
            uses.setdefault(operand, []).append(where)
    return regions


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Printer:
    """Only the branch taken runs, and what all branches need is computed once, before them."""

    def __init__(self, formula: Formula) -> None:
        self._graph = formula.graph
        self._names = Names()
        self._parameters: dict[Node, str] = {
            p: self._names.fresh(p.name) for p in formula.parameters
        }
        self._modules = {"_branches"} if formula.is_taped else set()
        self._outside: dict[Node, Callable[[bool], str]] = {}  # of a loop's body
        self._stated_model: str | None = None  # for the numbers of a call that states its dtype
        self._start(formula)

    def _start(self, formula: Formula) -> None:
        self._formula = formula
        self._blocks = [_Block(Region())]
        self._regions = _regions(formula, self._blocks[0].region)
        self._uses = Counter([operand for node in formula.nodes for operand in node.operands])
        self._line_count = 0
        self._printed: set[_Value] = set()
        self._long: set[_Value] = set()

    def function(self) -> PythonFunction:
        formula = self._formula
        value = self._operand(formula.root, in_float64=False)
        lines = (*self._blocks[0].lines, f"return {_bare(value)}")
        parameters = tuple(self._parameters.values())
        modules = frozenset(self._modules)
        return PythonFunction(formula.name, parameters, lines, modules, formula.is_taped)

    def _operand(self, node: Node, in_float64: bool, is_rounded: bool = True) -> str:
        if node in self._outside:
            return self._outside[node](is_rounded)
        if self._graph.is_static(node):
            return self._code(_Value(node, False))
        if in_float64 or node not in self._formula.unrounded:
            return self._code(_Value(node, in_float64))
        code = self._code(_Value(node, True))
        if is_rounded and node in self._formula.rounded:
            return self._call("_rules", "rounded", code, self._model(False))
        return code

    def _code(self, value: _Value) -> str:
        if value.node in self._parameters:
            return self._parameters[value.node]
        for block in self._blocks:
            if value in block.known:
                return block.known[value]
        region, before = self._regions[value.node], self._line_count
        depths = (n for n, block in enumerate(self._blocks, 1) if block.region.is_within(region))
        depth = next(depths, len(self._blocks))
        if value in self._long or (depth > _DEEPEST_BLOCK and value.node.operands):
            return self._on_demand(value)
        with self._within(self._blocks[:depth]):
            code = self._compute(value)
        if value in self._printed and self._line_count - before > _LONGEST_REPEATED:
            self._long.add(value)
        self._printed.add(value)
        return code

    @contextmanager
    def _within(self, blocks: list[_Block]) -> Iterator[None]:
        outer, self._blocks = self._blocks, blocks
        yield
        self._blocks = outer

    def _emit(self, *lines: str) -> None:
        self._blocks[-1].lines += lines
        self._line_count += 1

    def _local(self, value: _Value) -> str:
        name = self._names.fresh(self._graph.labels.get(value.node, "t"))
        self._blocks[-1].known[value] = name
        return name

    def _on_demand(self, value: _Value) -> str:
        """A local function, so that any further branch that needs the value takes one line."""
        top, body = self._blocks[0], _Block(self._regions[value.node])
        with self._within([top, body]):
            code = self._compute(value)
        with self._within([top]):
            name = self._local(value)
            self._modules.add("_functools")
            lines = _indented([*body.lines, f"return {_bare(code)}"])
            self._emit("@_functools.cache", f"def {name}():", *lines)
        top.known[value] = f"{name}()"
        return top.known[value]

    def _compute(self, value: _Value) -> str:
        node = value.node
        code = self._choice(value) if self._graph.is_static_choice(node) else self._step(value)
        is_shared = self._uses[node] > 1 and not self._graph.is_static(node)
        needs_name = is_shared or node in self._graph.labels or len(code) > _WIDEST_INLINE
        if not node.operands or not needs_name or value in self._blocks[-1].known:
            return code
        name = self._local(value)
        self._emit(f"{name} = {_bare(code)}")
        return name

    def _choice(self, value: _Value) -> str:
        condition, *branches = value.node.operands
        test, printed = self._operand(condition, False), []
        for branch, holds in zip(branches, (True, False), strict=True):
            block = _Block(self._regions[value.node].branch(condition, holds))
            with self._within([*self._blocks, block]):
                printed.append((block.lines, self._operand(branch, value.in_float64)))
        (then_lines, then), (other_lines, other) = printed
        if not then_lines and not other_lines:
            return _Bracketed(f"({then} if {test} else {other})")
        name = self._local(value)
        self._emit(f"if {_bare(test)}:", *_indented([*then_lines, f"{name} = {_bare(then)}"]))
        self._emit("else:", *_indented([*other_lines, f"{name} = {_bare(other)}"]))
        return name

    def _call(self, module: str, function: str, *arguments: str) -> str:
        self._modules.add(module)
        return f"{module}.{function}({', '.join(map(_bare, arguments))})"

    def _own_model(self) -> str:
        model = self._formula.model
        return self._model_on_device() if model is None else self._parameters[model]

    def _model(self, in_float64: bool) -> str:
        model = self._stated_model or self._own_model()
        if not in_float64 or self._formula.model is None:
            return model
        if self._formula.op.kind.has_kernels:  # its parameters are on the device
            return self._call("_rules", "float64_model", model, "on_device=True")
        return self._call("_rules", "float64_model", model)

    def _device(self, in_float64: bool) -> str:
        return f"{self._model(True) if in_float64 else self._own_model()}.device"

    def _model_on_device(self) -> str:
        """A composite without tensors computes in float64, where its `device` says."""
        device = self._stated_device()
        return self._call("_rules", "model_on", device) if device else "None"

    def _stated_device(self) -> str | None:
        devices = {p.name for p in self._formula.op.settings if p.type == "device"}
        given = (self._parameters[p] for p in self._formula.parameters if p.name in devices)
        return next(given, None)

    def _subscript(self, value: _Value) -> str:
        def item(node: Node) -> str:
            if not isinstance(node, graph.Slice):
                return _bare(self._operand(node, value.in_float64, is_rounded=False))
            ends = (_bare(self._operand(end, False)) for end in node.operands)
            return ":".join("" if end == "None" else end for end in ends).removesuffix(":")

        container, key = value.node.operands
        code = self._operand(container, value.in_float64)
        if isinstance(value.node, graph.Call) and self._graph.is_static(container):
            code = self._call("_rules", "constant", code, self._model(value.in_float64))
        is_several = isinstance(key, graph.Group) and len(key.operands) > 1
        return f"{code}[{', '.join(map(item, key.operands if is_several else [key]))}]"

    def _step(self, value: _Value) -> str:
        node, in_float64 = value
        if isinstance(node, graph.Call):
            return self._op_call(node, in_float64)
        if isinstance(node, graph.Loop):
            return self._loop(node, in_float64)
        if isinstance(node, graph.Member) or (
            isinstance(node, graph.Operation) and node.operator.symbol == "[]"
        ):
            return self._subscript(value)
        operands = [self._operand(operand, in_float64) for operand in node.operands]
        match node:
            case graph.Constant(value=constant):
                self._modules |= literal_modules(constant)
                code = python_literal(constant)
                return _Bracketed(f"({code})") if code.startswith("-") else code
            case graph.Operation(operator=operator):
                return _operation(operator.symbol, operands)
            case graph.Slice():
                return self._call("_builtins", "slice", *operands)
            case graph.ShapeCall(name=name):
                return self._call("_shapes", name, *operands)
            case graph.Query(name="absent"):
                return _operation("is", [*operands, "None"])
            case graph.Query(name=name):
                return f"{operands[0]}.{name}"
            case graph.Group():
                return tuple_of(list(map(_bare, operands)))
            case graph.Item(index=index):
                return f"{operands[0]}[{index}]"
            case graph.Limit(name=name):
                holder = [self._model(True)] if in_float64 else []
                return self._call("_rules", "limit", repr(name), self._own_model(), *holder)
            case graph.Convert(name="integer"):
                return self._call("_loops", "bound", *operands)
            case graph.Convert(name="float"):
                return self._call("_rules", "int_as_float", *operands)
            case graph.Convert(name=name) if name in BY_NAME:
                return self._call(
                    "_rules", "converted", *operands, repr(name), self._model(in_float64)
                )
            case graph.BlockStep(name=name):
                return self._call("_blocks", name, *operands)
            case graph.Convert(name=name):
                return self._call("_rules", f"as_{name}", *operands, self._model(in_float64))
            case graph.Guard(name=side):
                return self._call("_rules", side, *operands)
            case graph.Term():
                return self._call("_absence", "term", *operands)
            case graph.Select():
                return self._call("_rules", "select", *operands, self._model(in_float64))
            case graph.Primitive(name="rarely" | "coherent"):
                return operands[0]
        assert isinstance(node, graph.Primitive)
        return self._call("_layouts", node.name, *operands)

    def _loop(self, loop: graph.Loop, in_float64: bool) -> str:
        carried, own = len(loop.body), len(loop.roots)
        arguments = [self._body("step", loop, loop.body, loop.variables[:carried], in_float64)]
        if loop.undo:
            arguments.append(self._body("undo", loop, loop.undo, loop.variables[:own], in_float64))
        arguments.append(str(loop.limit))
        for part in (slice(carried), slice(carried, own))[: 1 + bool(loop.undo)]:
            arguments.append(self._state(loop.variables[part], loop.operands[part], in_float64))
        if isinstance(loop, blocks.Repeat):
            ranks = python_literal(tuple(map(len, loop.shapes)))
            return self._call("_loops", "repeat_on_blocks", *arguments, ranks)
        if loop.gives_up:
            arguments.append("gives_up=True")
        return self._call("_loops", "rewind" if loop.undo else "repeat", *arguments)

    def _state(
        self, variables: Sequence[graph.Local], values: Sequence[Node], in_float64: bool
    ) -> str:
        codes = []
        for variable, value in zip(variables, values, strict=True):
            code = _bare(self._operand(value, in_float64))
            if self._graph.is_static(value) and not variable.is_static:
                code = self._call("_rules", "constant", code, self._model(in_float64))
            codes.append(code)
        return tuple_of(codes)

    def _body(
        self,
        title: str,
        loop: graph.Loop,
        results: tuple[Node, ...],
        variables: Sequence[graph.Local],
        in_float64: bool,
    ) -> str:
        """Defines a local function, and gives its name."""
        name, inner = self._names.fresh(title), copy(self)
        given: dict[Node, str] = {v: self._names.fresh(v.name) for v in (loop.count, *variables)}
        inner._parameters = self._parameters | given
        inner._outside = {
            local: cache(partial(self._outside_value, local, node, in_float64))
            for local, node in loop.outside
        }
        root = self._graph.add(graph.Group(loop.where, results))
        inner._start(replace(self._formula, root=root, unrounded=frozenset(), rounded=frozenset()))
        if loop.count in inner._regions and not loop.count.is_static:
            count = given[loop.count]
            inner._emit(f"{count} = {self._call('_loops', 'count_on', count, self._model(False))}")
        state = inner._state(variables[-len(results) :], results, in_float64)
        lines = _indented([*inner._blocks[0].lines, f"return {state}"])
        self._emit(f"def {name}({', '.join(given.values())}):", *lines)
        return name

    def _outside_value(
        self, local: graph.Local, node: Node, in_float64: bool, is_rounded: bool
    ) -> str:
        code = self._operand(node, in_float64, is_rounded)
        if code.isidentifier():
            return code
        name = self._names.fresh(local.name)
        self._emit(f"{name} = {_bare(code)}")
        return name

    def _op_call(self, call: graph.Call, in_float64: bool) -> str:
        if not (stated := stated_dtype(self._graph, call)):
            return self._plain_call(call, in_float64)
        dtype, inner = self._operand(stated.dtype, False), copy(self)
        model = self._call("_rules", "model_for", dtype, self._model(False), str(stated.takes_ints))
        inner._stated_model = model
        known = (item for block in self._blocks for item in block.known.items())
        statics = {value: code for value, code in known if self._graph.is_static(value.node)}
        inner._blocks = [_Block(self._blocks[-1].region, known=statics)]
        inner._printed, inner._long = set(), set()
        inner._outside = self._outside | {
            each: partial(self._operand, each, in_float64) for each in stated.conditions
        }
        code = inner._plain_call(call, in_float64)
        self._emit(*inner._blocks[0].lines)
        return code

    def _plain_call(self, call: graph.Call, in_float64: bool) -> str:
        op, operator = call.op, operator_of(call.op)
        if operator and operator.symbol == "[]":
            return self._subscript(_Value(call, in_float64))
        flags = {name: call.operands[op.positions[flag.name]] for name, flag in op.flags.items()}
        absent = {name for name, is_given in flags.items() if graph.is_constant(is_given, False)}
        given = {
            parameter: self._operand(node, in_float64, is_rounded=parameter.is_tensor)
            for parameter, node in zip(op.parameters, call.operands, strict=True)
            if parameter.required or node.head() != repr(parameter.default)
            if (parameter.flag_of or parameter.name) not in absent
        }
        tensors = [p for p in op.tensors if p.required]
        for parameter in (p for p in tensors if p.is_list):
            star = "*" if parameter.form is Form.VARIADIC else ""
            given[parameter] = star + self._call("_rules", "joined", given[parameter])
        if tensors and self._graph.are_static(call.operands[op.positions[p.name]] for p in tensors):
            model = self._model(in_float64)
            given[tensors[0]] = self._call("_rules", "constant", given[tensors[0]], model)
        if operator and operator.special and operator.syntax and len(given) == operator.arity:
            return _operation(operator.symbol, list(given.values()))
        arguments = [code if p.required else f"{p.name}={_bare(code)}" for p, code in given.items()]
        for parameter, node in zip(op.parameters, call.operands, strict=True):
            if parameter.type == "device" and graph.is_none(node):
                if self._formula.model is not None:
                    arguments.append(f"{parameter.name}={self._device(in_float64)}")
                elif device := self._stated_device():
                    arguments.append(f"{parameter.name}={device}")
        package = "_own" if op.pack == self._formula.op.pack else "_builtin"
        return self._call(package, op.path, *arguments)


def _operation(symbol: str, operands: list[str]) -> str:
    if len(operands) == 2:
        return _Bracketed(f"({operands[0]} {symbol} {operands[1]})")
    return _Bracketed(f"({symbol}{' ' if symbol.isalpha() else ''}{operands[0]})")
