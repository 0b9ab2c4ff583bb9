"""Autoregressive and bipartite flow layers.

Symbols are (batch, position). `given` is (batch, position, features) that a flow is conditioned on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bfnzip.codecs.flows.sequence.network import Past, SequenceNetwork
from bfnzip.codecs.flows.sequence.transform import LocationScale, one_hot
from bfnzip.codecs.layers import MOST_REACH
from bfnzip.codecs.model import bounded

CACHED_POSITIONS = 4096  # about as many as keep a network's activations in the processor's cache


def delayed(rows: Tensor) -> Tensor:
    """Each position gets the row of the one before it, and the first gets zeros."""
    return functional.pad(rows, (0, 0, 1, 0))[:, :-1]


class Layer(nn.Module, ABC):
    """Begins as the identity, which leads every other choice by `head_start` nats."""

    def __init__(
        self,
        classes: int,
        given: int,
        causal: bool,
        scaled: bool = False,
        head_start: float = 0,
        **sizes: Any,
    ) -> None:
        super().__init__()
        self.classes, self.transform = classes, LocationScale(classes, scaled)
        self.network = SequenceNetwork(classes + given, self.transform.logits, causal, **sizes)
        for identity in (0, classes):
            self.network.read.bias.data[identity] = head_start

    @abstractmethod
    def moved(self, length: int) -> slice:
        """The positions that the layer changes."""

    @abstractmethod
    def logits(self, y: Tensor, given: Tensor) -> Tensor:
        """The network's output at every position, from the data's side as one-hot rows."""

    @abstractmethod
    def to_data(self, x: Tensor, given: Tensor) -> Tensor: ...

    def to_base(self, y: Tensor, given: Tensor) -> Tensor:
        return self._in_parallel(self.transform.to_base, y, given)

    def _in_parallel(
        self, change: Callable[[Tensor, Tensor], Tensor], symbols: Tensor, given: Tensor
    ) -> Tensor:
        """Changes all moved positions at once, by the logits that `symbols` give."""
        changed, moved = symbols.clone(), self.moved(symbols.shape[1])
        count = CACHED_POSITIONS // symbols.shape[1] + 1
        for rows, known in zip(changed.split(count), given.split(count), strict=True):
            rows[:, moved] = change(rows[:, moved], self.logits(one_hot(rows, self.classes), known)[:, moved])
        return changed

    def forward(self, y: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """`to_base` for training, on one-hot rows, and each sequence's total `LocationScale.miss`."""
        x, moved = y.clone(), self.moved(y.shape[1])
        logits = self.logits(y, given)[:, moved]
        x[:, moved] = self.transform.straight_through(y[:, moved], logits)
        return x, self.transform.miss(y[:, moved], logits).sum(1)


class Autoregressive(Layer):
    """Each position's location and scale follow from the data before it, or with `reverse` after it."""

    def __init__(self, classes: int, given: int, reverse: bool = False, **options: Any) -> None:
        super().__init__(classes, given, True, **options)
        self.reverse = reverse

    def _ordered(self, sequences: Tensor) -> Tensor:
        return sequences.flip(1) if self.reverse else sequences

    def moved(self, length: int) -> slice:
        return slice(length)

    def logits(self, y: Tensor, given: Tensor) -> Tensor:
        return self._ordered(self.network(delayed(self._ordered(y)), self._ordered(given)))

    def to_data(self, x: Tensor, given: Tensor) -> Tensor:
        y, past = [], Past()
        last = torch.zeros(len(x), 1, self.classes, device=x.device)
        for symbol, known in zip(self._ordered(x).split(1, 1), self._ordered(given).split(1, 1), strict=True):
            y.append(self.transform.to_data(symbol, self.network(last, known, past)))
            last = one_hot(y[-1], self.classes)
        return self._ordered(torch.cat(y, 1))


class Bipartite(Layer):
    """Moves the positions `first`, `first + stride` and so on, all at once, by what the others hold."""

    def __init__(self, classes: int, given: int, first: int, stride: int = 2, **options: Any) -> None:
        super().__init__(classes, given, False, **options)
        self.stride = bounded("a bipartite layer's stride", stride, 1, MOST_REACH)
        self.first = bounded("its first position", first, 0, stride - 1)

    def moved(self, length: int) -> slice:
        return slice(self.first, length, self.stride)

    def logits(self, y: Tensor, given: Tensor) -> Tensor:
        kept = y.clone()
        kept[:, self.moved(y.shape[1])] = 0
        return self.network(kept, given)

    def to_data(self, x: Tensor, given: Tensor) -> Tensor:
        return self._in_parallel(self.transform.to_data, x, given)
