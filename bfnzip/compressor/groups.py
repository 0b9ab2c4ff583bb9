"""A group is some parts coded together: the codec's number, the model's id, and the codec's output."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from bfnzip.codecs import floor
from bfnzip.codecs.arrays import ArrayShape
from bfnzip.codecs.job import Codec, Job
from bfnzip.codecs.model import ID_BYTES, Model
from bfnzip.codecs.molecules import MoleculeShape
from bfnzip.codecs.parts import Part, Shape, size_of
from bfnzip.codecs.pixels import PixelShape
from bfnzip.codecs.wire import Fields, varints
from bfnzip.compressor import store
from bfnzip.errors import ArchiveError, ModelError


class CodecEntry(NamedTuple):
    number: int  # what archives hold
    choice: str  # what `--codec` calls it
    module: str  # below bfnzip.codecs, imported on first use
    shapes: tuple[type, ...]  # the kinds of part that it can take
    check: Callable[[], None] = lambda: None  # raises if a package that it needs is missing
    completed: Callable[[Model], Model] = lambda model: model  # a model as the codec takes it
    rival: str | None = None  # a shipped model that it must not lose to at level best


STORED, ZSTD = 0, 1
# By the name that model files give.
CODECS = {
    "bfn": CodecEntry(2, "bfn", "bfn.codec", (int, PixelShape, MoleculeShape)),
    "mix": CodecEntry(3, "mix", "mixing.codec", (int,)),
    "lm": CodecEntry(4, "lm", "lm.codec", (int,), store.check_lm_extra, store.with_pretrained, "mix"),
    "image": CodecEntry(5, "flow", "flows.image.codec", (PixelShape,)),
    "sequence": CodecEntry(6, "flow", "flows.sequence.codec", (int,)),
    "molecule": CodecEntry(7, "flow", "flows.molecule.codec", (MoleculeShape,)),
    "tensor": CodecEntry(8, "flow", "flows.tensor.codec", (ArrayShape,)),
}


def entry_of(model: Model) -> CodecEntry:
    if model.codec not in CODECS:
        raise ModelError(f"model {model.name} needs the codec {model.codec}, which this bfnzip does not have")
    return CODECS[model.codec]


def codec_of(model: Model) -> Codec:
    entry = entry_of(model)
    entry.check()
    return cast(Codec, importlib.import_module(f"bfnzip.codecs.{entry.module}"))


def encode(parts: Sequence[Part], model: Model | None, job: Job) -> bytes:
    """The parts coded with `model`, or without one as the smaller of zstd and stored."""
    if model:
        entry = entry_of(model)
        group = varints(entry.number) + model.id + codec_of(model).encode(parts, entry.completed(model), job)
        if entry.rival and job.level == "best":
            return min(encode(parts, store.shipped(entry.rival), job.share(0)), group, key=len)
        return group
    data = floor.store(parts)
    packed = floor.zstd(data, job.level)
    job.advance(1)
    return varints(ZSTD) + packed if len(packed) < len(data) else varints(STORED) + data


class Group(NamedTuple):
    codec: str
    model_id: bytes
    data: bytes

    @classmethod
    def parse(cls, stored: bytes) -> "Group":
        fields = Fields(stored)
        number = fields.number("a codec's number", 0, 127)
        if number in (STORED, ZSTD):
            return cls("zstd" if number == ZSTD else "stored", b"", fields.rest())
        for name, entry in CODECS.items():
            if entry.number == number:
                return cls(name, fields.take(ID_BYTES), fields.rest())
        raise ArchiveError(f"the archive uses codec number {number}, which needs a newer bfnzip")

    def find_model(self, given: Mapping[bytes, Model]) -> Model | None:
        return given.get(self.model_id) or store.shipped_by_id(self.codec, self.model_id)

    def decode(self, shapes: Sequence[Shape], given: Mapping[bytes, Model], job: Job) -> Sequence[Part]:
        if self.codec not in CODECS:
            job.advance(1)
            data = floor.unzstd(self.data, sum(map(size_of, shapes))) if self.codec == "zstd" else self.data
            return floor.unstore(data, shapes)
        if (model := self.find_model(given)) is None:
            raise ModelError(
                f"the archive needs {self.codec} model {self.model_id.hex()}; give its file as the model"
            )
        if model.codec != self.codec or not all(
            isinstance(shape, CODECS[self.codec].shapes) for shape in shapes
        ):
            raise ArchiveError(f"damaged archive: a part does not suit the codec {self.codec}")
        return codec_of(model).decode(self.data, shapes, entry_of(model).completed(model), job)
