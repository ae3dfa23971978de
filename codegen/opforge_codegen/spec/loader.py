"""A spec file and those that it includes, as a Pack."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from opforge_codegen import limits
from opforge_codegen.diagnostics import CommandError, Diagnostics, SourceFile, SpecError, one_of
from opforge_codegen.ir.model import BUILTIN_PACK, FORMAT, Helper, Op, Pack, Text
from opforge_codegen.spec import keys
from opforge_codegen.spec.document import Node, Table, is_unchanged, read_document
from opforge_codegen.spec.draws import expanded
from opforge_codegen.spec.entry import EntryReader
from opforge_codegen.spec.syntax import parse
from opforge_codegen.spec.values import as_list, as_name, as_table, as_text

# A pack by one of these names would hide a package that it needs in order to run or be tested.
_NEEDED_PACKAGES = frozenset(
    "opforge opforge_core opforge_codegen opforge_testing numpy torch safetensors yaml jinja2 "
    "pytest mpmath".split()
)
_IMPORTED_AT_START_UP = ("sitecustomize", "usercustomize")

_loaded_builtins: dict[Path, Pack] = {}


def builtin_spec() -> Path:
    """ops.yaml: beside the package once installed, at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "ops.yaml"
    return installed if installed.exists() else package.parents[1] / "ops.yaml"


def check_format(node: Node | None) -> None:
    if node and (given := as_text(node, "format").value) not in (f"{FORMAT}", f"{FORMAT}.0"):
        raise SpecError(node.where, f"unknown format {given}; this opforge reads {FORMAT}")


def as_pack_name(node: Node) -> str:
    name = as_name(node, "a pack name")
    if name in sys.stdlib_module_names or name in (*_NEEDED_PACKAGES, *_IMPORTED_AT_START_UP):
        raise SpecError(node.where, f"a pack named '{name}' would hide that module; rename it")
    return name


@dataclass(frozen=True)
class Spec:
    """A pack's or a back end's file, read once, and the mistakes found in it so far."""

    path: Path
    top: Table
    diagnostics: Diagnostics

    @property
    def is_backend(self) -> bool:
        return "backend" in self.top.keys


def open_spec(path: Path) -> Spec:
    """Raises CommandError unless the file holds a YAML mapping."""
    diagnostics = Diagnostics()
    try:
        return Spec(path, _read_top(path, diagnostics), diagnostics)
    except OSError as error:
        raise CommandError(f"{path}: error: cannot read the spec: {error.strerror}") from None
    except SpecError as error:
        diagnostics.absorb(error, "")
        raise diagnostics.as_error() from None


def open_pack_spec(path: Path) -> Spec:
    spec = open_spec(path)
    if spec.is_backend and "pack" not in spec.top.keys:
        raise CommandError(
            f"{spec.top.keys['backend'].where}: error: this is a back end's spec, not a pack's; "
            "use `opforge generate`, and run pytest on the test_parity.py that it writes"
        )
    return spec


def load_packs(spec: Spec) -> tuple[Pack, Pack]:
    """The spec's pack, and the built-in one."""
    pack = _load(spec)
    return pack, pack if pack.name == BUILTIN_PACK else load_builtins()


def load_builtins() -> Pack:
    """Read again only if its files have changed, since one process may make many packs."""
    path = builtin_spec()
    if (pack := _loaded_builtins.get(path)) and all(map(is_unchanged, pack.sources)):
        return pack
    spec = open_spec(path)
    pack = _load(spec)
    spec.diagnostics.raise_if_any()
    _loaded_builtins[path] = pack
    return pack


def _read_top(path: Path, diagnostics: Diagnostics) -> Table:
    return as_table(read_document(path, diagnostics), "a spec (with format, pack and ops)")


def _load(spec: Spec) -> Pack:
    loader = _Loader(spec.diagnostics)
    loader.read_file(spec.path, spec.top, ())
    unreadable, sources = frozenset(loader.unreadable), tuple(loader.files.values())
    return Pack(loader.name, spec.path.name, loader.ops, loader.helpers, unreadable, sources)


class _Loader:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self.name = ""
        self.ops: dict[str, Op] = {}
        self.helpers: dict[str, Helper] = {}
        self.unreadable: set[str] = set()
        self.files: dict[Path, SourceFile] = {}
        self._diagnostics = diagnostics
        self._defined: dict[str, Text] = {}

    def read_file(self, path: Path, top: Table, includers: tuple[Path, ...]) -> None:
        self.files[path.resolve()] = top.where.file
        self._check_keys(top, is_included=bool(includers))
        with self._diagnostics.catching():
            check_format(top.values.get("format"))
        with self._diagnostics.catching():
            self._read_name(top.values.get("pack"), is_included=bool(includers))
        for item in as_list(top.values.get("include")):
            with self._diagnostics.catching():
                self._include(as_text(item, "include"), path, (*includers, path.resolve()))
        for section, read in (("helpers", self._read_helper), ("ops", self._read_op)):
            with self._diagnostics.catching():
                node = top.values.get(section)
                for key, value in as_table(node, section).pairs() if node else ():
                    with self._diagnostics.catching(key.value.partition("(")[0][:40]):
                        read(key, value)

    def _check_keys(self, top: Table, is_included: bool) -> None:
        hints = ""
        for name, key in top.keys.items():
            if name not in keys.TOP_LEVEL and not name.startswith("x-"):  # room for anchors
                hints += (hint := one_of(name, keys.TOP_LEVEL))
                self._diagnostics.report(key.where, "", f"unknown top-level key '{name}'{hint}")
        required = {"format": f"format: {FORMAT}", "pack": "pack: my_ops"}
        if "include" not in top.keys:
            required["ops"] = "ops:"
        for name, example in required.items():
            if not is_included and name not in top.keys and f"'{name}'" not in hints:
                self._diagnostics.report(top.where, "", f"missing key '{name}'; add '{example}'")

    def _read_name(self, node: Node | None, is_included: bool) -> None:
        if node is None:
            return
        name = as_pack_name(node)
        if is_included and self.name and name != self.name:
            raise SpecError(node.where, f"this file is included in pack '{self.name}'")
        self.name = name

    def _include(self, item: Text, parent: Path, includers: tuple[Path, ...]) -> None:
        try:
            path = parent.parent / item.value.replace("\\", "/")
            if path.resolve() in includers:
                raise SpecError(item.where, f"including {item.value} here makes a cycle")
            if len(includers) > limits.INCLUDE_DEPTH:
                raise SpecError(item.where, f"includes nest at most {limits.INCLUDE_DEPTH} deep")
            if path.resolve() not in self.files:
                self.read_file(path, _read_top(path, self._diagnostics), includers)
        except (OSError, ValueError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise SpecError(item.where, f"cannot read {item.value}: {cause}") from None

    def _define(self, name: str, key: Text, subject: str = "") -> None:
        # Ops get a file each, and some file systems ignore case.
        first = self._defined.setdefault(name.lower(), key)
        if first is not key:
            message = f"{subject}already defined, as '{first.value}' at {first.where}"
            raise SpecError(key.where, message)

    def _read_helper(self, key: Text, node: Node) -> None:
        heading = re.fullmatch(r"([^(]*)(?:\((.*)\))?\s*", key.value)
        name = as_name(Text(heading[1] if heading else key.value, key.where), "a helper name")
        self._define(name, key)
        self.unreadable.add(name)
        parameters = None
        if heading and heading[2] is not None:
            words = [word for word in heading[2].split(",") if word.strip()]
            parameters = tuple(as_name(Text(word, key.where), "a parameter") for word in words)
            if len(set(parameters)) < len(parameters):
                raise SpecError(key.where, "two parameters have the same name")
        body = as_text(node, "a helper's body")
        parse(body)  # even if nothing uses it
        self.helpers[name] = Helper(name, parameters, body)
        self.unreadable.remove(name)

    def _read_op(self, key: Text, node: Node) -> None:
        key = Text(key.value.strip(), key.where)
        with self._diagnostics.catching():
            if as_name(key, "an op name", private=True) in keys.PACKAGE_MEMBERS:
                raise SpecError(key.where, f"every pack has a '{key.value}'; rename the op")
        self._define(key.value, key)
        self.unreadable.add(key.value)
        if op := EntryReader(self.name, key, node, self._diagnostics).read():
            op, *parts = expanded(op)
            for part in parts:
                self._define(part.name, Text(part.name, key.where), f"its part {part.name} is ")
            self.ops |= {each.name: each for each in (op, *parts)}
            self.unreadable.remove(op.name)
            for name in op.other_names:
                if name.value in keys.PACKAGE_MEMBERS:
                    raise SpecError(
                        name.where, f"every pack has a '{name.value}'; rename the alias"
                    )
                self._define(name.value, name, f"'{name.value}' is ")
