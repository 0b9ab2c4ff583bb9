"""The encoders that recipes can name, and the settings that each of their levels stands for."""

from typing import NamedTuple

from bfnzip.compressor.formats.deflate.symbols import LONGEST, SHORTEST, WINDOW

# How an encoder chooses among matches.
GREEDY = 0  # the first that it finds
LAZY = 1  # unless the next byte starts a longer one
SCORED = 2  # unless one of the next bytes starts a better one, distance considered
MEDIUM = 3  # unless the match after it stretches back over it
REPEATS = 4  # only at distance 1
OPTIMAL = 5  # whichever make the block shortest

NG_HASH, LIBDEFLATE_HASH = 2654435761, 0x1E35A7BD
LOOKAHEAD = 262  # the part of its window that zlib does not use


class Level(NamedTuple):
    parser: int
    depth: int = 0  # of a search
    nice: int = LONGEST  # a match this long ends a search
    lazy: int = LONGEST  # a match this long is taken at once; for SCORED, the bytes to look ahead
    good: int = LONGEST + 1  # after a match this long, the next search is a quarter as deep
    indexed: int = LONGEST  # the inside of a longer match cannot be matched later
    keeps_last: bool = False  # except for its last byte
    multiplier: int = 0  # of a hash of four bytes, or 0 for zlib's hash of three


_ZLIB = {
    6: Level(LAZY, 128, 128, 16, 8),
    9: Level(LAZY, 4096, 258, 258, 32),
    1: Level(GREEDY, 4, 8, indexed=4),
    2: Level(GREEDY, 8, 16, indexed=5),
    3: Level(GREEDY, 32, 32, indexed=6),
    4: Level(LAZY, 16, 16, 4, 4),
    5: Level(LAZY, 32, 32, 16, 8),
    7: Level(LAZY, 256, 128, 32, 8),
    8: Level(LAZY, 1024, 258, 128, 32),
}
_ZLIB_NG = [
    Level(MEDIUM, 128, 128, indexed=256, keeps_last=True),
    Level(MEDIUM, 32, 32, indexed=256, keeps_last=True),
    Level(GREEDY, 1, indexed=0),
    Level(GREEDY, 4, 8, indexed=4, keeps_last=True),
    Level(GREEDY, 6, 16, indexed=96, keeps_last=True),
    Level(GREEDY, 24, 32, indexed=192, keeps_last=True),
    *(_ZLIB[level] for level in (6, 7, 8)),
]
_LIBDEFLATE = [
    Level(SCORED, 35, 65, 1),
    Level(SCORED, 2, 32, 0),
    Level(SCORED, 6, 10, 0),
    Level(SCORED, 12, 14, 0),
    Level(SCORED, 16, 30, 0),
    Level(SCORED, 16, 30, 1),
    Level(SCORED, 100, 130, 1),
    Level(SCORED, 300, 258, 2),
    Level(SCORED, 600, 258, 2),
]
# Recipes hold places in this list. GNU gzip and Info-ZIP choose their matches as zlib does.
LEVELS = [
    *_ZLIB.values(),
    Level(REPEATS),
    Level(OPTIMAL),
    *(level._replace(multiplier=NG_HASH) for level in _ZLIB_NG),
    *(level._replace(multiplier=LIBDEFLATE_HASH) for level in _LIBDEFLATE),
]
ZLIB_LEVELS = {level: place for place, level in enumerate(_ZLIB)}
REPEATS_LEVEL, OPTIMAL_LEVEL = len(_ZLIB), len(_ZLIB) + 1
MEMORY_LEVELS = (8, 9, 7, 6, 5, 4, 3, 2, 1)
TOO_FAR = (4096, WINDOW, 8192)


class Profile(NamedTuple):
    """An encoder with its settings. All zeros is zlib's default."""

    level: int = 0  # a place in LEVELS
    memory: int = 0  # a place in MEMORY_LEVELS
    halvings: int = 0  # of the window
    fussiness: int = 0  # by how much its shortest match exceeds deflate's
    too_far: int = 0  # a place in TOO_FAR, the greatest distance for a match of three bytes

    def settings(self) -> dict[str, int]:
        """The fields of a matcher. Raises LookupError for a profile that does not exist."""
        level = LEVELS[self.level]
        window = (WINDOW >> range(7)[self.halvings]) - (0 if level.parser in (SCORED, OPTIMAL) else LOOKAHEAD)
        hash_bits = 16 if level.multiplier else MEMORY_LEVELS[self.memory] + 7
        return level._asdict() | {
            "hash_bits": hash_bits,
            "hash_shift": (hash_bits + 2) // 3,
            # Where every position is indexed, it is quicker to do many at a time.
            "stride": 1024 if level.parser == LAZY else 1,
            "window": window,
            "shortest": SHORTEST + self.fussiness,
            "too_far": TOO_FAR[self.too_far],
        }
