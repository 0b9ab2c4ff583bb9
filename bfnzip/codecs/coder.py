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

from bfnzip.errors import ArchiveError

CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
UNIFORM = constriction.stream.model.Uniform()


class Coder(ABC):
    writing: bool

    def code(self, tables: np.ndarray, symbols: np.ndarray) -> np.ndarray:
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

    def finish(self) -> bytes:
        return self._encoder.get_compressed().astype(">u4").tobytes()


class Reader(Coder):
    writing = False

    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        try:
            return self._decoder.decode(family, parameters)
        except (AssertionError, ValueError) as error:
            raise ArchiveError("damaged archive: its bits do not fit the model") from error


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
