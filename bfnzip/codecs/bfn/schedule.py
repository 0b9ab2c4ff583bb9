"""The accuracy schedules."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bfnzip.codecs import kernels


class Pace(ABC):
    """Time running at a chosen pace.

    `pace` gives t at evenly spaced points of the transmission's progress, so that steps and training
    samples fall where the loss is. (0, 1) is the paper's even pace. The continuous-time loss is the same
    at any pace. Only element-wise arithmetic is used, so the coder can rely on every bit.
    """

    def __init__(self, pace: Sequence[float]) -> None:
        if not (all(a < b for a, b in itertools.pairwise(pace)) and pace[0] == 0 and pace[-1] == 1):
            raise ValueError("the pace must rise from 0 to 1")
        self.pace = tuple(pace)

    def _time_and_speed(self, progress: Tensor) -> tuple[Tensor, Tensor]:
        knots = torch.tensor(self.pace, dtype=progress.dtype, device=progress.device)
        segments = len(self.pace) - 1
        index = (progress * segments).long().clamp(max=segments - 1)
        rise = knots[index + 1] - knots[index]
        return knots[index] + rise * (progress * segments - index), rise * segments

    def time(self, progress: Tensor) -> Tensor:
        return self._time_and_speed(progress)[0]

    @abstractmethod
    def beta(self, progress: Tensor) -> Tensor:
        """The accuracy so far."""

    def step(self, progress: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Where the step that holds `progress` starts, and its accuracy."""
        done = (progress * steps).floor().clamp(max=steps - 1)
        return done / steps, self.beta((done + 1) / steps) - self.beta(done / steps)

    def _times(self, steps: int) -> np.ndarray:
        return self.time(torch.from_numpy(np.arange(steps + 1) / steps)).numpy()


class Schedule(Pace):
    """For discrete data: beta(t) = beta_1 t^2 (section 6.8)."""

    def __init__(self, final_accuracy: float, pace: Sequence[float] = (0, 1)) -> None:
        super().__init__(pace)
        if not 0 < final_accuracy <= 100:
            raise ValueError("the schedule must rise from 0 to an accuracy of at most 100")
        self.final_accuracy = final_accuracy

    def beta(self, progress: Tensor) -> Tensor:
        t = self.time(progress)
        return t * t * self.final_accuracy

    def rate(self, progress: Tensor) -> Tensor:
        """The derivative of beta by progress: the paper's alpha(t)."""
        t, speed = self._time_and_speed(progress)
        return 2 * self.final_accuracy * t * speed

    def betas(self, steps: int) -> list[float]:
        """After each of 0 to `steps` steps, the same on every machine."""
        return [t * t * self.final_accuracy for t in self._times(steps).tolist()]


class GaussianSchedule(Pace):
    """For continuous and discretised data: beta(t) = sigma_1^(-2t) - 1 (section 4.5)."""

    def __init__(self, final_deviation: float, pace: Sequence[float] = (0, 1)) -> None:
        super().__init__(pace)
        if not 1e-4 <= final_deviation <= 0.5:
            raise ValueError("the schedule's final deviation must be from 0.0001 to 0.5")
        self.final_deviation, self._growth = final_deviation, -2 * math.log(final_deviation)

    def beta(self, progress: Tensor) -> Tensor:
        return (self.time(progress) * self._growth).expm1()

    def rate(self, progress: Tensor) -> Tensor:
        t, speed = self._time_and_speed(progress)
        return (t * self._growth).exp() * self._growth * speed

    def betas(self, steps: int) -> list[float]:
        return _exact_betas(self._times(steps), self.final_deviation).tolist()


@kernels.kernel
def _exact_betas(times: np.ndarray, final_deviation: float) -> np.ndarray:
    growth, betas = -2.0 * kernels.log(np.float32(final_deviation)), np.zeros(len(times))
    for i in range(1, len(times)):
        beta = np.float64(kernels.exp(np.float32(times[i] * growth))) - 1
        betas[i] = max(beta, betas[i - 1] * (1 + 1e-6) + 1e-6)  # float32 must not flatten a small step
    return betas
