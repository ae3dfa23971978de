"""Expected values from earlier runs, by the content of all that decides them.

OPFORGE_TEST_CACHE names a folder for them. Without it nothing is kept.
"""

import atexit
import hashlib
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

import flint
import mpmath
import numpy as np

import opforge_core
from opforge_testing.calls import Call
from opforge_testing.description import Op

T = TypeVar("T")

# A change in any other module would go unseen.
_KNOWN_REFERENCES = ("mpmath.", "operator.", "numpy.", "opforge_testing.")
_BATCH = 500  # a transaction takes longer than most values do

_unwritten: list[tuple[bytes, bytes, bytes]] = []


def remembered(call: Call, purpose: str, compute: Callable[[], T]) -> T:
    database = _database()
    if database is None or (fingerprint := _fingerprint(call.op)) is None:
        return compute()
    kept = _values_of(database, fingerprint)
    if (key := call.digest + f"{purpose} {call.is_optional}".encode()) in kept:
        found: T = pickle.loads(kept[key])
        return found
    found = compute()
    kept[key] = pickle.dumps(found, pickle.HIGHEST_PROTOCOL)
    _unwritten.append((fingerprint, key, kept[key]))
    if len(_unwritten) >= _BATCH:
        _write(database)
    return found


@lru_cache(maxsize=8)
def _values_of(database: sqlite3.Connection, fingerprint: bytes) -> dict[bytes, bytes]:
    """All at once, since each query locks the file."""
    _write(database)
    return dict(database.execute("SELECT key, value FROM expected WHERE op = ?", (fingerprint,)))


def _write(database: sqlite3.Connection) -> None:
    if _unwritten:
        with database:
            database.executemany("INSERT OR IGNORE INTO expected VALUES (?, ?, ?)", _unwritten)
        _unwritten.clear()


@cache
def _fingerprint(op: Op) -> bytes | None:
    """Of the test files that describe the op and all that it calls."""
    reached, waiting = {}, [op]
    while waiting:
        each = waiting.pop()
        if (name := f"{each.pack}.tests.test_{each.name}") not in reached:
            if each.reference and not each.reference.startswith(_KNOWN_REFERENCES):
                return None
            reached[name] = _digest_of(name)
            waiting += each.callees
    return hashlib.sha256(repr((sorted(reached.items()), len(op.results))).encode()).digest()


@cache
def _digest_of(module: str) -> str:
    __import__(module)
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


@cache
def _database() -> sqlite3.Connection | None:
    if not (folder := os.environ.get("OPFORGE_TEST_CACHE")):
        return None
    digest = hashlib.sha256(repr([m.__version__ for m in (np, mpmath, flint)]).encode())
    shapes = Path(opforge_core.__file__).with_name("_shapes")  # which expressions call
    for source in sorted([*Path(__file__).parent.rglob("*.py"), *shapes.rglob("*.py")]):
        digest.update(source.read_bytes())
    name = f"expected-{digest.hexdigest()[:16]}"
    Path(folder).mkdir(parents=True, exist_ok=True)
    for other in Path(folder).glob("expected-*.sqlite*"):
        if not other.name.startswith(name):
            other.unlink(missing_ok=True)
    database = sqlite3.connect(Path(folder, f"{name}.sqlite"), timeout=60)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("PRAGMA journal_mode = TRUNCATE")
    database.execute("CREATE TABLE IF NOT EXISTS expected (op, key, value, PRIMARY KEY (op, key))")
    atexit.register(_write, database)
    return database
