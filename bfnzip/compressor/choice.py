"""Which model codes which part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bfnzip.codecs.arrays import Array, ArrayShape
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import MoleculeShape
from bfnzip.codecs.parts import Part, Shape, shape_of, size_of
from bfnzip.codecs.pixels import Pixels, PixelShape
from bfnzip.compressor import groups, store
from bfnzip.compressor.cutter import Leaf
from bfnzip.compressor.options import LEVELS, CompressOptions
from bfnzip.errors import ArchiveError, InputError

FEW_BYTES = 80  # a model saves too little on fewer to be worth loading
FEW_SAMPLES = 32
CONTROLS = bytes([*range(8), *range(14, 27), *range(28, 32)])  # all but those of layout, and escape


def _always(name: str) -> dict[str, str]:
    return dict.fromkeys(LEVELS, name)


# What `auto` picks for each kind of part, by level.
DEFAULTS: dict[type, dict[str, str]] = {
    int: {"fast": "mix-fast", "default": "mix", "best": "mix"},
    PixelShape: {"fast": "image-fast", "default": "image-flow", "best": "image-best"},
    ArrayShape: _always("tensor-flow"),
    MoleculeShape: _always("molecule-flow"),
}
TEXT_DEFAULTS = {"best": "lm"}  # in place of those, for bytes that are text
# The shipped models that each `--codec` tries, in order.
CANDIDATES: dict[str, dict[type, list[dict[str, str]]]] = {
    "bfn": {
        int: [_always("text8-bfn")],
        PixelShape: [_always("mnist-bfn"), _always("cifar10-bfn"), _always("photo-bfn")],
        MoleculeShape: [_always("qm9-bfn")],
    },
    "flow": {
        **{kind: [by_level] for kind, by_level in DEFAULTS.items()},
        int: [{"fast": "text8-bipartite", "default": "text8-flow", "best": "text8-flow"}],
    },
    "mix": {int: [DEFAULTS[int]]},
    "lm": {int: [_always("lm")]},
}


def default_model(part: Part, level: str, company: int = 0) -> Model | None:
    """What `auto` picks. None stands for zstd or stored. `company` counts the block's plain bytes."""
    if isinstance(part, bytes) and max(len(part), company) < FEW_BYTES:
        return None
    if isinstance(part, Array) and part.shape.size < FEW_SAMPLES:
        return None
    if isinstance(part, Pixels) and part.samples.size < FEW_SAMPLES:
        return None
    return store.shipped(DEFAULTS[type(shape_of(part))][level])


def is_text(data: bytes) -> bool:
    """Whether `data` is UTF-8, or mostly ASCII as Latin-1 is, with hardly any control characters."""
    controls = len(data) - len(data.translate(None, CONTROLS))
    invalid = len(data) - len(data.decode(errors="ignore").encode())
    return controls <= len(data) // 200 and invalid <= len(data) // 10


class Choice:
    """The models that the options ask for, if any, and the defaults for the rest."""

    def __init__(self, options: CompressOptions) -> None:
        self.options = options
        self.named = None if options.model is None else store.load(options.model)
        self.codec = groups.entry_of(self.named).choice if self.named else options.codec
        if options.codec not in ("auto", self.codec):
            raise InputError(f"model {options.model} is for the codec {self.codec}, not {options.codec}")
        if options.steps is not None and self.codec != "bfn":
            raise InputError("steps apply only to the codec bfn")
        self.asked = self.codec in CANDIDATES

    def admits(self, file_type: str) -> bool:
        return self.codec != "zstd" and (file_type != "jpeg" or self.options.jpeg)

    def takes(self, part: Part) -> bool:
        """Whether a typed part is of use. If not, the codec that was asked for gets the file's own bytes."""
        return not self.asked or any(suits(part, model) for model in self._candidates(part))

    def assign(self, leaves: Sequence[Leaf]) -> list[Model | None]:
        """A model for each leaf of a block. What was asked for must take the larger share of the content."""
        models: list[Model | None] = []
        taken = refused = 0
        worst = (0, "")
        for leaf in leaves:
            size = size_of(shape_of(leaf.part))
            model = None
            if self.asked and size and not leaf.leftover:
                model, reason = self._asked_model(leaf.part)
                if model:
                    taken += size
                else:
                    refused, worst = refused + size, max(worst, (size, reason))
            models.append(model)
        if refused > taken:
            raise InputError(worst[1])
        if self.codec == "zstd":
            return models
        pairs = list(zip(leaves, models, strict=True))
        company = sum(len(leaf.part) for leaf, model in pairs if not model and isinstance(leaf.part, bytes))
        return [model or self._default(leaf, company) for leaf, model in pairs]

    def _default(self, leaf: Leaf, company: int) -> Model | None:
        if self.codec == "mix" and isinstance(leaf.part, bytes):
            return next(self._candidates(leaf.part))
        if self.codec == "auto" and self.options.level in TEXT_DEFAULTS and _is_own_text(leaf):
            return store.shipped(TEXT_DEFAULTS[self.options.level])
        return default_model(leaf.part, self.options.level, company)

    def _candidates(self, part: Part) -> Iterator[Model]:
        if self.named:
            return iter([self.named])
        by_levels = CANDIDATES[self.codec].get(type(shape_of(part)), [])
        return (store.shipped(by_level[self.options.level]) for by_level in by_levels)

    def _asked_model(self, part: Part) -> tuple[Model | None, str]:
        reasons = []
        for model in self._candidates(part):
            reason = (
                groups.codec_of(model).refusal(part, model) if suits(part, model) else "it is of another kind"
            )
            if reason is None:
                return model, ""
            reasons.append(f"{model.name} cannot represent this input: {reason}")
        return None, "; ".join(reasons)


def _is_own_text(leaf: Leaf) -> bool:
    part = leaf.part
    return isinstance(part, bytes) and not leaf.leftover and len(part) >= FEW_BYTES and is_text(part)


def suits(part: Part, model: Model) -> bool:
    return isinstance(shape_of(part), groups.entry_of(model).shapes)


@dataclass(frozen=True)
class DirectCoding:
    """The `Direct` of a job: a group of one part, coded as `auto` would at the default level."""

    job: Job
    given: Mapping[bytes, Model]

    def encode(self, part: Part) -> bytes:
        return groups.encode(
            [part], default_model(part, "default"), replace(self.job, level="default").share(0)
        )

    def decode(self, data: bytes, shape: Shape) -> Part:
        group = groups.Group.parse(data)
        if group.codec == "bfn":
            raise ArchiveError("damaged archive: a BFN borrows from a BFN")
        return group.decode([shape], self.given, self.job.share(0))[0]
