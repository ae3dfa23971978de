"""The gradient of an unused result is absent and drops out, while a computed 0 is a number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad

SPEC = """
format: 1
pack: unused
x-pair: &pair {doc: Test., args: [x], results: [root, cube], dtypes: [float16, float64]}
x-single: &single {doc: Test., args: [x], dtypes: [float64], backward: auto}
helpers:
  adjoint(x): conj(x.mT)
  slope(gradient, root): gradient / (2 * root)
ops:
  derived: {<<: *pair, kernel: "sqrt(x), x * x * x", backward: auto}
  written:
    <<: *pair
    kernel: sqrt(x), x * x * x
    backward: {x: "slope(grad.root, result.root) + 3 * x * x * grad.cube"}
  chosen:
    <<: *pair
    kernel: sqrt(x), x * x * x
    backward:
      x: (grad.root if x < 9 else 0 * grad.cube) / (2 * sqrt(x)) + 3 * x * x * grad.cube
  folded:
    <<: *pair
    kind: reduction
    element: sqrt(x), x * x * x
    combine: left[0] + right[0], left[1] + right[1]
    backward: {x: "grad.root / (2 * sqrt(x)) + 3 * x * x * grad.cube"}
  scanned:
    <<: *pair
    kind: scan
    finish: sqrt(state), state * state * state
    combine: right
    backward: {x: "grad.root / (2 * result.root) + 3 * x * x * grad.cube"}
  composed: {<<: *pair, kind: composite, kernel: "sqrt(x), written(x).cube"}
  of_complex: {<<: *pair, complex: true, kernel: "log(x), x * x * x", backward: auto}
  in_written: {<<: *single, kernel: written(x).cube}
  in_derived: {<<: *single, kernel: derived(x).cube}
  in_chosen: {<<: *single, kernel: chosen(x).cube}
  in_partly_derived: {<<: *single, kernel: "partly_derived(x, x).cube"}
  partly_derived:
    <<: *pair
    args: [x, y]
    kernel: sqrt(x), x * x * x
    backward: {x: auto, y: none}
  joint:
    <<: *pair
    args: [x, y]
    kernel: sqrt(x * y), x * x * x * y
    backward: auto
  apart: {<<: *pair, args: [x, y], kernel: "sqrt(x), y * y * y", backward: auto}
  clipped:
    <<: *pair
    kernel: x, x
    backward: {x: "grad.cube * exp(grad.root) + (grad.root + x) * grad.cube"}
  symmetric_eig:
    doc: Test.
    kind: external
    args: [x]
    results: [values, vectors]
    dtypes: [float64]
    function: numpy.linalg.eigh
    shape: x.shape[:-1], x.shape
    backward:
      x: |
        v, on_diagonal = result.vectors, eye(x.shape[-1]) == 1
        gaps = result.values[..., None, :] - result.values[..., :, None]
        by_sums = sum(v[:, :, None] * grad.vectors[:, None], 0)
        mixed = triu(adjoint(v) @ grad.vectors) + tril(by_sums, -1)
        v @ (grad.values[..., None, :] if on_diagonal else mixed / gaps) @ adjoint(v)
"""
POINTS = np.array([0.0, -1.0, 4.0])
DERIVATIVES = (3 * POINTS**2, 6 * POINTS, np.full(3, 6.0))
CUBES = {
    "derived": lambda pack, x: pack.derived(x)[1],
    "written": lambda pack, x: pack.written(x)[1],
    "chosen": lambda pack, x: pack.chosen(x)[1],
    "joint": lambda pack, x: pack.joint(x, x * 0 + 1)[1],
    "in_written": lambda pack, x: pack.in_written(x),
    "in_derived": lambda pack, x: pack.in_derived(x),
    "in_chosen": lambda pack, x: pack.in_chosen(x),
    "in_partly_derived": lambda pack, x: pack.in_partly_derived(x),
}


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def leaf(values, device="cpu", dtype=None):
    return of.asarray(values, dtype, device=device, requires_grad=True)


@pytest.mark.parametrize("name", [*CUBES, "folded", "scanned", "composed"])
def test_an_unused_result_adds_nothing_at_any_order(pack, device, name):
    cube = CUBES.get(name, lambda pack, x: getattr(pack, name)(x).cube)
    x = leaf(POINTS, device)
    assert_array_equal(grad(cube(pack, x).sum(), x)[0], DERIVATIVES[0])
    y = cube(pack, x)
    for expected in DERIVATIVES:
        (y,) = grad(y.sum(), x, create_graph=True)
        assert_array_equal(y.detach(), expected)


@pytest.mark.parametrize(("name", "dtype"), [("written", "float16"), ("of_complex", "complex128")])
def test_other_dtypes_drop_the_term_too(pack, name, dtype):
    x = leaf(POINTS, dtype=dtype)
    assert_array_equal(grad(getattr(pack, name)(x).cube.real.sum(), x)[0], DERIVATIVES[0])


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["derived", "written", "folded"])
def test_a_computed_zero_is_a_number(pack, name, create_graph):
    x = leaf(POINTS)
    root, cube = getattr(pack, name)(x)
    (found,) = grad((0 * root + cube).sum(), x, create_graph=create_graph)
    assert_array_equal(found.detach(), [np.nan, np.nan, 48])


def test_a_term_that_is_not_linear_sees_zeros(pack):
    x = leaf(POINTS)
    assert_array_equal(grad(pack.clipped(x).cube.sum(), x)[0], 1 + POINTS)


def test_an_absent_gradient_passes_upstream_and_is_seen_as_zeros(pack):
    x, y = leaf(POINTS), leaf(POINTS)
    between = of.log(x)
    between.retain_grad()
    loss = pack.apart(between, y).cube.sum()
    assert_array_equal(grad(loss, x, retain_graph=True)[0], [0, 0, 0])
    loss.backward()
    assert_array_equal([x.grad, between.grad, y.grad], [[0, 0, 0], [0, 0, 0], DERIVATIVES[0]])


def test_a_hook_may_replace_an_absent_gradient():
    x = leaf(POINTS)
    doubled = 2 * x
    doubled.register_hook(lambda gradient: gradient + 1)
    assert_array_equal(grad(of.modf(doubled).whole.sum(), x)[0], [2, 2, 2])


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_division_by_a_zero_gap_drops_out_with_the_vectors(pack, device, create_graph):
    x = leaf(np.eye(2), device)
    values, vectors = pack.symmetric_eig(x)
    (found,) = grad(values.sum(), x, retain_graph=True, create_graph=create_graph)
    assert_allclose(found.detach(), np.eye(2))
    assert np.isnan(grad(values.sum() + 0 * vectors.sum(), x)[0]).any()


@pytest.mark.peers
@pytest.mark.parametrize("name", CUBES)
def test_the_torch_face_drops_an_unused_result_at_any_order(pack, name):
    import torch

    x = torch.tensor(POINTS, requires_grad=True)
    y = CUBES[name](pack.torch, x)
    for expected in DERIVATIVES:
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert_array_equal(y.detach(), expected)
    hessian = torch.func.hessian(lambda x: CUBES[name](pack.torch, x).sum())(x.detach())
    assert_array_equal(hessian, np.diag(DERIVATIVES[1]))


@pytest.mark.peers
def test_the_torch_face_compiles_a_dropped_term_and_gives_zeros_for_a_dropped_formula(pack):
    import torch

    def loss(x, y):
        return (pack.torch.written(y)[1] + pack.torch.apart(x, y)[1]).sum()

    x, y = (torch.tensor(POINTS, requires_grad=True) for _ in range(2))
    for run in (loss, torch.compile(loss, backend="aot_eager", fullgraph=True)):
        assert_array_equal(torch.autograd.grad(run(x, y), (x, y)), [[0] * 3, 2 * DERIVATIVES[0]])
