"""What an archive holds: which codec and model coded how many bytes into how many."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bfnzip.codecs.bfn.plan import UNITS, plans
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import size_of
from bfnzip.compressor import stream
from bfnzip.compressor.blocks import Block
from bfnzip.compressor.options import DecompressOptions


@dataclass
class BitsBack:
    """Items are characters, images, tiles or molecules. `net_bytes` is what the coded ones added.

    It is not a file size. `coded_units` counts what they hold, in the `unit` that rates are quoted for.
    """

    steps: int
    unit: str
    items: int = 0
    coded_items: int = 0
    coded_units: int = 0
    net_bytes: int = 0

    @property
    def share(self) -> float:
        return self.coded_items / max(self.items, 1)

    @property
    def net_rate(self) -> float:
        """In bits a unit."""
        return 8 * self.net_bytes / max(self.coded_units, 1)


@dataclass
class Coding:
    codec: str
    model: str | None  # the name, if the model is at hand
    model_id: str | None
    input_bytes: int = 0  # of the parts, once unpacked
    output_bytes: int = 0
    bits_back: BitsBack | None = None


@dataclass
class Info:
    original_bytes: int = 0
    archive_bytes: int = 0
    model_bytes: int = 0  # of the models that the archive carries
    blocks: int = 0
    formats: list[str] = field(default_factory=list)
    codings: list[Coding] = field(default_factory=list)

    def add(self, block: Block, given: Mapping[bytes, Model]) -> None:
        self.original_bytes += block.size
        self.blocks += 1
        self.formats += [name for name in block.formats if name not in self.formats]
        for group, shapes in zip(block.groups, block.members, strict=True):
            key = (group.codec, group.model_id.hex() or None)
            coding = next((c for c in self.codings if (c.codec, c.model_id) == key), None)
            model = group.find_model(given)
            if coding is None:
                self.codings.append(coding := Coding(group.codec, model.name if model else None, key[1]))
            coding.input_bytes += sum(map(size_of, shapes))
            coding.output_bytes += len(group.data)
            for plan in plans(group.data) if group.codec == "bfn" else ():
                coding.bits_back = totals = coding.bits_back or BitsBack(plan.steps, _unit(model))
                totals.items += plan.head + plan.coded + plan.tail
                totals.coded_items += plan.coded
                totals.coded_units += plan.units
                totals.net_bytes += plan.net_bytes


def _unit(model: Model | None) -> str:
    return UNITS.get(str(model and model.config.get("family")), "unit")


def inspect(read: Callable[[int], bytes]) -> Info:
    """Reads an archive through, checking its CRCs but decoding nothing."""
    info = Info()
    for frame, block, given in stream.parse(read, DecompressOptions()):
        info.archive_bytes += frame.stored_size
        if block:
            info.add(block, given)
        else:
            info.model_bytes += len(frame.payload)
    return info
