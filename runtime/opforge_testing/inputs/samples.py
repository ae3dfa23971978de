"""Seeded input values."""

import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from opforge_testing.description import Array, DType, is_inexact, real_dtype
from opforge_testing.dtypes import finfo, kind_of

Span = tuple[float, float] | None
_FAMILY_SIZE = 64
_SPECIAL_POINTS = 600


class Sampler:
    def __init__(self, *seed: object) -> None:
        self.random = np.random.default_rng(zlib.crc32(repr(seed).encode()))

    def ordinary(self, dtype: DType, shape: tuple[int, ...], domain: Span = None) -> Array:
        """Values near 1 in size, where any sensible formula is well conditioned."""
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if not is_inexact(dtype):
            small = self.random.integers(0 if dtype.kind == "u" else -9, 10, shape)
            return self.confined(np.asarray(small, dtype), domain)
        return self.scattered(dtype, shape, -1, 1, domain)

    def scattered(
        self, dtype: DType, shape: tuple[int, ...], low: float, high: float, domain: Span = None
    ) -> Array:
        """Sizes from 2**low to 2**high, in any direction."""
        return self.sized(dtype, np.exp2(self.random.uniform(low, high, shape)), domain)

    def sized(self, dtype: DType, sizes: Array, domain: Span = None) -> Array:
        """Values of these sizes, in any direction."""
        direction = self._signs(sizes.shape) if kind_of(dtype) == "f" else self._turns(sizes.shape)
        return self.confined(_cast(direction * sizes, dtype), domain)

    def towards(self, end: int, dtype: DType, shape: tuple[int, ...], domain: Span = None) -> Array:
        """Integers from half of `end` up to it, the first being `end` itself."""
        low, high = sorted((end // 2, end))
        values = np.asarray(self.random.integers(low, high, shape, dtype, endpoint=True))
        values.flat[:1] = end
        return self.confined(values, domain)

    def confined(self, values: Array, domain: Span) -> Array:
        """Mirrors or redraws what is outside the domain, which bounds each part of a complex."""
        if domain is None or values.dtype.kind == "b":
            return values
        if values.dtype.kind == "c":
            return _join(self.confined(values.real, domain), self.confined(values.imag, domain))
        info = finfo(values.dtype) if is_inexact(values.dtype) else np.iinfo(values.dtype)
        low, high = max(domain[0], float(info.min)), min(domain[1], float(info.max))
        start = low if domain[0] > -np.inf else min(high, 0) - 4
        stop = high if domain[1] < np.inf else max(low, 0) + 4
        share = self.random.random(values.shape)
        drawn = np.maximum(start, low) * (1 - share) + np.minimum(stop, high) * share
        chosen = _cast(np.full(values.shape, low / 2 + high / 2), values.dtype)
        with np.errstate(all="ignore"):
            for candidate in (_cast(drawn, values.dtype), -values, values):
                wide = candidate.astype(np.float64)
                chosen = np.where((domain[0] <= wide) & (wide <= domain[1]), candidate, chosen)
        return chosen

    def whole_range(
        self, dtypes: Sequence[DType], domains: Sequence[Span], marks: Sequence[float] = ()
    ) -> list[Array]:
        """Finite points, a column for each argument: like with like, mixed, and equal.

        Some lie on and near the marks.
        """
        families = [self._families(dtype, marks) for dtype in dtypes]
        count = max(map(len, families), default=0)
        columns = [np.concatenate([own[i % len(own)] for i in range(count)]) for own in families]
        if len(columns) > 1:
            half = len(columns[0]) // 2
            leader = self.random.permutation(columns[0])[:_FAMILY_SIZE]
            columns = [
                np.concatenate([c, self.random.permutation(c)[:half], self._echo(leader, c)])
                for c in columns
            ]
        return list(map(self.confined, columns, domains))

    def special(self, dtypes: Sequence[DType]) -> list[Array]:
        """Every combination of zeros, infinities, NaN and a few plain values; or many of them."""
        choices = [_special_values(dtype) for dtype in dtypes]
        if np.prod([float(len(each)) for each in choices]) > _SPECIAL_POINTS:
            return [self.random.choice(each, _SPECIAL_POINTS) for each in choices]
        return [grid.ravel() for grid in np.meshgrid(*choices)]

    def _echo(self, leader: Array, column: Array) -> Array:
        """The leader's values, some of them negated, for ties and cancellation."""
        if leader.dtype != column.dtype or leader.dtype.kind == "b":
            return column[: len(leader)]
        return np.where(self.random.random(len(leader)) < 0.75, leader, 0 - leader)

    def _families(self, dtype: DType, marks: Sequence[float]) -> list[Array]:
        shape = (_FAMILY_SIZE,)
        ordinary = self.ordinary(dtype, shape)
        if dtype.kind == "b":
            return [ordinary]
        if not is_inexact(dtype):
            limits = np.iinfo(dtype)
            ends = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
            anywhere = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            edges = np.append(ends, np.array([-1, limits.bits]).astype(dtype))
            return [ordinary, anywhere, self.random.choice(edges, shape)]
        info = finfo(dtype)
        bits, low, high = int(info.nmant), int(info.minexp), int(info.maxexp) - 2.0**-8
        spans = [(-4, 4), (0, 10), (-bits - 4, 0), (low, high), (low - bits, low + 2)]
        families = [self.scattered(dtype, shape, *span) for span in (*spans, (high - 2, high))]
        held = [m for m in (0, 1, -1, 2, 0.5, 8, 1000, *marks) if _cast(m, dtype).item() == m]
        exact = np.resize([*held, float(info.max), float(info.smallest_subnormal)], shape)
        near = self.random.choice([1, 1, -1, *marks], shape) * (1 + self._small(bits))
        families += [ordinary, _cast(exact, dtype), _cast(near, dtype)]
        return families + (self._complex_families(dtype) if dtype.kind == "c" else [])

    def _complex_families(self, dtype: DType) -> list[Array]:
        shape, part = (_FAMILY_SIZE,), real_dtype(dtype)
        info = finfo(dtype)
        bits, low, high = int(info.nmant), int(info.minexp), int(info.maxexp) - 1
        plain, slight = self.scattered(part, shape, -3, 3), _cast(self._small(3 * bits), part)
        apart = [self.scattered(part, shape, low - bits, high) for _ in range(2)]
        zero, unit = np.zeros(shape, part), _cast(self._signs(shape), part)
        on_real_axis = self._signs(shape) > 0
        circle = self._turns(shape) * (1 + self._small(2 * bits))
        arc = np.expm1(1j * self._small(bits))
        return [
            _join(plain, slight),
            _join(slight, plain),
            _join(*apart),
            _join(unit, apart[0]),
            _join(np.where(on_real_axis, plain, zero), np.where(on_real_axis, zero, plain)),
            *(_cast(values, dtype) for values in (circle, circle - 1, arc, 1 + arc)),
        ]

    def _small(self, bits: int) -> Array:
        shape = (_FAMILY_SIZE,)
        return np.asarray(self._signs(shape) * np.exp2(self.random.uniform(-bits, -1, shape)))

    def _signs(self, shape: tuple[int, ...]) -> Array:
        return np.where(self.random.random(shape) < 0.5, -1.0, 1.0)

    def _turns(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(np.exp(2j * np.pi * self.random.random(shape)))


def _special_values(dtype: DType) -> Array:
    if not is_inexact(dtype):
        return np.array([0, 1], dtype)
    reals = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 2.5, -2.5]
    if kind_of(dtype) == "f":
        return np.array(reals, dtype)
    return np.array([complex(*parts) for parts in itertools.product(reals, reals)], dtype)


def _cast(values: object, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


def _join(real: Array, imag: Array) -> Array:
    joined = np.empty(real.shape, np.promote_types(real.dtype, np.complex64))
    joined.real, joined.imag = real, imag
    return joined
