"""`prim.coherent` and the packing of rare branches choose loops, and change no value."""

import numpy as np
import pytest

import opforge as of
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.shortcuts import CoherentFunction
from opforge_codegen.targets.c.stages import schedule_of

pytestmark = pytest.mark.harness

SPEC = """
format: 1
pack: shortcut_cases
x-usual: &usual {doc: A case., dtypes: float64, backward: auto, out: true}
ops:
  chosen:
    <<: *usual
    args: [x, mode]
    kernel: |
      if prim.coherent(mode > 1):
          return exp(-x * x) + atan(x) * log1p(x * x)
      x * x if prim.coherent(mode == 1) else -x
  of_rows:
    <<: *usual
    signature: (n)->(n)
    args: [x]
    kernel: chosen(x, x[0]) if prim.coherent(x > 0) else x
  constant_powers: {<<: *usual, args: [x], kernel: x ** 0.5 + x ** -1 + x ** 2.0, backward: none}
  any_power: {<<: *usual, args: [x, y], kernel: 1 + x ** y, backward: none}
  careful:
    <<: *usual
    args: [x]
    kernel: |
      small = prim.rounded(expm1(prim.doubled(x)) - x)
      small if prim.rarely(abs(x) < 0.5) else sinh(x) + cosh(x) - exp(0 * x) - x
    backward: none
  wrapped: {<<: *usual, args: [x], kernel: 2 * careful(x), backward: none}
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("shortcuts") / "spec.yaml"
    path.write_text(SPEC)
    return {plan.op.name: plan.kernels[0] for plan in analyse(path).ops if plan.kernels}


def modes(count):
    """The same throughout, the same in each block, and one that differs at each edge of a block."""
    yield from (np.full(count, mode) for mode in (0.0, 1.0, 2.0))
    yield np.arange(count) // 256 % 3 * 1.0
    yield np.linspace(2, 3, count)
    for place in {min(each, count - 1) for each in (0, 15, 16, 255, 256, count)}:
        for usual in (np.ones(count), np.linspace(2, 3, count)):
            usual[place] = 0
            yield usual


@pytest.mark.parametrize("count", [1, 15, 17, 256, 700])
def test_each_element_takes_its_own_branch(pack, count):
    x = np.linspace(-2, 2, count)
    costly = np.exp(-x * x) + np.arctan(x) * np.log1p(x * x)
    for mode in modes(count):
        expected = np.select([mode > 1, mode == 1], [costly, x * x], -x)
        updated = of.asarray(x.copy())
        pack.chosen(updated, mode, out=updated)
        np.testing.assert_allclose(updated.numpy(), expected, atol=1e-15)


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_hint_has_no_effect_on_gradients(pack, create_graph):
    x = of.asarray([3.0, 4.0], requires_grad=True)
    for mode, expected in [(1.0, [6, 8]), (np.array([0.0, 1.0]), [-1, 8])]:
        (slope,) = of.autograd.grad(pack.chosen(x, mode).sum(), [x], create_graph=create_graph)
        assert slope.tolist() == expected


def test_the_hint_may_stand_in_a_kernel_with_a_signature(pack):
    assert pack.of_rows([[1.0, -2, 3], [0, -2, 3]]).tolist() == [[1, -2, 9], [0, -2, -3]]


def test_a_constant_exponent_is_chosen_by_the_generator(pack, kernels):
    assert isinstance(kernels["chosen"], CoherentFunction)
    assert not kernels["constant_powers"].has_branches
    assert not kernels["constant_powers"].has_rare_inputs
    assert pack.constant_powers([4.0]).tolist() == [18.25]


def test_any_other_exponent_reaches_the_shortcuts_of_pow(pack, kernels):
    stages = schedule_of(kernels["any_power"]).stages
    assert any(isinstance(stage.function, CoherentFunction) for stage in stages)
    x, y = np.linspace(1, 2, 300), np.resize([3, -0.5, 2.4], 300)
    assert pack.any_power(x, y).tolist() == (1 + of.pow(x, y)).tolist()


def test_a_callees_rare_branch_is_packed(pack, kernels):
    assert any(stage.condition for stage in schedule_of(kernels["wrapped"]).stages)
    x = np.resize([1e-9, 1, 2], 700)
    expected = np.where(x < 0.5, x * x * (1 + x / 3), 2 * (np.expm1(x) - x))
    np.testing.assert_allclose(pack.wrapped(x).numpy(), expected, rtol=1e-14)
