"""A discrete flow: p(y) = base(f^-1(y)), with no Jacobian, since relabelling moves no probability."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from bfnzip.codecs.coder import Coder
from bfnzip.codecs.flows.sequence import bases, layers
from bfnzip.codecs.flows.sequence.transform import one_hot

LAYERS = {"autoregressive": layers.Autoregressive, "bipartite": layers.Bipartite}
BASES = {"autoregressive": bases.Autoregressive, "factorised": bases.Factorised}
MOST_LAYERS = 64


class DiscreteFlow(nn.Module):
    """`base` and each of `layers`, listed from the data's side, give a "kind" and that kind's options.

    `given` is the number of features that each position is conditioned on.
    """

    def __init__(
        self, classes: int, base: Mapping[str, Any], layers: Sequence[Mapping[str, Any]] = (), given: int = 0
    ) -> None:
        super().__init__()
        if not 2 <= classes <= 256 or len(layers) > MOST_LAYERS:
            raise ValueError("the flow has too many classes or layers")

        def build(kinds: Mapping[str, Any], kind: str, **options: Any) -> Any:
            return kinds[kind](classes, given, **options)

        self.classes = classes
        self.base: bases.Autoregressive | bases.Factorised = build(BASES, **base)
        self.layers = nn.ModuleList(build(LAYERS, **layer) for layer in layers)

    def forward(self, y: Tensor, given: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For each sequence, -ln p(y) and the layers' `miss`. Gradients pass straight through."""
        x, given, misses = one_hot(y, self.classes), _or_nothing(given, y), torch.zeros_like(y[:, 0])
        for layer in self.layers:
            x, miss = layer(x, given)
            misses = misses + miss
        return -(self.base(x, given).log_softmax(-1) * x).sum((1, 2)), misses

    @torch.inference_mode()
    def to_base(self, y: Tensor, given: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            y = cast(layers.Layer, layer).to_base(y, _or_nothing(given, y))
        return y

    @torch.inference_mode()
    def code(
        self, coder: Coder, y: Tensor, given: Tensor | None = None, advance: Callable[[float], object] = bool
    ) -> Tensor:
        """Writes y, or reads sequences of its shape. A coder that draws its symbols makes this a sampler."""
        given = _or_nothing(given, y)
        x = self.base.code(coder, self.to_base(y, given) if coder.writing else y, given, advance)
        if coder.writing:
            return y
        for layer in reversed(self.layers):
            x = cast(layers.Layer, layer).to_data(x, given)
        return x


def _or_nothing(given: Tensor | None, y: Tensor) -> Tensor:
    return torch.zeros(*y.shape, 0, device=y.device) if given is None else given
