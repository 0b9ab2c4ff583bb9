"""TIFF's LZW. Encoders differ only in when they clear the table and how they end, so that is the recipe."""

import numpy as np

from bfnzip.codecs.kernels import helper, lean_kernel
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.compressor.formats.compiled import at, padded, word

CLEAR, END, FIRST_FREE, CODES = 256, 257, 258, 4096
SLOT_BITS = 14
LONGEST_ENDING = 8  # bytes that may differ from those that `_encode` writes


def unpack(data: bytes, limit: int) -> tuple[bytes, bytes] | None:
    """At most `limit` bytes of content, and the recipe. None if `rebuild` could not give `data` back."""
    out, counts = np.empty(limit, np.uint8), np.zeros(len(data) + 1, np.int32)
    size, clears = _decode(padded(data), len(data), out, counts, np.empty(CODES + 1, np.int64))
    content, counts = out[:size].tobytes(), counts[:clears]
    usual = _encoded(content, counts, len(data))
    shared = max(min(len(data), len(usual)) - LONGEST_ENDING, 0)
    if not size or data[:shared] != usual[:shared]:
        return None
    while shared < len(data) and data[shared : shared + 1] == usual[shared : shared + 1]:
        shared += 1
    ending = varints(len(usual) - shared) + sized(data[shared:])
    return content, ending + counts.astype("<u4").tobytes()


def rebuild(content: bytes, recipe: bytes, limit: int) -> bytes:
    fields = Fields(recipe)
    dropped, ending = fields.number("an ending's length", 0, 2 * LONGEST_ENDING), fields.sized()
    usual = _encoded(content, np.frombuffer(fields.rest(), "<u4").astype(np.int32), limit)
    return usual[: len(usual) - dropped] + ending


def _encoded(content: bytes, counts: np.ndarray, limit: int) -> bytes:
    """`counts` are the numbers of codes before each CLEAR. Stops a little after `limit` bytes."""
    out = np.zeros(min(limit, 2 * (len(content) + len(counts))) + LONGEST_ENDING, np.uint8)
    bits = _encode(padded(content), len(content), counts, np.zeros(1 << SLOT_BITS, np.int64), out)
    return out[: bits + 7 >> 3].tobytes()


@helper
def _width(count: int) -> int:
    """Of the code that comes `count` codes after a CLEAR."""
    return 9 + (count >= 512 - FIRST_FREE) + (count >= 1024 - FIRST_FREE) + (count >= 2048 - FIRST_FREE)


@lean_kernel
def _decode(
    data: np.ndarray, size: int, out: np.ndarray, counts: np.ndarray, starts: np.ndarray
) -> tuple[int, int]:
    """Code FIRST_FREE + n stands for the nth string since the CLEAR and the byte after it."""
    bit = filled = count = clears = 0
    while bit + _width(count) <= 8 * size:
        ahead = word(data, bit >> 3)
        ahead = (ahead & 255) << 16 | ahead & 0xFF00 | ahead >> 16 & 255
        code = ahead >> 24 - (bit & 7) - _width(count) & (1 << _width(count)) - 1
        bit += _width(count)
        if code == CLEAR:
            counts[clears], clears, count = count, clears + 1, 0
            continue
        if code == END or code >= FIRST_FREE + count:
            break
        starts[min(count, CODES)] = filled
        start = starts[code - FIRST_FREE] if code > END else 0
        length = starts[code - FIRST_FREE + 1] + 1 - start if code > END else 1
        if filled + length > len(out):
            break
        for i in range(length):
            out[np.uint64(filled + i)] = at(out, start + i) if code > END else code
        filled, count = filled + length, count + 1
    return filled, clears


@lean_kernel
def _encode(content: np.ndarray, size: int, counts: np.ndarray, slots: np.ndarray, out: np.ndarray) -> int:
    """A slot holds the CLEARs so far << 32 | a code << 20 | a byte << 12 | the code for both together."""
    bit = position = count = clears = code = 0
    while code != END and (bit >> 3) + 3 <= len(out):
        width = _width(count)
        if clears < len(counts) and count == counts[clears]:
            code, clears, count = CLEAR, clears + 1, 0
        elif position == size:
            code = END
        else:
            code, position = at(content, position), position + 1
            while position < size:
                key = clears + 1 << 20 | code << 8 | at(content, position)
                slot = key * 2654435761 >> 18 & (1 << SLOT_BITS) - 1
                while at(slots, slot) >> 32 == clears + 1 and at(slots, slot) >> 12 != key:
                    slot = slot + 1 & (1 << SLOT_BITS) - 1
                if at(slots, slot) >> 12 != key:
                    if FIRST_FREE + count < CODES:
                        slots[np.uint64(slot)] = key << 12 | FIRST_FREE + count
                    break
                code, position = at(slots, slot) & CODES - 1, position + 1
            count += 1
        for i in range(3):
            out[np.uint64((bit >> 3) + i)] |= code << 24 - (bit & 7) - width >> 16 - 8 * i & 255
        bit += width
    return bit
