"""The skeleton is a file's text, with one control byte for each frame's atom lines, bond lines and counts.

A piece's parts are the templates, the skeleton, the columns and the molecules. docs/molecules.md has more.
"""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bfnzip.codecs.molecules import ATOM, BOND, FRAME, MAX_DECIMALS, Molecules
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.compressor.formats.chemistry import columns
from bfnzip.compressor.formats.chemistry.fields import (
    COLUMN,
    ELEMENT,
    FIRST_END,
    LABEL,
    LARGEST,
    LETTER,
    SERIAL,
    TEXT,
    Cell,
    Field,
    Habits,
    Number,
    Z,
    guess_element,
    parse,
    read_element,
)
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.limits import BLOCK_TARGET
from bfnzip.compressor.source import Source

# ATOM_LINES starts the next frame. The counts are those of the frame to come, and BOND_LINES of the last.
ESCAPE, ATOM_LINES, BOND_LINES, ATOM_COUNT, BOND_COUNT, PADDED_COUNTS = (bytes([code]) for code in range(6))
MOST_TEMPLATES, TEMPLATE_BYTES = 2**16, 2**24
MOST_COLUMNS = 256
EXCESS, MARKS = MOST_COLUMNS, MOST_COLUMNS + 1  # the columns of coordinates' last digits and of templates
MOST_ATOMS = 2**15  # a longer run of atom lines is taken in as several frames, which bounds the memory
Line = Sequence[Cell]
Bond = tuple[int, int, int, bytes]  # the ends from zero, the order, and the line's template

_CONTROL = re.compile(rb"[\0-\5]")
_TOKEN = re.compile(rb"(?s)\0.|[\1-\5]|[^\0-\5]+")


class Skeleton:
    """Takes in a piece of a file from front to back. `marked` puts templates' numbers in the molecules."""

    def __init__(self, marked: bool) -> None:
        self.marked = marked
        self.atom_templates: dict[bytes, int] = {}
        self._bond_templates: dict[bytes, int] = {}
        self._text = bytearray()
        self._columns: dict[int, array] = {}
        self._frames: list[tuple[int, int, int]] = []
        self._atoms, self._bonds = array("q"), array("q")  # rows of five and of four

    @property
    def atom_count(self) -> int:
        return len(self._atoms) // 5

    def has_room(self, lines: int) -> bool:
        return max(len(self.atom_templates), len(self._bond_templates)) + lines <= MOST_TEMPLATES

    def add_text(self, *lines: bytes) -> None:
        self._text += _CONTROL.sub(rb"\0\g<0>", b"".join(lines))

    def add_code(self, code: bytes) -> None:
        self._text += code

    def add_atoms(self, lines: Sequence[Line], habits: Habits) -> None:
        """A new frame. Each line has one cell for each of X, Y and Z, in that order."""
        numbers = [Number.read(text) for line in lines for role, text in line if role <= Z]
        decimals, coordinates = _frame_decimals(numbers), iter(numbers)
        for serial, line in enumerate(lines, 1):
            row, template, column = [0] * 5, b"", 0
            for role, text in line:
                if role <= Z:
                    number = next(coordinates)
                    missing = decimals - number.decimals + number.exponent
                    position, rest = divmod(number.digits * 10 ** max(missing, 0), 10 ** max(-missing, 0))
                    if abs(position) < LARGEST and rest < LARGEST:
                        row[role], text = position, number.template(role, habits, max(-missing, 0))
                        if missing < 0:
                            self._columns.setdefault(EXCESS, array("q")).append(rest)
                elif role == ELEMENT:
                    row[3], text = read_element(text, habits.filling)
                elif role == LABEL:
                    row[3] = row[3] or guess_element(text)
                elif role == LETTER:
                    self._columns.setdefault(column, array("q")).append(ord(text))
                    text, column = Field(LETTER).to_bytes(), column + 1
                elif role != TEXT:
                    number = Number.read(text)
                    if role == SERIAL and number.digits == serial and not number.point:
                        text = number.template(SERIAL, habits)
                    elif abs(number.digits) < LARGEST and column < MOST_COLUMNS:
                        self._columns.setdefault(column, array("q")).append(number.digits)
                        text, column = number.template(COLUMN, habits), column + 1
                template += text
            row[4] = self.atom_templates.setdefault(template, len(self.atom_templates))
            self._atoms.extend(row)
        self._frames.append((len(lines), 0, decimals))
        self._text += ATOM_LINES

    def add_bonds(self, bonds: Sequence[Bond]) -> None:
        """All those of the last frame."""
        for *numbers, template in bonds:
            self._bonds.extend(
                [*numbers, self._bond_templates.setdefault(template, len(self._bond_templates))]
            )
        atoms, _, decimals = self._frames.pop()
        self._frames.append((atoms, len(bonds), decimals))
        self._text += BOND_LINES

    def parts(self) -> list[bytes | Molecules]:
        atom_rows, bond_rows = np.reshape(self._atoms, (-1, 5)), np.reshape(self._bonds, (-1, 4))
        atoms, bonds = np.zeros(len(atom_rows), ATOM), np.zeros(len(bond_rows), BOND)
        atoms["position"], atoms["element"] = atom_rows[:, :3], atom_rows[:, 3]
        bonds["ends"], bonds["order"], bonds["mark"] = bond_rows[:, :2], bond_rows[:, 2], bond_rows[:, 3]
        numbers = {key: columns.pack(values, self._frames[0][0]) for key, values in self._columns.items()}
        if self.marked:
            atoms["mark"] = atom_rows[:, 4]
        elif len(self.atom_templates) > 1:
            numbers[MARKS] = columns.pack(atom_rows[:, 4].tolist(), self._frames[0][0])
        templates = [*self.atom_templates, *self._bond_templates]
        return [
            varints(len(self.atom_templates)) + b"".join(map(sized, templates)),
            bytes(self._text),
            b"".join(varints(key) + packed for key, packed in numbers.items()),
            Molecules(np.array(self._frames, FRAME), atoms, bonds),
        ]


def with_columns(text: bytes, numbers: re.Pattern[bytes]) -> list[Cell]:
    """The cells of `text`, in which the one group of `numbers` finds the columns."""
    return [(COLUMN if odd % 2 else TEXT, cell) for odd, cell in enumerate(numbers.split(text)) if cell]


def _frame_decimals(numbers: Sequence[Number]) -> int:
    """Enough for most of the coordinates, and few enough for them to fit in 60 bits."""
    numbers = [number for number in numbers if number.digits] or numbers
    decimals = sorted(number.decimals - number.exponent for number in numbers)[len(numbers) * 3 // 4]
    if decimals > 12:
        whole = max(len(str(abs(number.digits))) - number.decimals + number.exponent for number in numbers)
        decimals = min(decimals, max(18 - whole, 12), MAX_DECIMALS)
    return max(decimals, 0)


Scan = Callable[[list[bytes]], Skeleton]


def first_lines(source: Source) -> list[bytes]:
    """Enough to tell a file of molecules from text that merely begins like one."""
    return source.peek(2**16).splitlines(True)[:512]


def pieces(source: Source, scan: Scan, boundary: re.Pattern[bytes]) -> Iterator[Piece]:
    """`scan` takes in lines. A record starts where `boundary` ends."""
    while data := source.peek(BLOCK_TARGET):
        if len(data) == BLOCK_TARGET:
            ends = [match.end() for match in boundary.finditer(data, BLOCK_TARGET // 2)]
            data = data[: ends[-1] if ends else data.rfind(b"\n") + 1 or None]
        skeleton = scan(data.splitlines(True))
        if not skeleton.atom_count:
            return
        parts = skeleton.parts()
        del skeleton
        yield Piece(len(data), parts)


class _Lines:
    """Spells the lines of one piece."""

    def __init__(self, templates: bytes, numbers: bytes, size: int) -> None:
        self.out, self._size = bytearray(), size
        fields = Fields(templates)
        self.bond_start = fields.number("a number of templates", 1, MOST_TEMPLATES)
        self._templates: list[tuple[list[tuple[bytes, Field]], bytes]] = []
        while len(fields) and len(self._templates) < 2 * MOST_TEMPLATES:
            self._templates.append(parse(fields.sized()))
        fields, room = Fields(numbers), size
        self.columns: dict[int, Iterator[int]] = {}
        while len(fields):
            key = fields.number("a column", 0, MARKS)
            values = columns.unpack(fields, room)
            self.columns[key], room = iter(values), room - len(values)

    def add(self, mark: int, serial: int, values: Sequence[int], decimals: int = 0) -> None:
        """`values` is an atom's position and element, or a bond's ends and order."""
        fields, end = self._templates[mark]
        out, column = self.out, 0
        for text, field in fields:
            out += text
            if field.role <= Z:
                value = values[field.role]
                if field.excess:
                    value = value * 10**field.excess + self.next_in(EXCESS)
                out += field.number(value, max(decimals + field.excess + field.exponent, 0))
            elif field.role == ELEMENT:
                out += field.symbol(values[3])
            elif field.role in (COLUMN, LETTER):
                value = self.next_in(column)
                out += bytes([value]) if field.role == LETTER else field.number(value, field.decimals)
                column += 1
            else:
                out += field.number(serial if field.role == SERIAL else values[field.role - FIRST_END], 0)
        out += end
        if not len(fields) <= len(out) <= self._size:
            raise ValueError("the lines are longer than their piece")

    def next_in(self, column: int) -> int:
        if (value := next(self.columns[column], None)) is None:
            raise ValueError("a column is too short")
        return value


def join(parts: Sequence[Any], size: int) -> bytes:
    templates, text, numbers, molecules = parts
    if not isinstance(molecules, Molecules) or not all(isinstance(part, bytes) for part in parts[:3]):
        raise TypeError("these are not the parts of a file of molecules")
    if size > BLOCK_TARGET or len(text) > 2 * size or len(templates) > TEMPLATE_BYTES:
        raise ValueError("the parts are too large for one piece")
    lines = _Lines(templates, numbers, size)
    frames, marks_apart = molecules.frames, MARKS in lines.columns
    frame = atom = bond = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == ATOM_LINES:
            count, _, decimals = frames[frame].item()
            atoms = molecules.atoms[atom : atom + count]
            rows = np.c_[atoms["position"], atoms["element"], atoms["mark"]].tolist()
            for serial, row in enumerate(rows, 1):
                lines.add(lines.next_in(MARKS) if marks_apart else row[4], serial, row, decimals)
            frame, atom = frame + 1, atom + count
        elif token == BOND_LINES:
            bonds = molecules.bonds[bond : bond + frames[frame - 1]["bonds"]]
            for serial, row in enumerate(np.c_[bonds["ends"] + 1, bonds["order"], bonds["mark"]].tolist(), 1):
                lines.add(lines.bond_start + row[3], serial, row)
            if not len(bonds):
                raise ValueError("a frame has no bonds to spell")
            bond += len(bonds)
        elif token == PADDED_COUNTS:
            lines.out += b"%3d%3d" % frames[frame].item()[:2]
        elif token in (ATOM_COUNT, BOND_COUNT):
            lines.out += b"%d" % frames[frame]["atoms" if token == ATOM_COUNT else "bonds"]
        else:
            lines.out += token[token.startswith(ESCAPE) :]
    return bytes(lines.out)
