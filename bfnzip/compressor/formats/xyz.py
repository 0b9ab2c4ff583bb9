"""XYZ files: a count, a comment, and a line for each atom. Extended XYZ and QM9's layout add columns."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from bfnzip.compressor.formats.chemistry.fields import (
    BARE,
    ELEMENT,
    NUMBER,
    RIGHT,
    SEPARATED,
    SIGN_SPACE,
    TEXT,
    Habits,
    X,
    Y,
    Z,
)
from bfnzip.compressor.formats.chemistry.skeleton import (
    ATOM_COUNT,
    MOST_ATOMS,
    Line,
    Skeleton,
    first_lines,
    join,
    pieces,
    with_columns,
)
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

__all__ = ["join", "split"]

# Columns may touch where a minus sign parts them.
_COORDINATE = rb"((?:[ \t]*[\t,;])?+)((?: {1,200}+|(?<=[\t,; ])|(?=-))%s)" % NUMBER
_ATOM = re.compile(
    rb"([ \t]*+(?:[A-Za-z][A-Za-z0-9_'*+]{0,7}+|\d{1,3}+)(?: (?= |-|\d))?+)%s(?![^-\s,;])([^\0]*)"
    % (_COORDINATE * 3)
)
_COLUMN = re.compile(rb"((?: {1,200}+|(?<![^\t,;])|(?=-))%s(?![^-\s,;]))" % NUMBER)
_COUNT = re.compile(rb"((?:\xef\xbb\xbf)?[ \t]*+)(\d{1,9})(\s*)")
_BOUNDARY = re.compile(rb"\n(?=[ \t]*+\d++[ \t\r]*+\n)")
SAMPLE = 24  # lines that the writer's habits are told from
_TRIALS = [
    Habits(),
    *(Habits(spaces, BARE, trimming) for trimming in (False, True) for spaces in (SEPARATED, SIGN_SPACE)),
]


def split(source: Source) -> Iterator[Piece]:
    lines = first_lines(source)
    if 8 * sum(len(atoms) for _, atoms in _frames(lines)) > len(lines):
        yield from pieces(source, _scan, _BOUNDARY)


def _scan(lines: list[bytes]) -> Skeleton:
    skeleton, habits, done = Skeleton(marked=False), None, 0
    for first, atoms in _frames(lines):
        if _is_crystal(atoms) or not skeleton.has_room(len(atoms)):
            continue
        count = _COUNT.fullmatch(lines[first - 2]) if first - 2 >= done else None
        if count and count[2] == b"%d" % len(atoms):
            skeleton.add_text(*lines[done : first - 2], count[1])
            skeleton.add_code(ATOM_COUNT)
            skeleton.add_text(count[3], lines[first - 1])
        else:
            skeleton.add_text(*lines[done:first])
        habits = habits or _habits(atoms, lines[first + len(atoms) : first + len(atoms) + 2 * SAMPLE])
        skeleton.add_atoms(atoms, habits)
        done = first + len(atoms)
    skeleton.add_text(*lines[done:])
    return skeleton


def _frames(lines: Sequence[bytes]) -> Iterator[tuple[int, list[Line]]]:
    """Each run of atom lines and where it starts, whatever its count says."""
    start, end = 0, -1
    while start < len(lines):
        # A comment may look like an atom, but it follows a count.
        counted = start + 2 < len(lines) and _COUNT.fullmatch(lines[start]) and _ATOM.match(lines[start + 2])
        first = start + 2 if counted else start
        atoms = _atoms(lines, first)
        if atoms and _are_atoms(atoms, bool(counted) or start == end):
            yield first, atoms
            end = first + len(atoms)
        start = first + max(len(atoms), 1)


def _are_atoms(atoms: Sequence[Line], vouched: bool) -> bool:
    """Lines that start with a number are just a table, unless they follow a count and look like atoms."""
    label = atoms[0][0][1].strip()
    if not label.isdigit():
        return True
    elements = {line[0][1].strip() for line in atoms}
    return vouched and len(elements) < 16 and any(role == X and b"." in text for role, text in atoms[-1])


def _is_crystal(atoms: Sequence[Line]) -> bool:
    """An ideal lattice repeats a few coordinates, which is cheaper as text."""
    return 4 * len({text for line in atoms for role, text in line if role <= Z}) < 3 * len(atoms) - 24


def _atoms(lines: Sequence[bytes], start: int) -> list[Line]:
    atoms: list[Line] = []
    for number in range(start, min(start + MOST_ATOMS, len(lines))):
        if not (match := _ATOM.fullmatch(lines[number])):
            break
        element, before_x, x, before_y, y, before_z, z, rest = match.groups()
        cells = [
            (ELEMENT, element),
            (TEXT, before_x),
            (X, x),
            (TEXT, before_y),
            (Y, y),
            (TEXT, before_z),
            (Z, z),
        ]
        atoms.append([cell for cell in cells if cell[1]] + with_columns(rest, _COLUMN))
    return atoms


def _habits(atoms: list[Line], following: Sequence[bytes]) -> Habits:
    """Those that need the fewest templates."""
    sample = atoms[:: len(atoms) // SAMPLE + 1] + [atom for line in following for atom in _atoms([line], 0)]
    plus = any(text.lstrip().startswith(b"+") for role, text in chain(*sample) if role <= Z)

    @functools.cache
    def templates(habits: Habits) -> int:
        skeleton = Skeleton(marked=False)
        skeleton.add_atoms(sample[: 2 * SAMPLE], habits._replace(plus=plus))
        return len(skeleton.atom_templates)

    best = next((habits for habits in _TRIALS if templates(habits) == 1), None) or min(_TRIALS, key=templates)
    if any(len(line[0][1].strip()) > 1 for line in sample):
        best = min((best._replace(filling=filling) for filling in (best.filling, BARE, RIGHT)), key=templates)
    return best._replace(plus=plus)
