"""A user's files as the parts that a model would code, and what those parts cost under a model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part, shape_of, size_of
from bfnzip.compressor import groups, stream
from bfnzip.compressor.choice import Choice, DirectCoding, suits
from bfnzip.compressor.cutter import leaves
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source
from bfnzip.errors import InputError


def parts_in(files: Iterable[IO[bytes]], name: str) -> Iterator[Part]:
    """Those of the kinds that the model `name` is for. Headers and the like are left out."""
    choice = Choice(CompressOptions(model=name))
    assert choice.named is not None
    for file in files:
        for cut in stream.cuts(Source(file.read), choice):
            found = (leaf.part for leaf in leaves(cut.tree) if not leaf.leftover)
            yield from (part for part in found if size_of(shape_of(part)) and suits(part, choice.named))


def representable(parts: Iterable[Part], model: Model) -> Iterator[Part]:
    """Raises if there is none."""
    reason, found = None, False
    for part in parts:
        if (refusal := groups.codec_of(model).refusal(part, model)) is None:
            found = True
            yield part
        reason = reason or refusal
    if not found:
        raise InputError(f"{model.name} can represent none of the data: {reason or 'it is of another kind'}")


def coded_size(parts: Sequence[Part], models: Sequence[Model | None], job: Job) -> int | None:
    """Of each part alone under its model. None if a model cannot represent its part."""
    pairs, job = list(zip(parts, models, strict=True)), replace(job, direct=DirectCoding(job, {}))
    if any(model and groups.codec_of(model).refusal(part, model) for part, model in pairs):
        return None
    return sum(len(groups.encode([part], model, job.share(1 / len(parts)))) for part, model in pairs)
