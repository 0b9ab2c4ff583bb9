"""How elements and numbers are spelled. A template is a line with a field in the place of each of them."""

import functools
import re
import struct
from typing import NamedTuple

from bfnzip.codecs.molecules import SYMBOLS

# The roles of the cells that a line is cut into. A LETTER is kept in a column. A LABEL hints at the element,
# and stays in the template as TEXT does.
X, Y, Z, COLUMN, SERIAL, FIRST_END, SECOND_END, ORDER, ELEMENT, LETTER, LABEL, TEXT = range(12)
Cell = tuple[int, bytes]

NUMBER = rb"[-+]?+(?:\d{1,18}+(?:\.\d{0,24}+)?+|\.\d{1,24}+)(?:(?:[eEdD]|\*\^)[-+]?+0?\d\d?+)?+"
LARGEST = 2**60  # a number beyond this stays text, so that differences cannot overflow
SIGNS = (b"", b"+", b" ", b"-")  # what stands before a number that is not negative
SPELLINGS = (
    [symbol.encode() for symbol in SYMBOLS],
    [symbol.upper().encode() for symbol in SYMBOLS],
    [symbol.lower().encode() for symbol in SYMBOLS],
    [b"%d" % number for number in range(len(SYMBOLS))],
)
BARE, LEFT, RIGHT = range(3)  # how a one-letter symbol is filled up to two
ALIGNED, SEPARATED, SIGN_SPACE = range(3)  # what the spaces before a number are there for

_PARTS = re.compile(rb"( {0,200})([-+]?)(\d*)(\.?)(\d*)(\D*?([-+]?\d+))?")
_FIELD = struct.Struct("<xBBBBBbB")
_ELEMENTS = {text: number for spelling in SPELLINGS for number, text in enumerate(spelling)}


class Habits(NamedTuple):
    """Ways of the program that wrote a file. A wrong guess only makes for more templates."""

    spaces: int = ALIGNED
    filling: int = LEFT
    trimming: bool = False  # zeros at the end of a coordinate are dropped
    plus: bool = False  # a coordinate always has a sign


class Field(NamedTuple):
    role: int
    width: int = 0  # for an element, its filling
    style: int = 0  # an index into SIGNS, plus 4 for a decimal point; for an element, one into SPELLINGS
    whole: int = 0  # the fewest digits before the point
    decimals: int = 0  # the fewest digits after it
    exponent: int = 0  # the template's text goes on to spell it
    excess: int = 0  # digits of a coordinate past its frame's decimals, which are kept in a column

    def to_bytes(self) -> bytes:
        return _FIELD.pack(*self)

    def number(self, value: int, scale: int) -> bytes:
        """The text of value / 10^scale."""
        digits = b"%0*d" % (scale + 1, abs(value))
        point = len(digits) - scale
        text = (b"-" if value < 0 else SIGNS[self.style & 3]) + digits[:point].lstrip(b"0").zfill(self.whole)
        if self.style & 4:
            text += b"." + digits[point:].rstrip(b"0").ljust(self.decimals, b"0")
        return text.rjust(self.width)

    def symbol(self, element: int) -> bytes:
        text = SPELLINGS[self.style][element]
        return text if self.width == BARE else text.ljust(2) if self.width == LEFT else text.rjust(2)


class Number(NamedTuple):
    """A cell's text, taken apart. The value is `digits` / 10^(decimals - exponent)."""

    digits: int
    decimals: int
    exponent: int
    length: int  # up to the exponent
    spaces: bytes
    sign: bytes
    whole: int
    point: bool
    suffix: bytes

    @classmethod
    def read(cls, text: bytes) -> "Number":
        """`text` is up to 200 spaces and a NUMBER."""
        if not (match := _PARTS.fullmatch(text)):
            raise ValueError("not a number")
        spaces, sign, whole, point, fraction, suffix, exponent = match.groups(b"")
        return cls(
            int(sign + whole + fraction),
            len(fraction),
            int(exponent) if exponent else 0,
            len(text) - len(suffix),
            spaces,
            sign,
            len(whole) if whole[:1] in b"0" else 1,
            bool(point),
            suffix,
        )

    def template(self, role: int, habits: Habits, excess: int = 0) -> bytes:
        spaces, width, sign = self.spaces, 0, SIGNS.index(self.sign)
        if self.digits < 0:
            sign = SIGNS.index(b"+" if habits.plus and role <= Z else b"")
        if habits.spaces == ALIGNED:
            spaces, width = b"", self.length
        elif habits.spaces == SIGN_SPACE and not sign and (self.sign or spaces):
            spaces, sign = spaces if self.sign else spaces[1:], SIGNS.index(b" ")
        trimmed = habits.trimming and role <= Z and self.decimals and self.digits % 10
        field = role, width, sign + 4 * self.point, self.whole, 1 if trimmed else self.decimals
        return spaces + _FIELD.pack(*field, self.exponent, excess) + self.suffix


@functools.lru_cache(2**12)
def read_element(text: bytes, filling: int) -> tuple[int, bytes]:
    """The element that a symbol or label names, and the cell's template. `text` may have spaces around it."""
    name = text.strip()
    if name not in _ELEMENTS:
        return guess_element(name), text
    element = _ELEMENTS[name]
    style = next(style for style, spelling in enumerate(SPELLINGS) if spelling[element] == name)
    if Field(ELEMENT, filling, style).symbol(element) not in text:
        filling = BARE
    field = Field(ELEMENT, filling, style)
    return element, text.replace(field.symbol(element), field.to_bytes())


@functools.lru_cache(2**12)
def guess_element(label: bytes) -> int:
    """For names such as `Cl2`, `OW` and `1HB`, where a capital second letter is seldom part of the symbol."""
    letters = label.strip().lstrip(b"0123456789")[:2]
    if letters[:1].upper() in b"HCNO" and not letters[1:].islower():
        letters = letters[:1]
    return _ELEMENTS.get(letters) or _ELEMENTS.get(letters[:1], 0)


@functools.lru_cache(2**12)
def read_integer(role: int, text: bytes, habits: Habits) -> tuple[int, bytes]:
    number = Number.read(text)
    return number.digits, number.template(role, habits)


def parse(template: bytes) -> tuple[list[tuple[bytes, Field]], bytes]:
    """Each field with the text before it, and the text after the last."""
    *pieces, end = re.split(rb"(?s)(\0.{%d})" % (_FIELD.size - 1), template)
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return [(text, Field._make(_FIELD.unpack(field))) for text, field in pairs], end
