"""JPEG files, recoded by Lepton. It is an optional extra, so this is used only on request."""

import importlib
import math
import re
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source
from bfnzip.errors import BfnzipError

END_OF_IMAGE = b"\xff\xd9"
# Neither a stuffed 0xFF, a fill byte, nor a marker that has no length.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
LONGEST_SIDE = 2**14


def lepton() -> ModuleType:
    try:
        return importlib.import_module("lepton_jpeg_python")
    except ImportError as error:
        raise BfnzipError("recoded JPEG files need an extra: pip install 'bfnzip[jpeg]'") from error


def split(source: Source) -> Iterator[Piece]:
    """Some cameras write several images end to end, so what follows the first is looked at afresh."""
    reach = 2**16
    while (size := _image_size(data := source.peek(reach))) is None and len(data) == reach:
        reach *= 4
    data = data[:size]
    if len(recoded := _call("compress_bytes", data, len(data))) < len(data):
        yield Piece(len(data), [recoded])


def join(parts: Sequence[Any], size: int) -> bytes:
    (recoded,) = parts
    return _call("decompress_bytes", recoded, size)


def _image_size(data: bytes) -> int | None:
    end = 2
    while (marker := MARKER.search(data, end)) and marker[0] != END_OF_IMAGE:
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return marker.end() if marker else None


def _call(function: str, data: bytes, size: int) -> bytes:
    # Lepton's memory follows the sides that a header claims, so a small file may not claim long ones.
    side = min(32 * math.isqrt(size), LONGEST_SIDE)
    settings = {"max_jpeg_width": side, "max_jpeg_height": side, "max_jpeg_file_size": size + 1024}
    try:
        return bytes(getattr(lepton(), function)(data, settings))
    except RuntimeError as error:
        raise ValueError("Lepton cannot read it") from error
