"""Bits-back coding with any BFN.

The state s_i is the running sum of the sender's messages, which is a Markov chain:

    sender    q(s_n | x)        = N(beta_n signal(x), beta_n v)
    bridge    q(s_{i-1} | s_i)  = N(s_i beta_{i-1} / beta_i, v alpha_i beta_{i-1} / beta_i)
    receiver  p(s_i | s_{i-1}),   the paper's receiver moved by s_{i-1}

The encoder pops what the sender and bridges would draw, and pushes what the receivers predict. The net
cost is the n-step loss plus the reconstruction loss, and only about two states' bits are ever on loan.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bfnzip.codecs import kernels
from bfnzip.codecs.bfn import lattice
from bfnzip.codecs.coder import Coder, Stack
from bfnzip.codecs.wire import varints

GAUSSIAN_SPREAD = 4.1328  # sqrt(2 pi e): a Gaussian has the entropy of a uniform this many deviations wide


@kernels.kernel
def _bits(count: float) -> float:
    """log2, the same on every machine."""
    return np.float64(kernels.log(np.float32(count))) * 1.4427


class Step(NamedTuple):
    progress: float  # before the step, from 0 to 1
    accuracy: float
    spacing: float  # of the lattice that holds the state after the step


class Receiver(Protocol):
    """What a kind of data supplies. `variance` is v above."""

    variance: float

    def signal(self, x: np.ndarray) -> np.ndarray:
        """The mean of the state for each unit of accuracy, as float64."""

    def receive(self, coder: Coder, before: np.ndarray, after: np.ndarray, step: Step) -> np.ndarray:
        """Codes the lattice points `after` a step, given the state `before` it."""

    def reconstruct(self, coder: Coder, state: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Codes x under the output distribution at the final state."""


class Chain:
    """`betas` is the accuracy so far after each of 0 to n steps."""

    def __init__(self, receiver: Receiver, betas: Sequence[float]) -> None:
        self.receiver, self.betas, self.n = receiver, betas, len(betas) - 1
        alphas = [0.0, *(betas[i] - betas[i - 1] for i in range(1, self.n + 1))]
        # The variance of the draw of each state: a bridge's, and for the last state the sender's.
        drawn = [alphas[i + 1] * betas[i] / betas[i + 1] for i in range(self.n)] + [betas[-1]]
        # A lattice as fine as both the Gaussians that code on it loses next to nothing.
        finest = [min(pair) for pair in zip(alphas, drawn, strict=True)]
        self.spacings = [math.sqrt(receiver.variance * variance) for variance in finest]
        self.deviations = [0.0, *(math.sqrt(drawn[i] / finest[i]) for i in range(1, self.n + 1))]
        self.steps = [Step((i - 1) / self.n, alphas[i], self.spacings[i]) for i in range(self.n + 1)]
        spreads = (
            math.sqrt(betas[i] / finest[i])
            * GAUSSIAN_SPREAD
            * max(self.deviations[i - 1] * GAUSSIAN_SPREAD, 1)
            for i in range(1, self.n + 1)
        )
        self.loan = _bits(max(spreads))
        """The most bits that are borrowed at once, for each number in the state."""

    def encode(self, stack: Stack, x: np.ndarray, key: int, advance: Callable[[], None]) -> None:
        """Pushes x. `key` sets this call's noise apart from that of others on the same stack."""
        means = self.receiver.signal(x) * self.betas[-1]
        points = np.zeros(means.shape, np.int32)
        for i in range(self.n, -1, -1):
            later = points
            if i:
                self._whiten(stack, i, points.size, key)
                points = self._draw(stack.popper(), i, points, means)
            state, pusher = points * self.spacings[i], stack.pusher()
            if i == self.n:
                self.receiver.reconstruct(pusher, state, x)
            else:
                self.receiver.receive(pusher, state, later, self.steps[i + 1])
            pusher.flush()
            means = self._bridge_means(i, points)
            advance()

    def decode(self, stack: Stack, blank: np.ndarray, key: int, advance: Callable[[], None]) -> np.ndarray:
        """Pops an x that is shaped like `blank`, and gives the borrowed bits back."""
        x, points = blank, np.zeros(self.receiver.signal(blank).shape, np.int32)
        for i in range(self.n + 1):
            state, later = points * self.spacings[i], points
            if i == self.n:
                x = self.receiver.reconstruct(stack.popper(), state, blank)
                means = self.receiver.signal(x) * self.betas[-1]
            else:
                later = self.receiver.receive(stack.popper(), state, points, self.steps[i + 1])
                means = self._bridge_means(i + 1, later)
            if i:
                self._draw(pusher := stack.pusher(), i, points, means)
                pusher.flush()
                self._whiten(stack, i, points.size, key)
            points = later
            advance()
        return x

    def _bridge_means(self, i: int, points: np.ndarray) -> np.ndarray:
        return points * (self.spacings[i] * self.betas[i - 1] / self.betas[i] if i else 0.0)

    def _draw(self, coder: Coder, i: int, points: np.ndarray, means: np.ndarray) -> np.ndarray:
        return lattice.code_draw(coder, points, means / self.spacings[i], self.deviations[i])

    def _whiten(self, stack: Stack, i: int, count: int, key: int) -> None:
        # Without this, a step would draw its noise from the residuals that the step before it pushed.
        stack.whiten(count * lattice.table_width(self.deviations[i]).bit_length(), varints(key, i))
