"""The BFN for discrete data: section 6 of the paper. Losses are in nats, one for each variable.

The input distribution theta is carried as its logits, the `state`, where the Bayesian update is a sum.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from bfnzip.codecs.bfn.network import GridNetwork
from bfnzip.codecs.bfn.schedule import Schedule


def sender(x: Tensor, accuracy: Tensor, classes: int, generator: Generator) -> Tensor:
    """A draw of y ~ N(alpha (K e_x - 1), alpha K I), with one accuracy for each item of the batch."""
    alpha = _per_item(accuracy, x)[..., None]
    noise = torch.randn((*x.shape, classes), generator=generator, device=x.device)
    return alpha * (classes * functional.one_hot(x, classes) - 1) + (alpha * classes).sqrt() * noise


def update(state: Tensor, y: Tensor) -> Tensor:
    """The Bayesian update, theta' proportional to e^y theta."""
    return state + y


def flow(x: Tensor, beta: Tensor, classes: int, generator: Generator) -> Tensor:
    """A state from the Bayesian flow distribution. Accuracies add, so one message stands for them all."""
    return sender(x, beta, classes, generator)


def sender_to_receiver(y: Tensor, x: Tensor, log_output: Tensor) -> Tensor:
    """ln sender(y | x) - ln receiver(y), where the receiver mixes every class's sender by the output.

    The senders' densities differ only by the factor e^(y_k), so the rest cancels.
    """
    return y.gather(-1, x[..., None])[..., 0] - (log_output + y).logsumexp(-1)


def _per_item(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.dim() - 1))


class DiscreteBFN(nn.Module):
    """`network(features, t)` supplies only the context's evidence: a variable's own is added to it."""

    def __init__(self, network: Callable[[Tensor, Tensor], Tensor], classes: int, schedule: Schedule) -> None:
        super().__init__()
        self.network, self.classes, self.schedule = network, classes, schedule

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "DiscreteBFN":
        classes = config["classes"]
        return cls(
            GridNetwork(classes, classes, **config["network"]), classes, Schedule(**config["schedule"])
        )

    def evidence(self, theta: Tensor, progress: Tensor) -> Tensor:
        features = (theta - 1 / self.classes) * math.sqrt(2 * self.classes)
        return self.network(features, self.schedule.time(progress)).float()

    def log_output(self, state: Tensor, progress: Tensor) -> Tensor:
        """The output distribution (section 6.9), as log probabilities."""
        return (state + self.evidence(state.softmax(-1), progress)).log_softmax(-1)

    def _guess(self, x: Tensor, progress: Tensor, generator: Generator) -> Tensor:
        return self.log_output(flow(x, self.schedule.beta(progress), self.classes, generator), progress)

    def cross_entropy(self, x: Tensor, progress: Tensor, generator: Generator) -> Tensor:
        """The training loss. The true posterior minimises it, as it does the paper's losses."""
        return -self._guess(x, progress, generator).gather(-1, x[..., None])[..., 0]

    def reconstruction_loss(self, x: Tensor, generator: Generator) -> Tensor:
        """L^r (section 6.10)."""
        return self.cross_entropy(x, torch.ones(len(x), device=x.device), generator)

    def continuous_time_loss(self, x: Tensor, progress: Tensor, generator: Generator) -> Tensor:
        """An estimate of L^infinity (section 6.12), unbiased when `progress` is uniform."""
        error = functional.one_hot(x, self.classes) - self._guess(x, progress, generator).exp()
        return _per_item(self.schedule.rate(progress), x) * self.classes / 2 * error.square().sum(-1)

    def n_step_loss(self, x: Tensor, progress: Tensor, generator: Generator, steps: int) -> Tensor:
        """An estimate of L^n (section 6.11) from the step that holds `progress`, unbiased when uniform."""
        start, accuracy = self.schedule.step(progress, steps)
        log_output = self._guess(x, start, generator)
        y = sender(x, accuracy, self.classes, generator)
        # The mirror image of y is as likely, and averaging the two cancels most of the noise.
        mean = _per_item(accuracy, x)[..., None] * (self.classes * functional.one_hot(x, self.classes) - 1)
        pair = sender_to_receiver(y, x, log_output) + sender_to_receiver(2 * mean - y, x, log_output)
        return steps * pair / 2

    def sample(self, shape: tuple[int, ...], steps: int, generator: Generator) -> Iterator[Tensor]:
        """Algorithm 9: the draw from the output distribution at each step. The last is the sample."""
        state = torch.zeros((*shape, self.classes), device=generator.device)
        for done in range(steps + 1):
            progress = torch.full(shape[:1], done / steps, device=generator.device)
            output = self.log_output(state, progress).exp().reshape(-1, self.classes)
            x = torch.multinomial(output, 1, generator=generator).reshape(shape)
            yield x
            if done < steps:
                accuracy = self.schedule.beta(progress + 1 / steps) - self.schedule.beta(progress)
                state = update(state, sender(x, accuracy, self.classes, generator))
