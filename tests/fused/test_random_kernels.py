"""Seeded random kernels with core dimensions, against the same text in NumPy and op by op."""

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


def random_case(seed):
    generator = random.Random(seed)
    values, lines = {"x": "n", "y": "mn", "z": ""}, []

    def recent(shapes):
        names = [name for name, shape in values.items() if shape in shapes]
        return generator.choice(names[-2:]) if names else None

    while len(lines) < 8:
        first, second, shape, form = generator.choice(STEPS)
        a, b = recent([first]), recent([first, first[1:], ""] if second == "*" else [second])
        if a and b:
            lines.append(f"v{len(lines)} = {form.format(a=a, b=b)}")
            values[f"v{len(lines) - 1}"] = shape
    others = " + ".join(f"sum(sin({name}))" for name in list(values)[-4:-1])
    kernel = "; ".join([*lines, f"v7, {others}"])
    signature = f"(n),(m,n),(),()->({','.join(values['v7'])}),()"
    if seed % 3 == 0:  # fixed sizes are unrolled
        keys = "backward: auto, requires: n == 4 and m == 3"
    else:
        keys = "backward: auto"
    return Case(f"random{seed}", signature, "x, y, z, i: int", kernel, keys, n=4)


CASES = list(map(random_case, range(12)))


@pytest.fixture(scope="module")
def pack(build_entries):
    return build_entries("random_block_kernels", (case.entry() for case in CASES))


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_to_second_order(pack, case):
    arrays = case.draw([(2,), (), (2,), (2,)], seed=int(case.name[6:]))
    check_to_second_order(getattr(pack, case.name), case, arrays)
