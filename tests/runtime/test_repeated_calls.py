"""A repeated call takes remembered layouts, settings and scripts, and must not show it."""

import gc
import inspect
import subprocess
import sys
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge_core import _C
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._dispatch import scripts
from opforge_testing.checks import repeats
from opforge_testing.description import described
from opforge_testing.findings import Mismatch

REPEATS = _C.CALLS_BEFORE_SCRIPT + 2
DEPTH = 60
PACK = """
format: 1
pack: repeated
x-view: &view {doc: A view., kind: view, args: [x], dtypes: [float64], backward: {x: grad}}
x-composite: &composite {doc: A composite., kind: composite, args: [x], dtypes: [float64]}
ops:
  by_columns: {<<: *view, kernel: "prim.reshape(prim.permute(x, (1, 0)), (-1,), None)"}
  by_diagonal: {<<: *view, kernel: "prim.index(x, shapes.diagonal(x.shape, 0))"}
  level0: {<<: *composite, kernel: x + 0}
""" + "".join(
    f"  level{i + 1}: {{<<: *composite, kernel: level{i}(x) + 1}}\n" for i in range(DEPTH)
)


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(PACK, no_c=True)


@pytest.mark.parametrize("name", ["triu", "sin", "prod", "inv"])
def test_the_generated_check_finds_a_script_that_keeps_values(name, monkeypatch):
    add = scripts._Recorder._add
    monkeypatch.setattr(scripts._Recorder, "_add", lambda self, x, _: add(self, x, True))
    try:
        with pytest.raises(Mismatch, match="of a repeated call"):
            repeats.check_repeats(described(f"{BUILTIN_PACK}.{name}"), of.float64)
    finally:
        _C.forget_calls()


def test_a_view_that_copies_in_another_order_is_not_taken_for_a_reshape(pack):
    array = np.arange(6.0).reshape(2, 3)
    for _ in range(REPEATS):
        assert_array_equal(pack.by_columns(array), array.T.ravel())
        assert_array_equal(pack.by_diagonal(array), array.diagonal())


def test_writing_scripts_takes_no_frames_for_each_level(pack):
    x, deepest, limit = of.zeros(1), getattr(pack, f"level{DEPTH}"), sys.getrecursionlimit()
    deepest(x)
    sys.setrecursionlimit(len(inspect.stack(0)) + 3 * DEPTH)
    try:
        found = {deepest(x).item() for _ in range(REPEATS + DEPTH)}
    finally:
        sys.setrecursionlimit(limit)
    assert found == {DEPTH}
    assert "_formula_kernel" not in python_calls(partial(deepest, x))


def python_calls(work):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.parametrize(
    "call", [of.triu, of.matrix_transpose, of.unstack, partial(of.squeeze, axis=[0])]
)
def test_a_repeated_call_runs_no_formula(call):
    work = partial(call, of.ones((1, 3)))
    for _ in range(REPEATS):
        work()
    assert "_formula_kernel" not in python_calls(work)


VIEWS = [
    lambda xp, x: x[::-1, 1:],
    lambda xp, x: x[-1, None],
    lambda xp, x: x[2:1],
    lambda xp, x: x.T,
    lambda xp, x: xp.reshape(x, (-1,)),
    lambda xp, x: xp.linalg.diagonal(x, offset=1),
    lambda xp, x: xp.broadcast_to(x, (2, 2, 3)),
]


@pytest.mark.parametrize("view", VIEWS)
def test_a_remembered_layout_follows_the_offset_and_the_strides(view):
    array = np.arange(60.0).reshape(6, 10)
    whole = of.asarray(array)
    for start in [0, 3, 1, 4]:
        for key in np.s_[start : start + 2, :3], np.s_[start : start + 2, 5::-2], np.s_[:2, 7:]:
            assert_array_equal(view(of, whole[key]), view(np, array[key]), strict=True)


def test_a_remembered_copy_is_a_copy():
    x = of.ones((2, 3))
    for _ in range(REPEATS):
        of.reshape(x, (6,), copy=True)[0] = of.reshape(x.T, (6,))[1] = 5
    assert x.sum() == 6


def test_a_remembered_view_is_read_only_when_it_should_be():
    frozen = np.ones(3)
    frozen.flags.writeable = False
    for _ in range(REPEATS):
        of.ones(3)[1:][0] = 2
        for view in of.asarray(frozen)[1:], of.broadcast_to(of.ones(3), (2, 3)):
            with pytest.raises(ValueError, match="read-only"):
                view[0] = 2


def test_equal_settings_of_another_type_are_told_apart():
    x = of.ones((2, 2))
    for _ in range(REPEATS):
        assert x.sum(axis=1).shape == of.roll(x, 1, [1]).shape[:1]
        for axis in True, 1.0, [True]:
            with pytest.raises(TypeError):
                x.sum(axis=axis)
        assert x[1].shape == (2,) and x[True].shape == (1, 2, 2)


def test_a_list_or_a_tensor_as_a_setting_is_read_each_time():
    x, axes, counts = of.ones((2, 3)), [0], of.asarray([0, 0])
    for count in range(2 * REPEATS):
        axes[0], counts[0] = count % 2, count
        assert x.sum(axis=axes).shape == (3 - count % 2,)
        assert of.repeat(x, counts, axis=0).shape == (count, 3)


def repeated(formula, *arguments):
    replayed = _C.Replayed(formula)
    for _ in range(REPEATS):
        replayed(*arguments)
    return replayed


def test_the_sign_of_a_zero_counts():
    x = of.ones(1)
    scale = repeated(lambda x, factor: x * factor, x, 0.0)
    assert not of.signbit(scale(x, 0.0)) and of.signbit(scale(x, -0.0))


def test_one_tensor_given_twice_is_not_taken_for_two():
    x, y = of.ones(1), of.zeros(1)
    assert repeated(lambda a, b: a - b, x, x)(x, y).item() == 1


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x + 1 if x[0] > 0 else x - 1,
        lambda x: x * of.nonzero(x)[0].size,
        lambda x: x * x[x > 0].size,
        lambda x: x.detach() + 1,
        lambda x: of.add(x, 1, out=of.zeros(2)),
    ],
)
def test_a_formula_that_calls_do_not_describe_still_runs(formula):
    x = of.asarray([0.0, 3.0])
    assert_array_equal(repeated(formula, of.ones(2))(x), formula(x))


@pytest.mark.parametrize(
    "formula", [lambda x: of.zeros(2), lambda x: of.broadcast_arrays(x, of.zeros(2))[1]]
)
def test_a_result_is_no_shared_constant(formula):
    replayed = repeated(formula, of.ones(2))
    replayed(of.ones(2))[...] = 5
    assert replayed(of.ones(2)).tolist() == [0, 0]


def test_a_hook_gets_no_shared_constant():
    def spoiling(saved):
        kept = of.asarray(saved, copy=True)
        saved.numpy()[...] = 0
        return kept

    x = of.ones((2, 2)).requires_grad_()
    for _ in range(REPEATS):
        with of.autograd.graph.saved_tensors_hooks(spoiling, lambda kept: kept):
            assert of.triu(x).tolist() == [[1, 1], [0, 1]]
        assert of.triu(x).tolist() == [[1, 1], [0, 1]]


def test_an_error_that_a_formula_catches_is_not_forgotten():
    def formula(x, places):
        try:
            return of.take(x, places)
        except IndexError:
            return -x

    x = of.ones(1)
    assert repeated(formula, x, of.asarray([5]))(x, of.asarray([0])).item() == 1


def test_a_script_can_be_written_while_python_shuts_down():
    program = f"""if True:
        import opforge as of

        class Late:
            def __del__(self, x=of.triu(of.ones((2, 2))), triu=of.triu):
                print(len([triu(x) for _ in range({REPEATS})]))

        late = Late()
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert (done.stdout.split(), done.stderr) == ([b"%d" % REPEATS], b"")


def test_a_random_call_draws_again():
    noise = repeated(lambda: of.dropout(of.ones(200), 0.5) + 1)
    assert noise().tolist() != noise().tolist()


def test_a_value_is_freed_after_its_last_use():
    """While the script is written, and in each replay."""
    seen = []

    def formula(x):
        y = of.exp(x)
        seen.append(weakref.ref(y))
        y = y + 1
        assert seen[-1]() is None
        return y

    repeated(formula, of.ones(2))
    assert len(seen) == _C.CALLS_BEFORE_SCRIPT


def test_more_steps_than_a_script_holds():
    def formula(x):
        for _ in range(300):
            x = x + 1
        return x

    assert repeated(formula, of.ones(1))(of.zeros(1)).item() == 300


def test_ever_new_shapes_take_bounded_memory():
    x = of.ones((1, 4000))

    def blocks_after(lengths):
        for length in lengths:
            for _ in range(REPEATS):
                of.triu(x[:, :length])
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(range(600, 1400))
    assert blocks_after(range(1400, 2000)) - before < 1000


def test_indices_are_frozen_for_backward():
    x, rows = of.zeros(2).requires_grad_(), of.asarray([1, 1])
    chosen = x[rows]
    rows[...] = 0
    assert of.autograd.grad(chosen.sum(), x)[0].tolist() == [0, 2]


def test_a_view_that_a_write_gave_a_history_passes_it_on():
    """A plain call looks only at its arguments' own histories, which are then out of date."""
    base, leaf = of.zeros(2), of.ones(2).requires_grad_()
    view = base[:]
    assert not of.exp(view).requires_grad
    base += leaf
    assert of.exp(view).requires_grad
