"""A user's own data: its files, how much of it is used, and the share that is held out."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from bfnzip.codecs.arrays import Array
from bfnzip.codecs.molecules import Molecules
from bfnzip.codecs.parts import Part, shape_of, size_of
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError

MIB = 2**20
# By codec: the most bytes that are read, which bounds memory, and the most that are held out and coded.
MOST_READ = {"mix": 16 * MIB, "molecule": 32 * MIB, "tensor": 256 * MIB}
MOST_HELD_OUT = {"bfn": MIB // 32, "sequence": MIB // 8, "image": 4 * MIB, "tensor": 8 * MIB}
USUALLY_READ, USUALLY_HELD_OUT = 128 * MIB, MIB


def files_in(path: Path, but: Collection[Path]) -> Iterator[IO[bytes]]:
    """A file, or those below a folder that are not hidden, shuffled the same way every time."""
    paths, unwanted = [] if path.is_dir() else [path], {other.resolve() for other in but}
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found = (Path(folder, name) for name in names if not name.startswith("."))
        paths += [file for file in found if file.is_file() and file.resolve() not in unwanted]
    for file in sorted(paths, key=lambda file: hashlib.sha256(bytes(file.relative_to(path))).digest()):
        with file.open("rb") as opened:
            yield opened


def size_of_all(parts: Iterable[Part]) -> int:
    return sum(size_of(shape_of(part)) for part in parts)


def first_parts(parts: Iterable[Part], codec: str) -> list[Part]:
    kept, room = [], MOST_READ.get(codec, USUALLY_READ)
    for part in parts:
        kept.append(part)
        if (room := room - size_of_all([part])) <= 0:
            break
    return kept


def hold_out(parts: Sequence[Part], share: float, codec: str) -> tuple[list[Part], list[Part]]:
    """The parts to train on, and about `share` of the bytes, from the end, to validate on."""
    kept, held = list(parts), list[Part]()
    wanted = min(share * size_of_all(parts), MOST_HELD_OUT.get(codec, USUALLY_HELD_OUT))
    while kept and wanted > 0:
        size = size_of_all([part := kept.pop()])
        if (size > 2 * wanted or not kept) and (halves := _cut(part, 1 - wanted / size)):
            # The start of a part would flatter the result on its end, so it is used only for want of others.
            kept += halves[:1] if size > size_of_all(kept) else []
            held.append(halves[1])
            break
        held.append(part)
        wanted -= size
    if not kept:
        raise InputError("there is too little data to hold any out")
    return kept, held


def _cut(part: Part, share: float) -> list[Part]:
    """The first `share` of a part and the rest, or nothing if it has only one item."""

    def place(count: int) -> int:
        return min(max(round(count * share), 1), count - 1)

    def halves(values: np.ndarray) -> list[np.ndarray]:
        # The first axis that is long enough to be cut near the right place.
        axis = max(range(values.ndim), key=lambda axis: min(values.shape[axis], 8))
        return np.split(values, [at], axis) if (at := place(values.shape[axis])) else []

    match part:
        case Pixels():
            return [replace(part, samples=half) for half in halves(part.samples)]
        case Array():
            return [replace(part, values=half) for half in halves(part.values)]
        case Molecules() if frames := place(len(part.frames)):
            return list(part.cut([frames, len(part.frames) - frames]))
        case bytes() if at := place(len(part)):
            return [part[:at], part[at:]]
    return []
