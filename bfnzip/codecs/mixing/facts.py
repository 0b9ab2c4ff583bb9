"""What is known about the bytes so far. A context is a hash of a few of these facts."""

import enum
from typing import Any

import numpy as np

from bfnzip.codecs.kernels import combine, inline


class Fact(enum.IntEnum):
    """Model files name these, in lower case. A prior's keys hash their numbers, so add only at the end."""

    NOTHING = 0
    LAST1 = enum.auto()  # the last byte, and so on
    LAST2 = enum.auto()
    LAST3 = enum.auto()
    LAST4 = enum.auto()
    LAST5 = enum.auto()
    LAST6 = enum.auto()
    LAST8 = enum.auto()
    WORD = enum.auto()  # the letters of the word in progress, without case
    WORD1 = enum.auto()  # the words before it
    WORD2 = enum.auto()
    GAP = enum.auto()  # what followed WORD1, with any run of white space as one space
    EXPECTED = enum.auto()  # the byte that the first match predicts
    MATCH = enum.auto()  # roughly how long that match is
    # The rest are worked out only for a model that uses one of them.
    SKIP1 = enum.auto()  # the two bytes before the last
    SKIP2 = enum.auto()  # the two before the last two
    LAST12 = enum.auto()
    KIND = enum.auto()  # of the last byte: a letter, a capital, a digit, or itself
    SHAPE = enum.auto()  # the last five kinds, with runs as one
    UNNUMBERED = enum.auto()  # the last eight bytes, with any number as one digit
    COLUMN = enum.auto()
    ABOVE = enum.auto()  # the byte at this column of the line before
    TEMPLATE = enum.auto()  # the line so far, without its digits
    INDENT = enum.auto()
    HEAD = enum.auto()  # the line's first word
    HEAD1 = enum.auto()  # that of the line before
    SIBLING = enum.auto()  # that of the last line with this indent
    FIELD = enum.auto()  # how many separators the line has had
    CELL = enum.auto()  # the bytes since the last one
    CELL_ABOVE = enum.auto()  # the byte at this place in this field of the line before
    BRACKET = enum.auto()  # the innermost open bracket, and the word before it
    AFTER1 = enum.auto()  # the two bytes that last followed LAST1
    AFTER2 = enum.auto()  # and LAST2


DEPTH = 32  # of fields, indents and brackets that are told apart
READER = np.dtype(
    [
        ("facts", "i8", len(Fact)),
        *((name, "i8") for name in ("position", "older", "line", "above", "cell_above", "depth")),
        *((name, "i8", DEPTH) for name in ("cells", "heads", "brackets")),
    ]
)

LETTER, CAPITAL, DIGIT, SPACE, NEWLINE = b"aA0 \n"
KINDS = np.arange(256)
KINDS[ord("a") : ord("z") + 1] = LETTER
KINDS[ord("A") : ord("Z") + 1] = CAPITAL
KINDS[ord("0") : ord("9") + 1] = DIGIT
KINDS[128:192], KINDS[192:] = 128, 192
BLANK, SEPARATOR, OPENING, CLOSING = (
    np.isin(np.arange(256), list(members)) for members in (b" \t\r\n", b",\t|;", b"([{<", b")]}>")
)


@inline
def note_words(reader: Any, byte: int, seen: np.ndarray) -> None:
    """Appends `byte` to `seen`, and updates the facts that every model has."""
    facts, kind, previous = reader.facts, KINDS[byte], reader.facts[Fact.LAST1]
    seen[reader.position] = byte
    reader.position += 1
    reader.older = (reader.older << 8 | facts[Fact.LAST8] >> 56 & 255) & 0xFFFFFFFF
    last = facts[Fact.LAST8] = facts[Fact.LAST8] << 8 | byte
    for count in range(1, 7):
        facts[count] = last & ((1 << 8 * count) - 1)
    if kind in (LETTER, CAPITAL) or byte >= 128:
        facts[Fact.WORD] = combine(facts[Fact.WORD], byte | 32 if kind == CAPITAL else byte)
    else:
        if facts[Fact.WORD]:
            facts[Fact.WORD2], facts[Fact.WORD1] = facts[Fact.WORD1], facts[Fact.WORD]
            if not facts[Fact.HEAD]:
                facts[Fact.HEAD] = reader.heads[facts[Fact.INDENT]] = facts[Fact.WORD]
            facts[Fact.WORD] = facts[Fact.GAP] = 0
        if not (BLANK[byte] and BLANK[previous]):
            facts[Fact.GAP] = (facts[Fact.GAP] << 8 | (SPACE if BLANK[byte] else byte)) & 0xFFFFFFFF


@inline
def _note_layout(reader: Any, byte: int, seen: np.ndarray, stride: int) -> None:
    facts, position = reader.facts, reader.position
    line_ends = position - reader.line == stride if stride else byte == NEWLINE
    reader.above += 1
    reader.cell_above += 1
    if line_ends:
        reader.above = reader.cell_above = reader.line
        reader.line = position
        facts[Fact.HEAD1] = facts[Fact.HEAD]
        facts[Fact.TEMPLATE] = facts[Fact.INDENT] = facts[Fact.HEAD] = 0
        facts[Fact.FIELD] = facts[Fact.CELL] = 0
    elif SEPARATOR[byte]:
        field = facts[Fact.FIELD] = min(facts[Fact.FIELD] + 1, DEPTH - 1)
        reader.cell_above, reader.cells[field] = reader.cells[field], position
        facts[Fact.CELL] = 0
    else:
        facts[Fact.CELL] = combine(facts[Fact.CELL], byte)
    column = position - reader.line
    if column and KINDS[byte] != DIGIT:
        facts[Fact.TEMPLATE] = combine(facts[Fact.TEMPLATE], byte)
    if column == facts[Fact.INDENT] + 1 and BLANK[byte]:
        facts[Fact.INDENT] = min(column, DEPTH - 1)
    if column == facts[Fact.INDENT]:
        facts[Fact.SIBLING] = reader.heads[column]
    facts[Fact.COLUMN] = column if stride else min(column, 255)
    facts[Fact.ABOVE], facts[Fact.CELL_ABOVE] = seen[reader.above], seen[reader.cell_above]
    if OPENING[byte]:
        reader.depth = (reader.depth + 1) % DEPTH
        reader.brackets[reader.depth] = combine(facts[Fact.WORD1], byte)
    elif CLOSING[byte]:
        reader.depth = (reader.depth - 1) % DEPTH
    facts[Fact.BRACKET] = reader.brackets[reader.depth]


@inline
def note_structure(reader: Any, byte: int, seen: np.ndarray, followers: np.ndarray, stride: int) -> None:
    """Updates the other facts, after `note_words`. With a `stride`, lines are records of that length."""
    facts, kind, last = reader.facts, KINDS[byte], reader.facts[Fact.LAST8]
    facts[Fact.LAST12] = combine(combine(0, last), reader.older)
    facts[Fact.SKIP1], facts[Fact.SKIP2] = last >> 8 & 0xFFFF, last >> 16 & 0xFFFF
    for context in (facts[Fact.SKIP1] & 255, 256 + facts[Fact.SKIP1]):
        followers[context] = followers[context] << 8 | byte
    facts[Fact.AFTER1], facts[Fact.AFTER2] = followers[byte], followers[256 + facts[Fact.LAST2]]
    if kind != facts[Fact.KIND]:
        facts[Fact.SHAPE] = (facts[Fact.SHAPE] << 8 | kind) & 0xFFFFFFFFFF
    if kind != DIGIT or facts[Fact.KIND] != DIGIT:
        facts[Fact.UNNUMBERED] = facts[Fact.UNNUMBERED] << 8 | (DIGIT if kind == DIGIT else byte)
    facts[Fact.KIND] = kind
    _note_layout(reader, byte, seen, stride)
