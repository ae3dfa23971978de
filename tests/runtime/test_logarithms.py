"""The logarithms against mpmath, in each component, where other libraries lose one.

Run as a script, this prints the worst errors over a larger sample.
"""

import mpmath
import numpy as np
import pytest

import opforge as of

REFERENCES = {
    "log": mpmath.log,
    "log2": lambda z: mpmath.log(z) / mpmath.ln2,
    "log10": lambda z: mpmath.log(z) / mpmath.ln10,
    "log1p": lambda z: mpmath.log(1 + z),
}
BOUNDS = {"float32": 1, "float64": 1, "complex64": 3, "complex128": 3}


def hard_points(real, centre, n):
    random, limits = np.random.default_rng(0), np.finfo(real)

    def magnitudes(low, high):
        return np.exp2(random.uniform(low, high, n)) * random.choice([-1, 1], n)

    lowest, highest = limits.minexp - limits.nmant, limits.maxexp - 1e-4
    angles = np.concatenate([random.uniform(-np.pi, np.pi, n), magnitudes(-70, 0)])
    circle = np.where(centre, np.expm1(1j * angles), np.exp(1j * angles))
    regions = [
        circle,
        circle[:n] + magnitudes(-limits.nmant, 0),
        centre + magnitudes(-7, 7) + 1j * magnitudes(-7, 7),
        centre + 1j * magnitudes(lowest, 0),
        magnitudes(lowest, highest) + 1j * magnitudes(lowest, highest),
        magnitudes(lowest, lowest + 70) + 1j * magnitudes(lowest, lowest + 70),
        magnitudes(highest - 3, highest) + 1j * magnitudes(highest - 3, highest),
        magnitudes(-9, 9) + 0j,
    ]
    return np.concatenate(regions).astype(np.result_type(real, 1j))


def worst_error(op, dtype, n):
    real, centre = np.finfo(dtype).dtype.type, -1 if op == "log1p" else 0
    points = hard_points(real, centre, n)
    if np.dtype(dtype).kind == "f":
        points = points.real[points.real > centre]
    worst = (0.0, None)
    with mpmath.workprec(2300 if op == "log1p" else 300):  # 1 + z must be exact
        for z, got in zip(points.tolist(), getattr(of, op)(points).tolist(), strict=True):
            want = REFERENCES[op](mpmath.mpc(z))
            for part, exact in ((got.real, want.real), (got.imag, want.imag)):
                spacing = float(np.spacing(abs(real(float(exact)))))
                assert np.isfinite(part), z
                worst = max(worst, (float(abs(part - exact) / spacing), z), key=lambda w: w[0])
    return worst


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("op", REFERENCES)
def test_each_component_is_within_its_bound(op, dtype):
    error, where = worst_error(op, dtype, 200)
    assert error <= BOUNDS[dtype], where


@pytest.mark.parametrize("op", REFERENCES)
def test_signed_zeros_pick_the_side_of_the_cut(op, device):
    above, below = getattr(of, op)(of.asarray([complex(-3, 0.0), complex(-3, -0.0)], device=device))
    assert above.item() == below.item().conjugate()
    assert above.item().imag > 1


def test_exact_powers_give_whole_numbers(device):
    tens, twos = np.arange(23.0), np.arange(-1074.0, 1024)
    for dtype in (of.float64, of.complex128):
        assert of.log10(of.asarray(10**tens, dtype, device=device)).tolist() == tens.tolist()
        assert of.log2(of.asarray(2**twos, dtype, device=device)).tolist() == twos.tolist()


if __name__ == "__main__":
    print(f"| | {' | '.join(BOUNDS)} |\n|---|{'---:|' * len(BOUNDS)}")
    for op in REFERENCES:
        print(f"| `{op}` |", *(f"{worst_error(op, dtype, 2500)[0]:.2f} |" for dtype in BOUNDS))
