"""A costly branch runs only for the elements that take it, and that changes no bit."""

import random
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import opforge as of
from opforge_codegen.ir import scalar
from opforge_codegen.passes import outlining
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.verification import verify_function
from opforge_codegen.targets.c import toolchain
from opforge_codegen.targets.c.stages import schedule_of
from opforge_core._numerics import iteration

pytestmark = pytest.mark.harness

SPEC = """
format: 1
pack: PACK
helpers:
  costly(x): exp(-x * x) + log1p(x * x) * atan(x)
  root(x): |
    y = x + 1
    while abs(y * y - x) > 4 * eps * x:
        y = 0.5 * (y + x / y)
    return y
x-usual: &usual {doc: A case., dtypes: float64, backward: auto, out: true}
ops:
  chain:
    <<: *usual
    args: [x]
    kernel: |
      if x < -1:
          return costly(x + 1)
      elif x < 0:
          return costly(2 * x) + sin(x * 1e7)
      elif x < 1:
          return root(x) + (costly(x / 3) if x < 0.5 else tanh(x) * asinh(x) * cosh(x))
      return costly(x) * 2
  twice:  # a branch's later steps need what its earlier ones gave
    <<: *usual
    args: [x, y]
    kernel: |
      first = costly(x) if x > y else costly(y)
      second = costly(first + x) if x > y else costly(first - y)
      return costly(second) if first > 0 else chain(second) - chain(first)
  both:
    <<: *usual
    args: [x, keep: bool]
    results: [size, is_high: bool]
    kernel: |
      size, is_high = costly(x + 1), False
      if keep:
          size = costly(x) * costly(x / 2)
          is_high = size > 1 if x > 0 else keep
      return size, is_high
  tuned:
    <<: *usual
    args: [x]
    params: {rate: float = 0.7}
    kernel: costly(x * exp(rate)) * costly(x) if x > 0 else costly(x - rate ** 0.3) + chain(rate)
    backward: {x: 'grad * tuned(x / 2, rate)'}
  in_a_loop:
    <<: *usual
    args: [x]
    kernel: |
      for i in range(20):
          x = 0.5 * chain(x)
      return x
    backward: none
  precise:
    <<: *usual
    args: [x]
    dtypes: [float32, float64]
    kernel: |
      wide = prim.doubled(x) * x
      y = exp(-wide) if x > 0 else sin(wide + 1)
      return prim.rounded(y - wide)
    backward: none
  on_complex:
    <<: *usual
    args: [x]
    dtypes: float32
    complex: true
    kernel: asin(x) * x if x.real > 0 else exp(x) * log(2 + x * x)
  named:  # as things are in the C around it
    <<: *usual
    args: [n, operands: optional]
    dtypes: int8
    kernel: |
      loop_named_part1_i8 = n * 3 + 1
      first, branch = loop_named_part1_i8, loop_named_part1_i8 if operands is None else operands
      for of_spare in (3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31, 33):
          first, branch = (first * of_spare + n) ^ 5, (branch * of_spare + 1) ^ n
      first if n > 0 else branch
    backward: none
  summed:
    <<: *usual
    kind: reduction
    args: [x]
    start: 0
    element: chain(x)
    combine: left + right
  in_a_row:
    <<: *usual
    signature: (n)->(n)
    args: [x]
    kernel: chain(x) - tuned(x[0])
"""
FUNCTIONS = ["exp(-abs({}))", "atan({})", "log1p(abs({}))", "sin({})", "root(abs({}) + 1)"]


def random_op(number):
    draw, names, lines = random.Random(number), ["x", "y"], []
    conditions = ["x > 0", "y > x"]
    for index in range(5):
        a, b = (draw.choice(FUNCTIONS).format(draw.choice(names)) for _ in "ab")
        inner = f"({a} * {draw.choice(names)} if {draw.choice(conditions)} else {b})"
        other = draw.choice([*names, a, b])
        lines.append(f"v{index} = {inner} + {b} if {draw.choice(conditions)} else {other}")
        names.append(f"v{index}")
        conditions.append(f"v{index} > 0.5 {draw.choice(['and', 'or'])} {draw.choice(conditions)}")
    body = "".join(f"      {line}\n" for line in [*lines, "v4 + (v2 if x > 1 else v3)"])
    return f"  random{number}:\n    <<: *usual\n    args: [x, y]\n    kernel: |\n{body}"


HEADING = SPEC[: SPEC.index("  chain:")]
RANDOM = HEADING + "".join(map(random_op, range(3)))
NEVER = {"_LEAST_COST": 10**9}
ALWAYS = {"_LEAST_COST": 3, "_COST_OF_A_VALUE": 0, "_LEAST_ALTERNATIVE": 1}
# Optimising changes no bit either, so only the pack with the usual limits pays for it.
QUICKLY = ("-O0", "-Dalways_inline=unused")


@pytest.fixture(scope="module")
def packs(build_pack):
    def built(name, spec, **limits):
        large = 10**9 if limits == NEVER else scalar._LEAST_LARGE_COST
        with (
            mock.patch.multiple(outlining, _MOST_VALUES=outlining._MOST_VALUES, **limits),
            mock.patch.object(scalar, "_LEAST_LARGE_COST", large),
            mock.patch.object(toolchain, "FLAGS", (*toolchain.FLAGS, *(QUICKLY if limits else ()))),
        ):
            return build_pack(spec.replace("PACK", name))

    return {
        "written": (built("staged", SPEC), built("unstaged", SPEC, **NEVER)),
        "random": (built("all_staged", RANDOM, **ALWAYS), built("none_staged", RANDOM, **NEVER)),
    }


def source(pack, name):
    return (Path(pack.__file__).parent / "_c" / f"{name}.c").read_text()


def outcomes(op, arrays, device):
    tensors = [of.asarray(array, device=device) for array in arrays]
    leaves = [tensor.requires_grad_() for tensor in tensors if tensor.dtype != of.bool]
    results = op(*tensors)
    results = list(results) if isinstance(results, tuple) else [results]
    if results[0].requires_grad:
        results += of.autograd.grad(results[0], leaves, of.ones_like(results[0]))
    return [np.asarray(each.detach().to_device("cpu")) + 0 for each in results]


WRITTEN = ["chain", "twice", "both", "tuned", "in_a_loop", "precise", "on_complex", "summed"]


@pytest.mark.parametrize("name", [*WRITTEN, "in_a_row", *(f"random{n}" for n in range(3))])
def test_no_bit_changes(packs, name, device):
    staged, plain = packs["random" if "random" in name else "written"]
    assert "OF_STAGED_LOOP" not in source(plain, name)
    assert name.startswith("in_a") or "OF_STAGED_LOOP" in source(staged, name)
    draw = np.random.default_rng(0)
    dtypes = {"on_complex": ["complex64"], "precise": ["float32", "float64"]}
    for dtype in dtypes.get(name, ["float64"]):
        # Mixed elements, nearly all alike, and all alike; in part of a block, and in several.
        for size, centre in [(1, 0), (37, 0), (256, 2), (777, 0), (600, 9), (600, -9)]:
            values = draw.normal(centre, 1, (3, size))
            x = values[0] + 1j * values[2] if name == "on_complex" else values[0]
            arrays = [x.astype(dtype)]
            if name == "both":
                arrays.append(values[1] > 0)
            elif name == "twice" or "random" in name:
                arrays.append(values[1].astype(dtype))
            found, wanted = (outcomes(getattr(p, name), arrays, device) for p in (staged, plain))
            for each, other in zip(found, wanted, strict=True):
                np.testing.assert_array_equal(each, other, strict=True)


def test_in_place_and_broadcast(packs, device):
    staged, plain = packs["written"]
    x = of.asarray(np.linspace(-3, 3, 600), device=device)
    column = of.asarray([[-1.0], [2.0]], device=device)
    assert of.all(staged.twice(column, x) == plain.twice(column, x))
    wanted = plain.chain(x)
    assert of.all(staged.chain(x, out=x) == wanted)


def test_integers_and_names_that_the_stages_use(packs, device):
    staged, plain = packs["written"]
    assert "OF_BRANCH" in source(staged, "named")
    n = of.asarray(np.arange(300).astype("int8"), device=device)
    assert of.all(staged.named(n) == plain.named(n))
    assert of.all(staged.named(n, n + 7) == plain.named(n, n + 7))


def spec_of(name, lines):
    body = "".join(f"      {line}\n" for line in lines)
    op = f"  only:\n    <<: *usual\n    args: [x]\n    backward: none\n    kernel: |\n{body}"
    return HEADING.replace("PACK", name) + op


def test_a_long_row_of_branches_shares_its_buffers(tmp_path):
    lines = ["x = costly(x) if x > 0.5 else costly(x + 1)"] * 20
    (spec := tmp_path / "spec.yaml").write_text(spec_of("row", [*lines, "x"]))
    schedule = schedule_of(analyse(spec).ops[0].kernels[0])
    assert len(schedule.stages) > 60
    assert schedule.stack_bytes < 32 << 10


@pytest.mark.parametrize(
    "result",
    [
        "first + (costly(y + first if x > 0 else first) if x < 1 else 0)",  # cut in two by `first`
        "costly(y if x > 0 else x) if x < 1 else costly(y + 1 if x > 2 else x + 3)",
    ],
)
def test_a_loop_is_not_parted_from_its_condition(build_pack, monkeypatch, result):
    """Unless x > 0 it would run to its cap."""
    first = "first = costly(x) if x < 1 else costly(x + 1)"
    lines = [first] * ("first" in result) + ["y = x", "while y < 100:", "    y *= 2", result]
    pack = build_pack(spec_of(f"parted{len(lines)}", lines), no_c=True)
    counts, take_steps = [], iteration.take_steps

    def counted(*arguments):
        state, count = take_steps(*arguments)
        counts.append(count)
        return state, count

    monkeypatch.setattr(iteration, "take_steps", counted)
    pack.only(of.asarray([-1.0, 0.5, 3.0], device="numpy"))
    assert counts == [8]


def test_a_large_kernel_is_compiled_once(packs):
    text = source(packs["written"][0], "twice")
    assert "OF_IMPORTED_LOOP(chain_f64, chain_f64)" in text
    assert "chain_branch1_f64" not in text


def test_work_on_parameters_is_still_hoisted(packs):
    text = source(packs["written"][0], "tuned")
    assert "HOISTED_LOOP(tuned_f64" in text and "OF_STAGED_LOOP(tuned_f64_each" in text


def test_every_function_is_well_formed(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(SPEC.replace("PACK", "checked"))
    functions = [function for plan in analyse(spec).ops for function in plan.function_names]
    assert any(function.has_branches for function in functions)
    for function in functions:
        verify_function(function)
