"""Generators, which hand out a key for each random call; and handing out the same keys again."""

import numbers
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op

_STATE = np.dtype("<u8")  # the seed, then the number of keys handed out
_lock = threading.Lock()


def as_int64(number: int) -> int:
    """The one with the same low 64 bits."""
    return (number + 2**63) % 2**64 - 2**63


def _read_seed(seed: Any) -> int:
    if isinstance(seed, Tensor):
        seed = seed.tolist()
    if isinstance(seed, numbers.Integral) and -(2**63) <= int(seed) < 2**64:
        return int(seed) % 2**64
    try:  # NumPy hashes longer integers and sequences, and takes None for the system's entropy
        return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
    except (TypeError, ValueError) as error:
        raise type(error)(f"manual_seed: {seed!r} is no seed; give an int of 64 bits") from None


class Generator:
    """A seed, and a count of the random calls made. One serves every device and thread."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = _C.empty((), bool, device).device
        self._seed: int | None = None  # chosen at first use
        self._count = 0
        self._is_seeded = False

    def __repr__(self) -> str:
        return "<opforge.Generator with seed {}, after {} calls>".format(*self._advance(0))

    def __getstate__(self) -> dict[str, Any]:
        seed, count = self._advance(0)
        return {"device": self.device, "_seed": seed, "_count": count, "_is_seeded": True}

    def _advance(self, calls: int) -> tuple[int, int]:
        """The seed, and the count before."""
        if self._seed is None:
            chosen = int.from_bytes(os.urandom(8))
            with _lock:
                self._seed = chosen if self._seed is None else self._seed
        with _lock:
            seed, count = self._seed, self._count
            self._count = (count + calls) % 2**64
        return seed, count

    def _set(self, seed: int, count: int) -> "Generator":
        if not any(watcher.keeps(self) for watcher in reversed(_watchers.get())):
            with _lock:
                self._seed, self._count, self._is_seeded = seed, count, True
        return self

    def manual_seed(self, seed: int) -> "Generator":
        """Start again from this seed, all 64 bits of which count."""
        return self._set(_read_seed(seed), 0)

    def seed(self) -> int:
        """Start again from a seed that the system chooses, and return it."""
        self._set(seed := _read_seed(None), 0)
        return seed

    def initial_seed(self) -> int:
        return self._advance(0)[0]

    def get_state(self) -> Tensor:
        """16 bytes, which `opforge.save` can hold."""
        return _C.from_array(np.array(self._advance(0), _STATE).view(np.uint8), "cpu")

    def set_state(self, new_state: Tensor) -> "Generator":
        """Go on from where `get_state` gave this."""
        expected = "set_state: a state is a uint8 tensor of shape (16,), from get_state"
        if not isinstance(new_state, Tensor) or new_state.dtype != np.uint8:
            raise TypeError(f"{expected}, not {getattr(new_state, 'dtype', type(new_state))}")
        if new_state.shape != (2 * _STATE.itemsize,):
            raise ValueError(f"{expected}; this has the shape {new_state.shape}")
        return self._set(*np.frombuffer(_C.to_array(new_state).tobytes(), _STATE).tolist())

    def _key(self, calls: int) -> int:
        seed, count = self._advance(calls)
        key: int = _C.to_array(core_op("random_bits")(as_int64(seed), as_int64(count))).item()
        return key

    def next_key(self) -> int:
        """The key of the next random call, for an op's `key=`. It counts as that call."""
        if not _watchers.get():
            return self._key(1)
        watchers = [watcher for watcher in _watchers.get() if watcher.is_open]
        replay = next((watcher for watcher in watchers if isinstance(watcher, _Replay)), None)
        key = replay.next_key(self) if replay else self._key(1)
        for watcher in watchers:
            watcher.note(key)
        return key


default_generator = Generator()


def _after_fork() -> None:
    """Workers that nobody seeded differ, even if their parent has drawn, as for its layers."""
    global _lock
    _lock = threading.Lock()
    if not default_generator._is_seeded:
        default_generator._seed, default_generator._count = None, 0


os.register_at_fork(after_in_child=_after_fork)


class _Watcher:
    """It sees only its own context's draws, so other threads draw as usual meanwhile."""

    is_open = False  # a task that began in its block may outlive that

    def note(self, key: int) -> None:
        pass

    def keeps(self, generator: Generator) -> bool:
        """Told that a state is about to be set, whether it must stay as it is."""
        return False

    @contextmanager
    def watching(self, *outer: "_Watcher") -> Iterator[None]:
        token, self.is_open = _watchers.set((*outer, self)), True
        try:
            yield
        finally:
            self.is_open = False
            _watchers.reset(token)


_watchers: ContextVar[tuple[_Watcher, ...]] = ContextVar("random_watchers", default=())


class Recording(_Watcher):
    """The keys that a function drew, from whichever generators."""

    def __init__(self) -> None:
        self.keys: list[int] = []
        self.reseeded: set[Generator] = set()

    def note(self, key: int) -> None:
        self.keys.append(key)

    def keeps(self, generator: Generator) -> bool:
        if self.is_open:
            self.reseeded.add(generator)
        return False

    def record(self, function: Callable[[], Any]) -> Any:
        with self.watching(*_watchers.get()):
            return function()

    def replay(self, function: Callable[[], Any]) -> Any:
        """It gets the same keys in the same order, and no generator moves."""
        with _Replay(self).watching():
            return function()


class _Replay(_Watcher):
    def __init__(self, recording: Recording) -> None:
        self._keys, self._reseeded = iter(recording.keys), recording.reseeded

    def next_key(self, generator: Generator) -> int:
        """A function that differentiates within itself runs again before it has drawn them all."""
        key = next(self._keys, None)
        return generator._key(0) if key is None else key

    def keeps(self, generator: Generator) -> bool:
        return self.is_open and generator in self._reseeded
