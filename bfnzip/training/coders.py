"""Coders that write no bits, so that a codec's own walk can measure a likelihood or draw a sample."""

from typing import Any

import numpy as np

from bfnzip.codecs.coder import UNIFORM, Coder


class Meter(Coder):
    """Adds up -ln p of the symbols, under the tables as they are before a real coder rounds them."""

    writing = True

    def __init__(self) -> None:
        self.nats = 0.0

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        if family is UNIFORM:
            self.nats += np.log(parameters).sum()
        else:
            chosen = parameters[np.arange(len(symbols)), symbols]
            self.nats += np.log(parameters.sum(1, np.float64) / chosen).sum()
        return symbols


class Sampler(Coder):
    """Reads symbols from chance."""

    writing = False

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def _code(self, family: Any, parameters: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        if family is UNIFORM:
            return self._random.integers(parameters, dtype=np.int32)
        edges = parameters.cumsum(1, np.float64)
        return (edges < self._random.random((len(edges), 1)) * edges[:, -1:]).sum(1, np.int32)
