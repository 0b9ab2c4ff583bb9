"""MOL and SDF files, V2000 and V3000. Headers, property lines and data tags stay in the skeleton."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bfnzip.compressor.formats.chemistry.fields import (
    ALIGNED,
    BARE,
    ELEMENT,
    FIRST_END,
    LEFT,
    NUMBER,
    ORDER,
    SECOND_END,
    SEPARATED,
    SERIAL,
    TEXT,
    Habits,
    X,
    Y,
    Z,
    read_integer,
)
from bfnzip.compressor.formats.chemistry.skeleton import (
    ATOM_COUNT,
    BOND_COUNT,
    MOST_ATOMS,
    PADDED_COUNTS,
    Bond,
    Line,
    Skeleton,
    first_lines,
    join,
    pieces,
)
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

__all__ = ["join", "split"]


class Version(NamedTuple):
    """The patterns have a group for each role."""

    atom: re.Pattern[bytes]
    atom_roles: tuple[int, ...]
    bond: re.Pattern[bytes]
    bond_roles: tuple[int, ...]
    gap: int  # lines between the atoms and the bonds
    habits: Habits


# Four decimals end a number even where the next one touches it.
_FIXED = rb"(\t*+)( {0,99}+(?:-?\d{1,5}\.\d{4}(?=\d{4,5}\.)|%s))" % NUMBER
_THREE_WIDE = rb"(\t*+)(  \d| \d\d|\d{1,3})"
_FREE = rb"(\t*+)( {0,99}+(?<=\s)%s)" % NUMBER
_INTEGER = rb"( {1,99}+\d{1,9}+)"
V2000 = Version(
    re.compile(rb"%s([ \t][A-Za-z*][^\0\s]{0,2}+ ?+)([^\0]*)" % (_FIXED * 3)),
    (TEXT, X, TEXT, Y, TEXT, Z, ELEMENT, TEXT),
    re.compile(rb"%s([^\0]*)" % (_THREE_WIDE * 3)),
    (TEXT, FIRST_END, TEXT, SECOND_END, TEXT, ORDER, TEXT),
    0,
    Habits(ALIGNED, LEFT),
)
V3000 = Version(
    re.compile(rb"(M  V30)%s( +[^\0\s\d][^\0\s]*+)%s(\s[^\0]*|)" % (_INTEGER, _FREE * 3)),
    (TEXT, SERIAL, ELEMENT, TEXT, X, TEXT, Y, TEXT, Z, TEXT),
    re.compile(rb"(M  V30)%s([^\0]*)" % (_INTEGER * 4)),
    (TEXT, SERIAL, ORDER, FIRST_END, SECOND_END, TEXT),
    2,
    Habits(SEPARATED, BARE),
)
_BOUNDARY = re.compile(rb"\$\$\$\$\r?\n")


def split(source: Source) -> Iterator[Piece]:
    if _scan(first_lines(source)).atom_count:
        yield from pieces(source, _scan, _BOUNDARY)


def _scan(lines: list[bytes]) -> Skeleton:
    """A frame is a run of atom lines and the run of bond lines after it, whatever the counts say."""
    lines = _continued(lines)
    skeleton, done, start = Skeleton(marked=True), 0, 0
    while start < len(lines):
        version = V3000 if lines[start].startswith(b"M  V30") else V2000
        atoms: list[Line] = [
            [cell for cell in zip(version.atom_roles, cells, strict=True) if cell[1]]
            for cells in _run(lines, start, version.atom)
        ]
        if not atoms:
            start += 1
            continue
        end = start + len(atoms)
        bonds = list(_bonds(lines, end + version.gap, version, len(atoms)))
        if skeleton.has_room(max(len(atoms), len(bonds))):
            _add_header(skeleton, lines[done:start], len(atoms), len(bonds))
            skeleton.add_atoms(atoms, version.habits._replace(trimming=version is V3000 and _trims(atoms)))
            done = end
            if bonds:
                skeleton.add_text(*lines[end : end + version.gap])
                skeleton.add_bonds(bonds)
                done += version.gap + len(bonds)
        start = max(end, done)
    skeleton.add_text(*lines[done:])
    return skeleton


def _continued(lines: list[bytes]) -> list[bytes]:
    """With each V3000 line that ends in a hyphen joined to the next."""
    joined, waiting = [], []
    for line in lines:
        waiting.append(line)
        if not (line.startswith(b"M  V30") and line.rstrip().endswith(b"-")):
            joined.append(b"".join(waiting))
            waiting.clear()
    return joined + waiting


def _run(lines: list[bytes], start: int, pattern: re.Pattern[bytes]) -> Iterator[tuple[bytes, ...]]:
    for number in range(start, min(start + MOST_ATOMS, len(lines))):
        if not (match := pattern.fullmatch(lines[number])):
            return
        yield match.groups()


def _bonds(lines: list[bytes], start: int, version: Version, atoms: int) -> Iterator[Bond]:
    for serial, cells in enumerate(_run(lines, start, version.bond), 1):
        values, template = {}, b""
        for role, text in zip(version.bond_roles, cells, strict=True):
            if role != TEXT and (role != SERIAL or int(text) == serial):
                values[role], text = read_integer(role, text, version.habits)
            template += text
        if not (0 < values[FIRST_END] <= atoms >= values[SECOND_END] > 0 and values[ORDER] < 256):
            return
        yield values[FIRST_END] - 1, values[SECOND_END] - 1, values[ORDER], template


def _trims(atoms: list[Line]) -> bool:
    """Whether the coordinates' decimals differ in number."""
    return len({len(text.partition(b".")[2]) for line in atoms for role, text in line if role <= Z} - {0}) > 1


def _add_header(skeleton: Skeleton, lines: list[bytes], atoms: int, bonds: int) -> None:
    padded, free = b"%3d%3d" % (atoms, bonds), b"M  V30 COUNTS %d %d" % (atoms, bonds)
    if lines and lines[-1].startswith(padded):
        skeleton.add_text(*lines[:-1])
        skeleton.add_code(PADDED_COUNTS)
        skeleton.add_text(lines[-1].removeprefix(padded))
    elif len(lines) > 1 and lines[-2].startswith(free):
        skeleton.add_text(*lines[:-2])
        skeleton.add_code(b"M  V30 COUNTS %s %s" % (ATOM_COUNT, BOND_COUNT))
        skeleton.add_text(lines[-2].removeprefix(free), lines[-1])
    else:
        skeleton.add_text(*lines)
