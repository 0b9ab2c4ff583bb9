"""Undoes hard line wrapping and CRLF, which a language model predicts badly, and codes them apart."""

import itertools
import re

import numpy as np

from bfnzip.codecs.coder import Coder

NARROWEST, WIDEST = 40, 200
NEAR = 12  # columns either side of the width that are told apart
SPACE, SAME_END, OTHER_END = range(3)  # how a gap was spelt; ends are compared with the one before
_CONTINUATIONS = bytes(range(128, 192))
_GAP_AND_WORD = re.compile(rb"([ \n]?)([^ \n]*)")


def _columns(text: bytes) -> int:
    return len(text.translate(None, _CONTINUATIONS))


def unwrapped(data: bytes) -> tuple[bytes, int]:
    """`data` with LF for CRLF and, if it is wrapped prose, a space for each wrap. Also its width, or 0."""
    plain = data.replace(b"\r\n", b"\n")
    lines = plain.split(b"\n")
    lengths = sorted(_columns(line) for line in lines if line)
    width = lengths[len(lengths) * 9 // 10] if lengths else 0
    wraps = [
        0 < _columns(line) < width + 2 * NEAR
        and _columns(word := following.partition(b" ")[0]) > max(width - NEAR - _columns(line), 0)
        and not (line[-1:].isspace() or word[:1].isspace())
        for line, following in itertools.pairwise(lines)
    ]
    # Logs and tables have even lines too, but theirs do not break between two words of a sentence.
    in_sentences = sum(
        wrap and line[-1:].islower() and following[:1].islower() and line.count(b" ") > 4
        for wrap, (line, following) in zip(wraps, itertools.pairwise(lines), strict=True)
    )
    if not NARROWEST <= width <= WIDEST or 4 * in_sentences < len(lengths):
        return plain, 0
    gaps = [b" " if wrap else b"\n" for wrap in wraps]
    return b"".join(line + gap for line, gap in zip(lines, [*gaps, b""], strict=True)), width


def rewrap(coder: Coder, text: bytes, width: int, original: bytes = b"") -> bytes:
    """Codes how each gap of the unwrapped `text` was spelt, and gives the original, which a writer passes."""
    # A row for each overhang of the next word past the width, and a last one for newlines.
    counts = np.full((2 * NEAR + 2, 3), 0.02, np.float32)
    counts[: NEAR + 3, SPACE] = counts[NEAR - 2 :, SAME_END] = 0.5
    out, column, end = bytearray(), 0, b"\n"
    for gap, word in (match.groups() for match in _GAP_AND_WORD.finditer(text)):
        if gap == b"\n" or (gap and width and word):
            overhang = min(max(column + 1 + _columns(word) - width, -NEAR), NEAR)
            table = counts[-1 if gap == b"\n" else NEAR + overhang]
            spellings = [b" ", end, b"\r\n" if end == b"\n" else b"\n"]
            symbol = next((i for i in range(3) if original.startswith(spellings[i], len(out))), 0)
            symbol = coder.code(table[None], np.array([symbol], np.int32))[0]
            table[symbol] += 1
            gap = spellings[symbol]
        if gap.endswith(b"\n"):
            column, end = -len(gap), gap
        out += gap + word
        column += len(gap) + _columns(word)
    return bytes(out)
