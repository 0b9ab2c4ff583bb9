"""Base distributions. Each gives logits for training, and walks a coder over a batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bfnzip.codecs import kernels
from bfnzip.codecs.coder import Coder
from bfnzip.codecs.flows.sequence.layers import delayed
from bfnzip.codecs.flows.sequence.network import Past, SequenceNetwork
from bfnzip.codecs.flows.sequence.transform import one_hot
from bfnzip.codecs.layers import check_sizes

STRETCH = 16  # positions that an encoder, which knows them all, takes at a time
FACTORISED_GAIN = 10  # lets bare logits keep up with networks at one learning rate


def _code(coder: Coder, logits: Tensor, x: Tensor) -> Tensor:
    tables = kernels.softmax(logits.transpose(0, 1).flatten(0, 1).contiguous().cpu().numpy())
    symbols = coder.code(tables, x.T.flatten().int().cpu().numpy())
    return torch.from_numpy(symbols).to(x).reshape(-1, len(x)).T


class Factorised(nn.Module):
    """Independent positions. Those that are a multiple of `period` apart share a distribution."""

    def __init__(self, classes: int, given: int, period: int = 1) -> None:
        super().__init__()
        check_sizes(period)
        self.logits = nn.Parameter(torch.zeros(period, classes))

    def forward(self, x: Tensor, given: Tensor) -> Tensor:
        phases = torch.arange(x.shape[1], device=x.device) % len(self.logits)
        return (self.logits[phases] * FACTORISED_GAIN).expand(len(x), -1, -1)

    def code(self, coder: Coder, x: Tensor, given: Tensor, advance: Callable[[float], object]) -> Tensor:
        advance(1)
        return _code(coder, self(x, given), x)


class Autoregressive(nn.Module):
    """Each position's distribution follows from those before it."""

    def __init__(self, classes: int, given: int, **sizes: Any) -> None:
        super().__init__()
        self.classes, self.network = classes, SequenceNetwork(classes + given, classes, True, **sizes)

    def forward(self, x: Tensor, given: Tensor) -> Tensor:
        return self.network(delayed(x), given)

    def code(self, coder: Coder, x: Tensor, given: Tensor, advance: Callable[[float], object]) -> Tensor:
        stretch, past, coded = STRETCH if coder.writing else 1, Past(), []
        last = torch.zeros(len(x), 1, self.classes, device=x.device)
        for symbols, known in zip(x.split(stretch, 1), given.split(stretch, 1), strict=True):
            before = torch.cat([last, one_hot(symbols[:, :-1], self.classes)], 1)
            coded.append(_code(coder, self.network(before, known, past), symbols))
            last = one_hot(coded[-1][:, -1:], self.classes)
            advance(symbols.shape[1] / x.shape[1])
        return torch.cat(coded, 1)
