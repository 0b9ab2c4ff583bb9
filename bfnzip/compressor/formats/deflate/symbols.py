"""Deflate's alphabets and codes, and the blocks and tokens that a stream is made of."""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.kernels import Record, helper
from bfnzip.compressor.formats.compiled import layout
from bfnzip.compressor.limits import MIB

WINDOW = 32768
SHORTEST, LONGEST = 3, 258
# A token is its length << 16 | its distance. A literal's byte is in the content.
LITERAL = 1 << 16
STORED, FIXED, DYNAMIC = range(3)
# A longer block is handled as several, of which only the first opens and only the last closes.
MOST_TOKENS = 2**18
MOST_BYTES = 9 * MIB  # more than zlib puts in a block

# The three alphabets in one row: literals and lengths, distances, and the symbols of a block's header.
END_OF_BLOCK, DISTANCES, RUNS, SYMBOLS = 256, 288, 320, 339
REPEAT, FEW_ZEROS, MANY_ZEROS = RUNS + 16, RUNS + 17, RUNS + 18
SENDING_ORDER = RUNS + np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])

# A symbol stands for its BASE plus that many EXTRA bits. Lengths and distances with no base do not exist.
EXTRA, BASE = np.zeros(SYMBOLS, np.int32), np.zeros(SYMBOLS, np.int32)
EXTRA[261:285], EXTRA[290:318], EXTRA[REPEAT:] = np.arange(24) // 4, np.arange(28) // 2, (2, 3, 7)
BASE[257:285] = SHORTEST + np.cumsum(1 << EXTRA[257:285]) - (1 << EXTRA[257:285])
BASE[288:318] = 1 + np.cumsum(1 << EXTRA[288:318]) - (1 << EXTRA[288:318])
BASE[285], BASE[RUNS:REPEAT], BASE[REPEAT:] = LONGEST, 1, (3, 3, 11)
LENGTH_SYMBOL = (256 + np.searchsorted(BASE[257:286], np.arange(LONGEST + 1), "right")).astype(np.int16)
DISTANCE_SYMBOL = (287 + np.searchsorted(BASE[288:318], np.arange(WINDOW + 1), "right")).astype(np.int16)
FIXED_LENGTHS = np.repeat([8, 9, 7, 8, 5, 0], [144, 112, 24, 8, 32, 19]).astype(np.uint8)

# A block's codes. The header sends `literals` and `distances` lengths as `run_count` runs, each a symbol
# | the lengths it covers << 16, after `sent` lengths of the code for those symbols.
CODES = layout("literals distances sent run_count", runs=(np.int32, RUNS), lengths=(np.uint8, SYMBOLS))


class Block(NamedTuple):
    kind: int
    final: bool
    opens: bool  # its header is here
    closes: bool  # its end is here
    size: int  # of its content
    codes: Record
    tokens: np.ndarray


@helper
def assign_words(codes: Record, first: int, end: int, words: np.ndarray) -> bool:
    """The canonical code words of one alphabet, first bit lowest. False if there are too many to fit."""
    code = 0
    for length in range(1, 16):
        code <<= 1
        for symbol in range(first, end):
            if codes.lengths[np.uint64(symbol)] == length:
                flipped = 0
                for i in range(length):
                    flipped = flipped << 1 | code >> i & 1
                words[symbol] = flipped
                code += 1
    return code <= 1 << 15


@helper
def sent_symbol(codes: Record, index: int) -> int:
    """The symbol whose length is the header's `index`th."""
    return index if index < codes.literals else index - codes.literals + DISTANCES
