"""numba's disk cache of compiled kernels, with two changes.

numba notices a change only in a kernel's own file. After an update, a stale callee would write archives that
nothing else can read, so entries are named after all of bfnzip's source. And before numba loads an entry, it
imports its whole compiler, which would be half of a short command's time.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys


@functools.cache
def _source_digest() -> str:
    paths = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, paths))).hexdigest()[:12]


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        name = f"{self._impl.filename_base}.{_source_digest()}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the time to compile again
            super().save_overload(signature, compiled)


def cached(dispatcher: Any) -> Any:
    """As `cache=True`. Where numba finds no folder that it may write to, each process compiles anew."""
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
