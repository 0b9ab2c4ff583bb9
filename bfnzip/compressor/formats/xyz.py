"""XYZ files: a count, a comment, and a line for each atom. Extended XYZ and QM9's layout add columns."""

import re
from collections.abc import Iterator, Sequence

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
SAMPLE = 64  # lines that the writer's habits are told from


def split(source: Source) -> Iterator[Piece]:
    lines = first_lines(source)
    if 8 * _scan(lines).atom_count > len(lines):
        yield from pieces(source, _scan, _BOUNDARY)


def _scan(lines: list[bytes]) -> Skeleton:
    """A frame is a run of atom lines, whatever its count says."""
    skeleton, habits, done, start = Skeleton(marked=False), None, 0, 0
    while start < len(lines):
        count = _COUNT.fullmatch(lines[start])
        first = start + 2 if count else start
        if count and not (first < len(lines) and _ATOM.match(lines[first])):
            start += 1
            continue
        atoms = _atoms(lines, first)
        counted = count is not None and count[2] == b"%d" % len(atoms)
        # Without a count to vouch for them, lines that start with a number are just a table.
        if atoms and (counted or not atoms[0][0][1].strip().isdigit()) and skeleton.has_room(len(atoms)):
            skeleton.add_text(*lines[done:start])
            if count and counted:
                skeleton.add_text(count[1])
                skeleton.add_code(ATOM_COUNT)
                skeleton.add_text(count[3], lines[start + 1])
            else:
                skeleton.add_text(*lines[start:first])
            habits = habits or _habits(lines[first : first + 2 * SAMPLE])
            skeleton.add_atoms(atoms, habits)
            done = first + len(atoms)
        start = first + max(len(atoms), 1)
    skeleton.add_text(*lines[done:])
    return skeleton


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


def _habits(lines: Sequence[bytes]) -> Habits:
    """Those that need the fewest templates."""
    sample = [atom for line in lines for atom in _atoms([line], 0)][:SAMPLE]

    def templates(habits: Habits) -> int:
        skeleton = Skeleton(marked=False)
        skeleton.add_atoms(sample, habits)
        return len(skeleton.atom_templates)

    trials = [Habits(), Habits(SEPARATED, BARE), Habits(SIGN_SPACE, BARE)]
    best = min(trials + [habits._replace(trimming=True) for habits in trials[1:]], key=templates)
    return min((best._replace(filling=filling) for filling in (best.filling, BARE, RIGHT)), key=templates)
