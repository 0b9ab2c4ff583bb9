"""The discrete BFN's receiver and output distributions, in exact arithmetic."""

import math
from collections.abc import Callable

import numpy as np
import torch

from bfnzip.codecs import kernels
from bfnzip.codecs.bfn import lattice
from bfnzip.codecs.bfn.chain import Chain, Step
from bfnzip.codecs.bfn.discrete import DiscreteBFN
from bfnzip.codecs.coder import Coder
from bfnzip.codecs.kernels import f32, kernel


class DiscreteReceiver:
    """`evidence(theta, progress)` gives the logits that the context adds to the state, exactly.

    The state is the sum of y + alpha, which differs from the sum of y by a shift that softmax ignores.
    """

    def __init__(self, classes: int, steps: int, evidence: Callable[[np.ndarray, float], np.ndarray]) -> None:
        self.classes, self.steps, self._evidence = classes, steps, evidence

    def signal(self, x: np.ndarray) -> np.ndarray:
        return (x[None, ..., None] == np.arange(self.classes)) * float(self.classes)

    def receive(self, coder: Coder, before: np.ndarray, after: np.ndarray, step: Step) -> np.ndarray:
        """One class at a time: given those before it, class k's number is a mixture of two Gaussians."""
        output = self._output(before, (step.number - 1) / self.steps).T.copy()
        later = np.cumsum(output[::-1], 0)[::-1]  # the probability of class k or any after it
        earlier = np.zeros_like(output[0])  # that of those before it, times the likelihood of their numbers
        means = (before.reshape(-1, self.classes) / step.spacing).T.copy()
        points = after.reshape(-1, self.classes).T.copy()
        gain = step.accuracy * self.classes  # the mean of the true class's number, and the variance of all
        deviation, shift = math.sqrt(gain) / step.spacing, gain / step.spacing
        for k in range(self.classes):
            posterior = output[k] / (earlier + later[k])
            points[k] = lattice.code_mixture(coder, points[k], means[k], deviation, shift, posterior)
            _weigh(earlier, output[k], points[k], means[k], step.spacing, gain)
        return points.T.reshape(after.shape)

    def reconstruct(self, coder: Coder, state: np.ndarray, x: np.ndarray) -> np.ndarray:
        return coder.code(self._output(state, 1), x.astype(np.int32).ravel()).reshape(x.shape)

    def _output(self, state: np.ndarray, progress: float) -> np.ndarray:
        logits = np.ascontiguousarray(state.reshape(-1, self.classes), np.float32)
        evidence = self._evidence(kernels.softmax(logits).reshape(state.shape), progress)
        return kernels.softmax(logits + evidence.reshape(logits.shape))


@kernel
def _weigh(
    total: np.ndarray, output: np.ndarray, points: np.ndarray, means: np.ndarray, spacing: float, gain: float
) -> None:
    for i in range(len(total)):
        total[i] += output[i] * kernels.exp(f32((points[i] - means[i]) * spacing - gain / 2))


def receiver_of(bfn: DiscreteBFN, steps: int, device: str) -> tuple[DiscreteReceiver, Chain]:
    """What codes with `bfn`, whose network must be in exact form."""

    def evidence(theta: np.ndarray, progress: float) -> np.ndarray:
        now = torch.full((1,), progress, dtype=torch.float32, device=device)
        return bfn.evidence(torch.from_numpy(theta[0]).to(device), now).cpu().numpy()

    return DiscreteReceiver(bfn.classes, steps, evidence), Chain(
        bfn.schedule.betas(steps), variance=bfn.classes
    )
