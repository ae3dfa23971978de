"""One run from a spec to its package on disk, which stops early if nothing has changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from opforge_codegen.build import record, writer
from opforge_codegen.build.record import Record
from opforge_codegen.build.writer import Changes
from opforge_codegen.diagnostics import counted, show_warnings
from opforge_codegen.ir.model import BACKEND_PACKAGE
from opforge_codegen.spec.loader import Spec, load_builtins, load_packs


class Generation:
    """Raises CommandError with the spec's mistakes, if it has any, before anything is written."""

    def __init__(self, spec: Spec, directory: Path) -> None:
        self._spec = spec
        if spec.is_backend:
            self._pack = self._builtins = load_builtins()
        else:
            self._pack, self._builtins = load_packs(spec)
        self.package = directory / (BACKEND_PACKAGE if spec.is_backend else self._pack.name)
        sources = (spec.top.where.file, *self._pack.sources, *self._builtins.sources)
        self._inputs = record.digest_of_inputs(spec.path.name, sources)
        earlier = None if spec.diagnostics.has_any else record.read(self.package)
        is_current = earlier and earlier.inputs == self._inputs and not earlier.has_warnings
        self.record = earlier if earlier and is_current else self._made[0]

    @cached_property
    def _made(self) -> tuple[Record, dict[str, str]]:
        # Importing these stages would take a third of a run that finds nothing to do.
        from opforge_codegen.outputs import emit_all
        from opforge_codegen.passes.planning import plan_pack

        if self._spec.is_backend:
            from opforge_codegen.outputs.backend import emit_backend
            from opforge_codegen.passes.planning.backend import plan_backend

            backend = plan_backend(self._spec, self._builtins)
            outputs, summary = emit_backend(backend), counted(len(backend.ops), "op")
        else:
            plan = plan_pack(self._pack, self._builtins, self._spec.diagnostics)
            kernels = sum(len(op.kernels) + len(op.block_loops) for op in plan.ops)
            outputs = emit_all(plan)
            summary = f"{counted(len(plan.ops), 'op')}, {counted(kernels, 'kernel')}"
        contents = {output.path: output.content for output in outputs}
        digests = {name: writer.digest(content.encode()) for name, content in contents.items()}
        show_warnings(warnings := self._spec.diagnostics.warnings)
        return Record(self._inputs, summary, digests, bool(warnings)), contents

    def changes(self) -> Changes:
        found = writer.find_changes(self.package, self.record.digests)
        if (found.stale or found.orphans) and self.record != self._made[0]:
            self.record = self._made[0]  # a damaged record must not decide what is written or goes
            return self.changes()
        return found

    @contextmanager
    def updated(self, *, force: bool = False) -> Iterator[Changes]:
        """Brings the package up to date, and keeps other runs out of it until the block ends."""
        with writer.locked(self.package):
            changes, earlier = self.changes(), record.read(self.package)
            if changes.stale or changes.orphans:
                written_before = earlier.digests if earlier else ()
                allowed = self.record.digests if force else written_before
                writer.refuse_to_overwrite(self.package, changes, allowed)
                writer.apply(self.package, changes, self._made[1])
            if earlier != self.record:
                record.write(self.package, self.record)
            yield changes
