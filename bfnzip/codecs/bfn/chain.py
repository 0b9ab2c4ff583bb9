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
from typing import Any, NamedTuple, Protocol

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
    number: int  # from 1
    accuracy: float
    spacing: float  # of the lattice that holds the state after the step


class Receiver(Protocol):
    """What a kind of data supplies. States have a first axis for the phases."""

    def signal(self, x: Any) -> np.ndarray:
        """The mean of the state for each unit of accuracy, as float64."""

    def receive(self, coder: Coder, before: np.ndarray, after: np.ndarray, step: Step) -> np.ndarray:
        """Codes the lattice points of the step's phase `after` it, given the whole state `before` it."""

    def reconstruct(self, coder: Coder, state: np.ndarray, x: Any) -> Any:
        """Codes x under the output distribution at the final state."""


class Chain:
    """Steps take turns between `phases` sets of variables, and `betas[i]` is its set's accuracy after step i.

    `variance` is v above.
    """

    def __init__(self, betas: Sequence[float], phases: int = 1, variance: float = 1) -> None:
        self.betas, self.phases, self.n = betas, phases, len(betas) - 1
        numbers = range(1, self.n + 1)
        alphas = {i: betas[i] - betas[max(i - phases, 0)] for i in numbers}
        # The variance of the draw of each state: a bridge's, and for a phase's last state the sender's.
        drawn = {
            i: betas[i] * (alphas[i + phases] / betas[i + phases] if i + phases <= self.n else 1)
            for i in numbers
        }
        # A lattice as fine as both the Gaussians that code on it loses next to nothing.
        finest = {i: min(alphas[i], drawn[i]) for i in numbers}
        self._steps = {i: Step(i, alphas[i], math.sqrt(variance * finest[i])) for i in numbers}
        self._deviations = {i: math.sqrt(drawn[i] / finest[i]) for i in numbers}
        spreads = (
            math.sqrt(betas[i] / finest[i])
            * GAUSSIAN_SPREAD
            * max(self._deviations.get(i - phases, 0) * GAUSSIAN_SPREAD, 1)
            for i in numbers
        )
        self.loan = _bits(max(spreads))
        """The most bits that are borrowed at once, for each number in the state."""

    def encode(self, stack: Stack, receiver: Receiver, x: Any, key: int, advance: Callable[[], None]) -> None:
        """Pushes x. `key` sets this call's noise apart from that of others on the same stack."""
        signal = receiver.signal(x)
        points, state = np.zeros(signal.shape, np.int32), np.zeros_like(signal)

        def draw(i: int, means: np.ndarray) -> None:
            phase = (i - 1) % self.phases
            state[phase] = 0
            if i > 0:
                self._whiten(stack, i, means.size, key)
                points[phase] = self._draw(stack.popper(), i, points[phase], means)
                state[phase] = points[phase] * self._steps[i].spacing

        for i in range(self.n, self.n - self.phases, -1):
            draw(i, signal[(i - 1) % self.phases] * self.betas[i])
        receiver.reconstruct(pusher := stack.pusher(), state, x)
        pusher.flush()
        advance()
        for i in range(self.n, 0, -1):
            later = points[(i - 1) % self.phases].copy()
            draw(i - self.phases, self._bridge_means(i, later))
            receiver.receive(pusher := stack.pusher(), state, later, self._steps[i])
            pusher.flush()
            advance()

    def decode(
        self, stack: Stack, receiver: Receiver, blank: Any, key: int, advance: Callable[[], None]
    ) -> Any:
        """Pops an x that is shaped like `blank`, and gives the borrowed bits back."""
        state = np.zeros_like(receiver.signal(blank))
        points = np.zeros(state.shape, np.int32)

        def give_back(i: int, means: np.ndarray) -> None:
            if i > 0:
                self._draw(pusher := stack.pusher(), i, points[(i - 1) % self.phases], means)
                pusher.flush()
                self._whiten(stack, i, means.size, key)

        for i in range(1, self.n + 1):
            phase = (i - 1) % self.phases
            later = receiver.receive(stack.popper(), state, points[phase], self._steps[i])
            give_back(i - self.phases, self._bridge_means(i, later))
            points[phase], state[phase] = later, later * self._steps[i].spacing
            advance()
        x = receiver.reconstruct(stack.popper(), state, blank)
        signal = receiver.signal(x)
        for i in range(self.n - self.phases + 1, self.n + 1):
            give_back(i, signal[(i - 1) % self.phases] * self.betas[i])
        advance()
        return x

    def _bridge_means(self, i: int, points: np.ndarray) -> np.ndarray:
        return points * (self._steps[i].spacing * self.betas[max(i - self.phases, 0)] / self.betas[i])

    def _draw(self, coder: Coder, i: int, points: np.ndarray, means: np.ndarray) -> np.ndarray:
        return lattice.code_draw(coder, points, means / self._steps[i].spacing, self._deviations[i])

    def _whiten(self, stack: Stack, i: int, count: int, key: int) -> None:
        # Without this, a step would draw its noise from the residuals that the step before it pushed.
        stack.whiten(count * lattice.table_width(self._deviations[i]).bit_length(), varints(key, i))
