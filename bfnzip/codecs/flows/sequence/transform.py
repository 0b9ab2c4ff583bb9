"""The modulo location-scale transform, y = (mu + sigma x) mod K. With two classes it is XOR."""

import math

import torch
from torch import Tensor


def one_hot(symbols: Tensor, classes: int) -> Tensor:
    return torch.zeros((*symbols.shape, classes), device=symbols.device).scatter_(-1, symbols[..., None], 1)


class LocationScale:
    """mu and sigma are the argmax of a network's logits. sigma is coprime to K, and 1 unless `scaled`."""

    def __init__(self, classes: int, scaled: bool) -> None:
        self.classes = classes
        self.scales = [s for s in range(1, classes if scaled else 2) if math.gcd(s, classes) == 1]
        self.inverses = [pow(s, -1, classes) for s in self.scales]
        self.logits = classes + len(self.scales)

    def choose(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """mu, sigma and sigma's inverse."""
        scale = logits[..., self.classes :].argmax(-1)
        scales, inverses = torch.tensor([self.scales, self.inverses], device=logits.device)
        return logits[..., : self.classes].argmax(-1), scales[scale], inverses[scale]

    def to_data(self, x: Tensor, logits: Tensor) -> Tensor:
        mu, sigma, _ = self.choose(logits)
        return (mu + sigma * x) % self.classes

    def to_base(self, y: Tensor, logits: Tensor) -> Tensor:
        mu, _, inverse = self.choose(logits)
        return inverse * (y - mu) % self.classes

    def straight_through(self, y: Tensor, logits: Tensor) -> Tensor:
        """`to_base` of one-hot rows, with the gradients of a softmax in place of each argmax.

        The result is linear in each of y, mu and sigma as one-hot rows, so each gets its gradient from a
        term in which the other two are fixed. The terms for mu and sigma have the value zero.
        The softmax has no temperature: the paper's 0.1 only scales logits whose scale is learned anyway.
        """
        mu, sigma, _ = (value[..., None] for value in self.choose(logits))
        symbol, classes = y.argmax(-1, keepdim=True), torch.arange(self.classes, device=y.device)
        locations, scales = (
            (soft := part.softmax(-1)) - soft.detach() for part in logits.tensor_split([self.classes], -1)
        )
        x = y.gather(-1, (mu + sigma * classes) % self.classes)
        x = x + locations.gather(-1, (symbol - sigma * classes) % self.classes)
        by_scale = torch.tensor(self.inverses, device=y.device) * (symbol - mu) % self.classes
        return x.scatter_add(-1, by_scale, scales)

    def miss(self, y: Tensor, logits: Tensor) -> Tensor:
        """The cross-entropy of the location as a prediction of one-hot y. Lowering it draws x to class 0."""
        return -(logits[..., : self.classes].log_softmax(-1) * y.detach()).sum(-1)
