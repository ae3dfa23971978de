"""One entry under `ops`, as an Op."""

from collections.abc import Callable
from typing import TypeVar

from opforge_codegen.diagnostics import Diagnostics, SpecError, one_of, suggest
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.model import (
    MAIN_NAMESPACE,
    NOT_IMPLEMENTED,
    QUICK,
    Backward,
    Kind,
    Op,
    Parameter,
    Promotion,
    Result,
    Role,
    Text,
    Variants,
)
from opforge_codegen.ir.operators import SYMBOLS
from opforge_codegen.spec import keys
from opforge_codegen.spec.aliases import with_aliases, with_in_place
from opforge_codegen.spec.checks import read_checks
from opforge_codegen.spec.core_dimensions import (
    check_signature,
    read_copied,
    read_op_by_op,
    read_signature,
)
from opforge_codegen.spec.document import Node, Table
from opforge_codegen.spec.parameters import read_parameters, read_results
from opforge_codegen.spec.values import (
    as_bool,
    as_choice,
    as_dotted_name,
    as_dtype_name,
    as_list,
    as_name,
    as_table,
    as_text,
    is_bool,
)

T = TypeVar("T")


class EntryReader:
    """Reports every mistake that it can, and still gives an Op whose expressions can be checked."""

    def __init__(self, pack: str, name: Text, node: Node, diagnostics: Diagnostics) -> None:
        self._pack = pack
        self._name = name
        self._entry = as_table(node, "an entry")
        self._diagnostics = diagnostics
        self._misspelt: set[str] = set()

    def read(self) -> Op | None:
        """None if the op's kind or signature is unknown, so that its expressions mean nothing."""
        name, entry = self._name.value, self._entry
        kind: Kind | None = Kind.FUSED if "signature" in entry.values else Kind.ELEMENTWISE
        if "kind" in entry.values:
            kind = self._key("kind", lambda node: Kind(as_choice(node, "kind", Kind)), None)
        self._check_keys(kind)
        doc = self._key("doc", lambda node: as_text(node, "doc").value.strip(), "")
        has_out = self._key("out", lambda node: as_bool(node, "out"), False)
        declared = self._read_dtypes()
        promotion = self._key("promote", lambda n: Promotion(as_choice(n, "rule", Promotion)), None)
        results = self._attempt(lambda: read_results(entry), None)
        if kind is None or "args" not in entry.values:
            return None
        core = self._key("signature", read_signature, None) if kind is Kind.FUSED else None
        if kind is Kind.FUSED and core is None:
            return None
        parameters = self._attempt(lambda: read_parameters(entry, kind, core), None)
        if parameters is None or results is None:
            return None
        if core:
            check_signature(core, parameters, results)
        if promotion and declared:
            self._attempt(
                lambda: self._check_promotion(promotion, declared, parameters, kind), None
            )
        op = Op(
            name=name,
            pack=self._pack,
            where=self._name.where,
            doc=doc,
            kind=kind,
            parameters=parameters,
            results=results,
            dtypes=declared,
            promotion=promotion,
            has_out=has_out,
            expressions=self._read_expressions(kind),
            function=self._key("function", lambda node: as_dotted_name(node, "function"), None),
            backward=self._read_backward(kind, parameters, results, declared),
            operator=self._key("operator", lambda n: as_choice(n, "operator", SYMBOLS), None),
            method=self._key("method", self._read_member_name, None),
            attribute=self._key("property", self._read_member_name, None),
            checks=read_checks(name, entry, parameters, self._diagnostics),
            namespaces=self._key("namespace", self._read_namespaces, (MAIN_NAMESPACE,)),
            core=core,
            requires=self._key("requires", _read_requirements, ()),
            comes_with=self._key("comes_with", _read_op_names, ()),
            op_by_op=self._key("op_by_op", read_op_by_op, None),
            saves_copies=self._key("saves_copies", lambda node: read_copied(node, parameters), ()),
        )
        if op.is_variadic:
            self._check_variadic(op)
        self._check_defaults(op)
        return self._with_spellings(op)

    def _with_spellings(self, op: Op) -> Op:
        with self._diagnostics.catching(op.name):
            op = with_aliases(op, self._entry.values.get("aliases"))
        if op.kind in keys.ENTRY["inplace"].kinds:
            with self._diagnostics.catching(op.name):
                op = with_in_place(op, self._entry)
        return op

    def _check_defaults(self, op: Op) -> None:
        """Beside a `real` variant, a `default` that integers use was written for them."""
        for key, variants in op.expressions.items():
            served = {dtype.category for dtype in op.dtypes} - variants.texts.keys()
            if {"real", "default"} <= variants.texts.keys() and served > {"complex"}:
                self._diagnostics.warn(
                    variants.texts["default"].where,
                    op.name,
                    f"complex numbers get this 'default' {key}, as integers or bools do, and not "
                    "the 'real' one; add a 'complex' variant",
                )

    def _check_variadic(self, op: Op) -> None:
        has_length, has_formulas = op.has_length, bool(op.backward.formulas)
        conflicts = {
            "operator": "an operator takes a fixed number of tensors",
            "results": "an op with list, optional or like arguments, or a length, has one result",
            "out": has_length and "an op with a length has no out=",
            "backward": has_length and has_formulas and "with a length, only a composite has one",
        }
        for key, problem in conflicts.items():
            if problem and key in self._entry.keys and (key != "out" or op.has_out):
                self._report(self._entry.keys[key], f"remove '{key}': {problem}")

    def _report(self, node: Node, message: str) -> None:
        self._diagnostics.report(node.where, self._name.value, message)

    def _attempt(self, action: Callable[[], T], fallback: T) -> T:
        with self._diagnostics.catching(self._name.value):
            return action()
        return fallback

    def _key(self, key: str, reader: Callable[[Node], T], fallback: T) -> T:
        node = self._entry.values.get(key)
        return fallback if node is None else self._attempt(lambda: reader(node), fallback)

    def _require(self, key: str, why: str) -> None:
        if key not in self._entry.values and key not in self._misspelt:
            self._report(self._name, f"missing key '{key}': {why}")

    def _check_keys(self, kind: Kind | None) -> None:
        for name, key in self._entry.keys.items():
            if name not in keys.ENTRY:
                hint = one_of(name, keys.ENTRY)
                self._misspelt |= {known for known in keys.ENTRY if f"'{known}'" in hint}
                self._report(key, f"unknown key '{name}'{hint}")
            elif kind and kind not in keys.ENTRY[name].kinds:
                kinds = ", ".join(keys.ENTRY[name].kinds)
                self._report(key, f"'{name}' is not a key of kind {kind}, only of {kinds}")
        for name, known in keys.ENTRY.items():
            if known.required and (kind in known.kinds or known.kinds == tuple(Kind)):
                self._require(name, known.meaning[0].lower() + known.meaning[1:].rstrip("."))

    def _read_dtypes(self) -> tuple[DType, ...]:
        node = self._entry.values.get("dtypes")
        if node is not None and not as_list(node):
            self._report(node, "dtypes is empty; give names such as float32, or floats")
        found: list[DType] = []
        for item in as_list(node):
            with self._diagnostics.catching(self._name.value):
                found += self._with_kernels(_read_dtype(item))
        if self._key("complex", lambda node: as_bool(node, "complex"), False):
            pairs = [dtype.complex for dtype in found if dtype in (dtypes.FLOAT32, dtypes.FLOAT64)]
            if found and not pairs:
                self._report(self._entry.keys["complex"], "complex needs float32 or float64")
            found += pairs
        return dtypes.in_order(found)

    def _with_kernels(self, group: tuple[DType, ...]) -> tuple[DType, ...]:
        """A kernel that is wrong when rounded to float16 is as wrong in a coarser dtype.

        So beside a float16 variant, `floats` has only those that have a variant too.
        """
        kernel = self._entry.values.get("kernel")
        variants = {name.lower() for name in kernel.values} if isinstance(kernel, Table) else set()
        if len(group) == 1 or dtypes.FLOAT16.name not in variants:
            return group
        return tuple(d for d in group if d not in dtypes.HALVES or d.name in variants)

    def _check_promotion(
        self,
        promotion: Promotion,
        declared: tuple[DType, ...],
        parameters: tuple[Parameter, ...],
        kind: Kind,
    ) -> None:
        where = self._entry.values["promote"].where
        needed = {
            Promotion.INT_TO_FLOAT: [dtypes.FLOAT64],
            Promotion.WIDEN_INTS: [dtypes.INT64, dtypes.UINT64],
            Promotion.ORDER: [dtypes.BY_NAME["int8"]],
        }[promotion]
        if missing := [dtype.name for dtype in needed if dtype not in declared]:
            raise SpecError(where, f"{promotion} needs {' and '.join(missing)} in dtypes")
        is_comparison = kind is Kind.EXTERNAL or [p.role for p in parameters] == [Role.SHARED] * 2
        if promotion is Promotion.ORDER and not is_comparison:
            raise SpecError(where, "order is for an op that compares exactly two arguments")
        unreachable = [dtype.name for dtype in declared if not dtype.is_inexact]
        forced = any(parameter.type == "dtype" for parameter in parameters)
        if promotion is Promotion.INT_TO_FLOAT and unreachable and not forced:
            raise SpecError(
                where,
                f"int_to_float computes {unreachable[0]} input in float64, so its own kernel "
                "would never run; remove one of the two",
            )

    def _read_expressions(self, kind: Kind) -> dict[str, Variants]:
        expressions = {}
        for key in keys.EXPRESSION_KEYS:
            node = self._entry.values.get(key)
            if node is not None and kind in keys.ENTRY[key].kinds:
                with self._diagnostics.catching(self._name.value):
                    expressions[key] = _read_variants(node, key, kind)
        if kind in keys.ENTRY["quick"].kinds:
            quick: dict[str, Variants] = self._key("quick", lambda n: _read_quick(n, kind), {})
            expressions |= quick
        return expressions

    def _read_backward(
        self,
        kind: Kind,
        parameters: tuple[Parameter, ...],
        results: tuple[Result, ...],
        declared: tuple[DType, ...],
    ) -> Backward:
        names = [p.name for p in parameters if p.carries_gradient and not p.draws]
        floating = any(r.dtype(d).is_inexact for r in results for d in declared if d.is_inexact)
        node = self._entry.values.get("backward")
        if node is None or kind is Kind.COMPOSITE:
            if floating and names and kind is not Kind.COMPOSITE:
                self._require("backward", "give each argument's gradient, or auto, or none")
            return Backward({}, frozenset(), self._name.where)
        formulas, automatic, unimplemented = {}, set(), []
        texts: dict[str, Text] = self._attempt(lambda: self._gradient_texts(node, names), {})
        for name, text in texts.items():
            word = text.value.strip().lower()
            if word == "none":
                continue
            if declared and not floating:
                self._report(node, "the op has no floating result to differentiate; remove this")
            elif word == NOT_IMPLEMENTED:
                unimplemented.append(name)
                if kind is not Kind.ELEMENTWISE:
                    self._report(text, f"only an elementwise op's gradient can be {word}")
            elif word != "auto":
                formulas[name] = text
            elif kind.has_kernels or kind is Kind.FUSED:
                automatic.add(name)
            else:
                self._report(
                    text, f"auto needs a kernel to differentiate; give the {kind}'s formula"
                )
        return Backward(formulas, frozenset(automatic), node.where, tuple(unimplemented))

    def _gradient_texts(self, node: Node, names: list[str]) -> dict[str, Text]:
        if isinstance(node, Text) and node.value.strip().lower() in keys.BACKWARD_WORDS:
            return dict.fromkeys(names, node)
        if not isinstance(node, Table):
            hint = suggest(node.value, keys.BACKWARD_WORDS) if isinstance(node, Text) else ""
            raise SpecError(
                node.where,
                "backward must be auto, none, or a formula for each argument, as in "
                f"'{names[0] if names else 'x'}: grad * 2'{hint}",
            )
        unknown = [key for name, key in node.keys.items() if name not in names]
        for key in unknown:
            self._report(
                key, f"'{key.value}' is no argument with a gradient{one_of(key.value, names)}"
            )
        missing = [name for name in names if name not in node.values]
        if len(missing) > len(unknown):
            self._report(
                self._entry.keys["backward"],
                f"backward has no gradient for '{missing[-1]}'; give a formula, auto or none",
            )
        texts = {}
        for name in (name for name in names if name in node.values):
            with self._diagnostics.catching(self._name.value):
                texts[name] = as_text(node.values[name], f"the gradient of {name}")
        return texts

    def _read_namespaces(self, node: Node) -> tuple[str, ...]:
        # Sorted, so that submodules import each other's ops in one direction only.
        names = tuple(sorted({as_name(item, "a namespace") for item in as_list(node)}))
        if not names or self._name.value.startswith("_"):
            raise SpecError(node.where, "namespace names one or more submodules, of a public op")
        for name in names:
            if name != name.lower():  # it is a file's name, and some file systems ignore case
                raise SpecError(node.where, f"write the namespace '{name}' in lower case")
            if name in keys.PACKAGE_MEMBERS:
                raise SpecError(node.where, f"every pack has a '{name}'; rename the namespace")
        return names

    def _read_member_name(self, node: Node) -> str | None:
        if is_bool(node):
            return self._name.value if as_bool(node, "a member name") else None
        return as_name(node, "a member name")


def _read_op_names(node: Node) -> tuple[str, ...]:
    return tuple(as_text(item, "an op's name").value for item in as_list(node))


def _read_requirements(node: Node) -> tuple[Text, ...]:
    return tuple(as_text(item, "a condition") for item in as_list(node))


def _read_dtype(node: Node) -> tuple[DType, ...]:
    if as_text(node, "a dtype").value.lower().startswith("complex"):
        raise SpecError(node.where, "dtypes lists real dtypes; add 'complex: true' for complex")
    real_names = [dtype.name for dtype in dtypes.ALL if dtype.category != "complex"]
    name = as_dtype_name(node, "dtype", [*real_names, *dtypes.GROUPS])
    return dtypes.named(name)


def _read_quick(node: Node, kind: Kind) -> dict[str, Variants]:
    stages = {}
    for name, text in as_table(node, "quick").pairs():
        if (key := QUICK + as_choice(name, "stage", keys.STAGE_KEYS)) in stages:
            raise SpecError(name.where, f"{key} is given twice")
        stages[key] = _read_variants(text, key, kind)
    if f"{QUICK}combine" not in stages:
        raise SpecError(node.where, "quick needs a combine")
    return stages


def _read_variants(node: Node, key: str, kind: Kind) -> Variants:
    has_variants = (kind.has_kernels or kind is Kind.FUSED) and key != "fused"
    if not isinstance(node, Table) or not has_variants:
        return Variants({"default": as_text(node, key)}, node.where)
    is_elementwise = kind is Kind.ELEMENTWISE
    choices = [v for v in keys.VARIANTS if v not in keys.DTYPE_VARIANTS or is_elementwise]
    texts: dict[str, Text] = {}
    for category, text in node.pairs():
        if (variant := as_choice(category, f"{key} variant", choices)) in texts:
            first = texts[variant].where.line + 1
            raise SpecError(category.where, f"the {variant} variant is already on line {first}")
        texts[variant] = as_text(text, key)
    return Variants(texts, node.where)
