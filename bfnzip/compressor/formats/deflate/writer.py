"""Writes blocks as deflate's bits."""

import struct

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, lean_kernel
from bfnzip.compressor.formats.compiled import at
from bfnzip.compressor.formats.deflate.symbols import (
    BASE,
    DISTANCE_SYMBOL,
    DISTANCES,
    DYNAMIC,
    END_OF_BLOCK,
    EXTRA,
    LENGTH_SYMBOL,
    LITERAL,
    RUNS,
    SENDING_ORDER,
    STORED,
    SYMBOLS,
    Block,
    assign_words,
)

TOKEN_BYTES, HEADER_BYTES = 6, 1024  # the most that they take


class Writer:
    """`data` ends in a partly filled byte unless `bits` is a multiple of eight."""

    def __init__(self, bits: int) -> None:
        self.data, self.bits = bytearray(bits + 7 >> 3), bits
        self._words = np.zeros(SYMBOLS, np.int32)

    def write(self, block: Block, content: np.ndarray) -> None:
        """`content` starts at the block's."""
        out = np.empty(HEADER_BYTES + TOKEN_BYTES * len(block.tokens), np.uint8)
        bit = self.bits & 7
        out[0] = self.data.pop() if bit else 0
        head = block.final | block.kind << 1 if block.opens else -1
        bit = _write(out, bit, head, block.closes, block.codes, self._words, block.tokens, content)
        self.bits = 8 * len(self.data) + bit
        self.data += out[: bit + 7 >> 3].data
        if block.kind == STORED:
            self.data += struct.pack("<HH", block.size, block.size ^ 0xFFFF) + content[: block.size].data
            self.bits = 8 * len(self.data)


@helper
def _put(out: np.ndarray, bit: int, value: int, width: int) -> int:
    bits = at(out, bit >> 3) | value << (bit & 7)
    for i in range(8):
        out[np.uint64((bit >> 3) + i)] = bits >> 8 * i
    return bit + width


@helper
def _spell(codes: Record, words: np.ndarray, symbol: int, value: int) -> tuple[int, int]:
    """The bits of a symbol that stands for `value`, and how many they are."""
    length = i64(codes.lengths[np.uint64(symbol)])
    return at(words, symbol) | value - at(BASE, symbol) << length, length + at(EXTRA, symbol)


@lean_kernel
def _write(
    out: np.ndarray,
    bit: int,
    head: int,
    closes: bool,
    codes: Record,
    words: np.ndarray,
    tokens: np.ndarray,
    content: np.ndarray,
) -> int:
    if head >= 0:
        bit = _put(out, bit, head, 3)
    if head >> 1 == STORED:
        return bit
    for first, end in ((0, DISTANCES), (DISTANCES, RUNS), (RUNS, SYMBOLS)):
        assign_words(codes, first, end, words)
    if head >> 1 == DYNAMIC:
        bit = _put(out, bit, codes.literals - 257 | codes.distances - 1 << 5 | codes.sent - 4 << 10, 14)
        for i in range(codes.sent):
            bit = _put(out, bit, i64(codes.lengths[SENDING_ORDER[i]]), 3)
        for i in range(codes.run_count):
            value, width = _spell(codes, words, codes.runs[i] & 0xFFFF, codes.runs[i] >> 16)
            bit = _put(out, bit, value, width)
    position = 0
    for i in range(len(tokens)):
        token = at(tokens, i)
        if token == LITERAL:
            value, width = _spell(codes, words, at(content, position), 0)
        else:
            value, width = _spell(codes, words, at(LENGTH_SYMBOL, token >> 16), token >> 16)
            more, wider = _spell(codes, words, at(DISTANCE_SYMBOL, token & 0xFFFF), token & 0xFFFF)
            value, width = value | more << width, width + wider
        bit = _put(out, bit, value, width)
        position += token >> 16
    if closes:
        value, width = _spell(codes, words, END_OF_BLOCK, 0)
        bit = _put(out, bit, value, width)
    return bit
