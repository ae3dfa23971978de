"""Seeded random kernels with core dimensions and loops, against NumPy and against op by op."""

import random

import pytest
from block_cases import Case, check_to_second_order

pytestmark = pytest.mark.fused

# From the shapes of a and b to that of the result. `*` is any shape that broadcasts with a's.
STEPS = [
    *((shape, "*", shape, form) for shape in ("", "n", "m", "mn", "nm") for form in (
        "{a} * {b}",
        "sin({a}) - {b} / (2 + cos({b}))",
        "{a} * log({b}) if {b} > 0.1 else tanh({a})",
        "sqrt({a}) + {b} if {a} > 0.2 else {b} * {b} + 0 * {a}",
    )),
    ("n", "", "", "sum({a} * {a}) * {b}"),
    ("n", "", "", "max({a}) - min(sin({a})) + logsumexp({a}) * {b}"),
    ("n", "", "", "sum(log({a})) if min({a}) > 0.1 else mean({a}) * {b}"),
    ("n", "n", "", "sum({a}[1:] * {b}[:-1]) + {a}[i] * {b}[-1]"),
    ("n", "n", "n", "concat(({a}[2:], {b}[:2] * {a}[0]))"),
    ("n", "n", "n", "cumulative_sum({a} * {b}[::-1]) / (1 + arange(n))"),
    ("n", "n", "n", "{a}[(arange(n) * i) % n] * {b}"),
    ("n", "m", "mn", "{a} * {b}[:, None]"),
    ("m", "", "m", "stack(({b}, {a}[0], 1))[arange(m) % 3] + {a}"),
    ("mn", "n", "m", "{a} @ {b}"),
    ("mn", "m", "n", "{b} @ {a} + {a}[i]"),
    ("mn", "", "nm", "{a}.mT * {b}"),
    ("nm", "", "m", "max({a}, axis=0) * {b} + {a}[i, ::-1]"),
    ("nm", "mn", "mn", "{a}.mT - mean({b}, axis=1, keepdims=True)"),
    ("mn", "", "", "sum({a}[1:, ::2] if {a}[:-1, ::2] > 0 else {b})"),
]  # fmt: skip


# A loop's heading, and how a step ends. `v` is what it carries, and `j` its counter.
# The first two act on each element.
LOOPS = [
    ("for {j} in range(2):", []),
    ("for {j} in range(n + i):", ["{v} = {v} / ({j} + 1) if {v} > 0 else {v} * z"]),
    ("{j} = 0\nwhile {j} < 3 and sum({v} * {v}) > 0.1:", ["{v}, {j} = {v} / 2, {j} + 1"]),
    ("for {j} in range(m - 1, 0, -1):", ["{v} = {v} * x[{j}] + y[{j}, i]"]),
    ("for {j} in range(i + 1):", ["if sum({v}) > 0.5:", "  break", "{v} = cos({v} * {j})"]),
    ("for {j} in range(m):", ["if x[{j}] > 0:", "  continue", "{v} = {v} + sqrt(-x[{j}])"]),
]


class Program:
    def __init__(self, generator, has_elementwise_loops):
        self.generator = generator
        self.loops = LOOPS[:2] if has_elementwise_loops else LOOPS[1:]
        self.inner_steps = [s for s in STEPS if s[1] == "*" or not has_elementwise_loops]
        self.values = {"x": "n", "y": "mn", "z": ""}
        self.count = 0

    def recent(self, shapes):
        names = [name for name, shape in self.values.items() if shape in shapes]
        return self.generator.choice(names[-2:]) if names else None

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def assignment(self, steps=STEPS):
        while True:
            first, second, shape, form = self.generator.choice(steps)
            seconds = [first, first[1:], ""] if second == "*" else [second]
            if (a := self.recent([first])) and (b := self.recent(seconds)):
                self.values[name := self.fresh("v")] = shape
                return [f"{name} = {form.format(a=a, b=b)}"]

    def loop(self, depth):
        """What a step works out is fed back, through a function that keeps it in bounds."""
        start, shape = list(self.values.items())[-1]
        names = {"v": self.fresh("v"), "j": self.fresh("j")}
        self.values[carried := names["v"]] = shape
        outer, (heading, ending) = dict(self.values), self.generator.choice(self.loops)
        steps = [s for s in self.inner_steps if s[0] == shape]
        body = self.assignment(steps)
        body += self.loop(depth - 1) if depth and self.generator.random() < 0.3 else []
        last, own = list(self.values.items())[-1]
        body.append(f"{carried} = sin({carried} + {last if own == shape else f'mean({last})'})")
        self.values = outer
        lines = [f"  {line}" for line in (*body, *(line.format(**names) for line in ending))]
        return [f"{carried} = {start}", *heading.format(**names).splitlines(), *lines]


def random_case(seed, has_loops):
    program, lines = Program(random.Random(seed), seed % 2), []
    arguments, cores = "x, y, z, i: int", "(n),(m,n),(),()"
    if has_loops:  # one gradient's loops compile in a quarter of the time of three
        arguments, cores, lines = "y, i: int", "(m,n),()", ["x, z = y[0] * y[-1], y[1, 0]"]
    for number in range(5 if has_loops else 8):
        lines += program.loop(1) if has_loops and number % 2 else program.assignment()
    *others, last = list(program.values)[-4:]
    kernel = "\n".join([*lines, f"{last}, {' + '.join(f'sum(sin({name}))' for name in others)}"])
    signature = f"{cores}->({','.join(program.values[last])}),()"
    if seed % 3 == 0:  # fixed sizes are unrolled
        keys = "backward: auto, requires: n == 4 and m == 3"
    else:
        keys = "backward: auto"
    return Case(f"random{seed}", signature, arguments, kernel, keys, n=4)


CASES = [random_case(seed, has_loops=seed >= 12) for seed in range(20)]


@pytest.fixture(scope="module")
def pack(build_entries):
    return build_entries("random_block_kernels", (case.entry() for case in CASES))


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_to_second_order(pack, case):
    arrays = case.draw([(2,), (), (2,), (2,)][-len(case.args) :], seed=int(case.name[6:]))
    check_to_second_order(getattr(pack, case.name), case, arrays)
