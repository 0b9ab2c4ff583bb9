"""What `train` does for a user's own data: it holds some out, and reports what the new model gains there."""

import copy
from collections.abc import Iterable, Iterator
from typing import IO

from torch import nn

from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.compressor import samples, store
from bfnzip.compressor.choice import default_model
from bfnzip.errors import InputError, ModelError
from bfnzip.training import own_data
from bfnzip.training.loop import Effort, Trainer
from bfnzip.training.recipe import Recipe

# Little data is soon learned by heart, so the weights at these points of the run compete with the last.
LITTLE = 8 * own_data.MIB
EARLY_STOPS = (1 / 256, 1 / 64, 1 / 16, 1 / 4)


class OwnData:
    def __init__(self, files: Iterable[IO[bytes]], recipe: Recipe, share: float, start: Model | None) -> None:
        parts = own_data.first_parts(samples.parts_in(files, recipe.name), recipe.codec)
        self.recipe = recipe.suited_to(parts, start)
        if start and start.codec != recipe.codec:
            raise ModelError(f"{start.name} does not have the architecture of {recipe.name}")
        if start or not parts or self.recipe.config == recipe.config:
            parts = list(samples.representable(parts, start or store.shipped(recipe.name)))
        self.kept, self.held = own_data.hold_out(parts, share, recipe.codec)
        self._stops = list(EARLY_STOPS) if own_data.size_of_all(self.kept) < LITTLE else []
        self._earlier: list[tuple[nn.Module, Effort]] = []

    def __str__(self) -> str:
        kept, held = own_data.size_of_all(self.kept), own_data.size_of_all(self.held)
        return f"training on {kept:,} bytes of your data, with {held:,} held out"

    def watch(self, trainer: Trainer) -> None:
        if self._stops and trainer.done >= self._stops[0] and not trainer.finished:
            self._stops = [stop for stop in self._stops if stop > trainer.done]
            self._earlier.append(copy.deepcopy((trainer.average, trainer.effort)))

    def best_model(self, trainer: Trainer, name: str, job: Job) -> tuple[Model, int]:
        """With its bytes for what was held out."""
        trained = [trainer.model(name), *(trainer.model(name, *earlier) for earlier in self._earlier)]
        models = [
            Model.create(name, model.codec, config, model.weights, model.training)
            for model in trained
            for config in self.recipe.settings()
        ]
        sizes = [samples.coded_size(self.held, [model] * len(self.held), job) for model in models]
        if not (coded := [(model, size) for model, size in zip(models, sizes, strict=True) if size]):
            raise InputError(f"{name} cannot represent the data that was held out")
        return min(coded, key=lambda pair: pair[1])

    def report(self, model: Model, size: int, job: Job) -> Iterator[str]:
        held, own = own_data.size_of_all(self.held), len(model.content)
        yield f"The {held:,} bytes held out take {size:,} with {model.name}, whose file has {own:,} bytes."
        shipped: list[Model | None] = [store.shipped(self.recipe.name)] * len(self.held)
        defaults = [default_model(part, "default", held) for part in self.held]
        rivals = {self.recipe.name: shipped} | ({} if defaults == shipped else {"the default": defaults})
        for name, models in rivals.items():
            if (theirs := samples.coded_size(self.held, models, job)) is None:
                yield f"{name} cannot represent them."
                continue
            gains = f"{1 - size / theirs:.1%} without the model's bytes, {1 - (size + own) / theirs:.1%} with"
            yield f"With {name} they take {theirs:,}. The gain is {gains} them."
            if size < theirs:
                yield f"  The model pays for its bytes from about {own * held // (theirs - size):,} of input."
