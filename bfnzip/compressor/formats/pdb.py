"""PDB files. Each run of ATOM and HETATM records, such as a chain, is a frame."""

import re
from collections.abc import Iterator

from bfnzip.compressor.formats.chemistry.fields import (
    COLUMN,
    ELEMENT,
    LABEL,
    LETTER,
    RIGHT,
    TEXT,
    Cell,
    Habits,
    X,
    Y,
    Z,
)
from bfnzip.compressor.formats.chemistry.skeleton import (
    MOST_ATOMS,
    Line,
    Skeleton,
    join,
    pieces,
    with_columns,
)
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

__all__ = ["join", "split"]

_COORDINATE = rb"((?=[- \d]{4}\.) *-?\d+\.\d{3})"
_ATOM = re.compile(
    rb"(ATOM  |HETATM)([^\0]{5})([^\0]{5})([^\0]{5})([^\0])([^\0]{4})([^\0]{4})%s([^\0]*)" % (_COORDINATE * 3)
)
_ROLES = (TEXT, COLUMN, LABEL, TEXT, LETTER, COLUMN, TEXT, X, Y, Z)
_INTEGER = re.compile(rb" *-?\d+")
# The first form is an occupancy that a B factor of 100 or more touches.
_COLUMN = re.compile(rb"( {0,20}\d\.\d\d(?=\d{3}\.)|(?: {1,20}|(?<=\d))-?\d{1,9}(?:\.\d{1,9})?+(?![^-\s]))")
_SYMBOL = slice(22, 24)  # of what follows the coordinates
_COMPANIONS = (b"ANISOU", b"SIGATM", b"SIGUIJ")  # records that say more about the atom before them
_BOUNDARY = re.compile(rb"\n(?=MODEL )")
LONGEST_HEADER = 2**22


def split(source: Source) -> Iterator[Piece]:
    if re.search(rb"[\r\n](ATOM  |HETATM)", source.peek(LONGEST_HEADER)):
        yield from pieces(source, _scan, _BOUNDARY)


def _scan(lines: list[bytes]) -> Skeleton:
    skeleton, done, end = Skeleton(marked=True), 0, 0
    while end < len(lines):
        start = end
        atoms: list[Line] = []
        while end < len(lines) and len(atoms) < MOST_ATOMS and (match := _ATOM.fullmatch(lines[end])):
            cells, end = _cells(match), end + 1
            for companion in _COMPANIONS:
                if end < len(lines) and lines[end].startswith(companion) and b"\0" not in lines[end]:
                    cells, end = cells + with_columns(lines[end], _COLUMN), end + 1
            atoms.append(cells)
        if atoms and skeleton.has_room(len(atoms)):
            skeleton.add_text(*lines[done:start])
            skeleton.add_atoms(atoms, Habits(filling=RIGHT))
            done = end
        end = max(end, start + 1)
    skeleton.add_text(*lines[done:])
    return skeleton


def _cells(match: re.Match[bytes]) -> list[Cell]:
    *texts, rest = match.groups()
    cells = [
        (TEXT if role == COLUMN and not _INTEGER.fullmatch(text) else role, text)
        for role, text in zip(_ROLES, texts, strict=True)
    ]
    if rest[_SYMBOL].strip().isalpha():
        cells += [*with_columns(rest[: _SYMBOL.start], _COLUMN), (ELEMENT, rest[_SYMBOL])]
        rest = rest[_SYMBOL.stop :]
    return cells + with_columns(rest, _COLUMN)
