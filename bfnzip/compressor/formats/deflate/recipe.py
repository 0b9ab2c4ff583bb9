"""The walk over a segment's blocks that writes its recipe, or reads it."""

import copy
import functools

import numpy as np

from bfnzip.codecs.kernels import Record, new_record
from bfnzip.compressor.formats.compiled import PADDING, clone
from bfnzip.compressor.formats.deflate import optimal, replay, tape, trees
from bfnzip.compressor.formats.deflate.matches import MATCHER
from bfnzip.compressor.formats.deflate.profiles import OPTIMAL_LEVEL, Profile
from bfnzip.compressor.formats.deflate.symbols import (
    CODES,
    DYNAMIC,
    FIXED,
    FIXED_LENGTHS,
    MOST_TOKENS,
    STORED,
    WINDOW,
    Block,
)

# The bits of a block's outline, which is 0 for a stream of one dynamic block. Its kind is in the top two.
NEW_PROFILE, FORGETS, RESUMES, STAYS_OPEN, NOT_FINAL, NOT_LAST = (1 << n for n in range(6))
# Where a block ends: with the content, after as many tokens as the fullest so far, after as many bytes
# as the last block that gave them, or after some other number of bytes.
TO_THE_END, FULL_OF_TOKENS, SAME_SIZE, NEW_SIZE = range(4)
KINDS = (DYNAMIC, FIXED, STORED)
UNKNOWN = Block(DYNAMIC, False, False, False, 0, None, np.empty(0, np.int32))
_settings = functools.cache(Profile.settings)


class Walk:
    """Reads `recipe`, or with None writes one of at most `room` bytes. `content` is padded."""

    def __init__(self, content: np.ndarray, recipe: bytes | None, room: int = 0) -> None:
        self.content, self.size, self.writing = content, len(content) - PADDING, recipe is None
        self.coder, self.matcher = tape.start(recipe), new_record(MATCHER)
        self._tape = (
            np.zeros(room, np.uint8) if recipe is None else np.frombuffer(bytearray(recipe), np.uint8)
        )
        self._work = new_record(trees.WORK)
        self._planner: Record = None
        self._fullest = self._given_size = self._changes = 0
        self.matcher["floor"], self.matcher["pending_at"] = 1, -1  # zlib never matches the first byte
        self._adopt(Profile())

    @property
    def position(self) -> int:
        return int(self.matcher["position"])

    @property
    def may_change_profile(self) -> bool:
        """A change indexes the window again, which a crafted recipe must not ask for without end."""
        return self._changes <= 8 + self.position // WINDOW

    def fork(self) -> "Walk":
        """A copy to try a profile on. They share the tape, so only the last one to write can go on."""
        fork = copy.copy(self)
        fork.coder, fork.matcher = clone(self.coder), clone(self.matcher)
        fork._planner = None if self._planner is None else clone(self._planner)
        return fork

    def finish(self) -> bytes | None:
        """The recipe, unless it outgrew its room."""
        return tape.finish(self.coder, self._tape) if self.coder["position"] <= len(self._tape) else None

    def field(self, context: int, value: int, width: int = 0) -> int:
        return tape.field(self.coder, self._tape, context, value, width)

    def block(
        self,
        block: Block = UNKNOWN,
        last: bool = False,
        forgets: bool = False,
        profile: Profile | None = None,
        patience: int = MOST_TOKENS,
    ) -> tuple[Block, bool]:
        """The next block, and whether it is the last. A walk that lost its patience cannot go on.

        `forgets` says that no match from here on reaches back past here, as after zlib's full flush.
        """
        start, profile = self.position, profile or self.profile
        outline = self.field(tape.OUTLINE, self._outline(block, last, forgets, profile), 10)
        kind, extent, opens = KINDS[outline >> 8], outline >> 6 & 3, not outline & RESUMES
        if outline & NEW_PROFILE:
            if not self.may_change_profile:
                raise ValueError("a deflate recipe changes its encoder too often")
            self._changes += 1
            self._adopt(
                Profile(*(self.field(tape.PROFILE + tape.NUMBER * i, n) for i, n in enumerate(profile)))
            )
        if outline & FORGETS:
            self.matcher["floor"] = start + 1
        if extent == NEW_SIZE:
            self._given_size = self.field(tape.SIZE, block.size)
        end = start + self._given_size if extent >= SAME_SIZE else self.size
        codes_first = self._planner is not None or not opens
        if end > self.size or (kind == STORED and not opens) or (codes_first and extent == FULL_OF_TOKENS):
            raise ValueError("a deflate block does not fit its content")
        codes, tokens = block.codes, block.tokens
        if not self.writing:
            codes = new_record(CODES)
            tokens = np.empty(
                min(self._fullest if extent == FULL_OF_TOKENS else MOST_TOKENS, end - start), np.int32
            )
        if kind == STORED:
            self.matcher["position"], self.matcher["surprises"], tokens = end, 0, tokens[:0]
        else:
            tokens = self._code_tokens(kind, opens, codes, tokens, end, patience)
        closes, final = not outline & STAYS_OPEN, not outline & NOT_FINAL
        return Block(kind, final, opens, closes, self.position - start, codes, tokens), not outline & NOT_LAST

    def _outline(self, block: Block, last: bool, forgets: bool, profile: Profile) -> int:
        if self.position + block.size == self.size:
            extent = TO_THE_END
        elif 0 < len(block.tokens) == self._fullest and block.opens and profile.level != OPTIMAL_LEVEL:
            extent = FULL_OF_TOKENS
        else:
            extent = SAME_SIZE if block.size == self._given_size else NEW_SIZE
        flags = NEW_PROFILE * (profile != self.profile) | FORGETS * forgets | NOT_LAST * (not last)
        flags |= RESUMES * (not block.opens) | STAYS_OPEN * (not block.closes) | NOT_FINAL * (not block.final)
        return KINDS.index(block.kind) << 8 | extent << 6 | flags

    def _adopt(self, profile: Profile) -> None:
        settings, matcher = _settings(profile), self.matcher
        if matcher["linked"] and any(matcher[name] != settings[name] for name in ("multiplier", "hash_bits")):
            matcher["heads"], matcher["linked"] = 0, 0
        for name, value in settings.items():
            matcher[name] = value
        if profile.level != OPTIMAL_LEVEL:
            self._planner = None
        elif self._planner is None:
            self._planner = new_record(optimal.PLANNER)
        self.profile = profile

    def _code_tokens(
        self, kind: int, opens: bool, codes: Record, tokens: np.ndarray, end: int, patience: int
    ) -> np.ndarray:
        start, coding = self.position, (self.coder, self._tape)
        codes_first = self._planner is not None or not opens
        if kind == FIXED:
            codes["lengths"] = FIXED_LENGTHS
        elif codes_first:
            trees.count_symbols(self._work, self._likely_tokens(end), self.content[start:])
            trees.code_header(*coding, self._work, codes, False, opens)
        if self._planner is None:
            replay.code_tokens(*coding, self.matcher, self.content, end, tokens, patience)
        else:
            optimal.code_tokens(*coding, self.matcher, self._planner, codes, self.content, end, tokens)
        tokens = tokens[: self.matcher["count"]]
        if kind == DYNAMIC and not codes_first and self.matcher["surprises"] <= patience:
            trees.count_symbols(self._work, tokens, self.content[start:])
            trees.code_header(*coding, self._work, codes, True, opens)
        self._fullest = max(self._fullest, len(tokens))
        return tokens

    def _likely_tokens(self, end: int) -> np.ndarray:
        """How zlib would parse the content from here, which is what an empty recipe says."""
        scout, tokens = Walk(self.content, b""), np.empty(min(end - self.position, MOST_TOKENS), np.int32)
        scout.matcher["position"] = self.position
        replay.code_tokens(scout.coder, scout._tape, scout.matcher, self.content, end, tokens, 0)
        return tokens[: scout.matcher["count"]]
