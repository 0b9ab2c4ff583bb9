"""Uncompressed numbers, which array and sound files hold as records of one or more fields."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.arrays import BFLOAT16, MOST_AXES, Array, Kind, kind_of
from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, varints
from bfnzip.compressor.formats.piece import Piece, whole_records
from bfnzip.compressor.limits import BLOCK_TARGET
from bfnzip.compressor.source import Source

MOST_FIELDS = 1024


class Field(NamedTuple):
    kind: Kind | None  # None for text and other bytes
    width: int  # the bytes that a number has in the file, which may be fewer than its kind's
    sides: tuple[int, ...] = ()
    big_endian: bool = False

    @property
    def size(self) -> int:
        return self.width * math.prod(self.sides)


def fields_of(dtype: np.dtype, sides: tuple[int, ...] = ()) -> list[Field]:
    """Fields that cover every byte of a numpy element, whatever its type."""
    size, big_endian = dtype.itemsize, dtype.str[0] == ">"
    if dtype.subdtype:
        return fields_of(dtype.subdtype[0], sides + dtype.subdtype[1])
    if dtype.fields and not sides:
        found, end = [], 0
        for member, offset, *_ in sorted(dtype.fields.values(), key=lambda field: field[1]):
            if offset >= end:
                found += [Field(None, offset - end), *fields_of(member)]
                end = offset + member.itemsize
        return [field for field in [*found, Field(None, size - end)] if field.size]
    if dtype == np.dtype("V2"):  # which is how numpy saves the bfloat16 of other libraries
        return [Field(BFLOAT16, size, sides)]
    if dtype.kind not in "biufcmMU":
        return [Field(None, size, sides)]
    code = {"b": "u", "c": "f", "m": "i", "M": "i", "U": "u"}.get(dtype.kind, dtype.kind)
    width = {"c": size // 2, "U": 4}.get(dtype.kind, size)
    if width > 8:  # long doubles differ between machines, so they are taken as words
        code, width = "u", 4
    return [Field(kind_of(np.dtype(f"{code}{width}")), width, (*sides, size // width), big_endian)]


def split(source: Source, header: int, sides: Sequence[int], fields: Sequence[Field]) -> Iterator[Piece]:
    """The pieces of `header` bytes and then an array of records. A piece has as many whole axes as fit."""
    record = sum(field.size for field in fields)
    total, inner = record * math.prod(sides), tuple(sides[1:])
    while inner and total > BLOCK_TARGET and record * math.prod(inner) > BLOCK_TARGET // 2:
        inner = inner[1:]
    if min(sides, default=0) < 0 or record > BLOCK_TARGET or len(fields) > MOST_FIELDS:
        raise ValueError("not an array of records")
    slab = max(record * math.prod(inner), 1)
    yield from whole_records(
        source,
        header,
        total,
        slab,
        BLOCK_TARGET,
        lambda data: _to_parts(data, (len(data) // slab, *inner), fields),
    )


def join(parts: Sequence[Any], size: int) -> bytes:
    if len(parts) == 1:
        return parts[0]
    lead, description, *columns = parts
    if not description:
        (column,) = columns
        return lead + _from_part(column, 0, False).data
    layout = Fields(description)
    count = layout.number("a number of records", 1, size)
    ways = [divmod(layout.number("a number's width", 0, 17), 2) for _ in columns]
    rows = [_from_part(column, *way).reshape(count, -1) for column, way in zip(columns, ways, strict=True)]
    return lead + np.hstack(rows).tobytes()


def _to_parts(data: bytes, sides: tuple[int, ...], fields: Sequence[Field]) -> list[Part]:
    """A description, which is empty for the plainest case, and then a part for each field."""
    rows, start = np.frombuffer(data, np.uint8).reshape(math.prod(sides), -1), 0
    parts: list[Part] = []
    ways = []
    for field in fields:
        column, start = rows[:, start : start + field.size], start + field.size
        parts.append(_to_part(column, sides, field))
        cut = field.kind.dtype.itemsize - field.width if field.kind else 0
        ways.append(2 * cut + field.big_endian)
    return [b"" if ways == [0] else varints(len(rows), *ways), *parts]


def _to_part(column: np.ndarray, sides: tuple[int, ...], field: Field) -> Part:
    if field.kind is None:
        return column.tobytes()
    dtype, digits = field.kind.dtype, np.ascontiguousarray(column).reshape(-1, field.width)
    if field.big_endian:
        digits = digits[:, ::-1]
    if field.width < dtype.itemsize:  # low zero bytes keep the sign, and the codec finds the step
        digits = np.pad(digits, [(0, 0), (dtype.itemsize - field.width, 0)])
    sides = tuple(side for side in sides + field.sides if side > 1)
    return Array(
        np.ascontiguousarray(digits).view(dtype).reshape(-1, *sides[1:][1 - MOST_AXES :]), field.kind
    )


def _from_part(part: Part, cut: int, big_endian: int) -> np.ndarray:
    """Its bytes in the file."""
    if isinstance(part, bytes):
        return np.frombuffer(part, np.uint8)
    if not isinstance(part, Array):
        raise ValueError("the numbers are missing")
    digits = part.values.reshape(-1, 1).view(np.uint8)[:, cut:]
    return (digits[:, ::-1] if big_endian else digits).ravel()
