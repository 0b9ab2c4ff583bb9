"""The network of every flow layer and autoregressive base."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from bfnzip.codecs.layers import MOST_REACH, Norm, check_sizes, random_weights

GRAM_GAIN = 4  # each row of a table is seldom used, so it has to learn faster than the matrices


class Past:
    """Lets a causal network take a sequence a stretch at a time, with the same result as all at once."""

    def __init__(self) -> None:
        self.position = 0
        self._tails: dict[nn.Module, Tensor] = {}

    def before(self, owner: nn.Module, x: Tensor, reach: int) -> Tensor:
        """x (batch, position, ...) after the last `reach` positions that `owner` was given."""
        tail = self._tails.get(owner)
        joined = torch.cat([x.new_zeros(len(x), reach, *x.shape[2:]) if tail is None else tail, x], 1)
        self._tails[owner] = joined[:, x.shape[1] :]
        return joined


class Block(nn.Module):
    def __init__(self, width: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.dilation, self.causal = dilation, causal
        self.norm = Norm()
        self.look = nn.Linear((2 if causal else 3) * width, 2 * width)
        self.write = nn.Linear(width, width)

    def forward(self, x: Tensor, past: Past) -> Tensor:
        normal, length = self.norm(x), x.shape[1]
        taps = [normal, past.before(self, normal, self.dilation)[:, :length]]
        if not self.causal:
            taps.append(functional.pad(normal, (0, 0, 0, self.dilation))[:, self.dilation :])
        gate, value = self.look(torch.cat(taps, -1)).chunk(2, -1)
        return x + self.write(gate.relu() * value)


class Grams(nn.Module):
    """Learned vectors for the last few symbols, from hash tables: much knowledge for little arithmetic."""

    def __init__(self, rows: Sequence[int], size: int) -> None:
        super().__init__()
        self.tables = nn.ParameterList(random_weights(0.01, count, size) for count in rows)

    def forward(self, symbols: Tensor, past: Past) -> list[Tensor]:
        """Table i is for runs of i + 2 symbols."""
        reach, key, found = len(self.tables), symbols + 1, []
        history = past.before(self, key, reach)
        for back, table in enumerate(self.tables, 1):
            key = (key * 48_271 + history[:, reach - back : -back]) % (2**31 - 1)
            found.append(functional.embedding(key % len(table), table) * GRAM_GAIN)
        return found


class SequenceNetwork(nn.Module):
    """Gated dilated convolutions from one-hot symbols, and what is `given` at each position, to logits.

    Positions that are a multiple of `period` apart share a learned bias. Every position is computed from
    its own window alone, so the exact form gives the same bits however a sequence is cut into stretches.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        causal: bool,
        *,
        width: int,
        dilations: Sequence[int],
        period: int = 1,
        grams: Sequence[int] = (),
        gram_size: int = 0,
    ) -> None:
        super().__init__()
        check_sizes(width, period, *dilations, *grams, *[gram_size] * len(grams))
        if max([len(dilations) + len(grams), *dilations]) > MOST_REACH:
            raise ValueError("the network is too deep or reaches too far")
        self.grams = Grams(grams, gram_size)
        self.embed = nn.Linear(inputs + len(grams) * gram_size, width)
        self.place = random_weights(0.1, period, width)
        self.blocks = nn.ModuleList(Block(width, dilation, causal) for dilation in dilations)
        self.norm = Norm()
        self.read = nn.Linear(width, outputs)
        nn.init.zeros_(self.read.weight)
        nn.init.zeros_(self.read.bias)

    def forward(self, symbols: Tensor, given: Tensor, past: Past | None = None) -> Tensor:
        past = past or Past()
        grams = self.grams(symbols.argmax(-1), past) if len(self.grams.tables) else []
        positions = torch.arange(past.position, past.position + symbols.shape[1], device=symbols.device)
        past.position += symbols.shape[1]
        x = self.embed(torch.cat([symbols, given, *grams], -1)) + self.place[positions % len(self.place)]
        for block in self.blocks:
            x = block(x, past)
        return self.read(self.norm(x)).float()
