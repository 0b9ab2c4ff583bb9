"""Entropy coders, over constriction.

A codec walks its data once, calling `coder.code(tables, symbols)`. A writing coder takes the symbols and
a reading one ignores them; both return the true symbols. Tables are float32 (symbols, classes) and need
not be normalised. Symbols are int32.
"""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

import constriction
import numpy as np

from bfnzip.codecs.kernels import f32, inline, lean_kernel
from bfnzip.codecs.simd import LANES, load, splat, total
from bfnzip.errors import ArchiveError

Categorical = constriction.stream.model.Categorical
CATEGORICAL = Categorical(perfect=False)
UNIFORM = constriction.stream.model.Uniform()
MISFIT = "damaged archive: its bits do not fit the model"


@inline
def lift_last(table: np.ndarray) -> None:
    """constriction may round a last entry to zero, and panic, if it is too small to change the sum."""
    sums, whole = splat(0), len(table) // LANES * LANES
    for i in range(0, whole, LANES):
        sums += load(table, (i,))
    mass = total(sums)
    for i in range(whole, len(table)):
        mass += table[i]
    if table[len(table) - 1] < mass * f32(1.1 * 2.0**-24):
        table[len(table) - 1] = mass * f32(1.2 * 2.0**-24)


@lean_kernel
def _lift_lasts(tables: np.ndarray) -> None:
    for i in range(len(tables)):
        lift_last(tables[i])


class Coder(ABC):
    writing: bool

    def code(self, tables: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        _lift_lasts(tables := np.ascontiguousarray(tables))
        return self._code(CATEGORICAL, tables, symbols)

    def code_uniform(self, sizes: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Symbols that are equally likely in range(size), with int32 sizes from 2 to 2^16."""
        return self._code(UNIFORM, sizes, symbols)

    @abstractmethod
    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray: ...


class RangeWriter(Coder):
    writing = True

    def __init__(self) -> None:
        self._encoder = constriction.stream.queue.RangeEncoder()

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        self._encoder.encode(symbols, family, parameters)
        return symbols

    def finish(self, least: int = 0) -> bytes:
        """The stream, with words of zeros up to `least` bytes, which a reader never looks at."""
        return self._encoder.get_compressed().astype(">u4").tobytes().ljust(least + -least % 4, b"\0")


class Reader(Coder):
    writing = False

    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        try:
            return self._decoder.decode(family, parameters)
        except (AssertionError, ValueError) as error:
            raise ArchiveError(MISFIT) from error

    def read_one(self, table: np.ndarray) -> int:
        """As `code`, in half the time, on one table that has been through `lift_last`."""
        try:
            return self._decoder.decode(Categorical(table, lazy=True))
        except (AssertionError, ValueError) as error:
            raise ArchiveError(MISFIT) from error


class RangeReader(Reader):
    def __init__(self, data: bytes) -> None:
        super().__init__(constriction.stream.queue.RangeDecoder(_words(data)))


class Pusher(Coder):
    """Writes to a stack. It holds a walk back until `flush`, so that the walk pops in its own order."""

    writing = True

    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder
        self._calls: list[tuple[np.ndarray, Any, np.ndarray]] = []

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        self._calls.append((symbols, family, parameters))
        return symbols

    def flush(self) -> None:
        while self._calls:
            self._encoder.encode_reverse(*self._calls.pop())


class Stack:
    """An ANS coder: last in, first out. Popping and pushing undo each other even when it runs dry."""

    STATE_WORDS = 2

    def __init__(self, data: bytes) -> None:
        """`data` is whole words, the last of which is not zero."""
        words = _words(data)
        if len(words) and not words[-1]:
            raise ArchiveError("damaged archive: its stack ends in zero")
        self._coder = constriction.stream.stack.AnsCoder(words)

    @property
    def bits(self) -> int:
        return self._coder.num_bits()

    def to_bytes(self) -> bytes:
        return self._coder.get_compressed().astype(">u4").tobytes()

    def popper(self) -> Reader:
        return Reader(self._coder)

    def pusher(self) -> Pusher:
        return Pusher(self._coder)

    def whiten(self, bits: int, key: bytes) -> None:
        """XORs the top `bits` with a keyed stream, so that they pop as fresh noise. Its own inverse."""
        words = self._coder.get_compressed()
        top = words[: -self.STATE_WORDS][-(bits // 32 + 1) :]
        top ^= np.frombuffer(hashlib.shake_128(key).digest(4 * len(top)), "<u4")
        self._coder = constriction.stream.stack.AnsCoder(words)


def _words(data: bytes) -> np.ndarray:
    if len(data) % 4:
        raise ArchiveError("damaged archive: a coded stream ends inside a word")
    return np.frombuffer(data, ">u4").astype(np.uint32)
