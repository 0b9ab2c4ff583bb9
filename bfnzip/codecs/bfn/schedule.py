"""The accuracy schedule."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor


class Schedule:
    """beta(t) = beta_1 t^2 (section 6.8), with time itself running at a chosen pace.

    `pace` gives t at evenly spaced points of the transmission's progress, so that steps and training
    samples fall where the loss is. (0, 1) is the paper's even pace. The continuous-time loss is the same
    at any pace. Only element-wise arithmetic is used, so the coder can rely on every bit.
    """

    def __init__(self, final_accuracy: float, pace: Sequence[float] = (0, 1)) -> None:
        rising = all(a < b for a, b in itertools.pairwise(pace))
        if not (0 < final_accuracy <= 100 and rising and pace[0] == 0 and pace[-1] == 1):
            raise ValueError("the schedule must rise from 0 to an accuracy of at most 100")
        self.final_accuracy, self.pace = final_accuracy, tuple(pace)

    def _time_and_speed(self, progress: Tensor) -> tuple[Tensor, Tensor]:
        knots = torch.tensor(self.pace, dtype=progress.dtype, device=progress.device)
        segments = len(self.pace) - 1
        index = (progress * segments).long().clamp(max=segments - 1)
        rise = knots[index + 1] - knots[index]
        return knots[index] + rise * (progress * segments - index), rise * segments

    def time(self, progress: Tensor) -> Tensor:
        return self._time_and_speed(progress)[0]

    def beta(self, progress: Tensor) -> Tensor:
        t = self.time(progress)
        return t * t * self.final_accuracy

    def rate(self, progress: Tensor) -> Tensor:
        """The derivative of beta by progress: the paper's alpha(t)."""
        t, speed = self._time_and_speed(progress)
        return 2 * self.final_accuracy * t * speed
