"""The C around a loop's step, which is the same for one element and for a group of them."""

from collections.abc import Sequence
from typing import NamedTuple

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.scalar import Iteration


class Frame(NamedTuple):
    """A loop's names in C. The struct `state` is what it carries, and `results` has its items."""

    iteration: Iteration
    results: str
    state: str
    saved: str
    counter: str  # an integer, or a tape

    @staticmethod
    def of(iteration: Iteration, name: str, names: Names) -> "Frame":
        if not iteration.undo:
            return Frame(iteration, name, name, "", names.fresh("count"))
        return Frame(iteration, name, *map(names.fresh, ("state", "saved", "tape")))

    @property
    def steps_taken(self) -> str:
        return f"{self.counter}.count" if self.iteration.undo else self.counter

    def variables(self, fields: Sequence[str]) -> list[str]:
        carried = self.iteration.carried
        owners = [self.state] * carried + [self.results] * self.iteration.returning
        return [f"{owner}.{field}" for owner, field in zip(owners, fields, strict=True)]

    def declarations(self, members: Sequence[str], starts: Sequence[str] = ()) -> list[str]:
        """`members` has a type and a name for each variable."""
        carried = self.iteration.carried

        def struct(name: str, own: Sequence[str], values: Sequence[str]) -> str:
            declared = f"struct {{ {' '.join(f'{member};' for member in own)} }} {name}"
            return f"{declared} = {{{', '.join(values)}}}" if values else declared

        state = struct(self.state, members[:carried], starts[:carried])
        if not self.iteration.undo:
            return [f"{state};"]
        results = struct(self.results, [members[0], *members[carried:]], ["0", *starts[carried:]])
        return [f"{state}, {self.saved}[OF_TAPE_LENGTH];", f"{results};"]

    def lines(self, is_running: str, step: Sequence[str], undo: Sequence[str]) -> list[str]:
        limit, counter = self.iteration.limit, self.counter
        if not self.iteration.undo:
            tests = [is_running, f"{counter} < {limit}" if limit else ""]
            heading = f"int64_t {counter} = 0; {' && '.join(filter(None, tests))}; {counter}++"
            return block(f"for ({heading})", step)
        slot = f"{self.saved}[{counter}.slot]"
        winding = f"of_wind(&{counter}, {is_running or 'true'}, {limit or -1})"
        body = [
            *block(f"if ({counter}.turns)", [f"{self.results}.running = {self.state}.running;"]),
            *block(f"if ({counter}.loads)", [f"{self.state} = {slot};"]),
            *block(f"if ({counter}.saves)", [f"{slot} = {self.state};"]),
            *block(f"if ({counter}.is_undoing)", undo),
            *block("else", step),
        ]
        return block(f"for (of_tape {counter} = {{0}}; {winding};)", body)


def block(heading: str, lines: Sequence[str]) -> list[str]:
    indented = [f"    {line}" for line in lines]
    return [heading, *indented] if len(lines) == 1 else [f"{heading} {{", *indented, "}"]
