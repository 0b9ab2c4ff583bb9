"""Works out which encoder wrote a stream, while its recipe is written."""

from collections.abc import Iterator, Sequence

import numpy as np

from bfnzip.compressor.formats.deflate.profiles import (
    GREEDY,
    LEVELS,
    LOOKAHEAD,
    MEMORY_LEVELS,
    OPTIMAL_LEVEL,
    REPEATS_LEVEL,
    SCORED,
    TOO_FAR,
    ZLIB_LEVELS,
    Profile,
)
from bfnzip.compressor.formats.deflate.recipe import Walk
from bfnzip.compressor.formats.deflate.symbols import LITERAL, LONGEST, SHORTEST, WINDOW, Block

TOKENS_A_SURPRISE = 8192  # a profile that does this well is taken to be the right one
POOR = 200  # with a surprise in fewer tokens than this, the encoder may be an optimal one
HOPELESS = 16  # and in fewer than this, it is taken to be one
SAMPLE = 2**14  # tokens on which inexact profiles are compared
FILTERED = 6  # the shortest match under zlib's Z_FILTERED


class Analyst:
    """One serves all the streams of a file, since they tend to come from the same encoder."""

    def __init__(self) -> None:
        self._profile: Profile | None = None
        self._rest = self._next_rest = 0  # bytes to let pass after a search that found nothing exact

    def write(self, walk: Walk, blocks: Sequence[Block], hint: int, resumed: bool) -> Walk:
        """Codes the blocks. `hint` is the zlib level that the stream's wrapper claims."""
        for number, (block, forgets) in enumerate(zip(blocks, _forgetting(blocks), strict=True)):
            step = (block, number == len(blocks) - 1, forgets)
            # Matches into an earlier segment would surprise any profile.
            telling = len(block.tokens) and not (resumed and walk.position < WINDOW)
            if not walk.may_change_profile:
                walk.block(*step)
            elif telling and self._rest <= 0:
                walk = self._search(walk, step, hint)
                self._profile = walk.profile
            else:
                walk.block(*step, self._profile)
                self._rest -= block.size
                if telling and walk.matcher["surprises"] * HOPELESS > max(len(block.tokens), 256):
                    self._profile = Profile(OPTIMAL_LEVEL)
        return walk

    def _search(self, walk: Walk, step: tuple[Block, bool, bool], hint: int) -> Walk:
        """The walk after the block, under the first profile that is exact, or else the best."""
        block, reached = step[0], dict[Profile, int]()
        patience = len(block.tokens) // TOKENS_A_SURPRISE
        for profile in self._candidates(block, hint):
            if profile not in reached and profile.level != OPTIMAL_LEVEL:
                (trial := walk.fork()).block(*step, profile, patience)
                if trial.matcher["surprises"] <= patience:
                    return trial
                reached[profile] = trial.position
        self._rest = self._next_rest = 2 * self._next_rest + block.size
        tokens = block.tokens[:SAMPLE]
        sample = block._replace(tokens=tokens, size=int((tokens >> 16).sum()))
        best, fewest, cost = Profile(), len(tokens) + 1, 0
        for profile in sorted(reached, key=reached.__getitem__, reverse=True):
            (trial := walk.fork()).block(sample, *step[1:], profile, fewest - 1)
            if trial.matcher["surprises"] < fewest:
                best, fewest, cost = profile, int(trial.matcher["surprises"]), trial.coder["position"]
        if fewest * HOPELESS > max(len(tokens), 256):
            best = Profile(OPTIMAL_LEVEL)
        elif fewest * POOR > len(tokens):
            (trial := walk.fork()).block(sample, *step[1:], Profile(OPTIMAL_LEVEL))
            best = Profile(OPTIMAL_LEVEL) if trial.coder["position"] < cost else best
        walk.block(*step, best)
        return walk

    def _candidates(self, block: Block, hint: int) -> Iterator[Profile]:
        """The profiles that the block's tokens do not rule out, the likeliest first."""
        if self._profile:
            yield self._profile
        matches = block.tokens[block.tokens != LITERAL]
        shortest = int(matches.min(initial=LONGEST + 1 << 16)) >> 16
        distances = matches & 0xFFFF
        furthest = int(distances.max(initial=0))
        furthest_short = int(distances[matches >> 16 == SHORTEST].max(initial=0))
        halvings = max((n for n in range(7) if furthest <= (WINDOW >> n) - LOOKAHEAD), default=0)
        # zlib ends a block when a buffer is full, and the memory level sets both its size and the hash's.
        memories = [i for i, level in enumerate(MEMORY_LEVELS) if len(block.tokens) + 1 == 64 << level]
        memories += [self._profile.memory, 0, 1] if self._profile else [0, 1]
        fussiness = [FILTERED - SHORTEST, 0] if shortest >= FILTERED else [0]
        if furthest <= 1 and block.size > LONGEST:
            yield Profile(REPEATS_LEVEL, fussiness=0 if len(matches) else LONGEST)
        for memory in memories:
            for halved in (halvings, 0) if block.size > WINDOW else (0, halvings):
                for level in (ZLIB_LEVELS[hint], *ZLIB_LEVELS.values()):
                    if LEVELS[level].parser == GREEDY:
                        yield Profile(level, memory, halved, too_far=1)
                    else:
                        too_far = int(furthest_short > TOO_FAR[0])
                        yield from (Profile(level, memory, halved, n, too_far) for n in fussiness)
        for level, settings in enumerate(LEVELS):
            if settings.parser == SCORED:
                yield Profile(level, fussiness=min(shortest, 9) - SHORTEST, too_far=2 if settings.lazy else 0)
            elif settings.multiplier and shortest > SHORTEST:
                yield from (Profile(level, fussiness=max(n, 1)) for n in fussiness)
        if shortest <= SHORTEST:
            yield Profile(ZLIB_LEVELS[9], too_far=1)


def _forgetting(blocks: Sequence[Block]) -> list[bool]:
    """For each block, whether it follows a flush that no later match reaches back over."""
    flushed = [number > 0 and blocks[number - 1].size == 0 for number in range(len(blocks))]
    if not any(flushed):
        return flushed
    reach = 0  # how far before the block's start
    for number in reversed(range(len(blocks))):
        tokens = blocks[number].tokens[:WINDOW]
        starts = np.cumsum(tokens >> 16) - (tokens >> 16)
        reach = max(reach - blocks[number].size, ((tokens & 0xFFFF) - starts).max(initial=0))
        flushed[number] &= bool(reach == 0 and len(tokens))
    return flushed
